//! `tunefleet tune` and the commands around it, run as a user runs them.
#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod amending;
mod checks;
mod doctor;
mod examples;
mod interface;
mod interruptions;
mod journal;
mod limits;
mod measuring;
mod operating;
mod repeatability;
mod reuse;
mod scheduling;
mod stages;
mod support;
