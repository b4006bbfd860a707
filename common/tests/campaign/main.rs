//! Campaign files, from their text to a checked spec.
#![cfg(test)]

mod configs;
mod files;
mod identity;
mod reading;
mod refusals;
mod shapes;
mod stages;
mod submitted;
mod traces;
mod values;

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;
use tunefleet_common::campaign::{self, Loaded};
use tunefleet_common::spec::{Job, Kernel};

const SAXPY: &str = r#"
[[task]]
name = "saxpy"
backend = "c"
source = "saxpy.c"
kernel = "saxpy"
sizes = { N = 1024 }
parameters = { UNROLL = [1, 2, 4, 8], BLOCK = "[2**i for i in range(2, 12)]" }
constraints = ["UNROLL <= BLOCK", "N % BLOCK == 0"]
default = { UNROLL = 1, BLOCK = 16 }
arguments = [
  { name = "n", type = "i32", value = "N" },
  { name = "x", type = "f32", length = "N", fill = "random" },
  { name = "y", type = "f32", length = "N", access = "write" },
]
"#;

const COMMAND: &str = r#"
[[task]]
name = "script"
backend = "command"
command = ["python3", "bench.py", "{BLOCK}"]
files = ["bench.py"]
parameters = { BLOCK = [32, 64, 128] }
"#;

const REPLAY: &str = r#"
[[task]]
name = "recorded"
backend = "replay"
recording = "cache.json"
"#;

const CACHE: &str = r#"{"kernel_name": "conv", "tune_params_keys": ["x", "y"], "cache": {
    "1,7": {"x": 1, "y": 7, "time": 2.0}, "2,7": {"x": 2, "y": 7, "time": 1.0}}}"#;

/// A temporary folder with `project/tuning.toml` and the files that the three tasks above need.
struct Project(TempDir);

impl Project {
    fn new() -> Self {
        let project = Self(TempDir::new().unwrap());
        project.write("saxpy.c", "#include <math.h>\n#include \"scale.h\"\nvoid saxpy(int n, float *x, float *y);\n");
        project.write("scale.h", "#define SCALE 2\n");
        project.write("bench.py", "print(1.0)\n");
        project.write("cache.json", CACHE);
        project
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        fs::create_dir_all(self.0.path().join("project")).unwrap();
        let path = self.0.path().join("project").join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Whatever loads must also pass as a submission, with every file that it names.
    fn load(&self, text: impl AsRef<[u8]>) -> Loaded {
        let loaded = campaign::load(&self.write("tuning.toml", text)).unwrap_or_else(|error| panic!("{error}"));
        loaded.spec.validate_while(|| true).unwrap();
        assert!(
            loaded
                .spec
                .tasks
                .iter()
                .flat_map(|task| task.job.file_hashes())
                .all(|hash| loaded.files.contains_key(&hash))
        );
        loaded
    }

    fn refusal(&self, text: &str) -> String {
        campaign::load(&self.write("tuning.toml", text)).map(|_| text).unwrap_err().to_string()
    }

    fn id(&self, text: &str) -> String {
        self.load(text).spec.tasks[0].id.to_string()
    }

    fn kernel(&self, text: &str) -> Kernel {
        let Job::C(kernel) = &*self.load(text).spec.tasks[0].job.clone() else { panic!("not a C task") };
        kernel.clone()
    }
}

/// The C task with one piece of text replaced, or with a line added if `old` is empty.
fn edited(old: &str, new: &str) -> String {
    assert!(SAXPY.contains(old), "{old}");
    if old.is_empty() { format!("{SAXPY}{new}\n") } else { SAXPY.replacen(old, new, 1) }
}
