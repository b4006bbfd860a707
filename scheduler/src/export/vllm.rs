//! A family's winners as vLLM keeps its kernels' configurations.
//!
//! vLLM turns every key into an integer, and takes the entry whose key is nearest to the batch size.

use std::collections::BTreeMap;

use tunefleet_common::dispatch::json_line;
use tunefleet_common::value::{Value, Values};
use tunefleet_core::view::FamilyResults;

/// The size that keys the file. The error says why there is none.
fn key_size(family: &FamilyResults) -> Result<&str, String> {
    let all: Vec<&str> =
        family.shapes.iter().take(1).flat_map(|shape| shape.sizes.keys()).map(String::as_str).collect();
    let varies =
        |name: &&str| family.shapes.windows(2).any(|pair| pair[0].sizes.get(*name) != pair[1].sizes.get(*name));
    let varying: Vec<&str> = all.iter().copied().filter(varies).collect();
    match (varying.as_slice(), all.as_slice()) {
        (&[only], _) | ([], &[only]) => Ok(only),
        ([], _) if all.contains(&"M") => Ok("M"),
        ([], _) => Err("none of its sizes varies".to_owned()),
        _ => Err(format!("it varies in {}", varying.join(", "))),
    }
}

/// The error says why the family does not fit the format.
pub(crate) fn render(family: &FamilyResults) -> Result<String, String> {
    let size = key_size(family)?;
    let mut winners: BTreeMap<i64, (Values, &str)> = BTreeMap::new();
    for (shape, (winner, _)) in family.shapes.iter().filter_map(|shape| Some((shape, family.winner_of(shape)?))) {
        let Some(Value::Int(key)) = shape.sizes.get(size) else {
            return Err(format!("`{size}` is not an integer in task `{}`", shape.task));
        };
        if let Some((_, twin)) =
            winners.insert(*key, (winner.clone(), &shape.task)).filter(|(other, _)| *other != winner)
        {
            return Err(format!("tasks `{twin}` and `{}` both have {size} = {key}, and different winners", shape.task));
        }
    }
    let lines: Vec<String> =
        winners.iter().map(|(key, (config, _))| format!("  \"{key}\": {}", json_line(config))).collect();
    Ok(format!("{{\n{}\n}}\n", lines.join(",\n")))
}
