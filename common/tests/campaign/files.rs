//! Which files travel with a task, and where they land.

use std::process::Command;

use tunefleet_common::spec::Job;

use crate::{Project, SAXPY, edited};

/// The system's preprocessor must find everything in a copy that holds only the task's files.
fn assert_preprocesses(project: &Project, text: &str) {
    let (loaded, kernel, scratch) = (project.load(text), project.kernel(text), Project::new());
    kernel.files.iter().for_each(|(path, hash)| drop(scratch.write(&format!("copy/{path}"), &loaded.files[hash])));
    let folder = scratch.0.path().join("project/copy");
    let output =
        Command::new("cc").current_dir(folder).args(["-E", &kernel.source]).args(&kernel.flags).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn headers_are_found_through_flags_parents_and_each_other() {
    let project = Project::new();
    project.write("saxpy.c", "#include <lib/vector.h>\n#include \"../shared/é b.h\"\n#include \"stdio.h\"\n");
    project.write("../include/lib/vector.h", "#pragma once\n#include \"lane.h\"\n");
    project.write("../include/lib/lane.h", "#include \"vector.h\"\n");
    project.write("../include/unused.h", "");
    project.write("../shared/é b.h", b"// Latin-1: \xe9\n");
    let text = edited("", "flags = ['-I', '../include', '-I/usr/include', '-include', 'scale.h', '-O1']");

    let kernel = project.kernel(&text);
    let paths = ["include/lib/lane.h", "include/lib/vector.h", "project/saxpy.c", "project/scale.h", "shared/é b.h"];
    assert_eq!(kernel.files.keys().collect::<Vec<_>>(), paths);
    assert_eq!(kernel.flags, ["-Iinclude", "-I/usr/include", "-include", "project/scale.h", "-O1"]);
    assert_preprocesses(&project, &text);
}

#[test]
fn a_source_with_a_latin1_comment_compiles_with_a_warning() {
    let project = Project::new();
    project.write("saxpy.c", b"/* gr\xf6\xdfe \xe9*/ int a; // caf\xe9\nint b;\nint *both[] = {&a, &b};\n");
    let loaded = project.load(SAXPY);
    assert!(matches!(&loaded.warnings[..], [warning] if warning.contains("saxpy.c has bytes that are not UTF-8")));
    let copy = project.write("copy.c", &loaded.files[&project.kernel(SAXPY).files["saxpy.c"]]);
    assert!(Command::new("cc").arg("-fsyntax-only").arg(copy).status().unwrap().success());
}

#[test]
fn a_path_that_leaves_its_folder_and_returns_still_works() {
    let project = Project::new();
    project.write("saxpy.c", "#include \"../project/scale.h\"\n");
    assert_preprocesses(&project, SAXPY);
}

#[test]
fn a_reference_may_be_a_function_a_file_or_both() {
    let project = Project::new();
    project.write("slow.c", "");
    for (written, source, function) in [
        ("'plain'", "saxpy.c", "plain"),
        ("'slow.c'", "slow.c", "saxpy"),
        ("{ source = 'slow.c', kernel = 'f' }", "slow.c", "f"),
    ] {
        let reference = project.kernel(&edited("", &format!("reference = {written}"))).reference.unwrap();
        assert_eq!((reference.source.as_str(), reference.function.as_str()), (source, function));
    }
}

#[test]
fn a_command_gets_folders_and_files_from_above() {
    let project = Project::new();
    for path in ["../tools/run.py", "lib/a.py", "lib/deep/b.py", "lib/__pycache__/a.pyc", "lib/.hidden"] {
        project.write(path, path);
    }
    let loaded = project.load(
        "[[task]]\nname = 't'\nbackend = 'command'\ncommand = ['python3', '../tools/run.py']\nfiles = ['../tools', './lib']",
    );
    let Job::Command(job) = &*loaded.spec.tasks[0].job else { panic!("not a command") };
    assert_eq!(job.files.keys().collect::<Vec<_>>(), ["lib/a.py", "lib/deep/b.py", "tools/run.py"]);
    assert_eq!(job.command, ["python3", "tools/run.py"]);
    assert_eq!(loaded.warnings, [""; 0]);
}

#[test]
fn an_oversized_file_is_refused_unread() {
    let project = Project::new();
    std::fs::File::create(project.write("scale.h", "")).unwrap().set_len(1 << 30).unwrap();
    assert!(project.refusal(SAXPY).contains("cannot read `scale.h`: it is larger than the limit of 512 MiB"));
}
