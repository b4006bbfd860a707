//! Finds a member's most promising candidates, and what a trial of the best is worth.

use rand::Rng;
use rand::distr::weighted::WeightedIndex;
use rand_chacha::ChaCha8Rng;
use tunefleet_common::space::Space;
use tunefleet_common::value::Config;

use super::constants::{FIRST_TRIAL_CAUTION, KNOWLEDGE_SHARE, MAX_LEADERS, MUTANT_DRAWS, RANDOM_DRAWS, SAMPLED_OTHERS};
use super::model::{LocalModel, Prediction};
use super::table::FamilyTable;
use crate::auto::{CandidatePool, add_local_moves};
use crate::config_set::ConfigSet;
use crate::constants::{CLIMBING_DRAWS, MAX_CARRIED_OVER, MUTATED_CENTRES, SUCCESS_CHANCE_POWER};
use crate::surrogate::CompileCost;

#[derive(Default)]
pub(super) struct Rating {
    /// The member's most promising untried configurations, best first.
    pub leaders: Vec<Config>,
    /// See [`MemberForecast::gain`](super::MemberForecast::gain).
    pub gain: f32,
}

/// A member that is to be rated.
pub(super) struct Subject<'a> {
    pub member: usize,
    pub space: &'a Space,
    pub taken: &'a ConfigSet,
    /// Its last rating's.
    pub leaders: &'a [Config],
}

/// Rates the members that one local model serves.
pub(super) struct Rater<'a> {
    pub table: &'a FamilyTable,
    pub model: LocalModel<'a>,
    pub compile_cost: CompileCost<'a>,
    /// Configurations that are fast on the nearest members, in the joint space and the nearest first.
    pub strong: Vec<Config>,
    /// What all of each member's time is worth. Empty before the first forecasts.
    pub stakes: &'a [f64],
}

impl Rater<'_> {
    /// With `is_thorough`, it looks at a whole pool of candidates and counts what the other members would learn.
    /// Otherwise it looks only at those that are known to be promising.
    pub(super) fn rate(&self, subject: &Subject<'_>, is_thorough: bool, rng: &mut ChaCha8Rng) -> Rating {
        let (member, others) = (subject.member, self.draw_others(subject.member, rng));
        let mut pool = CandidatePool::new(subject.space, subject.taken, rng);
        let is_listed = subject.space.listed_len().is_some_and(|length| length <= MAX_CARRIED_OVER);
        let own = |config: &Config| self.table.to_own(member, config);
        if is_listed {
            subject.space.iter().for_each(|config| pool.add(&config));
        } else {
            subject.leaders.iter().cloned().chain(self.strong.iter().map(own)).for_each(|config| pool.add(&config));
            if is_thorough {
                let fastest = self.table.rows[member].fastest().take(MUTATED_CENTRES / 2);
                let centres: Vec<Config> = fastest.chain(&self.strong).take(MUTATED_CENTRES).map(own).collect();
                pool.add_random(RANDOM_DRAWS);
                add_local_moves(&mut pool, &centres.iter().collect::<Vec<_>>(), MUTANT_DRAWS);
            }
        }
        let mut fresh = pool.drain();
        if !is_thorough {
            fresh.truncate(MAX_CARRIED_OVER);
        }
        let winner = self.table.rows[member].fastest().next().cloned();
        let first = winner.is_none().then(|| self.take_safest(member, &mut fresh)).flatten();
        let Some(baseline) = winner.or_else(|| Some(self.table.to_joint(member, first.as_ref()?))) else {
            return Rating::default();
        };
        let mut ranked = self.rank(member, &baseline, Vec::new(), fresh, &[]);
        if is_thorough && !is_listed {
            let leaders: Vec<&Config> = ranked.iter().take(MUTATED_CENTRES).map(|(_, config)| config).collect();
            add_local_moves(&mut pool, &leaders, CLIMBING_DRAWS);
            ranked = self.rank(member, &baseline, ranked, pool.drain(), &[]);
        }
        if is_thorough && !others.is_empty() {
            let shortlist = ranked.into_iter().map(|(_, config)| config).collect();
            ranked = self.rank(member, &baseline, Vec::new(), shortlist, &others);
        }
        Rating {
            gain: ranked.first().map_or(0.0, |(gain, _)| *gain),
            leaders: first.into_iter().chain(ranked.into_iter().map(|(_, config)| config)).take(MAX_LEADERS).collect(),
        }
    }

    fn joint(&self, member: usize, configs: &[Config]) -> Vec<Config> {
        configs.iter().map(|config| self.table.to_joint(member, config)).collect()
    }

    /// Removes the candidate for a member's first valid result. That may be its only one, so it explores nothing.
    fn take_safest(&self, member: usize, candidates: &mut Vec<Config>) -> Option<Config> {
        let predictions = self.model.means(self.table.shape(member), &self.joint(member, candidates));
        let worth =
            |place: &usize| predictions[*place].score + FIRST_TRIAL_CAUTION * predictions[*place].success_chance.ln();
        let place = (0..candidates.len()).max_by(|a, b| worth(a).total_cmp(&worth(b)))?;
        Some(candidates.swap_remove(place))
    }

    /// A few other members, drawn by their stakes, to stand for them all.
    fn draw_others(&self, member: usize, rng: &mut ChaCha8Rng) -> Vec<usize> {
        let stakes = self.stakes.iter().enumerate().map(|(other, &stake)| if other == member { 0.0 } else { stake });
        let draw = WeightedIndex::new(stakes).ok().filter(|_| self.stakes.get(member) > Some(&0.0));
        draw.map(|draw| (0..SAMPLED_OTHERS).map(|_| rng.sample(&draw)).collect()).unwrap_or_default()
    }

    /// Rates the `fresh` candidates and merges them into `ranked`: pairs of value and configuration, best first.
    fn rank(
        &self,
        member: usize,
        baseline: &Config,
        mut ranked: Vec<(f32, Config)>,
        fresh: Vec<Config>,
        others: &[usize],
    ) -> Vec<(f32, Config)> {
        let joint = self.joint(member, &fresh);
        // The limit keeps the value finite, however absurd the weights.
        let rest = || (self.stakes.iter().sum::<f64>() / self.stakes[member] - 1.0).min(1e15) as f32;
        let reach = if others.is_empty() { 0.0 } else { KNOWLEDGE_SHARE * rest() };
        let value = |(prediction, config): (Prediction, &Config)| {
            prediction.success_chance.powf(SUCCESS_CHANCE_POWER)
                * (prediction.improvement + reach * prediction.knowledge)
                * self.compile_cost.discount(config)
        };
        ranked
            .extend(self.model.compare(member, baseline, &joint, others).into_iter().zip(&joint).map(value).zip(fresh));
        ranked.sort_by(|left, right| right.0.total_cmp(&left.0));
        ranked.truncate(MAX_CARRIED_OVER);
        ranked
    }
}
