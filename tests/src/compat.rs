//! Former names of public items, kept so that programs which use them still compile.

pub use crate::WAIT_TIMEOUT as PATIENCE;
pub use crate::servers::{HttpReply as Reply, SchedulerProcess as Scheduler, TestFleet as Fleet};

#[cfg(test)]
mod tests {
    use std::any::TypeId;

    use crate::servers;

    #[test]
    fn the_former_paths_name_the_same_items() {
        assert_eq!(crate::PATIENCE, crate::WAIT_TIMEOUT);
        assert_eq!(TypeId::of::<servers::Fleet>(), TypeId::of::<servers::TestFleet>());
        assert_eq!(TypeId::of::<servers::Reply>(), TypeId::of::<servers::HttpReply>());
        assert_eq!(TypeId::of::<servers::Scheduler>(), TypeId::of::<servers::SchedulerProcess>());
    }
}
