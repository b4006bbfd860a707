//! `report`, and the pages that `serve` shows.

use std::process::Command;
use std::sync::Arc;

use serde_json::json;
use tunefleet_tests::servers::{RabbitMq, Redis, SchedulerProcess, TestFleet, get, request};
use tunefleet_tests::{Finished, Folder, wait_for};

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

/// A scheduler with the campaign `c` of this one task.
fn serving(folder: &Folder, task: &str) -> SchedulerProcess {
    folder.write_recording("r.json", 100, |x, y| Some(f64::from(1000 + x + y)));
    folder.write("k.c", "void k(float *y) { y[0] = 1; }");
    folder.write(
        "c.toml",
        format!("name = 'c'\nstop = {{ task_patience = 777, campaign_patience = 888 }}\n[[task]]\n{task}"),
    );
    let server = SchedulerProcess::start(folder.command("serve"));
    server.wait_to_lead();
    folder.run(&format!("submit c.toml --server {}", server.url)).exits(0);
    server
}

const SLOW_TASK: &str = "name = 'slow'\nbackend = 'replay'\nrecording = 'r.json'\npace = 1";
const UNSERVED_TASK: &str = "name = 'k'\nbackend = 'c'\nsource = 'k.c'\nkernel = 'k'\ndevice = 'absent'\nparameters.A = [1]\n\
                             default.A = 1\narguments = [{ name = 'y', type = 'f32', length = 1, access = 'write' }]";

/// The kinds of a page's badges, in order.
fn badges(page: &str) -> Vec<&str> {
    page.split("class=\"badge ").skip(1).filter_map(|rest| rest.split('"').next()).collect()
}

#[test]
fn a_page_shows_patience_and_is_green_only_while_trials_can_run() {
    let folder = Folder::default();
    let server = serving(&folder, SLOW_TASK);
    let page = || get(&format!("{}/campaigns/c", server.url)).body;
    let running = wait_for("it runs", || Some(page()).filter(|page| badges(page) == ["running", "active"]));
    assert!(running.contains(">777</td>") && running.contains(" of 888</b>"), "{running}");
    folder.run(&format!("pause c --server {}", server.url)).exits(0);
    assert_eq!(badges(&page()), ["paused", "paused"]);
    folder.run(&format!("cancel c --server {}", server.url)).exits(0);
    let cancelled = page();
    assert_eq!(badges(&cancelled), ["cancelled", "stopped"]);
    assert!(!cancelled.contains(" of 888</b>"));
}

#[test]
fn a_campaign_that_no_measurer_serves_is_shown_as_blocked() {
    let folder = Folder::default();
    let server = serving(&folder, UNSERVED_TASK);
    let page = get(&format!("{}/campaigns/c", server.url)).body;
    assert_eq!(badges(&page), ["blocked", "blocked"]);
    assert!(page.contains("no live measurer offers"), "{page}");
    assert_eq!(badges(&get(&server.url).body)[0], "blocked");

    folder.write("c.toml", format!("name = 'c'\n[[task]]\n{UNSERVED_TASK}\n[[task]]\n{SLOW_TASK}"));
    folder.run(&format!("submit c.toml --server {}", server.url)).exits(0);
    let is_partly_blocked =
        || badges(&get(&format!("{}/campaigns/c", server.url)).body) == ["running", "blocked", "active"];
    wait_for("only that task to be blocked", || is_partly_blocked().then_some(()));
}

#[test]
fn the_front_page_names_a_damaged_campaign() {
    let folder = tuned(2);
    let path = std::fs::read_dir(folder.path().join(".tunefleet/campaigns")).unwrap().next().unwrap().unwrap().path();
    std::fs::write(&path, std::fs::read_to_string(&path).unwrap().replacen("settled", "settles", 1)).unwrap();
    let server = SchedulerProcess::start(folder.command("serve"));
    server.wait_to_lead();
    let page = get(&server.url).body;
    assert!(page.contains("<code>model</code> is damaged") && !page.contains("none yet"), "{page}");
}

