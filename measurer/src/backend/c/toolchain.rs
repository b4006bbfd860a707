//! The system's C and C++ compilers.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::wrapper::{self, Language};
use crate::device::Cpu;
use crate::files::{self, Scratch};
use crate::halt::Halt;
use crate::kernel::compiler::run;
use crate::kernel::{Builds, Unit, call};
use crate::stop::Stop;
use crate::{lock, process};

const OWN_WORK_LIMIT: Duration = Duration::from_secs(120);
const NATIVE_FLAG: &str = if cfg!(target_arch = "x86_64") { "-march=native" } else { "-mcpu=native" };

/// Each is a program, perhaps with arguments, such as `ccache gcc`.
pub(crate) struct CompilerNames {
    pub(crate) c: String,
    pub(crate) cpp: String,
}

impl CompilerNames {
    pub(crate) fn from_environment() -> Self {
        let name = |variable, default: &str| {
            std::env::var(variable).ok().filter(|name| !name.trim().is_empty()).unwrap_or_else(|| default.to_owned())
        };
        Self { c: name("CC", "cc"), cpp: name("CXX", "c++") }
    }

    /// The version of the C and of the C++ compiler, or what to do about one that does not work.
    pub(crate) fn versions(&self) -> [Result<String, String>; 2] {
        [(&self.c, "CC"), (&self.cpp, "CXX")].map(|(name, variable)| Ok(Compiler::find(name, variable)?.version))
    }
}

struct Compiler {
    program: PathBuf,
    arguments: Vec<String>,
    version: String,
}

impl Compiler {
    fn find(name: &str, variable: &str) -> Result<Self, String> {
        let missing =
            |why: String| format!("the compiler `{name}` does not work ({why}); install one or set {variable}");
        let mut words = name.split_whitespace().map(str::to_owned);
        let mut program = PathBuf::from(words.next().unwrap_or_default());
        if program.components().count() > 1 {
            program = std::path::absolute(program).map_err(|error| missing(error.to_string()))?;
        }
        let mut compiler = Self { program, arguments: words.collect(), version: String::new() };
        let mut command = compiler.command(Path::new("/"));
        command.arg("--version");
        let child = run(command, OWN_WORK_LIMIT, &Stop::default()).map_err(|halt| missing(halt.to_string()))?;
        compiler.version = child.stdout.head().lines().next().unwrap_or(name).to_owned();
        Ok(compiler)
    }

    fn command(&self, folder: &Path) -> Command {
        let mut command = process::command(&self.program, folder);
        // Its messages are read here, and grouped across machines.
        command.args(&self.arguments).env("LC_ALL", "C");
        command
    }
}

/// A compiled kernel with the runner around it.
struct Executable {
    folder: TempDir,
    path: PathBuf,
}

impl AsRef<Path> for Executable {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

/// An executable that other tasks may use too.
pub(super) struct SharedExecutable(Arc<Executable>);

impl AsRef<Path> for SharedExecutable {
    fn as_ref(&self) -> &Path {
        &self.0.path
    }
}

pub(super) struct Toolchain {
    c: Compiler,
    cpp: Result<Compiler, String>,
    scratch: Arc<Scratch>,
    cpu: Arc<Cpu>,
    /// The folder that holds `runner.o`, once it has been needed.
    runner: Mutex<Option<TempDir>>,
    builds: Builds<Executable>,
}

impl Toolchain {
    pub(super) fn find(names: &CompilerNames, scratch: Arc<Scratch>, cpu: Arc<Cpu>) -> Result<Self, String> {
        let (c, cpp) = (Compiler::find(&names.c, "CC")?, Compiler::find(&names.cpp, "CXX"));
        Ok(Self { c, cpp, scratch, cpu, runner: Mutex::default(), builds: Builds::new() })
    }

    pub(super) fn versions(&self) -> String {
        self.cpp.as_ref().map_or_else(|_| self.c.version.clone(), |cpp| format!("{}; {}", self.c.version, cpp.version))
    }

    /// Adds the time in the compiler to `seconds`.
    pub(super) fn compile(&self, unit: &Unit<'_>, seconds: &mut f64, stop: &Stop) -> Result<SharedExecutable, Halt> {
        let text = wrapper::translation_unit(unit);
        let compile = || {
            let _permit = self.cpu.compile_permit(stop)?;
            let runner = self.runner(stop)?;
            let start = Instant::now();
            let built = self.build(unit, &text, &runner, stop);
            *seconds += start.elapsed().as_secs_f64();
            if let Err(Halt::Failed(_)) = &built {
                self.scratch.check_room()?;
            }
            built
        };
        self.builds.get(unit, &text, stop, compile).map(SharedExecutable)
    }

    fn build(&self, unit: &Unit<'_>, text: &str, runner: &Path, stop: &Stop) -> Result<Executable, Halt> {
        let (compiler, file_name) = match Language::of(unit.source) {
            Language::C => (&self.c, "tunefleet-call.c"),
            Language::Cpp => (self.cpp.as_ref().map_err(|why| Halt::Unfit(why.clone()))?, "tunefleet-call.cpp"),
        };
        let folder = self.scratch.folder()?;
        let executable = Executable { path: folder.path().join("kernel"), folder };
        let folder = executable.folder.path();
        files::write(&folder.join(file_name), text.as_bytes())?;

        let mut command = compiler.command(unit.sources);
        // A compiler that is killed leaves its temporary files where they are deleted with the rest.
        command.env("TMPDIR", folder).args(["-O3", "-I."]);
        if !unit.kernel.flags.iter().any(|flag| flag.starts_with("-march=") || flag.starts_with("-mcpu=")) {
            command.arg(NATIVE_FLAG);
        }
        // The user's flags follow the inputs, where libraries must stand.
        command.arg(folder.join(file_name)).arg(runner).args(&unit.kernel.flags);
        command.args(["-lm", "-o"]).arg(&executable.path);

        match run(command, unit.limit, stop) {
            Ok(child) => match wrapper::mismatched_pointer(&child.stderr.head()) {
                Some(detail) => Err(call::mismatch(unit, &detail)),
                None => Ok(executable),
            },
            Err(Halt::Failed(failure)) if call::is_blamed(&failure.error) => Err(call::mismatch(unit, &failure.error)),
            Err(Halt::Failed(failure)) => {
                // Without the random folder name, equal errors have equal texts.
                Err(Halt::failed(failure.outcome, failure.error.replace(&format!("{}/", folder.display()), "")))
            }
            Err(other) => Err(other),
        }
    }

    fn runner(&self, stop: &Stop) -> Result<PathBuf, Halt> {
        let object = |folder: &TempDir| folder.path().join("runner.o");
        let mut built = lock(&self.runner);
        if let Some(path) = built.as_ref().map(object).filter(|path| path.exists()) {
            return Ok(path);
        }
        let folder = self.scratch.folder()?;
        files::write(&folder.path().join("runner.c"), include_bytes!("runner.c"))?;
        let mut command = self.c.command(folder.path());
        command.env("TMPDIR", folder.path()).args(["-O2", "-fPIC", "-c", "runner.c"]);
        run(command, OWN_WORK_LIMIT, stop).map_err(|halt| match halt {
            Halt::Failed(failure) => {
                Halt::Sick(format!("the compiler cannot build a plain program: {}", failure.error))
            }
            other => other,
        })?;
        Ok(object(built.insert(folder)))
    }
}
