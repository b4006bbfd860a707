//! Runs the Python suites that need a large package and real servers.

use std::process::Command;

use crate::servers::{RabbitMq, Redis};
use crate::{binary, repository};

/// Runs the tests in `folder` with the Python in `.tools/PACKAGE`, or the one that `TUNEFLEET_TEST_PACKAGE_PYTHON` names.
pub fn run_slow_suite(package: &str, folder: &str) {
    let (broker, redis) = (RabbitMq::shared(), Redis::running());
    let installed = repository().join(format!(".tools/{package}/bin/python"));
    let variable = format!("TUNEFLEET_TEST_{}_PYTHON", package.to_uppercase());
    let python = std::env::var_os(variable).map_or(installed, Into::into);
    let status = Command::new(&python)
        .args(["-m", "pytest", "-q", "--tb=short", "--durations=20", folder])
        .current_dir(repository())
        .env("TUNEFLEET_BIN", binary())
        .env("TUNEFLEET_TEST_AMQP_URL", broker.url())
        .env("TUNEFLEET_TEST_REDIS_URL", redis.url())
        .status()
        .unwrap_or_else(|error| panic!("cannot run {}: {error}", python.display()));
    assert!(status.success());
}
