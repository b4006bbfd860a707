//! One search for a family: the tasks that are one kernel at several sizes, called its members.
//!
//! One Gaussian process models the score of configuration `x` on member `s`. Its kernel is the product of one task's
//! kernel on `x` and a like kernel on the members' sizes ([`context`]), so a result says most about similar
//! configurations on similar shapes. Each member has a free offset, so only differences within a member are learned, and
//! no two members' times are compared.
//!
//! A trial's value has two parts ([`rating`]):
//!
//! ```text
//! value(s, x) = p(x)² · (EI(s, x) + KNOWLEDGE_SHARE · Σₜ stakeₜ / stakeₛ · KG(t | s, x))       over the others, t ≠ s
//! ```
//!
//! `EI` is the expected improvement over the member's own best. `KG` is a knowledge gradient: how much better a choice
//! member `t` could make, knowing this result. It makes the family explore on a few members before the rest copy them.
//!
//! The cost of a trial does not grow with the family. The process is conditioned only on the results of the nearest
//! members ([`model`]), and after each result only a few members are rated again: see [`FamilySearch::forecasts`].

mod constants;
pub(crate) mod context;
pub(crate) mod model;
mod padding;
mod rating;
pub(crate) mod table;

use std::collections::BTreeSet;
use std::sync::Arc;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tunefleet_common::space::{Space, SpaceError};
use tunefleet_common::value::Config;

use self::constants::{MIN_RESULTS, RATED_NEIGHBOURS, STRONG_NEIGHBOURS, STRONG_PER_NEIGHBOUR, TOP_CHECKS};
use self::model::{FamilyKernel, LocalModel};
use self::rating::{Rater, Rating, Subject};
use self::table::FamilyTable;
pub use self::table::Member;
use crate::auto::{CandidatePool, pick_initial};
use crate::config_set::ConfigSet;
use crate::observation::{Compilation, Observation};
use crate::search::Proposal;
use crate::surrogate::CompileCost;
use crate::walk::SpaceWalk;

/// All that is known of one member.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MemberHistory {
    /// In the order measured.
    pub results: Vec<Observation>,
    /// One for each trial, in the order measured. A trial whose compilation was cut off has one of these, and no result.
    pub compilations: Vec<Compilation>,
    /// Its trials that are under way.
    pub open: Vec<Config>,
}

/// What one more trial is expected to do for a member.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MemberForecast {
    pub member: usize,
    /// The time that the trial is expected to save, on this member and through what the others learn, as a fraction of
    /// this member's. For a member with no valid result, it is that of the trial after its first.
    /// `None` until the family has a model.
    pub gain: Option<f64>,
    /// The gain in the units of the weights, by which the untried members should be ordered. Their times are estimated
    /// from their sizes.
    pub worth: f64,
}

#[derive(Default)]
struct MemberState {
    space: Option<Arc<Space>>,
    history: MemberHistory,
    /// Its configurations that are measured or open.
    taken: ConfigSet,
    rating: Rating,
    /// The family's `version` when it was last rated at all, and when thoroughly.
    rated_at: Option<u64>,
    searched_at: Option<u64>,
}

/// The search of a family under `search = "auto"`. To resume one, open it again and update each member.
pub struct FamilySearch {
    table: FamilyTable,
    kernel: FamilyKernel,
    states: Vec<MemberState>,
    /// The compile times, with their configurations in the joint space.
    compilations: Vec<(Config, f32)>,
    rng: ChaCha8Rng,
    /// Counts the changes to the results and the open trials.
    version: u64,
    /// The members that have new results since the last forecasts.
    changed: BTreeSet<usize>,
    /// Each member's weight times its time, at the last forecasts.
    stakes: Vec<f64>,
}

