//! What the backends that call a kernel share: a task's binaries, its arguments' bytes, and the check of its output.

pub(crate) mod call;
pub(crate) mod compiler;
mod element;
mod layout;
mod task;
mod unit;
mod verify;

pub(crate) use element::scalar_bits;
pub(crate) use layout::{Layout, Region};
pub(crate) use task::{Binary, Configuration, KernelTask, KernelTasks, self_test_kernel};
pub(crate) use unit::{Role, Unit, defines, with_advice};
pub(crate) use verify::{Inputs, Memory, Outputs};
