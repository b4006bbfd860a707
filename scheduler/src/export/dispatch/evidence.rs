//! What is known of a configuration on a tuned shape.

use std::collections::BTreeMap;

use tunefleet_common::dispatch::FamilyTable;
use tunefleet_common::expr::Expr;
use tunefleet_common::spec::SpaceSpec;
use tunefleet_common::value::{Config, Parameter, Values};
use tunefleet_core::view::{FamilyResults, Fit, Selection, ShapeResults};

/// A family's results, with the selector's estimates for what was not measured.
pub(super) struct Evidence<'a> {
    pub(super) family: &'a FamilyResults,
    selection: &'a Selection,
    /// Each distinct constraint of the family's spaces, by its text.
    pub(super) constraints: BTreeMap<&'a str, Expr>,
    /// Each shape's winner and its time in milliseconds.
    pub(super) winners: Vec<Option<(Values, f64)>>,
}

impl<'a> Evidence<'a> {
    pub(super) fn new(family: &'a FamilyResults, selection: &'a Selection) -> Result<Self, String> {
        let mut constraints = BTreeMap::new();
        for text in family.spaces.iter().flat_map(|space| &space.constraints).chain(&family.implied_constraints) {
            if !constraints.contains_key(text.as_str()) {
                constraints.insert(text.as_str(), Expr::parse(text).map_err(|error| format!("`{text}`: {error}"))?);
            }
        }
        let winners = family.shapes.iter().map(|shape| family.winner_of(shape)).collect();
        Ok(Self { family, selection, constraints, winners })
    }

    /// The places of the shapes, in groups that a pick cannot tell apart because their sizes are equal.
    pub(super) fn groups(&self, table: &FamilyTable) -> Result<Vec<Vec<usize>>, String> {
        let mut groups: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (place, shape) in self.family.shapes.iter().enumerate() {
            groups.entry(table.key_of(&shape.sizes)?).or_default().push(place);
        }
        Ok(groups.into_values().collect())
    }

    /// How a configuration does on each shape. Where there is no estimate, its worst measured ratio stands in. An
    /// estimate is below 1 where the model expects the configuration to beat the shape's winner.
    pub(super) fn fits(&self, values: &Values) -> Vec<Fit> {
        let known: Vec<Option<Fit>> = (0..self.winners.len()).map(|place| self.known_fit(place, values)).collect();
        let worst = known.iter().flatten().copied().filter_map(ratio).fold(1.0, f64::max);
        let column = self.selection.configs.iter().position(|chosen| chosen == values);
        let estimate = |place: usize| ratio(*self.selection.fits.get(place)?.get(column?)?).filter(|r| r.is_finite());
        let predicted = |place| Fit::Predicted { ratio: estimate(place).unwrap_or(worst) };
        known.into_iter().enumerate().map(|(place, fit)| fit.unwrap_or_else(|| predicted(place))).collect()
    }

    fn known_fit(&self, place: usize, values: &Values) -> Option<Fit> {
        let shape = &self.family.shapes[place];
        let Some(config) = listed(self.family.space_of(shape), values) else { return Some(Fit::Invalid) };
        let result = shape.results.iter().find(|(measured, _)| *measured == config).map(|(_, time_ms)| *time_ms);
        match (result, &self.winners[place]) {
            (Some(Some(time_ms)), Some((_, best_ms))) => Some(Fit::Measured { ratio: time_ms / best_ms }),
            (Some(_), _) => Some(Fit::Fails),
            (None, _) => (!self.meets_constraints(shape, values)).then_some(Fit::Invalid),
        }
    }

    pub(super) fn meets_constraints(&self, shape: &ShapeResults, values: &Values) -> bool {
        let scope = scope(shape, values);
        let mut own = self.family.space_of(shape).constraints.iter().chain(&self.family.implied_constraints);
        own.all(|text| self.constraints[text.as_str()].holds(&scope) == Ok(true))
    }

    pub(super) fn default_of(&self, shape: &ShapeResults) -> Option<Values> {
        shape.default.as_ref().map(|default| default.values(&self.family.space_of(shape).parameters))
    }

    /// The default that most shapes have, unless it failed wherever it ran.
    pub(super) fn common_default(&self) -> Option<Values> {
        let mut counts: BTreeMap<String, (usize, Values)> = BTreeMap::new();
        for default in self.family.shapes.iter().filter_map(|shape| self.default_of(shape)) {
            counts.entry(format!("{default:?}")).or_insert((0, default)).0 += 1;
        }
        let (_, default) = counts.into_values().max_by_key(|(count, _)| *count)?;
        let fits = self.fits(&default);
        let has_run = fits.iter().any(|fit| matches!(fit, Fit::Measured { .. }));
        (has_run || !fits.contains(&Fit::Fails)).then_some(default)
    }

    /// The weighted time of a shape's winner, or 0 if it has none.
    pub(super) fn weighted_ms(&self, place: usize) -> f64 {
        self.winners[place].as_ref().map_or(0.0, |(_, best_ms)| best_ms * self.family.shapes[place].weight)
    }

    /// A configuration's cost on a group, given its `fits`, and then whether that is only predicted. Less is better.
    /// `None` if it is invalid or fails for any member.
    pub(super) fn cost(&self, group: &[usize], fits: &[Fit]) -> Option<(f64, bool)> {
        let cost =
            group.iter().map(|&place| Some(ratio(fits[place])? * self.weighted_ms(place))).sum::<Option<f64>>()?;
        Some((cost, group.iter().any(|&place| matches!(fits[place], Fit::Predicted { .. }))))
    }
}

pub(super) fn ratio(fit: Fit) -> Option<f64> {
    match fit {
        Fit::Measured { ratio } | Fit::Predicted { ratio } => Some(ratio),
        Fit::Fails | Fit::Invalid => None,
    }
}

/// Everything that a constraint may name.
pub(super) fn scope(shape: &ShapeResults, values: &Values) -> Values {
    let all = shape.sizes.iter().chain(&shape.derived_sizes).chain(values);
    all.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// The configuration in a space's own form, if the space lists it. It may still break a constraint.
pub(super) fn listed(space: &SpaceSpec, values: &Values) -> Option<Config> {
    let position = |parameter: &Parameter| {
        let wanted = values.get(&parameter.name)?;
        parameter.values.iter().position(|value| value == wanted).map(|position| position as u32)
    };
    let config: Config = space.parameters.iter().map(position).collect::<Option<_>>()?;
    space.entries.as_ref().is_none_or(|entries| entries.binary_search(&config).is_ok()).then_some(config)
}
