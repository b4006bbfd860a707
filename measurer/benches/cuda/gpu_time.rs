//! Replays recorded launches under the product's own rules for repeats and batches, and under seven launches each.

use std::time::Duration;

use tunefleet_common::recording::Entry;
use tunefleet_common::spec::L2;
use tunefleet_measurer::{Depth, Repeats, SamplePlan, summarise};

use crate::spot_checks::SpotCheckSchedule;

const PLAIN_LAUNCHES: usize = 7;
/// The scheduler remeasures at most this many of the fastest, and the default, which here is the first trial.
const FINALISTS: usize = 4;

/// One configuration on the GPU. Each launch takes the next recorded time, and they start over when they run out.
pub(crate) struct Launches<'a> {
    recorded_ms: &'a [f64],
    count: usize,
    pub(crate) spent_ms: f64,
}

impl<'a> Launches<'a> {
    /// `None` for a configuration that failed.
    pub(crate) fn of(entry: &'a Entry) -> Option<Self> {
        let time_ms = entry.result.as_ref().ok()?;
        let recorded_ms = if entry.samples_ms.is_empty() { std::slice::from_ref(time_ms) } else { &entry.samples_ms };
        Some(Self { recorded_ms, count: 0, spent_ms: 0.0 })
    }

    fn launch(&mut self) -> f64 {
        let time_ms = self.recorded_ms[self.count % self.recorded_ms.len()];
        self.count += 1;
        self.spent_ms += time_ms;
        time_ms
    }

    /// The mean of seven.
    pub(crate) fn plain(&mut self) -> f64 {
        (0..PLAIN_LAUNCHES).map(|_| self.launch()).sum::<f64>() / PLAIN_LAUNCHES as f64
    }

    /// A trial that beats `best_ms` is audited too.
    pub(crate) fn trial(&mut self, best_ms: Option<f64>) -> f64 {
        let (plan, mut samples_ms) = self.start();
        while !Repeats::KERNEL.settles_trial(&samples_ms, best_ms) {
            samples_ms.push(self.sample(plan));
        }
        let time_ms = summarise(&samples_ms).time_ms;
        if best_ms.is_none_or(|best_ms| time_ms < best_ms) {
            self.audit(Depth::Contender, time_ms);
        }
        time_ms
    }

    /// Charges one more sample, the repeated calls, and a call on each probe. No time of theirs counts, so they leave
    /// the recorded samples to the finals as they were.
    fn audit(&mut self, depth: Depth, time_ms: f64) {
        let elapsed = |calls: u32| Duration::from_secs_f64(f64::from(calls) * time_ms / 1e3);
        let repeated = (0..).find(|&calls| !depth.wants_call(calls, elapsed(calls))).unwrap_or_default();
        let launches = SamplePlan::sample(time_ms, L2::Warm, false).launches() + repeated + probes(depth);
        self.spent_ms += f64::from(launches) * time_ms;
    }

    /// The checked launch. Gives how to sample, and that launch if it counts as a sample.
    fn start(&mut self) -> (SamplePlan, Vec<f64>) {
        let first_ms = self.launch();
        let samples_ms = Vec::from_iter(SamplePlan::first_launch_counts(first_ms).then_some(first_ms));
        (SamplePlan::sample(first_ms, L2::Warm, false), samples_ms)
    }

    /// Its warm-ups are charged too.
    fn sample(&mut self, plan: SamplePlan) -> f64 {
        let launches: Vec<f64> = (0..plan.launches()).map(|_| self.launch()).collect();
        let timed = &launches[plan.warm_ups as usize..];
        timed.iter().sum::<f64>() / timed.len() as f64
    }
}

/// The recorded kernels read only floats.
fn probes(depth: Depth) -> u32 {
    depth.probe_count() as u32
}

pub(crate) struct GpuTimeComparison {
    /// The plain method's GPU time over ours.
    pub(crate) saving: f64,
    /// How much slower our winner is than the plain method's, by the recording's own times.
    pub(crate) regret: f64,
}

pub(crate) fn compare(order: &[&Entry]) -> GpuTimeComparison {
    let (mut plain_spent_ms, mut plain_winner) = (0.0, (f64::INFINITY, f64::NAN));
    let (mut best_ms, mut trials) = (None::<f64>, Vec::new());
    let (mut spot_checks, mut checks_spent_ms) = (SpotCheckSchedule::default(), 0.0);
    for entry in order {
        let (Ok(true_ms), Some(mut plain), Some(mut ours)) = (&entry.result, Launches::of(entry), Launches::of(entry))
        else {
            continue;
        };
        let plain_ms = plain.plain();
        plain_spent_ms += plain.spent_ms;
        if plain_ms < plain_winner.0 {
            plain_winner = (plain_ms, *true_ms);
        }
        let time_ms = ours.trial(best_ms);
        best_ms = Some(best_ms.map_or(time_ms, |best| best.min(time_ms)));
        trials.push((time_ms, *true_ms, ours));
        if let Some(position) = spot_checks.take(trials.iter().map(|trial| trial.0)) {
            // It changes no figure, so it leaves the recorded samples to the finals as they were.
            let mut check = Launches { spent_ms: 0.0, ..trials[position].2 };
            check.trial(None);
            checks_spent_ms += check.spent_ms;
        }
    }
    let mut ranking: Vec<usize> = (0..trials.len()).collect();
    ranking.sort_by(|&a, &b| trials[a].0.total_cmp(&trials[b].0));
    ranking.truncate(FINALISTS);
    let finals =
        trials.iter_mut().enumerate().filter(|(at, _)| *at == 0 || ranking.contains(at)).map(|(_, trial)| trial);
    let mut finals: Vec<_> = finals.map(|(_, true_ms, ours)| (ours.start(), *true_ms, ours)).collect();
    loop {
        let samples: Vec<&[f64]> = finals.iter().map(|((_, samples_ms), ..)| samples_ms.as_slice()).collect();
        let wanted = Repeats::KERNEL.finalists_to_sample(&samples);
        if !wanted.contains(&true) {
            break;
        }
        for (((plan, samples_ms), _, ours), _) in finals.iter_mut().zip(wanted).filter(|(_, is_wanted)| *is_wanted) {
            samples_ms.push(ours.sample(*plan));
        }
    }
    let mut finals: Vec<_> =
        finals.into_iter().map(|((_, samples_ms), true_ms, ours)| (summarise(&samples_ms), true_ms, ours)).collect();
    finals.sort_by(|a, b| a.0.time_ms.total_cmp(&b.0.time_ms));
    let winner_ms = finals.first().map_or(f64::NAN, |winner| winner.1);
    let audited = finals.iter().rposition(|(timing, ..)| timing.may_tie_with(finals[0].0)).map_or(0, |last| last + 1);
    finals[..audited].iter_mut().for_each(|(timing, _, ours)| ours.audit(Depth::Finalist, timing.time_ms));
    // The default is the reference, and runs once on each probe.
    let reference_ms = trials.first().map_or(0.0, |default| default.1) * f64::from(probes(Depth::Finalist));
    let spent_ms = checks_spent_ms + reference_ms + trials.iter().map(|(.., ours)| ours.spent_ms).sum::<f64>();
    GpuTimeComparison { saving: plain_spent_ms / spent_ms, regret: winner_ms / plain_winner.1 - 1.0 }
}
