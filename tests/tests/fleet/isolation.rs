//! One campaign's trouble leaves the measurers to the others.

use tunefleet_tests::servers::{Process, SchedulerProcess, TestFleet};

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
