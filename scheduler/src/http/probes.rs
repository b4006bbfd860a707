//! The routes for probes and for Prometheus, which a measurer has too. None of them needs the token.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::route::{Route, mount};

/// What a process says about itself.
pub(crate) trait Probes: Send + Sync + 'static {
    /// Why the process should get no traffic; `None` when it is ready.
    fn why_unready(&self) -> Option<&'static str>;

    /// The text for `/metrics`. It may block, so it is called off the async threads.
    fn metrics(&self) -> String;
}

pub(crate) fn probes(probes: Arc<dyn Probes>) -> Router {
    mount(routes()).with_state(probes)
}

pub(super) fn routes() -> Vec<Route<Arc<dyn Probes>>> {
    const TEXT: &str = "text/plain";
    vec![
        Route::get("/healthz", || async { "alive" })
            .named("service", "get_health", "Check that the process lives")
            .answers_raw(StatusCode::OK, TEXT, "It lives."),
        Route::get("/readyz", readiness)
            .named("service", "get_readiness", "Check that this scheduler can answer the API")
            .answers_raw(StatusCode::OK, TEXT, "It leads, or relays calls to the leader.")
            .answers_raw(StatusCode::SERVICE_UNAVAILABLE, TEXT, "It is a standby that relays to no leader."),
        Route::get("/metrics", metrics)
            .named("service", "get_metrics", "Get the metrics")
            .about("They show the names of campaigns, tasks and hosts. A standby has no series of campaigns.")
            .answers_raw(StatusCode::OK, TEXT, "The series, in Prometheus's text format.")
            .answers_nothing(StatusCode::INTERNAL_SERVER_ERROR, "The request met a bug."),
    ]
}

async fn readiness(State(probes): State<Arc<dyn Probes>>) -> (StatusCode, &'static str) {
    probes.why_unready().map_or((StatusCode::OK, "ready"), |why| (StatusCode::SERVICE_UNAVAILABLE, why))
}

async fn metrics(State(probes): State<Arc<dyn Probes>>) -> Result<impl IntoResponse, StatusCode> {
    let text =
        tokio::task::spawn_blocking(move || probes.metrics()).await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}
