//! A child's output, of which only the start and the end are kept.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

const HEAD_BYTES: usize = 16 << 10;
const TAIL_BYTES: usize = 64 << 10;
/// Enough to empty the largest pipe, yet finite, so that an endless writer cannot outrun its timeout.
const READS_PER_DRAIN: usize = 128;

pub(crate) struct Capture {
    pipe: Option<File>,
    head: Vec<u8>,
    tail: Vec<u8>,
}

impl Capture {
    pub(super) fn new(pipe: Option<impl Into<OwnedFd>>) -> Self {
        let pipe = pipe.map(Into::into).filter(|pipe| rustix::io::ioctl_fionbio(pipe, true).is_ok());
        Self { pipe: pipe.map(File::from), head: Vec::new(), tail: Vec::new() }
    }

    pub(super) fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.pipe.as_ref().map(File::as_fd)
    }

    /// Takes what is waiting in the pipe.
    pub(super) fn drain(&mut self) {
        let mut buffer = [0; 8 << 10];
        for _ in 0..READS_PER_DRAIN {
            let Some(pipe) = &mut self.pipe else { return };
            match pipe.read(&mut buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Ok(0) | Err(_) => self.pipe = None,
                Ok(length) => self.keep(&buffer[..length]),
            }
        }
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.head.extend_from_slice(&bytes[..bytes.len().min(HEAD_BYTES - self.head.len())]);
        self.tail.extend_from_slice(bytes);
        if self.tail.len() > 2 * TAIL_BYTES {
            self.tail.drain(..self.tail.len() - TAIL_BYTES);
        }
    }

    /// Forgets the output so far, so that a long-lived child's failure quotes only what belongs to it.
    pub(crate) fn clear(&mut self) {
        self.head.clear();
        self.tail.clear();
    }

    /// The start, where compilers put the cause of a failure.
    pub(crate) fn head(&self) -> String {
        String::from_utf8_lossy(&self.head).into_owned()
    }

    /// The end, where programs put their result or their error.
    pub(crate) fn tail(&self) -> String {
        String::from_utf8_lossy(&self.tail).into_owned()
    }
}
