//! The tables of tasks and winners, the task that weighs most first. A family is one row, which opens.

use std::collections::{BTreeSet, HashMap};

use maud::{Markup, html};
use tunefleet_common::ids::TaskId;
use tunefleet_common::spec::BackendKind;
use tunefleet_core::view::format::{count, number, percent, settings, speedup, time};
use tunefleet_core::view::{CampaignReport, FamilyStatus, TaskPhase, TaskStatus};

use super::folding::{self, Folded};
use super::{Outage, chart, headings};

/// The page gets a filter box from this many tasks on.
const TASKS_FOR_A_FILTER: usize = 10;
/// The most shapes that an opened family lists, which bounds the page's size.
const MAX_SHAPES: usize = 2000;
const NAMED_WINNERS: usize = 3;

/// What the report holds for a task beside its status.
struct Details<'a> {
    why: &'a str,
    curve: &'a [(usize, f64)],
    trial_share: f64,
}

/// Of the campaign's latency, and of its trials.
type Shares = [f64; 2];

/// Sorts a task with no result first, since it needs attention more than any other, and then by falling latency.
fn by_attention(left_ms: Option<f64>, right_ms: Option<f64>) -> std::cmp::Ordering {
    right_ms.unwrap_or(f64::INFINITY).total_cmp(&left_ms.unwrap_or(f64::INFINITY))
}

pub(super) fn sections(report: &CampaignReport, outage: &Outage) -> Markup {
    let status = &report.status;
    let state_of = |task: &TaskStatus| outage.task_state(status, task);
    let parts = status.tasks.iter().zip(&report.explanation.tasks).zip(&report.curves);
    let details: HashMap<TaskId, Details<'_>> = parts
        .map(|((task, explained), curve)| {
            (task.id, Details { why: &explained.why, curve, trial_share: explained.trial_share })
        })
        .collect();
    let shares_of = |tasks: &[&TaskStatus]| {
        tasks.iter().fold([0.0; 2], |[latency, trials], task| {
            let own = task.best_ms.map_or(0.0, |best_ms| task.weight * best_ms / status.latency_ms);
            [latency + own, trials + details.get(&task.id).map_or(0.0, |details| details.trial_share)]
        })
    };
    let shares = |row: &Folded<'_>| match row {
        Folded::Task(task) => shares_of(&[task]),
        Folded::Family(_, shapes) => shares_of(shapes),
    };
    let mut rows = folding::fold(status, |_| false);
    rows.sort_by(|a, b| by_attention(a.latency_ms(), b.latency_ms()));
    let widest = rows.iter().flat_map(shares).fold(f64::MIN_POSITIVE, f64::max);
    html! {
        h2 { "Where the trials went" }
        p .note {
            i .key.line0 {} "share of latency " i .key.line1 {} "share of trials " i .key.retirement {} "where the task retired"
            @if status.tasks.len() >= TASKS_FOR_A_FILTER { input #filter type="search" placeholder="Filter by name or state" aria-label="Filter tasks"; }
        }
        div .scroll #tasks { table {
            (headings(&["task", "shares", "best time by trial", ">best", ">speed-up", ">trials", ">since gain", ">patience", "state"]))
            tbody {
                @for row in &rows {
                    @match row {
                        Folded::Task(task) => @if let Some(details) = details.get(&task.id) { (task_row(task, details, &bars(shares(row), widest), state_of(task))) },
                        Folded::Family(family, shapes) => (family_rows(family, shapes, &bars(shares(row), widest), state_of)),
                    }
                }
            }
        } }
        h2 { "Winners" }
        div .scroll #winners { table {
            (headings(&["task", "configuration", ">time", "device"]))
            tbody {
                @for row in &rows {
                    @match row {
                        Folded::Task(task) => (winner_row(task, state_of(task))),
                        Folded::Family(family, shapes) => (family_winners(family, shapes)),
                    }
                }
            }
        } }
    }
}

fn bars(shares: Shares, widest: f64) -> Markup {
    html! {
        @for (line, share) in shares.into_iter().enumerate() {
            div .bar { i .{ "line" (line) } style={ "width:" (format!("{:.1}", 70.0 * share / widest)) "%" } {} (percent(share)) }
        }
    }
}

fn task_row(task: &TaskStatus, row: &Details<'_>, bars: &Markup, state: &str) -> Markup {
    html! {
        tr data-task=(searchable(task, state)) {
            td .name { (task.name) @if task.weight != 1.0 { small { " ×" (folding::weight(task.weight)) } } }
            td .shares { (bars) }
            td { (chart::sparkline(row.curve, task.trials + task.reused + task.voided, task.state == TaskPhase::Retired)) }
            td .number { (task.best_ms.map_or("none".to_owned(), time)) }
            td .number { @if let Some(ratio) = task.speedup() { (speedup(ratio, task.speedup_uncertainty)) } }
            td .number { (task.trials) @if task.reused > 0 { br; small { "+ " (count(task.reused, "reused result")) } } }
            td .number { (task.trials_since_gain) }
            td .number { (task.patience.map_or("off".to_owned(), |patience| patience.to_string())) }
            td title=(row.why) { span .badge.(state) { (state) } @if let Some(reason) = task.reason { " " (reason.as_str()) } }
        }
    }
}

