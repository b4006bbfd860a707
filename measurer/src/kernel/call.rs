//! The generated C and C++ that passes a task's arguments to the user's function.

use tunefleet_common::outcome::Outcome;
use tunefleet_common::spec::{Argument, Content, ElementType};

use super::Unit;
use crate::halt::Halt;

/// The file name under which compilers report on our call of the user's function.
pub(crate) const CALL_SITE: &str = "<call of the kernel>";
/// Defines `tunefleet_buffer`, which [`cpp_argument`] wraps each buffer in.
pub(crate) const BUFFER_HEADER: &str = include_str!("buffer.hpp");

/// An expression for the argument at `position` of `tunefleet_arguments`, whose entries point to scalars and buffers.
pub(crate) fn cpp_argument(position: usize, argument: &Argument, type_name: &str) -> String {
    match argument.content {
        Content::Scalar(_) => format!("*({type_name} *)tunefleet_arguments[{position}]"),
        Content::Buffer { .. } => format!("tunefleet_buffer<{type_name}>{{tunefleet_arguments[{position}]}}"),
    }
}

/// The name of a type that needs no header. The 16-bit floats have none, so they are given as their bits.
pub(crate) fn type_name(element: ElementType) -> &'static str {
    match element {
        ElementType::I8 => "__INT8_TYPE__",
        ElementType::I16 => "__INT16_TYPE__",
        ElementType::I32 => "__INT32_TYPE__",
        ElementType::I64 => "__INT64_TYPE__",
        ElementType::U8 => "__UINT8_TYPE__",
        ElementType::U16 | ElementType::F16 | ElementType::Bf16 => "__UINT16_TYPE__",
        ElementType::U32 => "__UINT32_TYPE__",
        ElementType::U64 => "__UINT64_TYPE__",
        ElementType::F32 => "float",
        ElementType::F64 => "double",
    }
}

/// Whether the first error in a compiler's output is about our call rather than the user's code.
pub(crate) fn is_blamed(diagnostics: &str) -> bool {
    diagnostics
        .lines()
        .find(|line| line.contains("error: "))
        .is_some_and(|line| line.trim_start_matches("./").starts_with(CALL_SITE))
}

pub(crate) fn mismatch(Unit { source, function, .. }: &Unit<'_>, detail: &str) -> Halt {
    let error = format!("{source} has no function `{function}` that matches `arguments`: {detail}");
    Halt::failed(Outcome::CompileError, error)
}
