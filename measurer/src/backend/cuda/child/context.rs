//! A context, with the arguments and the kernels that stay in it between trials.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use tunefleet_common::outcome::Outcome;
use tunefleet_common::spec::{L2, Shape};

use super::arguments::{DeviceArguments, DeviceBuffers};
use super::comparer::Comparer;
use super::driver::{self, Function, Module, Stream};
use super::launcher::Launcher;
use super::timer::{Span, Timer, TimingMethod};
use super::{out_of_turn, survey};
use crate::backend::cuda::protocol::{EntryPoint, Image, KernelEntry, Sample};
use crate::backend::cuda::sampling::SamplePlan;
use crate::cache::Cache;
use crate::halt::Halt;
use crate::kernel::{CheckSpec, Layout, Region, Step};

const CACHED_TASKS: usize = 32;
/// The most GPU memory that the arguments of recent tasks may keep. The host holds copies of them too, for each GPU.
const MAX_CACHED_BYTES: u64 = 4 << 30;

enum Callable {
    Kernel { function: Function, _module: Module, shape: Shape, parameters: Vec<u64> },
    Launcher(Launcher),
}

/// A `__constant__` variable, and the bytes of the arguments' block that fill it.
struct ConstantVariable {
    address: u64,
    bytes: Range<usize>,
}

impl ConstantVariable {
    fn new(Region { argument, bytes, .. }: &Region, (address, room): (u64, usize)) -> Result<Self, Halt> {
        if bytes.len() > room {
            let error =
                format!("`{}` has {} bytes, but its __constant__ variable has {room}", argument.name, bytes.len());
            return Err(Halt::failed(Outcome::LaunchError, error));
        }
        Ok(Self { address, bytes: bytes.clone() })
    }
}

struct LoadedImage {
    callable: Callable,
    variables: Vec<ConstantVariable>,
    /// The arguments that the image is called on.
    arguments: Rc<DeviceArguments>,
}

pub(super) struct GpuContext {
    pub(super) timer: Timer,
    pub(super) comparer: Comparer,
    /// Keeps the timer's and the comparer's kernels loaded.
    _support: Module,
    /// The arguments of recent tasks, under their ids.
    cached: Cache<u64, Rc<DeviceArguments>>,
    current: Option<Rc<DeviceArguments>>,
    loaded: HashMap<u64, LoadedImage>,
}

impl GpuContext {
    pub(super) fn open(uuid: &str, support: &Path) -> Result<Self, Halt> {
        let driver = survey::driver()?;
        // When a GPU drops out, the next one takes its number.
        let gpu = driver.gpus.first().filter(|gpu| gpu.uuid == uuid);
        let gpu = gpu.ok_or_else(|| Halt::Sick(format!("the GPU {uuid} has gone; try `nvidia-smi`")))?;
        let device = survey::device(0)?;
        let stream = Stream::open(device)?;
        let support = Module::load(support)?;
        Ok(Self {
            timer: Timer::new(device, stream, &support)?,
            comparer: Comparer::new(stream, &support)?,
            _support: support,
            cached: Cache::new(CACHED_TASKS, MAX_CACHED_BYTES.min(gpu.memory_bytes / 4)),
            current: None,
            loaded: HashMap::new(),
        })
    }

    pub(super) fn arguments(&self) -> Result<&Rc<DeviceArguments>, Halt> {
        self.current.as_ref().ok_or_else(|| out_of_turn("arguments"))
    }

    pub(super) fn stage(&mut self, task: u64, spec: CheckSpec, files: &Path) -> Result<Option<u64>, Halt> {
        let staged = self.cached.get(&task).map_or_else(|| self.allocate(task, spec, files), Ok)?;
        Ok(self.current.insert(staged).verifier.borrow().reference())
    }

    fn allocate(&mut self, task: u64, spec: CheckSpec, files: &Path) -> Result<Rc<DeviceArguments>, Halt> {
        // The samplers of one task are done before the next task gets the GPU.
        self.loaded.clear();
        self.current = None;
        let too_large = || Halt::failed(Outcome::LaunchError, "the arguments do not fit the address space");
        let allocate = || DeviceBuffers::allocate(&Layout::of(&spec.arguments).ok_or_else(too_large)?);
        let buffers = allocate().or_else(|_| {
            self.cached.clear();
            allocate()
        })?;
        // The GPU's memory is tried before the host's, since too little of that is the task's fault on every machine.
        let layout = Layout::that_fits_in_memory(&spec.arguments)?;
        let bytes = DeviceBuffers::bytes(&layout);
        let staged = Rc::new(DeviceArguments::new(spec, layout, buffers, files)?);
        self.cached.insert(task, Rc::clone(&staged), bytes);
        Ok(staged)
    }