/// The family's own row, and below it the table of its shapes, which the style sheet shows while that row is open.
fn family_rows(
    family: &FamilyStatus,
    shapes: &[&TaskStatus],
    bars: &Markup,
    state_of: impl Fn(&TaskStatus) -> &'static str,
) -> Markup {
    let latency_ms = |shape: &TaskStatus| Some(shape.weight * shape.best_ms?);
    let mut shapes = shapes.to_vec();
    shapes.sort_by(|a, b| by_attention(latency_ms(a), latency_ms(b)));
    let states: BTreeSet<&str> = shapes.iter().map(|shape| state_of(shape)).collect();
    let standstill = ["blocked", "paused", "stopped"].into_iter().find(|state| states.contains(state));
    let state = if family.retired == family.shapes { TaskPhase::Retired } else { TaskPhase::Active };
    let unsolved = shapes.iter().filter(|shape| shape.best_ms.is_none()).count();
    html! {
        tr .folded data-task=(family.name.to_lowercase()) {
            td .name { details #{ "shapes-" (family.name) } { summary { b { (family.name) } small { " ×" (folding::weight(family.weight)) } } } }
            td .shares { (bars) }
            td { (count(family.shapes, "shape")) @if unsolved > 0 { ", " (unsolved) " with no result" } }
            td .number { (family.mean_ms.map_or("none".to_owned(), time)) br; small { "weighted mean" } }
            td .number { @if let Some(ratio) = family.speedup() { (speedup(ratio, family.speedup_uncertainty)) } }
            td .number { (family.trials) }
            td {}
            td {}
            td {
                @if let Some(state) = standstill { span .badge.(state) { (state) } " " (family.retired) " retired" }
                @else { span .badge.(state.as_str()) { (folding::family_state(family)) } }
            }
        }
        tr .shapes { td colspan="9" { div .scroll #{ "list-" (family.name) } {
            table {
                (headings(&["shape", ">weight", ">of family", ">best", ">speed-up", ">trials", "state", "winner"]))
                @for shape in shapes.iter().take(MAX_SHAPES) {
                    tr data-task="" {
                        td { (shape.name) }
                        td { (folding::weight(shape.weight)) }
                        td { @if let Some(own_ms) = latency_ms(shape) { (percent(own_ms / family.latency_ms)) } }
                        td { (shape.best_ms.map_or("none".to_owned(), time)) }
                        td { @if let Some(ratio) = shape.speedup() { (speedup(ratio, shape.speedup_uncertainty)) } }
                        td { (shape.trials) }
                        td { (state_of(shape)) @if let Some(reason) = shape.reason { " (" (reason.as_str()) ")" } }
                        td { @if let Some(config) = &shape.best_config { (settings(config)) } }
                    }
                }
            }
            @if shapes.len() > MAX_SHAPES {
                p .note { "And " (shapes.len() - MAX_SHAPES) " that weigh less, which " code { "tunefleet status --family" } " lists." }
            }
        } } }
    }
}

fn family_winners(family: &FamilyStatus, shapes: &[&TaskStatus]) -> Markup {
    let winners = folding::winners(shapes.iter().filter_map(|shape| shape.best_config.as_ref()));
    let devices: BTreeSet<String> = shapes.iter().filter_map(|shape| device(shape)).collect();
    html! {
        tr data-task=(family.name.to_lowercase()) {
            td .name { (family.name) }
            td {
                @for (config, wins) in winners.iter().take(NAMED_WINNERS) { code { (config) } small { " for " (count(*wins, "shape")) } br; }
                @if winners.len() > NAMED_WINNERS { small { "and " (count((winners.len() - NAMED_WINNERS) as u64, "other winner")) } }
                @if winners.is_empty() { "no valid result" }
            }
            td .number { @if let Some(mean_ms) = family.mean_ms { (time(mean_ms)) br; small { "weighted mean" } } }
            td { (Vec::from_iter(devices).join(", ")) }
        }
    }
}

fn device(task: &TaskStatus) -> Option<String> {
    if task.backend == BackendKind::Replay {
        Some("a recording".to_owned())
    } else {
        task.device.as_ref().map(ToString::to_string)
    }
}

fn winner_row(task: &TaskStatus, state: &str) -> Markup {
    html! {
        tr data-task=(searchable(task, state)) {
            td .name { (task.name) }
            td { @if let Some(config) = &task.best_config { code { (settings(config)) } } @else { "no valid result" } }
            td .number { @if let Some(best_ms) = task.best_ms { (time(best_ms)) @if task.confirmed { small { " confirmed" } } } @if let Some(gflops) = task.gflops { br; small { (number(gflops)) " GFLOPS" } } }
            td { (device(task).unwrap_or_default()) }
        }
    }
}

fn searchable(task: &TaskStatus, state: &str) -> String {
    let reason = task.reason.map_or("", |reason| reason.as_str());
    format!("{} {} {state} {reason}", task.name, task.aliases.join(" ")).to_lowercase()
}
