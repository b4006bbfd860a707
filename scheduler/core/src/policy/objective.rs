//! What a campaign minimises, and each task's share of it.
//!
//! A model's latency is `Lₘ = Σᵢ wₘᵢ · bᵢ`, over its tasks that have a valid result. The campaign's `objective` makes
//! one number of the latencies. Each kind weighs a model's milliseconds by `1 / Nₘ`:
//!
//! | `objective` | Minimises | `Nₘ` |
//! | --- | --- | --- |
//! | `sum` | `Σₘ Lₘ` | 1 |
//! | `geomean` | The geometric mean of the `Lₘ` | `Lₘ` |
//! | `targets` | `Σₘ Lₘ / Nₘ` | The model's target, or `Lₘ` if it has none |
//!
//! ```text
//! shareᵢ ∝ bᵢ · Σₘ wₘᵢ / Nₘ      over the models that have not met their targets; the shares add up to 1
//! ```
//!
//! So cutting `bᵢ` by a small fraction `g` cuts the objective by about the fraction `shareᵢ · g`. With one model, a
//! task of 2 ms that is called 3 times, beside one of 4 ms that is called once, has a share of 6 / 10.

use std::collections::BTreeMap;

use tunefleet_common::spec::Objective;

use super::noise;
use crate::bounds::saturated;
use crate::state::{Campaign, PerTask, Task};

#[derive(Clone, Debug)]
pub(crate) struct ModelLatency {
    /// The sum of weight × best time, over the model's tasks that have a valid result.
    pub(crate) latency_ms: f64,
    /// Whether all of the model's tasks have a valid result.
    pub(crate) complete: bool,
    pub(crate) target_ms: Option<f64>,
}

impl ModelLatency {
    /// `Nₘ`: what the model's latency is divided by, to weigh it against other models'.
    fn normaliser_ms(&self, kind: Objective) -> f64 {
        match kind {
            Objective::Sum => 1.0,
            Objective::Geomean => self.latency_ms,
            Objective::Targets => self.target_ms.unwrap_or(self.latency_ms),
        }
    }

    pub(crate) fn target_met(&self) -> bool {
        self.complete && self.target_ms.is_some_and(|target_ms| self.latency_ms <= target_ms)
    }
}

/// The objective and each task's part in it. Recording a fact that changes a best time or the spec recomputes it.
#[derive(Clone, Debug, Default)]
pub(crate) struct ObjectiveSummary {
    pub(crate) models: BTreeMap<String, ModelLatency>,
    /// The number that the campaign minimises.
    pub(crate) value: f64,
    /// The fraction by which noise alone may move the objective.
    pub(crate) noise: f64,
    /// Each task's fraction of the latency that is still to be cut, from 0 to 1. It is 0 until the task has a valid
    /// result.
    pub(crate) shares: PerTask<f64>,
    /// Whether each task has met its own target, or every model that calls it has met the model's.
    pub(crate) on_target: PerTask<bool>,
}

impl ObjectiveSummary {
    pub(crate) fn of(campaign: &Campaign) -> Self {
        let (kind, models) = (campaign.spec.policy.objective, model_latencies(campaign));
        let mut summary = Self {
            value: saturated(objective(kind, &models)),
            shares: PerTask::new(&campaign.tasks),
            on_target: PerTask::new(&campaign.tasks),
            noise: 0.0,
            models,
        };
        for index in campaign.current_indices() {
            let task = &campaign.tasks[index];
            let Some(best_ms) = task.best_ms() else { continue };
            let objective_weight = summary.objective_weight(task, kind);
            summary.shares[index] = saturated(objective_weight * best_ms);
            summary.on_target[index] =
                objective_weight == 0.0 || task.spec.target_ms.is_some_and(|target_ms| best_ms <= target_ms);
        }
        let total = saturated(campaign.all_indices().map(|index| summary.shares[index]).sum());
        for (share, task) in summary.shares.values_mut().zip(&campaign.tasks) {
            if let Some(best) = task.best.filter(|_| total > 0.0) {
                *share /= total;
                summary.noise += *share * noise::between(task, best.timing, best.timing);
            }
        }
        summary
    }

    /// What a millisecond of the task adds to the objective, through the models that have not met a target.
    pub(crate) fn objective_weight(&self, task: &Task, kind: Objective) -> f64 {
        let through = |(name, weight): (&String, &f64)| {
            self.models.get(name).filter(|model| !model.target_met()).map(|model| weight / model.normaliser_ms(kind))
        };
        task.spec.weights.iter().filter_map(through).sum()
    }
}

fn objective(kind: Objective, models: &BTreeMap<String, ModelLatency>) -> f64 {
    let known = || models.values().filter(|model| model.latency_ms > 0.0);
    match kind {
        Objective::Geomean => {
            (known().map(|model| model.latency_ms.ln()).sum::<f64>() / known().count().max(1) as f64).exp()
        }
        Objective::Sum | Objective::Targets => known().map(|model| model.latency_ms / model.normaliser_ms(kind)).sum(),
    }
}

fn model_latencies(campaign: &Campaign) -> BTreeMap<String, ModelLatency> {
    let mut models = BTreeMap::new();
    for (name, model) in &campaign.spec.models {
        models.insert(name.clone(), ModelLatency { latency_ms: 0.0, complete: true, target_ms: model.target_ms });
    }
    for task in campaign.current_tasks() {
        for (name, weight) in &task.spec.weights {
            if let Some(model) = models.get_mut(name) {
                model.latency_ms = saturated(model.latency_ms + weight * task.best_ms().unwrap_or(0.0));
                model.complete &= task.best.is_some();
            }
        }
    }
    models
}