    pub(super) fn load(&mut self, image: Image, unload: &[u64]) -> Result<(), Halt> {
        self.loaded.retain(|id, _| *id != image.id && !unload.contains(id));
        let arguments = Rc::clone(self.arguments()?);
        let words = arguments.words(&image.scalars);
        let mut variables = Vec::new();
        let callable = match image.entry {
            EntryPoint::Launcher => Callable::Launcher(Launcher::load(&image.path, words)?),
            EntryPoint::Kernel(KernelEntry { symbol, shape, passed, constants }) => {
                let module = Module::load(&image.path)?;
                let function = module.function(&symbol, shape.shared_bytes)?;
                for (symbol, position) in &constants {
                    variables
                        .push(ConstantVariable::new(&arguments.layout.regions[*position], module.variable(symbol)?)?);
                }
                let parameters = passed.iter().map(|&position| words[position]).collect();
                Callable::Kernel { function, _module: module, shape, parameters }
            }
        };
        let loaded = LoadedImage { callable, variables, arguments };
        loaded.fill_variables(loaded.arguments.verifier.borrow().image())?;
        self.loaded.insert(image.id, loaded);
        Ok(())
    }

    /// Calls an image on a probe, and puts the task's own inputs back.
    pub(super) fn step(&self, image: u64, step: Step) -> Result<(), Halt> {
        let loaded = self.loaded.get(&image).ok_or_else(|| out_of_turn("a kernel"))?;
        let arguments = &*loaded.arguments;
        let stepped = arguments.verifier.borrow_mut().step(step, arguments, |block| {
            loaded.fill_variables(block)?;
            loaded.call_untimed(&self.timer).and_then(|()| driver::synchronize())
        });
        let restored =
            if stepped.is_ok() { arguments.restore_all(self.timer.stream) } else { arguments.restore_from_host() };
        let restored = restored.and_then(|()| loaded.fill_variables(arguments.verifier.borrow().image()));
        // A fault is reported in its own words, and not in those of the copies that it made fail.
        stepped.and(restored).and_then(|()| driver::synchronize())
    }

    /// Poisons the outputs, and waits until that is done.
    pub(super) fn reset_outputs(&self) -> Result<(), Halt> {
        self.arguments()?.reset_outputs(self.timer.stream).and_then(|()| driver::synchronize())
    }

    pub(super) fn run(&self, image: u64, plan: SamplePlan) -> Result<Sample, Halt> {
        let loaded = self.loaded.get(&image).ok_or_else(|| out_of_turn("a kernel"))?;
        let stream = self.timer.stream;
        if plan.is_checked {
            loaded.arguments.restore_all(stream)?;
        }
        for _ in 0..plan.warm_ups {
            loaded.arguments.restore_updated(stream)?;
            loaded.call_untimed(&self.timer)?;
        }
        let (mut total, mut spans) = (Span::default(), 0);
        while spans < plan.spans && !total.was_delayed {
            loaded.arguments.restore_updated(stream)?;
            if plan.l2 == L2::Cold {
                self.timer.flush_l2()?;
            }
            let span = loaded.time(&self.timer, plan.launches_per_span)?;
            total = Span {
                time_ms: total.time_ms + span.time_ms,
                cycles: total.cycles.saturating_add(span.cycles),
                nanoseconds: total.nanoseconds.saturating_add(span.nanoseconds),
                was_delayed: span.was_delayed,
            };
            spans += 1;
        }
        let time_ms = total.time_ms / f64::from(spans * plan.launches_per_span);
        Ok(Sample { time_ms, clock_khz: total.clock_khz(), was_delayed: total.was_delayed })
    }
}

impl LoadedImage {
    fn fill_variables(&self, block: &[u8]) -> Result<(), Halt> {
        self.variables.iter().try_for_each(|variable| driver::upload(variable.address, &block[variable.bytes.clone()]))
    }

    fn call(&self, stream: Stream) -> Result<(), Halt> {
        match &self.callable {
            Callable::Kernel { function, shape, parameters, .. } => stream.launch(*function, shape, parameters),
            Callable::Launcher(launcher) => launcher.call(stream),
        }
    }

    fn call_untimed(&self, timer: &Timer) -> Result<(), Halt> {
        match self.callable {
            Callable::Kernel { .. } => self.call(timer.stream),
            // Its work may be on any stream, and must not overlap our copies.
            Callable::Launcher(_) => timer.time(TimingMethod::Synchronous, || self.call(timer.stream)).map(drop),
        }
    }

    fn time(&self, timer: &Timer, launches: u32) -> Result<Span, Halt> {
        let work = || (0..launches).try_for_each(|_| self.call(timer.stream));
        let Callable::Launcher(launcher) = &self.callable else {
            let mut span = timer.time(TimingMethod::GatedKernel, work)?;
            // A batch stands for launches back to back, which have no events between them.
            if launches > 1 && span.time_ms > 2.0 * timer.empty_span_ms {
                span.time_ms -= timer.empty_span_ms;
            }
            return Ok(span);
        };
        let method = launcher.method();
        let mut span = timer.time(method, work)?;
        if method == TimingMethod::GatedLauncher {
            launcher.note_gate(span.was_delayed);
            // It may have made its first non-blocking stream in this very call.
            span.was_delayed |= launcher.method() != method;
        }
        Ok(span)
    }
}
