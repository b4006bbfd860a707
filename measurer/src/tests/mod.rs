//! Whole rounds, with the real compiler and real child processes.

mod amd;
mod audits;
mod checking;
mod commands;
mod compiling;
mod examples;
mod health;
mod persistent;
mod processes;
mod replays;
mod shapes;
mod stages;
mod timing;
mod worker;

use std::collections::HashMap;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tempfile::TempDir;
use tunefleet_common::ids::{DeviceClass, FileHash, RoundId, TaskId};
use tunefleet_common::outcome::{Measurement, Outcome, Verdict};
use tunefleet_common::round::{Candidate, Lane, Purpose, Round, RoundEnd};
use tunefleet_common::spec::*;
use tunefleet_common::value::{Config, Value, Values};

use crate::device::amd::System;
use crate::machine::HostEnvironment;
use crate::{FileSource, Machine, Settings, Stop};

const PATIENT: Timeouts = Timeouts { compile_seconds: 120.0, run_seconds: 120.0 };

#[derive(Default)]
struct TestFiles {
    files: Mutex<HashMap<FileHash, Vec<u8>>>,
    fetches: AtomicUsize,
}

impl FileSource for TestFiles {
    fn fetch(&self, hash: FileHash) -> io::Result<Vec<u8>> {
        self.fetches.fetch_add(1, Ordering::Relaxed);
        self.files.lock().unwrap().get(&hash).cloned().ok_or_else(|| io::ErrorKind::NotFound.into())
    }
}

/// A machine with locks of its own, and a folder in which kernels can leave traces.
struct Harness {
    machine: Arc<Machine>,
    store: Arc<TestFiles>,
    folder: TempDir,
}

impl Harness {
    fn new() -> Self {
        Self::with(|_| {})
    }

    fn with(adjust: impl FnOnce(&mut HostEnvironment)) -> Self {
        let (folder, store) = (tempfile::tempdir().unwrap(), Arc::<TestFiles>::default());
        let no_amd = System { root: folder.path().to_owned(), variables: HashMap::new() };
        let mut host = HostEnvironment {
            lock_folder: folder.path().to_owned(),
            amd: no_amd,
            ..HostEnvironment::from_environment()
        };
        adjust(&mut host);
        let scratch = folder.path().join("scratch space");
        std::fs::create_dir(&scratch).unwrap();
        // `cuda` starts the real binary as its children, so it is tested through that.
        let allow = vec![BackendKind::C, BackendKind::Command, BackendKind::Replay];
        let settings = Settings { scratch, allow, device_class: None, compile_jobs: Some(2), files: store.clone() };
        Self { machine: Machine::open_on(settings, host).unwrap(), store, folder }
    }

    fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    fn lines(&self, name: &str) -> Vec<String> {
        std::fs::read_to_string(self.path(name)).unwrap_or_default().lines().map(str::to_owned).collect()
    }

    /// Stores `text`, in which `@/` stands for the harness's folder.
    fn store(&self, text: &str) -> FileHash {
        let bytes = text.replace("@/", &self.path("")).into_bytes();
        let hash = FileHash::of(&bytes);
        self.store.files.lock().unwrap().insert(hash, bytes);
        hash
    }

    /// A kernel `f(int n, const float *x, float *y)` over 64 elements.
    fn kernel(&self, source: &str, text: &str) -> Kernel {
        let n = Argument { name: "n".into(), element: ElementType::I32, content: Content::Scalar(Value::Int(64)) };
        Kernel {
            files: FileSet::from([(source.to_owned(), self.store(text))]),
            source: source.to_owned(),
            function: "f".to_owned(),
            flags: Vec::new(),
            arguments: vec![n, buffer("x", 64, Access::Read), buffer("y", 64, Access::Write)],
            reference: None,
            tolerance: Tolerance::default(),
            timeouts: PATIENT,
            no_macros: Default::default(),
            reference_values: None,
            argument_checks: Vec::new(),
        }
    }

