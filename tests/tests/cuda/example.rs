//! The example campaign compiles for real GPUs, and its kernels are right.

use super::*;

fn example() -> PathBuf {
    repository().join("examples/cuda")
}

#[test]
fn it_compiles_with_each_nvrtc_and_no_driver() {
    for major in [12, 13] {
        let folder = Folder::default();
        let mut command = folder.command("check --compile --arch sm_90 --json");
        command.arg(example().join("campaign.toml")).env("TUNEFLEET_NVRTC", nvrtc(major));
        let checked = Finished::from(command.output().unwrap()).json();
        let compiled: Vec<_> = checked["tasks"].as_array().unwrap().iter().map(|task| &task["compiled"]).collect();
        assert_eq!(compiled, [true; 7]);
    }
}

/// The sizes are small, and no multiple of any tile.
#[test]
#[ignore = "slow: it compiles and runs the example's kernels on the CPU"]
fn its_kernels_agree_with_their_references_on_the_cpu() {
    let host = Host::new();
    for file in fs::read_dir(example()).unwrap().map(Result::unwrap).filter(|file| file.path().is_file()) {
        fs::copy(file.path(), host.folder.path().join(file.file_name())).unwrap();
    }
    let shrink = |line: &str| match line {
        _ if line.starts_with("sizes = { M") => "sizes = { M = 35, N = 41, K = 19 }".to_owned(),
        _ if line.starts_with("sizes = { ROWS") => "sizes = { ROWS = 19, COLUMNS = 70 }".to_owned(),
        _ if line.starts_with("sizes = { BATCH") => {
            "sizes = { BATCH = 2, CHANNELS = 2, SIDE = 18, FILTER = 7 }".to_owned()
        }
        _ if line.starts_with("trials") => {
            "trials = 25\n[policy]\nsearch = 'random'\nallocator = 'round-robin'\nround_size = 1".to_owned()
        }
        _ => line.to_owned(),
    };
    let campaign = fs::read_to_string(example().join("campaign.toml")).unwrap();
    host.folder.write("c.toml", campaign.lines().map(shrink).collect::<Vec<_>>().join("\n"));
    let trials = host.tune();
    expect(&trials, &[OK; 25]);
    for task in ["attention-projection", "softmax", "layer-norm", "transpose", "depthwise-conv"] {
        assert!(trials.iter().filter(|trial| trial["task"] == task).count() >= 3, "{task}: {trials:#?}");
    }
}

#[test]
fn its_launcher_gives_one_answer_however_the_rows_are_split() {
    let host = Host::with_nvcc();
    host.folder.write("split_gemv.cu", fs::read(example().join("split_gemv.cu")).unwrap());
    let campaign = fs::read_to_string(example().join("launcher.toml")).unwrap();
    let small = campaign.replace("M = 32, N = 1048576", "M = 3, N = 1000").replace("[64, 128, 256, 512]", "[256]");
    host.folder.write("c.toml", small.replace("[1, 4, 16, 64]", "[1, 4]"));
    expect(&host.tune(), &[OK; 2]);
}
