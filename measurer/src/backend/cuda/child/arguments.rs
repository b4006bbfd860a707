//! A task's arguments on the GPU, with the copies that restore and check them without crossing to the host.

use std::cell::RefCell;
use std::path::Path;

use tunefleet_common::outcome::Outcome;
use tunefleet_common::spec::{Access, Content, Tolerance};
use tunefleet_common::value::Value;

use super::comparer::{Comparer, Comparison};
use super::driver::{self, Buffer, Stream};
use super::out_of_turn;
use crate::halt::Halt;
use crate::kernel::{Inputs, Layout, Memory, Outputs, Region, scalar_bits};

pub(super) struct DeviceArguments {
    inputs: Inputs,
    /// Where every configuration runs, so that all of them meet the caches at the same addresses.
    working: Buffer,
    pristine: Buffer,
    /// The right content of each output, in their order.
    wanted: Vec<Buffer>,
    /// The host's copy of `wanted`, and the image that gave it.
    accepted: RefCell<Option<(u64, Outputs)>>,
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
}

impl DeviceArguments {
    /// `files` holds each input file under its hash.
    pub(super) fn new(
        layout: Layout,
        DeviceBuffers { working, pristine, wanted }: DeviceBuffers,
        files: &Path,
    ) -> Result<Self, Halt> {
        let fetch =
            |hash: &_| std::fs::read(files.join(ToString::to_string(hash))).map_err(Halt::cannot("read an input"));
        let inputs = Inputs::generate(layout, &fetch)?;
        driver::upload(pristine.address, &inputs.image)?;
        Ok(Self { inputs, working, pristine, wanted, accepted: RefCell::default() })
    }

    pub(super) fn reference(&self) -> Option<u64> {
        self.accepted.borrow().as_ref().map(|(image, _)| *image)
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
        self.inputs.layout.regions.iter().enumerate().map(word).collect()
    }

    pub(super) fn copy_to_variable(&self, position: usize, (address, room): (u64, usize)) -> Result<(), Halt> {
        let Region { argument, bytes, .. } = &self.inputs.layout.regions[position];
        if bytes.len() > room {
            let error =
                format!("`{}` has {} bytes, but its __constant__ variable has {room}", argument.name, bytes.len());
            return Err(Halt::failed(Outcome::LaunchError, error));
        }
        driver::upload(address, &self.inputs.image[bytes.clone()])
    }

    /// Restores the inputs and the guard zones, and poisons the outputs.
    pub(super) fn restore_all(&self, stream: Stream) -> Result<(), Halt> {
        stream.copy(self.working.address, self.pristine.address, self.inputs.layout.total_bytes)
    }

    /// Restores what a kernel updates in place, because its time or its result may depend on the data.
    pub(super) fn restore_updated(&self, stream: Stream) -> Result<(), Halt> {
        let mut updated =
            self.inputs.layout.regions.iter().filter(|region| region.argument.is_restored_between_calls());
        updated.try_for_each(|Region { bytes, .. }| {
            let offset = bytes.start as u64;
            stream.copy(self.working.address + offset, self.pristine.address + offset, bytes.len())
        })
    }

    pub(super) fn accept(&self, image: u64, tolerance: Tolerance) -> Result<(), Halt> {
        self.accepted.take();
        let outputs =
            self.inputs.accept(self, tolerance).or_else(|halt| self.restore_from_host(None).and(Err(halt)))?;
        self.restore_from_host(Some(&outputs))?;
        self.accepted.replace(Some((image, outputs)));
        Ok(())
    }

    /// Compares on the GPU. Only if that finds a difference does the host read the output, to say what is wrong.
    pub(super) fn check(&self, comparer: &Comparer) -> Result<(), Halt> {
        let accepted = self.accepted.borrow();
        let (_, outputs) = accepted.as_ref().ok_or_else(|| out_of_turn("a right answer"))?;
        if comparer.agree(self.comparisons(outputs))? {
            return Ok(());
        }
        let verdict = self.inputs.check(self, outputs);
        self.restore_from_host(Some(outputs)).and(verdict)
    }

    /// Each output beside the right one, and all else but the workspaces beside the pristine copy.
    fn comparisons(&self, outputs: &Outputs) -> Vec<Comparison> {
        let (working, layout) = (self.working.address, &self.inputs.layout);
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
        for (output, wanted) in outputs.0.iter().zip(&self.wanted) {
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
    fn restore_from_host(&self, outputs: Option<&Outputs>) -> Result<(), Halt> {
        driver::upload(self.pristine.address, &self.inputs.image)?;
        driver::upload(self.working.address, &self.inputs.image)?;
        let mut pairs = outputs.iter().flat_map(|outputs| &outputs.0).zip(&self.wanted);
        pairs.try_for_each(|(output, wanted)| driver::upload(wanted.address, &output.bytes))
    }
}