impl FamilySearch {
    /// The `members` are numbered in order. The `guides` are related tasks from elsewhere, which get no trials.
    pub fn new(members: Vec<Member>, guides: Vec<(Member, Vec<Observation>)>, seed: u64) -> Self {
        let (count, (guides, results)): (usize, (Vec<_>, Vec<_>)) = (members.len(), guides.into_iter().unzip());
        let mut table = FamilyTable::new(members, guides);
        (count..).zip(results).for_each(|(guide, results)| table.set_results(guide, &results));
        Self {
            kernel: FamilyKernel::new(&table),
            states: (0..count).map(|_| MemberState::default()).collect(),
            table,
            compilations: Vec::new(),
            rng: ChaCha8Rng::seed_from_u64(seed),
            version: 0,
            changed: BTreeSet::new(),
            stakes: Vec::new(),
        }
    }

    /// Replaces all that is known of a member, so a result may also change or go.
    pub fn update(&mut self, member: usize, history: MemberHistory) {
        let (state, table) = (&mut self.states[member], &mut self.table);
        if state.history == history {
            return;
        }
        if state.history.results != history.results {
            table.set_results(member, &history.results);
            self.changed.insert(member);
        }
        let joint = |config: &Config| {
            config.fits(&table.rows[member].member.space.parameters).then(|| table.to_joint(member, config))
        };
        let unseen = history.compilations.iter().skip(state.history.compilations.len());
        self.compilations.extend(unseen.filter_map(|one| joint(&one.config).zip(one.telling_seconds())));
        table.rows[member].open = history.open.iter().filter_map(joint).collect();
        state.taken = ConfigSet::default();
        state.taken.extend(history.results.iter().map(|result| &result.config).chain(&history.open));
        state.taken.extend(history.compilations.iter().map(|compilation| &compilation.config));
        state.history = history;
        self.version += 1;
    }

    /// Proposes a member's next configurations, which count as open from now on. The proposal has no expected gain.
    pub fn propose(&mut self, member: usize, count: usize) -> Result<Proposal, SpaceError> {
        let (space, mut proposal) = (self.space(member)?, Proposal::default());
        while proposal.configs.len() < count
            && let Some(pick) = self.pick(member, &space)
        {
            let joint = self.table.to_joint(member, &pick);
            self.table.rows[member].open.push(joint);
            self.states[member].taken.insert(&pick);
            self.states[member].history.open.push(pick.clone());
            self.version += 1;
            proposal.configs.push(pick);
        }
        let mut walk = SpaceWalk::random(space, self.rng.random());
        walk.taken = std::mem::take(&mut self.states[member].taken);
        let proposal = walk.complete(proposal, count);
        self.states[member].taken = walk.taken;
        Ok(proposal)
    }

    /// Rates some members again, and returns their forecasts: those with new results and their neighbours, the one
    /// that has waited longest and its neighbours, and the one whose trial now seems worth the most.
    ///
    /// `weights` says what a millisecond of each member is worth, and is 0 for one that takes no trials from this search.
    pub fn forecasts(&mut self, weights: &[f64]) -> Vec<MemberForecast> {
        if !self.has_model() {
            let member = self.table.most_typical(self.kernel.context_weights(), |member| weights[member] > 0.0);
            return member.map(|member| MemberForecast { member, gain: None, worth: 1.0 }).into_iter().collect();
        }
        let times_ms = self.table.times_ms();
        self.stakes = weights
            .iter()
            .zip(&times_ms)
            .map(|(weight, ms)| Some(weight * ms).filter(|stake| stake.is_finite()).unwrap_or(0.0))
            .collect();
        let competing: Vec<usize> = (0..self.stakes.len()).filter(|&member| self.stakes[member] > 0.0).collect();
        let (version, mut rated) = (Some(self.version), BTreeSet::new());
        let stalest = competing.iter().copied().min_by_key(|&member| self.states[member].rated_at);
        let changed = std::mem::take(&mut self.changed).into_iter().map(|member| (member, true));
        for (member, is_thorough) in changed.chain(stalest.map(|member| (member, false))) {
            if self.states[member].rated_at != version {
                rated.extend(self.rate(member, is_thorough, RATED_NEIGHBOURS));
            }
        }
        // An old forecast tends to be too high, since results remove uncertainty. So the top one is checked.
        for _ in 0..TOP_CHECKS {
            let value = |member: &usize| self.stakes[*member] * f64::from(self.states[*member].rating.gain);
            let top = competing.iter().copied().max_by(|a, b| value(a).total_cmp(&value(b)));
            let Some(top) = top.filter(|&top| self.states[top].searched_at != version) else { break };
            rated.extend(self.rate(top, true, 0));
        }
        let forecast = |member: usize| {
            let gain = f64::from(self.states[member].rating.gain);
            MemberForecast { member, gain: Some(gain), worth: gain * self.stakes[member] }
        };
        rated.into_iter().map(forecast).collect()
    }

