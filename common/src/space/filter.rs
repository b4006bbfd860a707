//! Applies constraints to a space that is given as a list.

use super::ConstraintNote;
use super::group::LISTING_WORK;
use crate::expr::Predicate;
use crate::spec::SpaceError;
use crate::value::Config;

#[derive(Debug)]
pub(super) struct Filtered {
    /// The indices of the entries that meet every rule, in ascending order.
    pub(super) kept: Vec<usize>,
    /// The rule that rejected most, with the first error that it raised.
    pub(super) strictest: Option<ConstraintNote>,
}

impl Filtered {
    pub(super) fn new(entries: &[Config], rules: &[Predicate]) -> Result<Self, SpaceError> {
        let (mut kept, mut work) = (Vec::new(), 0);
        let mut rejections = vec![(0_usize, None); rules.len()];
        'entries: for (index, entry) in entries.iter().enumerate() {
            for (rule, (count, error)) in rules.iter().zip(&mut rejections) {
                let verdict = rule.holds(&entry.0, &mut work);
                if work > LISTING_WORK {
                    return Err(SpaceError::Entries(
                        "take more than the limit of work to check; simplify the constraints",
                    ));
                }
                if verdict != Ok(true) {
                    *count += 1;
                    *error = error.take().or(verdict.err());
                    continue 'entries;
                }
            }
            kept.push(index);
        }
        let strictest = rules.iter().zip(rejections).max_by_key(|(_, (count, _))| *count);
        let strictest =
            strictest.map(|(rule, (_, error))| ConstraintNote { constraint: rule.text().to_owned(), error });
        Ok(Self { kept, strictest })
    }
}
