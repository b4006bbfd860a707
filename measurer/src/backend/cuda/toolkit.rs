//! Finds NVRTC, nvcc and the CUDA headers in a toolkit, a conda environment or NVIDIA's Python packages.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fs};

use super::headers;
use crate::process::{self, Child};
use crate::stop::Stop;

const OLDEST_MAJOR: u32 = 12;
const HEADERS_SETTING: &str = "TUNEFLEET_CUDA_INCLUDE";
const PREFIX_VARIABLES: [&str; 6] =
    ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CONDA_PREFIX", "VIRTUAL_ENV", "LD_LIBRARY_PATH"];

/// A file of the toolkit's, and where to look for it.
pub(super) struct Component {
    /// The variable that names it, or a folder above it. If that is set, it is the only place.
    pub(super) setting: &'static str,
    file: &'static str,
    /// Where it lies below a toolkit, an environment or a folder of Python packages.
    folders: &'static [&'static str],
}

pub(super) const NVRTC: Component = Component {
    setting: "TUNEFLEET_NVRTC",
    file: "libnvrtc.so.*",
    folders: &[
        "",
        "lib64",
        "lib",
        "lib/*-linux-gnu",
        "targets/*/lib",
        "nvidia/cu*/lib",
        "lib/python3*/site-packages/nvidia/cu*/lib",
        "cu*/lib",
    ],
};
pub(super) const NVCC: Component = Component {
    setting: "TUNEFLEET_NVCC",
    file: "nvcc",
    folders: &["", "bin", "nvidia/cu*/bin", "lib/python3*/site-packages/nvidia/cu*/bin", "cu*/bin"],
};
pub(super) const SANITIZER: Component =
    Component { setting: "TUNEFLEET_SANITIZER", file: "compute-sanitizer", folders: &["", "bin", "compute-sanitizer"] };
/// From nvcc's folder.
const LIBRARY_FOLDERS: [&str; 4] = ["../lib64", "../lib", "../lib/*-linux-gnu", "../targets/*/lib"];
/// From the folder of NVRTC or nvcc. The Python packages for CUDA 12 each have their own.
const HEADER_FOLDERS: [&str; 7] = [
    "../include",
    "../include/cccl",
    "../targets/*/include",
    "../targets/*/include/cccl",
    "../../cuda_runtime/include",
    "../../cuda_cccl/include",
    "../../cuda_nvcc/include",
];
const PYTHON_LIMIT: Duration = Duration::from_secs(10);

/// What a compiler must be able to do.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Requirements {
    /// A driver loads no code from a later major release.
    pub(super) newest_major: Option<u32>,
    /// The compute capabilities of the visible GPUs, such as 90 for sm_90.
    pub(super) capabilities: BTreeSet<u32>,
}

impl Requirements {
    /// Says what is wrong with a compiler of this version that knows these compute capabilities.
    pub(super) fn check(&self, (major, minor): (u32, u32), capabilities: &[u32]) -> Result<(), String> {
        if major < OLDEST_MAJOR {
            Err(format!("{major}.{minor} is older than {OLDEST_MAJOR}"))
        } else if let Some(newest) = self.newest_major.filter(|&newest| major > newest) {
            Err(format!("{major}.{minor} is too new for a driver of CUDA {newest}"))
        } else if let Some(missing) = self.capabilities.iter().find(|wanted| !capabilities.contains(wanted)) {
            Err(format!("{major}.{minor} cannot compile for sm_{missing}"))
        } else {
            Ok(())
        }
    }
}

impl Component {
    /// The files to try, each once and the likeliest first.
    pub(super) fn candidates(&'static self) -> impl Iterator<Item = PathBuf> {
        let prefixes: Box<dyn Iterator<Item = PathBuf>> = match paths_in(self.setting).into_iter().next() {
            Some(setting) => Box::new(std::iter::once(setting)),
            None => Box::new(prefixes().into_iter().chain(std::iter::once_with(|| PYTHON_PATH.clone()).flatten())),
        };
        let mut seen = BTreeSet::new();
        prefixes.flat_map(|prefix| self.below(prefix)).filter(move |file| seen.insert(file.canonicalize().ok()))
    }

    fn below(&self, prefix: PathBuf) -> Vec<PathBuf> {
        if prefix.is_file() && paths_in(self.setting).contains(&prefix) {
            return vec![prefix];
        }
        let folders = self.folders.iter().flat_map(|folder| expand(&prefix, folder));
        folders.flat_map(|folder| expand(&folder, self.file)).filter(|file| file.is_file()).collect()
    }

    /// Words such as ` in TUNEFLEET_NVCC=/opt`, if the setting has kept the search to one place.
    pub(super) fn place(&self) -> String {
        let place = env::var(self.setting).ok().filter(|place| !place.is_empty());
        place.map(|place| format!(" in {}={place}", self.setting)).unwrap_or_default()
    }
}

