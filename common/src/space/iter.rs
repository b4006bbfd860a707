//! Counts through the groups of a space that is not listed, like an odometer.

use super::backtrack::{Backtracker, Order, Step};
use super::group::{Group, LISTING_WORK};
use crate::value::Config;

struct GroupCursor<'a> {
    group: &'a Group,
    walk: Backtracker<'a>,
    next_row: usize,
}

impl GroupCursor<'_> {
    /// Writes the group's next values, or rewinds if there are none.
    fn advance(&mut self, positions: &mut [u32]) -> bool {
        let Group { plan, rows, is_listed, .. } = self.group;
        if *is_listed && self.next_row < rows.len() {
            plan.write(rows.row(self.next_row), positions);
            self.next_row += 1;
        } else if !is_listed && self.walk.advance(self.walk.work + LISTING_WORK, Order::ascending) == Step::Found {
            plan.write(plan.read(&self.walk.positions), positions);
        } else {
            self.next_row = 0;
            self.walk.restart();
            return false;
        }
        true
    }
}

pub(super) fn through(groups: &[Group], column_count: usize) -> impl Iterator<Item = Config> + Send {
    let mut cursors: Vec<_> =
        groups.iter().map(|group| GroupCursor { group, walk: Backtracker::new(&group.plan), next_row: 0 }).collect();
    let mut positions = vec![0; column_count];
    let mut has_started = false;
    std::iter::from_fn(move || {
        let first_rewound = if std::mem::replace(&mut has_started, true) {
            cursors.iter_mut().rposition(|cursor| cursor.advance(&mut positions))? + 1
        } else {
            0
        };
        let advanced = cursors[first_rewound..].iter_mut().all(|cursor| cursor.advance(&mut positions));
        advanced.then(|| positions.iter().copied().collect())
    })
    .fuse()
}
