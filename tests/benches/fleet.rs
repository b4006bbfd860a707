//! The fleet's speed and memory on private servers. Arguments choose among `throughput`, `busy`, `scale` and `takeover`.
//! `scale-auto` is `scale` with the default search, and runs only when it is named, since it is slow.
//! It fails when a figure misses its bar. `throughput` needs a `python3` that has Optuna.
#![allow(clippy::unwrap_used, reason = "a step that fails should end the benchmark")]

use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::Value;
use tunefleet_tests::servers::{SchedulerProcess, TestFleet, get};
use tunefleet_tests::{Finished, repository};

fn main() -> ExitCode {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let parts = [
        ("throughput", throughput as fn() -> bool),
        ("busy", busy),
        ("scale", || scale("random")),
        ("takeover", takeover),
        ("scale-auto", || scale("auto")),
    ];
    let is_chosen =
        |name: &str| if chosen.is_empty() { name != "scale-auto" } else { chosen.iter().any(|word| word == name) };
    let parts = parts.iter().filter(|(name, _)| is_chosen(name));
    ExitCode::from(u8::from(parts.filter(|(_, meets_bar)| !meets_bar()).count() > 0))
}

/// Submits replays of `side`² configurations that take 0.2 to 0.7 s each.
fn submit(
    fleet: &TestFleet,
    scheduler: &SchedulerProcess,
    (tasks, side, trials): (u32, u32, u32),
    search: &str,
    pace: u32,
) {
    let mut text = format!(
        "name = 'bench'\nbudget.trials = {trials}\nstop = {{ task_patience = 'off', campaign_patience = 'off' }}\n\
         policy.search = '{search}'\n"
    );
    for task in 0..tasks {
        let time_ms =
            |x: u32, y: u32| Some(f64::from(200 + 400 * (x + y) / (2 * side) + (x * 31 + y * 17 + task) % 97));
        fleet.folder.write_recording(&format!("{task}.json"), side, time_ms);
        text += &format!("[[task]]\nname = 't{task}'\nbackend = 'replay'\nrecording = '{task}.json'\npace = {pace}\n");
        // Each task has as many related ones as the default search learns from.
        text += &format!("group = 'g{}'\n", task / 10);
    }
    fleet.folder.write("bench.toml", text);
    fleet.run(scheduler, "submit bench.toml").exits(0);
}

/// Starts four measurers, and gives the seconds until the campaign has ended.
fn seconds_to_finish(fleet: &TestFleet, scheduler: &SchedulerProcess, trials: u32, poll: Duration) -> f64 {
    let (started, _measurers) = (Instant::now(), fleet.measurer("--slots 4 --allow replay"));
    loop {
        let summary = &get(&format!("{}/v1/campaigns", scheduler.url)).json(200)["campaigns"][0];
        if summary["state"] == "finished" {
            assert_eq!(summary["trials"], trials);
            return started.elapsed().as_secs_f64();
        }
        thread::sleep(poll);
    }
}

