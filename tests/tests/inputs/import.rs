//! `import`, on each dialect of T1.

use serde_json::json;
use tunefleet_common::campaign;
use tunefleet_common::spec::{Access, CampaignSpec, Content, Fill, Job, SearchKind, Shape};
use tunefleet_common::value::Value;
use tunefleet_tests::{Finished, Folder};

use crate::{BAT, KERNEL_TUNER, KTT, edited, encodings, public_data};

/// Leaves the result in `campaign.toml`.
fn import(folder: &Folder, t1: impl AsRef<[u8]>) -> Finished {
    folder.write("kernel.cu", "");
    folder.write("t1.json", t1);
    let finished = folder.run("import t1.json");
    folder.write("campaign.toml", &finished.stdout);
    finished
}

fn load(folder: &Folder) -> CampaignSpec {
    campaign::load(&folder.path().join("campaign.toml")).unwrap_or_else(|error| panic!("{error}")).spec
}

fn count(folder: &Folder) -> serde_json::Value {
    folder.run("check campaign.toml --space-only --json").json()["tasks"][0]["configurations"].clone()
}

/// The launch under the default, changed by `settings`, and the arguments.
fn launch(spec: &CampaignSpec, settings: &[(&str, i64)]) -> (Shape, Vec<Content>) {
    let task = &spec.tasks[0];
    let Job::Cuda(job) = &*task.job else { panic!("not a CUDA task") };
    let mut values = task.sizes.clone();
    values.extend(task.default.iter().flat_map(|default| default.values(&task.space.parameters)));
    values.extend(settings.iter().map(|&(name, value)| (name.to_owned(), Value::Int(value))));
    (job.launch.shape(&values).unwrap(), job.kernel.arguments.iter().map(|argument| argument.content.clone()).collect())
}

#[track_caller]
fn assert_named(finished: &Finished, words: &[&str]) {
    let comments: Vec<&str> = finished.stdout.lines().filter(|line| line.starts_with('#')).collect();
    for word in words {
        assert!(comments.concat().contains(word) && finished.stderr.contains(word), "{word}: {finished:?}");
    }
}

