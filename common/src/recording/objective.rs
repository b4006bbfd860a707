//! What a recording's tuner optimised, where that was not the time.

use serde_json::value::RawValue;

use super::json;

/// The first objective that is not the time. `written` is one name or a list of them, and `time` is the name of the
/// measurement that is read as the time.
pub(super) fn other_than_time(written: Option<&RawValue>, time: &str) -> Option<String> {
    let is_time = |name: &str| ["", "time", "TotalDuration", time].iter().any(|known| name.eq_ignore_ascii_case(known));
    let mut names = written.into_iter().chain(json::items(written)).filter_map(json::string);
    names.find(|name| !is_time(name.trim()))
}

/// Tells a user that the ranking is not the tuner's own, and how far apart the two are. A file does not say whether its
/// objective is to be high or low, so both ends are given. `scores` has each valid entry's time and objective.
pub(super) fn notice(name: &str, scores: &[(f64, f64)]) -> String {
    let mut notice = format!("was tuned for `{name:.100}`, but tunefleet ranks it by time");
    if let Some((_, of_fastest)) = scores.iter().min_by(|left, right| left.0.total_cmp(&right.0)) {
        let (low, high) =
            scores.iter().fold((*of_fastest, *of_fastest), |(low, high), (_, score)| (score.min(low), score.max(high)));
        let [of_fastest, low, high] = [*of_fastest, low, high].map(rounded);
        notice += &format!(": its fastest configuration scores {of_fastest:?}, in a range from {low:?} to {high:?}");
    }
    notice
}

/// To four significant digits.
fn rounded(score: f64) -> f64 {
    format!("{score:.3e}").parse().unwrap_or(score)
}
