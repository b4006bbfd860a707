//! Encodes a shape's sizes as the context features `cⱼ` of the Gaussian process. A size's name plays no part.

use std::collections::BTreeSet;

use tunefleet_common::value::{Value, Values};

use super::constants::{
    DOUBLING_WEIGHT, PRODUCT_DOUBLING_WEIGHT, SIZE_CHOICE_WEIGHT, TILE_ALIGNMENT_WEIGHT, VECTOR_ALIGNMENT_WEIGHT,
};

/// Alignment beyond this many trailing zero bits is taken to change nothing: 128 is the widest usual tile.
const MAX_ALIGNMENT_BITS: u32 = 7;
/// Sizes that are divisible by 16 allow the widest loads, whatever their type.
const VECTOR_BITS: u32 = 4;
pub(crate) const MAX_SIZES: usize = 16;
const MAX_MULTIPLIED_EXTENTS: usize = 5;

/// A size that differs between the shapes.
pub(crate) struct Axis {
    pub name: String,
    /// Its distinct values, in the order first seen.
    pub values: Vec<Value>,
    /// The least and the greatest [`magnitude`], where all the values are numbers and they are not just 0 and 1.
    pub range: Option<(f32, f32)>,
}

#[derive(Clone, Copy)]
enum ContextFeature {
    /// Which value a text or a flag has.
    Choice(usize),
    /// The logarithm of a number, scaled to 0..=1 over the shapes.
    Magnitude(usize),
    /// Its trailing zero bits up to this many, scaled to 0..=1.
    Alignment(usize, u32),
    /// The logarithm of two numbers' product, such as the elements of the output.
    Product(usize, usize),
}

pub(crate) struct ContextEncoding {
    pub axes: Vec<Axis>,
    features: Vec<ContextFeature>,
}

impl ContextEncoding {
    pub(crate) fn new(shapes: &[&Values]) -> Self {
        let axes: Vec<Axis> = Axis::all(shapes).take(MAX_SIZES).collect();
        let (mut features, mut extents) = (Vec::new(), Vec::new());
        for (index, axis) in axes.iter().enumerate() {
            if axis.range.is_none() {
                features.push(ContextFeature::Choice(index));
                continue;
            }
            features.push(ContextFeature::Magnitude(index));
            for bits in [VECTOR_BITS, MAX_ALIGNMENT_BITS] {
                if axis.values.iter().any(|value| alignment(value, bits) != alignment(&axis.values[0], bits)) {
                    features.push(ContextFeature::Alignment(index, bits));
                }
            }
            extents.push(index);
        }
        if extents.len() <= MAX_MULTIPLIED_EXTENTS {
            for (place, &second) in extents.iter().enumerate() {
                features.extend(extents[..place].iter().map(|&first| ContextFeature::Product(first, second)));
            }
        }
        Self { axes, features }
    }

    /// Appends each feature of `sizes` to `point`. A size that is missing counts as the middle of its range.
    pub(crate) fn encode(&self, sizes: &Values, point: &mut Vec<f32>) {
        let value = |axis: usize| sizes.get(&self.axes[axis].name);
        let span = |axis: usize| self.axes[axis].range.map_or(1.0, |(least, greatest)| greatest - least);
        let doublings = |axis: usize| match (value(axis).and_then(magnitude), self.axes[axis].range) {
            (Some(magnitude), Some((least, _))) => magnitude - least,
            _ => span(axis) / 2.0,
        };
        point.extend(self.features.iter().map(|&feature| match feature {
            ContextFeature::Choice(axis) => {
                let values = &self.axes[axis].values;
                values.iter().position(|known| Some(known) == value(axis)).unwrap_or(values.len()) as f32
            }
            ContextFeature::Magnitude(axis) => doublings(axis) / span(axis),
            ContextFeature::Alignment(axis, bits) => value(axis).map_or(1.0, |value| alignment(value, bits)),
            ContextFeature::Product(a, b) => (doublings(a) + doublings(b)) / (span(a) + span(b)),
        }));
    }

    /// Appends the doublings of each number from the middle of its range, as inputs of a linear model.
    pub(crate) fn encode_linear(&self, sizes: &Values, row: &mut Vec<f32>) {
        row.extend(self.axes.iter().filter_map(|axis| {
            let middle = axis.range.map(|(least, greatest)| least.midpoint(greatest))?;
            Some(sizes.get(&axis.name).and_then(magnitude).map_or(0.0, |magnitude| magnitude - middle))
        }));
    }

    /// Each feature's ARD weight before there is data. A size that spans more doublings is expected to matter more.
    pub(crate) fn default_weights(&self) -> impl Iterator<Item = f32> {
        let span = |axis: usize| self.axes[axis].range.map_or(1.0, |(least, greatest)| greatest - least);
        self.features.iter().map(move |&feature| match feature {
            ContextFeature::Choice(_) => SIZE_CHOICE_WEIGHT,
            ContextFeature::Magnitude(axis) => DOUBLING_WEIGHT * span(axis).powi(2),
            ContextFeature::Alignment(_, VECTOR_BITS) => VECTOR_ALIGNMENT_WEIGHT,
            ContextFeature::Alignment(..) => TILE_ALIGNMENT_WEIGHT,
            ContextFeature::Product(a, b) => PRODUCT_DOUBLING_WEIGHT * (span(a) + span(b)).powi(2),
        })
    }
}

impl Axis {
    /// Every size that differs between the shapes, by name.
    pub(crate) fn all(shapes: &[&Values]) -> impl Iterator<Item = Self> {
        let names: BTreeSet<&String> = shapes.iter().flat_map(|sizes| sizes.keys()).collect();
        names.into_iter().filter_map(|name| Self::new(name, shapes))
    }

    /// `None` if all the shapes that have this size agree on it.
    fn new(name: &str, shapes: &[&Values]) -> Option<Self> {
        let mut seen = BTreeSet::new();
        let all = shapes.iter().filter_map(|sizes| sizes.get(name));
        let values: Vec<Value> = all.filter(|value| seen.insert(format!("{value:?}"))).cloned().collect();
        let is_flag = values.iter().all(|value| matches!(value.as_f64(), Some(0.0 | 1.0)));
        let magnitudes: Option<Vec<f32>> = values.iter().map(magnitude).collect();
        let range = magnitudes.filter(|_| !is_flag).and_then(|magnitudes| {
            let ends = |pick: fn(f32, f32) -> f32| magnitudes.iter().copied().reduce(pick);
            ends(f32::min).zip(ends(f32::max)).filter(|(least, greatest)| least < greatest)
        });
        (values.len() > 1).then(|| Self { name: name.to_owned(), values, range })
    }
}

/// About the base-2 logarithm of a number, but defined and in order for zero and negative numbers too.
pub(crate) fn magnitude(value: &Value) -> Option<f32> {
    Some((value.as_f64()?.asinh() / std::f64::consts::LN_2) as f32).filter(|magnitude| magnitude.is_finite())
}

fn alignment(value: &Value, bits: u32) -> f32 {
    if let Value::Int(int) = value { int.trailing_zeros().min(bits) as f32 / bits as f32 } else { 1.0 }
}
