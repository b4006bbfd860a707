//! Public items still answer to their former names.

#[test]
fn the_limit_on_relatives_keeps_its_former_name() {
    assert_eq!(tunefleet_search::MOST_RELATIVES, tunefleet_search::MAX_RELATIVES);
}
