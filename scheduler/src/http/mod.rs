//! The HTTP side of `serve` and `measurer`.

mod auth;
mod campaigns;
mod clients;
mod connections;
mod pages;
mod relay;
mod router;
mod state;
mod support;
mod uploads;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use tokio::runtime::Handle;

pub(crate) use relay::Relay;
pub(crate) use router::routes;
pub(crate) use state::ApiState;

use crate::error::Error;

/// What a process says about itself to probes and to Prometheus. None of it needs the token.
pub(crate) trait Probes: Send + Sync + 'static {
    /// Why the process should get no traffic; `None` when it is ready.
    fn why_unready(&self) -> Option<&'static str>;

    /// The text for `/metrics`. It may block, so it is called off the async threads.
    fn metrics(&self) -> String;
}

pub(crate) fn probes(probes: Arc<dyn Probes>) -> Router {
    let probed = Arc::clone(&probes);
    let ready = move || async move {
        probed.why_unready().map_or((StatusCode::OK, "ready"), |why| (StatusCode::SERVICE_UNAVAILABLE, why))
    };
    let metrics = move || async move {
        let text = tokio::task::spawn_blocking(move || probes.metrics())
            .await
            .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
        Ok::<_, StatusCode>(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
    };
    Router::new()
        .route("/healthz", get(|| async { "alive" }))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
}

/// Binds at once, so that a taken port fails before anything else starts.
pub(crate) fn bind(address: SocketAddr) -> Result<TcpListener, Error> {
    TcpListener::bind(address).and_then(|listener| listener.set_nonblocking(true).map(|()| listener)).map_err(|error| {
        Error::Failed(format!("cannot listen on {address}: {error}; choose another address with --listen"))
    })
}

/// Answers requests for as long as the runtime lives. A client that stalls for `timeout` is dropped.
pub(crate) fn serve(runtime: &Handle, listener: TcpListener, routes: Router, timeout: Duration) {
    runtime.spawn(async move {
        let serving = async {
            tracing::info!(address = %listener.local_addr()?, "listening");
            connections::serve(tokio::net::TcpListener::from_std(listener)?, routes, timeout).await;
            std::io::Result::Ok(())
        };
        if let Err(error) = serving.await {
            tracing::error!(%error, "the HTTP server has stopped");
        }
    });
}
