//! The `cuda` backend from end to end: the real binary and the real compilers, on the test driver and runtime in `fake/`.
#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod audits;
mod example;
mod failures;
mod kernels;
mod launchers;
mod machines;
mod shapes;
mod timing;
mod whole_programs;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;
use tunefleet_tests::{Finished, Folder, repository};

/// The folder in which a compiler is installed.
fn installed(name: &str) -> PathBuf {
    let tools = std::env::var_os("TUNEFLEET_TOOLS").map_or_else(|| repository().join(".tools"), PathBuf::from);
    let folder = tools.join(name);
    assert!(folder.is_dir(), "{} is missing; run scripts/install-cuda-compilers.sh", folder.display());
    folder
}

/// The folder of NVRTC 12 or 13.
fn nvrtc(major: u32) -> PathBuf {
    installed(&format!("nvrtc-{major}"))
}

fn nvcc() -> PathBuf {
    installed("nvcc-13")
}

/// The folder that holds the test doubles of the driver and the runtime.
static DRIVER: LazyLock<PathBuf> = LazyLock::new(|| {
    let (sources, folder) =
        (repository().join("tests/tests/cuda/fake"), Path::new(env!("CARGO_TARGET_TMPDIR")).join("cuda"));
    fs::create_dir_all(&folder).unwrap();
    let build = |source: &str, library: &str, headers: PathBuf, more: &[String]| {
        let unfinished = folder.join(std::process::id().to_string());
        let mut compiler = Command::new("c++");
        compiler.args(["-std=c++20", "-shared", "-fPIC"]).arg(format!("-DFAKE_INCLUDE={:?}", sources.join("include")));
        compiler.arg("-I").arg(headers).arg(sources.join(source)).args(more).arg(format!("-Wl,-soname,{library}"));
        assert!(compiler.arg("-ldl").arg("-o").arg(&unfinished).status().unwrap().success());
        fs::rename(unfinished, folder.join(library)).unwrap();
    };
    build("libcuda.cpp", "libcuda.so.1", nvrtc(12).join("nvidia/cuda_runtime/include"), &[]);
    let _ = fs::remove_file(folder.join("libcuda.so"));
    // The real runtime's symbols have a version, which a library that was linked with it asks for.
    let versions = folder.join("versions");
    fs::write(&versions, "libcudart.so.13 { global: *; };").unwrap();
    let link =
        [format!("-Wl,--version-script={}", versions.display()), folder.join("libcuda.so.1").display().to_string()];
    build("libcudart.cpp", "libcudart.so.13", nvcc().join("nvidia/cu13/include"), &link);
    folder
});

/// A machine with the test driver, and a user's folder on it.
struct Host {
    folder: Folder,
    variables: Vec<(&'static str, String)>,
}

impl Host {
    fn new() -> Self {
        let host = Self { folder: Folder::default(), variables: Vec::new() };
        let folder = host.folder.path().display().to_string();
        host.with("FAKE_CUDA_FOLDER", folder)
            .with("LD_LIBRARY_PATH", DRIVER.display())
            .with("TUNEFLEET_NVRTC", nvrtc(13).display())
            .with("TUNEFLEET_NVCC", "/nowhere")
    }

    fn with_nvcc() -> Self {
        Self::new().with("TUNEFLEET_NVCC", nvcc().display())
    }

    fn with(mut self, variable: &'static str, value: impl ToString) -> Self {
        self.variables.push((variable, value.to_string()));
        self
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = self.folder.command(arguments);
        command.env_remove("CUDA_VISIBLE_DEVICES").envs(self.variables.iter().cloned());
        command
    }

    /// Fails the test if the command broke one of the driver's rules, or panicked.
    #[track_caller]
    fn run(&self, arguments: &str) -> Finished {
        let finished = Finished::from(self.command(arguments).output().unwrap());
        assert_eq!(self.log("broken"), [""; 0], "{finished:#?}");
        assert!(!finished.stderr.contains("panicked"), "{}", finished.stderr);
        finished
    }

    /// The driver's lines that start with `word`.
    fn log(&self, word: &str) -> Vec<String> {
        let log = fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
        log.lines().filter(|line| line.starts_with(word)).map(str::to_owned).collect()
    }

    /// Writes a campaign of one task, whose `source` has the kernel `k`, with `keys` added.
    fn write(&self, source: &str, keys: &str) -> &Self {
        self.folder.write("k.cu", source);
        let kernel = if keys.contains("\nkernel =") || keys.starts_with("launcher =") { "" } else { "kernel = 'k'" };
        let policy = "[policy]\nsearch = 'exhaustive'\n[stop]\ntask_patience = 'off'\ncampaign_patience = 'off'";
        self.folder.write(
            "c.toml",
            format!("{policy}\n[[task]]\nname = 't'\nbackend = 'cuda'\nsource = 'k.cu'\n{kernel}\n{keys}"),
        );
        self
    }

    /// A task whose kernel doubles 64 floats after running `body`, for `V` from 0, its default, up to `count`.
    fn write_doubler(&self, count: u32, macros: &str, body: &str, keys: &str) -> &Self {
        let source = format!(
            "{macros}\n__global__ void k(const float *x, float *y) {{\nint i = threadIdx.x;\n{body}\ny[i] = 2 * x[i];\n}}\n"
        );
        let keys = format!(
            "parameters = {{ V = 'range({count})' }}\ndefault = {{ V = 0 }}\nblock = 64\ngrid = 1\n{keys}\n\
             arguments = [{{ name = 'x', type = 'f32', length = 64 }}, {{ name = 'y', type = 'f32', length = 64, access = 'write' }}]"
        );
        self.write(&source, &keys)
    }

    /// Tunes the campaign to its end, and gives its trials.
    #[track_caller]
    fn tune(&self) -> Vec<Value> {
        let finished = self.run("tune c.toml");
        assert_eq!(finished.code, Some(0), "{finished:#?}\n{:#?}", self.trials());
        self.trials()
    }

    /// In the order of `V`, where there is one.
    fn trials(&self) -> Vec<Value> {
        let mut trials = self.run("export --format trials").json_lines();
        trials.sort_by_key(|trial| trial["config"]["V"].as_i64());
        trials
    }
}

const OK: (&str, &str) = ("ok", "");

/// Asserts each trial's outcome, and words in its error.
#[track_caller]
fn expect(trials: &[Value], wanted: &[(&str, &str)]) {
    assert_eq!(trials.len(), wanted.len(), "{trials:#?}");
    for (trial, (outcome, words)) in trials.iter().zip(wanted) {
        assert!(
            trial["outcome"] == *outcome && trial["error"].as_str().unwrap_or("").contains(words),
            "{words}: {trial:#}"
        );
    }
}

#[track_caller]
fn expect_words(text: &str, words: &str) {
    assert!(text.contains(words), "{words:?} is not in:\n{text}");
}
