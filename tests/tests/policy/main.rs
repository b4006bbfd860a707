//! Warm starts, objectives, `what-if` and the race with Kernel Tuner, through the binary.
#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod objectives;
mod race;
mod warm_start;
mod what_if;
