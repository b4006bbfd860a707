//! Runs the Python package's Triton suite against a private RabbitMQ and Redis.

use tunefleet_tests::python::run_slow_suite;

#[test]
#[ignore = "slow: needs Triton and PyTorch, which `scripts/install-test-tools.sh --slow` installs"]
fn triton_kernels_are_tuned() {
    run_slow_suite("triton", "python/tests/slow_triton");
}
