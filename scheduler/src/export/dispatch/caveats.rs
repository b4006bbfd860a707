//! What a reader must know of the evidence behind a family's losses.

use tunefleet_core::view::format::count;
use tunefleet_core::view::{FamilyResults, ShapeResults};

pub(crate) const BASIS: &str =
    "Losses are against the fastest configurations that were found, not against the optimum.";
const TOO_FEW_SHAPES: &str = "There are too few shapes to estimate the loss on others.";
const TOO_FEW_RESULTS: &str = "The shapes have too few results to estimate the loss on others.";
/// The notes that only explain the figures. All others are warnings.
pub(super) const REMARKS: [&str; 3] = [BASIS, TOO_FEW_SHAPES, TOO_FEW_RESULTS];

/// With fewer trials than this, a shape's winner has beaten next to nothing. A judgement.
const FEW_TRIALS: u64 = 3;

/// Why the selector gave no loss for shapes that were not tuned.
pub(crate) fn why_no_unseen_loss(family: &FamilyResults) -> &'static str {
    let times = |shape: &ShapeResults| shape.results.iter().filter(|(_, time_ms)| time_ms.is_some()).count();
    let uncompared = family.shapes.iter().filter(|shape| times(shape) < 2).count();
    if 2 * uncompared >= family.shapes.len() { TOO_FEW_RESULTS } else { TOO_FEW_SHAPES }
}

/// A warning if most shapes have had few trials, and a quarter or more have not retired.
pub(crate) fn barely_tuned(family: &FamilyResults) -> Option<String> {
    let shapes = family.shapes.len();
    let thin = family.shapes.iter().filter(|shape| shape.searched < FEW_TRIALS).count();
    let active = family.shapes.iter().filter(|shape| shape.is_active).count();
    let was_measured = family.shapes.iter().any(|shape| shape.results.len() as u64 > shape.searched);
    (2 * thin > shapes && 4 * active >= shapes).then(|| {
        format!(
            "The family is barely tuned, so its losses say little: {thin} of {} had fewer than {FEW_TRIALS} trials, \
             and {active} had not retired. Raise the budget and tune again{}.",
            count(shapes as u64, "shape"),
            if was_measured { "" } else { ", or export with --measure" }
        )
    })
}

/// Names the shapes that `--measure` leaves out, since they have no winner to run a configuration beside.
pub(crate) fn skipped_by_measuring(family: &FamilyResults) -> Vec<String> {
    let unsolved = family.shapes.iter().filter(|shape| family.winner_of(shape).is_none());
    let (untried, failed): (Vec<_>, Vec<_>) = unsolved.partition(|shape| shape.results.is_empty());
    let causes = [
        (untried, "had no trial. Raise the budget and tune again"),
        (failed, "failed in every trial. `explain` says why, and `revive` gives more trials"),
    ];
    let describe = |(shapes, why): (Vec<&ShapeResults>, &str)| {
        let names: Vec<&str> = shapes.iter().map(|shape| shape.task.as_str()).collect();
        format!(
            "--measure needs a winner to measure beside, so a pick may fail on {} that {why}: {}",
            count(names.len() as u64, "shape"),
            names.join(" ")
        )
    };
    causes.into_iter().filter(|(shapes, _)| !shapes.is_empty()).map(describe).collect()
}
