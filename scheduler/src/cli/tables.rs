//! A campaign's status, laid out for people.

use comfy_table::{CellAlignment, Table, presets};
use tunefleet_core::view::format::{count, number, settings, speedup, time};
use tunefleet_core::view::{CampaignState, FamilyStatus, Status, TaskStatus};

use super::output::note;
use crate::report::folding::{self, Folded, weight};

const MAX_NAME: usize = 40;
const MIN_FAMILY_NAME: usize = 12;
const NOTHING: &str = "-";

/// Columns with no borders. A heading that starts with `>` is that of a column of numbers.
pub(super) fn columns(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(headings.iter().map(|heading| heading.trim_start_matches('>')))
        .add_rows(rows);
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 2));
        if heading.starts_with('>') {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

/// The tasks and families in the file's order, or the `max_rows` that weigh most. Optional columns are dropped until the
/// table fits `width`.
pub(super) fn tasks(all: &[Folded<'_>], max_rows: usize, width: usize) -> String {
    let mut shown: Vec<&Folded<'_>> = all.iter().collect();
    let mut rest = String::new();
    if shown.len() > max_rows {
        let cost = |row: &Folded<'_>| row.latency_ms().unwrap_or(f64::MAX);
        shown.sort_by(|a, b| cost(b).total_cmp(&cost(a)));
        let task_count = |row: &Folded<'_>| if let Folded::Family(family, _) = row { family.shapes } else { 1 };
        rest = format!("\n… and {} that weigh less", count(shown.drain(max_rows..).map(task_count).sum(), "task"));
    }
    let mut headings = vec!["task", ">weight", ">best", ">speed-up", ">GFLOPS", ">trials", ">since gain", "state"];
    let longest_name = MAX_NAME.min(width / 3).max(2);
    let cells = |folded: &Folded<'_>| match folded {
        // Shapes' names may differ anywhere, so they get more room.
        Folded::Task(task) if task.family.is_some() => row(task, longest_name.max(width / 2)),
        Folded::Task(task) => row(task, longest_name),
        Folded::Family(family, _) => family_row(family, longest_name),
    };
    let mut rows: Vec<Vec<String>> = shown.into_iter().map(cells).collect();
    let mut table = columns(&headings, rows.clone());
    for optional in [">GFLOPS", ">weight", ">since gain", ">speed-up"] {
        let is_empty =
            optional == ">GFLOPS" && !all.iter().any(|row| matches!(row, Folded::Task(task) if task.gflops.is_some()));
        let is_too_wide = table.lines().any(|line| console::measure_text_width(line) > width);
        if let Some(column) = headings.iter().position(|heading| *heading == optional && (is_empty || is_too_wide)) {
            headings.remove(column);
            rows.iter_mut().for_each(|row| drop(row.remove(column)));
            table = columns(&headings, rows.clone());
        }
    }
    table + &rest
}

fn row(task: &TaskStatus, longest_name: usize) -> Vec<String> {
    vec![
        shortened(&task.name, longest_name),
        weight(task.weight),
        known(task.best_ms.map(time)),
        known(task.speedup().map(|ratio| speedup(ratio, task.speedup_uncertainty))),
        known(task.gflops.map(number)),
        task.trials.to_string(),
        task.trials_since_gain.to_string(),
        state(task),
    ]
}

/// Its best time is the weighted mean of its shapes', so that weight × best is its latency, as for a task.
fn family_row(family: &FamilyStatus, longest_name: usize) -> Vec<String> {
    let shapes = format!(" ({})", count(family.shapes, "shape"));
    vec![
        shortened(&family.name, longest_name.saturating_sub(shapes.len()).max(MIN_FAMILY_NAME)) + &shapes,
        weight(family.weight),
        known(family.mean_ms.map(time)),
        known(family.speedup().map(|ratio| speedup(ratio, family.speedup_uncertainty))),
        known(None),
        family.trials.to_string(),
        known(None),
        folding::family_state(family),
    ]
}

fn known(text: Option<String>) -> String {
    text.unwrap_or_else(|| NOTHING.to_owned())
}

/// Drops the middle, since generated names often differ only at their ends.
fn shortened(name: &str, width: usize) -> String {
    if console::measure_text_width(name) <= width {
        return name.to_owned();
    }
    let tails = name.char_indices().map(|(start, _)| &name[start..]);
    let tail = tails.rev().take_while(|tail| console::measure_text_width(tail) <= width / 2).last().unwrap_or("");
    format!("{}{tail}", console::truncate_str(name, width - console::measure_text_width(tail), "…"))
}

pub(super) fn state(task: &TaskStatus) -> String {
    task.reason
        .map_or(task.state.as_str().to_owned(), |reason| format!("{} ({})", task.state.as_str(), reason.as_str()))
}

pub(super) fn trials(status: &Status) -> String {
    status
        .budget
        .trials
        .map_or(count(status.trials, "trial"), |limit| format!("{} of {}", status.trials, count(limit, "trial")))
}

pub(super) fn latency(status: &Status) -> String {
    let missing = status.tasks.iter().filter(|task| task.best_ms.is_none()).count();
    if missing == status.tasks.len() {
        return "latency unknown".to_owned();
    }
    let mut text = format!("latency {}", time(status.latency_ms));
    if missing > 0 {
        text += &format!(" (partial: without {})", count(missing as u64, "task"));
    }
    if let Some(default_ms) = status.default_latency_ms {
        text += &format!(
            ", {} faster than the defaults' {}",
            speedup(default_ms / status.latency_ms, status.speedup_uncertainty),
            time(default_ms)
        );
    }
    text
}

/// The table, the winners and the totals, and `why` the campaign stands as it does.
pub(super) fn summary(status: &Status, why: &str) -> String {
    summary_with(status, why, true, |_| false)
}

/// The summary of a campaign that no process is tuning. It says "unfinished" rather than "running".
pub(super) fn summary_when_idle(status: &Status, why: &str) -> String {
    summary_with(status, why, false, |_| false)
}

/// Either summary, with a row for each shape of the families for which `is_open` is true.
pub(super) fn summary_with(status: &Status, why: &str, is_live: bool, is_open: impl Fn(&str) -> bool) -> String {
    let width = console::Term::stdout().size_checked().map_or(usize::MAX, |(_, columns)| usize::from(columns));
    lay_out_summary(status, why, is_live, is_open, width)
}

/// As [`summary`], for another screen than standard output's.
pub(super) fn summary_within(status: &Status, why: &str, width: usize) -> String {
    lay_out_summary(status, why, true, |_| false, width)
}

fn lay_out_summary(status: &Status, why: &str, is_live: bool, is_open: impl Fn(&str) -> bool, width: usize) -> String {
    let (state, why) = match status.state {
        CampaignState::Running if !is_live => ("unfinished", "`tunefleet tune` resumes it."),
        state => (state.as_str(), why),
    };
    let rows = folding::fold(status, is_open);
    let winners = rows.iter().flat_map(|row| match row {
        Folded::Task(task) => vec![vec![task.name.clone(), winner(task)]],
        Folded::Family(family, shapes) => family_winners(&family.name, shapes),
    });
    let mut sections = vec![tasks(&rows, usize::MAX, width), columns(&["task", "best configuration"], winners)];
    if status.models.len() > 1 || status.models.iter().any(|model| model.target_ms.is_some()) {
        let models = status.models.iter().map(|model| {
            let latency = time(model.latency_ms) + if model.complete { "" } else { " (partial)" };
            let verdict = if model.target_met { "met" } else { "not met" };
            let target =
                model.target_ms.map_or(NOTHING.to_owned(), |target_ms| format!("{}, {verdict}", time(target_ms)));
            vec![model.name.clone(), latency, target]
        });
        sections.push(columns(&["model", ">latency", "target"], models));
    }
    let mut totals = vec![
        format!("`{}` is {state}: {}.", status.campaign, latency(status)),
        format!(
            "{} and {} took {}, with {} of device time.",
            trials(status),
            count(status.remeasurements, "remeasurement"),
            time(1e3 * status.wall_seconds),
            time(1e3 * status.gpu_seconds)
        ),
    ];
    if status.superseded_trials > 0 {
        totals.push(format!(
            "Those times include {} of tasks that an edit replaced.",
            count(status.superseded_trials, "earlier trial")
        ));
    }
    let reused: u64 = status.tasks.iter().map(|task| task.reused).sum();
    if reused > 0 {
        totals.push(format!(
            "It reuses {} of identical tasks; `reuse = false` measures afresh.",
            count(reused, "earlier result")
        ));
    }
    let voided: u64 = status.tasks.iter().map(|task| task.voided).sum();
    if voided > 0 {
        totals.push(format!("It no longer counts {}; `tunefleet explain` says why.", count(voided, "result")));
    }
    let seeded = status.tasks.iter().filter(|task| !task.seeded_from.is_empty()).count() as u64;
    if seeded > 0 {
        totals.push(format!("It has {} seeded from a `history`, whose times are not shown.", count(seeded, "task")));
    }
    if rows.iter().any(|row| matches!(row, Folded::Family(..))) {
        totals.push(
            "A family's best is its weighted mean; `tunefleet status --family NAME` lists its shapes.".to_owned(),
        );
    }
    totals.extend((!why.is_empty()).then(|| why.to_owned()));
    sections.push(totals.join("\n"));
    sections.join("\n\n")
}

/// Writes the warnings to standard error, where they show with `--json` too.
pub(super) fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| note(&format!("warning: {warning}")));
}

