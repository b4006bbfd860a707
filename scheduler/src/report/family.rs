//! The plots of each family: its winners against each size, how few configurations it needs, and which parameters matter.

use std::collections::BTreeMap;

use maud::{Markup, html};
use tunefleet_common::value::{Value, Values};
use tunefleet_core::view::format::{count, percent, settings};
use tunefleet_core::view::{FamilyList, FamilyResults, Selection};

use super::plot::{self, GREY, Scale};
use super::{folding, headings};
use crate::export::dispatch::caveats;

/// The most configurations for which the loss is drawn.
const MAX_CONFIGS: usize = 12;
const MAX_SIZES: usize = 6;
const MAX_PARAMETERS: usize = 12;
/// Into how many ranges a size is cut, to see which parameter follows it.
const SIZE_RANGES: usize = 4;
const OPEN_FAMILIES: usize = 3;

/// A shape that has a winner.
struct Point<'a> {
    sizes: &'a Values,
    winner: Values,
    time_ms: f64,
}

/// Runs the selector on each family, which may take a second. So never call it on the scheduler's event loop.
pub(crate) fn families(list: &FamilyList) -> Markup {
    let families: Vec<&FamilyResults> = list.families.iter().filter(|family| family.shapes.len() > 1).collect();
    html! {
        @if !families.is_empty() { h2 { "Families" } }
        @for (index, family) in families.iter().enumerate() {
            details .family #{ "plots-" (index) } open[index < OPEN_FAMILIES] {
                summary {
                    b { (family.name) } " " (count(family.shapes.len() as u64, "shape"))
                    @if let Some(device) = &family.device {
                        @if families.iter().any(|other| other.name == family.name && other.device != family.device) { " on " (device) }
                    }
                    @if let Some(ranges) = folding::size_ranges(family.shapes.iter().map(|shape| &shape.sizes)) { small { " · " (ranges) } }
                }
                @if let Some(first) = family.left_out.first() {
                    p .note { "The plots leave out " (count(family.left_out.len() as u64, "task")) ", such as " (first.task) ": " (first.why) "." }
                }
                @if let Some(selection) = family.select(MAX_CONFIGS) {
                    @if let Some(text) = caveats::barely_tuned(family) { p .warning { b { "Warning: " } (text) } }
                    (winners(family, &selection))
                    section .charts { (losses(family, &selection)) (importances(&selection)) }
                } @else {
                    p .note { "No shape has a valid result yet." }
                }
            }
        }
    }
}

fn winners(family: &FamilyResults, selection: &Selection) -> Markup {
    let points = family.shapes.iter().filter_map(|shape| {
        family.winner_of(shape).map(|(winner, time_ms)| Point { sizes: &shape.sizes, winner, time_ms })
    });
    let points: Vec<Point<'_>> = points.collect();
    let winners = folding::winners(points.iter().map(|point| &point.winner));
    let (coloured, others) = winners.split_at(winners.len().min(GREY));
    let colour = |winner: String| coloured.iter().position(|(config, _)| *config == winner).unwrap_or(GREY);
    let colours: Vec<usize> = points.iter().map(|point| colour(settings(&point.winner))).collect();

    let times = Scale::of_times("best time", &points.iter().map(|point| point.time_ms).collect::<Vec<_>>());
    let parameters = selection
        .importances
        .iter()
        .map(|(name, _)| name)
        .chain(points.iter().take(1).flat_map(|point| point.winner.keys()));
    let parameters: Vec<(&String, Vec<&Value>)> =
        parameters.filter_map(|name| Some((name, varying(&points, |point| point.winner.get(name))?))).collect();
    let choices = |size: &[&Value]| {
        let ranges = ranges_of(size);
        let rated = parameters.iter().map(|parameter| (dependence(&parameter.1, &ranges), parameter));
        // The more important parameter wins a tie.
        let (_, (name, values)) = rated.reduce(|best, other| if other.0 > best.0 { other } else { best })?;
        Some(Scale::of_values(&format!("the winner’s {name}"), values))
    };
    let names = family.shapes.iter().take(1).flat_map(|shape| shape.sizes.keys());
    let sizes = names.filter_map(|name| Some((name, varying(&points, |point| point.sizes.get(name))?)));
    let mut sizes: Vec<(Scale, Vec<&Value>)> =
        sizes.map(|(name, values)| (Scale::of_values(name, &values), values)).collect();
    // Extents say more than flags do.
    sizes.sort_by_cached_key(|(size, _)| std::cmp::Reverse(size.distinct_places()));
    html! {
        h3 { "The winner and its time, against each size" }
        table .narrow {
            (headings(&["winner", ">shapes"]))
            @for (colour, (config, wins)) in coloured.iter().enumerate() {
                tr { td { i .key.{ "line" (colour) } {} code { (config) } } td .number { (wins) } }
            }
            @if !others.is_empty() {
                tr {
                    td { i .key.{ "line" (GREY) } {} (count(others.len() as u64, "other winner")) }
                    td .number { (others.iter().map(|(_, wins)| wins).sum::<u64>()) }
                }
            }
        }
        section .charts {
            @for (size, values) in sizes.iter().take(MAX_SIZES) {
                (plot::scatter(size, &times, &colours))
                @if let Some(choices) = choices(values) { (plot::scatter(size, &choices, &colours)) }
            }
        }
        @if sizes.len() > MAX_SIZES { p .note { "Not drawn: " (count((sizes.len() - MAX_SIZES) as u64, "more size")) "." } }
    }
}

