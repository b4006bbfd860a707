//! `what-if` on logs that were saved from a spreadsheet or pasted from a chat.

use tunefleet_tests::Folder;

use crate::encodings;

const TRACE: &str = "task,weight,latency_us\nconv é,2,1500\ndense,1,400\nconv é,2,1000\n";

/// The trials, the latency and the notices.
fn study(content: impl AsRef<[u8]>) -> (u64, f64, String) {
    let folder = Folder::default();
    folder.write("run.csv", content);
    let finished = folder.run("what-if run.csv --json");
    let notices = finished.stderr.clone();
    let log = finished.json()["log"].take();
    (log["trials"].as_u64().unwrap(), log["latency_ms"].as_f64().unwrap(), notices)
}

#[test]
fn encodings_and_a_markdown_fence_change_nothing() {
    for form in encodings(TRACE).into_iter().chain([format!("```csv\n{TRACE}```\n").into()]) {
        assert_eq!(study(form), (3, 2.4, String::new()));
    }
}

#[test]
fn an_ansor_log_may_open_with_a_comment() {
    let record = r#"{"i": [["conv", "cuda"], []], "r": [[0.002], 0, 1.5, 0]}"#;
    for log in [format!("# first try\n{record}\n{record}\n"), format!("```\r{record}\r{record}\r```")] {
        let (trials, latency_ms, _) = study(log);
        assert_eq!((trials, latency_ms), (2, 2.0));
    }
}

#[test]
fn a_row_of_totals_is_no_task() {
    let (trials, latency_ms, notices) = study(format!("{TRACE}Total,5,2900\n"));
    assert_eq!((trials, latency_ms, notices.contains("sums up")), (3, 2.4, true));
    assert_eq!(study(format!("{TRACE}total,1,9\ntotal,1,8\n")).0, 5);
}

#[test]
fn a_row_with_no_time_is_a_failure_and_is_pointed_out() {
    let (trials, latency_ms, notices) = study(format!("{TRACE}dense,1,NaN\ndense,1,\n"));
    assert_eq!((trials, latency_ms, notices.contains("failures: 2")), (5, 2.4, true));
}
