//! The stored form of a recording's entries: rows packed into bits, in base64.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::limits;
use crate::space::rows::Rows;
use crate::value::Config;

/// A sorted list of configurations. Each is a row that holds, for each parameter, the position of its value.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "PackedConfigs")]
pub(super) struct Packed {
    /// How many bits each parameter's position takes in a row.
    bits: Vec<u8>,
    /// The rows, in base64. A row's positions are packed from the lowest bit of its first byte upwards, and it is
    /// padded to whole bytes, of which it has at least one.
    rows: String,
}

pub(super) fn serialize<S: Serializer>(entries: &Option<Vec<Config>>, serializer: S) -> Result<S::Ok, S::Error> {
    let pack = |entries: &Vec<Config>| {
        let mut largest = vec![0; entries.first().map_or(0, |first| first.0.len())];
        for entry in entries {
            largest.iter_mut().zip(&entry.0).for_each(|(largest, &position)| *largest = position.max(*largest));
        }
        let mut rows = Rows::new(largest.into_iter());
        entries.iter().for_each(|entry| rows.push(entry.0.iter().copied()));
        let (bits, bytes) = rows.into_parts();
        Packed { bits, rows: STANDARD.encode(bytes) }
    };
    entries.as_ref().map(pack).serialize(serializer)
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<Config>>, D::Error> {
    let Some(Packed { bits, rows }) = Option::deserialize(deserializer)? else { return Ok(None) };
    let column_count = bits.len();
    let rows = STANDARD.decode(rows).ok().and_then(|bytes| Rows::from_parts(bits, bytes));
    let rows = rows.ok_or_else(|| D::Error::custom("the entries are damaged"))?;
    if rows.len().saturating_mul(column_count) > limits::ENTRY_VALUES {
        return Err(D::Error::custom(format!(
            "the entries hold more than the limit of {} values",
            limits::ENTRY_VALUES
        )));
    }
    let mut entries: Vec<Config> = Vec::new();
    for index in 0..rows.len() {
        let entry = rows.row(index).collect();
        if entries.last().is_some_and(|last| *last >= entry) {
            return Err(D::Error::custom("the entries are not sorted and distinct"));
        }
        entries.push(entry);
    }
    Ok(Some(entries))
}