/// Each point's value, unless they are all the same.
fn varying<'a>(points: &'a [Point<'_>], value: impl Fn(&'a Point<'_>) -> Option<&'a Value>) -> Option<Vec<&'a Value>> {
    let values: Vec<&Value> = points.iter().map(value).collect::<Option<_>>()?;
    values.windows(2).any(|pair| pair[0] != pair[1]).then_some(values)
}

/// For each point, which of a few ranges of the size it is in.
fn ranges_of(size: &[&Value]) -> Vec<usize> {
    let number = |value: &Value| value.as_f64().unwrap_or(f64::INFINITY);
    let order =
        |a: &&Value, b: &&Value| number(a).total_cmp(&number(b)).then_with(|| a.to_string().cmp(&b.to_string()));
    let mut distinct = size.to_vec();
    distinct.sort_by(order);
    distinct.dedup();
    let ranges = SIZE_RANGES.min(size.len() / 2);
    size.iter()
        .map(|value| distinct.partition_point(|known| order(known, value).is_lt()) * ranges / distinct.len())
        .collect()
}

/// How much likelier two points are to have the same value when they are in the same range: 1 if they always do, and
/// about 0 if the range makes no difference.
fn dependence(values: &[&Value], ranges: &[usize]) -> f64 {
    fn equal_pairs<T: Ord>(keys: impl Iterator<Item = T>) -> f64 {
        let mut counts = BTreeMap::new();
        keys.for_each(|key| *counts.entry(key).or_insert(0.0) += 1.0);
        counts.values().map(|count| count * (count - 1.0)).sum()
    }
    let texts = || values.iter().map(|value| value.to_string());
    let anywhere = equal_pairs(texts()) / equal_pairs(ranges.iter().map(|_| ()));
    let within_range = equal_pairs(texts().zip(ranges)) / equal_pairs(ranges.iter());
    (within_range - anywhere) / (1.0 - anywhere)
}

fn losses(family: &FamilyResults, selection: &Selection) -> Markup {
    // The loss is infinite while some shape can run none of the configurations.
    let points = (1_u32..).map(f64::from).zip(selection.losses_by_count.iter().map(|loss| loss.max(0.0)));
    let (counts, drawn): (Vec<f64>, Vec<f64>) = points.filter(|(_, loss)| loss.is_finite()).unzip();
    html! {
        div {
            h3 { "Loss against the number of configurations" }
            p .note {
                "How much slower the family is with only its best few configurations than with each shape’s own winner. "
                "Times that were not measured are the model’s estimates. " (caveats::BASIS)
                @if let Some(loss) = selection.unseen_loss {
                    " On shapes that were not tuned, expect " (percent(loss.max(0.0))) " with " (count(selection.configs.len() as u64, "configuration")) "."
                } @else {
                    " " (caveats::why_no_unseen_loss(family))
                }
            }
            @if !drawn.is_empty() {
                (plot::line(&Scale::of_counts("configurations", &counts), &Scale::of_fractions("loss", &drawn)))
            }
        }
    }
}

fn importances(selection: &Selection) -> Markup {
    let shown = &selection.importances[..selection.importances.len().min(MAX_PARAMETERS)];
    html! {
        div {
            h3 { "Which parameters matter" }
            p .note { @if shown.is_empty() { "There are too few results to tell." } @else { "Each one’s share of the variation in time." } }
            table {
                @for (name, share) in shown {
                    tr {
                        td .name { code { (name) } }
                        td .wide { div .bar { i .line0 style={ "width:" (format!("{:.1}", 85.0 * share)) "%" } {} (percent(*share)) } }
                    }
                }
            }
        }
    }
}
