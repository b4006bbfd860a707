//! `export --format dispatch`, `--format vllm` and `pick`, from tuned campaigns.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};
use tunefleet_tests::servers::{Port, Process};
use tunefleet_tests::{Finished, Folder};

const EXHAUSTIVE: &str = "policy.search = 'exhaustive'\nstop = { task_patience = 'off', campaign_patience = 'off' }\n";
/// The fastest `B` is the one nearest to `M`. It fails where `B` is its third argument and `M` is 8.
const SCRIPT: &str = "[ $1-$2 = $3-8 ] && exit 1; echo $(( 10 + ($1 > $2 ? $1 - $2 : $2 - $1) ))";

fn task(name: &str, failing: u32, keys: &str) -> String {
    format!(
        "[[task]]\nname = '{name}'\nbackend = 'command'\nfiles = ['t.sh']\ncommand = ['sh', 't.sh', '{{B}}', '{{M}}', '{failing}']\n{keys}\n"
    )
}

fn tuned(campaign: &str) -> Folder {
    let folder = Folder::default();
    folder.write("t.sh", SCRIPT);
    folder.write("campaign.toml", campaign);
    folder.run("tune campaign.toml").exits(0);
    folder
}

fn family(keys: &str, failing: u32) -> Folder {
    tuned(&format!("{EXHAUSTIVE}{}", task("f", failing, keys)))
}

/// Writes `d.json`. Gives the table of the family `f`, and the summary.
fn export(folder: &Folder, flags: &str) -> (Value, String) {
    let Finished { stdout, stderr, .. } = folder.run(&format!("export --format dispatch {flags}")).exits(0);
    folder.write("d.json", &stdout);
    (serde_json::from_str::<Value>(&stdout).unwrap()["families"]["f"].take(), stderr)
}

fn pick_lines(folder: &Folder, lines: &str) -> Finished {
    let input = File::open(folder.write("input", lines)).unwrap();
    folder.command("pick d.json --family f").stdin(input).output().unwrap().into()
}

/// The `B` for each `M`, or `None` where there is no answer.
fn picks(folder: &Folder, sizes: impl IntoIterator<Item = i64>) -> Vec<Option<i64>> {
    let lines: String = sizes.into_iter().map(|m| format!("{{\"M\": {m}}}\n")).collect();
    let answer = |line| serde_json::from_str::<Value>(line).unwrap()["config"]["B"].as_i64();
    pick_lines(folder, &lines).stdout.lines().map(answer).collect()
}

#[track_caller]
fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "{words:?} is not in:\n{text}");
}

#[test]
fn picks_keep_to_the_constraints_and_fall_back_to_the_default() {
    let keys = "shapes = [{M = 4}, {M = 8}, {M = 16}]\nsizes = { TWICE = 'M * SCALE', SCALE = 2 }\n\
                parameters.B = [1, 4, 8, 16]\ndefault.B = 1\nconstraints = ['TWICE % (2 * B) == 0', '64 // M >= 0']";
    let folder = family(keys, 0);
    let (table, summary) = export(&folder, "");
    assert_eq!(picks(&folder, [4, 8, 16, 7]), [4, 8, 16, 1].map(Some));
    assert_eq!((&table["quality"]["loss"], &table["quality"]["measured"]), (&json!(0.0), &json!(3)), "{summary}");
    assert_eq!(folder.run("pick d.json M=7 SCALE=32").json()["config"]["B"].as_i64().map(|b| b > 1), Some(true));
    assert_says(&folder.run("pick d.json M=0").exits(1).stderr, "no configuration of `f` is valid for M=0");

    for limit in 2..=3 {
        let (table, _) = export(&folder, &format!("--max-configs {limit}"));
        let all: Vec<i64> = picks(&folder, 1..=100).into_iter().map(Option::unwrap).collect();
        assert!((1..).zip(&all).all(|(m, b)| m % b == 0), "{table:#}");
        assert!(all.iter().collect::<BTreeSet<_>>().len() <= limit, "{table:#}");
        let picked_ms: i64 = [4, 8, 16].into_iter().map(|m: i64| 10 + (all[m as usize - 1] - m).abs()).sum();
        assert!(
            (table["quality"]["loss"].as_f64().unwrap() - (picked_ms as f64 / 30.0 - 1.0)).abs() < 1e-4,
            "{table:#}"
        );
    }
    export(&folder, "--max-configs 1");
    assert!(picks(&folder, 1..=20).iter().all(Option::is_some));
}

