//! Campaigns on a server, through its HTTP API.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tunefleet_common::campaign::Loaded;
use tunefleet_core::{Command, CommandOutcome};
use ureq::Agent;
use ureq::http::{Method, Request, StatusCode, Uri};
use ureq::tls::{RootCerts, TlsConfig};

use super::{CampaignAccess, parse};
use crate::api::{ApiError, BYTES, CommandResponse, JSON, MAX_SPEC_BYTES, Page, Query, VALIDATION_TIMEOUT};
use crate::error::Error;
use crate::tls;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Needed besides the connection's timeout, since a frozen scheduler accepts connections and never answers.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(600);
/// A body gets further time, as if it were sent at this rate, so that a large file can cross a slow network.
const SLOW_BYTES_PER_SECOND: u64 = 16 << 10;
/// The server is asked before a larger body is sent, so that it can refuse at once.
const LARGE_BODY_BYTES: usize = 16 << 20;
const MAX_ANSWER_BYTES: u64 = 1 << 30;

pub(crate) struct ServerAccess {
    agent: Agent,
    /// The base URLs of a scheduler and its standbys.
    servers: Vec<String>,
    /// The place in `servers` of the one to ask first: the last that answered.
    leader: Cell<usize>,
    token: Option<String>,
}

struct HttpAnswer {
    status: StatusCode,
    body: String,
}

impl ServerAccess {
    /// `urls` holds one URL, or several with commas between them.
    pub(crate) fn new(urls: &str, token: Option<String>) -> Result<Self, Error> {
        tls::install();
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_recv_response(Some(ANSWER_TIMEOUT))
            .timeout_await_100(Some(ANSWER_TIMEOUT))
            .timeout_global(Some(TRANSFER_TIMEOUT))
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build());
        let servers = urls.split(',').map(base_url).collect::<Result<_, _>>()?;
        Ok(Self { agent: config.build().into(), servers, leader: Cell::new(0), token })
    }

    /// Submits a campaign, with whichever of its files the server lacks.
    pub(crate) fn submit(&self, loaded: &Loaded, replace: bool) -> Result<CommandOutcome, Error> {
        let (method, path, body) = route(&Command::submit(Arc::new(loaded.spec.clone()), replace));
        if body.len() > MAX_SPEC_BYTES {
            return Err(Error::BadInput(format!(
                "the campaign takes over {} MiB as JSON; split it",
                MAX_SPEC_BYTES >> 20
            )));
        }
        let mut answer = self.exchange(&method, &path, JSON, &body)?;
        let missing =
            serde_json::from_str::<ApiError>(&answer.body).map(|problem| problem.missing_files).unwrap_or_default();
        if !missing.is_empty() {
            for (hash, content) in missing.iter().filter_map(|hash| loaded.files.get_key_value(hash)) {
                success(self.exchange(&Method::PUT, &format!("/v1/files/{hash}"), BYTES, content)?)?;
            }
            answer = self.exchange(&method, &path, JSON, &body)?;
        }
        Ok(parse::<CommandResponse>(&success(answer)?)?.result)
    }

    /// Asks each server in turn until one answers as the leader. Every request can be repeated.
    fn exchange(&self, method: &Method, path: &str, media_type: &str, body: &[u8]) -> Result<HttpAnswer, Error> {
        let mut errors = Vec::new();
        for _ in &self.servers {
            let server = &self.servers[self.leader.get()];
            match self.send(method, &format!("{server}{path}"), media_type, body) {
                Ok(HttpAnswer { status, body: text }) if status.is_server_error() => {
                    errors.push(format!("{server}: {}", message(status, &text)))
                }
                Ok(answer) => return Ok(answer),
                Err(error) => {
                    errors.push(format!("cannot reach {server}: {error}; is `tunefleet serve` running there?"))
                }
            }
            self.leader.set((self.leader.get() + 1) % self.servers.len());
        }
        Err(Error::Unavailable(errors.join("\n")))
    }

    fn send(&self, method: &Method, url: &str, media_type: &str, body: &[u8]) -> Result<HttpAnswer, ureq::Error> {
        let mut request = Request::builder().method(method).uri(url);
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        if !body.is_empty() {
            request = request.header("content-type", media_type);
        }
        if body.len() > LARGE_BODY_BYTES {
            request = request.header("expect", "100-continue");
        }
        let mut response = if method == Method::GET {
            self.agent.run(request.body(())?)
        } else {
            // A campaign is checked, and a file stored, before the answer comes.
            let limit = if body.is_empty() { ANSWER_TIMEOUT } else { ANSWER_TIMEOUT + VALIDATION_TIMEOUT };
            let in_all = TRANSFER_TIMEOUT + Duration::from_secs(body.len() as u64 / SLOW_BYTES_PER_SECOND);
            let request = self.agent.configure_request(request.body(body)?);
            self.agent.run(request.timeout_recv_response(Some(limit)).timeout_global(Some(in_all)).build())
        }?;
        let status = response.status();
        Ok(HttpAnswer { status, body: response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_string()? })
    }
}

