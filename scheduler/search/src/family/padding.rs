//! The work that a tile wastes where it does not divide a size: a tile of 128 on 160 rows computes 256.
//!
//! Which parameter tiles which size is not known, so each pair is a trend of the Gaussian process, and the slope
//! variances of the pairs that mean nothing shrink as it is fitted.

use tunefleet_common::value::{Config, Parameter, Value, Values};

use super::context::Axis;

/// A parameter whose values all lie below this is no tile, but a count such as of stages or warps.
const MIN_WIDEST_TILE: f64 = 16.0;
const MAX_PAIRS: usize = 24;

/// For each pair: the size's name, the parameter's index, and its values.
pub(super) struct Padding(Vec<(String, usize, Vec<f32>)>);

impl Padding {
    pub(super) fn new(axes: &[Axis], parameters: &[Parameter]) -> Self {
        let tiles = |(index, parameter): (usize, &Parameter)| {
            let values: Vec<f64> = parameter.values.iter().map(Value::as_f64).collect::<Option<_>>()?;
            (values.len() > 1 && values[0] >= 1.0 && values[values.len() - 1] >= MIN_WIDEST_TILE)
                .then(|| (index, values.into_iter().map(|value| value as f32).collect::<Vec<_>>()))
        };
        let pairs = |axis: &Axis| {
            let name = axis.name.clone();
            parameters.iter().enumerate().filter_map(tiles).map(move |(index, values)| (name.clone(), index, values))
        };
        Self(axes.iter().filter(|axis| axis.range.is_some()).flat_map(pairs).take(MAX_PAIRS).collect())
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// Appends, for each pair, the fraction of the tiles' extent that lies outside the size.
    pub(super) fn encode(&self, sizes: &Values, config: &Config, point: &mut Vec<f32>) {
        point.extend(self.0.iter().map(|(name, parameter, tiles)| {
            let size = sizes.get(name).and_then(Value::as_f64).unwrap_or(0.0) as f32;
            let tile = tiles[config.0[*parameter] as usize];
            Some(1.0 - size / ((size / tile).ceil() * tile)).filter(|waste| (0.0..=1.0).contains(waste)).unwrap_or(0.0)
        }));
    }
}
