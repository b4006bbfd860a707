//! Answers picks from one family of a dispatch file.

use std::collections::BTreeMap;

use super::{FamilyTable, RuleNode, ShapeKey};
use crate::expr::portable::Term;
use crate::value::{Value, Values};
use crate::{limits, suggest};

/// A family's table, checked and with its expressions parsed.
pub struct Picker<'a> {
    pub(super) table: &'a FamilyTable,
    pub(super) derived_sizes: Vec<(&'a str, Term)>,
    /// Those of each configuration.
    pub(super) requirements: Vec<Vec<Term>>,
    pub(super) rule: Branch<'a>,
    pub(super) exact: BTreeMap<ShapeKey, Option<usize>>,
}

pub(super) enum Branch<'a> {
    Leaf(&'a [usize]),
    Split(Term, Box<[Branch<'a>; 2]>),
}

impl<'a> Picker<'a> {
    /// The error says what is wrong with the table.
    pub fn new(table: &'a FamilyTable) -> Result<Self, String> {
        if table.sizes.len() + table.derived_sizes.len() > limits::SIZES {
            return Err(format!("it has more sizes than the limit of {}", limits::SIZES));
        }
        let mut names: Vec<&str> = table.sizes.keys().map(String::as_str).collect();
        let rule = branch(table, &table.rule, &names)?;
        let mut derived_sizes = Vec::new();
        for (name, text) in &table.derived_sizes {
            if names.contains(&name.as_str()) {
                return Err(format!("the size `{name}` is given twice"));
            }
            derived_sizes.push((name.as_str(), term(text, &names)?));
            names.push(name);
        }
        let terms = |texts: &[String]| texts.iter().map(|text| term(text, &names)).collect();
        let requirements = table.configs.iter().map(|choice| terms(&choice.requires)).collect::<Result<_, _>>()?;
        table.fixed_sizes.iter().try_for_each(|(name, _)| table.size(name, &table.fixed_sizes).map(drop))?;
        let mut exact = BTreeMap::new();
        for shape in &table.exact {
            exact.insert(table.key_of(&shape.sizes)?, shape.config);
        }
        check_places(table, exact.values().chain([&table.default]).flatten())?;
        Ok(Self { table, derived_sizes, requirements, rule, exact })
    }

    /// The place in the table's `configs` of the one for these sizes, or `None` if none may be used. The error says what
    /// is wrong with the sizes.
    pub fn pick(&self, sizes: &Values) -> Result<Option<usize>, String> {
        let key = self.table.key_of(sizes)?;
        if let Some(answer) = self.exact.get(&key) {
            return Ok(*answer);
        }
        let mut sizes: Values = self.table.sizes.keys().cloned().zip(key.0).collect();
        for (name, term) in &self.derived_sizes {
            sizes.extend(term.evaluate(&sizes).map(|value| ((*name).to_owned(), value)));
        }
        let mut node = &self.rule;
        let candidates = loop {
            match node {
                Branch::Leaf(candidates) => break *candidates,
                Branch::Split(test, sides) => node = &sides[usize::from(!test.holds(&sizes))],
            }
        };
        let is_allowed = |place: &usize| self.requirements[*place].iter().all(|term| term.holds(&sizes));
        Ok(candidates.iter().copied().chain(self.table.default).find(is_allowed))
    }
}

impl FamilyTable {
    /// Every size of a pick, with the fixed ones filled in. The error says what is wrong with the sizes.
    pub fn key_of(&self, given: &Values) -> Result<ShapeKey, String> {
        let unknown = given.keys().filter(|name| !self.sizes.contains_key(*name));
        unknown.chain(self.sizes.keys()).map(|name| self.size(name, given)).collect::<Result<_, _>>().map(ShapeKey)
    }

    /// As [`Self::key_of`], by name.
    pub fn complete(&self, given: &Values) -> Result<Values, String> {
        Ok(self.sizes.keys().cloned().zip(self.key_of(given)?.0).collect())
    }

    fn size(&self, name: &str, given: &Values) -> Result<Value, String> {
        let Some(kind) = self.sizes.get(name) else {
            let advice = suggest::advice(name, &self.sizes.keys().map(String::as_str).collect::<Vec<_>>());
            return Err(format!(
                "`{name}` is not a size that a pick takes; {}",
                advice.as_deref().unwrap_or("it takes none")
            ));
        };
        let Some(value) = given.get(name).or_else(|| self.fixed_sizes.get(name)) else {
            let needed: Vec<&str> = self.varying_sizes().collect();
            return Err(format!("the size `{name}` is missing; a pick needs {}", needed.join(", ")));
        };
        let shown = || serde_json::to_string(value).unwrap_or_default();
        kind.convert(value).ok_or_else(|| format!("the size `{name}` must be {}, not {}", kind.describe(), shown()))
    }

    /// The sizes that a pick must be given.
    pub fn varying_sizes(&self) -> impl Iterator<Item = &str> {
        self.sizes.keys().filter(|name| !self.fixed_sizes.contains_key(*name)).map(String::as_str)
    }
}

fn term(text: &str, names: &[&str]) -> Result<Term, String> {
    const MAX_SHOWN_CHARS: usize = 100;
    Term::parse(text, names).map_err(|problem| format!("in `{text:.MAX_SHOWN_CHARS$}`, {problem}"))
}

fn branch<'a>(table: &FamilyTable, node: &'a RuleNode, names: &[&str]) -> Result<Branch<'a>, String> {
    match node {
        RuleNode::Leaf(places) => check_places(table, places).map(|()| Branch::Leaf(places)),
        RuleNode::Split { test, then, otherwise } => {
            let sides = [branch(table, then, names)?, branch(table, otherwise, names)?];
            Ok(Branch::Split(term(test, names)?, Box::new(sides)))
        }
    }
}

fn check_places<'a>(table: &FamilyTable, places: impl IntoIterator<Item = &'a usize>) -> Result<(), String> {
    let beyond = places.into_iter().find(|place| **place >= table.configs.len());
    beyond.map_or(Ok(()), |place| Err(format!("it has no configuration {place}")))
}
