//! Turns a family's results into its table in a dispatch file.
//!
//! The selector chooses configurations and a rule. What is added here are the guarantees: `requirements` keeps picks
//! within the constraints, and `evidence` overrules the rule on tuned shapes where measurements know better.

pub(crate) mod caveats;
mod evidence;
mod requirements;
#[cfg(test)]
pub(crate) mod samples;
mod table;

use tunefleet_common::dispatch::FamilyTable;
use tunefleet_core::view::format::{count, percent};
use tunefleet_core::view::{FamilyResults, Selection};

/// The most tasks or kernels that a note names.
const MAX_NAMED: usize = 3;

/// The table, and the selection that it follows. `None` if no shape has a valid result. The error is the reason why the family cannot be written.
pub(crate) fn table(family: &FamilyResults, max_configs: usize) -> Result<Option<(FamilyTable, Selection)>, String> {
    let Some(mut selection) = family.select(max_configs) else { return Ok(None) };
    let mut chosen = selection.configs.len();
    let mut best = table_from(family, &selection)?;
    // Fallbacks count against the limit too, so the selector gives up as many places as they need.
    while best.configs.len() > max_configs && chosen > 1 {
        chosen = chosen.saturating_sub(best.configs.len() - max_configs).max(1);
        let Some(fewer) = family.select(chosen) else { break };
        let smaller = table_from(family, &fewer)?;
        if smaller.configs.len() > best.configs.len() {
            break;
        }
        if smaller.configs.len() < best.configs.len() {
            (best, selection) = (smaller, fewer);
        }
    }
    if best.configs.len() > max_configs {
        best.notes.push(format!(
            "It has {}, over the limit of {max_configs}, because with fewer some shapes would have no valid one.",
            count(best.configs.len() as u64, "configuration")
        ));
    }
    Ok(Some((best, selection)))
}

/// The table for a selection, which may predate some of the family's results.
pub(crate) fn table_from(family: &FamilyResults, selection: &Selection) -> Result<FamilyTable, String> {
    let mut table = table::build(family, selection)?;
    table.notes.push(caveats::BASIS.to_owned());
    table.notes.extend(selection.unseen_loss.is_none().then(|| caveats::why_no_unseen_loss(family).to_owned()));
    table.notes.extend(caveats::barely_tuned(family));
    table.notes.extend(notes_on_members(family));
    Ok(table)
}

pub(crate) fn notes_on_members(family: &FamilyResults) -> Vec<String> {
    let left_out = family.left_out.iter().take(MAX_NAMED);
    let mut notes: Vec<String> =
        left_out.map(|task| format!("Task `{}` is left out: {}.", task.task, task.why)).collect();
    if let more @ 1.. = family.left_out.len().saturating_sub(MAX_NAMED) {
        notes.push(format!("So are {}.", count(more as u64, "more task")));
    }
    let mut kernels: Vec<&str> = family.shapes.iter().filter_map(|shape| shape.kernel_name.as_deref()).collect();
    kernels.sort_unstable();
    kernels.dedup();
    if kernels.len() > 1 {
        notes.push(format!(
            "Its tasks run different kernels ({}), which a pick does not tell apart.",
            some_of(&kernels)
        ));
    }
    notes
}

/// The first few names, in backquotes.
pub(crate) fn some_of(names: &[&str]) -> String {
    let shown: Vec<String> = names.iter().take(MAX_NAMED).map(|name| format!("`{name}`")).collect();
    let more = names.len() - shown.len();
    shown.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
}

/// A few lines on how good a family's picks are.
pub(crate) fn summary(name: &str, table: &FamilyTable, was_measured: bool) -> String {
    let quality = &table.quality;
    let (configs, shapes) = (table.configs.len() as u64, quality.tuned_shapes as u64);
    let mut text = format!("{name}: {} for {}.", count(configs, "configuration"), count(shapes, "tuned shape"));
    text += &format!(
        "\n  Loss against each shape's own winner: {} ({} on the worst shape). Picks: {} measured on their shape",
        percent(quality.loss),
        percent(quality.worst_loss),
        quality.measured
    );
    text += &match quality.predicted {
        0 => ".".to_owned(),
        predicted if was_measured => format!(", {predicted} only predicted."),
        predicted => format!(", {predicted} only predicted; --measure measures those."),
    };
    if let Some(loss) = quality.unseen_loss {
        text += &format!("\n  Expected loss on other shapes, by cross-validation: {}.", percent(loss));
    }
    let (remarks, warnings): (Vec<_>, Vec<_>) =
        table.notes.iter().partition(|note| caveats::REMARKS.contains(&note.as_str()));
    let text = remarks.iter().fold(text, |text, note| format!("{text}\n  {note}"));
    warnings.iter().fold(text, |text, note| format!("{text}\n  warning: {note}"))
}
