//! Who gets the trials, and when a campaign ends.

use serde_json::json;
use tunefleet_tests::Folder;

use crate::support::*;

/// About `time_ms`, give or take 0.3%.
fn jitter(time_ms: f64) -> impl Fn(u32, u32) -> Option<f64> {
    move |x, y| Some(time_ms * (0.997 + 0.006 * f64::from((x * 7919 + y * 104_729) % 101) / 100.0))
}

/// A task whose every trial is 5% faster than the one before, in whatever order they come.
fn improving(folder: &Folder, name: &str) -> String {
    let text = format!(
        "grep -qx $1 @/{name}.seen || echo $1 >> @/{name}.seen\n\
         LC_ALL=C awk -v v=$1 '$1 == v {{ print 0.95 ^ NR }}' @/{name}.seen"
    );
    script(folder, name, 1000, &text)
}

#[test]
fn two_heavy_tasks_that_only_jitter_retire_and_the_others_get_their_trials() {
    let folder = Folder::default();
    let settings = "budget.trials = 100\nstop = { task_patience = 16, campaign_patience = 'off' }\n\
                    policy = { allocator = 'gradient', round_size = 4 }";
    let heavy = [replay(&folder, "heavy1", jitter(50.0)), replay(&folder, "heavy2", jitter(40.0))];
    let status =
        tune(&folder, &[settings, &heavy[0], &heavy[1], &improving(&folder, "light1"), &improving(&folder, "light2")]);
    assert_has(&status, json!({"trials": 100, "stop_reason": "budget"}));
    for name in ["heavy1", "heavy2"] {
        assert_has(task(&status, name), json!({"state": "retired", "reason": "stalled"}));
        assert!(trials_of(task(&status, name)) <= 20, "{status:#}");
        assert_says(&folder.run(&format!("explain {name}")).exits(0).stdout, &["stalled", "no gain", "revive"]);
    }
    assert!(["light1", "light2"].iter().all(|name| trials_of(task(&status, name)) >= 4), "{status:#}");
}

#[test]
fn with_no_settings_at_all_tasks_that_only_jitter_end_long_before_their_spaces_do() {
    let folder = Folder::default();
    let tasks = [replay(&folder, "heavy1", jitter(50.0)), replay(&folder, "heavy2", jitter(40.0))];
    folder.write_recording("heavy1.json", 50, jitter(50.0));
    folder.write_recording("heavy2.json", 50, jitter(40.0));
    let status = tune(&folder, &[&tasks[0], &tasks[1], &replay(&folder, "light", bowl(5.0))]);
    assert!(["stalled", "all_retired"].contains(&status["stop_reason"].as_str().unwrap()), "{status:#}");
    assert_says(&folder.run("explain heavy1").exits(0).stdout, &["dead end"]);
    assert!(trials_of(&status) < 2500 && task(&status, "light")["best_ms"].as_f64().unwrap() < 7.5, "{status:#}");
}

#[test]
fn a_gain_of_one_part_in_a_million_does_not_reset_patience() {
    let folder = Folder::default();
    let settings =
        "stop = { task_patience = 10, campaign_patience = 'off' }\npolicy = { search = 'exhaustive', round_size = 1 }";
    let creeping = replay(&folder, "a", |x, y| Some(1.0 - 1e-6 * f64::from(20 * x + y)));
    let status = tune(&folder, &[settings, &creeping]);
    assert_has(&status, json!({"stop_reason": "all_retired", "trials": 11}));
    assert_has(task(&status, "a"), json!({"reason": "stalled"}));
}

#[test]
fn a_campaign_whose_total_only_jitters_stops_early_even_with_a_task_that_never_works() {
    let folder = Folder::default();
    let settings = "stop = { task_patience = 'off', campaign_patience = 40 }";
    let status =
        tune(&folder, &[settings, RANDOM, &replay(&folder, "a", jitter(1.0)), &replay(&folder, "b", |_, _| None)]);
    assert_has(&status, json!({"stop_reason": "stalled", "complete": false}));
    assert!(trials_of(&status) < 100, "{status:#}");
    assert_says(&folder.run("explain").exits(0).stdout, &["stopped early", "campaign_patience"]);
}

#[test]
fn a_task_with_no_valid_configuration_does_not_capture_the_scheduler() {
    let folder = Folder::default();
    let settings =
        "budget.trials = 60\nstop = { task_patience = 8, campaign_patience = 'off' }\npolicy.allocator = 'gradient'";
    let broken = script(&folder, "broken", 1000, "echo out of shared memory >&2; exit 1") + "weight = 1000";
    let status = tune(&folder, &[settings, &broken, &improving(&folder, "sound")]);
    assert_has(&status, json!({"state": "finished", "complete": false, "trials": 60}));
    assert_has(task(&status, "broken"), json!({"reason": "no_valid_config", "best_ms": null, "best_config": null}));
    assert!(trials_of(task(&status, "broken")) <= 16, "{status:#}");
    assert_says(&folder.run("explain broken").exits(0).stdout, &["no valid result", "out of shared memory"]);
    let best = folder.run("export --format best");
    assert_says(&best.stderr, &["no valid result for broken"]);
    assert_eq!(best.json()["missing"], json!(["broken"]));
}

