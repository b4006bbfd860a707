//! What `doctor` says of Python and its packages. Small modules stand in for those.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;
use tunefleet_tests::{Finished, Folder};

/// A folder with an empty virtual environment, `venv`.
fn with_environment() -> Folder {
    let folder = Folder::default();
    let made = Command::new("python3").args(["-m", "venv", "--without-pip"]).arg(folder.path().join("venv")).status();
    assert!(made.unwrap().success());
    folder
}

fn doctor(folder: &Folder, arguments: &str) -> Finished {
    let mut command = folder.command(arguments);
    command.env("PATH", folder.path().join("venv/bin")).env("PYTHONPATH", folder.path().join("site"));
    Finished::from(command.output().unwrap()).exits(0)
}

/// The text's lines by name, each as its verdict and its detail.
fn lines(folder: &Folder) -> BTreeMap<String, String> {
    let split = |line: &str| {
        Some((line.get(9..23)?.trim().to_owned(), format!("{}: {}", line.get(..9)?.trim(), line.get(23..)?)))
    };
    doctor(folder, "doctor").stdout.lines().filter_map(split).collect()
}

#[test]
fn what_is_optional_and_missing_is_no_problem() {
    assert!(lines(&Folder::default())["python"].starts_with("absent: `python3` is not on the PATH"));
    let folder = with_environment();
    let report = doctor(&folder, "doctor --json").json();
    let check = |name: &str| report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name).unwrap();
    assert_eq!((&check("python")["ok"], &check("python")["absent"]), (&Value::Bool(true), &Value::Null));
    assert!(check("python")["detail"].as_str().unwrap().ends_with("/venv/bin/python3"));
    for name in ["numpy", "torch", "triton", "tvm"] {
        assert!(check(name)["ok"] == true && check(name)["absent"] == true, "{report}");
    }
    assert!(lines(&folder)["torch"].ends_with("/venv/bin/python3 -m pip install torch"));
}

#[test]
fn each_package_gives_its_version_whatever_else_it_does() {
    let folder = with_environment();
    folder.write("site/numpy.py", "print('a banner'); __version__ = '2.3.1'");
    folder.write(
        "site/torch.py",
        "from types import SimpleNamespace as Part\n__version__ = '2.9.0'\n\
         version, cuda = Part(cuda='13.0', hip=None), Part(is_available=lambda: False)",
    );
    folder.write("site/triton.py", "import atexit, time; atexit.register(time.sleep, 3600); __version__ = '3.10.0'");
    folder.write("site/tvm.py", "__version__ = '0.27.0'");
    let found = lines(&folder);
    assert_eq!(
        ["numpy", "torch", "triton", "tvm"].map(|name| found[name].as_str()),
        ["ok: 2.3.1", "ok: 2.9.0, built for CUDA 13.0; it finds no usable GPU", "ok: 3.10.0", "ok: 0.27.0"]
    );
}

#[test]
fn a_broken_or_unsuitable_package_is_a_problem_of_its_own() {
    let folder = with_environment();
    folder.write("site/numpy.py", "import os; os.abort()");
    folder.write("site/torch.py", "raise OSError('libcudnn.so.9:\\n no such file')");
    folder.write("site/triton.py", "__version__ = '3.5.1'");
    folder.write("site/tvm.py", "__version__ = '0.19.0'");
    let found = lines(&folder);
    for (name, start) in [
        ("numpy", "problem: Python was killed by SIGABRT"),
        ("torch", "problem: it is installed, but `import torch` fails (OSError: libcudnn.so.9: no such file)"),
        ("triton", "problem: 3.5.1, and `tunefleet.triton` needs 3.6 or later"),
        ("tvm", "problem: 0.19.0, and `tunefleet.tvm` needs 0.27"),
    ] {
        assert!(found[name].starts_with(start), "{found:#?}");
    }
}
