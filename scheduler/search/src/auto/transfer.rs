//! Transfer learning: turns related tasks' models into predictions for this task's configurations.
//!
//! A related task with a usable model is called a source. With `n` trials, its trust is `τ = overlap · n / (n +
//! HALF_TRUST_TRIALS)`.

use tunefleet_common::value::{Config, Parameter};

use super::mapping::ConfigMapping;
use crate::constants::HALF_TRUST_TRIALS;
use crate::relative::Relative;
use crate::surrogate::{Feature, PriorSource, SourceModel, TargetTransform};

/// A task's sources, in a stable order, since the task's Gaussian process has a slope variance for each. It holds none
/// of their models, so a task that waits for trials keeps no outdated model in memory.
#[derive(Default)]
pub(super) struct SourceSet(Vec<SourceLink>);

/// How one source's space corresponds to this task's.
struct SourceLink {
    /// The source's [`Relative::key`].
    key: u64,
    to_theirs: ConfigMapping,
    to_ours: ConfigMapping,
    /// The result of [`overlap`] for the two spaces; above 0.
    overlap: f32,
}

impl SourceSet {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Keeps or adds each of `relatives` that has a model and shares a varying parameter with `ours`, and drops the
    /// other sources. Returns whether the set changed.
    pub(super) fn refresh(&mut self, relatives: &[Relative], ours: &[Parameter]) -> bool {
        let mut waiting: Vec<&Relative> =
            relatives.iter().filter(|relative| relative.source_model().is_some()).collect();
        let before = self.0.len();
        self.0.retain(|link| waiting.extract_if(.., |relative| relative.key() == link.key).count() > 0);
        let kept = self.0.len();
        for relative in waiting {
            let theirs = &relative.space.parameters;
            let overlap = overlap(ours, theirs);
            if overlap > 0.0 {
                let (to_theirs, to_ours) = (ConfigMapping::new(ours, theirs), ConfigMapping::new(theirs, ours));
                self.0.push(SourceLink { key: relative.key(), to_theirs, to_ours, overlap });
            }
        }
        kept != before || kept != self.0.len()
    }

    /// Each source's prior under `transform`. `relatives` must be those of the last [`Self::refresh`].
    pub(super) fn priors<'a>(
        &'a self,
        relatives: &'a [Relative],
        transform: TargetTransform,
    ) -> Vec<TransferPrior<'a>> {
        let source = |link: &'a SourceLink| {
            let relative = relatives.iter().find(|relative| relative.key() == link.key)?;
            let trials = relative.trials() as f32;
            let trust = link.overlap * trials / (trials + HALF_TRUST_TRIALS);
            Some(TransferPrior { link, source_model: relative.source_model()?, transform, trust })
        };
        self.0.iter().filter_map(source).collect()
    }
}

/// One source's model under one transform, mapped to this task's space.
pub(super) struct TransferPrior<'a> {
    link: &'a SourceLink,
    source_model: &'a SourceModel,
    transform: TargetTransform,
    /// See [`PriorSource::trust`].
    trust: f32,
}

impl TransferPrior<'_> {
    /// The source's fastest configurations, mapped to this task's space, where they may be invalid. A parameter that
    /// the source lacks takes its value from `base`.
    pub(super) fn fastest(&self, base: &Config) -> impl Iterator<Item = Config> {
        self.source_model.fastest.iter().map(|fast| {
            let mut ours = base.clone();
            self.link.to_ours.apply(fast, &mut ours);
            ours
        })
    }
}

impl PriorSource for TransferPrior<'_> {
    fn trust(&self) -> f32 {
        self.trust
    }

    /// A parameter that only the source has takes its value from the source's fastest configuration.
    fn predict(&self, configs: &[&Config]) -> Vec<f32> {
        let translate = |config: &&Config| {
            let mut theirs = self.source_model.fastest[0].clone();
            self.link.to_theirs.apply(config, &mut theirs);
            theirs
        };
        let theirs: Vec<Config> = configs.iter().map(translate).collect();
        self.source_model.predict(self.transform, &theirs.iter().collect::<Vec<_>>())
    }

    fn variance(&self) -> f32 {
        self.source_model.variance(self.transform)
    }

    fn weight_of(&self, feature: Feature) -> Option<f32> {
        self.source_model
            .weight_of(self.transform, feature.renumbered(|parameter| self.link.to_ours.source_of(parameter))?)
    }
}

/// The Jaccard index of the two spaces' varying parameters, by name: `{A, B}` and `{B, C}` give 1/3.
fn overlap(ours: &[Parameter], theirs: &[Parameter]) -> f32 {
    let varying = |parameters: &'_ [Parameter]| -> Vec<String> {
        parameters.iter().filter(|parameter| parameter.values.len() > 1).map(|p| p.name.clone()).collect()
    };
    let (ours, theirs) = (varying(ours), varying(theirs));
    let shared = ours.iter().filter(|name| theirs.contains(name)).count();
    shared as f32 / (ours.len() + theirs.len() - shared).max(1) as f32
}
