//! A small family for unit tests, which choose its configurations themselves.

use serde_json::json;
use tunefleet_common::value::{Value, Values};
use tunefleet_core::view::{FamilyResults, Rule, Selection};

/// `B = 2` takes 1 ms on the shape `M = 1`. The shape `M = 2` has measured only `B = 1`.
pub(crate) fn family() -> FamilyResults {
    let shape = |m: i64, results| {
        json!({"task": format!("f[M={m}]"), "id": format!("{m:012}"), "backend": "replay", "sizes": {"M": m},
               "derived_sizes": {}, "weight": 1, "space": 0, "default": [0], "results": results})
    };
    let family = json!({
        "name": "f", "derived_sizes": [], "implied_constraints": [], "left_out": [],
        "spaces": [{"parameters": [{"name": "B", "values": [1, 2, 3]}], "constraints": [], "sizes": {}}],
        "shapes": [shape(1, json!([[[0], 3.0], [[1], 1.0], [[2], 2.0]])), shape(2, json!([[[0], 3.0]]))],
    });
    serde_json::from_value(family).unwrap()
}

/// These values of `B`, ranked in this order for every shape, with no estimates.
pub(crate) fn selection(values: &[i64]) -> Selection {
    Selection {
        configs: values.iter().map(|&b| Values::from([("B".to_owned(), Value::Int(b))])).collect(),
        rule: Rule::Leaf((0..values.len()).collect()),
        fits: Vec::new(),
        losses_by_count: Vec::new(),
        unseen_loss: None,
        importances: Vec::new(),
    }
}
