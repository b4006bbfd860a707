//! The text that a compiler gets for one configuration.

use std::fmt::Write;

use tunefleet_common::spec::{FileSet, Shape};
use tunefleet_common::value::{Value, Values};

use super::flags::Flags;
use super::headers;
use crate::halt::Halt;
use crate::kernel::{Unit, defines};

/// The macros that Kernel Tuner defines beside the parameters.
pub(super) fn kernel_tuner_macros(shape: &Shape) -> Values {
    let sides = |what: &'static str, sides: [u32; 3]| {
        ["x", "y", "z"].into_iter().zip(sides).map(move |(axis, side)| (format!("{what}_size_{axis}"), side))
    };
    let macros = sides("block", shape.block).chain(sides("grid", shape.grid)).chain([("kernel_tuner".to_owned(), 1)]);
    macros.map(|(name, number)| (name, Value::Int(number.into()))).collect()
}

/// The unit's source between its macros, to which `macros` adds some.
pub(super) fn translation_unit(unit: &Unit<'_>, macros: Values, flags: &Flags) -> Result<String, Halt> {
    let source = std::fs::read(unit.sources.join(unit.source))
        .map_err(|error| Halt::Unfit(format!("cannot read the source {:?}: {error}", unit.source)))?;
    let macros = unit.macros_with(macros);
    let text = with_macros(unit.source, &String::from_utf8_lossy(&source), &macros, flags, &unit.kernel.files);
    // The empty line ends a directive that the source's last backslash would carry on.
    Ok(format!("{text}\n{}", unit.late_defines()))
}

/// `source`, which goes by `name`, after its macros.
fn with_macros(name: &str, source: &str, macros: &Values, flags: &Flags, files: &FileSet) -> String {
    // Kernel Tuner's convention: `#pragma unroll` takes no macro, and a factor of 0 leaves it to the compiler.
    let (factors, macros): (Vec<_>, Vec<_>) =
        macros.iter().partition(|(name, value)| name.contains("loop_unroll_factor") && matches!(value, Value::Int(_)));
    let definitions = defines(macros.iter().copied());
    let mut unit: String = factors.iter().map(|(name, value)| format!("constexpr int {name} = {value};\n")).collect();
    let _ = writeln!(unit, "{definitions}{}#line 1 {name:?}", flags.preamble);
    for (index, line) in source.trim_start_matches('\u{feff}').lines().enumerate() {
        let directive = line.trim_start().strip_prefix('#').unwrap_or_default().trim_start();
        let mut words = directive.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
        let is_unrolled_by_zero = (words.next(), words.next()) == (Some("pragma"), Some("unroll"))
            && words
                .next()
                .is_some_and(|word| factors.iter().any(|&(name, value)| name == word && *value == Value::Int(0)));
        let _ = if is_unrolled_by_zero {
            writeln!(unit)
        } else if includes_library_header(directive, files) {
            // A parameter called `T` or `N` would break the header's templates.
            let undefines: String = macros.iter().map(|(name, _)| format!("#undef {name}\n")).collect();
            writeln!(unit, "{undefines}#line {}\n{line}\n{definitions}#line {}", index + 1, index + 2)
        } else {
            writeln!(unit, "{line}")
        };
    }
    unit
}

fn includes_library_header(directive: &str, files: &FileSet) -> bool {
    let header = directive.strip_prefix("include").and_then(|rest| rest.split(['<', '>', '"']).nth(1));
    header.is_some_and(|header| headers::is_librarys(header, files.keys().any(|path| path.ends_with(header))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unroll_factor_of_zero_removes_its_pragma_and_keeps_the_line_numbers() {
        let macros = [("loop_unroll_factor_i", 0), ("loop_unroll_factor_ij", 4)];
        let macros = macros.map(|(name, factor)| (name.to_owned(), Value::Int(factor))).into();
        let source = " #pragma unroll loop_unroll_factor_i\n#pragma unroll loop_unroll_factor_ij\n";
        let unit = with_macros("k.cu", source, &macros, &Flags::default(), &FileSet::new());
        assert!(unit.ends_with("_ij = 4;\n#line 1 \"k.cu\"\n\n#pragma unroll loop_unroll_factor_ij\n"), "{unit}");
    }
}
