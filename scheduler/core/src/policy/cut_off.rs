//! When a compilation is cut off for taking far longer than is usual, and when such a configuration gets another try.
//!
//! ```text
//! limit = max(10 s, 3 · the upper quartile of the compile times, 2 · the winner's compile time)
//! ```
//!
//! A cut-off counts among the compile times at its limit. So if more than a quarter are cut off, the limit triples.
//! `docs/measuring.md` has what the rule saves on the recordings.

use tunefleet_common::spec::{CudaCompiler, Job, SearchKind, Timeouts};
use tunefleet_common::value::Config;

use crate::state::{Campaign, Task, TrialIndex};

/// No compilation is cut off sooner. Chosen on recordings: 5 s saved little more, and now and then cut a configuration
/// within 5% of the optimum. It also leaves a busy machine room to take several times as long over a usual one.
const MIN_LIMIT_SECONDS: f64 = 10.0;
/// Chosen on recordings: of the compile time of Triton's matmul, 2 saved 34%, 3 saved 30% and 5 saved 22%, and none cut
/// a configuration within 5% of the optimum. 3 leaves more room for kernels unlike those.
const LIMIT_PER_QUARTILE: f64 = 3.0;
/// Configurations like the winner compile about as slowly as it does, and must not be cut off. A judgement.
const LIMIT_PER_WINNER: f64 = 2.0;
/// The fewest compile times that have an upper quartile below their maximum.
const MIN_COMPILE_TIMES: u32 = 4;
/// A task with fewer compile times than this adds its family's, until it has this many. A judgement.
const ENOUGH_COMPILE_TIMES: u32 = 32;
/// A cut-off is tried again once the limit is this many times what it was given. A judgement.
const GROWTH_FOR_A_RETRY: f64 = 2.0;
/// Retries wait until the winner has stood for this many trials, or the task is about to stall. An early winner soon
/// gives way, and its neighbours with it. A judgement.
pub(crate) const TRIALS_BEFORE_RETRIES: u64 = 32;

/// The seconds after which the task's next compilations are cut off. `None` where they get the whole timeout.
pub(crate) fn limit_seconds(campaign: &Campaign, task: &Task) -> Option<f64> {
    // An exhaustive search would try each cut-off again anyway, and a client would learn it as a failure.
    if campaign.spec.policy.search == SearchKind::Exhaustive || task.spec.client_search {
        return None;
    }
    let (timeout, best) = (timeout_to_shorten(&task.spec.job)?, task.best?);
    let mut times = task.compile_times.clone();
    if let Some(family) = task.spec.family() {
        let is_sibling = |other: &&Task| other.spec.family() == Some(family) && other.spec.id != task.spec.id;
        let mut siblings = campaign.current_tasks().filter(is_sibling).filter(|other| other.lane == task.lane);
        while times.count() < ENOUGH_COMPILE_TIMES
            && let Some(sibling) = siblings.next()
        {
            times.merge(&sibling.compile_times);
        }
    }
    let usual = times.upper_quartile().filter(|_| times.count() >= MIN_COMPILE_TIMES)?;
    let winners = task.history[best.trial_index()].compile_seconds;
    let limit = MIN_LIMIT_SECONDS.max(LIMIT_PER_QUARTILE * usual).max(LIMIT_PER_WINNER * winners);
    (limit < timeout).then_some(limit)
}

/// The job's `compile_timeout`. `None` for a command with no compile stage, whose compiling cannot be told from its
/// running; for an instant replay; and for a timeout above the backend's default, by which its user asks to wait for long
/// compilations.
fn timeout_to_shorten(job: &Job) -> Option<f64> {
    let (timeouts, default_seconds) = match job {
        Job::Replay(replay) => return (replay.pace > 0.0).then_some(f64::INFINITY),
        Job::Command(job) if job.compile_stage => (job.timeouts, Timeouts::PERSISTENT_COMPILE_SECONDS),
        Job::Command(_) => return None,
        Job::Cuda(cuda) if cuda.compiler == CudaCompiler::Nvcc => {
            (cuda.kernel.timeouts, Timeouts::NVCC_COMPILE_SECONDS)
        }
        Job::Cuda(cuda) => (cuda.kernel.timeouts, Timeouts::KERNEL_COMPILE_SECONDS),
        Job::C(kernel) => (kernel.timeouts, Timeouts::KERNEL_COMPILE_SECONDS),
    };
    Some(timeouts.compile_seconds).filter(|&seconds| seconds <= default_seconds)
}

/// The cut-offs that deserve the whole timeout although the task has other configurations left: those next to the
/// winner, those that have since been listed among the first, and those that today's limit would give far longer.
pub(crate) fn worth_retrying(campaign: &Campaign, task: &Task) -> Vec<TrialIndex> {
    let Some(best) = task.best.filter(|_| !task.cut_offs.is_empty()) else { return Vec::new() };
    let winner = &task.history[best.trial_index()].config;
    let limit = limit_seconds(campaign, task).unwrap_or(f64::INFINITY);
    let is_worth = |&trial: &TrialIndex| {
        let trial = &task.history[trial];
        are_adjacent(&trial.config, winner)
            || task.spec.first_configs.contains(&trial.config)
            || limit >= GROWTH_FOR_A_RETRY * trial.compile_seconds
    };
    task.cut_offs.iter().copied().filter(is_worth).collect()
}

/// Whether they differ by one step in one parameter.
fn are_adjacent(a: &Config, b: &Config) -> bool {
    a.0.iter().zip(&b.0).map(|(a, b)| u64::from(a.abs_diff(*b))).sum::<u64>() == 1
}
