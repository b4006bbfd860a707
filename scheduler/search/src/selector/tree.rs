//! A cost-sensitive decision tree. Each split minimises the time that is lost, rather than the number of wrong picks, so
//! no leaf is spent on telling near ties apart. The leaf with the most to gain is split first.

use tunefleet_common::value::Values;

use super::Rule;
use super::constants::{MAX_LEAVES, MIN_SPLIT_GAIN};
use super::split::{Quantity, limit_between};
use crate::family::context::Axis;

/// A shape to learn from.
pub(super) struct Example {
    pub sizes: Values,
    /// The examples' weights add up to about 1.
    pub weight: f64,
    /// Each configuration's time, as a multiple of the best.
    pub costs: Vec<f64>,
}

enum Node {
    /// The configurations, the cheapest first.
    Leaf(Vec<usize>),
    /// `then` is the place of the node for a quantity within the limit. The other node follows that one.
    Split { quantity: Quantity, limit: f64, then: usize },
}

pub(super) struct Tree(Vec<Node>);

/// The best way to split a leaf.
struct Proposal {
    node: usize,
    examples: Vec<usize>,
    quantity: usize,
    limit: f64,
    gain: f64,
}

struct Grower<'a> {
    examples: &'a [Example],
    configs: usize,
    quantities: &'a [Quantity],
    /// Each quantity's value for each example.
    columns: Vec<Vec<f64>>,
}

impl Tree {
    pub(super) fn fit(axes: &[Axis], examples: &[Example], configs: usize) -> Self {
        let quantities = Quantity::all(axes);
        let column = |quantity: &Quantity| examples.iter().map(|example| quantity.of(&example.sizes)).collect();
        let grower =
            Grower { examples, configs, quantities: &quantities, columns: quantities.iter().map(column).collect() };
        let (mut nodes, mut proposals) = (Vec::new(), Vec::new());
        let mut new_leaves = vec![(0..examples.len()).collect::<Vec<_>>()];
        loop {
            for members in new_leaves.drain(..) {
                nodes.push(Node::Leaf(grower.ranking(&members)));
                proposals.extend(grower.best_split(nodes.len() - 1, members));
            }
            let best = (0..proposals.len()).max_by(|&a, &b| proposals[a].gain.total_cmp(&proposals[b].gain));
            let Some(best) = best.filter(|_| nodes.len() + 1 < 2 * MAX_LEAVES) else {
                return Self(nodes);
            };
            let Proposal { node, examples, quantity, limit, .. } = proposals.swap_remove(best);
            nodes[node] = Node::Split { quantity: quantities[quantity].clone(), limit, then: nodes.len() };
            let (within, beyond) =
                examples.into_iter().partition(|&example| grower.columns[quantity][example] <= limit);
            new_leaves = vec![within, beyond];
        }
    }

    /// The configurations for these sizes, the most promising first.
    pub(super) fn ranking(&self, sizes: &Values) -> &[usize] {
        let mut node = 0;
        loop {
            match &self.0[node] {
                Node::Leaf(ranking) => return ranking,
                Node::Split { quantity, limit, then } => node = then + usize::from(quantity.of(sizes) > *limit),
            }
        }
    }

    pub(super) fn to_rule(&self) -> Rule {
        self.rule_from(0)
    }

    fn rule_from(&self, node: usize) -> Rule {
        match &self.0[node] {
            Node::Leaf(ranking) => Rule::Leaf(ranking.clone()),
            Node::Split { quantity, limit, then } => Rule::Split {
                test: quantity.test(*limit),
                then: self.rule_from(*then).into(),
                otherwise: self.rule_from(then + 1).into(),
            },
        }
    }
}

impl Grower<'_> {
    fn add(&self, sums: &mut [f64], example: usize) {
        let Example { weight, costs, .. } = &self.examples[example];
        sums.iter_mut().zip(costs).for_each(|(sum, cost)| *sum += weight * cost);
    }

    fn totals(&self, members: &[usize]) -> Vec<f64> {
        let mut totals = vec![0.0; self.configs];
        members.iter().for_each(|&example| self.add(&mut totals, example));
        totals
    }

    fn ranking(&self, members: &[usize]) -> Vec<usize> {
        let (totals, mut ranking) = (self.totals(members), (0..self.configs).collect::<Vec<_>>());
        ranking.sort_by(|&a, &b| totals[a].total_cmp(&totals[b]));
        ranking
    }

    /// `None` if no split gains enough to be worth a line of the rule.
    fn best_split(&self, node: usize, mut examples: Vec<usize>) -> Option<Proposal> {
        let least = |sums: &mut dyn Iterator<Item = f64>| sums.fold(f64::INFINITY, f64::min);
        let totals = self.totals(&examples);
        let unsplit = least(&mut totals.iter().copied());
        let (mut best, mut best_gain) = (None, MIN_SPLIT_GAIN);
        for (quantity, column) in self.columns.iter().enumerate() {
            examples.sort_by(|&a, &b| column[a].total_cmp(&column[b]));
            let mut within = vec![0.0; self.configs];
            for pair in examples.windows(2) {
                self.add(&mut within, pair[0]);
                let (below, above) = (column[pair[0]], column[pair[1]]);
                if below < above && above.is_finite() {
                    let beyond = least(&mut totals.iter().zip(&within).map(|(total, within)| total - within));
                    let gain =
                        self.quantities[quantity].credit() * (unsplit - least(&mut within.iter().copied()) - beyond);
                    // The margin leaves a tie to the simpler quantity, whatever the rounding.
                    if gain > best_gain + 1e-9 {
                        (best, best_gain) = (Some((quantity, below, above)), gain);
                    }
                }
            }
        }
        let (quantity, below, above) = best?;
        Some(Proposal { node, examples, quantity, limit: limit_between(below, above), gain: best_gain })
    }
}
