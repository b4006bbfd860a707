//! Step charts of a falling time, as SVG. Time is on a logarithmic axis, since first trials can be far slower.

use maud::{Markup, html};
use tunefleet_core::view::format::{count, time};

/// Points of progress and milliseconds, in order.
pub(super) type Line = Vec<(f64, f64)>;

/// What progress is counted in.
pub(super) struct Axis {
    title: &'static str,
    unit: f64,
    /// The least distance between ticks, in units.
    min_step: f64,
}

pub(super) const TRIALS: Axis = Axis { title: "trials", unit: 1.0, min_step: 1.0 };

pub(super) fn gpu_time(seconds: f64) -> Axis {
    match seconds {
        ..180.0 => Axis { title: "device seconds", unit: 1.0, min_step: 0.0 },
        ..10_800.0 => Axis { title: "device minutes", unit: 60.0, min_step: 0.0 },
        _ => Axis { title: "device hours", unit: 3600.0, min_step: 0.0 },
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

    /// Round times at regular steps: equal ones on a short axis, and the same ones in each decade on a long one.
    fn time_ticks(&self) -> Vec<f64> {
        const MAX_LINEAR_RATIO: f64 = 6.0;
        const MAX_TICKS: usize = 7;
        let is_on_axis = |tick: &f64| (self.low_ms..=self.high_ms).contains(tick);
        if self.high_ms / self.low_ms <= MAX_LINEAR_RATIO {
            return round_ticks(self.low_ms, self.high_ms, MAX_TICKS);
        }
        let decades = || self.low_ms.log10().floor() as i32..=self.high_ms.min(f64::MAX).log10().floor() as i32;
        let ticks = |digits: &[f64]| -> Vec<f64> {
            let in_decade = |decade| digits.iter().map(move |digit| digit * 10_f64.powi(decade));
            decades().flat_map(in_decade).filter(is_on_axis).collect()
        };
        let fine = ticks(&[1.0, 2.0, 5.0]);
        if fine.len() <= MAX_TICKS {
            return fine;
        }
        let powers = ticks(&[1.0]);
        let stride = powers.len().div_ceil(MAX_TICKS).max(1);
        powers.into_iter().step_by(stride).collect()
    }
}

/// At most `most` multiples of one round step, between the two ends.
pub(super) fn round_ticks(low: f64, high: f64, most: usize) -> Vec<f64> {
    let step = round_step((high - low) / (most - 1) as f64);
    (0..most).map(|index| ((low / step).ceil() + index as f64) * step).filter(|tick| *tick <= high).collect()
}

pub(super) fn tenths(pixels: f64) -> f64 {
    (10.0 * pixels).round() / 10.0
}

/// The least of 1, 2 or 5 times a power of ten that is at least `least`.
fn round_step(least: f64) -> f64 {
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
    let step = round_step(frame.end / axis.unit / f64::from(MAX_TICKS)).max(axis.min_step);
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

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(low_ms: f64, high_ms: f64) -> String {
        time_range(&[low_ms, high_ms]).1.into_iter().map(time).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn time_ticks_are_regular() {
        assert_eq!(labels(41.0, 68.0), "45.0 ms, 50.0 ms, 55.0 ms, 60.0 ms, 65.0 ms");
        assert_eq!(labels(0.4, 12.0), "500 µs, 1.00 ms, 2.00 ms, 5.00 ms, 10.0 ms");
        assert_eq!(labels(0.05, 2000.0), "100 µs, 1.00 ms, 10.0 ms, 100 ms, 1.00 s");
    }

    #[test]
    fn every_axis_has_a_few_ticks() {
        for (low, span) in (-40..40).flat_map(|low| (0..200).map(move |span| (low, span))) {
            let low_ms = 1.3_f64.powi(low);
            let ([low, high], ticks) = time_range(&[low_ms, low_ms * 1.15_f64.powi(span)]);
            assert!((2..=7).contains(&ticks.len()), "{low} to {high}: {ticks:?}");
        }
        assert!(time_range(&[0.0, f64::INFINITY]).1.len() <= 7);
    }
}
