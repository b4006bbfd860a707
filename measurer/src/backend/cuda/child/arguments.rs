//! A task's arguments on the GPU, with the copies that restore and check them without crossing to the host.

use std::cell::RefCell;
use std::path::Path;

use tunefleet_common::spec::{Access, Content};
use tunefleet_common::value::Value;

use super::comparer::{Comparer, Comparison};
use super::driver::{self, Buffer, Stream};
use crate::halt::Halt;
use crate::kernel::{CheckSpec, Layout, Memory, Output, Region, Verifier, scalar_bits};

pub(super) struct DeviceArguments {
    pub(super) verifier: RefCell<Verifier>,
    /// The verifier's, which is in use while a step calls a kernel.
    pub(super) layout: Layout,
    /// Where every configuration runs, so that all of them meet the caches at the same addresses.
    working: Buffer,
    pristine: Buffer,
    /// The right content of each output, in their order.
    wanted: Vec<Buffer>,
}

/// Allocated before the inputs are generated, so that a task that is too large for the GPU fails at once.
pub(super) struct DeviceBuffers {
    working: Buffer,
    pristine: Buffer,
    wanted: Vec<Buffer>,
}

fn outputs_of(layout: &Layout) -> impl Iterator<Item = &Region> {
    layout.regions.iter().filter(|region| region.access.is_output())
}

impl DeviceBuffers {
    pub(super) fn bytes(layout: &Layout) -> u64 {
        2 * layout.total_bytes as u64 + outputs_of(layout).map(|region| region.bytes.len() as u64).sum::<u64>()
    }

    pub(super) fn allocate(layout: &Layout) -> Result<Self, Halt> {
        Ok(Self {
            working: Buffer::new(layout.total_bytes)?,
            pristine: Buffer::new(layout.total_bytes)?,
            wanted: outputs_of(layout).map(|region| Buffer::new(region.bytes.len())).collect::<Result<_, _>>()?,
        })
    }
}

impl Memory for DeviceArguments {
    fn read(&self, offset: usize, into: &mut [u8]) -> Result<(), Halt> {
        driver::download(self.working.address + offset as u64, into)
    }

    fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), Halt> {
        driver::upload(self.working.address + offset as u64, bytes)
    }
}

impl DeviceArguments {
    /// `files` holds each input file under its hash.
    pub(super) fn new(
        spec: CheckSpec,
        layout: Layout,
        DeviceBuffers { working, pristine, wanted }: DeviceBuffers,
        files: &Path,
    ) -> Result<Self, Halt> {
        let fetch =
            |hash: &_| std::fs::read(files.join(ToString::to_string(hash))).map_err(Halt::cannot("read an input"));
        let verifier = Verifier::new(spec, layout.clone(), &fetch)?;
        driver::upload(pristine.address, verifier.image())?;
        Ok(Self { verifier: verifier.into(), layout, working, pristine, wanted })
    }

    /// Each scalar's bits, or buffer's address. `scalars` replaces the task's values at its positions.
    pub(super) fn words(&self, scalars: &[(usize, Value)]) -> Vec<u64> {
        let word = |(position, Region { argument, bytes, .. }): (usize, &Region)| match &argument.content {
            Content::Buffer { .. } => self.working.address + bytes.start as u64,
            Content::Scalar(value) => {
                let tuned = scalars.iter().find(|(at, _)| *at == position);
                scalar_bits(argument.element, tuned.map_or(value, |(_, value)| value))
            }
        };
        self.layout.regions.iter().enumerate().map(word).collect()
    }

    /// Restores the inputs and the guard zones, and poisons the outputs.
    pub(super) fn restore_all(&self, stream: Stream) -> Result<(), Halt> {
        stream.copy(self.working.address, self.pristine.address, self.layout.total_bytes)
    }

    /// Restores what a kernel updates in place, because its time or its result may depend on the data.
    pub(super) fn restore_updated(&self, stream: Stream) -> Result<(), Halt> {
        self.restore(self.layout.regions.iter().filter(|region| region.argument.is_restored_between_calls()), stream)
    }

    /// The same, and poisons the outputs.
    pub(super) fn reset_outputs(&self, stream: Stream) -> Result<(), Halt> {
        self.restore(self.verifier.borrow().reset_regions(), stream)
    }

    fn restore<'a>(&self, mut regions: impl Iterator<Item = &'a Region>, stream: Stream) -> Result<(), Halt> {
        regions.try_for_each(|Region { bytes, .. }| {
            let offset = bytes.start as u64;
            stream.copy(self.working.address + offset, self.pristine.address + offset, bytes.len())
        })
    }

    /// Holds what the image with the id `reference` has left as right, or only the `expected` files unless it `has_run`.
    pub(super) fn accept(&self, reference: u64, has_run: bool) -> Result<(), Halt> {
        let accepted = self.verifier.borrow_mut().accept(reference, has_run.then_some(self as _));
        self.restore_from_host().and(accepted)
    }

    /// Compares on the GPU. Only if that finds a difference does the host read the output, to say what is wrong.
    pub(super) fn check(&self, comparer: &Comparer) -> Result<(), Halt> {
        let verifier = self.verifier.borrow();
        if comparer.agree(self.comparisons(verifier.outputs()))? {
            return Ok(());
        }
        let verdict = verifier.check(self);
        self.restore_from_host().and(verdict)
    }

    pub(super) fn save_outputs(&self, path: &Path) -> Result<(), Halt> {
        let bytes =
            self.verifier.borrow().output_bytes(self).or_else(|halt| self.restore_from_host().and(Err(halt)))?;
        std::fs::write(path, bytes).map_err(Halt::cannot("save the outputs"))
    }

    /// Each output beside the right one, and all else but the workspaces beside the pristine copy.
    fn comparisons(&self, outputs: &[Output]) -> Vec<Comparison> {
        let (working, layout) = (self.working.address, &self.layout);
        let unchanged = |start: usize, end: usize| {
            let (got, wanted) = (working + start as u64, self.pristine.address + start as u64);
            Comparison { got, wanted, bytes: end - start, within: None }
        };
        let (mut comparisons, mut covered) = (Vec::new(), 0);
        for Region { bytes, .. } in layout.regions.iter().filter(|region| region.access != Access::Read) {
            comparisons.push(unchanged(covered, bytes.start));
            covered = bytes.end;
        }
        comparisons.push(unchanged(covered, layout.total_bytes));
        for (output, wanted) in outputs.iter().zip(&self.wanted).filter(|(output, _)| !output.accepts_anything()) {
            let Region { argument, bytes, .. } = &layout.regions[output.region];
            comparisons.push(Comparison {
                got: working + bytes.start as u64,
                wanted: wanted.address,
                bytes: bytes.len(),
                within: Some((argument.element, output.relative, output.absolute)),
            });
        }
        comparisons
    }

    /// Sets our copies from the host's, since a kernel that strays may have written to them too.
    pub(super) fn restore_from_host(&self) -> Result<(), Halt> {
        let verifier = self.verifier.borrow();
        driver::upload(self.pristine.address, verifier.image())?;
        driver::upload(self.working.address, verifier.image())?;
        let mut pairs = verifier.outputs().iter().zip(&self.wanted);
        pairs.try_for_each(|(output, wanted)| driver::upload(wanted.address, &output.bytes))
    }
}
