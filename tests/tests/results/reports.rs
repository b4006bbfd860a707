//! `report`, and the pages that `serve` shows.

use std::process::Command;

use tunefleet_tests::servers::{SchedulerProcess, get, request};
use tunefleet_tests::{Finished, Folder};

use crate::tuned;

fn report(folder: &Folder) -> String {
    folder.run("report --output report.html").exits(0);
    std::fs::read_to_string(folder.path().join("report.html")).unwrap()
}

#[test]
fn a_report_stands_alone_and_keeps_text_as_text() {
    let page = report(&tuned(4));
    assert!(page.contains("=1+1 */ &lt;script&gt;é") && page.matches("<script>").count() == 1);
    assert!(!page.contains("src=") && !page.contains("http:") && !page.contains("https:") && !page.contains("NaN"));
    assert_eq!(page.matches("class=\"chart\"").count(), 2);
    assert_eq!(page.matches("<circle class=\"retirement\"").count(), 3, "a task with no result has no curve");
    assert!(page.contains("× compile_error") && page.contains("latency, without 1 task"));
}

#[test]
fn the_latency_curve_follows_the_trials() {
    let folder = tuned(4);
    let server = SchedulerProcess::start(folder.command("serve"));
    server.wait_to_lead();
    let report = get(&format!("{}/v1/campaigns/model/report", server.url)).json(200);
    let trials = folder.run("export --format trials").json_lines();
    let curve = report["latency"][0].as_array().unwrap();
    for point in curve {
        let mut best = std::collections::HashMap::new();
        for trial in &trials[..point["trials"].as_u64().unwrap() as usize] {
            if let Some(time_ms) = trial["time_ms"].as_f64() {
                best.entry(trial["task"].to_string())
                    .and_modify(|best: &mut f64| *best = best.min(time_ms))
                    .or_insert(time_ms);
            }
        }
        assert_eq!((best.len(), Some(best.values().sum())), (3, point["latency_ms"].as_f64()));
    }
    assert_eq!(curve.last().unwrap()["latency_ms"], report["status"]["latency_ms"]);
}

#[test]
fn a_browser_gives_the_token_as_a_password_which_opens_only_pages() {
    let folder = tuned(2);
    let server = SchedulerProcess::start(folder.command("serve --token secret"));
    server.wait_to_lead();
    // "me:secret" and "me:wrong".
    let (right, wrong) = ("Basic bWU6c2VjcmV0", "Basic bWU6d3Jvbmc=");
    let ask = |method: &str, path: &str, given: &str| {
        request(method, &format!("{}{path}", server.url), &[("authorization", given)], &[])
    };
    let front = ask("GET", "/", right);
    assert!(front.status == 200 && front.body.contains("href=\"campaigns/model\"") && front.body.contains("Measurers"));
    assert!(ask("GET", "/campaigns/model", right).body.contains("Where the trials went"));
    for (method, path, given) in
        [("GET", "/", wrong), ("GET", "/v1/campaigns", right), ("POST", "/v1/campaigns/model/cancel", right)]
    {
        assert_eq!(ask(method, path, given).status, 401, "{method} {path}");
    }
}

/// The page's document after its scripts have had ten seconds of the browser's own time.
fn in_chromium(folder: &Folder, url: &str) -> String {
    let mut browser = Command::new("chromium");
    browser.args([
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        "--disable-component-update",
    ]);
    browser.args(["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--window-size=1280,900"]);
    browser
        .args(["--virtual-time-budget=10000", "--dump-dom", url])
        .arg(format!("--user-data-dir={}/browser", folder.path().display()));
    Finished::from(browser.output().unwrap()).exits(0).stdout
}

#[test]
#[ignore = "slow: runs Chromium"]
fn a_thousand_tasks_can_be_read_and_filtered_in_chromium() {
    let folder = tuned(1000);
    let probe = "<script>
        const shown = () => [...document.querySelectorAll('#tasks tbody tr')].filter(row => row.offsetHeight).length;
        const before = shown(), box = document.getElementById('filter');
        box.value = 'RELU_99'; box.dispatchEvent(new Event('input', {bubbles: true}));
        document.title = [before, shown(), document.documentElement.scrollWidth <= innerWidth,
                          document.querySelector('.chart .curve').getBBox().width > 300].join();
    </script>";
    let page = report(&folder);
    assert!(page.len() < 2_000_000, "{} bytes", page.len());
    let probed = folder.write("probed.html", page + probe);
    let document = in_chromium(&folder, &format!("file://{}", probed.display()));
    assert!(document.contains("<title>1000,11,true,true</title>"), "{}", &document[..600]);
}

#[test]
#[ignore = "slow: runs Chromium"]
fn the_live_page_refreshes_itself_in_chromium() {
    let folder = tuned(3);
    let server = SchedulerProcess::start(folder.command("serve"));
    server.wait_to_lead();
    let document = in_chromium(&folder, &format!("{}/campaigns/model", server.url));
    assert!(document.contains("<main data-refreshed") && document.contains("id=\"offline\" hidden"), "{document}");
}
