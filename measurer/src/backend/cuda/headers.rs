//! Which headers are NVIDIA's, and whose fault it is when one is missing.

use std::path::PathBuf;

use crate::halt::Halt;

/// How the names of the headers in each of the toolkit's packages start, and a header that shows that it is installed.
const PACKAGES: [(&[&str], &str); 3] = [
    (&["cuda/", "cub/", "thrust/", "nv/"], "cuda/std/cstdint"),
    (&["crt/"], "crt/mma.h"),
    (&["cuda_", "mma.h", "cooperative_groups", "math_constants.h", "vector_types.h"], "cuda_fp16.h"),
];
/// How the headers of libraries that are installed one by one start, and the PyPI package of each for CUDA 13.
const LIBRARIES: [(&str, &str); 7] = [
    ("cublas", "nvidia-cublas"),
    ("cudnn", "nvidia-cudnn-cu13"),
    ("cufft", "nvidia-cufft"),
    ("curand", "nvidia-curand"),
    ("cusolver", "nvidia-cusolver"),
    ("cusparse", "nvidia-cusparse"),
    ("cuda_profiler_api", "nvidia-cuda-profiler-api"),
];
/// Template libraries that users often keep in their own tree.
const VENDORED: [&str; 4] = ["cub/", "thrust/", "cute/", "cutlass/"];

/// The headers that show that a folder holds some of the toolkit's.
pub(super) fn landmarks() -> impl Iterator<Item = &'static str> {
    PACKAGES.into_iter().map(|(_, landmark)| landmark)
}

/// Whether a header is a library's, which a task's macros can only break. `is_tasks` says that it travels with the task.
pub(super) fn is_librarys(header: &str, is_tasks: bool) -> bool {
    let starts = PACKAGES.iter().flat_map(|(starts, _)| *starts).chain(LIBRARIES.iter().map(|(start, _)| start));
    VENDORED.iter().any(|start| header.starts_with(start))
        || (!is_tasks && starts.chain(&["cuda"]).any(|start| header.starts_with(start)))
}

/// The header that NVRTC, GCC or Clang says that it cannot find.
pub(super) fn missing_in(error: &str) -> Option<&str> {
    let nvrtc = || error.split_once("open source file \"")?.1.split('"').next();
    let gcc = || Some(error.split_once("fatal error: ")?.1.split_once(": No such file")?.0);
    let clang = || Some(error.split_once("fatal error: '")?.1.split_once("' file not found")?.0);
    nvrtc().or_else(gcc).or_else(clang)
}

/// What to run to get a library, by the start of its header's or its own name.
pub(super) fn advice_on_library(name: &str) -> Option<String> {
    let (_, package) = LIBRARIES.iter().find(|(start, _)| name.starts_with(start))?;
    Some(format!("install it with the CUDA toolkit, or beside the compiler (for CUDA 13, `pip install {package}`)"))
}

/// What to run to get the toolkit's own headers.
pub(super) fn advice_on_toolkit(major: u32) -> String {
    let packages = match major {
        12 => "nvidia-cuda-runtime-cu12 nvidia-cuda-cccl-cu12 nvidia-cuda-nvcc-cu12",
        _ => "nvidia-cuda-runtime nvidia-cuda-cccl nvidia-cuda-crt",
    };
    format!(
        "run `pip install {packages}` beside the compiler, or set TUNEFLEET_CUDA_INCLUDE to a toolkit's include folder"
    )
}

/// Turns a compile error into `Unfit` if this machine lacks one of NVIDIA's headers. If the rest of that header's
/// package is in `folders`, its name is misspelt, and the error stays the configuration's.
pub(super) fn blame(halt: Halt, folders: &[PathBuf], major: u32) -> Halt {
    let Halt::Failed(failure) = &halt else { return halt };
    let Some(header) = missing_in(&failure.error) else { return halt };
    let package = PACKAGES.iter().find(|(starts, _)| starts.iter().any(|start| header.starts_with(start)));
    let lacks_package =
        package.is_some_and(|(_, landmark)| !folders.iter().any(|folder| folder.join(landmark).exists()));
    match advice_on_library(header).or_else(|| lacks_package.then(|| advice_on_toolkit(major))) {
        Some(advice) => Halt::Unfit(format!("the header {header} is missing; {advice}")),
        None => halt,
    }
}