#[test]
fn the_pages_show_that_rabbitmq_is_down() {
    let fleet = TestFleet::on(Arc::new(RabbitMq::stopped()), Redis::running());
    fleet.broker.start();
    let (scheduler, _measurer) = (fleet.scheduler(), fleet.measurer(""));
    fleet.folder.write_recording("r.json", 100, |x, y| Some(f64::from(1000 + x + y)));
    fleet.folder.write("c.toml", format!("name = 'c'\n[[task]]\n{SLOW_TASK}"));
    fleet.run(&scheduler, "submit c.toml").exits(0);
    let shows = |path: &str, wanted: [&str; 2]| {
        wait_for(wanted[0], || {
            Some(get(&format!("{}{path}", scheduler.url)).body).filter(|page| badges(page) == wanted)
        })
    };
    assert!(!shows("/", ["running", "busy"]).contains("class=\"outage\""));
    fleet.broker.kill();
    for page in [shows("/", ["blocked", "unknown"]), shows("/campaigns/c", ["blocked", "blocked"])] {
        assert!(page.contains("class=\"outage\""), "{page}");
    }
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

/// A finished campaign of one lone task and a family with an odd name, in which `x = 0` wins below M = 4 and `x = 2` above.
fn tuned_family(shapes: u32) -> Folder {
    let folder = Folder::default();
    for (name, best) in [("small", 0), ("large", 2)] {
        folder.write_recording(&format!("{name}.json"), 3, |x, y| Some(f64::from(10 + 10 * x.abs_diff(best) + y)));
    }
    let rows: String =
        (1..=shapes).map(|size| format!("{size},{},2\n", if size < 4 { "small" } else { "large" })).collect();
    folder.write("trace.csv", format!("M,kind,count\n{rows}"));
    let settings =
        "name = 'model'\npolicy.search = 'exhaustive'\nstop = { task_patience = 'off', campaign_patience = 'off' }";
    let family = "name = '<i>mm'\nbackend = 'replay'\nrecording = '{kind}.json'\nshapes = 'trace.csv'";
    let lone = "name = 'lone'\nbackend = 'replay'\nrecording = 'small.json'";
    folder.write("campaign.toml", format!("{settings}\n[[task]]\n{family}\n[[task]]\n{lone}"));
    folder.run("tune campaign.toml").exits(0);
    folder
}

#[test]
fn tables_fold_a_family_into_one_row_that_opens() {
    let folder = tuned_family(10);
    for (command, opener) in [("status", "--family <i>mm"), ("status", "--all"), ("check campaign.toml", "--all")] {
        let folded = folder.run(command).exits(0).stdout;
        assert!(folded.contains("10 shapes") && folded.contains("lone") && !folded.contains("[M="), "{folded}");
        let opened = folder.run(&format!("{command} {opener}")).exits(0).stdout;
        assert!(opened.contains("<i>mm[M=10,kind=large]"), "{opened}");
    }
    assert!(folder.run("status").stdout.contains("x=2 y=0 for 7 shapes, and 1 other winner"));
    assert!(folder.run("status --family <i>mn").exits(2).stderr.contains("did you mean `<i>mm`?"));
    assert_eq!(folder.run("export --format trials --task <i>mm[M=2,kind=small]").json_lines().len(), 9);

    let status = folder.run("status --json").json();
    let (shape, family) = (&status["tasks"][1], &status["families"][0]);
    assert_eq!(json!([shape["family"], shape["sizes"]]), json!(["<i>mm", {"M": 2, "kind": "small"}]));
    let totals = ["shapes", "weight", "trials", "latency_ms", "mean_ms"].map(|field| &family[field]);
    assert_eq!(json!(totals), json!([10, 20, 90, 200.0, 10.0]));
}

#[test]
fn a_report_plots_a_family_as_a_file_and_live() {
    let folder = tuned_family(10);
    let file = report(&folder);
    let server = SchedulerProcess::start(folder.command("serve"));
    server.wait_to_lead();
    for page in [file, get(&format!("{}/campaigns/model", server.url)).body] {
        assert_eq!((page.matches("class=\"folded\"").count(), page.matches("&lt;i&gt;mm[M=").count()), (1, 10));
        for plot in
            ["best time against M", "best time against kind", "winner’s x against M", "loss against configurations"]
        {
            assert!(page.contains(plot), "{plot}");
        }
        assert!(page.contains("variation in time") && !page.contains("<i>mm") && !page.contains("NaN"));
    }
}

#[test]
fn a_familys_plots_start_with_the_run_and_follow_each_size() {
    let folder = Folder::default();
    let mut rows = String::from("M,N\n");
    for (m, n) in (0..3_u32).flat_map(|m| (0..3_u32).map(move |n| (m, n))) {
        let time_ms = |x: u32, y: u32| Some(f64::from(10 + 10 * x.abs_diff(m) + y.abs_diff(n)));
        folder.write_recording(&format!("{m}_{n}.json"), 3, time_ms);
        rows += &format!("{m},{n}\n");
    }
    folder.write("trace.csv", rows);
    let settings =
        "name = 'model'\npolicy.search = 'exhaustive'\nstop = { task_patience = 'off', campaign_patience = 'off' }";
    let family = "name = 'mm'\nbackend = 'replay'\nrecording = '{M}_{N}.json'\nshapes = 'trace.csv'";
    folder.write("campaign.toml", format!("{settings}\n[[task]]\n{family}"));
    folder.run("tune campaign.toml").exits(0);
    let page = report(&folder);
    assert!(page.contains("winner’s x against M") && page.contains("winner’s y against N"));
    assert!(page.contains("not against the optimum"));

    let mut first_ms = std::collections::HashMap::new();
    for trial in folder.run("export --format trials").json_lines() {
        first_ms.entry(trial["task"].to_string()).or_insert(trial["time_ms"].as_f64().unwrap());
    }
    let server = SchedulerProcess::start(folder.command("serve"));
    server.wait_to_lead();
    let report = get(&format!("{}/v1/campaigns/model/report", server.url)).json(200);
    let curve = report["latency"][0].as_array().unwrap();
    assert_eq!((&curve[0]["trials"], curve[0]["latency_ms"].as_f64()), (&json!(0), Some(first_ms.values().sum())));
    assert_eq!(curve.last().unwrap()["latency_ms"], 90.0);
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

#[test]
#[ignore = "slow: runs Chromium"]
fn a_live_page_that_cannot_refresh_has_no_green_badge_in_chromium() {
    let folder = Folder::default();
    let server = serving(&folder, SLOW_TASK);
    let live = || get(&format!("{}/campaigns/c", server.url)).body;
    let page = wait_for("it runs", || Some(live()).filter(|page| badges(page) == ["running", "active"]));
    // From a file, each refresh fails as it does when the scheduler is gone.
    let document = in_chromium(&folder, &format!("file://{}", folder.write("live.html", page).display()));
    assert_eq!(badges(&document), ["unknown", "unknown"]);
    assert!(document.contains("role=\"alert\">The scheduler does not answer. This page is from"), "{document}");
}

#[test]
#[ignore = "slow: runs Chromium"]
fn a_thousand_shapes_open_and_can_be_filtered_in_chromium() {
    let folder = tuned_family(1000);
    let probe = "<script>
        const shown = () => [...document.querySelectorAll('#tasks [data-task]')].filter(row => row.offsetHeight).length;
        const counts = [shown()], opener = document.querySelector('.folded summary'), box = document.getElementById('filter');
        opener.click(); counts.push(shown()); opener.click();
        box.value = 'M=99'; box.dispatchEvent(new Event('input', {bubbles: true}));
        document.title = [...counts, shown(), document.documentElement.scrollWidth <= innerWidth].join();
    </script>";
    let page = report(&folder);
    assert!(page.len() < 300_000, "{} bytes", page.len());
    let probed = folder.write("probed.html", page + probe);
    let document = in_chromium(&folder, &format!("file://{}", probed.display()));
    assert!(document.contains("<title>2,1002,12,true</title>"), "{}", &document[..600]);
}
