//! A campaign's page: its totals, its latency over time and its failures.

use maud::{Markup, html};
use tunefleet_common::outcome::Outcome;
use tunefleet_core::view::format::{count, percent, speedup, time};
use tunefleet_core::view::{CampaignReport, FailureCause, LatencyPoint, Status};

use super::chart::{self, Line};
use super::{Outage, PageMode, headings, page, tasks};

/// The most models in one chart: more lines cannot be told apart.
const MAX_MODELS: usize = 6;
const NAMED_TASKS: usize = 5;
const OPEN_CAUSES: usize = 3;

/// `family_plots` come from [`families`](super::families).
pub(crate) fn campaign(report: &CampaignReport, family_plots: &Markup, mode: PageMode, outage: &Outage) -> String {
    let status = &report.status;
    let content = html! {
        (outage.banner())
        @if mode == PageMode::Live { nav { a href="../" { "All campaigns" } } }
        h1 { (status.campaign) " " (outage.campaign_badge(status)) }
        p .why { (with_code(&report.explanation.why)) }
        @for warning in &status.warnings { p .warning { b { "Warning: " } (with_code(warning)) } }
        (totals(status))
        (latency(report))
        (tasks::sections(report, outage))
        (family_plots)
        (failures(report))
    };
    page(&status.campaign, mode, &content)
}

/// Text whose parts between backticks are code.
pub(super) fn with_code(text: &str) -> Markup {
    html! { @for (index, part) in text.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
}

fn totals(status: &Status) -> Markup {
    let missing = status.tasks.iter().filter(|task| task.best_ms.is_none()).count();
    let retired = status.tasks.iter().filter(|task| task.reason.is_some()).count();
    let figure = |value: String, label: String| html! { div { b { (value) } span { (label) } } };
    html! {
        section .totals {
            @if missing == 0 {
                (figure(time(status.latency_ms), "latency".to_owned()))
            } @else if missing < status.tasks.len() {
                (figure(time(status.latency_ms), format!("latency, without {}", count(missing as u64, "task"))))
            }
            @if let Some(default_ms) = status.default_latency_ms {
                (figure(speedup(default_ms / status.latency_ms, status.speedup_uncertainty), format!("against the defaults’ {}", time(default_ms))))
            }
            (figure(status.trials.to_string(), status.budget.trials.map_or("trials".to_owned(), |limit| format!("of {limit} trials"))))
            (figure(time(1e3 * status.gpu_seconds), format!("device time, in {} of running", time(1e3 * status.wall_seconds))))
            // `auto` patience counts the active tasks, so once they have stopped it is not the one that applied.
            @if !status.state.has_ended() {
                @match status.patience {
                    Some(patience) => (figure(format!("{} of {patience}", status.trials_since_gain), "trials since a gain, of its patience".to_owned())),
                    None => (figure(status.trials_since_gain.to_string(), "trials since a gain; patience is off".to_owned())),
                }
            }
            (figure(format!("{retired} of {}", status.tasks.len()), "tasks retired".to_owned()))
        }
    }
}

fn latency(report: &CampaignReport) -> Markup {
    let status = &report.status;
    let mut models: Vec<_> = status.models.iter().zip(&report.latency).filter(|(_, curve)| !curve.is_empty()).collect();
    models.sort_by(|a, b| b.0.latency_ms.total_cmp(&a.0.latency_ms));
    models.truncate(MAX_MODELS);
    let lines = |x: fn(&LatencyPoint) -> f64| -> Vec<Line> {
        models.iter().map(|(_, curve)| curve.iter().map(|point| (x(point), point.latency_ms)).collect()).collect()
    };
    html! {
        h2 { "Model latency" }
        @if models.is_empty() {
            p .note { "No task has a valid result yet." }
        } @else {
            section .charts {
                (chart::full(&lines(|point| point.trials as f64), status.trials as f64, &chart::TRIALS))
                (chart::full(&lines(|point| point.gpu_seconds), status.gpu_seconds, &chart::gpu_time(status.gpu_seconds)))
            }
            p .note {
                "By first measurements, from when each task had a result. The totals above use the finals’ times."
                @if !status.families.is_empty() { " A family’s shape counts from the start, with its first time until it has a better one." }
            }
        }
        @if status.models.len() > 1 || status.models.iter().any(|model| model.target_ms.is_some()) {
            table .narrow {
                (headings(&["model", ">latency", "target"]))
                @for model in &status.models {
                    tr {
                        td {
                            @if let Some(line) = models.iter().position(|(drawn, _)| drawn.name == model.name) { i .key.{ "line" (line) } {} }
                            (model.name)
                        }
                        td .number { (time(model.latency_ms)) @if !model.complete { " (partial)" } }
                        td { @if let Some(target_ms) = model.target_ms { (time(target_ms)) @if model.target_met { ", met" } @else { ", not met" } } }
                    }
                }
            }
        }
    }
}

fn failures(report: &CampaignReport) -> Markup {
    let outcomes = report.status.tasks.iter().flat_map(|task| &task.outcomes);
    let failed: u64 = outcomes.filter(|(outcome, _)| **outcome != Outcome::Ok).map(|(_, trials)| trials).sum();
    html! {
        h2 { "Failures" }
        p .note {
            @if failed == 0 { "No trial failed." } @else {
                (count(failed, "trial")) " failed (" (percent(failed as f64 / report.status.trials as f64)) "). The commonest causes:"
            }
        }
        @for (index, FailureCause { group, tasks }) in report.failures.iter().enumerate() {
            details #{ "cause-" (index) } open[index < OPEN_CAUSES] {
                summary {
                    b { (group.count) " × " (group.outcome) } " in " (tasks[..tasks.len().min(NAMED_TASKS)].join(", "))
                    @if tasks.len() > NAMED_TASKS { " and " (tasks.len() - NAMED_TASKS) " more" }
                }
                pre { (group.error) }
            }
        }
    }
}
