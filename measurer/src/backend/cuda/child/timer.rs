//! Times work on the GPU between two events, and reads the clock over the same span.

use cudarc::driver::sys::CUdevice;
use cudarc::driver::sys::CUdevice_attribute::*;
use tunefleet_common::spec::Shape;

use super::driver::{self, Buffer, Event, Function, MappedWord, Module, Stream};
use super::survey;
use crate::halt::Halt;

const ONE_THREAD: Shape = Shape { block: [1; 3], grid: [1; 3], shared_bytes: 0 };
/// How long the gate waits for the host to queue a kernel's launches. That takes under a millisecond, unless the driver
/// or the host stalls.
const KERNEL_GATE_NS: u64 = 50_000_000;
/// The same for a launcher. It is shorter, because a launcher that synchronises stalls for this long twice before we
/// stop gating it.
const LAUNCHER_GATE_NS: u64 = 10_000_000;
/// Eight warps on each multiprocessor keep its arithmetic units busy.
const LOAD_THREADS: u32 = 256;
const CALIBRATION_SPANS: usize = 5;

/// How a span's work is kept between its events.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TimingMethod {
    /// The events and the launches are queued on our stream, behind the gate (see `tunefleet_gate` in support.cu).
    GatedKernel,
    /// The gate and the events are on the default stream, which is ordered with ours and every other blocking stream.
    GatedLauncher,
    /// With no gate, from an idle GPU until every stream is idle again. The time includes the host's.
    Synchronous,
}

/// One pair of events.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub(super) time_ms: f64,
    /// The cycles and the nanoseconds between the timestamps around the events, or zeros if one is missing.
    pub(super) cycles: u64,
    pub(super) nanoseconds: u64,
    /// Whether the gate opened by itself.
    pub(super) was_delayed: bool,
}

impl Span {
    pub(super) fn clock_khz(&self) -> Option<u32> {
        u32::try_from((u128::from(self.cycles) * 1_000_000).checked_div(self.nanoseconds.into())?).ok()
    }
}

struct Timestamp {
    nanoseconds: MappedWord,
    cycles: MappedWord,
}

pub(super) struct Timer {
    pub(super) stream: Stream,
    gate: Function,
    timestamp: Function,
    load: Function,
    multiprocessors: u32,
    released: MappedWord,
    expired: MappedWord,
    /// At a span's start and at its end.
    timestamps: [Timestamp; 2],
    events: [Event; 2],
    /// What two events give with nothing between them.
    pub(super) empty_span_ms: f64,
    /// Twice the L2 cache, which does not always evict its oldest line.
    filler: Buffer,
    filler_bytes: usize,
}

impl Timer {
    /// `support` must outlive it.
    pub(super) fn new(device: CUdevice, stream: Stream, support: &Module) -> Result<Self, Halt> {
        let filler_bytes = (2 * survey::attribute(device, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)? as usize).max(64);
        let timestamp = || Ok::<_, Halt>(Timestamp { nanoseconds: MappedWord::new()?, cycles: MappedWord::new()? });
        let mut timer = Self {
            stream,
            gate: support.function("tunefleet_gate", 0)?,
            timestamp: support.function("tunefleet_timestamp", 0)?,
            load: support.function("tunefleet_load", 0)?,
            multiprocessors: survey::attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?.max(1),
            released: MappedWord::new()?,
            expired: MappedWord::new()?,
            timestamps: [timestamp()?, timestamp()?],
            events: [Event::new()?, Event::new()?],
            empty_span_ms: f64::INFINITY,
            filler: Buffer::new(filler_bytes)?,
            filler_bytes,
        };
        for _ in 0..CALIBRATION_SPANS {
            timer.empty_span_ms = timer.empty_span_ms.min(timer.time(TimingMethod::GatedKernel, || Ok(()))?.time_ms);
        }
        Ok(timer)
    }

    pub(super) fn flush_l2(&self) -> Result<(), Halt> {
        self.stream.fill(self.filler.address, 0, self.filler_bytes)
    }

    /// Keeps every multiprocessor busy, and gives the clock in kHz over that time.
    pub(super) fn warm_up(&self, milliseconds: u64) -> Result<Option<u32>, Halt> {
        let shape = Shape { block: [LOAD_THREADS, 1, 1], ..self.on_every_multiprocessor() };
        let load = || self.stream.launch(self.load, &shape, &[self.filler.address, milliseconds * 1_000_000]);
        Ok(self.time(TimingMethod::GatedKernel, load)?.clock_khz())
    }

    /// Times what `work` queues. Whatever was queued on our stream before has ended by the first event.
    pub(super) fn time(&self, method: TimingMethod, work: impl FnOnce() -> Result<(), Halt>) -> Result<Span, Halt> {
        let stream = if method == TimingMethod::GatedKernel { self.stream } else { Stream::DEFAULT };
        let ([start, end], [first, last]) = (&self.events, &self.timestamps);
        [&self.released, &self.expired, &first.nanoseconds, &last.nanoseconds].iter().for_each(|word| word.set(0));
        let shut_gate =
            |limit_ns| stream.launch(self.gate, &ONE_THREAD, &[self.released.address, self.expired.address, limit_ns]);
        let drain = || if method == TimingMethod::Synchronous { driver::synchronize() } else { Ok(()) };
        let stamp = |into: &Timestamp| {
            let parameters = [into.nanoseconds.address, into.cycles.address];
            stream.launch(self.timestamp, &self.on_every_multiprocessor(), &parameters)
        };
        let queue = || {
            match method {
                TimingMethod::GatedKernel => shut_gate(KERNEL_GATE_NS)?,
                TimingMethod::GatedLauncher => shut_gate(LAUNCHER_GATE_NS)?,
                TimingMethod::Synchronous => {}
            }
            stamp(first)?;
            drain()?;
            stream.record(start)?;
            work()?;
            drain()?;
            stream.record(end)?;
            stamp(last)
        };
        let queued = queue();
        self.released.set(1);
        // A fault of the kernel's says more than the errors that it caused in later calls.
        driver::synchronize().and(queued)?;
        let is_stamped = first.nanoseconds.get() != 0 && last.nanoseconds.get() != 0;
        let since =
            |first: &MappedWord, last: &MappedWord| last.get().saturating_sub(first.get()) * u64::from(is_stamped);
        Ok(Span {
            time_ms: end.milliseconds_since(start)?,
            cycles: since(&first.cycles, &last.cycles),
            nanoseconds: since(&first.nanoseconds, &last.nanoseconds),
            was_delayed: self.expired.get() != 0,
        })
    }

    fn on_every_multiprocessor(&self) -> Shape {
        Shape { grid: [self.multiprocessors, 1, 1], ..ONE_THREAD }
    }
}
