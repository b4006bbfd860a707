//! The translation unit that defines a configuration's macros, includes the user's source and calls the kernel.

use std::path::Path;

use tunefleet_common::spec::{Argument, Content, ElementType};

use crate::kernel::call::{self, BUFFER_HEADER, CALL_SITE};
use crate::kernel::{Unit, defines};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Language {
    C,
    Cpp,
}

impl Language {
    pub(super) fn of(source: &str) -> Self {
        match Path::new(source).extension().and_then(|extension| extension.to_str()) {
            Some("c" | "h") => Self::C,
            _ => Self::Cpp,
        }
    }
}

/// It includes no system header, and its own names are prefixed, so that no macro of the user's can break it.
pub(super) fn translation_unit(unit: &Unit<'_>) -> String {
    let (source, function, arguments) = (unit.source, unit.function, &unit.kernel.arguments);
    let language = Language::of(source);
    let (definitions, late) = (defines(&unit.macros()), unit.late_defines());
    let passed: Vec<String> = arguments.iter().enumerate().map(|(at, argument)| pass(at, argument, language)).collect();
    let entry = "void tunefleet_call(void **tunefleet_arguments)";
    let call = match language {
        Language::C => format!(
            "#pragma GCC diagnostic error \"-Wimplicit-function-declaration\"\n\
             #pragma GCC diagnostic error \"-Wint-conversion\"\n\
             #pragma GCC diagnostic warning \"-Wincompatible-pointer-types\"\n\
             #pragma GCC diagnostic ignored \"-Wpointer-sign\"\n\
             {entry};\n{entry} {{\n(void)tunefleet_arguments;\n{function}(\n{});\n}}\n",
            passed.join(",\n")
        ),
        Language::Cpp => format!(
            "{BUFFER_HEADER}{}extern \"C\" {entry} {{\n(void)tunefleet_arguments;\ntunefleet_invoke(0{});\n}}\n",
            include_str!("call.hpp").replace("TUNEFLEET_KERNEL", function),
            passed.iter().map(|argument| format!(",\n{argument}")).collect::<String>()
        ),
    };
    // Renaming `main` lets a source keep a test program of its own.
    format!(
        "{definitions}#define main tunefleet_unused_main\n#include \"{source}\"\n{late}#line 1 \"{CALL_SITE}\"\n{call}"
    )
}

fn pass(position: usize, argument: &Argument, language: Language) -> String {
    let name = call::type_name(argument.element);
    match (&argument.content, argument.element, language) {
        (Content::Scalar(_), ElementType::F16, _) => call::cpp_argument(position, argument, "_Float16"),
        (Content::Buffer { .. }, _, Language::C) => format!("({name} *)tunefleet_arguments[{position}]"),
        _ => call::cpp_argument(position, argument, name),
    }
}

/// Finds a buffer that a C kernel takes as the wrong kind of number.
///
/// C cannot inspect a parameter's type, and its one warning also covers sound code, such as `float a[M][K]` for a
/// `float *`. So this reads the two types from the warning, and objects only where both are plain and differ.
pub(super) fn mismatched_pointer(diagnostics: &str) -> Option<String> {
    let mut about_call = false;
    diagnostics.lines().find_map(|line| {
        if line.contains("warning: ") {
            about_call = line.starts_with(CALL_SITE);
        }
        let gcc = || line.split_once("note: expected ")?.1.split_once(" but argument is of type ");
        let clang = || line.split_once(" passing ")?.1.split_once(" to parameter of type ").map(|(a, b)| (b, a));
        let (taken, given) = gcc().or_else(clang).filter(|_| about_call)?;
        let given = given.split(" [").next()?;
        let taken = taken.split(" [-W").next()?;
        (number_kind(taken)? != number_kind(given)?).then(|| format!("it takes {taken} where it is given {given}"))
    })
}

/// A name that the spellings of one size and kind of number share.
fn number_kind(type_name: &str) -> Option<&'static str> {
    let words: Vec<&str> = type_name.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    ["double", "float", "long", "short", "char", "int"].into_iter().find(|kind| words.contains(kind))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clangs_wording_is_understood() {
        let warning = |taken: &str| {
            mismatched_pointer(&format!(
                "{CALL_SITE}:9:1: warning: incompatible pointer types passing 'float *' to parameter of type {taken} \
                 [-Wincompatible-pointer-types]"
            ))
        };
        assert_eq!(warning("'double *'").unwrap(), "it takes 'double *' where it is given 'float *'");
        assert_eq!(warning("'const float (*)[8]'"), None);
        assert_eq!(warning("'struct pixel *'"), None);
    }
}
