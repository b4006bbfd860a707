//! Finds the valid configuration that is most like one from another space.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};

use super::Space;
use crate::value::{Config, Parameter, Value, Values};

/// How many configurations are tried in order of distance, and how many valid ones are compared if none of those is valid.
const MAX_TRIED: usize = 512;
const MAX_COMPARED: usize = 65_536;
/// Distances are whole numbers. This one is for a number that is doubled, or for another word.
const DOUBLING: f64 = 1000.0;

impl Space {
    /// The valid configuration whose numbers differ from `wanted` by the fewest doublings. A parameter that `wanted`
    /// lacks stays near its value in `fallback`, or near its middle value. The work is bounded, so in a large and tightly
    /// constrained space the answer may not be the very nearest.
    pub(crate) fn nearest(&self, wanted: &Values, fallback: Option<&Config>) -> Option<Config> {
        let distances = |(column, parameter): (usize, &Parameter)| -> Vec<u64> {
            let usual = fallback.map_or(parameter.values.len() / 2, |config| config.0[column] as usize);
            match wanted.get(&parameter.name) {
                Some(wanted) => parameter.values.iter().map(|value| distance(value, wanted)).collect(),
                None => (0..parameter.values.len()).map(|position| position.abs_diff(usual) as u64).collect(),
            }
        };
        let distances: Vec<Vec<u64>> = self.parameters().iter().enumerate().map(distances).collect();
        let total =
            |config: &Config| config.0.iter().zip(&distances).map(|(&at, column)| column[at as usize]).sum::<u64>();
        self.first_valid_by_distance(&distances).or_else(|| self.iter().take(MAX_COMPARED).min_by_key(total))
    }

    /// A best-first search, in which a step moves one parameter to its next nearest value.
    fn first_valid_by_distance(&self, distances: &[Vec<u64>]) -> Option<Config> {
        let by_distance = |column: &Vec<u64>| {
            let mut ranked: Vec<(u64, u32)> = column.iter().copied().zip(0..).collect();
            ranked.sort_unstable();
            ranked
        };
        let ranked: Vec<Vec<(u64, u32)>> = distances.iter().map(by_distance).collect();
        let (mut pending, mut seen) = (BinaryHeap::from([Reverse((0, vec![0; ranked.len()]))]), HashSet::new());
        for _ in 0..MAX_TRIED {
            let Reverse((distance, ranks)) = pending.pop()?;
            let config = ranks.iter().zip(&ranked).map(|(&rank, column)| column[rank].1).collect();
            if self.contains(&config) {
                return Some(config);
            }
            for (index, column) in ranked.iter().enumerate().filter(|(index, column)| ranks[*index] + 1 < column.len())
            {
                let mut next = ranks.clone();
                next[index] += 1;
                if seen.insert(next.clone()) {
                    pending.push(Reverse((distance + column[next[index]].0 - column[ranks[index]].0, next)));
                }
            }
        }
        None
    }
}

fn distance(value: &Value, wanted: &Value) -> u64 {
    let doublings = match (value.spelt_number(), wanted.spelt_number()) {
        (Some(left), Some(right)) if left > 0.0 && right > 0.0 => (left.log2() - right.log2()).abs(),
        (Some(left), Some(right)) => (1.0 + (left - right).abs().min(f64::MAX)).log2(),
        _ if value == wanted || value.spelt_out().as_ref() == Some(wanted) => 0.0,
        _ => 1.0,
    };
    (doublings * DOUBLING).ceil() as u64
}
