//! State folders that were cut short, damaged, or written by another release.

use std::fs;

use serde_json::Value;
use tunefleet_tests::{Folder, repository};

use crate::support::*;

fn tuned() -> (Folder, Vec<u8>) {
    let folder = Folder::default();
    tune(&folder, &[&budget(40), RANDOM, &replay(&folder, "a", bowl(1.0)), &replay(&folder, "b", bowl(2.0))]);
    let journal = fs::read(journal_path(&folder)).unwrap();
    (folder, journal)
}

#[test]
fn a_torn_last_line_is_dropped_wherever_the_journal_ends() {
    let (folder, journal) = tuned();
    let (path, all) = (journal_path(&folder), trials(&folder));
    for length in (0..12).map(|step| step * journal.len() / 12).chain([9, journal.len() - 1]) {
        // A power cut can leave zeros where the rest should be.
        fs::write(&path, [&journal[..length], &vec![0; length % 2 * 100]].concat()).unwrap();
        let kept = all.len().min(folder.run("export --format trials").stdout.lines().count());
        assert!(length < journal.len() - 1 || kept >= 36, "a torn line holds one round at most");
        assert_eq!(folder.run(TUNE).json()["trials"], 40, "cut at {length}");
        assert_continues(&trials(&folder), &all[..kept], 40);
    }
}

#[test]
fn damage_in_the_middle_is_refused_and_the_file_is_left_alone() {
    let (folder, journal) = tuned();
    let lines: Vec<&str> = str::from_utf8(&journal).unwrap().split_inclusive('\n').collect();
    let changed = lines[3].replacen('1', "2", 1).replacen('"', "'", 1);
    for fourth in [&changed, "", &lines[2].repeat(2), "garbage\n"] {
        let damaged = [&lines[..3].concat(), fourth, &lines[4..].concat()].concat();
        fs::write(journal_path(&folder), &damaged).unwrap();
        for command in [TUNE, "status", "retire a"] {
            assert_says(&folder.run(command).exits(1).stderr, &[".journal:4", "damaged", "left as it is"]);
        }
        assert_eq!(fs::read_to_string(journal_path(&folder)).unwrap(), damaged);
    }
}

#[test]
fn a_newer_format_is_refused_and_left_alone() {
    let (folder, _) = tuned();
    let newer = "{\"tunefleet_journal\":999}\nanything\n";
    fs::write(journal_path(&folder), newer).unwrap();
    for command in [TUNE, "status"] {
        assert_says(&folder.run(command).exits(1).stderr, &["version 999", "upgrade"]);
    }
    assert_eq!(fs::read_to_string(journal_path(&folder)).unwrap(), newer);
}

#[test]
fn a_damaged_copy_of_a_file_is_replaced() {
    let folder = Folder::default();
    let a = replay(&folder, "a", bowl(1.0));
    tune(&folder, &[&budget(5), &a]);
    let copy = fs::read_dir(folder.path().join(".tunefleet/files")).unwrap().next().unwrap().unwrap().path();
    fs::write(&copy, vec![0; copy.metadata().unwrap().len() as usize]).unwrap();
    assert_eq!(tune(&folder, &[&budget(10), &a])["trials"], 10);
}

/// A fixture is never changed. With each new format version, copy the last one's folder, make its `state`,
/// `trials.jsonl` and `best.json` afresh with its `generate.sh`, and add the folder to this list.
#[test]
fn every_released_format_opens_whole_and_continues() {
    const FIXTURES: &[&str] = &["state-v1", "state-v2", "state-v3", "state-v4"];
    for fixture in FIXTURES {
        let folder = Folder::default();
        let source = repository().join("tests/fixtures").join(fixture);
        shell(&folder, &[], &format!("cp -R '{}/.' . && mv state .tunefleet", source.display())).exits(0);
        let parse = |text: &String| text.parse::<Value>().unwrap();
        let stored: Vec<Value> = lines(&folder, "trials.jsonl").iter().map(parse).collect();
        let opened = trials(&folder);
        assert_eq!(opened.len(), stored.len());
        opened.iter().zip(&stored).for_each(|(got, wanted)| assert_has(got, wanted.clone()));
        let best = folder.run("export --format best").json();
        for winner in parse(&lines(&folder, "best.json").concat())["tasks"].as_array().unwrap() {
            assert_has(task(&best, winner["name"].as_str().unwrap()), winner.clone());
        }
        if *fixture >= "state-v3" {
            let explained = folder.run("explain --json").json();
            assert!(task(&explained, "slow")["cut_off"].as_u64() > Some(0), "{explained:#}");
            // The stored dispatch checks leave nothing to measure.
            let journal = fs::read(journal_path(&folder)).unwrap();
            folder.run("export --format dispatch --measure --device-class fixture").exits(0);
            assert_eq!(fs::read(journal_path(&folder)).unwrap(), journal);
        }

        // The fixture's tasks were bound to this class, and keep their ids.
        let raised = lines(&folder, "campaign.toml").join("\n").replace("trials = 40", "trials = 50");
        write_campaign(&folder, &[&raised]);
        folder.run(&format!("{TUNE} --device-class fixture")).exits(0);
        assert_continues(&trials(&folder), &opened, 50);
    }
}
