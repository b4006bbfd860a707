//! Compiles, checks and times kernels.
//!
//! A process opens one [`Machine`] and takes a [`Measurer`] from it for each slot. Everything here blocks, and
//! user code runs only in child processes.

mod attempt;
mod backend;
mod cache;
mod device;
mod files;
mod halt;
mod health;
mod kernel;
mod machine;
mod pipeline;
mod process;
mod python_survey;
mod repeats;
mod rounds;
mod stop;
mod subject;
mod survey;
#[cfg(test)]
mod tests;
mod turns;
pub mod worker;

pub use backend::Depth;
pub use backend::cuda::{CudaDriver, Gpu, Nvcc, Nvrtc, SamplePlan, child_main};
#[doc(hidden)]
pub use backend::cuda::{CudaDriver as Driver, SamplePlan as Plan};
pub use files::FileSource;
pub use machine::{CompileFailure, Machine, Measurer, MeasurerError, Settings};
pub use process::{ChildLimits, child_search_path};
pub use python_survey::Presence;
pub use repeats::{Repeats, summarise};
pub use stop::Stop;
pub use survey::Survey;

use tunefleet_common::lock;
