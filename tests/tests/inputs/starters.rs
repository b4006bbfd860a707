//! `init`.

use tunefleet_tests::{Finished, Folder};

use crate::edited;

#[test]
fn every_starter_passes_check_and_those_for_a_cpu_tune() {
    let folder = Folder::default();
    for (kind, configurations) in [("c", 30), ("cuda", 29), ("command", 7)] {
        folder.run(&format!("init {kind} {kind}")).exits(0);
        let checked = folder.run(&format!("check {kind}/campaign.toml --json"));
        assert_eq!(checked.stderr, "");
        assert_eq!(checked.json()["tasks"][0]["configurations"], configurations, "{kind}");
    }
    for kind in ["c", "command"] {
        let path = folder.path().join(kind).join("campaign.toml");
        std::fs::write(&path, edited(&std::fs::read_to_string(&path).unwrap(), "trials = 20", "trials = 3")).unwrap();
        let status = folder.run(&format!("tune {kind}/campaign.toml --state {kind}/state --json")).json();
        assert_eq!(status["tasks"][0]["outcomes"], serde_json::json!({"ok": 3}), "{status}");
    }
}

#[test]
fn nothing_is_overwritten() {
    let folder = Folder::default();
    let mine = folder.write("kernel.c", "mine");
    assert!(folder.run("init").exits(2).stderr.contains("kernel.c already exists"));
    assert_eq!(std::fs::read_to_string(mine).unwrap(), "mine");
    assert!(!folder.path().join("campaign.toml").exists());
    folder.run("init command").exits(0);
    folder.run("init cuda").exits(2);
}

#[test]
fn the_next_command_is_quoted_for_a_shell() {
    let folder = Folder::default();
    let finished = Finished::from(folder.command("init c").arg("l'été 1").output().unwrap()).exits(0);
    assert!(finished.stderr.contains(r"tunefleet tune 'l'\''été 1/campaign.toml'"), "{finished:?}");
}
