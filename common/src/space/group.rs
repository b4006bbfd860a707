//! The valid values of one group of linked parameters: listed where that is affordable, or else counted or estimated.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::backtrack::{Backtracker, Order, Step};
use super::plan::GroupPlan;
use super::rows::Rows;
use super::{ConstraintNote, Size};
use crate::limits;

/// The work that listing one space may take. Work is counted in integer operations of a few nanoseconds, never in time,
/// so that every machine agrees.
pub(super) const LISTING_WORK: u64 = 300_000_000;
const PROBING_WORK: u64 = 4_000_000;
const SAMPLING_WORK: u64 = 4_000_000;
const MAX_PROBES: u32 = 1000;
/// A group with fewer combinations than this is enumerated without first estimating its size.
const SMALL_COMBINATIONS: f64 = 1e7;
/// A group that is estimated to have more valid rows than this is not counted exactly.
const MAX_COUNTED: f64 = 2e7;
const MAX_EXAMPLES: usize = 1000;

#[derive(Debug)]
pub(super) struct Group {
    pub(super) plan: GroupPlan,
    /// Every valid row if the group is listed, and otherwise a few examples.
    pub(super) rows: Rows,
    pub(super) is_listed: bool,
    pub(super) size: Size,
    /// The rule that raised an error, or else the one that rejected most.
    pub(super) note: Option<ConstraintNote>,
}

impl Group {
    /// Lists, counts or estimates the group's valid rows. The work is deducted from `work_left`, which the groups of
    /// one space share.
    pub(super) fn enumerate(plan: GroupPlan, work_left: &mut u64) -> Self {
        let no_rows = || Rows::new(plan.levels.iter().map(|level| level.value_count - 1));
        let mut walk = Backtracker::with_cache(&plan);
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let mut examples = no_rows();
        let combinations: f64 = plan.levels.iter().map(|level| f64::from(level.value_count)).product();
        let estimate = (combinations > SMALL_COMBINATIONS).then(|| probe(&mut walk, &plan, &mut examples, &mut rng));

        let (mut rows, mut count, mut step) = (no_rows(), 0, Step::OutOfWork);
        if estimate.is_none_or(|estimate| estimate <= MAX_COUNTED) {
            let work_limit = walk.work + (*work_left).max(SAMPLING_WORK);
            loop {
                step = walk.advance(work_limit, Order::ascending);
                if step != Step::Found {
                    break;
                }
                count += 1;
                if count <= limits::LISTED_CONFIGURATIONS {
                    rows.push(plan.read(&walk.positions));
                }
            }
        }
        let size = if step == Step::Finished {
            Size::Exact(count as u128)
        } else {
            let estimate = estimate.unwrap_or_else(|| probe(&mut walk, &plan, &mut examples, &mut rng));
            if count + examples.len() == 0 && search(&mut walk, &mut rng, 8 * SAMPLING_WORK) {
                examples.push(plan.read(&walk.positions));
            }
            Size::Estimate(estimate.max(count.max(examples.len().min(1)) as f64))
        };
        *work_left = work_left.saturating_sub(walk.work);

        let is_listed = step == Step::Finished && count <= limits::LISTED_CONFIGURATIONS;
        if !is_listed && examples.len() > 0 {
            rows = examples;
        }
        rows.keep(if is_listed { count } else { MAX_EXAMPLES });
        let strictest = (0..plan.rules.len()).max_by_key(|&rule| walk.rejections[rule]).map(|rule| (rule, None));
        let noted = walk.raised.map(|(rule, error)| (rule, Some(error))).or(strictest);
        let note = noted.map(|(rule, error)| ConstraintNote { constraint: plan.rules[rule].text().to_owned(), error });
        Self { plan, rows, is_listed, size, note }
    }

    /// Leaves a group that is not small with one example, unless none is easy to find.
    pub(super) fn enumerate_if_small(plan: GroupPlan, work_left: &mut u64) -> Self {
        const MAX_COMBINATIONS: f64 = 1024.0;
        let combinations: f64 = plan.levels.iter().map(|level| f64::from(level.value_count)).product();
        let mut walk = Backtracker::new(&plan);
        if combinations <= MAX_COMBINATIONS || !search(&mut walk, &mut ChaCha8Rng::seed_from_u64(0), SAMPLING_WORK) {
            return Self::enumerate(plan, work_left);
        }
        let mut rows = Rows::new(plan.levels.iter().map(|level| level.value_count - 1));
        rows.push(plan.read(&walk.positions));
        Self { plan, rows, is_listed: false, size: Size::Estimate(combinations.min(f64::MAX)), note: None }
    }

    /// Writes random valid values into its columns. The group must have a row.
    pub(super) fn sample(&self, rng: &mut impl Rng, positions: &mut [u32]) {
        if !self.is_listed {
            if self.draw_until_valid(rng, positions) {
                return;
            }
            let mut walk = Backtracker::new(&self.plan);
            if search(&mut walk, rng, SAMPLING_WORK) {
                return self.plan.write(self.plan.read(&walk.positions), positions);
            }
        }
        self.plan.write(self.rows.row(rng.random_range(0..self.rows.len())), positions);
    }

    /// Rejection sampling. It is exactly uniform, but succeeds only where the constraints are loose.
    fn draw_until_valid(&self, rng: &mut impl Rng, positions: &mut [u32]) -> bool {
        const MAX_DRAWS: usize = 200;
        let mut work = 0;
        for _ in 0..MAX_DRAWS {
            self.plan.write(self.plan.levels.iter().map(|level| rng.random_range(0..level.value_count)), positions);
            if self.plan.allows(positions, &mut work) {
                return true;
            }
            if work > SAMPLING_WORK {
                break;
            }
        }
        false
    }
}

/// Estimates the number of valid rows as the mean of random probes. The valid rows that they reach go to `examples`.
fn probe(walk: &mut Backtracker<'_>, plan: &GroupPlan, examples: &mut Rows, rng: &mut impl Rng) -> f64 {
    let start = walk.work;
    let (mut total, mut probes) = (0.0, 0);
    while probes < MAX_PROBES && walk.work < start + PROBING_WORK {
        // The last probe may run over, because one that is cut short would count as a dead end.
        let estimate = walk.probe(start + 16 * PROBING_WORK, rng);
        if estimate > 0.0 {
            examples.push(plan.read(&walk.positions));
        }
        total += estimate;
        probes += 1;
    }
    (total / f64::from(probes)).min(f64::MAX)
}

/// Looks for one valid row by backtracking in a random order. Restarts, each longer than the last, get it out of
/// branches that hold none.
fn search(walk: &mut Backtracker<'_>, rng: &mut impl Rng, work: u64) -> bool {
    const FIRST_ATTEMPT_WORK: u64 = 50_000;
    let (work_limit, mut attempt_work) = (walk.work + work, FIRST_ATTEMPT_WORK);
    while walk.work < work_limit {
        walk.restart();
        match walk.advance(work_limit.min(walk.work + attempt_work), |count| Order::random(count, rng)) {
            Step::Found => return true,
            Step::Finished => break,
            Step::OutOfWork => attempt_work += attempt_work / 2,
        }
    }
    false
}
