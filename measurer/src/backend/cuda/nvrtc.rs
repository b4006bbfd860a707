//! One installed NVRTC, which runs in a child for each compilation.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde::Serialize;
use tempfile::TempDir;
use tunefleet_common::outcome::{Failure, Outcome};

use super::build::Compilation;
use super::child_process::{ChildProcess, Wait};
use super::headers;
use super::protocol::{ChildRequest, CompileRequest, NvrtcVersion, Translation};
use super::toolkit::{self, NVRTC, Requirements};
use crate::files;
use crate::halt::Halt;
use crate::kernel::with_advice;
use crate::stop::Stop;

/// What NVRTC says of a host function, and of a call into the runtime or the standard library.
const HOST_CODE_ERRORS: [&str; 4] =
    ["JIT mode", "identifier \"cuda", "namespace \"std\" has no member", "must be a class or namespace name"];
/// From here on NVRTC starts the driver to keep a cache, which is slow and hides what a kernel needs.
const FIRST_WITH_CACHE: (u32, u32) = (12, 9);

#[derive(Clone, Debug, Serialize)]
pub struct Nvrtc {
    pub library: PathBuf,
    /// Its major and minor release, such as `(13, 0)`.
    pub version: (u32, u32),
    pub header_folders: Vec<PathBuf>,
}

impl Nvrtc {
    /// The first that meets `requirements`, preferring one with headers, or what is wrong with each.
    pub(super) fn find(requirements: &Requirements, scratch: &Path) -> Result<Self, String> {
        let (mut refusals, mut bare) = (String::new(), None);
        for library in NVRTC.candidates() {
            // NVIDIA's runtime images have the library alone, ahead of the Python packages that have both.
            let header_folders = toolkit::header_folders(&library);
            if header_folders.is_empty() && bare.is_some() {
                continue;
            }
            match Self::examine(&library, requirements, scratch) {
                Ok(version) if header_folders.is_empty() => bare = Some(Self { library, version, header_folders }),
                Ok(version) => return Ok(Self { library, version, header_folders }),
                Err(why) => refusals += &format!(" ({}: {why})", library.display()),
            }
        }
        if let Some(bare) = bare {
            return Ok(bare);
        }
        let packages = match requirements.newest_major {
            Some(13..) if requirements.capabilities.first().is_none_or(|&oldest| oldest >= 75) => {
                "nvidia-cuda-nvrtc nvidia-cuda-runtime"
            }
            _ => "nvidia-cuda-nvrtc-cu12 nvidia-cuda-runtime-cu12",
        };
        Err(format!(
            "no usable NVRTC was found{}{refusals}; run `pip install {packages}`, install the CUDA toolkit, \
             or set {} to the folder of libnvrtc.so",
            NVRTC.place(),
            NVRTC.setting
        ))
    }

    fn examine(library: &Path, requirements: &Requirements, scratch: &Path) -> Result<(u32, u32), String> {
        let folder = TempDir::new_in(scratch).map_err(|error| error.to_string())?;
        let answer = start(library, folder.path(), Path::new("/"))
            .and_then(|mut child| child.ask(&ChildRequest::Nvrtc, &Wait::for_own_work("NVRTC"), &Stop::default()));
        let NvrtcVersion { version, capabilities } = answer.map_err(|halt| halt.to_string())?;
        requirements.check(version, &capabilities).map(|()| version)
    }
}

/// Starts a child in `sources` that finds `library` and no other NVRTC. `links` is an empty folder.
fn start(library: &Path, links: &Path, sources: &Path) -> Result<ChildProcess, Halt> {
    // The loader knows NVRTC only by a few names, and NVRTC does not look for its other half beside itself.
    symlink(library, links.join("libnvrtc.so")).map_err(Halt::cannot("link to NVRTC"))?;
    for part in toolkit::builtins(library) {
        symlink(&part, links.join(part.file_name().unwrap_or_default())).map_err(Halt::cannot("link to NVRTC"))?;
    }
    let inherited = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let inherited = std::env::split_paths(&inherited).filter(|folder| folder.is_absolute());
    let path = std::env::join_paths(std::iter::once(links.to_owned()).chain(inherited))
        .map_err(Halt::cannot("use a scratch folder with `:` in its name"))?;
    ChildProcess::start(sources, |command| command.env("LD_LIBRARY_PATH", path).env("CUDA_VISIBLE_DEVICES", ""))
}

impl Nvrtc {
    /// Writes a cubin to `output`, which is in an empty folder.
    pub(super) fn cubin(&self, compilation: Compilation<'_>, output: &Path, stop: &Stop) -> Result<Translation, Halt> {
        let Compilation { sources, name, text, flags, architecture, names, limit } = compilation;
        let mut options = vec![format!("--gpu-architecture={architecture}"), "--ptxas-options=-v".to_owned()];
        options.extend(["--device-as-default-execution-space", "--include-path=."].map(str::to_owned));
        options.extend((self.version >= FIRST_WITH_CACHE).then(|| "--no-cache".to_owned()));
        options.extend(flags.options.iter().cloned());
        options.extend(self.header_folders.iter().map(|folder| format!("--include-path={}", folder.display())));
        let (kernel, variables) = names.split_at(names.len().min(1));
        let expressions = kernel.iter().cloned().chain(variables.iter().map(|name| format!("&{name}"))).collect();
        let (unit, cubin) = (output.with_file_name("unit.cu"), output.to_owned());
        files::write(&unit, text.as_bytes())?;
        let request =
            ChildRequest::Compile(CompileRequest { unit, name: name.to_owned(), options, expressions, cubin });
        let wait = Wait { who: "the compiler", limit, if_it_dies: Outcome::CompileError };
        let answer = start(&self.library, output.parent().unwrap_or(sources), sources)?.ask(&request, &wait, stop);
        answer.map_err(|halt| advise_on_host_code(headers::blame(halt, &self.header_folders, self.version.0), text))
    }

    pub fn advice_on_headers(&self) -> String {
        headers::advice_on_toolkit(self.version.0)
    }
}

/// Points to nvcc when the error, or the source itself, shows host code or another thing that only nvcc takes.
fn advise_on_host_code(halt: Halt, source: &str) -> Halt {
    let Halt::Failed(Failure { outcome: Outcome::CompileError, error }) = &halt else { return halt };
    let shows_host_code = headers::missing_in(error).is_some()
        || HOST_CODE_ERRORS.iter().any(|words| error.contains(words))
        || ["<<<", "int main"].iter().any(|words| source.contains(words));
    let advice =
        "NVRTC compiles no host code and has no host headers; for a file with either, set `compiler = \"nvcc\"`";
    if shows_host_code {
        with_advice(error, advice)
    } else if error.contains("unrecognized option") || (source.contains("size_t") && source.contains("uint64_t")) {
        with_advice(
            error,
            "if nvcc compiles this, set `compiler = \"nvcc\"`; NVRTC lacks some of its flags, and its `uint64_t` is no `size_t`",
        )
    } else {
        halt
    }
}
