//! Finds the sizes that follow from others, such as a stride that is the product of two extents.
//!
//! The model and the rule see at most [`MAX_SIZES`] varying sizes, the first by name. A recorded launch may have more,
//! most of them strides, which would crowd out those that matter.

use std::collections::BTreeSet;

use super::TunedShape;
use crate::family::context::{Axis, MAX_SIZES};

/// A size follows from others if their powers leave less than this fraction of its logarithm's variation unexplained.
const MAX_RESIDUAL: f64 = 1e-6;

/// The shapes with each size that follows from others moved to `other_sizes`. `None` where the model can see all sizes.
pub(super) fn set_aside(shapes: &[TunedShape]) -> Option<Vec<TunedShape>> {
    let sizes: Vec<_> = shapes.iter().map(|shape| &shape.sizes).collect();
    let mut axes: Vec<Axis> = Axis::all(&sizes).collect();
    if axes.len() <= MAX_SIZES {
        return None;
    }
    // A product has more distinct values than its factors, so this order keeps the factors.
    axes.sort_by_key(|axis| axis.values.len());
    let (mut basis, mut collinear) = (Vec::new(), BTreeSet::new());
    for Axis { name, .. } in &axes {
        let logarithm = |shape: &TunedShape| Some(shape.sizes.get(name)?.as_f64()?.ln()).filter(|log| log.is_finite());
        let Some(column) = shapes.iter().map(logarithm).collect() else { continue };
        match orthonormal_to(&basis, column) {
            Some(direction) => basis.push(direction),
            None => _ = collinear.insert(name),
        }
    }
    let moved = |shape: &TunedShape| {
        let mut shape = shape.clone();
        shape.other_sizes.extend(collinear.iter().filter_map(|&name| shape.sizes.remove_entry(name)));
        shape
    };
    Some(shapes.iter().map(moved).collect())
}

/// One step of Gram-Schmidt on the centred column. `None` if the basis spans it.
fn orthonormal_to(basis: &[Vec<f64>], mut column: Vec<f64>) -> Option<Vec<f64>> {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let mean = column.iter().sum::<f64>() / column.len() as f64;
    column.iter_mut().for_each(|value| *value -= mean);
    let length = dot(&column, &column).sqrt();
    for direction in basis {
        let along = dot(&column, direction);
        column.iter_mut().zip(direction).for_each(|(value, unit)| *value -= along * unit);
    }
    let residual = dot(&column, &column).sqrt();
    (residual > MAX_RESIDUAL * length).then(|| column.into_iter().map(|value| value / residual).collect())
}
