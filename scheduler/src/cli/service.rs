//! What `serve` and `measurer` have in common.

use std::net::{SocketAddr, ToSocketAddrs};
use std::thread;
use std::time::Duration;

use tokio::runtime::Runtime;
use tunefleet_common::spec::BackendKind;

use super::logging::LogOptions;
use super::signals::Signals;
use crate::Namespace;
use crate::error::Error;
use crate::link::AmqpBroker;
use crate::measurer_host::HostOptions;
use crate::metrics::ProcessMetrics;

const POLL: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub(super) struct ServiceOptions {
    /// The prefix of every queue and key, so that several fleets can share servers
    #[arg(long, env = "TUNEFLEET_NAMESPACE", value_name = "NAME", default_value = "tunefleet")]
    pub(super) namespace: Namespace,
    /// The backends to offer, besides `replay`. `command` runs any program, so it must be named; named alone, it is
    /// added to the default [default: all others that work here]
    #[arg(long, env = "TUNEFLEET_ALLOW", value_name = "BACKEND,...", value_delimiter = ',', value_parser = backend)]
    allow: Vec<BackendKind>,
    /// How long an HTTP client may stall: in sending a request, in reading the answer, or between requests
    #[arg(long, env = "TUNEFLEET_HTTP_TIMEOUT", value_name = "SECONDS", default_value_t = 30,
          value_parser = clap::value_parser!(u64).range(1..=86_400))]
    http_timeout: u64,
    #[command(flatten)]
    pub(super) measurer_host: HostOptions,
    #[command(flatten)]
    log: LogOptions,
}

/// The async runtime and the signal handlers of a long-running process.
pub(super) struct Service {
    pub(super) runtime: Runtime,
    pub(super) http_timeout: Duration,
    signals: Signals,
}

impl ServiceOptions {
    pub(super) fn start(&self) -> Result<(Service, ProcessMetrics), Error> {
        self.log.install();
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
        let runtime = runtime.map_err(|error| Error::Failed(format!("cannot start threads: {error}")))?;
        let metrics = ProcessMetrics::install(runtime.handle());
        Ok((
            Service { runtime, http_timeout: Duration::from_secs(self.http_timeout), signals: Signals::watch()? },
            metrics,
        ))
    }

    pub(super) fn broker(&self, url: &str, service: &Service) -> Result<AmqpBroker, Error> {
        AmqpBroker::new(url, self.namespace.clone(), service.runtime.handle().clone()).map_err(Error::BadInput)
    }

    /// Naming only `command` adds it to the usual ones. Naming any other gives the whole list. Replays are always served.
    pub(super) fn allowed(&self) -> Vec<BackendKind> {
        let is_whole_list = self.allow.iter().any(|backend| *backend != BackendKind::Command);
        let is_allowed = |backend: &BackendKind| match backend {
            BackendKind::Replay => true,
            BackendKind::Command => self.allow.contains(backend),
            _ => !is_whole_list || self.allow.contains(backend),
        };
        BackendKind::ALL.into_iter().filter(is_allowed).collect()
    }

    /// The backends that the operator asked for by name, whose absence is an error.
    pub(super) fn required(&self) -> &[BackendKind] {
        &self.allow
    }
}

impl Service {
    pub(super) fn stop_when_stdin_closes(&self) {
        self.signals.terminate_after(|| drop(std::io::copy(&mut std::io::stdin(), &mut std::io::sink())));
    }

    /// Waits for a signal, or for `has_failed`.
    pub(super) fn wait(&self, has_failed: impl Fn() -> bool) {
        while !self.signals.arrived() && !has_failed() {
            thread::sleep(POLL);
        }
        tracing::info!("stopping");
    }

    /// SIGTERM is how a service is meant to end, so only Ctrl-C counts as an interruption.
    pub(super) fn end(self) -> Result<(), Error> {
        self.runtime.shutdown_timeout(Duration::from_secs(1));
        if self.signals.was_interrupted() { Err(Error::Interrupted("stopped cleanly".to_owned())) } else { Ok(()) }
    }
}

fn backend(name: &str) -> Result<BackendKind, String> {
    let known = BackendKind::ALL.into_iter().find(|backend| backend.as_str() == name.trim());
    known.ok_or_else(|| format!("the backends are {}", BackendKind::ALL.map(BackendKind::as_str).join(", ")))
}

pub(super) fn address(text: &str) -> Result<SocketAddr, String> {
    let found = text.to_socket_addrs().ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| "write HOST:PORT, such as 127.0.0.1:7460".to_owned())
}
