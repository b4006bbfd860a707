//! The surrogate model: a Gaussian process that predicts how good an untried configuration is.
//!
//! | Symbol | Meaning | Where |
//! | --- | --- | --- |
//! | `x` | A configuration, encoded as features `xⱼ` | [`features`] |
//! | `y` | A trial's score: a Box-Cox transform of its speed. The fastest has 0, and slower ones less. | [`transform`] |
//! | `gᵢ(x)`, `τᵢ` | The score that related task `i` predicts, and the trust in that task | [`source_model`] |
//! | `m(x)` | The prior mean of the score | [`prior`] |
//! | `y − m(x)` | The residual, which the Gaussian process models | [`prior`] |
//! | `k(x, x′)` | The covariance of two residuals: ARD rational-quadratic, plus linear trends | [`crate::gp`] |
//! | `μ(x)`, `σ(x)` | The posterior mean of the score, `m(x)` included, and its standard deviation | [`acquisition`] |
//! | `y*` | The incumbent: the highest `μ` among the fastest measured configurations | [`acquisition`] |
//! | `p(x)` | The estimated chance that `x` compiles, runs and is correct | [`failures`] |
//! | `A(x)` | The acquisition value: expected improvement over `y*`, weighted by `p(x)` and the cost of compiling | [`acquisition`] |

mod acquisition;
mod compile_cost;
mod failures;
mod features;
mod prior;
mod regression;
mod source_model;
mod training;
mod transform;

pub(crate) use self::acquisition::{FittedKernel, Surrogate, expected_improvement};
pub(crate) use self::compile_cost::CompileCost;
pub(crate) use self::failures::{FailureBoundary, FailureModel};
pub(crate) use self::features::{Encoding, Feature};
pub(crate) use self::prior::{Encoded, Prior, PriorSource};
pub(crate) use self::regression::{Coefficient, Regression};
pub(crate) use self::source_model::SourceModel;
pub(crate) use self::training::{TrainingSet, mean};
pub(crate) use self::transform::TargetTransform;
