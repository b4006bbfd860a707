//! An earlier campaign's results, after something that no task id covers has changed.

use serde_json::json;
use tunefleet_tests::Folder;

use crate::support::{assert_has, assert_says, script, task, tune};

/// The library is a file outside the task, which gives the best `V` and its own version.
const SCRIPT: &str = r#"read best version < @/library
echo "{\"time_ms\": $(( 10 + ($1 - best) * ($1 - best) )), \"toolchain\": \"lib $version\"}""#;

#[test]
fn results_are_reused_until_their_times_or_their_toolchain_change() {
    let folder = Folder::default();
    let kernel = script(&folder, "k", 12, SCRIPT);
    for (name, library, trials, best, words) in [
        ("first", "3 1.0", 12, 3, "is used up"),
        ("same", "3 1.0", 0, 3, "It reuses 12 results"),
        ("moved", "9 1.0", 12, 9, "only guide its search, because V="),
        ("upgraded", "9 2.0", 12, 9, "lib 1.0`, and is now `"),
    ] {
        folder.write("library", format!("{library}\n"));
        let status = tune(&folder, &[&format!("name = '{name}'\n"), &kernel]);
        assert_has(
            task(&status, "k"),
            json!({"trials": trials, "best_config": {"V": best}, "best_ms": 10.0, "confirmed": true}),
        );
        assert_says(&folder.run(&format!("explain {name}")).stdout, &[words]);
        let toolchain = &folder.run(&format!("export {name} --format best")).json()["tasks"][0]["toolchain"];
        assert!(toolchain.as_str().unwrap().ends_with(&format!("lib {}", &library[2..])), "{toolchain}");
    }
}

#[test]
fn a_toolchain_that_changes_within_a_task_is_warned_of() {
    let folder = Folder::default();
    let kernel = script(&folder, "k", 12, SCRIPT);
    folder.write("library", "3 1.0\n");
    tune(&folder, &["budget.trials = 6\n", &kernel]);
    folder.write("library", "3 2.0\n");
    assert_says(
        tune(&folder, &[&kernel])["warnings"][0].as_str().unwrap(),
        &["mixed toolchains", "lib 1.0", "lib 2.0"],
    );
}
