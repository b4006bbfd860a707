//! One campaign's trouble leaves the measurers to the others.

use tunefleet_tests::servers::{Process, SchedulerProcess, TestFleet};
use tunefleet_tests::wait_for;

use crate::support::{ends_exactly, measurers, status, trials, write_script};

/// Runs a well-behaved campaign to its end.
#[track_caller]
fn neighbour_finishes(fleet: &TestFleet, scheduler: &SchedulerProcess) {
    write_script(&fleet.folder, "sound", 12, "echo $0", "");
    fleet.run(scheduler, "submit sound.toml").exits(0);
    ends_exactly(fleet, scheduler, "sound", 12);
}

#[test]
fn a_moved_file_sets_no_measurer_aside() {
    let fleet = TestFleet::default();
    let (scheduler, measurer) = (fleet.scheduler(), fleet.measurer("--allow command"));
    let file = fleet.folder.write("time.txt", "1");
    write_script(&fleet.folder, "moved", 4000, &format!("sleep 0.02; cat {}", file.display()), "");
    fleet.run(&scheduler, "submit moved.toml").exits(0);
    status(&scheduler, "moved", |status| trials(status) > 0);
    std::fs::remove_file(file).unwrap();
    measurer.wait_for_log("ran well now fails");
    neighbour_finishes(&fleet, &scheduler);
    let asks = |line: &str| line.starts_with("tunefleet_demand_rounds") && !line.ends_with(" 0");
    wait_for("the demand to end", || (!scheduler.metrics().lines().any(asks)).then_some(()));

    // The task is still retried now and then. If the file came back during a round, the failures before it would count.
    fleet.run(&scheduler, "pause moved").exits(0);
    let stuck = trials(&status(&scheduler, "moved", |status| status["open_rounds"] == 0));
    fleet.folder.write("time.txt", "1");
    fleet.run(&scheduler, "resume moved").exits(0);
    let mended = status(&scheduler, "moved", |status| trials(status) > stuck);
    assert_eq!(mended["tasks"][0]["outcomes"]["ok"], trials(&mended));
    assert!(!measurer.log().contains("takes no work"), "{}", measurer.log());
}

#[test]
fn mistyped_programs_set_no_measurer_aside() {
    let fleet = TestFleet::default();
    let (scheduler, measurer) = (fleet.scheduler(), fleet.measurer("--allow command"));
    let task = |number| {
        format!(
            "[[task]]\nname = 't{number}'\nbackend = 'command'\ncommand = ['pyhton3', '{number}']\nparameters.X = [1]\n"
        )
    };
    for name in ["a", "b", "c", "d"] {
        fleet.folder.write(&format!("{name}.toml"), (0..3).map(task).collect::<String>());
        fleet.run(&scheduler, &format!("submit {name}.toml")).exits(0);
        status(&scheduler, name, |status| status["obstacles"].as_array().unwrap().len() == 3);
    }
    neighbour_finishes(&fleet, &scheduler);
    assert!(!measurer.log().contains("takes no work"), "{}", measurer.log());
}

#[test]
fn tasks_that_one_host_cannot_run_go_to_another() {
    let fleet = TestFleet::default();
    let scheduler = fleet.scheduler();
    let mut lacking = fleet.command("measurer --allow command --host lacking --slots 4");
    let (lacking, _sound) = (Process::start(lacking.env("PATH", "/nowhere")), fleet.measurer("--allow command"));
    measurers(&scheduler, |all| all.len() == 5);
    neighbour_finishes(&fleet, &scheduler);
    assert!(lacking.log().contains("cannot run here") && !lacking.log().contains("takes no work"), "{}", lacking.log());
}

/// Submits `hangs`, whose trials outlast the test while the returned file exists, and waits until rounds queue behind one.
pub(crate) fn start_hanging(fleet: &TestFleet, scheduler: &SchedulerProcess) -> std::path::PathBuf {
    let (flag, started) = (fleet.folder.write("hang", ""), fleet.folder.path().join("started"));
    let script = format!("if [ -e {} ]; then touch {}; sleep 590; fi; echo $0", flag.display(), started.display());
    write_script(&fleet.folder, "hangs", 20, &script, "");
    fleet.run(scheduler, "submit hangs.toml").exits(0);
    wait_for("a trial to hang", || started.exists().then_some(()));
    status(scheduler, "hangs", |status| status["open_rounds"].as_u64() > Some(1));
    flag
}

#[test]
fn cancel_pause_and_delete_stop_running_and_queued_rounds() {
    for commands in [&["cancel"][..], &["pause"], &["cancel", "delete"]] {
        let fleet = TestFleet::default();
        let (scheduler, _measurer) = (fleet.scheduler(), fleet.measurer("--allow command"));
        let flag = start_hanging(&fleet, &scheduler);
        commands.iter().for_each(|command| drop(fleet.run(&scheduler, &format!("{command} hangs")).exits(0)));
        neighbour_finishes(&fleet, &scheduler);
        if commands.len() == 1 {
            std::fs::remove_file(flag).unwrap();
            fleet.run(&scheduler, "resume hangs").exits(0);
            ends_exactly(&fleet, &scheduler, "hangs", 20);
        }
    }
}

#[test]
fn a_new_scheduler_recalls_the_rounds_of_a_campaign_that_it_never_knew() {
    let fleet = TestFleet::default();
    let (mut scheduler, mut measurer) = (fleet.scheduler(), fleet.measurer("--allow command"));
    start_hanging(&fleet, &scheduler);
    // The broker drops the frozen measurer, and with it the queue that holds its recalls.
    measurer.freeze();
    let own_queue = format!("{}.recalls.", fleet.namespace);
    wait_for("the queue to go", || (!fleet.broker.control("list_queues name").contains(&own_queue)).then_some(()));
    fleet.run(&scheduler, "cancel hangs").exits(0);
    fleet.run(&scheduler, "delete hangs").exits(0);
    scheduler.process.terminate();
    scheduler.restart();
    scheduler.wait_to_lead();
    measurer.thaw();
    neighbour_finishes(&fleet, &scheduler);
}

#[test]
fn cancel_stops_the_rounds_of_embedded_measurers() {
    let fleet = TestFleet::default();
    let scheduler = SchedulerProcess::start(fleet.folder.command("serve --state state --allow command"));
    start_hanging(&fleet, &scheduler);
    fleet.run(&scheduler, "cancel hangs").exits(0);
    neighbour_finishes(&fleet, &scheduler);
}
