//! Compares buffers on the GPU, so that a right output never crosses to the host.

use tunefleet_common::spec::{ElementType, Shape};

use super::driver::{self, Buffer, Function, MappedWord, Module, Stream};
use crate::halt::Halt;

const COMPARE_THREADS: u32 = 256;
const COMPARED_BY_EACH: u64 = 16;

/// Two pieces of device memory that should agree.
pub(super) struct Comparison {
    pub(super) got: u64,
    pub(super) wanted: u64,
    pub(super) bytes: usize,
    /// The type, and the relative and absolute tolerance. `None` asks for equal bytes.
    pub(super) within: Option<(ElementType, f64, f64)>,
}

pub(super) struct Comparer {
    stream: Stream,
    compare: Function,
    differs: MappedWord,
}

impl Comparer {
    /// `support` must outlive it.
    pub(super) fn new(stream: Stream, support: &Module) -> Result<Self, Halt> {
        let comparer = Self { stream, compare: support.function("tunefleet_compare", 0)?, differs: MappedWord::new()? };
        comparer.self_test().map(|()| comparer)
    }

    /// A comparison that objected to nothing would pass every wrong answer.
    fn self_test(&self) -> Result<(), Halt> {
        let buffer = Buffer::new(64)?;
        let (got, wanted) = (buffer.address, buffer.address + 32);
        let agree = || self.agree([Comparison { got, wanted, bytes: 32, within: Some((ElementType::F32, 1e-4, 0.0)) }]);
        self.stream.fill(got, 0, 64)?;
        let accepts_equals = agree()?;
        self.stream.fill(got + 28, 0x3f, 4)?;
        if accepts_equals && !agree()? { Ok(()) } else { Err(Halt::Sick("the GPU miscompares two buffers".to_owned())) }
    }

    pub(super) fn agree(&self, comparisons: impl IntoIterator<Item = Comparison>) -> Result<bool, Halt> {
        self.differs.set(0);
        for Comparison { got, wanted, bytes, within } in comparisons.into_iter().filter(|piece| piece.bytes > 0) {
            let widest_aligned = 1 << (got | wanted | bytes as u64 | 8).trailing_zeros();
            // The numbers of `enum Kind` in the kernel.
            let (kind, width) = match within.map(|(element, ..)| element) {
                Some(ElementType::F16) => (1, 2),
                Some(ElementType::Bf16) => (2, 2),
                Some(ElementType::F32) => (3, 4),
                Some(ElementType::F64) => (4, 8),
                _ => (0, widest_aligned),
            };
            let (relative, absolute) = within.map_or((0.0, 0.0), |(_, relative, absolute)| (relative, absolute));
            let count = bytes as u64 / width;
            let blocks = count.div_ceil(COMPARED_BY_EACH * u64::from(COMPARE_THREADS)).min(1 << 16) as u32;
            let shape = Shape { block: [COMPARE_THREADS, 1, 1], grid: [blocks, 1, 1], shared_bytes: 0 };
            let parameters =
                [got, wanted, count, width, kind, relative.to_bits(), absolute.to_bits(), self.differs.address];
            self.stream.launch(self.compare, &shape, &parameters)?;
        }
        driver::synchronize()?;
        Ok(self.differs.get() == 0)
    }
}
