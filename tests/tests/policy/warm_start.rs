//! What a task takes from identical and related ones.

use serde_json::Value;
use tunefleet_tests::Folder;

/// A rugged bowl whose floor is at (31, 9).
fn bowl(x: u32, y: u32) -> f64 {
    let ripple = f64::from((x * 7 + y * 13) % 5) / 100.0;
    1.0 + (f64::from(x) - 31.0).abs() / 10.0 + (f64::from(y) - 9.0).abs() / 10.0 + ripple
}

fn tune(folder: &Folder, name: &str, recording: &str, trials: u32, policy: &str) -> Value {
    folder.write(
        "campaign.toml",
        format!(
            "name = '{name}'\nbudget.trials = {trials}\nstop = {{ task_patience = 'off', campaign_patience = 'off' }}\n\
             policy = {{ {policy} }}\n[[task]]\nname = 'kernel'\ngroup = 'bowl'\nbackend = 'replay'\nrecording = '{recording}'"
        ),
    );
    folder.run("tune campaign.toml --json").json()
}

#[test]
fn an_identical_task_reuses_its_results_and_says_so() {
    let folder = Folder::default();
    folder.write_recording("a.json", 40, |x, y| Some(bowl(x, y)));
    let first = tune(&folder, "first", "a.json", 60, "");
    let second = tune(&folder, "second", "a.json", 5, "");

    let task = &second["tasks"][0];
    assert_eq!((&task["reused"], &task["reused_from"], &second["trials"]), (&60.into(), &"first".into(), &5.into()));
    assert!(task["best_ms"].as_f64() <= first["tasks"][0]["best_ms"].as_f64());
    let earlier = folder.run("export first --format trials").json_lines();
    let later = folder.run("export second --format trials").json_lines();
    assert_eq!(later.len(), 5, "a reused result is no trial");
    assert!(later.iter().all(|trial| earlier.iter().all(|old| old["config"] != trial["config"])));
    assert!(folder.run("explain second").exits(0).stdout.contains("reuses 60 results from campaign `first`"));
    assert!(folder.run("status second").exits(0).stdout.contains("reuse = false"));
}

#[test]
fn reuse_can_be_turned_off() {
    let folder = Folder::default();
    folder.write_recording("a.json", 10, |x, y| Some(bowl(x, y)));
    tune(&folder, "first", "a.json", 100, "search = 'random'");
    for (name, policy) in [("afresh", "reuse = false"), ("cold", "warm_start = false")] {
        let status = tune(&folder, name, "a.json", 10, policy);
        assert_eq!((&status["tasks"][0]["reused"], &status["trials"]), (&0.into(), &10.into()), "{policy}");
    }
    let used_up = tune(&folder, "again", "a.json", 10, "");
    assert_eq!((&used_up["trials"], &used_up["tasks"][0]["reason"]), (&0.into(), &"exhausted".into()));
}

#[test]
fn a_related_task_guides_the_search_and_lends_no_time() {
    let folder = Folder::default();
    folder.write_recording("fast.json", 40, |x, y| Some(bowl(x, y)));
    folder.write_recording("slow.json", 40, |x, y| Some(100.0 * bowl(x, y)));
    tune(&folder, "earlier", "fast.json", 80, "");
    let best = |status: Value| status["tasks"][0]["best_ms"].as_f64().unwrap();
    let cold = best(tune(&folder, "cold", "slow.json", 3, "warm_start = false"));
    let warm = best(tune(&folder, "warm", "slow.json", 3, "reuse = false"));
    assert!((100.0..120.0).contains(&warm) && warm < cold, "{warm} against {cold}");
}
