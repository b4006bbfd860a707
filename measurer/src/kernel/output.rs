//! The right content of one output, and the comparison with it.

use tunefleet_common::spec::{Access, ElementType, Tolerance};

use super::inputs::wrong;
use super::memory::{Memory, search};
use super::pages::Pages;
use super::tolerance::{default_relative, typical_magnitude};
use super::{Region, element};
use crate::halt::Halt;
use crate::repeats::median;

/// An element's slack is this many times the most that a perturbation of the inputs has moved it.
const SLACK_FACTOR: f64 = 2.0;

pub(crate) struct Output {
    /// The argument's position.
    pub(crate) region: usize,
    pub(crate) bytes: Pages,
    pub(crate) relative: f64,
    pub(crate) absolute: f64,
    element: ElementType,
    /// Whether it is for a probe, where an element that is not finite is outside the kernel's domain and is skipped.
    is_probe: bool,
    /// For each element, how much more it may be off because it is ill-conditioned. Empty until [`Self::widen`].
    slack: Vec<f32>,
    /// The median of `slack`, which every element gets as well, since one may have been unmoved by chance.
    common_slack: f64,
}

impl Output {
    pub(super) fn new(region: usize, element: ElementType, bytes: Pages, tolerance: Tolerance, is_probe: bool) -> Self {
        let relative = tolerance.relative.unwrap_or_else(|| default_relative(element));
        // A reordered sum errs in proportion to its terms, even where they happen to cancel.
        let scaled = || relative * typical_magnitude(element, &bytes);
        // A user's bound was chosen for the task's own inputs, on which nothing cancels.
        let absolute =
            tolerance.absolute.map_or_else(scaled, |given| if is_probe { given.max(scaled()) } else { given });
        Self { region, bytes, relative, absolute, element, is_probe, slack: Vec::new(), common_slack: 0.0 }
    }

    /// Whether its tolerance leaves it to the caller to judge, integers and NaNs included.
    pub(crate) fn accepts_anything(&self) -> bool {
        self.absolute == f64::MAX && self.relative == f64::MAX
    }

    fn elements(&self) -> std::slice::ChunksExact<'_, u8> {
        self.bytes.chunks_exact(self.element.bytes())
    }

    fn is_finite(&self, bytes: &[u8]) -> bool {
        !self.element.is_float() || element::float(self.element, bytes).is_finite()
    }

    /// How many of its elements are finite.
    pub(super) fn finite_count(&self) -> usize {
        self.elements().filter(|bytes| self.is_finite(bytes)).count()
    }

    pub(super) fn accepts_zeros(&self) -> bool {
        let zero = &[0; 8][..self.element.bytes()];
        self.elements().enumerate().all(|(index, wanted)| self.agrees(index, zero, wanted))
    }

    /// Whether `other` would pass for it, wherever both are finite.
    pub(super) fn accepts(&self, other: &Self) -> bool {
        let mut pairs = other.elements().zip(self.elements()).enumerate();
        pairs.all(|(index, (got, wanted))| {
            !self.is_finite(got) || !self.is_finite(wanted) || self.agrees(index, got, wanted)
        })
    }

    /// Takes what the reference gave for slightly different inputs. An element that moved that much under changes as
    /// small as rounding errors, such as a quotient whose divisor nearly cancels, cannot be held to less.
    pub(super) fn widen(&mut self, perturbed: &[u8]) {
        let moved = |(wanted, other): (&[u8], &[u8])| match self.element.is_float() {
            _ if wanted == other => 0.0,
            true if self.is_finite(other) => {
                (element::float(self.element, wanted) - element::float(self.element, other)).abs()
            }
            _ => f64::INFINITY,
        };
        let moves = self.elements().zip(perturbed.chunks_exact(self.element.bytes())).map(moved);
        let before = self.slack.iter().copied().chain(std::iter::repeat(0.0));
        self.slack = moves.zip(before).map(|(moved, before)| before.max((SLACK_FACTOR * moved) as f32)).collect();
        // The median is over the elements that moved at all, since a mask never does.
        let moving = self.slack.iter().filter(|slack| slack.is_normal()).map(|&slack| f64::from(slack));
        self.common_slack = median(moving.collect());
    }

    pub(super) fn check(&self, region: &Region, memory: &dyn Memory) -> Result<(), Halt> {
        if self.accepts_anything() {
            return Ok(());
        }
        let (name, element) = (&region.argument.name, region.argument.element);
        let width = element.bytes();
        let is_poison =
            |bytes: &[u8]| region.access == Access::Write && bytes.iter().all(|&byte| byte == element::poison(element));
        let show = |bytes| if is_poison(bytes) { "unwritten".to_owned() } else { element::show(element, bytes) };
        let mismatch = search(memory, region.bytes.start, &self.bytes, |offset, got, wanted| {
            if element == ElementType::F32 && self.are_close_f32(got, wanted) {
                return None;
            }
            let mut pairs = got.chunks_exact(width).zip(wanted.chunks_exact(width)).enumerate();
            let (index, (got, _)) =
                pairs.find(|(at, (got, wanted))| got != wanted && !self.agrees(offset / width + at, got, wanted))?;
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

    /// A quick way to pass a piece of the commonest type. It has no branch, so it is compiled to vector instructions.
    fn are_close_f32(&self, got: &[u8], wanted: &[u8]) -> bool {
        let pairs = got.as_chunks().0.iter().zip(wanted.as_chunks().0);
        pairs.fold(true, |are_close, (&got, &wanted)| {
            let (got, wanted) = (f64::from(f32::from_le_bytes(got)), f64::from(f32::from_le_bytes(wanted)));
            are_close & wanted.is_finite() & ((got - wanted).abs() <= self.absolute + self.relative * wanted.abs())
        })
    }

    fn agrees(&self, index: usize, got: &[u8], wanted: &[u8]) -> bool {
        let slack = self.slack.get(index).map_or(0.0, |&slack| f64::from(slack) + self.common_slack);
        if slack == f64::INFINITY {
            return true;
        }
        if !self.element.is_float() {
            return got == wanted;
        }
        let (got, wanted) = (element::float(self.element, got), element::float(self.element, wanted));
        if wanted.is_finite() {
            (got - wanted).abs() <= self.absolute + self.relative * wanted.abs() + slack
        } else {
            self.is_probe || got == wanted || (got.is_nan() && wanted.is_nan())
        }
    }
}
