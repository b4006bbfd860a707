//! The generated code through which the child calls a launcher, a host function that launches kernels itself.

use tunefleet_common::spec::{Argument, Content, ElementType};

use crate::halt::Halt;
use crate::kernel::Unit;
use crate::kernel::call::{self, BUFFER_HEADER, CALL_SITE};

/// The linker sends the launcher's calls of these to `launcher.cuh`, which notes a stream that the timing would miss.
pub(super) const WRAPPED_FUNCTIONS: [&str; 4] =
    ["cudaStreamCreateWithFlags", "cudaStreamCreateWithPriority", "cuStreamCreate", "cuStreamCreateWithPriority"];

/// `source`, followed by the function `tunefleet_call`.
pub(super) fn with_call(unit: &Unit<'_>, source: &str) -> String {
    let arguments = &unit.kernel.arguments;
    let pass = |(position, argument): (usize, &Argument)| {
        let type_name = match argument.element {
            ElementType::F16 => "__half",
            ElementType::Bf16 => "__nv_bfloat16",
            other => call::type_name(other),
        };
        match argument.content {
            Content::Scalar(_) => format!(", tunefleet_scalar<{type_name}>(tunefleet_arguments + {position})"),
            Content::Buffer { .. } => format!(", {}", call::cpp_argument(position, argument, type_name)),
        }
    };
    // Ahead of the task's macros, which could break them.
    let mut includes = "#include <exception>\n#include <type_traits>\n".to_owned();
    for (element, header) in [(ElementType::F16, "cuda_fp16.h"), (ElementType::Bf16, "cuda_bf16.h")] {
        if arguments.iter().any(|argument| argument.element == element) {
            includes += &format!("#include <{header}>\n");
        }
    }
    let call = include_str!("launcher.cuh")
        .replace("TUNEFLEET_ARGUMENTS", &arguments.iter().enumerate().map(pass).collect::<String>())
        .replace("TUNEFLEET_LAUNCHER", unit.function);
    format!("{includes}{source}#line 1 \"{CALL_SITE}\"\n{BUFFER_HEADER}{call}")
}

/// Says so if a compile error is about the call, and therefore the launcher's signature.
pub(super) fn explain(unit: &Unit<'_>, halt: Halt) -> Halt {
    let Halt::Failed(failure) = &halt else { return halt };
    if !call::is_blamed(&failure.error) {
        return halt;
    }
    // The lines that follow only quote our own templates.
    let cause = failure.error.lines().next().and_then(|line| Some(line.split_once("error: ")?.1)).unwrap_or_default();
    let rule = "A launcher is a host function that takes them in order, each buffer as a pointer, and may take a \
                cudaStream_t last. A __global__ function is named with `kernel`";
    call::mismatch(unit, &format!("{cause}\n{rule}"))
}
