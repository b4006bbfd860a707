//! A campaign with every expression evaluated and every file hashed: what a client submits and a journal stores.

mod argument_checks;
mod campaign;
mod client;
mod cuda;
mod entries;
mod error;
mod history;
mod identity;
mod job;
mod job_rules;
mod message_size;
mod path;
mod python_package;
mod rules;
mod space;
mod stored_tasks;
mod task;

pub use argument_checks::{ArgumentChecks, ExpectedFile, InputRange};
pub use campaign::{
    AllocatorKind, Budget, CampaignSpec, FamilySpec, Model, Objective, Patience, Policy, SearchKind, StopRules,
};
pub use client::{ClientAnswer, ClientCandidate};
pub use cuda::{CudaCompiler, CudaJob, L2, Launch, ReferenceLaunch, Shape};
pub(crate) use error::Key;
pub use error::SpecError;
pub use history::History;
pub use job::{
    Access, Argument, BackendKind, CommandJob, Content, ElementType, FileSet, Fill, Job, Kernel, Reference, ReplayJob,
    Timeouts, Tolerance,
};
pub(crate) use job_rules::is_function;
pub use path::is_safe_path;
pub(crate) use rules::{check_definition, check_task_name, is_identifier};
pub use space::{SpaceError, SpaceSpec};
pub use task::TaskSpec;