#[test]
fn kernel_tuners_grid_comes_from_the_problem_size() {
    let folder = Folder::default();
    let finished = import(&folder, KERNEL_TUNER).exits(0);
    assert_named(&finished, &["GlobalSize", "genetic_algorithm", "General.OutputFormat", "WriteOnly"]);
    assert!(finished.stdout.contains(r#"block_size_y = "[2**i for i in range(4)]""#), "{}", finished.stdout);
    assert_eq!(count(&folder), 34);
    let spec = load(&folder);
    assert_eq!((spec.name.as_str(), spec.budget.wall_seconds), ("blur", Some(90.5)));
    let (shape, arguments) = launch(&spec, &[]);
    assert_eq!(shape, Shape { block: [32, 4, 1], grid: [11, 13, 1], shared_bytes: 0 });
    assert_eq!(
        arguments,
        [
            Content::Buffer { length: 50_000, fill: Fill::Constant(0.0), access: Access::ReadWrite },
            Content::Buffer {
                length: 50_100,
                fill: Fill::Random { seed: 1, low: 0.0, high: 2.5 },
                access: Access::Read
            },
            Content::Buffer { length: 5, fill: Fill::Constant(0.2), access: Access::Read },
        ]
    );
    assert!(matches!(&*spec.tasks[0].job, Job::Cuda(job) if job.constants == ["taps"]));
}

#[test]
fn ktts_global_size_may_count_threads() {
    let folder = Folder::default();
    let finished = import(&folder, KTT).exits(0);
    assert_named(&finished, &["all_results", "ReferenceArguments", "Profiling", "`partial`"]);
    assert_eq!(count(&folder), 12);
    let spec = load(&folder);
    assert_eq!((spec.budget.trials, spec.policy.search), (Some(6), SearchKind::Random));
    let (shape, arguments) = launch(&spec, &[("THREADS", 64)]);
    assert_eq!(shape, Shape { block: [64, 1, 1], grid: [16, 1, 1], shared_bytes: 16 + 256 * 8 });
    assert_eq!(
        arguments,
        [
            Content::Buffer {
                length: 4000,
                fill: Fill::Random { seed: 7, low: 0.0, high: 20.0 },
                access: Access::Read
            },
            Content::Buffer { length: 16, fill: Fill::Constant(0.0), access: Access::ReadWrite },
            Content::Scalar(Value::Int(1000)),
        ]
    );
    assert!(matches!(&*spec.tasks[0].job, Job::Cuda(job) if job.kernel.flags == ["-DA=1", "-lineinfo"]));
}

#[test]
fn bats_constants_become_sizes() {
    let folder = Folder::default();
    assert_named(&import(&folder, BAT).exits(0), &["Generator", "GlobalSizeType"]);
    assert_eq!(count(&folder), 10);
    let spec = load(&folder);
    assert_eq!((spec.budget.trials, &spec.tasks[0].sizes["PRECISION"]), (Some(5), &Value::Int(32)));
    assert_eq!(launch(&spec, &[]).0.grid, [33, 1, 1]);
}

#[test]
fn blank_text_is_left_out_and_joined_options_are_split() {
    let folder = Folder::default();
    let mut t1: serde_json::Value = serde_json::from_str(BAT).unwrap();
    t1["KernelSpecification"]["SimulationInput"] = json!("");
    t1["KernelSpecification"]["Arguments"][0]["Name"] = json!(" ");
    for (options, flags) in [
        (json!([""]), &[][..]),
        (json!(""), &[]),
        (json!([" ", null, "-DA=1"]), &["-DA=1"]),
        (json!([r#" -DA="a b"  -DB=' ' -lineinfo"#]), &[r#"-DA="a b""#, "-DB=' '", "-lineinfo"]),
    ] {
        t1["KernelSpecification"]["CompilerOptions"] = options;
        import(&folder, t1.to_string()).exits(0);
        assert_eq!(load(&folder).tasks[0].job.kernel().unwrap().flags, flags);
    }
}

/// The JSON pointer of every value in `json`.
fn pointers(json: &serde_json::Value, at: &str) -> Vec<String> {
    let fields = json.as_object().into_iter().flatten().map(|(key, json)| (key.clone(), json));
    let items = json.as_array().into_iter().flatten().enumerate().map(|(index, json)| (index.to_string(), json));
    let inner = fields.chain(items).flat_map(|(key, json)| pointers(json, &format!("{at}/{key}")));
    inner.chain([at.to_owned()]).collect()
}

#[test]
fn whatever_may_be_left_out_may_be_empty() {
    let folder = Folder::default();
    let convert = |t1: &serde_json::Value| tunefleet_common::t1::import(&folder.write("t1.json", t1.to_string()));
    let mut compared = 0;
    for dialect in [KERNEL_TUNER, KTT, BAT] {
        let t1: serde_json::Value = serde_json::from_str(dialect).unwrap();
        // A parameter's own values may well be empty text.
        for pointer in pointers(&t1, "").into_iter().filter(|pointer| !pointer.contains("/Values/")) {
            let with = |json| {
                let mut changed = t1.clone();
                *changed.pointer_mut(&pointer).unwrap() = json;
                convert(&changed)
            };
            let absent = with(json!(null));
            for empty in [json!(""), json!(" "), json!([]), json!([""]), json!({})] {
                let found = with(empty.clone());
                assert!(absent.is_err() || found == absent, "{pointer} as {empty}: {found:?}");
                compared += usize::from(absent.is_ok());
            }
        }
    }
    assert!(compared > 500, "{compared}");
}

#[test]
fn a_part_that_was_not_filled_in_has_no_effect() {
    let folder = Folder::default();
    let mut t1: serde_json::Value = serde_json::from_str(BAT).unwrap();
    t1["Search"] = json!({"Name": "", "Attributes": [{"Name": "popsize", "Value": 1}]});
    t1["Budget"] = json!([{"Type": "ConfigurationCount", "BudgetValue": ""}]);
    t1["ConfigurationSpace"]["Conditions"] = json!([{"Parameters": ["BLOCK"], "Expression": ""}]);
    let qualifier = json!({"Name": "RESTRICT", "Values": ["", "__restrict__"], "Default": ""});
    t1["ConfigurationSpace"]["TuningParameters"].as_array_mut().unwrap().push(qualifier);
    assert_named(&import(&folder, t1.to_string()).exits(0), &["sets no limit"]);
    let spec = load(&folder);
    let task = &spec.tasks[0];
    assert_eq!((spec.policy.search, spec.budget.trials, task.space.constraints.len()), (SearchKind::Auto, None, 0));
    assert_eq!(task.default.as_ref().unwrap().values(&task.space.parameters)["RESTRICT"], Value::Text(String::new()));
}

#[test]
fn an_objective_other_than_the_lowest_time_is_named() {
    let folder = Folder::default();
    let mut t1: serde_json::Value = serde_json::from_str(BAT).unwrap();
    for (objective, is_minimised, words) in
        [("GFLOPs", false, "highest `GFLOPs`"), ("energy", true, "lowest `energy`"), ("time", false, "highest `time`")]
    {
        t1["General"] = json!({"Objective": objective, "Minimize": is_minimised});
        assert_named(&import(&folder, t1.to_string()).exits(0), &[words]);
    }
    t1["General"] = json!({"Objective": "Time", "Minimize": true});
    assert!(!import(&folder, t1.to_string()).exits(0).stderr.contains("asks for"));
}

#[test]
fn a_write_only_buffer_is_poisoned_only_if_it_has_no_fill() {
    let folder = Folder::default();
    let mut t1: serde_json::Value = serde_json::from_str(BAT).unwrap();
    for (fill, access) in [
        (json!(null), Access::Write),
        (json!("Uninitialized"), Access::Write),
        (json!("Constant"), Access::ReadWrite),
        (json!("Random"), Access::ReadWrite),
    ] {
        t1["KernelSpecification"]["Arguments"] =
            json!([{"Type": "float", "Size": 8, "MemoryType": "Vector", "AccessType": "WriteOnly", "FillType": fill}]);
        import(&folder, t1.to_string()).exits(0);
        assert!(matches!(launch(&load(&folder), &[]).1[0], Content::Buffer { access: found, .. } if found == access));
    }
}

#[test]
fn bats_older_keys_give_the_same_task() {
    let folder = Folder::default();
    import(&folder, BAT).exits(0);
    let id = load(&folder).tasks[0].id;
    let renamed = [
        ("Conditions", "constraints"),
        ("LocalSize", "blockSize"),
        ("GlobalSize", "gridSize"),
        ("Size", "length"),
        ("FillValue", "value"),
    ];
    let quoted = |key: &str| format!(r#""{key}""#);
    let older = renamed.iter().fold(BAT.to_owned(), |t1, (new, old)| t1.replace(&quoted(new), &quoted(old)));
    import(&folder, older).exits(0);
    assert_eq!(load(&folder).tasks[0].id, id);

    let mut t1: serde_json::Value = serde_json::from_str(BAT).unwrap();
    t1["KernelSpecification"]["Arguments"] =
        json!([{"Type": "float3", "length": 1, "memoryType": "vector", "fillType": "uninitialized"}]);
    assert_named(&import(&folder, t1.to_string()).exits(0), &["has one element"]);
    let zeros = Content::Buffer { length: 3, fill: Fill::Constant(0.0), access: Access::ReadWrite };
    assert_eq!(launch(&load(&folder), &[]).1, [zeros]);
}

#[test]
fn what_cannot_run_is_named_and_does_not_run() {
    let folder = Folder::default();
    for (old, new, word) in [
        (r#""Language": "CUDA""#, r#""Language": "OpenCL""#, "OpenCL"),
        (r#""Type": "double""#, r#""Type": "custom""#, "`custom`"),
        (r#""Type": "double""#, r#""Type": "int32""#, "Generator"),
        (r#""Size": "dataSize""#, r#""Size": "dataSize // WORK""#, "Arguments[0].Size"),
        (r#""X": "BLOCK""#, r#""X": "THREADS""#, "LocalSize.X"),
        ("ReadWrite", "ReadOnly", "written"),
    ] {
        assert_named(&import(&folder, edited(BAT, old, new)).exits(0), &["cannot run yet", word]);
        assert_eq!(count(&folder), 10);
        assert!(folder.run("check campaign.toml").exits(2).stderr.contains("`backend` is missing"), "{word}");
    }
    assert_named(&import(&folder, edited(BAT, "<= 256", "<= 256 && WORK")).exits(0), &["cannot run yet", "`&&`"]);
}

#[test]
fn a_default_that_is_no_valid_configuration_is_named_and_left_out() {
    let folder = Folder::default();
    for (default, word) in [("4}", "WORK"), ("3}", "3")] {
        assert_named(&import(&folder, edited(BAT, r#""Default": 1}"#, &format!(r#""Default": {default}"#))), &[word]);
        assert_eq!(load(&folder).tasks[0].default, None);
    }
}

#[test]
fn text_stays_text() {
    let folder = Folder::default();
    let text = "é\"\n[[task]]\r\u{1b}[2J\u{7f}'''\\";
    let mut t1: serde_json::Value = serde_json::from_str(BAT).unwrap();
    t1[text] = json!(1);
    t1["General"]["BenchmarkName"] = json!(text);
    t1["Search"] = json!({"Name": text});
    t1["KernelSpecification"]["CompilerOptions"] = json!([text]);
    t1["KernelSpecification"]["Arguments"][0]["Name"] = json!(text);
    t1["KernelSpecification"]["Arguments"][1]["Size"] = json!("4096 # a\n");
    let finished = import(&folder, t1.to_string()).exits(0);
    assert!(!(finished.stdout + &finished.stderr).contains(|c: char| c.is_control() && c != '\n'));
    let spec = load(&folder);
    assert_eq!(spec.tasks.len(), 1);
    assert!(matches!(&*spec.tasks[0].job, Job::Cuda(job) if job.kernel.flags == [text]));
}

#[test]
fn it_reads_alike_however_it_was_saved() {
    let folder = Folder::default();
    let clean = import(&folder, KERNEL_TUNER).exits(0).stdout;
    for form in encodings(KERNEL_TUNER) {
        folder.write("mes noyaux/kernel.cu", "");
        let path = folder.write("mes noyaux/été 1.json", form);
        let finished = Finished::from(folder.command("import").arg(path).output().unwrap()).exits(0);
        assert_eq!(finished.stdout, clean.replace("t1.json", "été 1.json"));
    }
}

#[test]
fn a_bad_file_is_refused_with_its_place() {
    let folder = Folder::default();
    for (t1, words) in [
        (edited(BAT, "[1, 2, 4]", "[1, 2, 4"), "TuningParameters[1].Values"),
        (edited(BAT, r#""WORK", "Type""#, r#""BLOCK", "Type""#), "also called `BLOCK`"),
        (edited(BAT, "KernelFile", "KernelFiles"), "`KernelFiles`"),
        (edited(BAT, "ReadWrite", "ReadWrit"), "did you mean `ReadWrite`?"),
        (edited(BAT, r#""Size": 4096"#, r#""Size": 4096, "Size": 1"#), "only one `Size`"),
        (edited(BAT, r#""BudgetValue": 5"#, r#""BudgetValue": "1,5""#), "Budget.BudgetValue"),
        (edited(BAT, "32},", "32,},"), "line 4"),
        (r#"{"cache": {}}"#.to_owned(), "`history`"),
        (",config.B,times.runtimes\n".to_owned(), "`history`"),
        (r#"{"function_specification": [{"name": "a"}]}"#.to_owned(), "write a T1 file for each"),
    ] {
        let finished = import(&folder, t1).exits(2);
        assert!(finished.stderr.contains("t1.json") && finished.stderr.contains(words), "{words}: {finished:?}");
        assert_eq!(finished.stdout, "");
    }
}

#[test]
#[ignore = "slow: reads the public T1 files"]
fn the_public_files_give_kernel_tuners_counts() {
    let folder = Folder::default();
    // Kernel Tuner does not read the last two. Their counts are 5 × 21 × 2 and 32 × 135.
    for (name, configurations) in [
        ("gemm_milo", 116_928),
        ("hotspot_milo", 82_984),
        ("convolution_milo", 4362),
        ("dedispersion_milo", 11_130),
        ("CoulombSum3dCudaScript", 210),
        ("TRIAD-CAFF", 4320),
    ] {
        let t1 = std::fs::read_to_string(public_data(&format!("t1/{name}.json"))).unwrap();
        let source =
            serde_json::from_str::<serde_json::Value>(&t1).unwrap()["KernelSpecification"]["KernelFile"].take();
        folder.write(source.as_str().unwrap(), "");
        let finished = import(&folder, t1).exits(0);
        assert_eq!(count(&folder), configurations, "{name}");
        match name {
            "gemm_milo" => assert_named(&finished, &["OpenCL"]),
            _ => drop(load(&folder)),
        }
    }
}
