//! Results in the forms that other programs read.

pub(crate) mod csv;
pub(crate) mod dispatch;
pub(crate) mod freshness;
pub(crate) mod header;
pub(crate) mod t4;
pub(crate) mod vllm;
