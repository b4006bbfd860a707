//! Calibrates expected improvement into the relative gain that allocation and stopping use.
//!
//! Raw expected improvement is in units of score. It is too high while the model knows little, and too low once the
//! model has settled. So the forecast is a power law, after the gains that followed on recorded GPU spaces:
//!
//! ```text
//! forecast = min(a · Aᵇ · nᶜ, MAX_FORECAST)
//! ```
//!
//! `A` is the best candidate's acquisition value, averaged over the last two requests, and `n` is the number of trials
//! so far. For example, `A = 0.01` after 50 trials forecasts 0.13% for each trial. `bench/fit_forecast.py` fits `a`, `b`
//! and `c` from replays.

use crate::constants::{FORECAST_ACQUISITION_POWER, FORECAST_SCALE, FORECAST_TRIALS_POWER, MAX_FORECAST};

#[derive(Default)]
pub(super) struct Forecast {
    last_acquisition: Option<f32>,
}

impl Forecast {
    /// The fraction of the best time that one trial is expected to save. `trials` must be at least 1.
    pub(super) fn update(&mut self, acquisition: f32, trials: usize) -> f64 {
        // The two transforms alternate, so the mean of the last two values has one from each.
        let last = self.last_acquisition.replace(acquisition).unwrap_or(acquisition);
        let mean = f64::from(last.midpoint(acquisition));
        (FORECAST_SCALE * mean.powf(FORECAST_ACQUISITION_POWER) * (trials as f64).powf(FORECAST_TRIALS_POWER))
            .min(MAX_FORECAST)
    }
}
