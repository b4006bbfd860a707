//! What the tables and the pages share in folding a family into one row.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use tunefleet_common::value::{Value, Values};

/// The items of each family together, where its first item stood. An item of no family is alone.
pub(crate) fn by_family<'a, T>(items: &'a [T], family: impl Fn(&'a T) -> Option<&'a str>) -> Vec<Vec<&'a T>> {
    let (mut groups, mut positions) = (Vec::<Vec<&T>>::new(), HashMap::new());
    for item in items {
        let position = family(item).map_or(groups.len(), |name| *positions.entry(name).or_insert(groups.len()));
        match groups.get_mut(position) {
            Some(group) => group.push(item),
            None => groups.push(vec![item]),
        }
    }
    groups
}

/// The sizes that differ among the shapes, as `M 1 to 4096, TYPE 2 values`. `None` if none does.
pub(crate) fn size_ranges<'a>(shapes: impl Iterator<Item = &'a Values>) -> Option<String> {
    const MAX_SHOWN: usize = 4;
    let mut columns: BTreeMap<&str, Vec<&Value>> = BTreeMap::new();
    shapes.flatten().for_each(|(name, size)| columns.entry(name).or_default().push(size));
    let describe = |(name, sizes): (&&str, &Vec<&Value>)| {
        let distinct = sizes.iter().map(|size| size.to_string()).collect::<BTreeSet<_>>().len();
        let numbers = sizes.iter().map(|size| size.as_f64()).collect::<Option<Vec<f64>>>().unwrap_or_default();
        let ends = numbers.iter().copied().reduce(f64::min).zip(numbers.iter().copied().reduce(f64::max));
        let range = ends.map_or_else(|| format!("{distinct} values"), |(low, high)| format!("{low} to {high}"));
        (distinct > 1).then(|| format!("{name} {range}"))
    };
    let mut ranges: Vec<String> = columns.iter().filter_map(describe).collect();
    if ranges.len() > MAX_SHOWN {
        ranges.splice(MAX_SHOWN.., ["…".to_owned()]);
    }
    (!ranges.is_empty()).then(|| ranges.join(", "))
}
