//! What the constraints ask of the sizes, once a configuration is chosen.
//!
//! A shape that was not tuned must meet the constraints of every member. Where a dispatch file cannot compute one, it
//! allows only the sizes at which the constraint was seen to hold.

use std::collections::{BTreeMap, BTreeSet};

use tunefleet_common::dispatch::{FamilyTable, SizeType};
use tunefleet_common::expr::Expr;
use tunefleet_common::expr::portable::Term;
use tunefleet_common::spec::BackendKind;
use tunefleet_common::value::{Value, Values};
use tunefleet_core::view::ShapeResults;

use super::evidence::{Evidence, listed, scope};

/// The requirement of a configuration that only exact shapes may use.
pub(super) const NEVER: &str = "False";
/// The most sets of sizes that one requirement lists. More would be no easier to read than exact shapes.
const MAX_LISTED: usize = 32;

pub(super) struct Requirements<'a> {
    evidence: &'a Evidence<'a>,
    /// The derived sizes that a dispatch file can compute, in order.
    derived: Vec<(&'a str, Term)>,
    /// For every size, derived or not, the sizes of a pick that decide it.
    sources: BTreeMap<&'a str, BTreeSet<&'a str>>,
    /// Each shape's sizes, as a pick would have them.
    picked_sizes: Vec<Values>,
    /// Requirements that any sizes meet. `N % BLOCK == 0` leaves one for a block of 1, which many defaults have.
    truisms: BTreeSet<String>,
    pub(super) notes: BTreeSet<String>,
}

impl<'a> Requirements<'a> {
    pub(super) fn new(evidence: &'a Evidence<'a>, table: &FamilyTable) -> Result<Self, String> {
        let family = evidence.family;
        let given = family.shapes.iter().take(1).flat_map(|shape| shape.sizes.keys());
        let integers = table.sizes.iter().filter(|(_, kind)| **kind == SizeType::Integer);
        let mut this = Self {
            evidence,
            derived: Vec::new(),
            sources: given.map(|name| (name.as_str(), [name.as_str()].into())).collect(),
            picked_sizes: family.shapes.iter().map(|shape| table.complete(&shape.sizes)).collect::<Result<_, _>>()?,
            truisms: integers.map(|(name, _)| format!("{name} % 1 == 0")).collect(),
            notes: BTreeSet::new(),
        };
        for (name, text) in &family.derived_sizes {
            let expr = Expr::parse(text).map_err(|error| format!("`{text}`: {error}"))?;
            this.sources.insert(name, this.sources_of(&expr));
            if let Ok(term) = this.portable(&expr, &Values::new()) {
                for sizes in &mut this.picked_sizes {
                    sizes.extend(term.evaluate(sizes).map(|value| (name.clone(), value)));
                }
                this.derived.push((name, term));
            }
        }
        Ok(this)
    }

    fn sources_of(&self, expr: &Expr) -> BTreeSet<&'a str> {
        expr.names().filter_map(|name| self.sources.get(name)).flatten().copied().collect()
    }

    fn portable(&self, expr: &Expr, values: &Values) -> Result<Term, String> {
        let term = Term::specialise(expr, values)?;
        let is_computed = |name: &&str| {
            self.sources.get(name).is_some_and(|sources| sources.contains(name))
                || self.derived.iter().any(|(derived, _)| derived == name)
        };
        let beyond = term.names().into_iter().find(|name| !is_computed(name)).map(str::to_owned);
        beyond.map_or(Ok(term), |name| Err(format!("a dispatch file cannot compute the size `{name}`")))
    }

    pub(super) fn of(&mut self, values: &Values) -> Vec<String> {
        if self.is_missing_from_a_space(values) {
            self.notes.insert(
                "The parameters' values differ between its shapes, so a configuration that some shape lacks is picked \
                 only for tuned shapes. State the dependence as a constraint to lift that."
                    .to_owned(),
            );
            return vec![NEVER.to_owned()];
        }
        let mut texts = Vec::new();
        for constraint in self.evidence.constraints.values() {
            let term = self
                .carried_over(constraint, values)
                .map_or_else(|why| self.restricted(constraint, values, &why), Some);
            match term.as_ref().map(|term| (term.constant_truth(), term.to_string())) {
                None | Some((Some(false), _)) => return vec![NEVER.to_owned()],
                Some((None, text)) if !texts.contains(&text) && !self.truisms.contains(&text) => texts.push(text),
                Some(_) => {}
            }
        }
        texts
    }

    /// A recording that lacks a configuration says only that nobody measured it.
    fn is_missing_from_a_space(&self, values: &Values) -> bool {
        let family = self.evidence.family;
        let lacks = |shape: &ShapeResults| {
            listed(family.space_of(shape), values).is_none() && self.evidence.meets_constraints(shape, values)
        };
        family.shapes.iter().any(|shape| shape.backend != BackendKind::Replay && lacks(shape))
    }

    /// Each tuned shape, with its sizes as a pick would have them.
    fn shapes(&self) -> impl Iterator<Item = (&ShapeResults, &Values)> {
        self.evidence.family.shapes.iter().zip(&self.picked_sizes)
    }

    fn carried_over(&self, constraint: &Expr, values: &Values) -> Result<Term, String> {
        let term = self.portable(constraint, values)?;
        if self.shapes().any(|(shape, sizes)| term.evaluate(sizes).is_none() && holds(constraint, shape, values)) {
            return Err("it needs arithmetic on text, or on integers beyond 64 bits".to_owned());
        }
        Ok(term)
    }

    /// `None` where there are no such sizes, or too many to list.
    fn restricted(&mut self, constraint: &Expr, values: &Values, why: &str) -> Option<Term> {
        let names: Vec<&str> = self.sources_of(constraint).into_iter().collect();
        self.notes.insert(format!(
            "The constraint `{}` is taken to hold only for tuned values of {}: {why}.",
            constraint.text(),
            names.join(", ")
        ));
        let mut rows: Vec<Vec<Value>> = Vec::new();
        for (_, sizes) in self.shapes().filter(|(shape, _)| holds(constraint, shape, values)) {
            let row = names.iter().map(|name| sizes.get(*name).cloned()).collect::<Option<_>>()?;
            if rows.len() <= MAX_LISTED && !rows.contains(&row) {
                rows.push(row);
            }
        }
        Term::one_of(&names, &rows).ok().filter(|_| (1..=MAX_LISTED).contains(&rows.len()))
    }

    /// Every derived size that a dispatch file can compute, with its expression.
    pub(super) fn derived_sizes(&self) -> Vec<(String, String)> {
        self.derived.iter().map(|(name, term)| ((*name).to_owned(), term.to_string())).collect()
    }
}

fn holds(constraint: &Expr, shape: &ShapeResults, values: &Values) -> bool {
    constraint.holds(&scope(shape, values)) == Ok(true)
}
