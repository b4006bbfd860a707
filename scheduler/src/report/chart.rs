//! Step charts of a falling time, as SVG. Time is on a logarithmic axis, since first trials can be far slower.

use maud::{Markup, html};
use tunefleet_core::view::format::{count, time};

/// Points of progress and milliseconds, in order.
pub(super) type Line = Vec<(f64, f64)>;

/// What progress is counted in.
pub(super) struct Axis {
    title: &'static str,
    unit: f64,
}

pub(super) const TRIALS: Axis = Axis { title: "trials", unit: 1.0 };

pub(super) fn gpu_time(seconds: f64) -> Axis {
    match seconds {
        ..180.0 => Axis { title: "device seconds", unit: 1.0 },
        ..10_800.0 => Axis { title: "device minutes", unit: 60.0 },
        _ => Axis { title: "device hours", unit: 3600.0 },
    }
}

/// Maps data into a rectangle of the picture.
struct Frame {
    left: f64,
    right: f64,
    top: f64,
    bottom: f64,
    end: f64,
    low_ms: f64,
    high_ms: f64,
}

impl Frame {
    /// A line that is nearly flat must look flat, so the axis spans at least this ratio.
    const MIN_RATIO: f64 = 1.25;

    fn around(lines: &[Line], end: f64, [left, right, top, bottom]: [f64; 4]) -> Self {
        let times = || lines.iter().flatten().map(|&(_, time_ms)| time_ms);
        let low_ms = (times().fold(f64::MAX, f64::min) / 1.02).max(f64::MIN_POSITIVE);
        let high_ms = times().fold(low_ms * Self::MIN_RATIO, f64::max);
        Self { left, right, top, bottom, end: if end > 0.0 { end } else { 1.0 }, low_ms, high_ms }
    }

    fn x(&self, progress: f64) -> f64 {
        tenths(self.left + (self.right - self.left) * progress / self.end)
    }

    fn y(&self, time_ms: f64) -> f64 {
        tenths(
            self.bottom - (self.bottom - self.top) * (time_ms / self.low_ms).ln() / (self.high_ms / self.low_ms).ln(),
        )
    }

    fn steps(&self, line: &Line) -> String {
        let step = |(index, &(progress, time_ms)): (usize, &(f64, f64))| match index {
            0 => format!("M{} {}", self.x(progress), self.y(time_ms)),
            _ => format!("H{}V{}", self.x(progress), self.y(time_ms)),
        };
        line.iter().enumerate().map(step).collect::<String>() + &format!("H{}", self.right)
    }

    /// Round times, spread about evenly over the axis.
    fn time_ticks(&self) -> Vec<f64> {
        const WANTED: i32 = 5;
        let ratio = self.high_ms / self.low_ms;
        let near = |index: i32| {
            let time_ms = self.low_ms * ratio.powf((f64::from(index) + 0.5) / f64::from(WANTED));
            let step = round_step(time_ms * (ratio.powf(1.0 / f64::from(WANTED)) - 1.0).min(1.0) / 3.0);
            (time_ms / step).round() * step
        };
        let mut ticks: Vec<f64> =
            (0..WANTED).map(near).filter(|tick| (self.low_ms..=self.high_ms).contains(tick)).collect();
        ticks.dedup();
        ticks
    }
}

pub(super) fn tenths(pixels: f64) -> f64 {
    (10.0 * pixels).round() / 10.0
}

/// The least of 1, 2 or 5 times a power of ten that is at least `least`.
pub(super) fn round_step(least: f64) -> f64 {
    let power = 10_f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|digit| digit * power).find(|step| *step >= least).unwrap_or(10.0 * power)
}

/// The logarithmic axis that holds these times: its two ends, and round times to mark on it.
pub(super) fn time_range(times_ms: &[f64]) -> ([f64; 2], Vec<f64>) {
    let frame = Frame::around(&[times_ms.iter().map(|&time_ms| (0.0, time_ms)).collect()], 1.0, [0.0; 4]);
    ([frame.low_ms, frame.high_ms], frame.time_ticks())
}

/// A chart with axes.
pub(super) fn full(lines: &[Line], end: f64, axis: &Axis) -> Markup {
    const MAX_TICKS: u32 = 6;
    let frame = Frame::around(lines, end, [64.0, 520.0, 10.0, 200.0]);
    let step = round_step(frame.end / axis.unit / f64::from(MAX_TICKS));
    let ticks = (0..=MAX_TICKS).map(|index| f64::from(index) * step).filter(|tick| tick * axis.unit <= frame.end);
    let decimals = (-step.log10().floor()).max(0.0) as usize;
    html! {
        svg .chart viewBox="0 0 540 244" role="img" aria-label={ "Model latency against " (axis.title) } {
            @for tick in frame.time_ticks() {
                path .grid d={ "M" (frame.left) " " (frame.y(tick)) "H" (frame.right) } {}
                text x=(frame.left - 8.0) y=(frame.y(tick) + 4.0) text-anchor="end" { (time(tick)) }
            }
            path .axis d={ "M" (frame.left) " " (frame.top) "V" (frame.bottom) "H" (frame.right) } {}
            @for tick in ticks {
                text x=(frame.x(tick * axis.unit)) y=(frame.bottom + 18.0) text-anchor="middle" { (format!("{tick:.decimals$}")) }
            }
            text x=(frame.x(frame.end / 2.0)) y=(frame.bottom + 38.0) text-anchor="middle" { (axis.title) }
            @for (index, line) in lines.iter().enumerate() { path .curve.{ "line" (index) } d=(frame.steps(line)) {} }
        }
    }
}

/// A task's curve, small enough for a table's row.
pub(super) fn sparkline(curve: &[(usize, f64)], length: u64, is_retired: bool) -> Markup {
    let (Some(&(_, first_ms)), Some(&(found_at, last_ms))) = (curve.first(), curve.last()) else { return html! {} };
    let lines = [curve.iter().map(|&(trials, time_ms)| (trials as f64, time_ms)).collect()];
    let frame = Frame::around(&lines, length as f64, [1.0, 174.0, 3.0, 29.0]);
    html! {
        svg .sparkline viewBox="0 0 180 34" role="img" {
            title { "From " (time(first_ms)) " to " (time(last_ms)) ", found at number " (found_at) " of " (count(length, "result")) }
            path .curve.line0 d=(frame.steps(&lines[0])) {}
            @if is_retired { circle .retirement cx=(frame.right) cy=(frame.y(last_ms)) r="3.5" {} }
        }
    }
}
