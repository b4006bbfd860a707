//! A Redis that is full, is sent large files, or refuses the scheduler.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use tunefleet_tests::servers::{SchedulerProcess, TestFleet, get, request};
use tunefleet_tests::wait_for;

use crate::support::{ends_exactly, finished, status, trials, write_replay, write_script};

fn memory_ratio(scheduler: &SchedulerProcess) -> Option<f64> {
    scheduler.metrics().lines().find_map(|line| line.strip_prefix("tunefleet_redis_memory_ratio ")?.parse().ok())
}

/// Writes `NAME.toml`, whose task prints the length of a file of this many MiB.
fn write_with_file(fleet: &TestFleet, name: &str, mib: u64) {
    let file = File::options().write(true).open(fleet.folder.write(&format!("{name}.bin"), name)).unwrap();
    file.set_len(mib << 20).unwrap();
    write_script(&fleet.folder, name, 1, &format!("wc -c < {name}.bin"), &format!("files = ['{name}.bin']"));
}

#[test]
fn a_full_redis_starts_no_work_but_allows_status_export_and_delete_even_after_a_restart() {
    let fleet = TestFleet::default();
    let (mut scheduler, _measurer) = (fleet.scheduler(), fleet.measurer("--allow command"));
    write_with_file(&fleet, "old", 20);
    fleet.run(&scheduler, "submit old.toml --wait").exits(0);
    assert_eq!(memory_ratio(&scheduler), None, "there is no limit yet");
    for name in ["live", "unwanted", "new"] {
        write_replay(&fleet.folder, name, 200, 1.0, "");
    }
    fleet.run(&scheduler, "submit live.toml").exits(0);
    status(&scheduler, "live", |status| trials(status) > 0);
    fleet.run(&scheduler, "submit unwanted.toml").exits(0);

    fleet.redis.call::<()>(&["CONFIG", "SET", "maxmemory", "16mb"]);
    let is_held = |status: &serde_json::Value| {
        status["open_rounds"] == 0 && status["obstacles"][0].as_str().is_some_and(|text| text.contains("Redis is full"))
    };
    let held = status(&scheduler, "live", is_held);
    assert!(!scheduler.process.log().contains("no longer leading"));
    scheduler.process.terminate();
    scheduler.restart();
    assert_eq!(trials(&status(&scheduler, "live", is_held)), trials(&held));
    assert!(scheduler.process.log().lines().any(|line| line.contains("ERROR") && line.contains("Redis is full")));
    assert!(memory_ratio(&scheduler) > Some(1.0));
    assert!(fleet.run(&scheduler, "submit new.toml").exits(1).stderr.contains("Redis is full"));
    assert_eq!(fleet.run(&scheduler, "export old --format trials").json_lines().len(), 1);
    for command in ["submit live.toml", "status live", "cancel unwanted", "delete unwanted", "delete old"] {
        fleet.run(&scheduler, command).exits(0);
    }
    ends_exactly(&fleet, &scheduler, "live", 200);
    assert!(memory_ratio(&scheduler).unwrap() < 0.9);
}

#[test]
fn an_upload_that_will_not_fit_is_refused_before_it_is_sent() {
    let fleet = TestFleet::default();
    fleet.redis.call::<()>(&["CONFIG", "SET", "maxmemory", "30mb"]);
    let scheduler = fleet.scheduler();
    let mut stream = TcpStream::connect(scheduler.url.trim_start_matches("http://")).unwrap();
    stream.write_all(b"POST /v1/files HTTP/1.1\r\nexpect: 100-continue\r\ncontent-length: 40000000\r\n\r\n").unwrap();
    assert!(BufReader::new(stream).lines().next().unwrap().unwrap().contains("507"));
    let unasked = request("POST", &format!("{}/v1/files", scheduler.url), &[], &vec![0; 40 << 20]);
    assert!(unasked.json(507)["error"].as_str().unwrap().contains("no room"));
    write_with_file(&fleet, "large", 40);
    assert!(fleet.run(&scheduler, "submit large.toml").exits(1).stderr.contains("no room for a file of 40.0 MiB"));
}

#[test]
#[ignore = "slow: stores and measures with a file of 512 MiB"]
fn the_largest_file_is_stored_and_fetched_while_the_leader_goes_on() {
    let fleet = TestFleet::default();
    let (scheduler, _measurer) = (fleet.scheduler(), fleet.measurer("--allow command"));
    write_with_file(&fleet, "largest", 512);
    fleet.run(&scheduler, "submit largest.toml").exits(0);
    assert_eq!(finished(&scheduler, "largest")["latency_ms"], f64::from(512 << 20));
    assert!(!scheduler.process.log().contains("no longer leading"));
}

#[test]
fn a_wrong_password_or_a_refusal_is_logged_as_an_error() {
    let mut fleet = TestFleet::default();
    let url = fleet.redis.url();
    let address = url.rsplit_once('@').unwrap().1;
    fleet.redis.call::<()>(&["ACL", "SETUSER", "reader", "on", ">secret-word", "~*", "+@read"]);
    let logs = |fleet: &TestFleet, login: &str, words: &str| {
        let mut command = fleet.command("serve --log-level error");
        command.env("TUNEFLEET_REDIS", format!("redis://{login}{address}"));
        let scheduler = SchedulerProcess::start(command);
        let line = wait_for("an error", || scheduler.process.log().split_once('\n').map(|(line, _)| line.to_owned()));
        assert!(line.contains("ERROR") && line.contains(words) && !line.contains("secret-word"), "{line}");
        assert_eq!(get(&format!("{}/readyz", scheduler.url)).status, 503);
    };
    logs(&fleet, ":secret-word@", "check the user and the password");
    logs(&fleet, "", "check the user and the password");
    logs(&fleet, "reader:secret-word@", "rights that it lacks");
    fleet.redis.kill();
    logs(&fleet, "", "refused");
}
