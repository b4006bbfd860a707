//! Where each argument lies in one block of memory, with a guard zone on either side.

use std::ops::Range;

use tunefleet_common::spec::{Access, Argument, Content};

use crate::halt::Halt;
use crate::process::memory_limit_bytes;

/// Every buffer starts at a multiple of this, which suits any vector load.
const ALIGN_BYTES: usize = 256;
/// Not a multiple of the page size, so that buffers of equal length do not compete for the same cache sets.
const GUARD_BYTES: usize = 2048 + 2 * ALIGN_BYTES;
/// A task needs memory for its arguments this many times: the inputs, the block that the kernel runs in, the right
/// outputs, and the saved copy of what is updated in place.
const ARGUMENT_COPIES: u64 = 4;

#[derive(Clone)]
pub(crate) struct Region {
    pub(crate) argument: Argument,
    /// A scalar is a read-only buffer of one element.
    pub(crate) access: Access,
    pub(crate) bytes: Range<usize>,
    /// `bytes` with its guard zones.
    pub(super) guarded: Range<usize>,
}

#[derive(Clone)]
pub(crate) struct Layout {
    pub(crate) regions: Vec<Region>,
    pub(crate) total_bytes: usize,
}

impl Layout {
    /// `None` if the arguments do not fit the address space.
    pub(crate) fn of(arguments: &[Argument]) -> Option<Self> {
        let mut regions = Vec::new();
        let mut total_bytes = 0_usize;
        for argument in arguments {
            let (length, access) = match argument.content {
                Content::Scalar(_) => (1, Access::Read),
                Content::Buffer { length, access, .. } => (usize::try_from(length).ok()?, access),
            };
            let start = total_bytes.checked_add(GUARD_BYTES)?;
            let end = start.checked_add(length.checked_mul(argument.element.bytes())?)?;
            let guarded = total_bytes..end.checked_add(GUARD_BYTES)?.checked_next_multiple_of(ALIGN_BYTES)?;
            total_bytes = guarded.end;
            regions.push(Region { argument: argument.clone(), access, bytes: start..end, guarded });
        }
        Some(Self { regions, total_bytes })
    }

    /// What it takes to run and check a kernel.
    pub(crate) fn memory_bytes(&self) -> u64 {
        ARGUMENT_COPIES.saturating_mul(self.total_bytes as u64)
    }

    pub(crate) fn that_fits_in_memory(arguments: &[Argument]) -> Result<Self, Halt> {
        let layout = Self::of(arguments);
        let (needed, limit) =
            (layout.as_ref().map_or(u64::MAX, Self::memory_bytes), memory_limit_bytes().unwrap_or(u64::MAX));
        layout.filter(|_| needed <= limit).ok_or_else(|| {
            let (needed, limit) = (needed >> 20, limit >> 20);
            Halt::Unfit(format!(
                "checking the arguments takes {needed} MiB of memory, and this machine has {limit} MiB"
            ))
        })
    }
}