fn throughput() -> bool {
    const TRIALS: u32 = 50_000;
    let fleet = TestFleet::default();
    let scheduler = fleet.scheduler();
    submit(&fleet, &scheduler, (4, 200, TRIALS), "random", 0);
    let ours = f64::from(TRIALS) / seconds_to_finish(&fleet, &scheduler, TRIALS, Duration::from_millis(50));
    let journal: Vec<String> =
        fleet.redis.call(&["LRANGE", &format!("{{{}}}:journal:bench", fleet.namespace), "0", "-1"]);
    let rounds: usize = journal.iter().map(|record| record.matches(r#"{"issued":"#).count()).sum();
    let optuna = Command::new("python3").arg(repository().join("bench/optuna_journal.py")).output().unwrap();
    let theirs = Finished::from(optuna).json().as_f64().unwrap();
    let (size, ratio) = (TRIALS as usize / rounds, ours / theirs);
    println!("throughput: {ours:.0} trials/s in rounds of {size} on average; Optuna {theirs:.0}: {ratio:.1}x");
    ratio >= 10.0
}

fn busy() -> bool {
    const SLOTS: usize = 64;
    let part_busy = |search: &str| {
        let fleet = TestFleet::default();
        let scheduler = fleet.scheduler();
        submit(&fleet, &scheduler, (8, 64, 30_000), search, 1);
        let _measurers = fleet.measurer(&format!("--slots {SLOTS} --allow replay"));
        let seconds = |answer: &Value| -> Vec<f64> {
            answer["measurers"].as_array().unwrap().iter().map(|one| one["busy_seconds"].as_f64().unwrap()).collect()
        };
        // Busy time travels in heartbeats, so the clock is read as a whole set of them arrives.
        let at_heartbeat = || {
            let old = seconds(&scheduler.wait_until("measurers", "measurers", |all| seconds(all).len() == SLOTS));
            let are_new = |all: &Value| seconds(all).iter().zip(&old).all(|(new, old)| new > old);
            (seconds(&scheduler.wait_until("measurers", "heartbeats", are_new)).iter().sum::<f64>(), Instant::now())
        };
        let (before, started) = at_heartbeat();
        thread::sleep(Duration::from_secs(11));
        let (after, ended) = at_heartbeat();
        let part = (after - before) / (ended - started).as_secs_f64() / SLOTS as f64;
        println!("busy: {:.1}% of {SLOTS} measurers' time, with search = {search}", 100.0 * part);
        part
    };
    part_busy("random").min(part_busy("auto")) >= 0.95
}

fn scale(search: &str) -> bool {
    let measure = |tasks: u32| {
        let (fleet, trials) = (TestFleet::default(), 1000 * tasks);
        let mut scheduler = fleet.scheduler();
        submit(&fleet, &scheduler, (tasks, 36, trials), search, 0);
        let seconds = seconds_to_finish(&fleet, &scheduler, trials, Duration::from_millis(500));
        let (cost_us, running_mib) = (1e6 * cpu_seconds(&scheduler) / f64::from(trials), peak_mib(&scheduler));
        scheduler.process.terminate();
        let started = Instant::now();
        scheduler.restart();
        scheduler.wait_until("campaigns", "the resume", |list| list["campaigns"][0]["trials"] == trials);
        let (resume, mib) = (started.elapsed().as_secs_f64(), running_mib.max(peak_mib(&scheduler)));
        println!(
            "scale, search = {search}: {tasks} tasks, {trials} trials in {seconds:.1} s: {cost_us:.1} µs each, {mib} MiB, resume {resume:.1} s"
        );
        (cost_us, mib, resume)
    };
    let ((small_us, ..), (cost_us, mib, resume)) = (measure(100), measure(1000));
    mib < 500 && resume < 15.0 && cost_us <= 2.0 * small_us
}

/// From the fault until the successor has settled a trial of a round that it issued itself.
fn takeover() -> bool {
    let fleet = TestFleet::default();
    let (mut first, mut second) = (fleet.scheduler(), fleet.standby());
    // The model-based search starts with rounds of one trial.
    submit(&fleet, &first, (8, 32, 8000), "auto", 1);
    let _measurers = fleet.measurer("--slots 4 --allow replay");
    let until_at_work = |scheduler: &SchedulerProcess, since: Instant| {
        let count = |status: &Value, key: &str| status[key].as_u64().unwrap();
        let at_start = scheduler.wait_until("campaigns/bench", "a leader", |_| true);
        let inherited = count(&at_start, "trials") + count(&at_start, "open_rounds");
        scheduler.wait_until("campaigns/bench", "trials", |status| count(status, "trials") > inherited);
        since.elapsed().as_secs_f64()
    };
    until_at_work(&first, Instant::now());
    first.process.freeze();
    let standby = until_at_work(&second, Instant::now());
    first.process.kill();
    let killed_at = Instant::now();
    second.restart();
    let restart = until_at_work(&second, killed_at);
    println!("takeover: {standby:.1} s by a standby after SIGSTOP, {restart:.1} s by a restart after SIGKILL");
    standby.max(restart) < 30.0
}

fn cpu_seconds(scheduler: &SchedulerProcess) -> f64 {
    const TICKS_A_SECOND: f64 = 100.0;
    let stat = fs::read_to_string(format!("/proc/{}/stat", scheduler.process.id())).unwrap();
    stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_A_SECOND
}

fn peak_mib(scheduler: &SchedulerProcess) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", scheduler.process.id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() / 1024
}
