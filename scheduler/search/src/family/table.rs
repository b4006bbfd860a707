//! A family's results, in one space that has every member's parameter values.

use std::collections::BTreeSet;
use std::sync::Arc;

use tunefleet_common::spec::SpaceSpec;
use tunefleet_common::value::{Config, Parameter, Value, Values};

use super::constants::{
    MEMBER_WEIGHT, MIN_SPEED, ORIGIN_WEIGHT, TIME_NOISE_VARIANCE, TIME_POWER, TIME_SPAN_DOUBLINGS, TIME_WEIGHT,
    UNSIZED_MEMBER_WEIGHT,
};
use super::context::ContextEncoding;
use super::padding::Padding;
use crate::auto::ConfigMapping;
use crate::constants::MAX_OBSERVATIONS;
use crate::observation::Observation;
use crate::surrogate::{Coefficient, Encoding, Regression};

/// One task that a family's model learns from.
#[derive(Clone, Debug)]
pub struct Member {
    pub sizes: Values,
    pub space: Arc<SpaceSpec>,
    /// Where it was measured: one number for each campaign and device class. The model learns how much that matters.
    pub origin: u32,
}

/// A result, with its configuration in the joint space.
#[derive(Clone)]
pub(crate) struct Scored {
    pub config: Config,
    /// 0 for the member's fastest, and less for slower ones. `None` for a failure.
    pub score: Option<f32>,
}

pub(crate) struct Row {
    pub member: Member,
    /// To the joint space and from it. `None` where the member's parameters are the joint ones.
    mappings: Option<(ConfigMapping, ConfigMapping)>,
    /// Its place, its origin and its sizes' features.
    pub context: Vec<f32>,
    /// In the order in which a model that has no room for all should take them. The fastest is first.
    pub results: Vec<Scored>,
    pub best_ms: Option<f64>,
    /// Its trials that are under way, in the joint space.
    pub open: Vec<Config>,
}

impl Row {
    /// Its configurations that ran, the fastest first.
    pub(crate) fn fastest(&self) -> impl Iterator<Item = &Config> {
        self.results.iter().step_by(2).filter(|result| result.score.is_some()).map(|result| &result.config)
    }

    /// How many of its results say which configurations are faster, or fail. A lone time does not.
    pub(super) fn informative_results(&self) -> usize {
        if self.results.len() == 1 && self.best_ms.is_some() { 0 } else { self.results.len() }
    }
}

pub(crate) struct FamilyTable {
    /// The joint space.
    pub parameters: Vec<Parameter>,
    pub encoding: Encoding,
    pub contexts: ContextEncoding,
    pub(super) padding: Padding,
    pub rows: Vec<Row>,
    /// How many of the rows are members rather than guides.
    own: usize,
    /// The first time that was told.
    first_ms: Option<f64>,
    informative_results: usize,
}

impl FamilyTable {
    /// The `guides` follow the `members`, and add nothing to the joint space.
    pub(crate) fn new(mut members: Vec<Member>, guides: Vec<Member>) -> Self {
        let (parameters, own) = (joint_parameters(members.iter()), members.len());
        members.extend(guides);
        let contexts = ContextEncoding::new(&members.iter().map(|member| &member.sizes).collect::<Vec<_>>());
        let (encoding, padding) = (Encoding::new(&parameters), Padding::new(&contexts.axes, &parameters));
        let mut table = Self {
            encoding,
            parameters,
            contexts,
            padding,
            rows: Vec::new(),
            own,
            first_ms: None,
            informative_results: 0,
        };
        for (place, member) in members.into_iter().enumerate() {
            let (own, joint) = (&member.space.parameters, &table.parameters);
            let mappings = (own != joint).then(|| (ConfigMapping::new(own, joint), ConfigMapping::new(joint, own)));
            let context = table.context_of(place, member.origin, &member.sizes);
            table.rows.push(Row { member, mappings, context, results: Vec::new(), best_ms: None, open: Vec::new() });
        }
        table
    }

    pub(crate) fn context_of(&self, place: usize, origin: u32, sizes: &Values) -> Vec<f32> {
        let mut context = vec![place as f32, origin as f32];
        if self.contexts.axes.is_empty() {
            context.push(0.5);
        }
        self.contexts.encode(sizes, &mut context);
        context
    }

