//! `tunefleet measurer`.

use std::net::SocketAddr;
use std::sync::Arc;
use std::thread;

use tunefleet_measurer::Stop;
use tunefleet_measurer::worker::{self, Uplink};

use super::service::{self, ServiceOptions};
use crate::error::Error;
use crate::http::{self, Probes};
use crate::link::{AmqpFiles, AmqpUplink};
use crate::measurer_host::{MeasurerHost, host_name};
use crate::metrics::ProcessMetrics;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tunefleet measurer --amqp amqp://localhost --allow command")]
pub(super) struct MeasurerCommand {
    /// RabbitMQ's URL, amqp:// or amqps://; for a cluster, each node's, with commas between them
    #[arg(long, env = "TUNEFLEET_AMQP", value_name = "URL", hide_env_values = true)]
    amqp: String,
    /// How many measurers to run in this process; replays can use any number [default: one for each GPU, or 1]
    #[arg(long, env = "TUNEFLEET_SLOTS", value_name = "N", value_parser = super::slot_count())]
    slots: Option<u16>,
    /// What the scheduler calls this machine [default: its host name]
    #[arg(long, env = "TUNEFLEET_HOST", value_name = "NAME")]
    host: Option<String>,
    /// Where to answer /healthz, /readyz and /metrics [default: nowhere]
    #[arg(long, env = "TUNEFLEET_LISTEN", value_name = "ADDR", value_parser = service::address)]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    options: ServiceOptions,
}

impl MeasurerCommand {
    pub(super) fn run(self) -> Result<(), Error> {
        let (service, metrics) = self.options.start()?;
        let (broker, stop) = (self.options.broker(&self.amqp, &service)?, Stop::default());
        let files = Arc::new(AmqpFiles::new(broker.clone(), stop.clone()));
        let measurer_host = MeasurerHost::open(&self.options.measurer_host, self.options.allowed(), files)?
            .require(self.options.required())?;
        let uplink = Arc::new(AmqpUplink::new(broker));
        if let Some(address) = self.listen {
            let probes = http::probes(Arc::new(MeasurerProbes { uplink: Arc::clone(&uplink), metrics }));
            let is_inherited = std::env::var("TUNEFLEET_LISTEN").is_ok_and(|set| service::address(&set) == Ok(address));
            match http::bind(address) {
                Ok(listener) => http::serve(service.runtime.handle(), listener, probes, service.http_timeout),
                // The variable may have been set for a scheduler on this machine.
                Err(error) if is_inherited => tracing::warn!(%error, "measuring with no probes or metrics"),
                Err(error) => return Err(error),
            }
        }
        let host = self.host.unwrap_or_else(host_name);
        let ended = thread::scope(|scope| {
            let workers = scope.spawn(|| {
                worker::serve(measurer_host.machine(), measurer_host.slots(self.slots), &host, &*uplink, &stop)
            });
            service.wait(|| workers.is_finished());
            stop.request();
            workers.join()
        });
        ended.map_err(|_| Error::Failed("a measurer failed; this is a bug, and nothing is lost".to_owned()))?;
        drop((measurer_host, uplink));
        service.end()
    }
}

struct MeasurerProbes {
    uplink: Arc<AmqpUplink>,
    metrics: ProcessMetrics,
}

impl Probes for MeasurerProbes {
    fn why_unready(&self) -> Option<&'static str> {
        (!self.uplink.is_connected()).then_some("no broker, or it refuses this login; see the log")
    }

    fn metrics(&self) -> String {
        self.metrics.render_with(|| crate::metrics::record_broker(self.uplink.is_connected()))
    }
}