#[test]
fn a_configuration_is_never_picked_where_it_failed() {
    let folder = family("shapes = [{M = 7, weight = 100}, {M = 8}, {M = 9, weight = 100}]\nparameters.B = [1, 8]", 8);
    for flags in ["", "--max-configs 1"] {
        export(&folder, flags);
        assert_eq!(picks(&folder, [8]), [Some(1)]);
    }
    let folder = family("shapes = [{M = 7}, {M = 8}]\nparameters.B = [8]\ndefault.B = 8", 8);
    assert_says(&export(&folder, "").1, "No configuration is known to work for");
    assert_eq!(picks(&folder, [7, 8, 9]), [Some(8), None, Some(8)]);
}

#[test]
fn a_constraint_that_cannot_be_carried_over_allows_only_tuned_sizes() {
    let keys = "shapes = [{M = 4}, {M = 12}]\nparameters.B = [1, 4]\ndefault.B = 1\n\
                constraints = ['B == 1 or len(range(M)) % B == 0']";
    let folder = family(keys, 0);
    assert_says(&export(&folder, "").1, "only for tuned values of M");
    assert_eq!(picks(&folder, [4, 12, 5, 8]), [4, 4, 1, 1].map(Some));
}

#[test]
fn values_that_depend_on_the_sizes_are_not_picked_where_they_do_not_exist() {
    let folder = family("shapes = [{M = 2}, {M = 16}]\nparameters.B = '[b for b in (1, 16) if b <= M]'", 0);
    export(&folder, "");
    assert_eq!(picks(&folder, [2, 16, 15, 0]), [Some(1), Some(16), Some(1), None]);
}

#[test]
fn an_odd_group_is_served_as_far_as_it_can_be() {
    let member = |name, failing, keys| task(name, failing, &format!("group = 'f'\nparameters.B = [2, 4, 8]\n{keys}"));
    let tasks = [
        member("a", 0, "sizes.M = 8"),
        member("twin", 8, "sizes.M = 8"),
        member("strict", 0, "sizes.M = 2\nconstraints = ['B <= M']"),
        member("other", 0, "sizes = { M = 4, N = 1 }"),
    ];
    let folder = tuned(&format!("{EXHAUSTIVE}{}", tasks.concat()));
    assert_says(&export(&folder, "").1, "Task `other` is left out: its sizes are (M, N), and the family's (M)");
    let answers = picks(&folder, [8, 2, 3]);
    assert!(answers[0].is_some_and(|b| b < 8) && answers[1..] == [Some(2); 2], "{answers:?}");
    assert_says(&folder.run("export --format vllm").exits(2).stderr, "both have M = 8");
}

