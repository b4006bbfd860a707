//! What a backend is asked to compile.

use tunefleet_common::round::Round;
use tunefleet_common::spec::Job;
use tunefleet_common::value::Values;

use crate::halt::Halt;

/// One configuration, with all that it takes to measure it.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub(crate) job: &'a Job,
    pub(crate) sizes: &'a Values,
    pub(crate) baseline: Option<&'a Values>,
    pub(crate) values: &'a Values,
    /// The seconds after which its own compilation is cut off. Its reference gets the whole timeout.
    pub(crate) compile_limit_seconds: Option<f64>,
}

impl<'a> Subject<'a> {
    /// With no baseline, and the whole timeout.
    pub(crate) fn new(job: &'a Job, sizes: &'a Values, values: &'a Values) -> Self {
        Self { job, sizes, baseline: None, values, compile_limit_seconds: None }
    }

    pub(crate) fn of(round: &'a Round, values: &'a Values) -> Self {
        Self { baseline: round.baseline.as_ref(), ..Self::new(&round.job, &round.sizes, values) }
    }

    /// The sizes and the parameters, which a kernel or a command sees alike.
    pub(crate) fn definitions(&self) -> Values {
        self.sizes.iter().chain(self.values).map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    pub(crate) fn wrong_backend(&self) -> Halt {
        Halt::Unfit(format!("a {} job was sent to another backend", self.job.backend()))
    }
}

/// Whether a cached binary may be used.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Build {
    Cached,
    /// To learn whether the compiler still works.
    Fresh,
}
