//! vLLM's `{"M": config}` files. They hold winners and no times, so they give configurations to try first.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::document::Item;
use super::entry::Instance;
use super::error::Problem;
use crate::space::Space;
use crate::spec::TaskSpec;
use crate::text;
use crate::value::{Config, Value, Values};

/// The entry that vLLM itself would use, and the next nearest.
const ENTRIES_TRIED: usize = 2;
const MAX_ENTRIES: usize = 20_000;

/// Each entry's `M` and configuration, by ascending `M`.
pub(super) struct Winners(Vec<(u64, Values)>);

impl Winners {
    /// `None` unless it is a JSON object in which some key is a whole number. Other keys, such as `triton_version`, are
    /// passed over.
    pub(super) fn parse(bytes: &[u8]) -> Option<Result<Self, String>> {
        let fields: BTreeMap<String, Json> =
            serde_json::from_str(&text::decode(&text::gunzip(bytes).ok()?).ok()?).ok()?;
        let mut entries = Vec::new();
        for (size, config) in fields.into_iter().filter_map(|(key, config)| Some((key.trim().parse().ok()?, config))) {
            let Ok(config) = serde_json::from_value(config) else {
                return Some(Err(format!(
                    r#"its entry "{size}" is no configuration; write it as {{"BLOCK_SIZE_M": 16}}"#
                )));
            };
            entries.push((size, config));
        }
        if entries.len() > MAX_ENTRIES {
            return Some(Err(format!("it has more entries than the limit of {MAX_ENTRIES}")));
        }
        entries.sort_by_key(|(size, _)| *size);
        (!entries.is_empty()).then_some(Ok(Self(entries)))
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().take(1).flat_map(|(_, config)| config.keys()).map(String::as_str)
    }

    /// The task's valid configurations that are nearest to the entries for the nearest sizes. `item` names the file.
    pub(super) fn nearest(
        &self,
        task: Instance<'_>,
        item: Item<'_>,
        spec: &TaskSpec,
        space: &Space,
        warnings: &mut Vec<Problem>,
    ) -> Vec<Config> {
        let size = size_to_match(task, &spec.sizes).unwrap_or_else(|| {
            let middle = self.0[self.0.len() / 2].0;
            let problem =
                item.problem(format!("no size stands for this file's M, so its entries near {middle} are tried"));
            warnings.push(problem.with_help(r#"name that size `M`, or add one such as `M = "tokens"` to `sizes`"#));
            middle as f64
        });
        let above = self.0.partition_point(|(other, _)| (*other as f64) < size);
        let mut near: Vec<_> = self.0[above.saturating_sub(ENTRIES_TRIED)..].iter().take(2 * ENTRIES_TRIED).collect();
        let gap = |entry: &(u64, Values)| (entry.0 as f64 - size).abs();
        near.sort_by(|left, right| gap(left).total_cmp(&gap(right)));
        near.iter().take(ENTRIES_TRIED).filter_map(|(_, config)| space.nearest(config, spec.default.as_ref())).collect()
    }
}

/// `M`, or else the only number that varies in a family, or the only one that a lone task has.
fn size_to_match(task: Instance<'_>, sizes: &Values) -> Option<f64> {
    let varying = task.entry.shapes.as_ref().map(|shapes| &shapes.varying).filter(|varying| !varying.is_empty());
    let mut numbers = sizes
        .iter()
        .filter(|(name, _)| varying.is_none_or(|varying| varying.contains(name)))
        .filter_map(|(_, size)| if let Value::Int(size) = size { Some(*size as f64) } else { None });
    sizes.get("M").and_then(Value::as_f64).or_else(|| numbers.next().filter(|_| numbers.next().is_none()))
}
