//! The initial design: the first few trials of a search that has nothing to learn from.

use tunefleet_common::value::Config;

use super::pool::CandidatePool;
use crate::constants::{INITIAL_DRAWS, INITIAL_EDGE_COST, INITIAL_FAILURE_COST, INITIAL_NON_POWER_COST};
use crate::surrogate::{Encoding, FailureBoundary};

/// Of a few random draws, picks one that lies near the middle of the ranges, repeats few parameter values of earlier
/// trials, has few sizes that are not powers of two, and is unlikely to fail.
///
/// `known` says of each earlier result whether it failed. It and `open` are in `encoding`'s space, to which `encoded`
/// takes a draw.
pub(crate) fn pick_initial(
    pool: &mut CandidatePool<'_>,
    encoding: &Encoding,
    known: &[(&Config, bool)],
    open: &[Config],
    encoded: impl Fn(&Config) -> Config,
) -> Option<Config> {
    pool.add_random(INITIAL_DRAWS);
    let boundary = FailureBoundary::fit(encoding, known);
    let cost = |config: &Config| {
        let earlier = known.iter().map(|&(config, _)| config).chain(open);
        let repeats = earlier.flat_map(|other| other.0.iter().zip(&config.0)).filter(|(a, b)| a == b).count();
        repeats as f32
            + INITIAL_EDGE_COST * encoding.edge_distance(config)
            + INITIAL_FAILURE_COST * boundary.chance_of_failure(config)
            + INITIAL_NON_POWER_COST * encoding.non_power_count(config)
    };
    let costs = pool.drain().into_iter().map(|draw| (cost(&encoded(&draw)), draw));
    costs.min_by(|left, right| left.0.total_cmp(&right.0)).map(|(_, draw)| draw)
}
