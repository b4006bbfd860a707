//! Runs the Python package's TVM suite against a private RabbitMQ and Redis.

use tunefleet_tests::python::run_slow_suite;

#[test]
#[ignore = "slow: needs TVM, which `scripts/install-test-tools.sh --slow` installs"]
fn tvm_models_are_tuned() {
    run_slow_suite("tvm", "python/tests/slow");
}
