//! What the compiler has made, by all that it was given. Tasks share this, so a family's shapes share their binaries.

use std::fmt::Debug;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tunefleet_common::ids::FileHash;
use tunefleet_common::outcome::{Failure, Outcome};

use super::Unit;
use crate::cache::Cache;
use crate::halt::Halt;
use crate::lock;
use crate::stop::Stop;
use crate::subject::Build;
use crate::turns::Turns;

/// A family's search returns to its strong configurations again and again, so those stay whatever the size of its
/// space. The bytes are those of about 4,000 plain kernels or 300 CUTLASS launchers. A judgement.
const CACHED_BUILDS: usize = 4096;
const CACHED_BUILD_BYTES: u64 = 512 << 20;
/// After this long an error is not repeated without asking the compiler, in case someone has installed what it lacked.
/// A judgement.
const ERROR_LIFETIME: Duration = Duration::from_secs(600);
/// Words of an error that may have come from the machine's state, such as a lack of memory.
const PASSING_ERRORS: [&str; 4] = ["signal", "Killed", "memory exhausted", "out of memory"];

/// `T` gives its file.
pub(crate) struct Builds<T> {
    built: Cache<FileHash, Arc<T>>,
    errors: Cache<FileHash, (Failure, Instant)>,
    last_success: Mutex<Option<Instant>>,
    compiling: Turns,
}

impl<T: AsRef<Path>> Builds<T> {
    pub(crate) fn new() -> Self {
        Self {
            built: Cache::new(CACHED_BUILDS, CACHED_BUILD_BYTES),
            errors: Cache::new(CACHED_BUILDS, 0),
            last_success: Mutex::default(),
            compiling: Turns::default(),
        }
    }

    /// Calls `compile` unless its result is known. `input` is all that the compiler gets beside the unit's files and
    /// flags.
    pub(crate) fn get(
        &self,
        unit: &Unit<'_>,
        input: impl Debug,
        stop: &Stop,
        compile: impl FnOnce() -> Result<T, Halt>,
    ) -> Result<Arc<T>, Halt> {
        // The folder stands for the files in it, which never change.
        let key = FileHash::of(format!("{:?}", (unit.sources, unit.source, &unit.kernel.flags, input)).as_bytes());
        let _turn = self.compiling.take(key, stop)?;
        if let Some(known) = self.known(key).filter(|_| unit.build == Build::Cached) {
            return known;
        }
        let built = compile().map(Arc::new);
        match &built {
            Ok(built) => {
                let bytes = T::as_ref(built).metadata().map_or(0, |metadata| metadata.len());
                self.built.insert(key, Arc::clone(built), bytes);
                *lock(&self.last_success) = Some(Instant::now());
            }
            // Something that is known to compile has failed, so the compiler's earlier errors are in doubt too.
            Err(_) if unit.build == Build::Fresh => self.errors.clear(),
            Err(Halt::Failed(failure)) if is_lasting(failure) => {
                self.errors.insert(key, (failure.clone(), Instant::now()), 0)
            }
            Err(_) => {}
        }
        built
    }

    /// An error counts only once the compiler has been seen to work since.
    fn known(&self, key: FileHash) -> Option<Result<Arc<T>, Halt>> {
        let is_believed =
            |(_, at): &(Failure, Instant)| at.elapsed() < ERROR_LIFETIME && *lock(&self.last_success) > Some(*at);
        let error = || self.errors.get(&key).filter(is_believed).map(|(failure, _)| Err(Halt::Failed(failure)));
        self.built.get(&key).filter(|built| T::as_ref(built).exists()).map(Ok).or_else(error)
    }
}

fn is_lasting(failure: &Failure) -> bool {
    failure.outcome == Outcome::CompileError && !PASSING_ERRORS.iter().any(|words| failure.error.contains(words))
}
