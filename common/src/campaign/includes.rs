//! Finds what C source and compiler flags include. No condition is evaluated, so every branch counts.

#[derive(Debug, PartialEq)]
pub(super) enum Include<'a> {
    Quoted(&'a str),
    Angled(&'a str),
    /// An include through a macro, as in `#include HEADER`.
    Computed,
}

pub(super) fn in_source(source: &str) -> impl Iterator<Item = Include<'_>> {
    source.split(['\n', '\r']).filter_map(|line| {
        let target = skip_blanks(skip_blanks(skip_blanks(line).strip_prefix('#')?).strip_prefix("include")?);
        let between = |open, close| Some(target.strip_prefix(open)?.split_once(close)?.0);
        let written = between('"', '"').map(Include::Quoted).or_else(|| between('<', '>').map(Include::Angled));
        Some(written.unwrap_or(Include::Computed))
    })
}

fn skip_blanks(mut text: &str) -> &str {
    while let Some((_, rest)) = text.trim_start().strip_prefix("/*").and_then(|comment| comment.split_once("*/")) {
        text = rest;
    }
    text.trim_start()
}

/// A compiler flag, with the word after it if that is its path.
#[derive(Debug, PartialEq)]
pub(super) enum Flag<'a> {
    /// A relative folder to look for headers in.
    Folder {
        option: &'static str,
        path: &'a str,
    },
    /// `-include` with a relative path.
    Header(&'a str),
    Other(&'a str),
}

pub(super) fn in_flags<'a>(words: &[&'a str]) -> Vec<Flag<'a>> {
    const OPTIONS: [&str; 6] = ["-I", "-iquote", "-isystem", "-idirafter", "--include-path=", "-include"];
    let (mut flags, mut rest) = (Vec::new(), words);
    while let Some((&word, after)) = rest.split_first() {
        let found = OPTIONS.into_iter().find_map(|option| match word.strip_prefix(option)?.trim_start() {
            "" => after.split_first().map(|(path, after)| (option, *path, after)),
            path => Some((option, path, after)),
        });
        let (flag, after) = match found.filter(|(_, path, _)| !path.starts_with(['/', '-'])) {
            Some(("-include", path, after)) => (Flag::Header(path), after),
            Some((option, path, after)) => (Flag::Folder { option, path }, after),
            None => (Flag::Other(word), after),
        };
        flags.push(flag);
        rest = after;
    }
    flags
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn directives_are_found_however_they_are_spaced() {
        let source =
            "#include\"a.h\"\r\n /* b */ #  include <b/c.h> // d\n// #include \"e.h\"\n#include NAME\n#define X";
        let found: Vec<_> = in_source(source).collect();
        assert_eq!(found, [Include::Quoted("a.h"), Include::Angled("b/c.h"), Include::Computed]);
    }

    #[test]
    fn only_relative_paths_in_flags_are_ours() {
        let folder = |path| Flag::Folder { option: "-I", path };
        assert_eq!(
            in_flags(&["-Ia", "-I", "b", "-I/usr", "-include", "c.h", "-I"]),
            [folder("a"), folder("b"), Flag::Other("-I/usr"), Flag::Header("c.h"), Flag::Other("-I")]
        );
    }
}
