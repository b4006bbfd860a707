//! Chooses which of a task's configurations to measure next. It does no I/O and reads no clock, so the same calls give
//! the same answers.
//!
//! [`open`] starts a [`Search`]: random, exhaustive, or by default Bayesian optimisation with a Gaussian process. A
//! [`FamilySearch`] serves many shapes of one kernel at once. Each module below imports only from those after it.
//!
//! | Module | Holds |
//! | --- | --- |
//! | `selector` | A few configurations for a family, and a rule that picks one for any sizes |
//! | `family` | One search for all the shapes of a kernel |
//! | `auto` | The default search: its loop, candidates, batches and forecast. Start reading here. |
//! | `walk` | Random and exhaustive search |
//! | `search`, `relative` | The ask-and-tell interface, and a related task's history |
//! | `surrogate` | The notation, the target transform, features, priors and expected improvement |
//! | `gp` | Gaussian process regression with an ARD rational-quadratic kernel |
//! | `constants` | Every tuned number, with how it was chosen |

mod auto;
mod compat;
mod config_set;
mod constants;
mod family;
mod gp;
mod observation;
mod relative;
mod search;
pub mod selector;
mod surrogate;
mod walk;

use std::sync::Arc;

use tunefleet_common::space::Space;
use tunefleet_common::spec::SearchKind;

#[doc(hidden)]
pub use self::compat::*;
pub use self::family::{FamilySearch, Member, MemberForecast, MemberHistory};
pub use self::observation::{Compilation, Observation};
pub use self::relative::{MAX_RELATIVES, Relative};
pub use self::search::{Ask, Proposal, Search};

/// Starts a search of `space`. To resume one, open it again and tell it the task's history.
pub fn open(kind: SearchKind, space: Arc<Space>, seed: u64) -> Box<dyn Search> {
    match kind {
        SearchKind::Auto => Box::new(auto::BayesianSearch::new(space, seed)),
        SearchKind::Random => Box::new(walk::SpaceWalk::random(space, seed)),
        SearchKind::Exhaustive => Box::new(walk::SpaceWalk::exhaustive(space)),
    }
}
