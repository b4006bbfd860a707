//! tunefleet's I/O: journals, links, the driver that runs the core, and the command line.

mod access;
mod api;
pub mod cli;
mod compat;
pub mod driver;
mod embedded;
mod error;
mod export;
mod http;
mod inbox;
pub mod journal;
pub mod link;
mod measurer_host;
mod metrics;
mod namespace;
mod report;
mod scratch;
mod tls;
mod whatif;

pub use namespace::Namespace;

use tunefleet_common::lock;
