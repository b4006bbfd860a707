//! The HTTP side of `serve` and `measurer`.

mod auth;
mod campaigns;
mod clients;
mod connections;
mod openapi;
mod pages;
mod probes;
mod relay;
mod route;
mod router;
mod schemas;
mod state;
mod support;
mod uploads;
mod views;

use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use axum::Router;
use tokio::runtime::Handle;

pub(crate) use probes::{Probes, probes};
pub(crate) use relay::Relay;
pub(crate) use router::{document, routes};
pub(crate) use state::ApiState;

use crate::error::Error;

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
