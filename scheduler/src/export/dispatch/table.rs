//! Builds a family's table from one selection.

use std::collections::{BTreeMap, BTreeSet};

use tunefleet_common::dispatch::{Choice, ExactShape, FamilyTable, Picker, Quality, RuleNode, SizeType};
use tunefleet_common::expr::Expr;
use tunefleet_common::expr::portable::Term;
use tunefleet_common::value::Values;
use tunefleet_core::view::{FamilyResults, Fit, Rule, Selection};

use super::evidence::{Evidence, ratio};
use super::requirements::{NEVER, Requirements};
use super::some_of;

pub(super) fn build(family: &FamilyResults, selection: &Selection) -> Result<FamilyTable, String> {
    let evidence = Evidence::new(family, selection)?;
    let mut table = table_of_sizes(family);
    let requirements = Requirements::new(&evidence, &table)?;
    table.derived_sizes = requirements.derived_sizes();
    let mut builder = Builder { evidence: &evidence, requirements, table, fits: Vec::new() };
    selection.configs.iter().for_each(|values| _ = builder.place_of(values));
    builder.table.rule = builder.rule(&selection.rule);
    builder.add_default();
    builder.add_exact_shapes()?;
    builder.rate(selection.unseen_loss)?;
    let Builder { mut table, requirements, .. } = builder;
    table.notes.extend(requirements.notes);
    drop_unused(&mut table);
    Ok(table)
}

fn table_of_sizes(family: &FamilyResults) -> FamilyTable {
    let first = family.shapes.first().map(|shape| shape.sizes.clone()).unwrap_or_default();
    let values_of = |name: &String| family.shapes.iter().filter_map(|shape| shape.sizes.get(name)).collect::<Vec<_>>();
    FamilyTable {
        sizes: first.keys().map(|name| (name.clone(), SizeType::of(values_of(name)))).collect(),
        fixed_sizes: first
            .into_iter()
            .filter(|(name, value)| values_of(name).iter().all(|own| *own == value))
            .collect(),
        derived_sizes: Vec::new(),
        configs: Vec::new(),
        default: None,
        rule: RuleNode::Leaf(Vec::new()),
        exact: Vec::new(),
        quality: Quality::default(),
        notes: Vec::new(),
    }
}

struct Builder<'a> {
    evidence: &'a Evidence<'a>,
    requirements: Requirements<'a>,
    table: FamilyTable,
    /// For each of the table's configurations, how it does on each shape.
    fits: Vec<Vec<Fit>>,
}

