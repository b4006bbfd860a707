//! One function to compile under one configuration, and the macros that it sees.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use tunefleet_common::outcome::{MAX_ERROR_BYTES, Outcome};
use tunefleet_common::spec::Kernel;
use tunefleet_common::value::{Value, Values};

use super::mentions::Mentions;
use crate::halt::Halt;
use crate::subject::Build;

/// Words of a diagnostic that a macro in the place of a name gives.
const SYNTAX_ERRORS: [&str; 3] = ["expected", "invalid combination", "is not a type name"];
/// Words that end the type of a pointer.
const TYPE_WORDS: [&str; 11] =
    ["void", "char", "short", "int", "long", "unsigned", "float", "double", "half", "__half", "const"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// The function that is tuned.
    Kernel,
    /// The task's `reference`.
    Reference,
}

pub(crate) struct Unit<'a> {
    pub(crate) kernel: &'a Kernel,
    pub(crate) role: Role,
    /// The folder that holds the kernel's files.
    pub(crate) sources: &'a Path,
    pub(crate) source: &'a str,
    pub(crate) function: &'a str,
    /// The sizes and the parameters.
    pub(crate) definitions: Values,
    pub(super) parameters: &'a Values,
    pub(super) mentions: &'a Mentions,
    pub(super) build: Build,
    /// How long the compiler may run.
    pub(crate) limit: Duration,
}

/// Parameters and sizes as macros.
pub(crate) fn defines<'a>(macros: impl IntoIterator<Item = (&'a String, &'a Value)>) -> String {
    macros.into_iter().map(|(name, value)| format!("#define {name} {}\n", value.c_token())).collect()
}

impl Unit<'_> {
    /// The definitions that the source sees.
    pub(crate) fn macros(&self) -> Values {
        self.macros_with(Values::new())
    }

    /// The same, after a backend's own `macros`. Those and the sizes differ from shape to shape, so each is left out where
    /// it cannot matter.
    pub(crate) fn macros_with(&self, mut macros: Values) -> Values {
        macros.extend(self.definitions.clone());
        let more: String =
            macros.values().map(|value| value.c_token() + " ").chain([self.function.to_owned()]).collect();
        let may_matter = |name: &String| self.parameters.contains_key(name) || self.mentions.may_use(name, &more);
        macros.retain(|name, _| !self.kernel.no_macros.contains(name) && may_matter(name));
        macros
    }

    /// The directives that follow the source, so that `function` can have the `no_macros` as template arguments.
    pub(crate) fn late_defines(&self) -> String {
        let template_arguments = self.function.split_once('<').map_or("", |(_, arguments)| arguments);
        let is_used = |name: &String| identifiers(template_arguments).any(|word| word == name);
        let late = self.definitions.iter().filter(|(name, _)| self.kernel.no_macros.contains(*name) && is_used(name));
        late.map(|(name, value)| format!("#undef {name}\n{}", defines([(name, value)]))).collect()
    }

    /// Adds advice to a compile error that a size or a parameter may have caused, as `N` does in `void f(int N)`.
    pub(super) fn advise_on_macros(&self, halt: Halt) -> Halt {
        let Halt::Failed(failure) = &halt else { return halt };
        let (macros, error) = (self.macros(), &failure.error);
        let is_syntax_error =
            |line: &&str| line.contains("error") && SYNTAX_ERRORS.iter().any(|word| line.contains(word));
        let mut suspects = BTreeSet::new();
        for text in error.lines().filter(is_syntax_error).filter_map(|line| self.line_named_in(line)) {
            suspects.extend(macros.keys().filter(|name| declares(&text, name)));
        }
        // GCC and Clang name the macro themselves.
        if error.lines().next().as_ref().is_some_and(is_syntax_error) {
            suspects.extend(macros.keys().filter(|name| error.contains(&format!(" macro '{name}'"))));
        }
        if failure.outcome != Outcome::CompileError || suspects.is_empty() {
            return halt;
        }
        let names: Vec<&String> = suspects.union(&self.kernel.no_macros.iter().collect()).copied().collect();
        let is_in_library = error.lines().find(is_syntax_error).is_some_and(|line| line.starts_with('/'));
        let other_way =
            ", or, if your code needs them, `#include` that library in the source, ahead of your own headers";
        with_advice(
            error,
            &format!(
                "sizes and parameters reach the source as macros, which break other uses of their names; \
                 if that happened here, add `no_macros = {names:?}` to the task{}",
                if is_in_library && self.source.ends_with(".cu") { other_way } else { "" }
            ),
        )
    }

    /// The line of source that a diagnostic such as `k.cu(3): error: ...` or `k.c:3:9: error: ...` is about.
    fn line_named_in(&self, diagnostic: &str) -> Option<String> {
        let (path, rest) = diagnostic.split_once(['(', ':'])?;
        let number: usize = rest.split([')', ':']).next()?.parse().ok()?;
        let path = self.sources.join(path);
        // `#line` can name anything, such as a device that never ends.
        let bytes = path.is_file().then(|| std::fs::read(path).ok())??;
        String::from_utf8_lossy(&bytes).lines().nth(number.checked_sub(1)?).map(str::to_owned)
    }
}

/// A compile error whose last line is `advice`, however long the error is.
pub(crate) fn with_advice(error: &str, advice: &str) -> Halt {
    let advice = format!("\nhelp: {advice}");
    let room = MAX_ERROR_BYTES.saturating_sub(advice.len()).min(error.len());
    let start = (0..=room).rev().find_map(|end| error.get(..end)).unwrap_or_default();
    Halt::failed(Outcome::CompileError, start.trim_end().to_owned() + &advice)
}

fn is_in_identifier(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_in_identifier(c))
}

/// Whether `name` stands in `line` where only a name can: after a type or a dot, before an `=`, or first in the line.
fn declares(line: &str, name: &str) -> bool {
    line.match_indices(name).any(|(start, _)| {
        let (before, after) = (&line[..start], &line[start + name.len()..]);
        let is_whole_word = !before.ends_with(is_in_identifier) && !after.starts_with(is_in_identifier);
        let (before, after) = (before.trim_end(), after.trim_start());
        let follows_type =
            before.ends_with(is_in_identifier) && !["return", "case"].iter().any(|word| before.ends_with(word));
        let is_member = before.ends_with('.') || before.ends_with("->") || before.ends_with("::");
        let is_assigned = after.starts_with('=') && !after.starts_with("==");
        let ends_declarator = before.ends_with(['&', '>', '{']) && after.starts_with([',', ')', ';', '}']);
        // `x[i * N]` and `f(i * N)` multiply, so a star declares a pointer only after the name of a type.
        let follows_pointer = before.strip_suffix('*').is_some_and(|before| {
            identifiers(before.trim_end()).last().is_some_and(|word| word.ends_with("_t") || TYPE_WORDS.contains(&word))
        });
        is_whole_word
            && (follows_type || follows_pointer || is_member || is_assigned || ends_declarator || before.is_empty())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_declaration_of_a_name_is_told_from_a_use_of_its_value() {
        for line in [
            "void f(int N) {",
            "template <typename N>",
            "int M = 1, N = 2;",
            "shape.N * 2",
            "f(float *N)",
            "uint8_t* N,",
            "    N,",
        ] {
            assert!(declares(line, "N"), "{line}");
        }
        for line in ["return N", "for (i = 0; i < N; i++", "int NN", "if (N == 1", "x[i * N] = 0", "f(i * N)"] {
            assert!(!declares(line, "N"), "{line}");
        }
    }
}
