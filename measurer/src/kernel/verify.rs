//! Checks what one call of a kernel did to its memory.

use std::ops::Range;

use tunefleet_common::outcome::Outcome;
use tunefleet_common::spec::{Access, Content, ElementType, Tolerance};

use super::{Layout, Region, element};
use crate::halt::Halt;
use crate::repeats::median;

/// Memory is compared in pieces that stay in the cache. A multiple of every element's size.
const PIECE_BYTES: usize = 128 << 10;
/// How many elements of an output are looked at to find its typical magnitude.
const MAGNITUDE_SAMPLES: usize = 4096;

/// The block in which a kernel has run, wherever that is.
pub(crate) trait Memory {
    fn read(&self, offset: usize, into: &mut [u8]) -> Result<(), Halt>;
}

/// The whole block as it is before a call: inputs filled, outputs poisoned, guard zones marked.
pub(crate) struct Inputs {
    pub(crate) layout: Layout,
    pub(crate) image: Vec<u8>,
}

/// The right content of each region that a kernel writes.
pub(crate) struct Outputs(pub(crate) Vec<Output>);

pub(crate) struct Output {
    pub(crate) region: usize,
    pub(crate) bytes: Vec<u8>,
    pub(crate) relative: f64,
    pub(crate) absolute: f64,
}

fn wrong(error: String) -> Halt {
    Halt::failed(Outcome::WrongResult, error)
}

impl Inputs {
    pub(crate) fn generate(layout: Layout, fetch: element::Fetch<'_>) -> Result<Self, Halt> {
        let mut image = vec![0; layout.total_bytes];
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
        Ok(Self { layout, image })
    }

    /// Takes what a baseline or a reference left in `memory` as right, unless it plainly is not.
    pub(crate) fn accept(&self, memory: &dyn Memory, tolerance: Tolerance) -> Result<Outputs, Halt> {
        self.check_untouched(memory)?;
        let mut outputs = Vec::new();
        let mut wrote = false;
        for (position, region) in self.layout.regions.iter().enumerate().filter(|(_, r)| r.access.is_output()) {
            let (name, element) = (&region.argument.name, region.argument.element);
            let mut bytes = vec![0; region.bytes.len()];
            memory.read(region.bytes.start, &mut bytes)?;
            let changed = bytes != self.image[region.bytes.clone()];
            wrote |= changed;
            if region.access == Access::Write && !changed && !bytes.is_empty() {
                return Err(wrong(format!(
                    "nothing was written to `{name}`; if the kernel adds to it, give it access = \"read-write\""
                )));
            }
            let mut numbers = bytes.chunks_exact(element.bytes()).map(|bytes| element::float(element, bytes));
            if changed && element.is_float() && numbers.all(f64::is_nan) {
                return Err(wrong(format!("every element of `{name}` is NaN, so nothing can be checked against it")));
            }
            let relative = tolerance.relative.unwrap_or_else(|| default_relative(element));
            // A reordered sum errs in proportion to its terms, even where they happen to cancel.
            let absolute = tolerance.absolute.unwrap_or_else(|| relative * typical_magnitude(element, &bytes));
            outputs.push(Output { region: position, bytes, relative, absolute });
        }
        if !wrote {
            return Err(wrong("the kernel changed no argument with access \"write\" or \"read-write\"".to_owned()));
        }
        Ok(Outputs(outputs))
    }

    pub(crate) fn check(&self, memory: &dyn Memory, wanted: &Outputs) -> Result<(), Halt> {
        self.check_untouched(memory)?;
        wanted.0.iter().try_for_each(|output| output.check(&self.layout.regions[output.region], memory))
    }

    /// Fails if an input or a guard zone has changed.
    fn check_untouched(&self, memory: &dyn Memory) -> Result<(), Halt> {
        for Region { argument, access, bytes, guarded } in &self.layout.regions {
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
        let found = search(memory, range.start, &self.image[range.clone()], |offset, got, wanted| {
            got.iter().zip(wanted).position(|(got, wanted)| got != wanted).map(|position| offset + position)
        });
        Ok(found?.map(|offset| range.start + offset))
    }
}

/// Shows `inspect` each piece of memory from `start` that differs from `wanted`, until it finds something.
fn search<T>(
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

impl Output {
    fn check(&self, region: &Region, memory: &dyn Memory) -> Result<(), Halt> {
        let (name, element) = (&region.argument.name, region.argument.element);
        let width = element.bytes();
        let is_poison =
            |bytes: &[u8]| region.access == Access::Write && bytes.iter().all(|&byte| byte == element::poison(element));
        let show = |bytes| if is_poison(bytes) { "unwritten".to_owned() } else { element::show(element, bytes) };
        let mismatch = search(memory, region.bytes.start, &self.bytes, |offset, got, wanted| {
            let mut pairs = got.chunks_exact(width).zip(wanted.chunks_exact(width)).enumerate();
            let (index, (got, _)) = pairs.find(|(_, (got, wanted))| !self.agrees(element, got, wanted))?;
            Some((offset / width + index, got.to_vec()))
        })?;
        let Some((index, got)) = &mismatch else { return Ok(()) };
        let wanted = &self.bytes[index * width..][..width];
        let mut error = format!("{name}[{index}] is {}, but should be {}", show(got), show(wanted));
        if element.is_float() && !is_poison(got) && !is_poison(wanted) {
            error += &format!(" (tolerance: relative {:.1e}, absolute {:.1e})", self.relative, self.absolute);
        }
        Err(wrong(error))
    }

    fn agrees(&self, element: ElementType, got: &[u8], wanted: &[u8]) -> bool {
        if !element.is_float() {
            return got == wanted;
        }
        let (got, wanted) = (element::float(element, got), element::float(element, wanted));
        if wanted.is_finite() {
            (got - wanted).abs() <= self.absolute + self.relative * wanted.abs()
        } else {
            got == wanted || (got.is_nan() && wanted.is_nan())
        }
    }
}

/// Room for a long sum in another order, but not for a term that was left out.
fn default_relative(element: ElementType) -> f64 {
    match element {
        ElementType::F64 => 1e-10,
        ElementType::F32 => 1e-4,
        ElementType::F16 => 5e-3,
        ElementType::Bf16 => 2e-2,
        _ => 0.0,
    }
}

/// A median, because one huge value, such as a mask, must not excuse errors everywhere else.
fn typical_magnitude(element: ElementType, bytes: &[u8]) -> f64 {
    if !element.is_float() {
        return 0.0;
    }
    let elements = bytes.chunks_exact(element.bytes());
    // An odd step does not keep landing in one column of a matrix.
    let step = (elements.len() / MAGNITUDE_SAMPLES) | 1;
    let magnitudes = elements.step_by(step).map(|bytes| element::float(element, bytes).abs());
    median(magnitudes.filter(|magnitude| magnitude.is_normal()).collect())
}
