//! Splits a space into groups of parameters that no constraint links, and orders each for early pruning.

use crate::expr::Predicate;

/// One level of the backtracking tree, at which one parameter gets its value.
#[derive(Debug)]
pub(super) struct Level {
    pub(super) column: usize,
    pub(super) value_count: u32,
    /// The rules for which this is the last parameter to get a value, so that they are evaluated here.
    pub(super) decides: Vec<usize>,
    /// The other rules that use this parameter. Only their bounds can be checked here.
    pub(super) narrows: Vec<usize>,
}

#[derive(Debug)]
pub(super) struct GroupPlan {
    pub(super) levels: Vec<Level>,
    pub(super) rules: Vec<Predicate>,
    /// For each column of the whole space, its level in this plan, or `usize::MAX`.
    pub(super) level_of: Vec<usize>,
}

impl GroupPlan {
    /// The plans for all the parameters that have several values. Each rule must use at least one of them.
    pub(super) fn split(value_counts: &[u32], rules: Vec<Predicate>) -> Vec<Self> {
        let mut group_of: Vec<usize> = (0..value_counts.len()).collect();
        for rule in &rules {
            let linked: Vec<usize> = rule.columns().map(|column| group_of[column]).collect();
            let first = linked.iter().copied().min().unwrap_or(0);
            group_of.iter_mut().filter(|group| linked.contains(group)).for_each(|group| *group = first);
        }
        let mut rules_of: Vec<Vec<Predicate>> = value_counts.iter().map(|_| Vec::new()).collect();
        for rule in rules {
            let column = rule.columns().next().unwrap_or(0);
            rules_of[group_of[column]].push(rule);
        }
        let leads = |&(column, _): &(usize, _)| group_of[column] == column && value_counts[column] > 1;
        rules_of
            .into_iter()
            .enumerate()
            .filter(leads)
            .map(|(lead, rules)| Self::new(lead, value_counts, rules))
            .collect()
    }

    fn new(lead: usize, value_counts: &[u32], rules: Vec<Predicate>) -> Self {
        let mut order = if rules.is_empty() { vec![lead] } else { Vec::new() };
        let mut level_of = vec![usize::MAX; value_counts.len()];
        // The rule that can be decided after the fewest further choices goes next.
        loop {
            order.iter().enumerate().for_each(|(level, &column)| level_of[column] = level);
            let open = |rule: &Predicate| rule.columns().filter(|&column| level_of[column] == usize::MAX).collect();
            let choices = |columns: &Vec<usize>| {
                columns.iter().fold(1u128, |product, &column| product.saturating_mul(value_counts[column].into()))
            };
            let undecided = rules.iter().map(open).filter(|columns: &Vec<usize>| !columns.is_empty());
            let Some(mut columns) = undecided.min_by_key(choices) else { break };
            columns.sort_by_key(|&column| (value_counts[column], column));
            order.extend(columns);
        }
        let level = |column| Level { column, value_count: value_counts[column], decides: vec![], narrows: vec![] };
        let mut levels: Vec<Level> = order.into_iter().map(level).collect();
        for (index, rule) in rules.iter().enumerate() {
            let last = rule.columns().map(|column| level_of[column]).max();
            for depth in rule.columns().map(|column| level_of[column]) {
                let level = &mut levels[depth];
                if Some(depth) == last { level.decides.push(index) } else { level.narrows.push(index) }
            }
        }
        Self { levels, rules, level_of }
    }

    pub(super) fn allows(&self, positions: &[u32], work: &mut u64) -> bool {
        self.rules.iter().all(|rule| rule.holds(positions, work).unwrap_or(false))
    }

    /// This group's part of a configuration, by level.
    pub(super) fn read<'a>(&'a self, positions: &'a [u32]) -> impl Iterator<Item = u32> {
        self.levels.iter().map(|level| positions[level.column])
    }

    pub(super) fn write(&self, row: impl Iterator<Item = u32>, positions: &mut [u32]) {
        self.levels.iter().zip(row).for_each(|(level, position)| positions[level.column] = position);
    }
}
