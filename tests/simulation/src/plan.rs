//! Made-up campaigns, with the true time of every configuration.

use std::collections::BTreeMap;
use std::sync::Arc;

use tunefleet_common::ids::{DeviceClass, FileHash, TaskId};
use tunefleet_common::spec::{
    Budget, CampaignSpec, CommandJob, Job, Kernel, Patience, Policy, ReplayJob, SearchKind, SpaceSpec, StopRules,
    TaskSpec, Timeouts,
};
use tunefleet_common::value::{Config, Parameter, Value};
use tunefleet_core::Command;

const COLUMNS: u32 = 64;
const TIMEOUTS: Timeouts = Timeouts { compile_seconds: 60.0, run_seconds: 10.0 };
/// Beyond the limit of a task whose compilations usually take a second.
const SLOW_COMPILE_SECONDS: f64 = 15.0;

/// What a configuration does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Behaviour {
    /// This many milliseconds.
    Takes(f64),
    /// Its first measurement gives `first_ms`, and later ones `later_ms`, or a failure where that is `None`.
    Flatters {
        first_ms: f64,
        later_ms: Option<f64>,
    },
    Fails,
    KillsMeasurer,
}

/// A task, and how its configurations behave. They are numbered in the order of an exhaustive search.
#[derive(Clone)]
pub struct SimKernel {
    pub spec: TaskSpec,
    pub(crate) behaviour: Arc<dyn Fn(u32) -> Behaviour>,
    /// The standard deviation of one sample, as a fraction of the time.
    pub(crate) noise: f64,
    /// The standard deviation, as a fraction of the time, of what changes from one trial to the next and does not show
    /// in a trial's samples.
    pub(crate) drift: f64,
    pub(crate) device_seconds: f64,
    pub(crate) compile_seconds: f64,
    /// Whether a configuration takes [`SLOW_COMPILE_SECONDS`] to compile instead.
    pub(crate) compiles_slowly: Arc<dyn Fn(u32) -> bool>,
}

/// A configuration's number.
pub fn index_of(config: &Config) -> u32 {
    config.0[0] * COLUMNS + config.0[1]
}

/// The configuration with this number.
pub fn config_at(index: u32) -> Config {
    [index / COLUMNS, index % COLUMNS].into_iter().collect()
}

impl SimKernel {
    /// A `command` task. Above 64, `configurations` is rounded up to a multiple of 64.
    pub fn new(name: &str, configurations: u32, behaviour: impl Fn(u32) -> Behaviour + 'static) -> Self {
        let parameter = |name: &str, count: u32| Parameter {
            name: name.into(),
            values: (0..count.into()).map(Value::Int).collect(),
        };
        let parameters =
            vec![parameter("A", configurations.div_ceil(COLUMNS)), parameter("B", configurations.min(COLUMNS))];
        let job = CommandJob {
            command: vec![name.into()],
            files: BTreeMap::new(),
            // Rounds fill the compile cores, and with so long a timeout no compilation is cut off.
            timeouts: Timeouts { compile_seconds: 3600.0, ..TIMEOUTS },
            persistent: true,
            compile_stage: true,
            inputs: BTreeMap::new(),
        };
        let spec = TaskSpec {
            id: TaskId::of(name.as_bytes()),
            name: name.into(),
            aliases: Vec::new(),
            history: Vec::new(),
            weights: BTreeMap::from([("model".into(), 1.0)]),
            target_ms: None,
            group: None,
            flop: None,
            kernel_name: None,
            device: None,
            sizes: BTreeMap::new(),
            client_search: false,
            shape_of: None,
            first_configs: Vec::new(),
            suggested_configs: None,
            recorded_on: None,
            space: Arc::new(SpaceSpec { parameters, ..SpaceSpec::default() }),
            default: None,
            job: Arc::new(Job::Command(job)),
        };
        Self {
            spec,
            behaviour: Arc::new(behaviour),
            noise: 0.0,
            drift: 0.0,
            device_seconds: 0.1,
            compile_seconds: 0.0,
            compiles_slowly: Arc::new(|_| false),
        }
    }

    /// A task of 4,096 valid configurations with these times.
    pub fn timed(name: &str, time_ms: impl Fn(f64) -> f64 + 'static) -> Self {
        Self::new(name, COLUMNS * COLUMNS, move |index| Behaviour::Takes(time_ms(index.into())))
    }

    /// A task of 4,096 configurations with times from 1 to about 4 ms, in a rough bowl whose place depends on the name.
    pub fn bowl(name: &str) -> Self {
        let salt = name.bytes().fold(7_u32, |salt, byte| salt.wrapping_mul(31).wrapping_add(byte.into()));
        Self::new(name, COLUMNS * COLUMNS, move |index| {
            let distance = |a: u32, b: u32| f64::from((a % COLUMNS).abs_diff(b % COLUMNS)) / f64::from(COLUMNS);
            let roughness = f64::from((index ^ salt).wrapping_mul(0x9e37_79b9) >> 24) / 512.0;
            Behaviour::Takes(1.0 + distance(index, salt) + distance(index / COLUMNS, salt / COLUMNS) + roughness)
        })
    }

    pub fn weight(self, weight: f64) -> Self {
        self.with(|spec| spec.weights = BTreeMap::from([("model".into(), weight)]))
    }

