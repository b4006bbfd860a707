//! The tables of tasks and winners, the task that weighs most first.

use maud::{Markup, html};
use tunefleet_common::spec::BackendKind;
use tunefleet_core::view::format::{count, number, percent, settings, speedup, time};
use tunefleet_core::view::{CampaignReport, TaskPhase, TaskStatus};

use super::{chart, headings};

/// The page gets a filter box from this many tasks on.
const TASKS_FOR_A_FILTER: usize = 10;

struct TaskRow<'a> {
    task: &'a TaskStatus,
    why: &'a str,
    curve: &'a [(usize, f64)],
    latency_share: f64,
    trial_share: f64,
}

pub(super) fn sections(report: &CampaignReport) -> Markup {
    let status = &report.status;
    let parts = status.tasks.iter().zip(&report.explanation.tasks).zip(&report.curves);
    let rows = parts.map(|((task, explained), curve)| TaskRow {
        task,
        why: &explained.why,
        curve,
        latency_share: task.best_ms.map_or(0.0, |best_ms| task.weight * best_ms / status.latency_ms),
        trial_share: explained.trial_share,
    });
    let mut rows: Vec<TaskRow<'_>> = rows.collect();
    // A task with no result needs attention more than any other.
    rows.sort_by(|a, b| {
        (a.task.best_ms.is_some().cmp(&b.task.best_ms.is_some())).then(b.latency_share.total_cmp(&a.latency_share))
    });
    let widest = rows.iter().map(|row| row.latency_share.max(row.trial_share)).fold(f64::MIN_POSITIVE, f64::max);
    html! {
        h2 { "Where the trials went" }
        p .note {
            i .key.line0 {} "share of latency " i .key.line1 {} "share of trials " i .key.retirement {} "where the task retired"
            @if rows.len() >= TASKS_FOR_A_FILTER { input #filter type="search" placeholder="Filter by name or state" aria-label="Filter tasks"; }
        }
        div .scroll #tasks { table {
            (headings(&["task", "shares", "best time by trial", ">best", ">speed-up", ">trials", ">since gain", "state"]))
            tbody { @for row in &rows { (task_row(row, widest)) } }
        } }
        h2 { "Winners" }
        div .scroll #winners { table {
            (headings(&["task", "configuration", ">time", "device"]))
            tbody { @for row in &rows { (winner_row(row.task)) } }
        } }
    }
}

fn task_row(row: &TaskRow<'_>, widest: f64) -> Markup {
    let task = row.task;
    let bar = |class: &str, share: f64| html! { div .bar { i .(class) style={ "width:" (format!("{:.1}", 70.0 * share / widest)) "%" } {} (percent(share)) } };
    html! {
        tr data-task=(searchable(task)) {
            td .name { (task.name) @if task.weight != 1.0 { small { " ×" (if task.weight.fract() == 0.0 { task.weight.to_string() } else { number(task.weight) }) } } }
            td .shares { (bar("line0", row.latency_share)) (bar("line1", row.trial_share)) }
            td { (chart::sparkline(row.curve, task.trials + task.reused + task.voided, task.state == TaskPhase::Retired)) }
            td .number { (task.best_ms.map_or("none".to_owned(), time)) }
            td .number { @if let Some(ratio) = task.speedup() { (speedup(ratio, task.speedup_uncertainty)) } }
            td .number { (task.trials) @if task.reused > 0 { br; small { "+ " (count(task.reused, "reused result")) } } }
            td .number { (task.trials_since_gain) }
            td title=(row.why) { span .badge.(task.state.as_str()) { (task.state.as_str()) } @if let Some(reason) = task.reason { " " (reason.as_str()) } }
        }
    }
}

fn winner_row(task: &TaskStatus) -> Markup {
    html! {
        tr data-task=(searchable(task)) {
            td .name { (task.name) }
            td { @if let Some(config) = &task.best_config { code { (settings(config)) } } @else { "no valid result" } }
            td .number { @if let Some(best_ms) = task.best_ms { (time(best_ms)) @if task.confirmed { small { " confirmed" } } } @if let Some(gflops) = task.gflops { br; small { (number(gflops)) " GFLOPS" } } }
            td { @if task.backend == BackendKind::Replay { "a recording" } @else if let Some(device) = &task.device { (device) } }
        }
    }
}

fn searchable(task: &TaskStatus) -> String {
    let reason = task.reason.map_or("", |reason| reason.as_str());
    format!("{} {} {} {reason}", task.name, task.aliases.join(" "), task.state.as_str()).to_lowercase()
}
