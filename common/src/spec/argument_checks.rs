//! What a campaign file says about how one argument of a kernel is checked.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::error::{Checked, require};
use super::{Content, ElementType, Fill, Kernel, Tolerance};
use crate::ids::FileHash;

/// How one argument is checked, where that differs from the kernel's other arguments.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ArgumentChecks {
    /// The argument's place in the kernel's `arguments`.
    pub position: usize,
    pub range: InputRange,
    /// Each bound that it has replaces the kernel's, for this output.
    pub tolerance: Tolerance,
    /// The right content of this output, in place of the reference's.
    pub expected: Option<ExpectedFile>,
}

/// Whether the further inputs that contenders are checked on may leave a buffer's random fill.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum InputRange {
    /// The user gave none, so negative numbers are tried too.
    #[default]
    Open,
    /// The fill's range is the user's.
    Given,
    /// The default range, kept to. Unlike writing that range out, this makes a new task, so that trials which
    /// failed on negative numbers are made again.
    NonNegative,
}

/// The bytes of a stored file, from `offset` to its end.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ExpectedFile {
    pub hash: FileHash,
    pub offset: u64,
}

impl Fill {
    /// What a buffer holds unless the user says otherwise. Numbers of one sign keep sums from cancelling, which would
    /// magnify their rounding errors.
    pub fn default_random(element: ElementType, seed: u64) -> Self {
        Self::Random { seed, low: 0.0, high: if element.is_float() { 1.0 } else { 100.0 } }
    }
}

impl Kernel {
    /// Whether every output has an `expected` file, so that no function need give the right answer.
    pub fn expects_every_output(&self) -> bool {
        let is_expected =
            |position| self.argument_checks.iter().any(|c| c.position == position && c.expected.is_some());
        let is_output = |content: &Content| matches!(content, Content::Buffer { access, .. } if access.is_output());
        let mut outputs = self.arguments.iter().enumerate().filter(|(_, argument)| is_output(&argument.content));
        !self.argument_checks.is_empty() && outputs.all(|(position, _)| is_expected(position))
    }

    pub(super) fn check_argument_checks(&self) -> Checked {
        let is_sorted = self.argument_checks.is_sorted_by(|a, b| a.position < b.position);
        require(is_sorted, "arguments", "each have their checks once, in order")?;
        self.argument_checks.iter().try_for_each(|ArgumentChecks { position, tolerance, expected, .. }| {
            let content = self.arguments.get(*position).map(|argument| &argument.content);
            let is_output = matches!(content, Some(Content::Buffer { access, .. }) if access.is_output());
            let rule = r#"be on an output, which has `access = "write"` or "read-write""#;
            require(is_output || *tolerance == Tolerance::default(), "tolerance", rule)
                .and(require(is_output || expected.is_none(), "expected", rule))
                .and(tolerance.check())
                .map_err(|error| error.under(*position).under("arguments"))
        })
    }
}

impl Tolerance {
    pub(super) fn check(self) -> Checked {
        let mut bounds = [self.relative, self.absolute].into_iter().flatten();
        require(bounds.all(|bound| bound.is_finite() && bound >= 0.0), "tolerance", "be zero or more")
    }
}
