//! One installed nvcc, which builds kernels out of whole programs, and launchers.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;
use tunefleet_common::outcome::Outcome;

use super::build::Compilation;
use super::child_process::OWN_WORK_LIMIT;
use super::flags::Flags;
use super::protocol::Translation;
use super::toolkit::{self, NVCC, Requirements};
use super::{headers, launcher};
use crate::halt::Halt;
use crate::kernel::call::{self, CALL_SITE};
use crate::kernel::compiler::run;
use crate::stop::Stop;
use crate::{files, process};

const PACKAGES: &str = "nvidia-cuda-nvcc nvidia-nvvm nvidia-cuda-crt nvidia-cuda-cccl nvidia-cuda-runtime";
const NOT_A_KERNEL: &str = "a `kernel` is a __global__ function; name a host function with `launcher`";
/// nvcc's words for a name that stands for several functions.
const AMBIGUOUS: &str = "cannot determine which instance";
/// Hidden symbols keep each configuration's templates and statics apart from those of the others in the process. They
/// also let the linker drop a `main` that the launcher never reaches, with whatever that would need.
const LIBRARY_OPTIONS: [&str; 6] = [
    "--shared",
    "--cudart=none",
    "--cudadevrt=none",
    "-Xcompiler=-fPIC,-fvisibility=hidden,-ffunction-sections,-fdata-sections",
    "-Xlinker=--gc-sections",
    "-Xlinker=--no-undefined,--warn-unresolved-symbols",
];

#[derive(Clone, Debug, Serialize)]
pub struct Nvcc {
    pub program: PathBuf,
    /// Its major and minor release, such as `(13, 0)`.
    pub version: (u32, u32),
    /// Whether it has compiled anything. Until it has, an error may be that of a broken installation.
    #[serde(skip)]
    is_proven: Arc<AtomicBool>,
}

impl Nvcc {
    /// The first that meets `requirements`, or what is wrong with each.
    pub(super) fn find(requirements: &Requirements) -> Result<Self, String> {
        let mut refusals = String::new();
        for program in NVCC.candidates() {
            // It finds its other parts beside the path that it is called by, which must then be no link.
            let program = program.canonicalize().unwrap_or(program);
            match examine(&program, requirements) {
                Ok(version) => return Ok(Self { program, version, is_proven: Arc::default() }),
                Err(why) => refusals += &format!(" ({}: {why})", program.display()),
            }
        }
        let advice = match requirements.newest_major {
            Some(..13) => "install a CUDA 12 toolkit (PyPI has nvcc only for CUDA 13)".to_owned(),
            _ => format!("run `pip install {PACKAGES}`, install the CUDA toolkit"),
        };
        Err(format!("no usable nvcc was found{}{refusals}; {advice}, or set {} to it", NVCC.place(), NVCC.setting))
    }

    /// Compiles an empty file in the folder `scratch`, which shows whether nvcc has all its parts and a host compiler.
    pub(crate) fn self_test(&self, scratch: &Path, stop: &Stop) -> Result<(), Halt> {
        let mut command = self.command(scratch, scratch);
        command.args(["--cubin", "-x=cu", "/dev/null", "-o=self-test.cubin"]);
        run(command, OWN_WORK_LIMIT, stop).map(drop).map_err(|halt| match halt {
            Halt::Failed(failure) => Halt::Unfit(format!(
                "{} cannot compile an empty file: {}\nIt needs a g++ that it supports, on the PATH or in NVCC_CCBIN, \
                 and from PyPI all of {PACKAGES}, of one release",
                self.program.display(),
                failure.error
            )),
            other => other,
        })
    }

