//! Large buffers that child processes do not inherit.
//!
//! Each trial forks, and a fork takes time for every page that is inherited. On the heap, the inputs and outputs of the
//! probes would slow every trial, the losers too.

use std::ops::{Deref, DerefMut};

use memmap2::{Advice, MmapMut};

use crate::halt::Halt;

pub(crate) struct Pages(MmapMut);

impl Pages {
    pub(super) fn zeroed(bytes: usize) -> Result<Self, Halt> {
        let pages = MmapMut::map_anon(bytes).and_then(|pages| pages.advise(Advice::DontFork).map(|()| Self(pages)));
        pages.map_err(|error| Halt::Unfit(format!("cannot hold the arguments: {error}")))
    }

    pub(super) fn copy_of(bytes: &[u8]) -> Result<Self, Halt> {
        let mut pages = Self::zeroed(bytes.len())?;
        pages.copy_from_slice(bytes);
        Ok(pages)
    }
}

impl Deref for Pages {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Pages {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}
