//! The bytes of a kernel's arguments before a call, and the check that it left alone what it must not write.

use std::ops::Range;

use tunefleet_common::outcome::Outcome;
use tunefleet_common::spec::{Access, Content, Fill};

use super::memory::{Memory, search};
use super::pages::Pages;
use super::{CheckSpec, Layout, Probe, Region, element};
use crate::halt::Halt;

/// The whole block as it is before a call: inputs filled, outputs poisoned, guard zones marked.
pub(super) struct Inputs(pub(super) Pages);

pub(super) fn wrong(error: String) -> Halt {
    Halt::failed(Outcome::WrongResult, error)
}

impl Inputs {
    /// The task's own.
    pub(super) fn generate(layout: &Layout, fetch: element::Fetch<'_>) -> Result<Self, Halt> {
        let mut image = Pages::zeroed(layout.total_bytes)?;
        for (position, region) in layout.regions.iter().enumerate() {
            // Ordinary numbers in every float type, which differ between arguments, so that copying past both
            // ends and adding to what lies past the end both show.
            image[region.guarded.clone()].fill(0x38 + position as u8 % 8);
            let (element, bytes) = (region.argument.element, &mut image[region.bytes.clone()]);
            match &region.argument.content {
                Content::Scalar(value) => {
                    bytes.copy_from_slice(&element::scalar_bits(element, value).to_le_bytes()[..element.bytes()]);
                }
                Content::Buffer { access: Access::Write, .. } => bytes.fill(element::poison(element)),
                Content::Buffer { fill, .. } => element::fill(element, fill, bytes, fetch)?,
            }
        }
        Ok(Self(image))
    }

    /// These with the probe's random numbers. Constants and files stay as they are.
    pub(super) fn for_probe(&self, layout: &Layout, spec: &CheckSpec, probe: Probe) -> Result<Self, Halt> {
        let mut image = Pages::copy_of(&self.0)?;
        for (position, Region { argument, bytes, guarded, .. }) in layout.regions.iter().enumerate() {
            if matches!(probe, Probe::OneBuffer(_)) && argument.element.is_float() {
                // A negative index that lands here then reads a NaN, and makes an element that is not compared.
                image[guarded.start..bytes.start].fill(0xFF);
            }
            let fill = match &argument.content {
                Content::Buffer { access: Access::Write, .. } if probe != Probe::FreshSeeds => continue,
                Content::Buffer { access: Access::Write, .. } => {
                    Fill::default_random(argument.element, position as u64)
                }
                Content::Buffer { fill: fill @ Fill::Random { .. }, .. } => probe.fill(spec, position, fill),
                Content::Buffer { .. } | Content::Scalar(_) => continue,
            };
            // A random fill needs no file.
            element::fill(argument.element, &fill, &mut image[bytes.clone()], &|_| Ok(Vec::new()))?;
        }
        Ok(Self(image))
    }

    /// These with each random float moved up or down by the `fraction` of it that its type is given.
    pub(super) fn perturbed(
        &self,
        layout: &Layout,
        spec: &CheckSpec,
        seed: u64,
        fraction: impl Fn(&Region) -> f64,
    ) -> Result<Self, Halt> {
        let mut image = Pages::copy_of(&self.0)?;
        for (position, argument) in spec.random_inputs().filter(|(_, argument)| argument.element.is_float()) {
            let region = &layout.regions[position];
            element::perturb(
                argument.element,
                &mut image[region.bytes.clone()],
                seed << 8 | position as u64,
                fraction(region),
            );
        }
        Ok(Self(image))
    }

    /// These with other bytes in every guard zone. They are finite in every float type, so 0 times them is still 0.
    pub(super) fn with_other_guards(&self, layout: &Layout) -> Result<Self, Halt> {
        let mut image = Pages::copy_of(&self.0)?;
        for Region { bytes, guarded, .. } in &layout.regions {
            image[guarded.start..bytes.start].fill(0x47);
            image[bytes.end..guarded.end].fill(0x47);
        }
        Ok(Self(image))
    }

    /// Fails if an input or a guard zone has changed.
    pub(super) fn check_untouched(&self, layout: &Layout, memory: &dyn Memory) -> Result<(), Halt> {
        for Region { argument, access, bytes, guarded } in &layout.regions {
            let (name, width) = (&argument.name, argument.element.bytes() as i64);
            let index = |offset: usize| (offset as i64 - bytes.start as i64).div_euclid(width);
            for guard in [bytes.end..guarded.end, guarded.start..bytes.start] {
                if let Some(offset) = self.first_change(memory, guard)? {
                    let (index, length) = (index(offset), index(bytes.end));
                    return Err(wrong(format!("wrote out of bounds: {name}[{index}], but its length is {length}")));
                }
            }
            if *access == Access::Read
                && let Some(offset) = self.first_change(memory, bytes.clone())?
            {
                return Err(wrong(format!(
                    "changed the input {name}[{}]; if that is meant, give it access = \"write\", \"read-write\" or \"scratch\"",
                    index(offset)
                )));
            }
        }
        Ok(())
    }

    fn first_change(&self, memory: &dyn Memory, range: Range<usize>) -> Result<Option<usize>, Halt> {
        let found = search(memory, range.start, &self.0[range.clone()], |offset, got, wanted| {
            got.iter().zip(wanted).position(|(got, wanted)| got != wanted).map(|position| offset + position)
        });
        Ok(found?.map(|offset| range.start + offset))
    }
}
