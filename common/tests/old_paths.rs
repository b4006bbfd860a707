//! Public items still answer to their former names.

use std::sync::Arc;

use tunefleet_common::space::{Remark, Space};
use tunefleet_common::spec::SpaceSpec;
use tunefleet_common::value::{Parameter, Value, Values};

#[test]
fn spaces_keep_their_old_paths() {
    let parameters = vec![Parameter { name: "x".into(), values: vec![Value::Int(1), Value::Int(2)] }];
    let spec = Arc::new(SpaceSpec { parameters, constraints: vec!["x > 'a'".into()], entries: None });
    let space = Space::build(&spec, &Values::new()).unwrap();
    let Remark { constraint, .. } = space.obstacle().unwrap();
    assert_eq!(constraint, "x > 'a'");
    assert_eq!(space.suspects().count(), 1);
    assert_eq!(spec.widest_bytes(), spec.max_config_bytes());
}
