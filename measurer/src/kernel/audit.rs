//! The deeper checks, which only contenders get: what their timed calls did, many more calls, and further inputs.
//!
//! A tuner selects for the bugs that make a kernel fast, and one call on one input does not find them all.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tunefleet_common::outcome::{Failure, MAX_WARNINGS, Outcome};

use super::verifier::ProbeStatus;
use super::{CheckSpec, Configuration, Probe, Step};
use crate::halt::Halt;
use crate::lock;
use crate::stop::{Stop, duration};

/// A probe on which less of the output than this is finite says too little, so signs are then tried buffer by buffer.
const MIN_COVERAGE: f64 = 0.25;
/// How many perturbations of a probe the reference runs on, before a mismatch on that probe counts.
const PERTURBATIONS: u8 = 3;
/// The reference may hang on a probe, so it gets this many times what the task's own inputs took it, and at least
/// [`MIN_PROBE_LIMIT`], rather than the task's whole timeout.
const PROBE_LIMIT_FACTOR: u32 = 20;
const MIN_PROBE_LIMIT: Duration = Duration::from_secs(2);

/// How much an audit may cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Depth {
    /// For a trial that is about to become its task's best.
    Contender,
    /// For a finalist that may win.
    Finalist,
}

impl Depth {
    /// Whether another call is to be checked, after `calls` of them have taken `elapsed`.
    ///
    /// A race that shows in one call of eight escapes 32 calls once in 70 times, and 56 calls once in 1,800.
    pub fn wants_call(self, calls: u32, elapsed: Duration) -> bool {
        let (min_calls, max_calls, enough) = match self {
            Self::Contender => (1, 8, Duration::from_millis(5)),
            Self::Finalist => (32, 56, Duration::from_secs(1)),
        };
        calls < min_calls || (calls < max_calls && elapsed < enough)
    }

    /// How many probes a kernel that reads only floats gets.
    pub fn probe_count(self) -> usize {
        1 + self.float_probes().len()
    }

    /// The probes with negative numbers in all floats. A second with both signs is for an output of few elements, where
    /// an error can be small by chance.
    fn float_probes(self) -> &'static [Probe] {
        match self {
            Self::Contender => &[Probe::SignedFloats(0)],
            Self::Finalist => &[Probe::SignedFloats(0), Probe::SignedFloats(1), Probe::NegativeFloats],
        }
    }
}

/// What an audit needs of a backend. The candidate stays loaded throughout, so that its static variables last.
pub(crate) trait Auditable {
    /// Poisons the outputs, takes a sample as for timing, and checks all of the memory.
    fn check_timed_calls(&mut self, stop: &Stop) -> Result<(), Halt>;

    /// Poisons the outputs, calls the candidate once, and checks the outputs.
    fn check_one_call(&mut self, stop: &Stop) -> Result<(), Halt>;

    /// Runs [`super::Verifier::step`] within `limit`, and restores the task's own inputs.
    fn step(&mut self, step: Step, limit: Duration, stop: &Stop) -> Result<(), Halt>;

    /// `None` until the reference has run on the probe, and again if the verifier has been lost with a GPU's context.
    fn status(&mut self, probe: Probe, stop: &Stop) -> Result<Option<ProbeStatus>, Halt>;

    fn warnings(&mut self, stop: &Stop) -> Result<Vec<String>, Halt>;

    /// Why no input outside the task's ranges may be tried, if a fault of the reference's would reach other users.
    fn objection_to_faults(&self) -> Option<&'static str> {
        None
    }
}

/// What a task's audits have learnt of its reference.
#[derive(Default)]
pub(crate) struct ReferenceNotes {
    /// The probes on which it crashed, hung or went out of bounds, each with the id of its binary.
    dropped: Mutex<BTreeSet<(u64, Probe)>>,
    /// How long its call on the task's own inputs took, with its start.
    pub(crate) call_time: Mutex<Duration>,
}

struct Audit<'a> {
    target: &'a mut dyn Auditable,
    spec: CheckSpec,
    notes: &'a ReferenceNotes,
    /// The id of the reference's binary.
    reference: u64,
    /// The task's limit on one call.
    timeout: Duration,
    stop: &'a Stop,
}

