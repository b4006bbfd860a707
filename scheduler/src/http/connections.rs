//! Accepts connections, and drops those that stall. Only a lack of progress is timed, so a large transfer may take long.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::{BoxError, Router, middleware};
use futures_util::{StreamExt, stream};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, getrlimit};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{self, Instant, Sleep};

/// A body may not fall behind this rate by more than the timeout. Otherwise a byte now and then would hold it open.
const MIN_BYTES_PER_SECOND: f64 = 1024.0;
const MAX_CONNECTIONS: u64 = 4096;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// The error of a request's body that has stopped coming.
#[derive(Debug, thiserror::Error)]
#[error("the body stalled, or came at less than 1 KiB a second; send it again")]
pub(super) struct Stalled;

pub(super) async fn serve(listener: TcpListener, routes: Router, timeout: Duration) {
    let time_body = move |request: Request| async move { request.map(|body| timed(body, timeout)) };
    let service = TowerToHyperService::new(routes.layer(middleware::map_request(time_body)));
    // Half of the process's file descriptors are left for its journals and its servers.
    let most = getrlimit(Resource::Nofile).current.map_or(MAX_CONNECTIONS, |files| MAX_CONNECTIONS.min(files / 2));
    let places = Arc::new(Semaphore::new(most as usize));
    while let Ok(place) = Arc::clone(&places).acquire_owned().await {
        let stream = match listener.accept().await {
            Ok((stream, _)) => TimedWrites { stream, timeout, deadline: None },
            Err(error) => {
                tracing::debug!(%error, "cannot accept a connection");
                time::sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        // The wait for headers starts when the last answer ends, so this also closes an idle connection.
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(timeout)
            .serve_connection(TokioIo::new(stream), service.clone());
        tokio::spawn(async move {
            if let Err(error) = connection.await {
                tracing::debug!(%error, "dropped a connection");
            }
            drop(place);
        });
    }
}

/// The same body, which fails with [`Stalled`] unless it keeps coming.
fn timed(body: Body, timeout: Duration) -> Body {
    let pieces = stream::try_unfold((body.into_data_stream(), timeout), move |(mut pieces, allowance)| async move {
        let started = Instant::now();
        let Some(piece) = time::timeout(allowance, pieces.next()).await.map_err(|_| Stalled)?.transpose()? else {
            return Ok::<_, BoxError>(None);
        };
        let earned = Duration::from_secs_f64(piece.len() as f64 / MIN_BYTES_PER_SECOND);
        let allowance = (allowance.saturating_sub(started.elapsed()) + earned).min(timeout);
        Ok(Some((piece, (pieces, allowance))))
    });
    Body::from_stream(pieces)
}

/// A stream whose writes fail once its reader has taken nothing for `timeout`.
struct TimedWrites {
    stream: TcpStream,
    timeout: Duration,
    /// Set while a write is blocked.
    deadline: Option<Pin<Box<Sleep>>>,
}

impl TimedWrites {
    fn timed(&mut self, context: &mut Context<'_>, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if written.is_ready() {
            self.deadline = None;
            return written;
        }
        ready!(self.deadline.get_or_insert_with(|| Box::pin(time::sleep(self.timeout))).as_mut().poll(context));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for TimedWrites {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for TimedWrites {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.timed(context, written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        self.timed(context, written)
    }

    /// Without this, hyper would copy each answer into a buffer of its own.
    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
