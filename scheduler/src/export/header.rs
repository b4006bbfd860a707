//! The winners as a C and C++ header that needs no tunefleet.

use std::collections::HashSet;

use tunefleet_common::dispatch::macro_body;
use tunefleet_common::spec::BackendKind;
use tunefleet_common::text::is_unprintable;
use tunefleet_common::value::Value;
use tunefleet_core::view::format::time;
use tunefleet_core::view::{BestRecord, Winner};

const HOW_TO_USE: &str = "\
// Each value is a macro, TUNED_<TASK>_<NAME>. To compile a kernel as it was tuned, define TUNED_<TASK> and include
// this file just before its source: the parameters and sizes are then defined under their own names too.
";

/// The names that C or C++ lets no macro have, with the one that chooses what the header defines.
const RESERVED: &str = "defined and and_eq bitand bitor compl not not_eq or or_eq xor xor_eq _Pragma __VA_ARGS__ \
    __VA_OPT__ __FILE__ __LINE__ __DATE__ __TIME__ __STDC__ __cplusplus __has_include TUNED_PREFIXED_ONLY";

pub(crate) fn render(record: &BestRecord) -> String {
    let mut text =
        format!("// The winners of the campaign {}, written by tunefleet.\n{HOW_TO_USE}", quoted(&record.campaign));
    let is_alone = record.tasks.len() + record.missing.len() == 1;
    if is_alone {
        text += "// There is one task here, so that is done unless TUNED_PREFIXED_ONLY is defined.\n";
    }
    let mut taken = HashSet::from(["TUNED_PREFIXED_ONLY".to_owned()]);
    for winner in &record.tasks {
        for name in std::iter::once(&winner.name).chain(&winner.aliases) {
            text += &section(winner, name, &prefix(name, winner, &mut taken), is_alone && *name == winner.name);
        }
    }
    for name in &record.missing {
        let prefix = format!("TUNED_{}", identifier(name).to_uppercase());
        text += &format!("\n// {} has no valid result.\n", quoted(name));
        if !taken.contains(&prefix) {
            text += &format!("#ifdef {prefix}\n#error \"{prefix} has no tuned configuration\"\n#endif\n");
        }
    }
    text
}

/// A prefix that gives no macro another task's name, as `conv.1` and `conv_1` would.
fn prefix(name: &str, winner: &Winner, taken: &mut HashSet<String>) -> String {
    let macros = |prefix: &str| -> Vec<String> {
        definitions(winner).into_iter().map(|(name, _)| format!("{prefix}_{name}")).chain([prefix.to_owned()]).collect()
    };
    let plain = format!("TUNED_{}", identifier(name).to_uppercase());
    let mut prefix = plain.clone();
    for number in 2.. {
        if macros(&prefix).iter().all(|name| !taken.contains(name)) {
            break;
        }
        prefix = format!("{plain}_{number}");
    }
    taken.extend(macros(&prefix));
    prefix
}

fn section(winner: &Winner, name: &str, prefix: &str, is_default: bool) -> String {
    let device = winner.device.as_ref().map_or(String::new(), |device| format!(" on {device}"));
    let speedup =
        winner.speedup.map_or(String::new(), |speedup| format!(", {speedup:.2} times as fast as the default"));
    let time = time(winner.time_ms).replace('µ', "u");
    let mut text = format!("\n// {}{device}: {time}{speedup}. Task {}.\n", quoted(name), winner.id);
    let (undefined, defined): (Vec<_>, Vec<_>) =
        definitions(winner).into_iter().partition(|(_, value)| **value == Value::None);
    undefined.iter().for_each(|(name, _)| text += &format!("// {name} is None, so it is not defined.\n"));
    let values = || defined.iter().map(|(name, value)| (name, macro_body(value)));
    values().for_each(|(name, value)| text += &format!("#define {prefix}_{name} {value}\n"));
    text += &if is_default { "#ifndef TUNED_PREFIXED_ONLY\n".to_owned() } else { format!("#ifdef {prefix}\n") };
    for (name, value) in values() {
        // `#pragma unroll` expands no macro, so Kernel Tuner's kernels take these as constants.
        text += &if winner.backend == BackendKind::Cuda && name.starts_with("loop_unroll_factor") {
            format!("constexpr int {name} = {value};\n")
        } else if RESERVED.split(' ').any(|reserved| reserved == name) {
            format!("// No macro can be called {name}.\n")
        } else {
            format!("#define {name} {value}\n")
        };
    }
    text + "#endif\n"
}

/// The winner's parameters and sizes, each under an identifier of its own. A recording's may have any names, such as `a-b`
/// beside `a_b`, of which the second keeps its name.
fn definitions(winner: &Winner) -> Vec<(String, &Value)> {
    let all = || winner.config.iter().chain(&winner.sizes);
    let mut taken: HashSet<String> = all().map(|(name, _)| name.clone()).collect();
    let mut claim = |name: &String| {
        let mut free = identifier(name);
        while free != *name && !taken.insert(free.clone()) {
            free.push('_');
        }
        free
    };
    all().map(|(name, value)| (claim(name), value)).collect()
}

fn identifier(name: &str) -> String {
    let plain: String = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    if plain.starts_with(|c: char| !c.is_ascii_digit()) { plain } else { format!("_{plain}") }
}

/// On one line and ending in a quote, so that it can neither leave a comment nor continue one.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace(is_unprintable, " "))
}
