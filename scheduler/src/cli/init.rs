//! `tunefleet init`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::output::{note, shell_word};
use crate::error::Error;

const CAMPAIGN: &str = "campaign.toml";
const SETTINGS: &str = include_str!("../../starters/settings.toml");

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tunefleet init\n  tunefleet init cuda my-kernel\n  tunefleet init command")]
pub(super) struct Init {
    /// What to tune
    #[arg(value_enum, default_value = "c")]
    kind: StarterKind,
    /// Where to write the files; it is made if need be
    #[arg(default_value = ".")]
    folder: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum StarterKind {
    /// A C or C++ kernel, on the CPU
    #[value(alias = "kernel")]
    C,
    /// A CUDA kernel
    Cuda,
    /// Any program that prints a time
    Command,
}

impl StarterKind {
    /// Each file's name and content.
    fn files(self) -> [(&'static str, String); 2] {
        let (task, name, code) = match self {
            Self::C => (include_str!("../../starters/c.toml"), "kernel.c", include_str!("../../starters/kernel.c")),
            Self::Cuda => {
                (include_str!("../../starters/cuda.toml"), "kernel.cu", include_str!("../../starters/kernel.cu"))
            }
            Self::Command => {
                (include_str!("../../starters/command.toml"), "bench.py", include_str!("../../starters/bench.py"))
            }
        };
        [(CAMPAIGN, format!("{SETTINGS}\n{task}")), (name, code.to_owned())]
    }
}

impl Init {
    pub(super) fn run(self) -> Result<(), Error> {
        let folder = self.folder.strip_prefix(".").unwrap_or(&self.folder);
        let files = self.kind.files().map(|(name, content)| (folder.join(name), content));
        // A dangling link counts too.
        if let Some((taken, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
            return Err(Error::BadInput(format!(
                "{} already exists, so nothing was written; name another folder, as in `tunefleet init c starter`",
                taken.display()
            )));
        }
        let failed = |path: &Path, error: io::Error| Error::Failed(format!("cannot write {}: {error}", path.display()));
        fs::create_dir_all(folder).map_err(|error| failed(folder, error))?;
        for (path, content) in &files {
            let written = File::create_new(path).and_then(|mut file| file.write_all(content.as_bytes()));
            written.map_err(|error| failed(path, error))?;
        }
        let [campaign, code] = files.map(|(path, _)| path.display().to_string());
        let word = shell_word(&campaign);
        note(&format!("Wrote {campaign} and {code}. Next:\n  tunefleet check {word}\n  tunefleet tune {word}"));
        Ok(())
    }
}
