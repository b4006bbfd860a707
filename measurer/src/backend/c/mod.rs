//! The `c` backend: C and C++ kernels on this machine's CPU, through the system's compiler.

mod kernel_process;
mod program;
mod toolchain;
mod wrapper;

use std::sync::Arc;

use tunefleet_common::spec::Job;
use tunefleet_common::value::Values;

use self::program::CTaskMemory;
pub(crate) use self::toolchain::CompilerNames;
use self::toolchain::{SharedExecutable, Toolchain};
use super::{Backend, Build, Compiled, Program, Subject};
use crate::device::{Cpu, Device};
use crate::files::Scratch;
use crate::halt::Halt;
use crate::kernel::{KernelTask, KernelTasks, self_test_kernel};
use crate::repeats::Repeats;
use crate::stop::Stop;

const CACHED_ARGUMENT_BYTES: u64 = 1 << 30;

type CTask = Arc<KernelTask<SharedExecutable, CTaskMemory>>;

pub(crate) struct CBackend {
    toolchain: Toolchain,
    cpu: Arc<Cpu>,
    tasks: KernelTasks<SharedExecutable, CTaskMemory>,
}

impl CBackend {
    pub(crate) fn open(compilers: &CompilerNames, scratch: Arc<Scratch>, cpu: Arc<Cpu>) -> Result<Self, String> {
        let toolchain = Toolchain::find(compilers, Arc::clone(&scratch), Arc::clone(&cpu))?;
        Ok(Self {
            toolchain,
            cpu,
            tasks: KernelTasks::new(scratch, CACHED_ARGUMENT_BYTES, CTaskMemory::new, |_| false),
        })
    }

    fn compile_in(&self, task: Result<CTask, Halt>, subject: Subject<'_>, build: Build, stop: &Stop) -> Compiled {
        let mut seconds = 0.0;
        let configuration = task.and_then(|task| {
            task.configure(subject, build, &mut |unit| self.toolchain.compile(unit, &mut seconds, stop))
        });
        Compiled { program: configuration.map(|configuration| Arc::new(configuration) as Arc<dyn Program>), seconds }
    }
}

impl Backend for CBackend {
    fn toolchain(&self) -> String {
        self.toolchain.versions()
    }

    fn repeats(&self) -> Repeats {
        Repeats::KERNEL
    }

    fn device(&self) -> &Device {
        &self.cpu.device
    }

    fn parallelism(&self) -> usize {
        self.cpu.compile_jobs
    }

    fn batch(&self, _: &Job) -> usize {
        self.cpu.batch()
    }

    fn compile(&self, subject: Subject<'_>, build: Build, stop: &Stop) -> Compiled {
        self.compile_in(self.tasks.get(subject), subject, build, stop)
    }

    fn self_test(&self, stop: &Stop) -> Compiled {
        let (job, none) = (Job::C(self_test_kernel("self-test.c")), Values::new());
        let subject = Subject::new(&job, &none, &none);
        let task = self.tasks.with_source(subject, "void self_test(float *out) { *out = 1; }\n");
        self.compile_in(task, subject, Build::Fresh, stop)
    }
}