impl Builder<'_> {
    /// Adds the configuration to the table, unless it is there.
    fn place_of(&mut self, values: &Values) -> usize {
        self.table.configs.iter().position(|choice| choice.values == *values).unwrap_or_else(|| {
            self.table.configs.push(Choice { values: values.clone(), requires: self.requirements.of(values) });
            self.fits.push(self.evidence.fits(values));
            self.fits.len() - 1
        })
    }

    /// Whether some sizes could meet `requires` and yet be refused by all of the `earlier` configurations.
    fn is_reachable(&self, requires: &[String], earlier: &[usize]) -> bool {
        let asks_no_more =
            |place: &usize| self.table.configs[*place].requires.iter().all(|text| requires.contains(text));
        requires != [NEVER] && !earlier.iter().any(asks_no_more)
    }

    fn rule(&mut self, rule: &Rule) -> RuleNode {
        match rule {
            Rule::Leaf(ranking) => RuleNode::Leaf(ranking.iter().fold(Vec::new(), |mut kept, &place| {
                if self.is_reachable(&self.table.configs[place].requires, &kept) {
                    kept.push(place);
                }
                kept
            })),
            Rule::Split { test, then, otherwise } => {
                let (then, otherwise) = (self.rule(then), self.rule(otherwise));
                let expr = Expr::parse(test).map_err(|error| error.to_string());
                match expr.and_then(|expr| Term::specialise(&expr, &Values::new())) {
                    _ if then == otherwise => then,
                    Ok(test) => {
                        RuleNode::Split { test: test.to_string(), then: then.into(), otherwise: otherwise.into() }
                    }
                    Err(why) => {
                        self.table.notes.push(format!("The rule goes without its test `{test}`: {why}."));
                        otherwise
                    }
                }
            }
        }
    }

    /// The default takes a place only if a pick can get as far as it.
    fn add_default(&mut self) {
        let Some(default) = self.evidence.common_default() else { return };
        let requires = self.requirements.of(&default);
        let is_chosen = self.table.configs.iter().any(|choice| choice.values == default);
        if is_chosen || leaves(&mut self.table.rule.clone()).iter().any(|leaf| self.is_reachable(&requires, leaf)) {
            self.table.default = Some(self.place_of(&default));
        }
    }

    fn add_exact_shapes(&mut self) -> Result<(), String> {
        let (evidence, groups) = (self.evidence, self.evidence.groups(&self.table)?);
        groups.iter().for_each(|group| self.cover(group));
        let picker = Picker::new(&self.table)?;
        let mut exact = Vec::new();
        for group in &groups {
            let mut sizes = evidence.family.shapes[group[0]].sizes.clone();
            sizes.retain(|name, _| !self.table.fixed_sizes.contains_key(name));
            let by_rule = picker.pick(&sizes)?;
            let config = self.best_answer(group, by_rule);
            if config != by_rule {
                exact.push(ExactShape { sizes, config });
            }
        }
        self.table.exact = exact;
        Ok(())
    }

    /// Where none of the table's configurations may be used on a group, adds the group's default or else its winner.
    fn cover(&mut self, group: &[usize]) {
        let evidence = self.evidence;
        if self.fits.iter().any(|fits| evidence.cost(group, fits).is_some()) {
            return;
        }
        let defaults = group.iter().filter_map(|&place| evidence.default_of(&evidence.family.shapes[place]));
        let winners = group.iter().filter_map(|&place| Some(evidence.winners[place].as_ref()?.0.clone()));
        if let Some(values) =
            defaults.chain(winners).find(|values| evidence.cost(group, &evidence.fits(values)).is_some())
        {
            self.place_of(&values);
        }
    }

    /// The rule's answer, unless it may not be used or a measured one is better. An estimate overrules another only to
    /// keep a shape from a measured configuration that the model expects to be beaten.
    fn best_answer(&self, group: &[usize], by_rule: Option<usize>) -> Option<usize> {
        let rated = |place: usize| Some((self.evidence.cost(group, &self.fits[place])?, place));
        let by_rule = by_rule.and_then(rated);
        let rivals = (0..self.fits.len()).filter_map(rated);
        let winners_ms: f64 = group.iter().map(|&place| self.evidence.weighted_ms(place)).sum();
        let is_rule_doubted = by_rule.is_some_and(|((cost, is_predicted), _)| is_predicted && cost >= winners_ms);
        let rivals = rivals.filter(|((cost, is_predicted), _)| {
            by_rule.is_none() || !is_predicted || (is_rule_doubted && *cost < winners_ms)
        });
        let best = by_rule.into_iter().chain(rivals).reduce(|best, rival| if rival.0 < best.0 { rival } else { best });
        best.map(|(_, place)| place)
    }

    /// Rates what a pick really answers for each tuned shape.
    fn rate(&mut self, unseen_loss: Option<f64>) -> Result<(), String> {
        let (picker, shapes) = (Picker::new(&self.table)?, &self.evidence.family.shapes);
        let mut quality =
            Quality { tuned_shapes: shapes.len(), unseen_loss: unseen_loss.map(rounded), ..Quality::default() };
        let (mut best_ms, mut picked_ms, mut unrated) = (0.0, 0.0, Vec::new());
        for (place, shape) in shapes.iter().enumerate() {
            let fit = picker.pick(&shape.sizes)?.map(|config| self.fits[config][place]);
            let Some(ratio) = fit.and_then(ratio).filter(|_| self.evidence.winners[place].is_some()) else {
                unrated.push(shape.task.as_str());
                continue;
            };
            *if matches!(fit, Some(Fit::Measured { .. })) { &mut quality.measured } else { &mut quality.predicted } +=
                1;
            // A pick that is expected to beat the winner loses nothing, and makes up for no other shape's loss.
            let ratio = ratio.max(1.0);
            best_ms += self.evidence.weighted_ms(place);
            picked_ms += self.evidence.weighted_ms(place) * ratio;
            quality.worst_loss = quality.worst_loss.max(rounded(ratio - 1.0));
        }
        quality.unrated = unrated.len();
        quality.loss = if best_ms > 0.0 { rounded(picked_ms / best_ms - 1.0) } else { 0.0 };
        self.table.quality = quality;
        if !unrated.is_empty() {
            self.table.notes.push(format!("No configuration is known to work for {}.", some_of(&unrated)));
        }
        Ok(())
    }
}

