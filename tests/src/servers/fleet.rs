//! A broker, a Redis and a user's folder, on which a test starts schedulers and measurers.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value;

use super::{Port, Process, RabbitMq, Redis, get};
use crate::{Finished, Folder, wait_for};

static NAMES: AtomicUsize = AtomicUsize::new(0);

pub struct TestFleet {
    pub folder: Folder,
    pub broker: Arc<RabbitMq>,
    pub redis: Redis,
    pub namespace: String,
}

impl Default for TestFleet {
    /// A fleet on the shared broker, in a namespace of its own.
    fn default() -> Self {
        Self::on(RabbitMq::shared(), Redis::running())
    }
}

impl TestFleet {
    pub fn on(broker: Arc<RabbitMq>, redis: Redis) -> Self {
        Self { folder: Folder::default(), broker, redis, namespace: unique("fleet") }
    }

    /// `tunefleet` with the servers in its environment. It has its own device locks, as on a machine of its own.
    pub fn command(&self, arguments: &str) -> Command {
        let locks = self.folder.path().join(unique("locks"));
        std::fs::create_dir(&locks).unwrap();
        let mut command = self.folder.command(arguments);
        command.env("TUNEFLEET_AMQP", self.broker.url()).env("TUNEFLEET_REDIS", self.redis.url());
        command.env("TUNEFLEET_NAMESPACE", &self.namespace).env("TUNEFLEET_LOCK_DIR", locks);
        command
    }

    /// A scheduler that leads.
    pub fn scheduler(&self) -> SchedulerProcess {
        let scheduler = self.standby();
        scheduler.wait_to_lead();
        scheduler
    }

    /// A scheduler that listens, and may not lead.
    pub fn standby(&self) -> SchedulerProcess {
        SchedulerProcess::start(self.command("serve"))
    }

    pub fn measurer(&self, arguments: &str) -> Process {
        Process::start(&mut self.command(&format!("measurer {arguments}")))
    }

    /// Runs a client's command against a scheduler.
    pub fn run(&self, scheduler: &SchedulerProcess, arguments: &str) -> Finished {
        self.folder.run(&format!("{arguments} --server {}", scheduler.url))
    }
}

/// `tunefleet serve`, on servers or on a state folder.
pub struct SchedulerProcess {
    pub process: Process,
    pub url: String,
    command: Command,
    port: Port,
}

impl SchedulerProcess {
    /// Gives a `serve` command an address, and returns once it listens there.
    pub fn start(mut command: Command) -> Self {
        let port = Port::claim();
        let mut process = Process::start(command.env("TUNEFLEET_LISTEN", format!("127.0.0.1:{port}")));
        process.wait_for_port(&port);
        Self { process, url: format!("http://127.0.0.1:{port}"), command, port }
    }

    /// Kills the scheduler with `kill -9`, unless it has ended, and starts the same command again.
    pub fn restart(&mut self) {
        self.process.kill();
        self.process = Process::start(&mut self.command);
        self.process.wait_for_port(&self.port);
    }

    pub fn leads(&self) -> bool {
        get(&format!("{}/readyz", self.url)).status == 200
    }

    #[track_caller]
    pub fn wait_to_lead(&self) {
        wait_for("a scheduler to lead", || self.leads().then_some(()));
    }

    /// The API's answer at this path, once it meets the condition.
    #[track_caller]
    pub fn wait_until(&self, path: &str, what: &str, condition: impl Fn(&Value) -> bool) -> Value {
        wait_for(what, || {
            let reply = get(&format!("{}/v1/{path}", self.url));
            (reply.status == 200).then(|| reply.json(200)).filter(&condition)
        })
    }

    pub fn metrics(&self) -> String {
        get(&format!("{}/metrics", self.url)).body
    }
}

fn unique(prefix: &str) -> String {
    format!("{prefix}-{}", NAMES.fetch_add(1, Ordering::Relaxed))
}
