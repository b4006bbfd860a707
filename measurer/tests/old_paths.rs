//! Names that a release had, and that programs may still use.

use tunefleet_common::spec::L2;
use tunefleet_measurer::{CudaDriver, Driver, Plan, SamplePlan};

#[test]
fn the_old_names_mean_the_new_types() {
    let driver: CudaDriver = Driver { cuda: (13, 0), release: None, gpus: Vec::new() };
    assert!(driver.require_gpu().is_err());
    assert_eq!(Plan::sample(1.0, L2::Warm, false), SamplePlan::sample(1.0, L2::Warm, false));
}
