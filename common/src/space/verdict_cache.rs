//! Caches a rule's verdicts. Backtracking would otherwise evaluate the rule again under each value of a parameter that
//! the rule does not use.

use super::plan::GroupPlan;

const MAX_CELLS_PER_PLAN: usize = 8 << 20;

#[derive(Default)]
pub(super) struct VerdictCache {
    /// The rule's parameters in the order of the walk: level, column, and distance between cells.
    axes: Vec<(usize, usize, usize)>,
    /// One cell for each partial assignment: `None` until it is evaluated, and `Some(None)` if the bounds leave the
    /// verdict open. Empty for a rule that is not worth caching.
    cells: Vec<Option<Option<bool>>>,
}

impl VerdictCache {
    /// One cache for each of the plan's rules.
    pub(super) fn for_rules(plan: &GroupPlan) -> Vec<Self> {
        let mut cells_left = MAX_CELLS_PER_PLAN;
        let verdict_caches = plan.rules.iter().map(|rule| {
            let mut levels: Vec<usize> = rule.columns().map(|column| plan.level_of[column]).collect();
            levels.sort_unstable();
            let (mut axes, mut cell_count) = (Vec::new(), 1usize);
            for &level in &levels {
                axes.push((level, plan.levels[level].column, cell_count));
                cell_count = cell_count.checked_mul(plan.levels[level].value_count as usize + 1)?;
            }
            let skips_a_level = *levels.last()? >= levels.len();
            cells_left = cells_left.checked_sub(cell_count).filter(|_| skips_a_level)?;
            Some(Self { axes, cells: vec![None; cell_count] })
        });
        verdict_caches.map(Option::unwrap_or_default).collect()
    }

    /// The verdict for the values that have been chosen down to `depth`.
    pub(super) fn cell(&mut self, positions: &[u32], depth: usize) -> Option<&mut Option<Option<bool>>> {
        let chosen = self.axes.iter().take_while(|(level, ..)| *level <= depth);
        self.cells.get_mut(chosen.map(|&(_, column, stride)| (positions[column] as usize + 1) * stride).sum::<usize>())
    }
}