#[test]
fn a_small_budget_covers_every_task_or_the_file_is_refused() {
    for allocator in ["auto", "gradient", "round-robin"] {
        let folder = Folder::default();
        let tasks: String = (1..=5).map(|n| replay(&folder, &format!("t{n}"), bowl(n.into()))).collect();
        let policy = format!("policy = {{ allocator = '{allocator}', round_size = 64 }}");
        write_campaign(&folder, &[&budget(4), &policy, &tasks]);
        assert_says(&folder.run(TUNE).exits(2).stderr, &["campaign.toml", "trials"]);
        assert_has(&tune(&folder, &[&budget(7), &policy, &tasks]), json!({"trials": 7, "complete": true}));
    }
}

#[test]
fn many_measurers_spend_the_budget_exactly_and_measure_nothing_twice() {
    for search in ["auto", "random", "exhaustive"] {
        let folder = Folder::default();
        let tasks = replay(&folder, "a", bowl(1.0)) + "pace = 0.1\n" + &replay(&folder, "b", bowl(2.0));
        write_campaign(&folder, &[&budget(137), &format!("policy.search = '{search}'"), &tasks]);
        let status = folder.run(&format!("{TUNE} --measurers 16")).json();
        assert_has(&status, json!({"trials": 137, "stop_reason": "budget"}));
        assert_continues(&trials(&folder), &[], 137);
    }
}

#[test]
fn restarting_a_finished_campaign_measures_nothing() {
    let folder = Folder::default();
    let first = tune(&folder, &[&budget(3), &script(&folder, "a", 100, "echo $1 >> @/runs; echo $1")]);
    let runs = lines(&folder, "runs");
    assert_eq!(folder.run(TUNE).json(), first);
    assert_eq!(lines(&folder, "runs"), runs);
}

#[test]
fn a_budget_of_gpu_time_ends_the_campaign() {
    let folder = Folder::default();
    let status = tune(&folder, &["budget.gpu_time = '5s'", NO_EARLY_STOP, &replay(&folder, "a", bowl(20.0))]);
    assert_eq!(status["stop_reason"], "budget");
    assert!(status["gpu_seconds"].as_f64().unwrap() >= 4.0 && trials_of(&status) < 200, "{status:#}");
    assert_says(&folder.run("explain").exits(0).stdout, &["5.00 s of GPU time", "Raise it"]);
}

#[test]
fn a_task_stops_at_good_enough() {
    let folder = Folder::default();
    let status = tune(&folder, &[NO_EARLY_STOP, RANDOM, &replay(&folder, "a", bowl(1.0)), "target = '2ms'"]);
    assert_has(task(&status, "a"), json!({"state": "retired", "reason": "target"}));
    assert!(status["latency_ms"].as_f64().unwrap() <= 2.0 && trials_of(&status) < 200, "{status:#}");
    assert_says(&folder.run("explain a").exits(0).stdout, &["met its target of 2.00 ms"]);
}

#[test]
fn equal_tasks_are_measured_once_and_credited_to_every_model_until_each_meets_its_target() {
    let folder = Folder::default();
    let (shared, own) = (replay(&folder, "conv", bowl(1.0)), replay(&folder, "attention", bowl(2.0)));
    let twin = shared.replace("'conv'", "'projection'");
    let targets = "models = { resnet.target = '6ms', bert.target = '30ms' }";
    let tasks = format!("{shared}weight.resnet = 3\n{twin}weight.bert = 12\n{own}weight.bert = 1");
    let status = tune(&folder, &[NO_EARLY_STOP, RANDOM, targets, &tasks]);
    assert_eq!((&status["stop_reason"], status["tasks"].as_array().unwrap().len()), (&json!("target"), 2));
    assert_has(task(&status, "conv"), json!({"weight": 15, "aliases": ["projection"]}));
    assert_continues(&trials(&folder), &[], trials_of(&status) as usize);

    let best = |name| task(&status, name)["best_ms"].as_f64().unwrap();
    let wanted = [("resnet", 3.0 * best("conv"), 6.0), ("bert", 12.0 * best("conv") + best("attention"), 30.0)];
    for (name, latency_ms, target_ms) in wanted {
        let model = status["models"].as_array().unwrap().iter().find(|model| model["name"] == name).unwrap();
        assert!((model["latency_ms"].as_f64().unwrap() - latency_ms).abs() < 1e-9 && latency_ms <= target_ms);
    }
    assert!((status["latency_ms"].as_f64().unwrap() - wanted[0].1 - wanted[1].1).abs() < 1e-9);
    assert_eq!(folder.run("export --format best --task projection").json()["tasks"][0]["name"], "conv");
}

#[test]
fn a_space_of_a_million_million_configurations_tunes() {
    let folder = Folder::default();
    let parameters: String = ('A'..='F').map(|name| format!("parameters.{name} = 'range(1, 101)'\n")).collect();
    let huge = "[[task]]\nname = 'huge'\nbackend = 'command'\ncommand = ['echo', '{A}.{B}']\nconstraints = ['A <= B']";
    let status = tune(&folder, &[&budget(40), huge, &parameters]);
    assert_eq!(folder.run("check campaign.toml --json").json()["tasks"][0]["configurations"], 505_000_000_000_u64);
    assert_eq!(status["trials"], 40);
    assert!(trials(&folder).iter().all(|trial| trial["config"]["A"].as_u64() <= trial["config"]["B"].as_u64()));
}
