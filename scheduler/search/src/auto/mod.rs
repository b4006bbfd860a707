//! The default search: Bayesian optimisation. [`crate::surrogate`] has the notation and the formulas.
//!
//! A task with no related tasks starts with an [`initial`] design of [`INITIAL_TRIALS`] trials. After that,
//! each request goes through these steps:
//!
//! 1. Take the next target transform (the two alternate), and turn the measured times into scores.
//! 2. Condition a Gaussian process on those scores, with related tasks' predictions as its prior ([`transfer`]).
//! 3. Gather a few hundred candidates ([`pool`]), and rank them by expected improvement, weighted by the chance of
//!    success and the cost of compiling. Mutate the best of them, and rank again.
//! 4. Propose the best. For a batch, use the kriging believer: pretend that the pick was measured and came out at its
//!    posterior mean, then pick again. That leaves the mean as it is and shrinks the variance nearby, so the batch
//!    spreads out. Open trials are treated in the same way. The incumbent is not raised by a believed result.
//! 5. Turn the best acquisition value into the gain that the scheduler is told to expect ([`forecast`]).
//!
//! The kriging believer is also described in MOE's documentation, which credits Ginsbourger (2008):
//! <https://yelp.github.io/MOE/gpp_heuristic_expected_improvement_optimization.html>.

mod forecast;
mod initial;
mod mapping;
mod pool;
mod transfer;

use std::sync::Arc;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use tunefleet_common::space::Space;
use tunefleet_common::value::Config;

use self::forecast::Forecast;
pub(crate) use self::initial::pick_initial;
pub(crate) use self::mapping::ConfigMapping;
pub(crate) use self::pool::CandidatePool;
use self::transfer::SourceSet;
use crate::constants::{
    CLIMBING_DRAWS, INITIAL_TRIALS, MAX_CARRIED_OVER, MAX_OPEN, MUTANT_DRAWS, MUTATED_CENTRES, PICKS_PER_POOL,
    RANDOM_DRAWS, SCANNED_CENTRES, TOP_FOCUSED_ONLY_TRIALS,
};
use crate::observation::{Compilation, Observation};
use crate::relative::Relative;
use crate::search::{Ask, Proposal, Search};
use crate::surrogate::{
    CompileCost, Encoding, FittedKernel, Prior, PriorSource, Surrogate, TargetTransform, TrainingSet,
};
use crate::walk::SpaceWalk;

/// What is kept between requests for one target transform.
struct TransformState {
    transform: TargetTransform,
    /// The kernel as last fitted under this transform. `None` at first, and whenever the set of sources changes.
    fit: Option<FittedKernel>,
}

/// One task's search under `search = "auto"`.
pub(crate) struct BayesianSearch {
    space: Arc<Space>,
    encoding: Encoding,
    /// A random search. It records which configurations are taken, and fills a request when the pool has too few.
    walk: SpaceWalk,
    rng: ChaCha8Rng,
    history: Vec<Observation>,
    /// The configurations that were compiled, each with its seconds.
    compilations: Vec<(Config, f32)>,
    source_set: SourceSet,
    /// One state for each target transform. The next request uses the first.
    states: [TransformState; 2],
    forecast: Forecast,
    /// The best candidates of the last pool. They join the next, so that the pool improves over many requests.
    carried_over: Vec<Config>,
}

impl BayesianSearch {
    pub(crate) fn new(space: Arc<Space>, seed: u64) -> Self {
        Self {
            encoding: Encoding::new(space.parameters()),
            walk: SpaceWalk::random(Arc::clone(&space), seed),
            space,
            rng: ChaCha8Rng::seed_from_u64(!seed),
            history: Vec::new(),
            compilations: Vec::new(),
            source_set: SourceSet::default(),
            states: [TargetTransform::TopFocused, TargetTransform::NearLog]
                .map(|transform| TransformState { transform, fit: None }),
            forecast: Forecast::default(),
            carried_over: Vec::new(),
        }
    }

