//! What a measurement can find. A failure is an outcome, never a huge time.

use std::fmt;
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The longest error text that is kept, in bytes.
pub const MAX_ERROR_BYTES: usize = 2000;

/// The most warnings that one measurement carries.
pub const MAX_WARNINGS: usize = 8;

/// However noisy the times, a finalist never wins if another is faster by this fraction.
pub const WIDEST_TIE: f64 = 0.25;
/// However steady the times, a finalist within this fraction of the fastest [may tie](Timing::may_tie_with) with it. It
/// is the noise that a task whose samples scatter by 10% is granted in full finals. A judgement.
const NARROWEST_TIE: f64 = 0.05;
/// Twice what the scheduler takes for noise, so that this bound seldom decides a tie. A judgement.
const TIE_STANDARD_ERRORS: f64 = 4.0;

/// A clock that is at least this fraction of another counts as the same. A GPU's boost moves in steps of about 1%.
pub const SAME_CLOCK: f64 = 0.97;

/// How a trial ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Ok,
    CompileError,
    LaunchError,
    WrongResult,
    Crash,
    Timeout,
}

impl Outcome {
    pub const ALL: [Self; 6] =
        [Self::Ok, Self::CompileError, Self::LaunchError, Self::WrongResult, Self::Crash, Self::Timeout];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::CompileError => "compile_error",
            Self::LaunchError => "launch_error",
            Self::WrongResult => "wrong_result",
            Self::Crash => "crash",
            Self::Timeout => "timeout",
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// The time of a configuration that ran and gave the right answer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    /// The median of the samples, in milliseconds. It is positive and finite.
    pub time_ms: f64,
    /// A robust standard deviation of the samples, as a fraction of the time; 0 for a single sample.
    pub spread: f64,
    pub samples: u32,
    /// The GPU's median clock during the samples, where the backend can read it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clock_mhz: Option<NonZeroU32>,
}

impl Timing {
    /// Whether this finalist is close enough to the fastest to win a tie. Measurers audit every finalist up to the
    /// slowest that is, and the scheduler lets no other win, so a winner has always been audited.
    pub fn may_tie_with(self, fastest: Self) -> bool {
        let variance = |timing: Self| timing.spread.powi(2) / f64::from(timing.samples.max(1));
        let margin = TIE_STANDARD_ERRORS * (variance(self) + variance(fastest)).sqrt();
        fastest.time_ms >= self.time_ms * (1.0 - margin.clamp(NARROWEST_TIE, WIDEST_TIE))
    }
}

/// How much faster a kernel that was timed at the clock `own` could be at the clock `other`: their ratio, if `own` is
/// really the lower. A kernel that waits for memory gains less.
pub fn clock_handicap(own: Option<NonZeroU32>, other: Option<NonZeroU32>) -> Option<f64> {
    let ratio = f64::from(other?.get()) / f64::from(own?.get());
    (SAME_CLOCK * ratio > 1.0).then_some(ratio)
}

/// Why a configuration has no time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// Never [`Outcome::Ok`].
    pub outcome: Outcome,
    pub error: String,
}

impl Failure {
    /// Keeps the start of a long `error`, where compilers put the cause.
    pub fn new(outcome: Outcome, error: impl Into<String>) -> Self {
        let mut error = error.into();
        let end = (0..=MAX_ERROR_BYTES.min(error.len())).rev().find(|&end| error.is_char_boundary(end));
        error.truncate(end.unwrap_or(0));
        Self { outcome, error }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Timed(Timing),
    Failed(Failure),
}

impl Verdict {
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Timed(_) => Outcome::Ok,
            Self::Failed(failure) => failure.outcome,
        }
    }

    pub fn timing(&self) -> Option<Timing> {
        match self {
            Self::Timed(timing) => Some(*timing),
            Self::Failed(_) => None,
        }
    }
}

/// A verdict on one configuration, and what it cost. A replay gives the recorded costs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub verdict: Verdict,
    /// How long the device was held: checks, warm-up and samples. Budgets call this GPU time.
    pub device_seconds: f64,
    pub compile_seconds: f64,
    /// What weakens the check of the task's outputs, such as a tolerance that zeros would pass. A contender's trial and
    /// the finals carry these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Whether other processes kept every core busy during most of its samples, where the CPU is the device.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_machine_busy: bool,
    /// Whether its compilation was stopped at the [round's limit](crate::round::Round::compile_limit_seconds), short of
    /// the task's own timeout. The verdict is then a timeout, but the configuration is not known to fail.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_cut_off: bool,
}

impl Measurement {
    /// One with no warnings.
    pub fn new(verdict: Verdict, device_seconds: f64, compile_seconds: f64) -> Self {
        Self {
            verdict,
            device_seconds,
            compile_seconds,
            warnings: Vec::new(),
            was_machine_busy: false,
            was_cut_off: false,
        }
    }

    /// That of a configuration whose compilation was stopped at the round's limit.
    pub fn cut_off(limit_seconds: f64) -> Self {
        let error = "the compilation was cut off, since it took far longer than is usual for this kernel; the \
                     configuration is not known to fail";
        Self {
            was_cut_off: true,
            ..Self::new(Verdict::Failed(Failure::new(Outcome::Timeout, error)), 0.0, limit_seconds)
        }
    }

    /// Whether the numbers can be real. Measurements from another process are checked before they count.
    pub fn is_sound(&self) -> bool {
        let amount = |number: f64| number.is_finite() && number >= 0.0;
        let verdict = match &self.verdict {
            Verdict::Timed(timing) => {
                amount(timing.time_ms) && timing.time_ms > 0.0 && amount(timing.spread) && timing.samples > 0
            }
            Verdict::Failed(failure) => failure.outcome != Outcome::Ok && failure.error.len() <= MAX_ERROR_BYTES,
        };
        let has_few_warnings =
            self.warnings.len() <= MAX_WARNINGS && self.warnings.iter().all(|text| text.len() <= MAX_ERROR_BYTES);
        let is_marked_rightly = !self.was_cut_off || self.verdict.outcome() == Outcome::Timeout;
        verdict && is_marked_rightly && has_few_warnings && amount(self.device_seconds) && amount(self.compile_seconds)
    }
}
