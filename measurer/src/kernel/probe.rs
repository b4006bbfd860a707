//! Probes: further inputs that contenders are checked on.
//!
//! A task's own inputs are positive, and that hides bugs. A missing ReLU or `abs` changes nothing on them, and in a sum
//! of thousands of like terms a few that are dropped or swapped stay within the tolerance.

use serde::{Deserialize, Serialize};
use tunefleet_common::spec::{Access, Argument, Content, ElementType, Fill, InputRange};

use super::CheckSpec;

/// A probe's seeds are the task's plus a multiple of this, which is more than a task has arguments.
const SEED_STEP: u64 = 1000;
/// Where negative numbers in all buffers at once leave the kernel's domain, at most this many are tried one by one.
const MAX_SINGLE_BUFFER_PROBES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Probe {
    /// Other numbers from the same ranges. The outputs start as plausible numbers in place of poison, which shows a
    /// kernel that skips its work when it finds a result there.
    FreshSeeds,
    /// Both signs in every float buffer whose range is open. The number tells repetitions apart.
    SignedFloats(u8),
    /// Only negative numbers in those buffers. Among both signs, a maximum hides a missing `abs` or a start at 0.
    NegativeFloats,
    /// Both signs in the one buffer at this position, or for `u8` every value.
    OneBuffer(usize),
}

impl Probe {
    /// The content of the argument at `position`, which is a buffer with this `fill`.
    pub(super) fn fill(self, spec: &CheckSpec, position: usize, fill: &Fill) -> Fill {
        let Fill::Random { seed, low, high } = *fill else { return fill.clone() };
        let element = spec.arguments[position].element;
        let (number, is_chosen) = match self {
            Self::FreshSeeds => (1, false),
            Self::SignedFloats(repetition) => (2 + u64::from(repetition), element.is_float()),
            Self::NegativeFloats => (9, element.is_float()),
            Self::OneBuffer(chosen) => (10 + chosen as u64, chosen == position),
        };
        let (low, high) = match self {
            _ if !is_chosen || !spec.has_open_range(position) => (low, high),
            // A byte that is read as signed goes wrong only from 128 on.
            _ if element == ElementType::U8 => (low, 256.0),
            Self::NegativeFloats => (-high, 0.0),
            _ => (-high, high),
        };
        Fill::Random { seed: seed.wrapping_add(SEED_STEP * number), low, high }
    }

    /// The inputs as the keys that would give them in a campaign file, and what to do if they are out of the domain.
    pub(super) fn describe(self, spec: &CheckSpec) -> String {
        let (mut inputs, mut negative, mut advice) = (Vec::new(), Vec::new(), String::new());
        for (position, Argument { name, content, .. }) in spec.random_inputs() {
            let Content::Buffer { fill: own @ Fill::Random { high: own_high, .. }, .. } = content else { continue };
            if let Fill::Random { seed, low, high } = self.fill(spec, position, own) {
                inputs.push(format!("`{name}` with fill = [{low}, {high}], seed = {seed}"));
                negative.extend((low < 0.0 && spec.has_open_range(position)).then(|| format!("`{name}`")));
                if high > *own_high {
                    advice = format!("; if `{name}` cannot be that large, give its range as its `fill`");
                }
            }
        }
        if self == Self::FreshSeeds {
            inputs.push("outputs that start with numbers in them".to_owned());
        }
        if !negative.is_empty() {
            advice = format!("; if {} cannot be negative, set fill = \"non-negative\"", negative.join(" or "));
        }
        format!("the input was {}{advice}", inputs.join("; "))
    }

    /// Whether it widens the range of integers, which are often indices.
    pub(super) fn widens_integers(self, spec: &CheckSpec) -> bool {
        matches!(self, Self::OneBuffer(position) if !spec.arguments[position].element.is_float())
    }
}

impl CheckSpec {
    /// The buffers that the kernel reads, and that are filled at random; each with its position.
    pub(super) fn random_inputs(&self) -> impl Iterator<Item = (usize, &Argument)> {
        self.arguments.iter().enumerate().filter(|(_, argument)| {
            matches!(
                argument.content,
                Content::Buffer { fill: Fill::Random { .. }, access: Access::Read | Access::ReadWrite, .. }
            )
        })
    }

    /// Whether this is a random input of a signed type or of bytes, for which the user gave no range.
    fn has_open_range(&self, position: usize) -> bool {
        use ElementType::{U16, U32, U64};
        let Some((_, Argument { element, content, .. })) = self.random_inputs().find(|(at, _)| *at == position) else {
            return false;
        };
        // A campaign that format version 1 stored does not say who chose a range, but only ours can be the default.
        let has_default_range = matches!(content, Content::Buffer { fill: fill @ Fill::Random { seed, .. }, .. } if *fill == Fill::default_random(*element, *seed));
        has_default_range && self.checks_of(position).range == InputRange::Open && !matches!(element, U16 | U32 | U64)
    }

    /// A probe for each buffer of floats, or else of integers, whose range is open.
    pub(super) fn single_buffer_probes(&self, of_floats: bool) -> Vec<Probe> {
        let open = self
            .random_inputs()
            .filter(|(at, argument)| argument.element.is_float() == of_floats && self.has_open_range(*at));
        open.take(MAX_SINGLE_BUFFER_PROBES).map(|(position, _)| Probe::OneBuffer(position)).collect()
    }
}
