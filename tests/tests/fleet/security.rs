//! Tokens, TLS, secrets, and what a submitted campaign may not do.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::{Value, json};
use tunefleet_common::spec::CampaignSpec;
use tunefleet_common::{campaign, limits};
use tunefleet_tests::servers::{PASSWORD, Port, Process, RabbitMq, Redis, SchedulerProcess, TestFleet, get, request};
use tunefleet_tests::{Finished, Folder};

use crate::support::{write_replay, write_script};

const TOKEN: &str = "tk-5ecre7";

#[test]
fn any_address_but_loopback_needs_a_token() {
    let folder = Folder::default();
    for (address, token) in [("0.0.0.0:0", ""), ("[::]:0", " \n")] {
        let output = folder.command(&format!("serve --listen {address}")).env("TUNEFLEET_TOKEN", token).output();
        assert!(Finished::from(output.unwrap()).exits(2).stderr.contains("bearer token"));
    }
}

#[test]
fn with_no_token_other_sites_pages_are_refused() {
    let folder = Folder::default();
    let scheduler = SchedulerProcess::start(folder.command("serve"));
    let status = |headers| request("GET", &format!("{}/v1/campaigns", scheduler.url), headers, &[]).status;
    assert_eq!(
        [status(&[]), status(&[("origin", "http://site.test")]), status(&[("host", "site.test")])],
        [200, 403, 403]
    );
}

#[test]
fn a_fleet_runs_on_tls_and_no_secret_gets_out() {
    let (broker, port) = (RabbitMq::shared(), Port::claim());
    let (redis, redis_url) = Redis::with_tls(&port, &broker.certificates);
    let fleet = TestFleet::on(broker, redis);
    let command = |arguments: &str| {
        let mut command = fleet.command(arguments);
        command.env("TUNEFLEET_AMQP", fleet.broker.tls_url()).env("TUNEFLEET_REDIS", &redis_url);
        command.env("TUNEFLEET_TOKEN", TOKEN).env("TUNEFLEET_LOG_LEVEL", "debug").env("TUNEFLEET_LOG_FORMAT", "json");
        command.env("SSL_CERT_FILE", &fleet.broker.certificates.authority);
        command
    };
    let run = |arguments: &str| Finished::from(command(arguments).output().unwrap());
    let mut texts = Vec::new();
    for (arguments, complaint) in [
        ("serve --listen 127.0.0.1:0", "certificate"),
        ("measurer", "certificate"),
        (&format!("measurer --amqp {}", fleet.broker.url().replace("tuner", "nobody")), "refuses this login"),
    ] {
        let distrustful = Process::start(command(arguments).env_remove("SSL_CERT_FILE"));
        distrustful.wait_for_log(complaint);
        texts.push(distrustful.log());
    }

    let (scheduler, measurer) =
        (SchedulerProcess::start(command("serve")), Process::start(&mut command("measurer --allow command")));
    scheduler.wait_to_lead();
    for (header, status) in
        [("", 401), ("Bearer", 401), (&format!("Bearer {TOKEN}x"), 401), (&format!("bearer {TOKEN}"), 200)]
    {
        assert_eq!(
            request("GET", &format!("{}/v1/campaigns", scheduler.url), &[("authorization", header)], &[]).status,
            status
        );
    }
    assert!(fleet.run(&scheduler, "list").exits(2).stderr.contains("TUNEFLEET_TOKEN"));
    let seen = fleet.folder.path().join("environment");
    write_script(&fleet.folder, "c", 2, &format!("env > {}; echo $0", seen.display()), "");
    assert_eq!(run(&format!("submit c.toml --wait --json --server {}", scheduler.url)).json()["trials"], 2);

    scheduler.process.log().lines().for_each(|line| drop(serde_json::from_str::<Value>(line).unwrap()));
    texts.extend([
        std::fs::read_to_string(seen).unwrap(),
        scheduler.process.log(),
        measurer.log(),
        scheduler.metrics(),
    ]);
    texts.extend(["serve", "measurer", "submit"].map(|name| run(&format!("{name} --help")).exits(0).stdout));
    for mistake in ["measurer --amqp amqp", "serve --listen 127.0.0.1:0 --redis redis", "list --server http"] {
        texts.push(run(&format!("{mistake}x://me:{PASSWORD}@127.0.0.1:{port}")).exits(2).stderr);
    }
    assert_eq!(texts.iter().find(|text| text.contains(PASSWORD) || text.contains(TOKEN)), None);
}

#[test]
fn a_submitted_campaign_is_checked_again() {
    let folder = Folder::default();
    let scheduler = SchedulerProcess::start(folder.command("serve"));
    folder.write("data.txt", "1");
    write_script(&folder, "c", 2, "cat data.txt", "files = ['data.txt']");
    let sound = campaign::load(&folder.path().join("c.toml")).unwrap().spec;
    let url = format!("{}/v1/campaigns/c", scheduler.url);
    let refusal =
        |spec: &Value, status| request("PUT", &url, &[], spec.to_string().as_bytes()).json(status).to_string();
    assert!(refusal(&json!(sound), 409).contains("missing_files"));

    let outside = folder.path().join("outside.txt");
    for path in ["../data.txt", outside.to_str().unwrap(), "a/../../data.txt"] {
        let text = json!(sound).to_string().replace("\"data.txt\"", &json!(path).to_string());
        let mut spec: CampaignSpec = serde_json::from_str(&text).unwrap();
        spec.tasks[0].id = spec.tasks[0].content_id();
        assert!(refusal(&json!(spec), 400).contains(".txt"));
    }
    let mut long = json!(sound);
    long["tasks"][0]["space"]["constraints"] = json!(["X + ".repeat(limits::EXPRESSION_BYTES) + "1"]);
    assert!(refusal(&long, 400).contains("limit"));
    let mut many = sound.clone();
    many.tasks[0].space = Default::default();
    many.tasks.resize(limits::TASKS + 1, many.tasks[0].clone());
    assert!(refusal(&json!(many), 400).contains("20000"));
    assert!(refusal(&json!([1]), 400).contains("not a campaign"));
    assert!(sound.validate_while(|| false).unwrap_err().to_string().contains("time to check"));

    let mut stream = TcpStream::connect(scheduler.url.trim_start_matches("http://")).unwrap();
    write!(stream, "PUT /v1/campaigns/c HTTP/1.1\r\ncontent-length: {}\r\n\r\n", (64 << 20) + 1).unwrap();
    assert!(BufReader::new(stream).lines().next().unwrap().unwrap().contains("413"), "a long body is refused unread");
    request("PUT", &format!("{}/v1/files/{}", scheduler.url, "0".repeat(64)), &[], b"other").json(400);
    get(&format!("{}/v2/campaigns", scheduler.url)).json(404);
    write_replay(&folder, "c", 3, 0.0, "");
    assert_eq!(folder.run(&format!("submit c.toml --wait --json --server {}", scheduler.url)).json()["trials"], 3);
}