    /// The prior median of each context feature's ARD weight.
    pub(crate) fn default_context_weights(&self) -> Vec<f32> {
        if self.contexts.axes.is_empty() {
            return vec![UNSIZED_MEMBER_WEIGHT, ORIGIN_WEIGHT, TIME_WEIGHT];
        }
        [MEMBER_WEIGHT, ORIGIN_WEIGHT].into_iter().chain(self.contexts.default_weights()).collect()
    }

    /// A member's configuration in the joint space. A parameter that the member lacks takes its middle value.
    pub(crate) fn to_joint(&self, member: usize, config: &Config) -> Config {
        self.rows[member]
            .mappings
            .as_ref()
            .map_or_else(|| config.clone(), |(to, _)| mapped(to, config, &self.parameters))
    }

    /// The member's nearest configuration to a joint one. Its constraints may not allow it.
    pub(crate) fn to_own(&self, member: usize, config: &Config) -> Config {
        let Row { member, mappings, .. } = &self.rows[member];
        mappings.as_ref().map_or_else(|| config.clone(), |(_, from)| mapped(from, config, &member.space.parameters))
    }

    /// Replaces a member's results, which come in the order measured.
    pub(crate) fn set_results(&mut self, member: usize, results: &[Observation]) {
        let parameters = &self.rows[member].member.space.parameters;
        let results: Vec<&Observation> = results.iter().filter(|result| result.config.fits(parameters)).collect();
        let time_ms = |place: usize| results[place].time_ms.filter(|&ms| ms > 0.0 && ms.is_finite());
        let mut fastest: Vec<usize> = (0..results.len()).filter(|&place| time_ms(place).is_some()).collect();
        fastest.sort_by(|&a, &b| time_ms(a).partial_cmp(&time_ms(b)).expect("the times are finite"));
        let best_ms = fastest.first().and_then(|&place| time_ms(place));

        // The fastest show where to look, and the latest what has just been ruled out.
        let (mut fastest, mut latest) = (fastest.into_iter(), (0..results.len()).rev());
        let (mut is_taken, mut scored) = (vec![false; results.len()], Vec::new());
        while scored.len() < results.len().min(MAX_OBSERVATIONS) {
            let by_time = if scored.len() % 2 == 0 { fastest.find(|&place| !is_taken[place]) } else { None };
            let Some(place) = by_time.or_else(|| latest.find(|&place| !is_taken[place])) else { break };
            is_taken[place] = true;
            let score = time_ms(place).zip(best_ms).map(|(ms, best_ms)| score_of_speed((best_ms / ms) as f32));
            scored.push(Scored { config: self.to_joint(member, &results[place].config), score });
        }
        let row = &mut self.rows[member];
        self.informative_results -= row.informative_results();
        (row.results, row.best_ms) = (scored, best_ms);
        self.informative_results += row.informative_results();
        if let Some(best_ms) = best_ms.filter(|_| self.contexts.axes.is_empty()) {
            // With no sizes to go by, a member's time is the only sign of how large its problem is.
            let doublings = (best_ms / *self.first_ms.get_or_insert(best_ms)).log2() as f32;
            row.context[2] = 0.5 + doublings.clamp(-64.0, 64.0) / TIME_SPAN_DOUBLINGS;
        }
    }

    pub(crate) fn informative_results(&self) -> usize {
        self.informative_results
    }

    /// Each member's best time or, where it has none, a power law of its sizes that is fitted to the others'.
    pub(super) fn times_ms(&self) -> Vec<f64> {
        let members = &self.rows[..self.own];
        let inputs = |row: &Row| {
            let mut inputs = vec![1.0];
            self.contexts.encode_linear(&row.member.sizes, &mut inputs);
            inputs
        };
        let fit = |first: &Row| {
            let mut prior = vec![TIME_POWER; inputs(first).len()];
            prior[0] = Coefficient { mean: 0.0, deviation: 100.0 };
            let known: Vec<f32> = members.iter().filter(|row| row.best_ms.is_some()).flat_map(inputs).collect();
            let doublings: Vec<f32> = members.iter().filter_map(|row| Some(row.best_ms?.log2() as f32)).collect();
            Regression::linear(&prior, &known, &doublings, TIME_NOISE_VARIANCE)
        };
        let mut law = None;
        let mut estimate = |row: &Row| f64::from(law.get_or_insert_with(|| fit(row)).mean(&inputs(row))).exp2();
        members.iter().map(|row| row.best_ms.unwrap_or_else(|| estimate(row))).collect()
    }