impl CampaignAccess for ServerAccess {
    fn answer(&self, query: &Query) -> Result<String, Error> {
        let filter =
            |task: &Option<String>| task.as_ref().map_or(String::new(), |task| format!("task={}", encode(task)));
        let paging = |page: &Page| {
            format!("from={}{}", page.from, page.limit.map_or(String::new(), |limit| format!("&limit={limit}")))
        };
        let path = match query {
            Query::Campaigns => "/v1/campaigns".to_owned(),
            Query::Measurers => "/v1/measurers".to_owned(),
            Query::Status { campaign } => path_of(campaign),
            Query::Report { campaign } => format!("{}/report", path_of(campaign)),
            Query::Explain { campaign, task } => format!("{}/explain?{}", path_of(campaign), filter(task)),
            Query::Best { campaign, task } => format!("{}/best?{}", path_of(campaign), filter(task)),
            Query::Families { campaign, family } => {
                let filter = family.as_ref().map_or(String::new(), |family| format!("family={}", encode(family)));
                format!("{}/families?{filter}", path_of(campaign))
            }
            Query::DispatchProgress { campaign } => format!("{}/dispatch-progress", path_of(campaign)),
            Query::Trials { campaign, task, page } => {
                format!("{}/trials?{}&{}", path_of(campaign), paging(page), filter(task))
            }
            Query::History { campaign, task, page } => {
                format!("{}/tasks/{}/history?{}", path_of(campaign), encode(task), paging(page))
            }
        };
        success(self.exchange(&Method::GET, &path, JSON, &[])?)
    }

    fn command(&self, command: Command) -> Result<CommandOutcome, Error> {
        let (method, path, body) = route(&command);
        Ok(parse::<CommandResponse>(&success(self.exchange(&method, &path, JSON, &body)?)?)?.result)
    }

    fn is_live(&self) -> bool {
        true
    }
}

fn route(command: &Command) -> (Method, String, Vec<u8>) {
    let path = path_of(command.campaign());
    let action = match command {
        Command::Submit(spec) | Command::SubmitUnlessTaken(spec) => {
            let query = if matches!(command, Command::Submit(_)) { "?replace=true" } else { "" };
            return (Method::PUT, path + query, serde_json::to_vec(spec).expect("a spec has only text keys"));
        }
        Command::Answer { task, answer, .. } => {
            let body = serde_json::to_vec(answer).expect("an answer has only text keys");
            return (Method::POST, format!("{path}/tasks/{}/candidates", encode(task)), body);
        }
        Command::Measure { family, configs, .. } => {
            let body = serde_json::json!({ "configs": configs }).to_string().into_bytes();
            return (Method::POST, format!("{path}/families/{}/measure", encode(family)), body);
        }
        Command::Delete { .. } => return (Method::DELETE, path, Vec::new()),
        Command::Void { host } => return (Method::POST, format!("/v1/hosts/{}/void", encode(host)), Vec::new()),
        Command::Pause { .. } => "pause".to_owned(),
        Command::Resume { .. } => "resume".to_owned(),
        Command::Repair { .. } => "repair".to_owned(),
        Command::Cancel { .. } => "cancel".to_owned(),
        Command::Retire { task, .. } => format!("tasks/{}/retire", encode(task)),
        Command::Revive { task, .. } => format!("tasks/{}/revive", encode(task)),
    };
    (Method::POST, format!("{path}/{action}"), Vec::new())
}

fn path_of(campaign: &str) -> String {
    format!("/v1/campaigns/{}", encode(campaign))
}

fn encode(name: &str) -> String {
    utf8_percent_encode(name, NON_ALPHANUMERIC).to_string()
}

fn base_url(url: &str) -> Result<String, Error> {
    let url = url.trim().trim_end_matches('/');
    let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
    let is_usable = |uri: Uri| matches!(uri.scheme_str(), Some("http" | "https")) && !url.contains(['@', '?', '#']);
    if url.parse().is_ok_and(is_usable) {
        return Ok(url);
    }
    Err(Error::BadInput("--server must look like http://HOST:PORT; a token goes in TUNEFLEET_TOKEN".to_owned()))
}

fn success(HttpAnswer { status, body: text }: HttpAnswer) -> Result<String, Error> {
    if status.is_success() {
        return Ok(text);
    }
    let is_damaged = serde_json::from_str::<ApiError>(&text).is_ok_and(|problem| problem.damaged);
    Err(if is_damaged { Error::Failed } else { Error::BadInput }(message(status, &text)))
}

fn message(status: StatusCode, text: &str) -> String {
    serde_json::from_str::<ApiError>(text)
        .map_or_else(|_| format!("the answer was {status}; is this a tunefleet server?"), |problem| problem.error)
}
