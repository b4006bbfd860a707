//! Scatter plots, as SVG.

use std::collections::BTreeSet;

use maud::{Markup, html};
use tunefleet_common::value::Value;
use tunefleet_core::view::format::{percent, time};

use super::chart::{self, round_ticks, tenths};

/// The colour that follows those of the lines.
pub(super) const GREY: usize = 6;
const MAX_TICKS: usize = 7;
const MAX_LABEL_CHARS: usize = 9;
/// Numbers that span this ratio are drawn on a logarithmic axis.
const LOGARITHMIC_RATIO: f64 = 8.0;
/// Dots are smaller in a plot that has more than this many.
const CROWDED_POINTS: usize = 150;
const LEFT: f64 = 84.0;
const RIGHT: f64 = 520.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 200.0;
/// Keeps the outermost dots off the axes.
const INSET: f64 = 10.0;

/// One axis, with places on it as fractions of its length.
pub(super) struct Scale {
    title: String,
    /// Where each point lies.
    places: Vec<f64>,
    ticks: Vec<(f64, String)>,
}

impl Scale {
    pub(super) fn of_times(title: &str, times_ms: &[f64]) -> Self {
        let ([low, high], ticks) = chart::time_range(times_ms);
        Self::new(title, times_ms, &ticks, |time_ms| (time_ms / low).ln() / (high / low).ln(), time)
    }

    /// A linear axis from zero.
    pub(super) fn of_fractions(title: &str, fractions: &[f64]) -> Self {
        const MIN_SPAN: f64 = 0.01;
        let high = fractions.iter().copied().fold(MIN_SPAN, f64::max);
        Self::new(title, fractions, &round_ticks(0.0, high, MAX_TICKS), |fraction| fraction / high, percent)
    }

    /// Numbers keep their distances, unless they are few. Few numbers, and other values, are spread evenly.
    pub(super) fn of_values(title: &str, values: &[&Value]) -> Self {
        let numbers: Option<Vec<f64>> = values.iter().map(|value| value.as_f64()).collect();
        let key = |value: &Value| (value.as_f64().unwrap_or(f64::INFINITY), value.to_string());
        let order = |left: &(f64, String), right: &(f64, String)| left.0.total_cmp(&right.0).then(left.1.cmp(&right.1));
        let mut distinct: Vec<(f64, String)> = values.iter().map(|value| key(value)).collect();
        distinct.sort_by(order);
        distinct.dedup();
        if let (Some(numbers), [(low, _), .., (high, _)]) = (numbers, &distinct[..])
            && distinct.len() > MAX_TICKS
            && low < high
            && (high - low).is_finite()
        {
            return Self::of_numbers(title, &numbers, *low, *high);
        }
        let place = |rank: usize| (rank as f64 + 0.5) / distinct.len() as f64;
        let rank = |value: &Value| distinct.binary_search_by(|other| order(other, &key(value))).unwrap_or(0);
        let ticks = distinct.iter().enumerate().step_by(distinct.len().div_ceil(MAX_TICKS).max(1));
        Self {
            title: title.to_owned(),
            places: values.iter().map(|value| place(rank(value))).collect(),
            ticks: ticks.map(|(rank, (_, label))| (place(rank), shortened(label))).collect(),
        }
    }

    fn of_numbers(title: &str, numbers: &[f64], low: f64, high: f64) -> Self {
        let label =
            |number: f64| if number.abs() < 1e8 { (number as f32).to_string() } else { format!("{number:.1e}") };
        if low <= 0.0 || high / low < LOGARITHMIC_RATIO {
            return Self::new(
                title,
                numbers,
                &round_ticks(low, high, MAX_TICKS),
                |number| (number - low) / (high - low),
                label,
            );
        }
        let (first, last) = (low.log2().ceil() as i32, high.log2().floor() as i32);
        let powers = (first..=last).step_by(((last - first) as usize + 1).div_ceil(MAX_TICKS));
        let ticks: Vec<f64> = powers.map(|power| 2_f64.powi(power)).collect();
        Self::new(title, numbers, &ticks, |number| (number.ln() - low.ln()) / (high.ln() - low.ln()), label)
    }

