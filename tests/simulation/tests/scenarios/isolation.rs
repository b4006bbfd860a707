//! Work that cannot run, or is no longer wanted, takes nothing from other work.

use tunefleet_simulation::{CampaignPlan, Fault, SimMachine, World};

use crate::improving;

fn lacking(task: &'static str) -> Fault {
    Fault::Join(SimMachine { lacks: Some(task), ..SimMachine::of_class("a") })
}

/// A campaign of one task, which has the same name, and whose trials take a second.
fn steady(name: &str, trials: u64) -> CampaignPlan {
    CampaignPlan::new(name, [improving(name).cost(1.0, 0.0)]).trials(trials).round_size(4)
}

#[test]
fn a_host_that_lacks_a_tasks_program_works_for_others_and_does_not_hold_the_task_up() {
    let mut world = World::with_measurers(1);
    world.inject(lacking("picky"));
    world.submit(&steady("picky", 1000));
    world.submit(&steady("other", 1000));
    world.run_for(300.0);
    let trials = ["picky", "other"].map(|name| world.status(name).trials);
    assert!(trials[0] > 150 && trials[0] + trials[1] > 500, "{trials:?} of 600");
}