fn winner(task: &TaskStatus) -> String {
    match (&task.best_config, &task.error) {
        (Some(config), _) => settings(config),
        (None, Some(error)) => format!("none: {}", first_line(error)),
        (None, None) => "none".to_owned(),
    }
}

/// The commonest winner, and a second line if some shapes have none.
fn family_winners(name: &str, shapes: &[&TaskStatus]) -> Vec<Vec<String>> {
    let winners = folding::winners(shapes.iter().filter_map(|shape| shape.best_config.as_ref()));
    let commonest = winners.first().map(|(config, wins)| match winners.len() {
        1 => format!("{config} for {}", count(*wins, "shape")),
        all => format!("{config} for {}, and {}", count(*wins, "shape"), count(all as u64 - 1, "other winner")),
    });
    let unsolved: Vec<_> = shapes.iter().filter(|shape| shape.best_config.is_none()).collect();
    let error =
        unsolved.iter().find_map(|shape| shape.error.as_deref()).map(|error| format!(": {}", first_line(error)));
    let none = (!unsolved.is_empty())
        .then(|| format!("none for {}{}", count(unsolved.len() as u64, "shape"), error.unwrap_or_default()));
    [name, ""]
        .into_iter()
        .zip(commonest.into_iter().chain(none))
        .map(|(name, text)| vec![name.to_owned(), text])
        .collect()
}

/// The line of an error text that most likely names its cause.
pub(super) fn first_line(error: &str) -> &str {
    error.lines().find(|line| line.contains("error")).or(error.lines().next()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_keeps_both_ends() {
        assert_eq!(shortened("fused_conv2d_add_relu_13", 12), "fused…elu_13");
        assert_eq!(shortened("畳み込み畳み込み1", 8), "畳み…み1");
        assert_eq!(shortened("gemm", 4), "gemm");
    }
}