    /// Writes a cubin to `output`, which is in an empty folder. Host code is parsed, but not compiled.
    pub(super) fn cubin(&self, compilation: Compilation<'_>, output: &Path, stop: &Stop) -> Result<Translation, Halt> {
        // Taking an address instantiates a template, and shows its symbol in the PTX.
        let address = |(index, name)| format!("__device__ const void *tunefleet_{index} = (const void *)&{name};\n");
        let addresses: String = compilation.names.iter().enumerate().map(address).collect();
        let text = format!("{}#line 1 \"{CALL_SITE}\"\n{addresses}", compilation.text);
        let undefined = |detail: &str| {
            let (source, names) = (compilation.name, compilation.names.join(" and "));
            Halt::failed(Outcome::CompileError, format!("{source} does not define {names}: {detail}"))
        };
        let options = ["--cubin", "--ptxas-options=-v", "--keep"].map(str::to_owned).into();
        let compiled = self.compile(Compilation { text: &text, ..compilation }, options, output, stop);
        let ptx = std::fs::read_to_string(output.with_extension("ptx")).unwrap_or_default();
        remove_intermediates(output);
        let log = compiled.map_err(|halt| match halt {
            Halt::Failed(failure) if call::is_blamed(&failure.error) && failure.error.contains("in device code") => {
                undefined(NOT_A_KERNEL)
            }
            Halt::Failed(failure) if call::is_blamed(&failure.error) && failure.error.contains(AMBIGUOUS) => {
                let (source, name) = (compilation.name, compilation.names.first().map_or("", String::as_str));
                let fix = format!(
                    "give a template's arguments, as in kernel = \"{name}<float>\", or call it from a `launcher`"
                );
                Halt::failed(Outcome::CompileError, format!("{name} in {source} is a template or is overloaded; {fix}"))
            }
            Halt::Failed(failure) if call::is_blamed(&failure.error) => undefined(&failure.error),
            other => other,
        })?;
        let symbol = |index| {
            let value = ptx.split_once(&format!(" tunefleet_{index} = "))?.1.split(';').next()?;
            Some(value.trim_start_matches("generic(").trim_end_matches(')').to_owned())
        };
        let symbols = (0..compilation.names.len()).map(symbol).collect::<Option<_>>().unwrap_or_default();
        let translation = Translation::new(symbols, log, &ptx);
        if translation.declaration.is_none() && !compilation.names.is_empty() {
            return Err(undefined(NOT_A_KERNEL));
        }
        Ok(translation)
    }

    /// Writes a shared library to `output`, which is in an empty folder.
    pub(super) fn library(&self, compilation: Compilation<'_>, output: &Path, stop: &Stop) -> Result<(), Halt> {
        let mut options: Vec<String> = LIBRARY_OPTIONS.map(str::to_owned).into();
        options.extend(launcher::WRAPPED_FUNCTIONS.map(|function| format!("-Xlinker=--wrap={function}")));
        options.extend(self.link_options(compilation.flags, compilation.sources));
        let log = self.compile(compilation, options, output, stop)?;
        // The driver's functions, such as cuTensorMapEncodeTiled, are resolved where there is a driver.
        let is_drivers = |name: &str| name.strip_prefix("cu").is_some_and(|rest| rest.starts_with(char::is_uppercase));
        let names = log.split("undefined reference to `").skip(1).filter_map(|rest| rest.split('\'').next());
        let undefined: BTreeSet<&str> = names.filter(|name| !is_drivers(name)).collect();
        if undefined.is_empty() {
            return Ok(());
        }
        let error = format!(
            "the launcher calls {}, which nothing defines; add its library (such as \"-lcublas\") to `flags`, or \
             its source to both `flags` and `files`",
            Vec::from_iter(undefined).join(", ")
        );
        Err(Halt::failed(Outcome::CompileError, error))
    }

    /// Links the shared runtime, which all launchers of a process then share, and the task's own libraries.
    fn link_options(&self, flags: &Flags, sources: &Path) -> Vec<String> {
        let mut folders: Vec<PathBuf> = flags.library_folders.iter().map(|folder| sources.join(folder)).collect();
        folders.extend(toolkit::library_folders(&self.program));
        let search = folders.iter().map(|folder| folder.display());
        let search = search.flat_map(|folder| [format!("-L{folder}"), format!("-Xlinker=-rpath={folder}")]);
        let libraries = flags.libraries.iter().map(String::as_str).filter(|name| *name != "cuda").chain(["cudart"]);
        // PyPI's packages have `libcublas.so.13`, and not the `libcublas.so` that `-lcublas` looks for.
        let versioned = |name: &str| {
            let found = folders.iter().flat_map(|folder| toolkit::expand(folder, &format!("lib{name}.so*")));
            Some(format!(":{}", found.min()?.file_name()?.to_str()?))
        };
        search.chain(libraries.map(|name| format!("-l{}", versioned(name).as_deref().unwrap_or(name)))).collect()
    }

