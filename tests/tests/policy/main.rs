//! Warm starts, objectives and `what-if`, through the binary.
#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod objectives;
mod warm_start;
mod what_if;