/// To a hundredth of a percent, and never below 0.
fn rounded(loss: f64) -> f64 {
    (loss.max(0.0) * 1e4).round() / 1e4 + 0.0
}

fn leaves(node: &mut RuleNode) -> Vec<&mut Vec<usize>> {
    match node {
        RuleNode::Leaf(places) => vec![places],
        RuleNode::Split { then, otherwise, .. } => leaves(then).into_iter().chain(leaves(otherwise)).collect(),
    }
}

/// Removes the configurations that no pick can give, and the derived sizes that nothing needs.
fn drop_unused(table: &mut FamilyTable) {
    let exact = table.exact.iter_mut().filter_map(|shape| shape.config.as_mut());
    let mut mentions: Vec<&mut usize> = leaves(&mut table.rule).into_iter().flatten().chain(exact).collect();
    mentions.extend(&mut table.default);
    let used: BTreeSet<usize> = mentions.iter().map(|place| **place).collect();
    table.configs = used.iter().map(|&place| table.configs[place].clone()).collect();
    let new_places: BTreeMap<usize, usize> = used.into_iter().zip(0..).collect();
    mentions.into_iter().for_each(|place| *place = new_places[place]);

    let names_in = |text: &String| -> Vec<String> {
        Expr::parse(text).map(|expr| expr.names().map(str::to_owned).collect()).unwrap_or_default()
    };
    let mut needed: BTreeSet<String> =
        table.configs.iter().flat_map(|choice| &choice.requires).flat_map(names_in).collect();
    for (name, text) in table.derived_sizes.iter().rev() {
        if needed.contains(name) {
            needed.extend(names_in(text));
        }
    }
    table.derived_sizes.retain(|(name, _)| needed.contains(name));
}

#[cfg(test)]
mod tests {
    use tunefleet_common::value::Value;

    use super::super::samples::{family, selection};
    use super::*;

    /// The `B` for `M = 2` and the quality, when the rule gives `B = 2` and the model expects these of `B = 2` and `B = 3`.
    fn outcome(ratios: [f64; 2]) -> (Value, Quality) {
        let fits = vec![Vec::new(), ratios.map(|ratio| Fit::Predicted { ratio }).to_vec()];
        let selection = Selection { fits, unseen_loss: Some(-0.5), ..selection(&[2, 3, 1]) };
        let family = family();
        let table = build(&family, &selection).unwrap();
        let picked = Picker::new(&table).unwrap().pick(&family.shapes[1].sizes).unwrap().unwrap();
        (table.configs[picked].values["B"].clone(), table.quality)
    }

    #[test]
    fn a_shape_is_not_held_to_a_winner_that_the_model_expects_to_be_beaten() {
        for (ratios, b, predicted) in [([0.4, 0.3], 2, 1), ([1.2, 0.5], 3, 1), ([1.2, 1.1], 1, 0)] {
            let (picked, quality) = outcome(ratios);
            assert_eq!((picked, quality.predicted), (Value::Int(b), predicted), "{ratios:?}");
            assert_eq!((quality.loss, quality.worst_loss, quality.unseen_loss), (0.0, 0.0, Some(0.0)));
        }
    }
}