    /// Of the members that pass `test`, the one nearest to the mean of their sizes.
    pub(super) fn most_typical(&self, weights: &[f32], test: impl Fn(usize) -> bool) -> Option<usize> {
        let members = &self.rows[..self.own];
        let mean = |feature: usize| members.iter().map(|row| row.context[feature]).sum::<f32>() / members.len() as f32;
        // No member has the place -1, so none is favoured for its place.
        let centre: Vec<f32> = std::iter::once(-1.0).chain((1..weights.len()).map(mean)).collect();
        self.nearest(&centre, weights, 1, |member| member < self.own && test(member)).pop()
    }

    /// The members that pass `test`, nearest first by the ARD `weights` of the context features; at most `count`.
    pub(crate) fn nearest(
        &self,
        context: &[f32],
        weights: &[f32],
        count: usize,
        test: impl Fn(usize) -> bool,
    ) -> Vec<usize> {
        if count == 0 {
            return Vec::new();
        }
        let distance = |member: usize| -> f32 {
            let gaps = self.rows[member].context.iter().zip(context).map(|(a, b)| (a - b).powi(2).min(1.0));
            gaps.zip(weights).map(|(gap, weight)| gap * weight).sum()
        };
        let mut found: Vec<(f32, usize)> =
            (0..self.rows.len()).filter(|&member| test(member)).map(|member| (distance(member), member)).collect();
        let order = |a: &(f32, usize), b: &(f32, usize)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1));
        if found.len() > count {
            found.select_nth_unstable_by(count, order);
            found.truncate(count);
        }
        found.sort_unstable_by(order);
        found.into_iter().map(|(_, member)| member).collect()
    }
}

/// The score of a result whose speed is `best time / time`: a Box-Cox transform with the power 2. Near the best, a
/// difference in score is the fraction of the time that is saved. Slow results lie close together, so that they do not
/// drown the few per cent that matter.
fn score_of_speed(speed: f32) -> f32 {
    (speed.max(MIN_SPEED).powi(2) - 1.0) / 2.0
}

/// The inverse of [`score_of_speed`], for any score.
pub(crate) fn speed_of_score(score: f32) -> f32 {
    (1.0 + 2.0 * score).clamp(MIN_SPEED.powi(2), 1.0).sqrt()
}

fn mapped(mapping: &ConfigMapping, config: &Config, destination: &[Parameter]) -> Config {
    let mut mapped = destination.iter().map(|parameter| parameter.values.len() as u32 / 2).collect();
    mapping.apply(config, &mut mapped);
    mapped
}

/// Every parameter that any member has, with every value that any member gives it.
fn joint_parameters<'a>(members: impl Iterator<Item = &'a Member>) -> Vec<Parameter> {
    let (mut joint, mut seen) = (Vec::<Parameter>::new(), BTreeSet::new());
    let mut last: &[Parameter] = &[];
    for own in members.map(|member| member.space.parameters.as_slice()) {
        if std::mem::replace(&mut last, own) == own {
            continue;
        }
        for Parameter { name, values } in own {
            let place = joint.iter().position(|known| known.name == *name).unwrap_or_else(|| {
                joint.push(Parameter { name: name.clone(), values: Vec::new() });
                joint.len() - 1
            });
            let is_new = |value: &&Value| seen.insert((place, format!("{value:?}")));
            joint[place].values.extend(values.iter().filter(is_new).cloned());
        }
    }
    let number = |value: &Value| value.as_f64().unwrap_or(f64::INFINITY);
    joint.iter_mut().for_each(|parameter| parameter.values.sort_by(|a, b| number(a).total_cmp(&number(b))));
    joint
}
