//! Former names of public items, kept so that programs which use them still compile.

use crate::space::{ConstraintNote, Space};
use crate::spec::SpaceSpec;

#[doc(hidden)]
pub type Remark = ConstraintNote;

#[doc(hidden)]
impl Space {
    pub fn obstacle(&self) -> Option<&ConstraintNote> {
        self.blocking_constraint()
    }

    pub fn suspects(&self) -> impl Iterator<Item = &ConstraintNote> {
        self.erroring_constraints()
    }
}

#[doc(hidden)]
impl SpaceSpec {
    pub fn widest_bytes(&self) -> usize {
        self.max_config_bytes()
    }
}
