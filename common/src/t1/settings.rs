//! `General`, `Budget` and `Search`.

use super::draft::{self, Draft, quoted};
use super::json::{Field, JsonObject, Refusal};
use crate::limits;

#[derive(Clone, Copy)]
enum Limit {
    Count,
    Fraction,
    Seconds,
}

const LIMITS: [(&str, Limit); 3] = [
    ("ConfigurationCount", Limit::Count),
    ("ConfigurationFraction", Limit::Fraction),
    ("TuningDuration", Limit::Seconds),
];

const RANDOM: &str = "[policy]\nsearch = \"random\"   # without this line, a search that needs far fewer trials";
const EXHAUSTIVE: &str =
    "[policy]\nsearch = \"exhaustive\"\n\n[stop]\ntask_patience = \"off\"\ncampaign_patience = \"off\"";

pub(super) fn read(top: &mut JsonObject, configurations: f64, draft: &mut Draft) -> Result<(), Refusal> {
    if let Some(field) = top.take("General") {
        let mut general = field.object()?;
        if let Some(field) = general.take("BenchmarkName") {
            match draft::one_line(field.json.as_str().unwrap_or_default()).trim() {
                name if (1..=limits::CAMPAIGN_NAME_BYTES).contains(&name.len()) => {
                    draft.settings.push(format!("name = {}", quoted(name)));
                }
                _ => draft.leave_out(field.place),
            }
        }
        objective(&mut general, draft)?;
        general.take("FormatVersion");
        general.finish(draft);
    }
    budget(top, configurations, draft)?;
    if let Some(field) = top.take("Search") {
        let mut search = field.object()?;
        let name = search.required("Name")?.filled().as_ref().map(Field::text).transpose()?.unwrap_or_default();
        match name.to_lowercase().as_str() {
            "" => {}
            "random" | "random_sample" => draft.settings.push(RANDOM.to_owned()),
            "deterministic" | "brute_force" => draft.settings.push(EXHAUSTIVE.to_owned()),
            _ => draft.note(format!("The search `{name}` gives way to tunefleet's own.")),
        }
        search.finish(draft);
    }
    Ok(())
}

/// BAT's `Objective` and `Minimize`.
fn objective(general: &mut JsonObject, draft: &mut Draft) -> Result<(), Refusal> {
    let name = general.optional("Objective", Field::text)?.unwrap_or_else(|| "time".to_owned());
    let is_maximised = general.take("Minimize").is_some_and(|field| field.json == false || field.json == 0);
    if is_maximised || !name.eq_ignore_ascii_case("time") {
        let end = if is_maximised { "highest" } else { "lowest" };
        draft.note(format!("The file asks for the {end} `{name:.100}`, but tunefleet looks for the lowest time."));
    }
    Ok(())
}

/// Of two limits of one kind, the lower holds.
fn budget(top: &mut JsonObject, configurations: f64, draft: &mut Draft) -> Result<(), Refusal> {
    let (mut trials, mut seconds) = (Vec::new(), Vec::new());
    for field in top.items("Budget") {
        let mut object = field.object()?;
        let (limit, field) = (object.required("Type")?.choice(&LIMITS)?, object.required("BudgetValue")?);
        let place = field.place.clone();
        let Some(field) = field.filled() else {
            draft.note(format!("{place} is empty, so it sets no limit."));
            continue;
        };
        match (limit, field.number()?) {
            (_, ..=0.0) => return Err(field.mismatch("a positive number")),
            (Limit::Count, count) if count.fract() != 0.0 => return Err(field.mismatch("a whole number")),
            (Limit::Count, count) => trials.push(count),
            (Limit::Fraction, fraction) if fraction > 1.0 => return Err(field.mismatch("a fraction of at most 1")),
            (Limit::Fraction, _) if configurations == 0.0 => draft.leave_out(field.place),
            (Limit::Fraction, fraction) => trials.push((fraction * configurations).round().max(1.0)),
            (Limit::Seconds, duration) => seconds.push(duration),
        }
        object.finish(draft);
    }
    let trials = trials.into_iter().reduce(f64::min).map(|trials| format!("\ntrials = {}", draft::number(trials)));
    let time = seconds.into_iter().reduce(f64::min).map(|seconds| format!("\nwall_time = \"{seconds}s\""));
    let lines: String = trials.into_iter().chain(time).collect();
    draft.settings.extend((!lines.is_empty()).then(|| format!("[budget]{lines}")));
    Ok(())
}