    /// A shell script that gets the parameter `V` as `$1`.
    fn script(&self, text: &str) -> CommandJob {
        let files = FileSet::from([("bench.sh".to_owned(), self.store(&format!("#!/bin/sh\n{text}\n")))]);
        CommandJob {
            command: vec!["./bench.sh".to_owned(), "{V}".to_owned()],
            files,
            timeouts: PATIENT,
            persistent: false,
            compile_stage: false,
            inputs: FileSet::new(),
        }
    }

    fn run(&self, round: &Round) -> RoundResults {
        self.run_until(round, &Stop::default())
    }

    fn run_until(&self, round: &Round, stop: &Stop) -> RoundResults {
        let mut reports = Vec::new();
        let end = self.machine.measurer(0).run(round, stop, &mut |measured| reports.push(measured));
        assert!(reports.iter().all(|report| report.measurement.is_sound()), "{reports:?}");
        reports.sort_by(|a, b| a.config.cmp(&b.config));
        RoundResults { end, measurements: reports.into_iter().map(|report| report.measurement).collect() }
    }
}

/// A round's results, by the value of `V`.
#[derive(Debug)]
struct RoundResults {
    end: RoundEnd,
    measurements: Vec<Measurement>,
}

impl RoundResults {
    /// Asserts that the round was done, with these outcomes and errors that hold these words.
    #[track_caller]
    fn expect(&self, wanted: &[(Outcome, &str)]) -> &Self {
        assert_eq!((&self.end, self.measurements.len()), (&RoundEnd::Done, wanted.len()), "{self:#?}");
        for (measurement, (outcome, words)) in self.measurements.iter().zip(wanted) {
            assert_eq!(measurement.verdict.outcome(), *outcome, "{self:#?}");
            if let Verdict::Failed(failure) = &measurement.verdict {
                assert!(failure.error.contains(words), "{words:?} is not in: {}", failure.error);
            }
        }
        self
    }

    #[track_caller]
    fn expect_sick(&self, words: &str) {
        assert!(matches!(&self.end, RoundEnd::Sick { error } if error.contains(words)), "{self:#?}");
        assert_eq!(self.measurements, []);
    }

    #[track_caller]
    fn expect_unfit(&self, words: &str) {
        assert!(matches!(&self.end, RoundEnd::Unfit { error } if error.contains(words)), "{self:#?}");
        assert_eq!(self.measurements, []);
    }

    fn timing(&self, position: usize) -> tunefleet_common::outcome::Timing {
        self.measurements[position].verdict.timing().unwrap()
    }
}

const OK: (Outcome, &str) = (Outcome::Ok, "");

fn buffer(name: &str, length: u64, access: Access) -> Argument {
    let content = Content::Buffer { length, fill: Fill::Random { seed: 7, low: -1.0, high: 1.0 }, access };
    Argument { name: name.to_owned(), element: ElementType::F32, content }
}

fn v(value: u32) -> Values {
    Values::from([("V".to_owned(), Value::Int(value.into()))])
}

/// Trials of the one parameter `V`, with `V = 0` as the baseline.
fn round(job: Job, values: impl IntoIterator<Item = u32>) -> Round {
    let candidate = |value| Candidate { config: Config::from_iter([value]), values: v(value) };
    Round {
        id: RoundId::new(1, 1),
        campaign: "test".to_owned(),
        task: TaskId::of(format!("{job:?}").as_bytes()),
        lane: Lane { backend: job.backend(), device: DeviceClass::any() },
        purpose: Purpose::Trials,
        sizes: Values::new(),
        candidates: values.into_iter().map(candidate).collect(),
        best_ms: None,
        best_clock_mhz: None,
        baseline: job.needs_baseline().then(|| v(0)),
        known_good: None,
        max_device_seconds: None,
        compile_limit_seconds: None,
        not_for: Vec::new(),
        job: Arc::new(job),
    }
}

fn write_script(path: &str, text: &str) {
    std::fs::write(path, format!("#!/bin/sh\n{text}\n")).unwrap();
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
}

#[track_caller]
fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