#[test]
fn pick_answers_each_line_at_once_and_names_what_is_wrong() {
    let folder = family("shapes = [{M = 1}, {M = 4}]\nsizes.TYPE = 'half'\nparameters.B = [1, 4]", 0);
    export(&folder, "");
    let mut child = folder.command("pick d.json").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    writeln!(input, "\u{feff}{{\"M\": 4.0, \"TYPE\": \"half\"}}\r").unwrap();
    assert_eq!(output.next().unwrap().unwrap(), r#"{"config": {"B": 4}}"#);
    drop(input);
    assert!(child.wait().unwrap().success());

    let mixed = pick_lines(&folder, "{\"M\": 1}\n\nM=4\n{\"M\": 4}").exits(2);
    assert_eq!(mixed.stdout.lines().map(|line| line.contains("error")).collect::<Vec<_>>(), [false, true, false]);
    assert_says(&mixed.stderr, "line 3");
    for (arguments, words) in [
        ("m=4", "did you mean `M`?"),
        ("TYPE=half", "the size `M` is missing"),
        ("M=4.5", "must be an integer"),
        ("M=99999999999999999999", "at most 64 bits"),
        ("M=1 M=2", "given twice"),
        ("M", "NAME=VALUE"),
        ("--family g M=1", "there is no family `g`"),
    ] {
        assert_says(&folder.run(&format!("pick d.json {arguments}")).exits(2).stderr, words);
    }
}

#[test]
fn a_vllm_file_maps_the_one_varying_size_to_each_winner() {
    let one = task("f", 0, "shapes = [{M = 16}, {M = 2}]\nsizes.E = 8\nparameters.B = [2, 16]");
    let two = task("g", 0, "shapes = [{M = 1, N = 1}, {M = 2, N = 2}]\nparameters.B = [2]");
    let folder = tuned(&format!("{EXHAUSTIVE}{one}{two}"));
    let file = folder.run("export --format vllm --family f").exits(0).stdout;
    assert_eq!(file, "{\n  \"2\": {\"B\": 2},\n  \"16\": {\"B\": 16}\n}\n");
    for (flags, words) in [
        ("vllm", "one of: f, g"),
        ("vllm --family g", "it varies in M, N"),
        ("dispatch --family h", "there is no family `h`"),
        ("dispatch --task f", "--task does not apply"),
        ("best --max-configs 2", "--max-configs does not apply"),
    ] {
        assert_says(&folder.run(&format!("export --format {flags}")).exits(2).stderr, words);
    }
}

#[test]
fn each_device_class_has_a_file_of_its_own() {
    let folder = Folder::default();
    folder.write("t.sh", SCRIPT);
    let member = |name, m| task(name, 0, &format!("group = 'f'\nparameters.B = [2, 4]\nsizes.M = {m}"));
    for (class, tasks) in [("old", member("a", 2)), ("new", member("a", 2) + &member("b", 4))] {
        folder.write("campaign.toml", format!("{EXHAUSTIVE}{tasks}"));
        folder.run(&format!("tune campaign.toml --device-class {class}")).exits(0);
    }
    assert_says(&folder.run("export --format dispatch").exits(2).stderr, "one of: new, old");
    for (class, b) in [("old", 2), ("NEW", 4)] {
        export(&folder, &format!("--device {class}"));
        assert_eq!(picks(&folder, [3]), [Some(b)]);
    }
}

#[test]
fn measuring_leaves_no_pick_predicted_and_spends_no_trial() {
    for has_server in [false, true] {
        let keys = "shapes = [{M = 2}, {M = 4}, {M = 8}, {M = 12}, {M = 16}]\nparameters.B = 'range(1, 17)'";
        let folder = tuned(&format!("budget.trials = 10\npolicy.search = 'random'\n{}", task("f", 0, keys)));
        let before = folder.run("status --json").json();
        let port = Port::claim();
        let serve = format!("serve --state .tunefleet --allow command --listen 127.0.0.1:{port}");
        let mut server = has_server.then(|| Process::start(&mut folder.command(&serve)));
        server.iter_mut().for_each(|server| server.wait_for_log("offer"));
        let place = if has_server { format!("--server 127.0.0.1:{port}") } else { String::new() };

        let (table, said) = export(&folder, &format!("--max-configs 2 --measure {place}"));
        assert_says(&said, "measurements to make");
        assert_eq!((&table["quality"]["predicted"], &table["quality"]["unrated"]), (&json!(0), &json!(0)), "{said}");
        let after = folder.run(&format!("status --json {place}")).json();
        assert_eq!((&after["state"], &after["trials"]), (&before["state"], &before["trials"]));

        assert_eq!(export(&folder, &format!("--max-configs 2 --measure {place}")).0, table);
        assert_eq!(folder.run(&format!("status --json {place}")).json()["remeasurements"], after["remeasurements"]);
    }
}

/// `M = 16` is fully tuned. `M = 14` and `M = 15` come later, and share `later_trials`, starting with the slow default.
fn barely_tuned(later_trials: u32) -> Folder {
    let campaign = |trials: u32, shapes: &str| {
        let keys = format!("shapes = [{{M = 16}}{shapes}]\nparameters.B = [1, 8, 16]\ndefault.B = 1");
        format!("{EXHAUSTIVE}budget.trials = {trials}\n{}", task("f", 0, &keys))
    };
    let folder = tuned(&campaign(3, ""));
    folder.write("campaign.toml", campaign(3 + later_trials, ", {M = 14}, {M = 15}"));
    folder.run("tune campaign.toml");
    folder
}

#[test]
fn a_configuration_that_beats_the_winner_side_by_side_is_exported() {
    let folder = barely_tuned(2);
    let (table, said) = export(&folder, "");
    for words in
        ["not against the optimum", "too few results", "2 of 3 shapes had fewer than 3 trials", "or export with"]
    {
        assert_says(&said, words);
        assert_says(&table["notes"].to_string(), words);
    }
    let (table, said) = export(&folder, "--measure");
    assert_says(&said, "Raise the budget and tune again.");
    assert_eq!((picks(&folder, [14, 15]), &table["quality"]["loss"]), (vec![Some(16); 2], &json!(0.0)));
    assert_eq!(folder.run("export --format vllm").json()["15"], json!({"B": 16}));
    assert_says(&folder.run("explain --task f[M=15]").stdout, "B=16 took 11.0 ms against its winner's 24.0 ms");
    assert_says(&folder.run("status --json").json()["warnings"].to_string(), "found a faster configuration");
}

#[test]
fn measuring_names_the_shapes_that_it_leaves_out() {
    assert_says(&export(&barely_tuned(0), "--measure").1, "no trial. Raise the budget and tune again: f[M=14] f[M=15]");
    let folder = family("shapes = [{M = 7}, {M = 8}]\nparameters.B = [8]", 8);
    let said = export(&folder, "--measure").1;
    assert!(said.contains("1 shape that failed in every trial") && said.ends_with(": f[M=8]\n"), "{said}");
}

#[test]
fn a_familys_name_stands_for_its_shapes() {
    let folder = barely_tuned(2);
    for flag in ["--task", "--family"] {
        assert_eq!(folder.run(&format!("export --format trials {flag} f")).json_lines().len(), 5);
        assert_eq!(folder.run(&format!("export --format best {flag} f")).json()["tasks"].as_array().unwrap().len(), 3);
    }
    assert_says(&folder.run("history f").exits(2).stderr, "`f` is a family");
    assert_says(&folder.run("export --format t4").exits(2).stderr, "as in --task 'f[M=");
    let folded = folder.run("explain").exits(0).stdout;
    assert!(folded.contains("f is a family of 3 shapes: 2 active, 1 retired (exhausted)") && !folded.contains("f[M="));
    assert_eq!(folder.run("explain --task f").exits(0).stdout.matches("\nf[M=").count(), 3);
    assert_eq!(folder.run("explain --json").json()["tasks"].as_array().unwrap().len(), 3);

    let reasons = || {
        let status = folder.run("status --json").json();
        json!(status["tasks"].as_array().unwrap().iter().map(|task| &task["reason"]).collect::<Vec<_>>())
    };
    assert_says(&folder.run("retire f").exits(0).stdout, "Family `f` is retired");
    assert_eq!(reasons(), json!(["exhausted", "operator", "operator"]));
    folder.run("revive f").exits(0);
    assert_eq!(reasons(), json!(["exhausted", null, null]));
}

#[test]
fn a_shape_in_two_families_is_tuned_once_and_exported_under_both() {
    let member =
        |name, shapes| task(name, 0, &format!("shapes = {shapes}\nsizes.TWICE = '2 * M'\nparameters.B = [1, 4]"));
    let tasks = [
        member("e", "[{M = 1}, {M = 4}, {M = 5}]"),
        member("f", "[{M = 1}, {M = 4}]"),
        member("g", "[{M = 5}, {M = 2}]"),
    ];
    let folder = tuned(&format!("{EXHAUSTIVE}{}", tasks.concat()));
    assert_eq!(folder.run("status --json").json()["trials"], 8);
    export(&folder, "--family f --measure");
    assert_eq!(picks(&folder, [1, 4]), [Some(1), Some(4)]);
    assert_eq!(folder.run("export --format vllm --family g").json(), json!({"2": {"B": 1}, "5": {"B": 4}}));
}

#[test]
fn a_light_shape_stalls_on_its_familys_word() {
    let keys = "shapes = [{M = 15}, {M = 16, weight = 1e9}]\nparameters.B = 'range(1, 17)'";
    let said = tuned(&task("f", 0, keys)).run("explain --task f[M=15]").exits(0).stdout;
    assert_says(&said, "It stalled: its family's search expects too little from another trial.");
}
