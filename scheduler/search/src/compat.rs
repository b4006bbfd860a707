//! Former names of public items, kept so that programs which use them still compile.

#[doc(hidden)]
pub use crate::relative::MAX_RELATIVES as MOST_RELATIVES;