    /// For a few ascending counts from 1 on, each of which is marked.
    pub(super) fn of_counts(title: &str, counts: &[f64]) -> Self {
        let last = counts.last().copied().unwrap_or(1.0);
        Self::new(title, counts, counts, |count| (count - 0.5) / last, |count| count.to_string())
    }

    pub(super) fn distinct_places(&self) -> usize {
        self.places.iter().map(|place| place.to_bits()).collect::<BTreeSet<_>>().len()
    }

    fn new(
        title: &str,
        points: &[f64],
        ticks: &[f64],
        place: impl Fn(f64) -> f64,
        label: impl Fn(f64) -> String,
    ) -> Self {
        Self {
            title: title.to_owned(),
            places: points.iter().map(|&point| place(point)).collect(),
            ticks: ticks.iter().map(|&tick| (place(tick), label(tick))).collect(),
        }
    }
}

fn shortened(label: &str) -> String {
    match label.char_indices().nth(MAX_LABEL_CHARS) {
        Some((end, _)) => format!("{}…", &label[..end]),
        None => label.to_owned(),
    }
}

fn x(place: f64) -> f64 {
    tenths(LEFT + INSET + (RIGHT - LEFT - 2.0 * INSET) * place)
}

fn y(place: f64) -> f64 {
    tenths(BOTTOM - INSET - (BOTTOM - TOP - 2.0 * INSET) * place)
}

/// A dot for each point, in the colour of the line that `colours` gives for it. Grey dots lie below the others.
pub(super) fn scatter(across: &Scale, up: &Scale, colours: &[usize]) -> Markup {
    // One path holds all the dots of a colour, and a dot that another would hide is left out. That keeps the page small.
    let dots = |colour: usize| {
        let points = across.places.iter().zip(&up.places).zip(colours).filter(|(_, own)| **own == colour);
        let pixels = points.map(|((&across, &up), _)| (x(across).round() as i32, y(up).round() as i32));
        pixels.collect::<BTreeSet<_>>().into_iter().map(|(x, y)| format!("M{x} {y}h0")).collect::<String>()
    };
    let mut used = Vec::from_iter(colours.iter().copied().collect::<BTreeSet<_>>());
    used.sort_by_key(|&colour| colour != GREY);
    let is_crowded = colours.len() > CROWDED_POINTS;
    framed(
        across,
        up,
        &html! {
            @for colour in used { path .dots.crowded[is_crowded].{ "line" (colour) } d=(dots(colour)) {} }
        },
    )
}

/// The points in order, joined by a line.
pub(super) fn line(across: &Scale, up: &Scale) -> Markup {
    let points: Vec<String> =
        across.places.iter().zip(&up.places).map(|(&across, &up)| format!("{} {}", x(across), y(up))).collect();
    framed(
        across,
        up,
        &html! {
            path .curve.line0 d={ "M" (points.join("L")) } {}
            path .dots.line0 d={ "M" (points.join("h0M")) "h0" } {}
        },
    )
}

fn framed(across: &Scale, up: &Scale, content: &Markup) -> Markup {
    html! {
        svg .plot viewBox="0 0 540 244" role="img" aria-label={ (up.title) " against " (across.title) } {
            @for (place, label) in &up.ticks {
                path .grid d={ "M" (LEFT) " " (y(*place)) "H" (RIGHT) } {}
                text x=(LEFT - 8.0) y=(tenths(y(*place) + 4.0)) text-anchor="end" { (label) }
            }
            path .axis d={ "M" (LEFT) " " (TOP) "V" (BOTTOM) "H" (RIGHT) } {}
            @for (place, label) in &across.ticks { text x=(x(*place)) y=(BOTTOM + 18.0) text-anchor="middle" { (label) } }
            text x=(x(0.5)) y=(BOTTOM + 38.0) text-anchor="middle" { (across.title) }
            text transform={ "translate(12 " (y(0.5)) ") rotate(-90)" } text-anchor="middle" { (up.title) }
            (content)
        }
    }
}
