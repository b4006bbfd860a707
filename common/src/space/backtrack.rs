//! Backtracking through one group's parameters, leaving a branch as soon as a rule cannot hold in it.

use rand::Rng;

use super::plan::GroupPlan;
use super::verdict_cache::VerdictCache;
use crate::expr::{self, ErrorKind, ExprError};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    Found,
    Finished,
    OutOfWork,
}

/// The order in which one level's values are tried: all of them, in strides.
#[derive(Clone, Copy)]
pub(super) struct Order {
    next: u32,
    stride: u32,
    left: u32,
}

impl Order {
    pub(super) fn ascending(count: u32) -> Self {
        Self { next: 0, stride: 1, left: count }
    }

    pub(super) fn random(count: u32, rng: &mut impl Rng) -> Self {
        let mut stride = rng.random_range(1..=count);
        while expr::gcd(stride.into(), count.into()) != 1 {
            stride -= 1;
        }
        Self { next: rng.random_range(0..count), stride, left: count }
    }

    fn take(&mut self, count: u32) -> Option<u32> {
        self.left = self.left.checked_sub(1)?;
        let position = self.next;
        self.next += self.stride;
        if self.next >= count {
            self.next -= count;
        }
        Some(position)
    }
}

pub(super) struct Backtracker<'a> {
    plan: &'a GroupPlan,
    /// The position chosen for each parameter, indexed by its column in the whole space.
    pub(super) positions: Vec<u32>,
    /// For each level that has been entered, the values still to try.
    orders: Vec<Order>,
    has_started: bool,
    /// For each rule, the level from which it is sure to hold in this branch.
    sure_from: Vec<usize>,
    /// One cache for each rule, or none at all unless made by [`Self::with_cache`].
    verdict_caches: Vec<VerdictCache>,
    pub(super) work: u64,
    /// For each rule, how many branches it ended.
    pub(super) rejections: Vec<u64>,
    /// The first rule that raised an error, preferring a likely mistake to a division by zero.
    pub(super) raised: Option<(usize, ExprError)>,
}

impl<'a> Backtracker<'a> {
    pub(super) fn new(plan: &'a GroupPlan) -> Self {
        Self {
            plan,
            positions: vec![0; plan.level_of.len()],
            orders: Vec::new(),
            has_started: false,
            sure_from: vec![usize::MAX; plan.rules.len()],
            verdict_caches: Vec::new(),
            work: 0,
            rejections: vec![0; plan.rules.len()],
            raised: None,
        }
    }

    /// Like [`Self::new`], but caches the rules' verdicts, which pays off in a long enumeration.
    pub(super) fn with_cache(plan: &'a GroupPlan) -> Self {
        Self { verdict_caches: VerdictCache::for_rules(plan), ..Self::new(plan) }
    }

    pub(super) fn restart(&mut self) {
        self.orders.clear();
        self.has_started = false;
    }

    /// Moves to the next valid configuration, unless [`Self::work`] reaches `work_limit` first.
    pub(super) fn advance(&mut self, work_limit: u64, mut order: impl FnMut(u32) -> Order) -> Step {
        let levels = &self.plan.levels;
        if !std::mem::replace(&mut self.has_started, true) {
            self.orders.push(order(levels[0].value_count));
        }
        while let Some(depth) = self.orders.len().checked_sub(1) {
            if self.work >= work_limit {
                return Step::OutOfWork;
            }
            match self.orders[depth].take(levels[depth].value_count) {
                None => drop(self.orders.pop()),
                Some(position) if !self.choose(depth, position) => self.prune_remaining_values(depth),
                Some(_) if depth + 1 == levels.len() => return Step::Found,
                Some(_) => self.orders.push(order(levels[depth + 1].value_count)),
            }
        }
        Step::Finished
    }

    /// Knuth's estimate of the number of valid configurations: the product of the choices along one random path.
    /// Unless it is zero, the path ends at one of them.
    pub(super) fn probe(&mut self, work_limit: u64, rng: &mut impl Rng) -> f64 {
        let mut estimate = 1.0;
        for (depth, level) in self.plan.levels.iter().enumerate() {
            let is_open = |position: &u32| self.work < work_limit && self.choose(depth, *position);
            let open: Vec<u32> = (0..level.value_count).filter(is_open).collect();
            if open.is_empty() {
                return 0.0;
            }
            estimate *= open.len() as f64;
            self.choose(depth, open[rng.random_range(0..open.len())]);
        }
        estimate
    }

    /// Gives a level its value, and says whether the branch is still open.
    fn choose(&mut self, depth: usize, position: u32) -> bool {
        let plan = self.plan;
        let level = &plan.levels[depth];
        self.positions[level.column] = position;
        self.work += 2;
        for &rule in &level.decides {
            if self.sure_from[rule] >= depth
                && self.cached_verdict(rule, depth, |walk| Some(walk.holds(rule))) == Some(false)
            {
                self.rejections[rule] += 1;
                return false;
            }
        }
        for &rule in &level.narrows {
            if self.sure_from[rule] >= depth {
                let open_from = |column: usize| (plan.level_of[column] > depth).then_some(0);
                let truth = self.cached_verdict(rule, depth, |walk| {
                    plan.rules[rule].truth_from_bounds(&walk.positions, open_from, &mut walk.work)
                });
                self.sure_from[rule] = if truth == Some(true) { depth } else { usize::MAX };
                if truth == Some(false) {
                    self.rejections[rule] += 1;
                    return false;
                }
            }
        }
        true
    }

    /// Skips the rest of an ascending level if the bounds show that no remaining value can pass. That check is costly,
    /// so it is made only at positions that are powers of two.
    fn prune_remaining_values(&mut self, depth: usize) {
        const MIN_REMAINING_VALUES: u32 = 16;
        let (plan, Order { next, stride, left }) = (self.plan, self.orders[depth]);
        let level = &plan.levels[depth];
        if stride != 1 || next + left != level.value_count || left < MIN_REMAINING_VALUES || !next.is_power_of_two() {
            return;
        }
        let open_from = |column: usize| {
            if column == level.column { Some(next as usize) } else { (plan.level_of[column] > depth).then_some(0) }
        };
        let mut rules = level.decides.iter().chain(&level.narrows);
        if rules
            .any(|&rule| plan.rules[rule].truth_from_bounds(&self.positions, open_from, &mut self.work) == Some(false))
        {
            self.orders[depth].left = 0;
        }
    }

    fn cached_verdict(
        &mut self,
        rule: usize,
        depth: usize,
        ask: impl FnOnce(&mut Self) -> Option<bool>,
    ) -> Option<bool> {
        self.work += 2;
        if let Some(&mut Some(known)) = self.cell(rule, depth) {
            return known;
        }
        let verdict = ask(self);
        if let Some(cell) = self.cell(rule, depth) {
            *cell = Some(verdict);
        }
        verdict
    }

    fn cell(&mut self, rule: usize, depth: usize) -> Option<&mut Option<Option<bool>>> {
        self.verdict_caches.get_mut(rule)?.cell(&self.positions, depth)
    }

    fn holds(&mut self, rule: usize) -> bool {
        self.plan.rules[rule].holds(&self.positions, &mut self.work).unwrap_or_else(|error| {
            if self.raised.as_ref().is_none_or(|(_, first)| first.kind == ErrorKind::Undefined) {
                self.raised = Some((rule, error));
            }
            false
        })
    }
}