    /// Picks up to `count` configurations from one pool.
    fn pick_by_model(&mut self, open: &[Config], relatives: &[Relative], count: usize) -> Proposal {
        let state = &mut self.states[0];
        let sources = self.source_set.priors(relatives, state.transform);
        let training = TrainingSet::select(&self.history, state.transform);
        let prior_sources: Vec<&dyn PriorSource> = sources.iter().map(|source| source as _).collect();
        let (prior, seen) = Prior::new(&self.encoding, &prior_sources, &training, open);
        let mut model = Surrogate::new(
            prior,
            seen,
            &training,
            CompileCost::fit(&self.encoding, &self.compilations),
            self.history.len(),
            &mut state.fit,
        );

        let mut pool = CandidatePool::new(&self.space, &self.walk.taken, &mut self.rng);
        let fastest = training.fastest(MUTATED_CENTRES);
        // Fills in the parameters that a source lacks, when its fastest configurations become candidates.
        let base = fastest.first().copied().or(self.carried_over.first()).cloned();
        let base = base.unwrap_or_else(|| self.space.parameters().iter().map(|_| 0).collect());
        sources.iter().flat_map(|source| source.fastest(&base)).for_each(|config| pool.add(&config));
        self.carried_over.iter().for_each(|config| pool.add(config));
        pool.add_random(RANDOM_DRAWS);
        add_local_moves(&mut pool, fastest, MUTANT_DRAWS);
        let ranked = rank(&model, Vec::new(), pool.drain());
        // One step of hill climbing on the acquisition function.
        let leaders: Vec<&Config> = ranked.iter().take(MUTATED_CENTRES).map(|(_, config)| config).collect();
        add_local_moves(&mut pool, &leaders, CLIMBING_DRAWS);
        let mut acquisitions: Vec<f32>;
        (acquisitions, self.carried_over) = rank(&model, ranked, pool.drain()).into_iter().unzip();

        let expected_gain = acquisitions
            .first()
            .filter(|_| training.successes > 0)
            .map(|&acquisition| self.forecast.update(acquisition, self.history.len()));
        let mut picks: Vec<usize> = (0..acquisitions.len().min(count).min(1)).collect();
        // Kriging believer: each pick joins the model before the next is chosen.
        if count > 1 {
            let encoded = model.encode(&self.carried_over);
            while picks.len() < count.min(acquisitions.len()) {
                model.add_believed(&encoded, picks[picks.len() - 1]);
                acquisitions = model.acquisitions(&encoded, &self.carried_over);
                let left = (0..acquisitions.len()).filter(|index| !picks.contains(index));
                picks.extend(left.max_by(|&a, &b| acquisitions[a].total_cmp(&acquisitions[b])));
            }
        }
        let configs = picks.into_iter().map(|index| self.carried_over[index].clone()).collect();
        // The transforms take turns, except early in a search with related tasks.
        if sources.is_empty() || self.history.len() >= TOP_FOCUSED_ONLY_TRIALS {
            self.states.swap(0, 1);
        } else {
            self.states.sort_by_key(|state| state.transform != TargetTransform::TopFocused);
        }
        Proposal { configs, exhausted: false, expected_gain }
    }
}

/// Adds the one-parameter neighbours of the first few `centres`, and `draws` larger mutations.
pub(crate) fn add_local_moves(pool: &mut CandidatePool<'_>, centres: &[&Config], draws: usize) {
    centres.iter().take(SCANNED_CENTRES).for_each(|centre| pool.add_neighbours(centre));
    pool.add_mutants(centres, draws);
}

/// Rates the `fresh` candidates and merges them into `ranked`: pairs of acquisition value and configuration, best
/// first.
fn rank(model: &Surrogate<'_>, mut ranked: Vec<(f32, Config)>, fresh: Vec<Config>) -> Vec<(f32, Config)> {
    ranked.extend(model.acquisitions(&model.encode(&fresh), &fresh).into_iter().zip(fresh));
    ranked.sort_by(|left, right| right.0.total_cmp(&left.0));
    ranked.truncate(MAX_CARRIED_OVER);
    ranked
}

impl Search for BayesianSearch {
    fn tell(&mut self, observation: Observation) {
        self.walk.taken.insert(&observation.config);
        if observation.config.fits(self.space.parameters()) {
            self.history.push(observation);
        }
    }

    fn tell_compilation(&mut self, compilation: Compilation) {
        self.walk.taken.insert(&compilation.config);
        if let Some(seconds) =
            compilation.telling_seconds().filter(|_| compilation.config.fits(self.space.parameters()))
        {
            self.compilations.push((compilation.config, seconds));
        }
    }

    fn ask(&mut self, ask: Ask<'_>) -> Proposal {
        self.walk.taken.extend(ask.open);
        if self.source_set.refresh(ask.relatives, self.space.parameters()) {
            self.states.iter_mut().for_each(|state| state.fit = None);
        }
        let latest = |configs: &[Config]| configs.len().saturating_sub(MAX_OPEN);
        let mut open = ask.open[latest(ask.open)..].to_vec();
        open.retain(|config| config.fits(self.space.parameters()));
        let mut proposal = Proposal::default();
        loop {
            let (open_now, missing) = (&open[latest(&open)..], ask.count - proposal.configs.len());
            let part = if self.history.len() >= INITIAL_TRIALS || !self.source_set.is_empty() {
                self.pick_by_model(open_now, ask.relatives, missing.min(ask.count.div_ceil(2)).min(PICKS_PER_POOL))
            } else if missing > 0 {
                let known: Vec<_> = self.history.iter().map(|one| (&one.config, one.time_ms.is_none())).collect();
                let mut pool = CandidatePool::new(&self.space, &self.walk.taken, &mut self.rng);
                let pick = pick_initial(&mut pool, &self.encoding, &known, open_now, Config::clone);
                Proposal { configs: pick.into_iter().collect(), ..Proposal::default() }
            } else {
                Proposal::default()
            };
            proposal.expected_gain = proposal.expected_gain.or(part.expected_gain);
            self.walk.taken.extend(&part.configs);
            open.extend_from_slice(&part.configs);
            proposal.configs.extend_from_slice(&part.configs);
            if part.configs.is_empty() || proposal.configs.len() == ask.count {
                return self.walk.complete(proposal, ask.count);
            }
        }
    }
}
