//! Each part of a fleet is killed or frozen during a campaign.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tunefleet_tests::servers::{Process, RabbitMq, Redis, SchedulerProcess, TestFleet, get};
use tunefleet_tests::wait_for;

use crate::support::{ends_exactly, measurers, status, trials, write_replay, write_script};

/// A campaign, `c`, that cannot end before [`EndlessCampaign::end`], so that each fault meets it running.
struct EndlessCampaign {
    seen: Vec<Value>,
}

impl EndlessCampaign {
    fn submit(fleet: &TestFleet, scheduler: &SchedulerProcess) -> Self {
        write_replay(&fleet.folder, "c", 10_000, 5.0, "");
        fleet.run(scheduler, "submit c.toml").exits(0);
        Self { seen: Vec::new() }
    }

    /// Waits for more trials than the rounds at hand hold. Those that were seen before must still stand.
    fn goes_on(&mut self, fleet: &TestFleet, scheduler: &SchedulerProcess) {
        let before = trials(&status(scheduler, "c", |_| true));
        status(scheduler, "c", |status| trials(status) > before + 16);
        let lines = wait_for("an export", || {
            let export = fleet.run(scheduler, "export --format trials");
            (export.code == Some(0)).then(|| export.json_lines())
        });
        assert!(lines.starts_with(&self.seen), "a settled trial was lost or changed");
        self.seen = lines;
    }

    fn end(mut self, fleet: &TestFleet, scheduler: &SchedulerProcess) {
        self.goes_on(fleet, scheduler);
        fleet.run(scheduler, "pause").exits(0);
        let budget = trials(&status(scheduler, "c", |status| status["open_rounds"] == 0)) + 10;
        write_replay(&fleet.folder, "c", budget, 0.0, "");
        fleet.run(scheduler, "submit c.toml").exits(0);
        if status(scheduler, "c", |_| true)["state"] == "paused" {
            fleet.run(scheduler, "resume").exits(0);
        }
        ends_exactly(fleet, scheduler, "c", budget);
    }
}

#[test]
fn the_broker_comes_late_dies_is_wiped_and_runs_out_of_memory() {
    let mut fleet = TestFleet::on(Arc::new(RabbitMq::stopped()), Redis::stopped(""));
    let (scheduler, measurer) = (fleet.standby(), fleet.measurer("--slots 2"));
    measurer.wait_for_log("waiting for the broker");
    assert!(!scheduler.leads() && get(&format!("{}/healthz", scheduler.url)).status == 200);
    fleet.redis.start();
    scheduler.wait_to_lead();
    let mut campaign = EndlessCampaign::submit(&fleet, &scheduler);
    let says_it_is_down = || status(&scheduler, "c", |status| status["obstacles"].to_string().contains("broker"));
    says_it_is_down();
    fleet.broker.start();
    campaign.goes_on(&fleet, &scheduler);

    for is_wiped in [false, true] {
        fleet.broker.kill();
        says_it_is_down();
        if is_wiped {
            fleet.broker.wipe();
        }
        fleet.broker.start();
        campaign.goes_on(&fleet, &scheduler);
    }

    fleet.broker.control("set_vm_memory_high_watermark absolute 1MB");
    says_it_is_down();
    fleet.broker.control("set_vm_memory_high_watermark 0.6");
    campaign.end(&fleet, &scheduler);
}

#[test]
fn redis_dies_and_then_the_scheduler() {
    let mut fleet = TestFleet::default();
    let (mut scheduler, _measurer) = (fleet.scheduler(), fleet.measurer("--slots 2"));
    let mut campaign = EndlessCampaign::submit(&fleet, &scheduler);
    campaign.goes_on(&fleet, &scheduler);
    fleet.redis.kill();
    wait_for("the scheduler to step down", || (!scheduler.leads()).then_some(()));
    fleet.redis.start();
    campaign.goes_on(&fleet, &scheduler);
    scheduler.restart();
    campaign.end(&fleet, &scheduler);
}

#[test]
fn a_standby_replaces_a_frozen_scheduler_and_is_replaced_when_killed() {
    let fleet = TestFleet::default();
    let (mut first, mut second, _measurer) = (fleet.scheduler(), fleet.standby(), fleet.measurer("--slots 2"));
    let mut campaign = EndlessCampaign::submit(&fleet, &first);
    campaign.goes_on(&fleet, &first);
    assert!(!second.leads());
    fleet.folder.run(&format!("status --server {},{}", second.url, first.url)).exits(0);

    first.process.freeze();
    // The lease bounds the take-over, however slow this machine is.
    let lease_ms: u64 = fleet.redis.call(&["PTTL", &format!("{{{}}}:lease", fleet.namespace)]);
    assert!(Duration::from_millis(lease_ms) <= Duration::from_secs(10));
    campaign.goes_on(&fleet, &second);
    first.process.thaw();
    first.process.wait_for_log("no longer leading");
    campaign.goes_on(&fleet, &second);
    second.process.kill();
    campaign.end(&fleet, &first);
}

/// Three measurers each hold a round that cannot end while the file `gate` is missing.
#[test]
fn measurers_are_killed_frozen_and_told_to_stop() {
    let fleet = TestFleet::default();
    let (scheduler, gate) = (fleet.scheduler(), fleet.folder.path().join("gate"));
    write_script(&fleet.folder, "c", 40, &format!("until [ -e {} ]; do sleep 0.2; done; echo $0", gate.display()), "");
    fleet.run(&scheduler, "submit c.toml").exits(0);
    let [mut killed, mut frozen, mut stopped]: [Process; 3] =
        std::array::from_fn(|_| fleet.measurer("--allow command"));
    measurers(&scheduler, |all| all.len() == 3 && all.iter().all(|one| one["state"] == "busy"));

    assert_eq!(stopped.terminate(), Some(0));
    measurers(&scheduler, |all| all.len() == 2);
    assert!(!scheduler.process.log().contains("a round was lost"), "a round that is handed back is not lost");
    killed.kill();
    frozen.freeze();
    measurers(&scheduler, <[Value]>::is_empty);
    scheduler.process.wait_for_log("a round was lost");

    fleet.folder.write("gate", "");
    let _fresh = fleet.measurer("--allow command");
    status(&scheduler, "c", |status| trials(status) > 0);
    frozen.thaw();
    assert!(ends_exactly(&fleet, &scheduler, "c", 40)["reissued_rounds"].as_u64() >= Some(2));
    measurers(&scheduler, |all| all.len() == 2);
}

#[test]
fn a_redis_that_would_lose_data_is_warned_of() {
    let mut redis = Redis::stopped("--appendonly no --maxmemory-policy allkeys-lru");
    redis.start();
    let (risky, sound) = (TestFleet::on(RabbitMq::shared(), redis), TestFleet::default());
    let (risky, sound) = (risky.scheduler().process.log(), sound.scheduler().process.log());
    for advice in ["appendonly yes", "noeviction"] {
        assert!(risky.contains(advice) && !sound.contains(advice), "{risky}{sound}");
    }
}