    pub fn noise(self, noise: f64) -> Self {
        Self { noise, ..self }
    }

    pub fn drift(self, drift: f64) -> Self {
        Self { drift, ..self }
    }

    /// What each trial costs.
    pub fn cost(self, device_seconds: f64, compile_seconds: f64) -> Self {
        Self { device_seconds, compile_seconds, ..self }
    }

    pub fn on(self, class: &str) -> Self {
        self.with(|spec| spec.device = Some(DeviceClass::new(class)))
    }

    pub fn default_at(self, index: u32) -> Self {
        self.with(|spec| spec.default = Some(config_at(index)))
    }

    pub fn first(self, indices: impl IntoIterator<Item = u32>) -> Self {
        self.with(|spec| spec.first_configs = indices.into_iter().map(config_at).collect())
    }

    /// As [`Self::first`], for configurations that a `history` file suggests.
    pub fn suggested(self, indices: impl IntoIterator<Item = u32>) -> Self {
        self.with(|spec| {
            let listed = spec.first_configs.len();
            spec.first_configs.extend(indices.into_iter().map(config_at));
            spec.suggested_configs = (spec.first_configs.len() - listed).try_into().ok();
        })
    }

    pub fn shape_of(self, family: &str) -> Self {
        self.with(|spec| spec.shape_of = Some(family.into()))
    }

    pub fn slow_to_compile(self, compiles_slowly: impl Fn(u32) -> bool + 'static) -> Self {
        Self { compiles_slowly: Arc::new(compiles_slowly), ..self }
    }

    pub(crate) fn compile_seconds_of(&self, config: &Config) -> f64 {
        if (self.compiles_slowly)(index_of(config)) { SLOW_COMPILE_SECONDS } else { self.compile_seconds }
    }

    /// As a replay, which has no finals.
    pub fn replayed(self, pace: f64) -> Self {
        self.with(|spec| spec.job = Arc::new(Job::Replay(ReplayJob { recording: FileHash::of(b""), pace })))
    }

    /// As a `c` kernel that is checked against its first valid configuration.
    pub fn compiled(self) -> Self {
        let kernel = Kernel {
            files: BTreeMap::new(),
            source: "kernel.c".into(),
            function: "kernel".into(),
            flags: Vec::new(),
            arguments: Vec::new(),
            reference: None,
            tolerance: Default::default(),
            timeouts: TIMEOUTS,
            no_macros: Default::default(),
            reference_values: None,
            argument_checks: Vec::new(),
        };
        self.with(|spec| spec.job = Arc::new(Job::C(kernel)))
    }

    pub fn with(mut self, edit: impl FnOnce(&mut TaskSpec)) -> Self {
        edit(&mut self.spec);
        self
    }
}

/// A campaign before it is submitted.
#[derive(Clone)]
pub struct CampaignPlan {
    pub name: String,
    pub kernels: Vec<SimKernel>,
    pub share: f64,
    pub budget: Budget,
    pub stop: StopRules,
    pub policy: Policy,
    pub targets_ms: BTreeMap<String, f64>,
}

impl CampaignPlan {
    /// With an exhaustive search, no budget, and both kinds of patience off.
    pub fn new(name: &str, kernels: impl IntoIterator<Item = SimKernel>) -> Self {
        Self {
            name: name.into(),
            kernels: kernels.into_iter().collect(),
            share: 1.0,
            budget: Budget::default(),
            stop: StopRules { task_patience: Patience::Off, campaign_patience: Patience::Off, ..Default::default() },
            policy: Policy { search: SearchKind::Exhaustive, ..Policy::default() },
            targets_ms: BTreeMap::new(),
        }
    }

    pub fn trials(self, trials: u64) -> Self {
        self.with(|plan| plan.budget.trials = Some(trials))
    }

    pub fn patience(self, patience: Patience) -> Self {
        self.with(|plan| plan.stop.task_patience = patience)
    }

    pub fn round_size(self, size: u32) -> Self {
        self.with(|plan| plan.policy.round_size = Some(size))
    }

    pub fn with(mut self, edit: impl FnOnce(&mut Self)) -> Self {
        edit(&mut self);
        self
    }

    /// The command that measures these configurations on each of the family's tasks.
    pub fn measure(&self, family: &str, indices: impl IntoIterator<Item = u32>) -> Command {
        let value = |name: &str, position: u32| (name.to_owned(), Value::Int(position.into()));
        let values = |index: u32| [value("A", index / COLUMNS), value("B", index % COLUMNS)].into();
        let configs = indices.into_iter().map(values).collect();
        Command::Measure { campaign: self.name.clone(), family: family.into(), configs }
    }

    pub fn spec(&self) -> Arc<CampaignSpec> {
        let mut spec = CampaignSpec {
            families: Default::default(),
            name: self.name.clone(),
            seed: 1,
            share: self.share,
            budget: self.budget.clone(),
            stop: self.stop.clone(),
            policy: self.policy.clone(),
            models: BTreeMap::new(),
            tasks: self.kernels.iter().map(|kernel| kernel.spec.clone()).collect(),
        };
        for model in spec.tasks.iter().flat_map(|task| task.weights.keys()) {
            spec.models.entry(model.clone()).or_default().target_ms = self.targets_ms.get(model).copied();
        }
        Arc::new(spec)
    }
}
