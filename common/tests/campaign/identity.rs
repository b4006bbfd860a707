//! What a task's id depends on, and the merging of equal tasks.

use std::collections::{BTreeMap, BTreeSet};

use crate::{CACHE, COMMAND, Project, REPLAY, SAXPY, edited};

/// Stored campaigns hold these ids. If this fails, repair the code and not the test.
#[test]
fn ids_are_the_same_in_every_release_and_folder() {
    let project = Project::new();
    let full = edited("", "flags = ['-O2']\nreference = 'plain'\ntolerance = 1e-3\ndevice = 'Xeon 8480'");
    assert_eq!(
        [SAXPY, &full, COMMAND, REPLAY].map(|text| project.id(text)),
        ["9057f22f15ab", "42991842be29", "18f43ead9d15", "040c6a9f57aa"]
    );
}

#[test]
fn a_source_keeps_its_id_in_utf8_and_behind_any_byte_order_mark() {
    let text = "// größe\r\n#define SCALE 2\r\n";
    let marked = format!("\u{feff}{text}");
    let utf16 = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect::<Vec<_>>();
    for header in [text.into(), marked.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        let project = Project::new();
        project.write("scale.h", &header);
        assert_eq!(project.id(SAXPY), "801dc0fffe46", "{header:?}");
    }
}

#[test]
fn names_order_and_spelling_do_not_change_the_id() {
    let project = Project::new();
    project.write("elsewhere/renamed.c", std::fs::read(project.0.path().join("project/saxpy.c")).unwrap());
    project.write("elsewhere/scale.h", "#define SCALE 2\n");
    for (old, new) in [
        (r#"name = "saxpy""#, r#"name = "other""#),
        (r#"name = "x""#, r#"name = "input""#),
        ("saxpy.c", "elsewhere/renamed.c"),
        ("", "weight = 7\ngroup = 'blas'\nflop = '2 * N'\ntarget = '1ms'\ntimeout = '1h'\ncompile_timeout = '1s'"),
        (r#""UNROLL <= BLOCK", "N % BLOCK == 0""#, r#""N%BLOCK==0", "UNROLL <= BLOCK  # why""#),
        ("UNROLL = 1, BLOCK = 16", "BLOCK = 16, UNROLL = 1"),
        ("[1, 2, 4, 8]", "'[8, 4, 4] + [2, 1]'"),
        ("N = 1024", "N = '2**10'"),
        (r#"length = "N", fill = "random""#, "length = 1024"),
    ] {
        assert_eq!(project.id(&edited(old, new)), project.id(SAXPY), "{new}");
    }
    assert_eq!(project.id(&format!("{REPLAY}pace = 1")), project.id(REPLAY));
}

#[test]
fn the_order_of_tasks_changes_no_id() {
    let ids = |text: String| -> BTreeMap<_, _> {
        Project::new().load(text).spec.tasks.into_iter().map(|task| (task.name, task.id)).collect()
    };
    assert_eq!(ids([SAXPY, COMMAND, REPLAY].concat()), ids([REPLAY, SAXPY, COMMAND].concat()));
}

#[test]
fn each_key_that_decides_times_makes_a_new_task() {
    let project = Project::new();
    let mut ids = BTreeSet::from([project.id(SAXPY)]);
    for (old, new) in [
        ("", "flags = ['-ffast-math']"),
        ("", "reference = 'plain'"),
        ("", "tolerance = { relative = 0.1 }"),
        ("", "tolerance = { absolute = 0.1 }"),
        ("", "device = 'epyc'"),
        ("", "files = ['bench.py']"),
        (r#"kernel = "saxpy""#, "kernel = 'daxpy'"),
        ("N = 1024", "N = 1024, M = 1"),
        ("N = 1024", "N = 1024, M = 1.0"),
        ("[1, 2, 4, 8]", "[1, 2, 4, 16]"),
        ("UNROLL <= BLOCK", "UNROLL < BLOCK"),
        ("UNROLL = 1,", "UNROLL = 2,"),
        (r#"value = "N""#, "value = 5"),
        (r#""i32""#, "'u32'"),
        (r#""random""#, "[-1, 1]"),
        (r#""random""#, "'random', seed = 9"),
        (r#""write""#, "'read-write', fill = 0"),
    ] {
        assert!(ids.insert(project.id(&edited(old, new))), "{new}");
    }
}

#[test]
fn an_edited_file_makes_a_new_task() {
    for (task, path, content) in [
        (SAXPY, "saxpy.c", "#include \"scale.h\"\n"),
        (SAXPY, "scale.h", "#define SCALE 3\n"),
        (COMMAND, "bench.py", "print(2.0)\n"),
        (REPLAY, "cache.json", &CACHE.replace("2.0", "3.0")),
    ] {
        let project = Project::new();
        let before = project.id(task);
        project.write(path, content);
        assert_ne!(project.id(task), before, "{path}");
    }
}

#[test]
fn equal_tasks_merge_and_credit_every_model() {
    let named = |name: &str, lines: &str| edited(r#"name = "saxpy""#, &format!("name = '{name}'\n{lines}"));
    let text = [
        "budget.trials = 1\nmodels.bert.target = '1.5ms'\n".to_owned(),
        named("first", "weight = { resnet = 3, bert = 1 }\ntarget = '2ms'"),
        named("second", "weight = { bert = 11 }\ntarget = '1ms'\ngroup = 'blas'"),
    ];
    let loaded = Project::new().load(text.concat());
    let [task] = &loaded.spec.tasks[..] else { panic!("not merged") };
    assert_eq!((task.name.as_str(), &task.aliases[..]), ("first", &["second".to_owned()][..]));
    assert_eq!(task.weights, BTreeMap::from([("bert".into(), 12.0), ("resnet".into(), 3.0)]));
    assert_eq!((task.target_ms, task.group.as_deref(), loaded.sizes.len()), (Some(1.0), Some("blas"), 1));
    assert_eq!(loaded.spec.models.values().map(|model| model.target_ms).collect::<Vec<_>>(), [Some(1.5), None]);
}
