//! A standby passes API calls on to the leader, so that one address in front of all schedulers always answers.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use ureq::Agent;

use super::support::read_body;
use crate::api::{ApiError, MAX_SPEC_BYTES};
use crate::driver::SchedulerHandle;
use crate::lock;

/// The header that marks a relayed call. Such a call is never relayed again, so two standbys cannot form a loop.
const RELAYED: &str = "tunefleet-relayed";
const LOOKUP_INTERVAL: Duration = Duration::from_millis(250);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a call waits for a leader: longer than the 10 s lease, and shorter than a client's 20 s timeout.
const LEADER_WAIT: Duration = Duration::from_secs(15);
/// Checking a submitted campaign may keep a healthy leader busy for longer.
const PUT_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub(crate) struct Relay {
    scheduler: SchedulerHandle,
    /// The address of another scheduler that holds the lease.
    leader: Arc<Mutex<Option<String>>>,
}

impl Relay {
    /// Keeps asking `find_leader`, which may block, while this scheduler stands by.
    pub(crate) fn start(scheduler: SchedulerHandle, find_leader: impl Fn() -> Option<String> + Send + 'static) -> Self {
        let leader = Arc::new(Mutex::new(None));
        let (watched, own) = (Arc::downgrade(&leader), scheduler.clone());
        thread::spawn(move || {
            while let Some(leader) = watched.upgrade() {
                let found = if own.is_leading() { None } else { find_leader() };
                *lock(&leader) = found;
                thread::sleep(LOOKUP_INTERVAL);
            }
        });
        Self { scheduler, leader }
    }

    pub(crate) fn knows_a_leader(&self) -> bool {
        lock(&self.leader).is_some()
    }

    pub(super) async fn forward(State(relay): State<Option<Self>>, request: Request, next: Next) -> Response {
        // Every scheduler reaches the stored files itself.
        let is_for_any = request.uri().path().starts_with("/v1/files") || request.headers().contains_key(RELAYED);
        let is_for_another = |relay: &Self| !relay.scheduler.is_leading() && !is_for_any;
        let Some(relay) = relay.filter(is_for_another) else { return next.run(request).await };
        let (head, body) = request.into_parts();
        let body = match read_body(Request::from_parts(head.clone(), body), MAX_SPEC_BYTES).await {
            Ok(body) => body,
            Err(problem) => return problem.into_response(),
        };
        let call = (head.clone(), body.clone());
        match tokio::task::spawn_blocking(move || relay.ask_leader(&call.0, &call.1)).await {
            Ok(Some(answer)) => answer,
            // No leader answered, so handle the call here: this scheduler either leads by now, or answers 503.
            _ => next.run(Request::from_parts(head, body.into())).await,
        }
    }

    /// Tries until a leader answers, since every call can be repeated.
    fn ask_leader(&self, head: &Parts, body: &Bytes) -> Option<Response> {
        let started = Instant::now();
        while !self.scheduler.is_leading() && started.elapsed() < LEADER_WAIT {
            let leader = lock(&self.leader).clone();
            match leader.map(|leader| send(&leader, head, body)) {
                Some(Ok(answer)) if answer.status() != StatusCode::SERVICE_UNAVAILABLE => return Some(answer),
                Some(Err(error)) => tracing::debug!(%error, "the leader did not answer"),
                _ => {}
            }
            thread::sleep(LOOKUP_INTERVAL);
        }
        None
    }
}

fn send(leader: &str, head: &Parts, body: &[u8]) -> Result<Response, ureq::Error> {
    let config = Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .proxy(None)
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_global(Some(if head.method == Method::PUT { PUT_TIMEOUT } else { LEADER_WAIT }));
    let agent: Agent = config.build().into();
    let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
    let mut request =
        Request::builder().method(&head.method).uri(format!("http://{leader}{path}")).header(RELAYED, "1");
    if let Some(token) = head.headers.get(AUTHORIZATION) {
        request = request.header(AUTHORIZATION, token);
    }
    let mut answer = if body.is_empty() { agent.run(request.body(())?) } else { agent.run(request.body(body)?) }?;
    if answer.status() == StatusCode::UNAUTHORIZED {
        let why = "the leading scheduler has another token than this one; give them all the same";
        return Ok(ApiError::new(StatusCode::BAD_GATEWAY, why).into_response());
    }
    let content = answer.body_mut().with_config().read_to_vec()?;
    let kept = [CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS].into_iter();
    let headers: HeaderMap =
        kept.filter_map(|name| Some((name.clone(), answer.headers().get(name)?.clone()))).collect();
    Ok((answer.status(), headers, content).into_response())
}
