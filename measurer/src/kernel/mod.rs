//! What the backends that call a kernel share: a task's binaries, its arguments' bytes, and the checks of its output.

pub(crate) mod audit;
mod builds;
pub(crate) mod call;
pub(crate) mod compiler;
mod element;
mod inputs;
mod layout;
mod memory;
mod mentions;
mod output;
mod pages;
mod probe;
mod task;
mod tolerance;
mod unit;
mod verifier;

pub(crate) use builds::Builds;
pub(crate) use element::scalar_bits;
pub(crate) use layout::{Layout, Region};
pub(crate) use memory::Memory;
pub(crate) use output::Output;
pub(crate) use probe::Probe;
pub(crate) use task::{Binary, Configuration, KernelTask, KernelTasks, self_test_kernel};
pub(crate) use unit::{Role, Unit, defines, with_advice};
pub(crate) use verifier::{CheckSpec, ProbeStatus, Step, Verifier};
