//! Guesses at what a misspelt word was meant to be.

/// The known word that is closest to `word`, if any is close.
pub fn closest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const MAX_COMPARED_BYTES: usize = 200;
    if word.len() > MAX_COMPARED_BYTES {
        return None;
    }
    let fold = |text: &str| text.to_lowercase().replace(['-', ' '], "_");
    let word = fold(word);
    let distance = |candidate: &'a str| {
        let folded = fold(candidate);
        let edits = strsim::damerau_levenshtein(&word, &folded);
        let is_part = word.len().min(folded.len()) >= 4 && (folded.contains(&word) || word.contains(&folded));
        (edits <= word.len().max(folded.len()) / 3 || is_part).then_some((edits, candidate))
    };
    known.into_iter().filter_map(distance).min_by_key(|&(edits, _)| edits).map(|(_, candidate)| candidate)
}

/// Advice for an unknown word: the likely one, or else the choices.
pub fn advice(word: &str, known: &[&str]) -> Option<String> {
    closest(word, known.iter().copied()).map(|likely| format!("did you mean `{likely}`?")).or_else(|| choices(known))
}

pub(crate) fn choices(known: &[&str]) -> Option<String> {
    const MAX_LISTED: usize = 24;
    let listed: Vec<String> = known.iter().take(MAX_LISTED).map(|name| format!("`{name}`")).collect();
    let more = if known.len() > MAX_LISTED { ", ..." } else { "" };
    (!known.is_empty()).then(|| format!("the choices are {}{more}", listed.join(", ")))
}