    fn has_model(&self) -> bool {
        self.table.informative_results() >= MIN_RESULTS
    }

    fn space(&mut self, member: usize) -> Result<Arc<Space>, SpaceError> {
        let Member { sizes, space, .. } = &self.table.rows[member].member;
        let built = match self.states[member].space.take() {
            Some(built) => built,
            None => Arc::new(Space::build_unlisted(space, sizes)?),
        };
        Ok(Arc::clone(self.states[member].space.insert(built)))
    }

    fn pick(&mut self, member: usize, space: &Space) -> Option<Config> {
        if self.has_model() {
            if self.states[member].searched_at != Some(self.version) {
                self.rate(member, true, 0);
            }
            return self.states[member].rating.leaders.first().cloned();
        }
        let row = &self.table.rows[member];
        let known: Vec<_> = row.results.iter().map(|result| (&result.config, result.score.is_none())).collect();
        let mut pool = CandidatePool::new(space, &self.states[member].taken, &mut self.rng);
        pick_initial(&mut pool, &self.table.encoding, &known, &row.open, |config| self.table.to_joint(member, config))
    }

    /// Rates `member`, and then quickly its nearest `neighbours` whose ratings are out of date. Returns them all.
    fn rate(&mut self, member: usize, is_thorough: bool, neighbours: usize) -> Vec<usize> {
        self.kernel.refit(&self.table, &mut self.rng);
        let version = Some(self.version);
        let is_due = |other: usize| {
            other != member && self.stakes.get(other) > Some(&0.0) && self.states[other].rated_at != version
        };
        let mut audience =
            self.table.nearest(&self.table.rows[member].context, self.kernel.context_weights(), neighbours, is_due);
        audience.insert(0, member);
        let spaces: Vec<Option<Arc<Space>>> = audience.iter().map(|&one| self.space(one).ok()).collect();

        let (table, context) = (&self.table, &self.table.rows[member].context);
        let near = table.nearest(context, self.kernel.context_weights(), STRONG_NEIGHBOURS, |other| {
            table.rows[other].best_ms.is_some()
        });
        let strong = (0..STRONG_PER_NEIGHBOUR)
            .flat_map(|rank| near.iter().filter_map(move |&other| table.rows[other].fastest().nth(rank)));
        let mut rater = Rater {
            table,
            model: LocalModel::new(table, &self.kernel, context, &audience, |_| true),
            compile_cost: CompileCost::fit(&table.encoding, &self.compilations),
            strong: strong.cloned().collect(),
            stakes: &self.stakes,
        };
        for (&one, space) in audience.iter().zip(spaces) {
            let MemberState { taken, rating, rated_at, searched_at, .. } = &mut self.states[one];
            let is_thorough = is_thorough && one == member;
            let subject = space.as_deref().map(|space| Subject { member: one, space, taken, leaders: &rating.leaders });
            *rating = subject.map(|subject| rater.rate(&subject, is_thorough, &mut self.rng)).unwrap_or_default();
            *rated_at = version;
            if is_thorough {
                *searched_at = version;
                rater.strong.splice(0..0, rating.leaders.iter().map(|config| table.to_joint(one, config)));
            }
        }
        audience
    }
}