    /// Gives the warnings and the assembler's report.
    fn compile(
        &self,
        compilation: Compilation<'_>,
        options: Vec<String>,
        output: &Path,
        stop: &Stop,
    ) -> Result<String, Halt> {
        let Compilation { sources, name, text, flags, architecture, limit, .. } = compilation;
        let (unit, folder) = (output.with_file_name("unit.cu"), output.parent().unwrap_or(sources));
        files::write(&unit, text.as_bytes())?;
        let mut command = self.command(sources, folder);
        // Only machine code, so that the driver never compiles PTX while it holds the GPU.
        command.arg(format!("-gencode=arch={},code={architecture}", architecture.replace("sm_", "compute_")));
        command.args((!flags.options.iter().any(|option| option.starts_with("-O"))).then_some("-O3"));
        // The unit is a copy elsewhere, so its quoted headers are not beside it.
        command.arg("-I").arg(Path::new(".").join(name).with_file_name("")).arg("-I.").args(&flags.options);
        command.args(toolkit::extra_header_folders().iter().flat_map(|folder| ["-I".as_ref(), folder.as_os_str()]));
        command.arg("--keep-dir").arg(folder).arg(&unit).args(options).arg("-o").arg(output);
        match run(command, limit, stop) {
            Ok(child) => {
                self.is_proven.store(true, Ordering::Relaxed);
                Ok(child.stderr.tail())
            }
            Err(halt) => Err(self.blame(halt, folder, stop)),
        }
    }

    /// Runs in `sources`, and keeps its temporary files in `folder`, so that they go even if it is killed.
    fn command(&self, sources: &Path, folder: &Path) -> Command {
        let mut command = process::command(&self.program, sources);
        command.env("TMPDIR", folder).env("LC_ALL", "C");
        command
    }

    /// Tells the configuration's fault from what this machine lacks.
    fn blame(&self, halt: Halt, folder: &Path, stop: &Stop) -> Halt {
        let Halt::Failed(failure) = &halt else { return halt };
        let library = failure.error.split_once("cannot find -l").and_then(|(_, rest)| rest.split([':', '\n']).next());
        if let Some(advice) = library.and_then(headers::advice_on_library) {
            return Halt::Unfit(format!("the library {} is missing; {advice}", library.unwrap_or_default()));
        }
        if !self.is_proven.load(Ordering::Relaxed) {
            match self.self_test(folder, stop) {
                Ok(()) => self.is_proven.store(true, Ordering::Relaxed),
                Err(halt) => return halt,
            }
        }
        // Without the random folder name, equal errors have equal texts.
        let halt = Halt::failed(failure.outcome, failure.error.replace(&format!("{}/", folder.display()), ""));
        headers::blame(halt, &toolkit::headers_near(self.program.parent().unwrap_or(folder)), self.version.0)
    }
}

fn examine(program: &Path, requirements: &Requirements) -> Result<(u32, u32), String> {
    let ask = |option| {
        let mut command = process::command(program, Path::new("/"));
        command.arg(option);
        run(command, OWN_WORK_LIMIT, &Stop::default()).map(|child| child.stdout.head()).map_err(|halt| halt.to_string())
    };
    // "Cuda compilation tools, release 13.0, V13.0.88"
    let parse = |text: &str| {
        let (major, minor) = text.split_once("release ")?.1.split(',').next()?.split_once('.')?;
        Some((major.parse().ok()?, minor.parse().ok()?))
    };
    let version = parse(&ask("--version")?).ok_or("it gives no version")?;
    let codes = ask("--list-gpu-code").unwrap_or_default();
    let capabilities: Vec<u32> = codes.lines().filter_map(|code| code.strip_prefix("sm_")?.parse().ok()).collect();
    requirements.check(version, &capabilities).map(|()| version)
}

/// `--keep` is the only way to the PTX, and it also leaves megabytes of preprocessed source beside each cubin.
fn remove_intermediates(output: &Path) {
    let files = output.parent().into_iter().flat_map(|folder| toolkit::expand(folder, "*"));
    files.filter(|file| file != output && !file.ends_with("unit.cu")).for_each(|file| drop(std::fs::remove_file(file)));
}
