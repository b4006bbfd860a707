//! `configs`, and vLLM's files as a `history`.

use serde_json::{Value as Json, json};
use tunefleet_common::space::Space;
use tunefleet_common::spec::TaskSpec;

use crate::{COMMAND, Project, edited};

fn command(lines: &str) -> String {
    COMMAND.replace("parameters = { BLOCK = [32, 64, 128] }", lines)
}

fn first(task: &TaskSpec) -> Json {
    task.first_configs.iter().map(|config| json!(config.values(&task.space.parameters))).collect()
}

#[test]
fn a_list_is_the_space_and_constraints_still_apply() {
    let lines = "configs = [{ BLOCK = 64, W = 4 }, { BLOCK = 16 }, { BLOCK = 32, W = 'None' }]
        constraints = ['BLOCK <= M']\nshapes = [{ M = 20 }, { M = 64 }]\ndefault = { BLOCK = 16 }";
    let tasks = Project::new().load(command(lines)).spec.tasks;
    let listed = |task: &TaskSpec| {
        let space = Space::build(&task.space, &task.sizes).unwrap();
        let valid = task.space.entries.iter().flatten().filter(|config| space.contains(config));
        assert!(valid.cloned().eq(space.iter()));
        space.iter().map(|config| json!(config.values(space.parameters()))).collect::<Json>()
    };
    assert_eq!(listed(&tasks[0]), json!([{"BLOCK": 16, "W": null}]));
    assert_eq!(listed(&tasks[1]), json!([{"BLOCK": 16, "W": null}, {"BLOCK": 32, "W": null}, {"BLOCK": 64, "W": 4}]));
}

#[test]
fn the_list_is_part_of_the_id_and_its_order_is_not() {
    let project = Project::new();
    let id = |rows: &[(u8, u8)]| {
        let rows: Vec<String> =
            rows.iter().map(|(block, warps)| format!("{{ BLOCK = {block}, W = {warps} }}")).collect();
        project.id(&command(&format!("configs = [{}]", rows.join(", "))))
    };
    assert_eq!(id(&[(1, 1), (2, 2)]), id(&[(2, 2), (1, 1), (2, 2)]));
    assert_ne!(id(&[(1, 1), (2, 2)]), id(&[(1, 2), (2, 1)]));
}

#[test]
fn beside_parameters_they_are_tried_first_where_valid() {
    let project = Project::new();
    let lines =
        "configs = [{ UNROLL = 8, BLOCK = 64 }, { UNROLL = 2, BLOCK = 4 }]\nshapes = [{ N = 1024 }, { N = 16 }]";
    let tasks = project.load(edited("", lines)).spec.tasks;
    assert_eq!(first(&tasks[0]), json!([{"BLOCK": 64, "UNROLL": 8}, {"BLOCK": 4, "UNROLL": 2}]));
    assert_eq!(first(&tasks[1]), json!([{"BLOCK": 4, "UNROLL": 2}]));
    assert_eq!(tasks[0].id.to_string(), project.id(&edited("", "")));
}

#[test]
fn mistakes_are_refused() {
    let parameters = r#"parameters = { UNROLL = [1, 2, 4, 8], BLOCK = "[2**i for i in range(2, 12)]" }"#;
    for (text, wanted) in [
        (edited("", "configs = [{ UNROLL = 3, BLOCK = 4 }]"), "3 is not a value of `UNROLL`"),
        (edited("", "configs = [{ UNROL = 1, BLOCK = 4 }]"), "did you mean `UNROLL`?"),
        (edited("", "configs = [{ BLOCK = 4 }]"), "leaves out `UNROLL`"),
        (edited(parameters, "configs = [{ UNROLL = 1, BLOCK = 16 }, { BLOCK = 4 }]"), "has no `UNROLL`"),
        (command("configs = []"), "holds no configuration"),
        (command("configs = [{ 'a b' = 1 }]"), "be named with ASCII letters"),
        (command("configs = [{ BLOCK = 1 }]\nconstraints = ['BLOCK > 1']"), "`BLOCK > 1` rejects the most"),
    ] {
        let refusal = Project::new().refusal(&text);
        assert!(refusal.contains(wanted), "{refusal}");
    }
}

#[test]
fn vllms_winners_for_the_nearest_sizes_are_tried_first() {
    let project = Project::new();
    let winner = |block: u32, warps: u32| json!({"BLOCK": block, "W": warps, "waves_per_eu": 2});
    let file = json!({"triton_version": "3.5.0", "1": winner(16, 4), "64": winner(48, 8), "512": winner(256, 4)});
    project.write("moe.json", file.to_string());
    let task = |lines: &str| {
        let space = "parameters = { BLOCK = [16, 64, 128], W = [4, 8] }\nconstraints = ['BLOCK * W <= 512']";
        project.load(command(&format!("{space}\nhistory = 'moe.json'\n{lines}")))
    };
    let family = task("sizes = { K = 7 }\nshapes = [{ tokens = 2 }, { tokens = 400 }]");
    assert_eq!(first(&family.spec.tasks[0]), json!([{"BLOCK": 16, "W": 4}, {"BLOCK": 64, "W": 8}]));
    assert_eq!(first(&family.spec.tasks[1]), json!([{"BLOCK": 128, "W": 4}, {"BLOCK": 64, "W": 8}]));
    assert_eq!(first(&task("sizes = { M = 400, K = 7 }").spec.tasks[0]), first(&family.spec.tasks[1]));
    assert!(family.warnings.is_empty());
    assert_eq!(family.spec.tasks[0].listed_configs(), []);
    let both = &task("sizes = { M = 2 }\nconfigs = [{ BLOCK = 16, W = 4 }, { BLOCK = 16, W = 4 }]").spec.tasks[0];
    assert_eq!((both.first_configs.len(), both.listed_configs()), (2, &both.first_configs[..1]));

    let unmatched = task("shapes = [{ A = 1, B = 2 }, { A = 2, B = 1 }]").warnings;
    assert!(unmatched.len() == 1 && unmatched[0].contains("no size stands for this file's M"), "{unmatched:?}");
    let refusal = project.refusal(&command("parameters = { TILE = [1, 2] }\nhistory = 'moe.json'"));
    assert!(refusal.contains("it has BLOCK, W, waves_per_eu"), "{refusal}");
}
