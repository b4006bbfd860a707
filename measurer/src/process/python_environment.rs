//! The virtual or conda environment that pip installed this program in, which nobody may have activated.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The root of the environment that holds this program, even if it was started through a link, as pipx's are.
pub(crate) fn own_environment() -> Option<PathBuf> {
    environment_of(&env::current_exe().ok()?)
}

/// The `PATH` that children get. It is ours, except that `venv/bin/tunefleet` puts `venv/bin` first where it is
/// missing, so that a task's `python3` is that environment's. A link from elsewhere leaves the choice to the user.
pub fn child_search_path() -> Option<OsString> {
    let called_as = PathBuf::from(env::args_os().next().unwrap_or_default());
    env::var_os("PATH").map(|path| with_environment_of(&called_as, &path).unwrap_or(path))
}

/// None if `path` should stay as it is.
fn with_environment_of(program: &Path, path: &OsString) -> Option<OsString> {
    let programs = environment_of(program)?.join("bin");
    let is_listed = env::split_paths(path).any(|folder| folder.canonicalize().is_ok_and(|folder| folder == programs));
    if is_listed { None } else { env::join_paths([programs].into_iter().chain(env::split_paths(path))).ok() }
}

fn environment_of(program: &Path) -> Option<PathBuf> {
    // A bare name was found on the PATH. Its parent is empty, which fails here.
    let programs = program.parent()?.canonicalize().ok()?;
    let root = programs.parent().filter(|_| programs.ends_with("bin"))?;
    ["pyvenv.cfg", "conda-meta"].iter().any(|mark| root.join(mark).exists()).then(|| root.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_environment_that_the_path_lacks_is_put_first() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for file in ["venv/pyvenv.cfg", "venv/bin/tunefleet", "conda/conda-meta/history", "conda/bin/tunefleet"] {
            crate::files::write(&root.join(file), b"").unwrap();
        }
        std::fs::create_dir(root.join("bin")).unwrap();
        std::os::unix::fs::symlink(root.join("venv/bin/tunefleet"), root.join("bin/tunefleet")).unwrap();
        let changed = |program: &str, path: &str| with_environment_of(&root.join(program), &path.into());

        for name in ["venv", "conda"] {
            let (program, programs) = (format!("{name}/bin/tunefleet"), format!("{}/{name}/bin", root.display()));
            assert_eq!(changed(&program, "/usr/bin"), Some(format!("{programs}:/usr/bin").into()));
            assert_eq!(changed(&program, &format!("/usr/bin:{programs}/")), None);
        }
        assert_eq!(changed("bin/tunefleet", "/usr/bin"), None);
        assert_eq!(environment_of("tunefleet".as_ref()), None);
    }
}
