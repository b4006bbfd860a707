//! A space as the product of its independent groups. Tasks whose spaces are equal share one decomposition.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use super::group::{Group, LISTING_WORK};
use super::plan::GroupPlan;
use super::{ConstraintNote, Size};
use crate::expr::{Binding, Domain, Expr, Predicate};
use crate::value::{Parameter, Values};

static CACHE: Mutex<DecompositionCache> =
    Mutex::new(DecompositionCache { by_content: BTreeMap::new(), newest: VecDeque::new() });

struct DecompositionCache {
    by_content: BTreeMap<[u8; 32], Weak<Decomposition>>,
    /// Kept alive for callers that build one task's space after another and keep none.
    newest: VecDeque<Arc<Decomposition>>,
}

impl DecompositionCache {
    fn insert(&mut self, key: [u8; 32], decomposition: &Arc<Decomposition>) {
        const NEWEST_KEPT: usize = 16;
        self.newest.push_front(decomposition.clone());
        self.newest.truncate(NEWEST_KEPT);
        if self.by_content.len().is_power_of_two() {
            self.by_content.retain(|_, decomposition| decomposition.strong_count() > 0);
        }
        self.by_content.insert(key, Arc::downgrade(decomposition));
    }
}

/// Which groups have their valid rows listed.
#[derive(Clone, Copy, Debug)]
pub(super) enum Listing {
    Affordable,
    Small,
}

#[derive(Debug)]
pub(super) struct Decomposition {
    pub(super) groups: Vec<Group>,
    /// A rule that is false whatever the parameters are.
    pub(super) contradiction: Option<ConstraintNote>,
}

impl Decomposition {
    pub(super) fn shared(
        parameters: &[Parameter],
        mut rules: Vec<Expr>,
        sizes: &Values,
        listing: Listing,
    ) -> Arc<Self> {
        rules.sort_by(|left, right| left.text().cmp(right.text()));
        let used: BTreeSet<&str> = rules.iter().flat_map(Expr::names).collect();
        let used_sizes: Vec<_> = sizes.iter().filter(|(name, _)| used.contains(name.as_str())).collect();
        let texts: Vec<&str> = rules.iter().map(Expr::text).collect();
        let key = blake3::hash(format!("{parameters:?}{texts:?}{used_sizes:?}{listing:?}").as_bytes()).into();

        let lock = || CACHE.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(decomposition) = lock().by_content.get(&key).and_then(Weak::upgrade) {
            return decomposition;
        }
        let decomposition = Arc::new(Self::new(parameters, rules, sizes, listing));
        lock().insert(key, &decomposition);
        decomposition
    }

    fn new(parameters: &[Parameter], rules: Vec<Expr>, sizes: &Values, listing: Listing) -> Self {
        let (varying, constant): (Vec<_>, Vec<_>) =
            bind(parameters, rules, sizes).into_iter().partition(|rule| rule.columns().next().is_some());
        let contradiction = constant.iter().find_map(|rule| match rule.holds(&[], &mut 0) {
            Ok(true) => None,
            verdict => Some(ConstraintNote { constraint: rule.text().to_owned(), error: verdict.err() }),
        });
        let value_counts: Vec<u32> = parameters.iter().map(|parameter| parameter.values.len() as u32).collect();
        let mut work_left = LISTING_WORK;
        let groups = GroupPlan::split(&value_counts, varying).into_iter().map(|plan| match listing {
            Listing::Affordable => Group::enumerate(plan, &mut work_left),
            Listing::Small => Group::enumerate_if_small(plan, &mut work_left),
        });
        Self { groups: groups.collect(), contradiction }
    }

    pub(super) fn size(&self) -> Size {
        let start = Size::Exact(self.contradiction.is_none().into());
        self.groups.iter().fold(start, |size, group| size.times(group.size))
    }

    pub(super) fn allows(&self, positions: &[u32]) -> bool {
        self.contradiction.is_none() && self.groups.iter().all(|group| group.plan.allows(positions, &mut 0))
    }

    /// The rule that is most to blame, if no valid configuration is known.
    pub(super) fn blocking_constraint(&self) -> Option<&ConstraintNote> {
        self.contradiction.as_ref().or_else(|| self.groups.iter().find(|group| group.rows.len() == 0)?.note.as_ref())
    }
}

/// The rules, ready to be evaluated on configurations of these parameters.
pub(super) fn bind(parameters: &[Parameter], rules: Vec<Expr>, sizes: &Values) -> Vec<Predicate> {
    let mut bindings = BTreeMap::new();
    for (name, size) in sizes {
        bindings.insert(name.as_str(), Binding { column: None, domain: Domain::new(std::slice::from_ref(size)) });
    }
    for (column, Parameter { name, values }) in parameters.iter().enumerate() {
        bindings.insert(name, Binding { column: (values.len() > 1).then_some(column), domain: Domain::new(values) });
    }
    rules.into_iter().map(|rule| Predicate::new(rule, |name| bindings.get(name).cloned())).collect()
}
