//! The block of memory in which a kernel runs, wherever that is.

use crate::halt::Halt;

/// Memory is compared in pieces that stay in the cache. A multiple of every element's size.
const PIECE_BYTES: usize = 128 << 10;

pub(crate) trait Memory {
    fn read(&self, offset: usize, into: &mut [u8]) -> Result<(), Halt>;

    fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), Halt>;
}

/// Shows `inspect` each piece of memory from `start` that differs from `wanted`, until it finds something.
pub(super) fn search<T>(
    memory: &dyn Memory,
    start: usize,
    wanted: &[u8],
    inspect: impl Fn(usize, &[u8], &[u8]) -> Option<T>,
) -> Result<Option<T>, Halt> {
    let mut buffer = vec![0; wanted.len().min(PIECE_BYTES)];
    for (piece, wanted) in wanted.chunks(PIECE_BYTES).enumerate() {
        let (offset, got) = (piece * PIECE_BYTES, &mut buffer[..wanted.len()]);
        memory.read(start + offset, got)?;
        if got != wanted
            && let Some(found) = inspect(offset, got, wanted)
        {
            return Ok(Some(found));
        }
    }
    Ok(None)
}
