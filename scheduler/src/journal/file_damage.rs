//! Reads every journal of a state folder, sets the damaged ones aside, and cuts them back to their sound parts.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use tunefleet_core::DamagedCampaign;

use super::folder::write_atomically;
use super::lines::{self, Contents};
use super::{JournalError, StateFolder};

/// A folder's journals, by their campaigns' names.
#[derive(Default)]
pub(super) struct Survey {
    pub(super) sound: BTreeMap<String, (PathBuf, Contents)>,
    pub(super) damaged: BTreeMap<String, (PathBuf, DamagedCampaign)>,
}

impl Survey {
    pub(super) fn of(folder: &StateFolder) -> Result<Self, JournalError> {
        let read =
            |path: PathBuf| lines::read(&path).map(|contents| (name_of(folder, &path, &contents), path, contents));
        let mut journals = folder.journals()?.into_iter().map(read).collect::<Result<Vec<_>, _>>()?;
        // Of two files that hold one campaign, the one under the usual name counts.
        journals.sort_by_cached_key(|(name, path, _)| folder.journal(name) != *path);
        let mut survey = Self::default();
        for (name, path, mut contents) in journals {
            let holds_nothing = contents.replay.campaign.is_none();
            let (name, damaged) = match contents.damage.take() {
                None if holds_nothing => continue,
                _ if survey.sound.contains_key(&name) || survey.damaged.contains_key(&name) => {
                    let error = format!("{}: another file also holds campaign `{name}`", path.display());
                    (file_name(&path), super::damaged_campaign(&file_name(&path), error, None))
                }
                Some(error) => (name.clone(), contents.replay.damaged(&name, error)),
                None => {
                    survey.sound.insert(name, (path, contents));
                    continue;
                }
            };
            survey.damaged.insert(name, (path, damaged));
        }
        Ok(survey)
    }
}

/// The definition's name has a checksum, and the header's is borne out by the file's. With neither, the file's name
/// stands for the campaign's.
fn name_of(folder: &StateFolder, path: &Path, contents: &Contents) -> String {
    let stated = contents.stated_name.as_deref().filter(|name| folder.journal(name) == path);
    contents.replay.name().or(stated).map_or_else(|| file_name(path), str::to_owned)
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// A name beside the journal that no file has, and that is not read as a journal.
fn place_to_save(path: &Path) -> PathBuf {
    let mut places = (1_u64..).map(|number| path.with_extension(format!("damaged-{number}")));
    places.find(|place| fs::symlink_metadata(place).is_err()).expect("a folder has fewer files than there are numbers")
}

/// Moves a damaged journal out of the way whole, and gives its new path.
pub(super) fn move_away(path: &Path) -> io::Result<PathBuf> {
    let saved = place_to_save(path);
    fs::rename(path, &saved).map(|()| saved)
}

/// Leaves only the campaign's sound records at `path`, and gives the path at which the whole file is saved.
pub(super) fn cut_off(path: &Path, campaign: &str, contents: &Contents) -> io::Result<PathBuf> {
    if contents.sound.is_empty() || contents.replay.name() != Some(campaign) {
        return move_away(path);
    }
    let (mut file, mut kept) = (File::open(path)?, lines::header_line(campaign).into_bytes());
    file.seek(SeekFrom::Start(contents.sound.start))?;
    file.take(contents.sound.end - contents.sound.start).read_to_end(&mut kept)?;
    let saved = place_to_save(path);
    fs::copy(path, &saved)?;
    File::open(&saved)?.sync_data()?;
    write_atomically(path, &kept).map(|()| saved)
}
