//! Whether a kernel can be launched, decided without the GPU.

use tunefleet_common::outcome::Outcome;
use tunefleet_common::spec::{Argument, Content, CudaJob, ElementType, Shape};

use super::protocol::LaunchLimits;
use crate::halt::Halt;

const WARP_THREADS: u64 = 32;
/// A warp's registers are allocated in units of this many, and warps in fours; see NVIDIA's `cuda_occupancy.h`.
const REGISTER_UNIT: u64 = 256;
const WARP_UNIT: u64 = 4;

/// What a compiled kernel needs. What the compiler did not say is left for the driver to check.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Resources {
    registers: u64,
    static_shared_bytes: u64,
    /// From `__launch_bounds__`.
    max_threads: Option<u64>,
}

impl Resources {
    /// Reads the assembler's `Used 13 registers, used 1 barriers, 400 bytes smem`, and PTX's `.maxntid 128, 1, 1`.
    pub(super) fn read(symbol: &str, log: &str, declaration: Option<&str>) -> Self {
        let about_it = log.split("Compiling entry function '").find(|part| part.starts_with(&format!("{symbol}'")));
        let usage = about_it.and_then(|part| part.split_once(": Used ")?.1.lines().next()).unwrap_or_default();
        let amount =
            |unit| usage.split(", ").find_map(|item| item.trim().strip_suffix(unit)?.parse().ok()).unwrap_or(0);
        let bounds = declaration.and_then(|text| text.split_once(".maxntid")?.1.lines().next());
        Self {
            registers: amount(" registers"),
            static_shared_bytes: amount(" bytes smem"),
            max_threads: bounds
                .and_then(|sides| sides.split(',').map(|side| side.trim().parse::<u64>().ok()).product()),
        }
    }
}

impl LaunchLimits {
    pub(super) fn admit(&self, shape: &Shape, needs: Resources) -> Result<(), Halt> {
        let at_most = |what: &str, needed: u64, whose: &str, limit: u64| {
            if needed <= limit {
                return Ok(());
            }
            Err(Halt::failed(Outcome::LaunchError, format!("too many {what}: {needed}, and {whose} allows {limit}")))
        };
        for (axis, name) in ["x", "y", "z"].into_iter().enumerate() {
            at_most(&format!("threads in {name}"), shape.block[axis].into(), "the GPU", self.block[axis].into())?;
            at_most(&format!("blocks in {name}"), shape.grid[axis].into(), "the GPU", self.grid[axis].into())?;
        }
        let threads = shape.block.iter().fold(1_u64, |product, &side| product.saturating_mul(side.into()));
        at_most("threads in a block", threads, "the GPU", self.threads.into())?;
        at_most("threads in a block", threads, "__launch_bounds__", needs.max_threads.unwrap_or(u64::MAX))?;
        let shared_bytes = needs.static_shared_bytes + u64::from(shape.shared_bytes);
        at_most("bytes of shared memory", shared_bytes, "the GPU", self.shared_bytes.into())?;
        let warps = threads.div_ceil(WARP_THREADS).next_multiple_of(WARP_UNIT);
        let registers = warps * (needs.registers * WARP_THREADS).next_multiple_of(REGISTER_UNIT);
        at_most(&format!("registers, at {} a thread", needs.registers), registers, "the GPU", self.registers.into())
    }
}

/// The positions of the arguments that a kernel takes. The driver cannot check them, and would pass garbage.
///
/// A `__constant__` argument is usually no parameter, but kernels for Kernel Tuner often take it both ways.
pub(super) fn passed(job: &CudaJob, function: &str, declaration: Option<&str>) -> Result<Vec<usize>, Halt> {
    let arguments = &job.kernel.arguments;
    let plain: Vec<usize> = (0..arguments.len()).filter(|&at| !job.constants.contains(&arguments[at].name)).collect();
    let Some(declaration) = declaration else { return Ok(plain) };
    let parameters: Vec<&str> = declaration.split(".param ").skip(1).collect();
    let passed = if parameters.len() == arguments.len() { (0..arguments.len()).collect() } else { plain };
    let mismatch =
        |detail| Halt::failed(Outcome::CompileError, format!("`{function}` does not match `arguments`: {detail}"));
    if parameters.len() != passed.len() {
        return Err(mismatch(format!("it takes {} parameters, and is given {}", parameters.len(), passed.len())));
    }
    for (parameter, &position) in parameters.iter().zip(&passed) {
        let Argument { name, element, content } = &arguments[position];
        let is_scalar = matches!(content, Content::Scalar(_));
        let given = if is_scalar { *element } else { ElementType::U64 };
        if let Some((kind, bytes)) = parameter_type(parameter)
            && (bytes != given.bytes() || (kind != 'b' && (kind == 'f') != given.is_float()))
        {
            let given = if is_scalar { format!("a scalar `{}`", element.as_str()) } else { "a buffer".to_owned() };
            let taken = match kind {
                'f' => "a float",
                'b' => "a value",
                _ if bytes == 8 => "a pointer or an integer",
                _ => "an integer",
            };
            return Err(mismatch(format!("`{name}` is {given}, where it takes {taken} of {bytes} bytes")));
        }
    }
    Ok(passed)
}

/// The kind (`u`, `s`, `f`, or `b` for plain bits) and the bytes of `.u32 name` or `.align 2 .b8 name[2]`.
fn parameter_type(parameter: &str) -> Option<(char, usize)> {
    let (kind, bits) = parameter.split_whitespace().find_map(|word| {
        let word = word.strip_prefix('.')?;
        Some((word.chars().next()?, word.get(1..)?.parse::<usize>().ok()?))
    })?;
    let count = parameter.split_once('[').map_or(Some(1), |(_, rest)| rest.split_once(']')?.0.parse().ok())?;
    Some((kind, bits / 8 * count))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn registers_are_counted_as_the_hardware_allocates_them() {
        let log = "ptxas info    : Compiling entry function 'k2' for 'sm_90'\nptxas info    : Used 8 registers\n\
                   ptxas info    : Compiling entry function 'k' for 'sm_90'\n\
                   ptxas info    : Used 65 registers, used 1 barriers, 400 bytes smem, 372 bytes cmem[0]\n";
        let needs = Resources::read("k", log, Some(".entry k(\n)\n.maxntid 32, 32, 1\n"));
        assert_eq!(needs, Resources { registers: 65, static_shared_bytes: 400, max_threads: Some(1024) });
        let limits =
            LaunchLimits { threads: 1024, block: [1024; 3], grid: [9; 3], shared_bytes: 1000, registers: 65536 };
        let admits = |threads, shared_bytes| {
            limits.admit(&Shape { block: [threads, 1, 1], grid: [1; 3], shared_bytes }, needs).is_ok()
        };
        assert_eq!([admits(896, 600), admits(897, 600), admits(896, 601)], [true, false, false]);
    }

    #[test]
    fn parameters_are_sized_in_each_form_that_ptx_has() {
        let forms = [".f32 k_param_0,", ".u64 .ptr .align 1 k_param_1,", ".align 2 .b8 k_param_2[2]\n)"];
        assert_eq!(forms.map(parameter_type), [Some(('f', 4)), Some(('u', 8)), Some(('b', 2))]);
    }
}