/// Gives the warnings about the task's checks, if the candidate passes.
pub(crate) fn run<A, S>(
    configuration: &Configuration<A, S>,
    target: &mut dyn Auditable,
    depth: Depth,
    stop: &Stop,
) -> Result<Vec<String>, Halt> {
    target
        .check_timed_calls(stop)
        .map_err(|halt| explained(halt, "its first call was right, but not those that were timed"))?;
    let (started, mut calls) = (Instant::now(), 0);
    while depth.wants_call(calls, started.elapsed()) {
        calls += 1;
        let note = "its first call was right, but not a later one on the same input; it has a race, or keeps state";
        target.check_one_call(stop).map_err(|halt| explained(halt, note))?;
    }
    let task = &configuration.task;
    let objection = target.objection_to_faults();
    if let Some(reference) = &configuration.reference {
        let (spec, timeout) = (CheckSpec::of(&task.kernel), duration(task.kernel.timeouts.run_seconds));
        let mut audit = Audit { target, spec, notes: &task.notes, reference: reference.id, timeout, stop };
        audit.check(Probe::FreshSeeds)?;
        if objection.is_none() {
            audit.check_signs(depth)?;
        }
    }
    let mut warnings = target.warnings(stop)?;
    warnings.extend(objection.map(|why| format!("negative inputs are not tried, since {why}")));
    warnings.truncate(MAX_WARNINGS);
    Ok(warnings)
}

impl Audit<'_> {
    fn check_signs(&mut self, depth: Depth) -> Result<(), Halt> {
        let floats = self.spec.single_buffer_probes(true);
        let mut is_covered = true;
        for &probe in depth.float_probes().iter().filter(|_| !floats.is_empty()) {
            is_covered = is_covered && self.check(probe)? >= MIN_COVERAGE;
        }
        // One buffer that must be positive, such as a variance, should not keep the others from being tried.
        let floats = if is_covered || floats.len() < 2 { Vec::new() } else { floats };
        // Integers are often indices, so they are never tried together with anything else.
        floats
            .into_iter()
            .chain(self.spec.single_buffer_probes(false))
            .try_for_each(|probe| self.check(probe).map(drop))
    }

    /// Gives the probe's coverage, which is 0 if the reference failed on it.
    fn check(&mut self, probe: Probe) -> Result<f64, Halt> {
        let Some(status) = self.accept(probe)? else { return Ok(0.0) };
        let mut checked = self.target.step(Step::Check(probe), self.timeout, self.stop);
        if !status.is_widened && matches!(checked, Err(Halt::Failed(Failure { outcome: Outcome::WrongResult, .. }))) {
            let guards = (probe != Probe::FreshSeeds).then_some(Step::OtherGuards(probe));
            for step in guards.into_iter().chain((0..PERTURBATIONS).map(|number| Step::Widen(probe, number))) {
                if !self.run_reference(step, probe)? {
                    return Ok(0.0);
                }
            }
            checked = self.target.step(Step::Check(probe), self.timeout, self.stop);
        }
        checked.map(|()| status.coverage).map_err(|halt| explained(halt, &probe.describe(&self.spec)))
    }

    /// Runs the reference on the probe, unless it has. `None` if the probe is outside its domain.
    fn accept(&mut self, probe: Probe) -> Result<Option<ProbeStatus>, Halt> {
        if lock(&self.notes.dropped).contains(&(self.reference, probe)) {
            return Ok(None);
        }
        if let Some(status) = self.target.status(probe, self.stop)? {
            return Ok(Some(status));
        }
        // An index out of bounds may crash a right candidate where it did not crash the reference, so look first.
        let is_in_domain = self.run_reference(Step::Accept(probe), probe)?
            && (!probe.widens_integers(&self.spec) || self.run_reference(Step::OtherGuards(probe), probe)?);
        if is_in_domain { self.target.status(probe, self.stop) } else { Ok(None) }
    }

    /// False, and the probe is dropped for good, if the reference fails on it.
    fn run_reference(&mut self, step: Step, probe: Probe) -> Result<bool, Halt> {
        let limit = (PROBE_LIMIT_FACTOR * *lock(&self.notes.call_time)).max(MIN_PROBE_LIMIT).min(self.timeout);
        match self.target.step(step, limit, self.stop) {
            Err(Halt::Failed(failure)) => {
                tracing::debug!(?probe, failure.error, "the reference fails on a probe, which is dropped");
                lock(&self.notes.dropped).insert((self.reference, probe));
                Ok(false)
            }
            other => other.map(|()| true),
        }
    }
}

/// Puts `note` after the first line of a failure, where a long output of the kernel's cannot crowd it out.
fn explained(halt: Halt, note: &str) -> Halt {
    let Halt::Failed(Failure { outcome, error }) = halt else { return halt };
    let (first, rest) = error.split_at(error.find('\n').unwrap_or(error.len()));
    Halt::failed(outcome, format!("{first}; {note}{rest}"))
}
