//! The `command` backend with `persistent = true`.

use Outcome::{CompileError, Crash, LaunchError, Timeout};

use super::*;

/// A program that notes its start and its requests, and runs `body` for each with `$action` and `$v` set.
pub(super) fn process(harness: &Harness, body: &str) -> CommandJob {
    let script = format!(
        r#"echo $$ >> @/starts
        reply() {{ echo "{{\"reply_to\": $id, $1}}"; }}
        while read -r line; do
            id=${{line##*\"id\":}}; id=${{id%%[!0-9]*}}
            v=${{line##*\"V\":}}; v=${{v%%[!0-9]*}}
            action=${{line##*\"action\":\"}}; action=${{action%%\"*}}
            echo "$action $v" >> @/requests
            {body}
        done"#
    );
    CommandJob { command: vec!["./bench.sh".to_owned()], persistent: true, ..harness.script(&script) }
}

pub(super) const TIME_IS_V: &str = r#"reply "\"time_ms\": $v""#;

pub(super) fn living(harness: &Harness) -> usize {
    harness.lines("starts").iter().filter(|pid| std::path::Path::new("/proc").join(pid).exists()).count()
}

#[test]
fn one_process_serves_every_round_and_the_repeat_rules_apply() {
    let harness = Harness::new();
    let slow_at_first = format!(r#"[ $action = prepare ] && v=900; {TIME_IS_V}"#);
    let job = Job::Command(process(&harness, &slow_at_first));
    let ran = harness.run(&round(job.clone(), [1, 2]));
    assert_eq!([ran.timing(0).time_ms, ran.timing(1).time_ms], [1.0, 2.0]);
    assert_eq!(
        harness.lines("requests"),
        ["prepare 1", "measure 1", "measure 1", "measure 1", "prepare 2", "measure 2"]
    );
    harness.run(&round(job, [3])).expect(&[OK]);
    assert_eq!(harness.lines("starts").len(), 1);
}

#[test]
fn stray_output_does_not_break_the_protocol() {
    let harness = Harness::new();
    let noisy = format!(
        r#"echo "$line"; echo '{{"time_ms": 99}}'; seq 30000; seq 30000 >&2; printf '\377 50%% {{'; {TIME_IS_V}; {TIME_IS_V}"#
    );
    let ran = harness.run(&round(Job::Command(process(&harness, &noisy)), [1, 2]));
    assert_eq!([ran.timing(0).time_ms, ran.timing(1).time_ms], [1.0, 2.0]);
}

#[test]
fn each_failure_costs_one_trial_and_only_harmless_ones_keep_the_process() {
    let harness = Harness::new();
    let body = format!(
        r#"case "$action $v" in
        'prepare 1') reply '"outcome": "compile_error", "error": "too many registers"';;
        'prepare 3') echo illegal access >&2; exit 3;;
        'measure 4') reply '"time_ms": NaN';;
        *) {TIME_IS_V};;
        esac"#
    );
    let job = Job::Command(process(&harness, &body));
    harness.run(&round(job.clone(), [1, 2])).expect(&[(CompileError, "registers"), OK]);
    assert_eq!(harness.lines("starts").len(), 1);
    harness.run(&round(job, 3..6)).expect(&[(Crash, "illegal access"), (LaunchError, "`time_ms`"), OK]);
    assert_eq!(living(&harness), 1);
}

#[test]
fn preparing_and_measuring_have_their_own_timeouts() {
    let harness = Harness::new();
    let mut job = process(&harness, &format!("[ $action = prepare ] && sleep 0.5 || yes; {TIME_IS_V}"));
    job.timeouts.run_seconds = 0.1;
    harness.run(&round(Job::Command(job), [1])).expect(&[(Timeout, "\"measure\" in 100ms")]);
    let mut job = process(&harness, "sleep 1000");
    job.timeouts.compile_seconds = 0.1;
    harness.run(&round(Job::Command(job), [1])).expect(&[(Timeout, "\"prepare\" in 100ms")]);
    assert_eq!(living(&harness), 0);
}

#[test]
fn a_process_that_another_configuration_spoiled_blames_nobody() {
    let harness = Harness::new();
    let body = format!(r#"[ "${{first:=$v}}" = $v ] || exit 1; {TIME_IS_V}"#);
    let job = Job::Command(process(&harness, &body));
    harness.run(&round(job.clone(), [1, 2])).expect(&[OK, OK]);
    let ran = harness.run(&Round { purpose: Purpose::Finals, ..round(job, [1, 2]) });
    assert_eq!([ran.timing(0).time_ms, ran.timing(1).time_ms], [1.0, 2.0]);
}

#[test]
fn few_large_processes_live_at_once_and_none_outlives_the_machine() {
    let harness = Harness::new();
    // It is a child that holds the memory, as under a wrapper script.
    let grow = r#"if [ $action = prepare ]; then
        mkfifo grown
        python3 -c 'import time; held = b"x" * (80 << 20); print(flush=True); time.sleep(600)' > grown &
        read -r _ < grown
    fi"#;
    for task in 0..6 {
        harness
            .run(&round(Job::Command(process(&harness, &format!("{grow}; {TIME_IS_V} # {task}"))), [1]))
            .expect(&[OK]);
    }
    assert_eq!((harness.lines("starts").len(), living(&harness)), (6, 4));
    let pids = harness.lines("starts");
    drop(harness);
    eventually("the processes end", || pids.iter().all(|pid| !std::path::Path::new("/proc").join(pid).exists()));
}

#[test]
fn a_program_that_offers_audits_gets_them_for_contenders_alone() {
    let harness = Harness::new();
    let body = format!(
        r#"case $action$v in
            prepare*) reply '"can_audit": true';;
            audit2) reply '"outcome": "wrong_result", "error": "off on the second input"';;
            audit*) reply '"warnings": ["zeros would pass"]';;
            *) {TIME_IS_V};;
        esac"#
    );
    let ran = harness.run(&round(Job::Command(process(&harness, &body)), [2, 3, 4]));
    ran.expect(&[(Outcome::WrongResult, "off on the second input"), OK, OK]);
    assert_eq!([ran.measurements[1].warnings.len(), ran.measurements[2].warnings.len()], [1, 0]);
    assert!(!harness.lines("requests").contains(&"audit 4".to_owned()));
}