/// The folders that may be a toolkit or an environment.
fn prefixes() -> Vec<PathBuf> {
    let mut prefixes: Vec<PathBuf> = PREFIX_VARIABLES.into_iter().flat_map(paths_in).collect();
    prefixes.extend(process::own_environment());
    prefixes.extend(paths_in("PATH").iter().filter_map(|folder| Some(folder.parent()?.to_owned())));
    let usual = ["usr/local/cuda", "usr/local/cuda-*", "opt/cuda", "usr"];
    prefixes.extend(usual.iter().flat_map(|place| expand("/".as_ref(), place)));
    prefixes
}

/// Where nvcc's runtime, and libraries such as cuBLAS, may be.
pub(super) fn library_folders(nvcc: &Path) -> Vec<PathBuf> {
    let folders = LIBRARY_FOLDERS.iter().flat_map(|pattern| expand(nvcc.parent().unwrap_or(nvcc), pattern));
    let holds_runtime = |folder: &PathBuf| !expand(folder, "libcudart.so*").is_empty();
    folders.filter(holds_runtime).filter_map(|folder| folder.canonicalize().ok()).collect()
}

/// The part of NVRTC that it loads by name when it first compiles.
pub(super) fn builtins(library: &Path) -> Vec<PathBuf> {
    expand(library.parent().unwrap_or(library), "libnvrtc-builtins*")
}

/// The setting's folders, then those of the compiler's own release, then a toolkit's. pip's packages each hold only
/// some of the headers, so they must not hide the rest.
pub(super) fn header_folders(compiler: &Path) -> Vec<PathBuf> {
    let own = headers_near(compiler.parent().unwrap_or(compiler));
    let mut toolkits = prefixes().into_iter().map(|prefix| headers_near(&prefix.join("include")));
    let toolkit = toolkits.find(|folders| folders.iter().any(|folder| !own.contains(folder)));
    let rest = toolkit.into_iter().flatten().filter(|folder| !own.contains(folder));
    extra_header_folders().into_iter().chain(own.clone()).chain(rest).collect()
}

/// Those that the operator has named.
pub(super) fn extra_header_folders() -> Vec<PathBuf> {
    paths_in(HEADERS_SETTING)
}

/// The folders of CUDA's headers that belong with `folder`, which is a release's `lib`, `bin` or `include`.
pub(super) fn headers_near(folder: &Path) -> Vec<PathBuf> {
    let folders = HEADER_FOLDERS.iter().flat_map(|pattern| expand(folder, pattern));
    let folders = folders.filter(|folder| headers::landmarks().any(|header| folder.join(header).is_file()));
    folders.filter_map(|folder| folder.canonicalize().ok()).collect()
}

fn paths_in(variable: &str) -> Vec<PathBuf> {
    let value = env::var_os(variable).unwrap_or_default();
    env::split_paths(&value).filter_map(|path| std::path::absolute(path).ok()).collect()
}

/// The existing paths that match `pattern`, whose names may each hold one `*`. Higher versions come first.
pub(super) fn expand(root: &Path, pattern: &str) -> Vec<PathBuf> {
    let below = |folder: &PathBuf, name: &str| {
        let Some((start, end)) = name.split_once('*') else { return vec![folder.join(name)] };
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let matches = |name: &str| name.starts_with(start) && name.ends_with(end);
        let mut paths: Vec<_> =
            entries.filter(|e| e.file_name().to_str().is_some_and(matches)).map(|e| e.path()).collect();
        paths.sort_by(|a, b| b.cmp(a));
        paths
    };
    let step = |folders: Vec<PathBuf>, name| folders.iter().flat_map(|folder| below(folder, name)).collect();
    pattern.split('/').fold(vec![root.to_owned()], step).into_iter().filter(|path| path.exists()).collect()
}

/// Only Python knows where it looks, behind pyenv's shims, `PYTHONPATH` and a user's own packages.
static PYTHON_PATH: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let mut command = process::command("python3", Path::new("/"));
    command.args(["-c", "import sys; print(*sys.path, sep='\\n')"]);
    let Ok(mut child) = Child::spawn(command, &[]) else { return Vec::new() };
    let _ = child.wait(None, PYTHON_LIMIT, &Stop::default());
    child.stdout.head().lines().map(PathBuf::from).filter(|folder| folder.is_absolute()).collect()
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_of_installing_gives_a_library_and_its_own_headers() {
        let packages = "lib/python3.12/site-packages/nvidia";
        for (library, headers) in [
            ("lib64".to_owned(), "include".to_owned()),
            ("lib".to_owned(), "targets/x86_64-linux/include".to_owned()),
            (format!("{packages}/cuda_nvrtc/lib"), format!("{packages}/cuda_runtime/include")),
            (format!("{packages}/cu13/lib"), format!("{packages}/cu13/include")),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let root = folder.path().canonicalize().unwrap();
            let (library, headers) = (root.join(library).join("libnvrtc.so.12"), root.join(headers));
            crate::files::write(&library, b"").unwrap();
            crate::files::write(&headers.join("cuda_fp16.h"), b"").unwrap();
            assert_eq!(headers_near(library.parent().unwrap()).last(), Some(&headers));
            assert_eq!(NVRTC.below(root), [library]);
        }
    }
}