/// One trial for each of 40 sizes, twice over.
fn run_shapes(harness: &Harness, job: impl Fn(i64) -> CommandJob) {
    for size in (0..40).chain(0..40) {
        let sizes = Values::from([("N".to_owned(), Value::Int(size))]);
        harness.run(&Round { sizes, ..round(Job::Command(job(size)), [1]) }).expect(&[OK]);
    }
}

#[test]
fn a_small_program_that_may_read_its_sizes_once_keeps_a_process_for_each_shape() {
    let harness = Harness::new();
    let reads_once =
        format!(r#"[ "${{first:=${{line##*sizes}}}}" = "${{line##*sizes}}" ] || touch @/mixed; {TIME_IS_V}"#);
    run_shapes(&harness, |_| process(&harness, &reads_once));
    assert_eq!(harness.lines("starts").len(), 40);
    assert!(!std::path::Path::new(&harness.path("mixed")).exists());
}

#[test]
fn a_command_with_no_stage_is_sent_no_start_and_keeps_its_order_and_its_keys() {
    let harness = Harness::new();
    let job = Job::Command(process(&harness, &format!(r#"echo "$line" >> @/lines; {TIME_IS_V}"#)));
    harness.run(&Round { best_ms: Some(0.1), ..round(job, 1..=9) }).expect(&[OK; 9]);
    let line = |id: u32| {
        let (action, value) = (["measure", "prepare"][id as usize % 2], id.div_ceil(2));
        format!(r#"{{"action":"{action}","config":{{"V":{value}}},"id":{id},"sizes":{{}}}}"#)
    };
    let parse = |text: String| text.parse::<serde_json::Value>().unwrap();
    assert_eq!(
        Vec::from_iter(harness.lines("lines").into_iter().map(parse)),
        Vec::from_iter((1..=18).map(line).map(parse))
    );
}

#[test]
fn a_program_that_takes_any_sizes_starts_once_whatever_the_timeouts() {
    let harness = Harness::new();
    let job = process(&harness, r#"reply '"time_ms": 1, "any_sizes": true'"#);
    let timeouts = |size| Timeouts { run_seconds: 100.0 + size as f64, ..PATIENT };
    run_shapes(&harness, |size| CommandJob { timeouts: timeouts(size), ..job.clone() });
    assert_eq!(harness.lines("starts").len(), 1);

    let command = vec!["./bench.sh".to_owned(), "{N}".to_owned()];
    run_shapes(&harness, |_| CommandJob { command: command.clone(), ..job.clone() });
    assert_eq!(harness.lines("starts").len(), 41, "a size in the command line needs a process of its own");
}

#[test]
fn each_task_finds_its_own_inputs_which_are_written_once_and_share_a_process() {
    let harness = Harness::new();
    let body = r#"folder=${line##*\"inputs\":\"}; folder=${folder%%\"*}; echo "$folder" >> @/folders
        [ "\":{\"N\":$(cat "$folder/data/n")}}" = "${line##*sizes}" ] && reply '"time_ms": 1' || reply '"error": "mixed"'"#;
    let job = process(&harness, body);
    let inputs = |size: i64| FileSet::from([("data/n".to_owned(), harness.store(&size.to_string()))]);
    run_shapes(&harness, |size| CommandJob { inputs: inputs(size), ..job.clone() });
    let folders: std::collections::HashSet<String> = harness.lines("folders").into_iter().collect();
    assert_eq!((harness.lines("starts").len(), folders.len()), (1, 40));
    assert_eq!(harness.store.fetches.load(Ordering::Relaxed), 41);

    folders.iter().for_each(|folder| std::fs::remove_file(format!("{folder}/data/n")).unwrap());
    run_shapes(&harness, |size| CommandJob { inputs: inputs(size), ..job.clone() });
}
