//! The format of a journal file: a header line, then one line for each commit.
//!
//! A commit's line is eight hexadecimal digits, a space and a JSON array of facts. The digits are the CRC-32 of
//! all the arrays so far, so a line that was changed, repeated or removed shows.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use tunefleet_core::fact::Fact;
use tunefleet_core::state::Campaigns;

use super::{FORMAT_VERSION, JournalError, record};

#[derive(Serialize, Deserialize)]
struct Header {
    tunefleet_journal: u32,
    #[serde(default)]
    campaign: String,
}

fn header_line(campaign: &str) -> String {
    let header = Header { tunefleet_journal: FORMAT_VERSION, campaign: campaign.to_owned() };
    serde_json::to_string(&header).expect("a header has only text keys") + "\n"
}

/// Raises the version in an older journal's header, which must happen before anything is appended to it. An older
/// release then refuses the file, where it would skip the fields that it does not know. Only that digit changes.
pub(super) fn upgrade_header(file: &File) -> io::Result<()> {
    let mut line = String::new();
    BufReader::new(file).read_line(&mut line)?;
    let header: Header = serde_json::from_str(&line)?;
    if header.tunefleet_journal < FORMAT_VERSION {
        let upgraded = format!("{:1$}\n", header_line(&header.campaign).trim_end(), line.chars().count() - 1);
        if upgraded.len() != line.len() {
            return Err(io::Error::other("its first line was edited, and has no room for a new version"));
        }
        file.write_all_at(upgraded.as_bytes(), 0)?;
        file.sync_data()?;
    }
    Ok(())
}

/// Where the valid part of a journal file ends, and the running checksum there.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ValidEnd {
    pub(super) bytes: u64,
    checksum: u32,
}

impl ValidEnd {
    /// The bytes that append these facts, and the end after them.
    pub(super) fn append(self, campaign: &str, facts: &[Fact]) -> (Vec<u8>, Self) {
        let mut text = if self.bytes == 0 { header_line(campaign) } else { String::new() };
        let array = record::encode(facts);
        let checksum = self.checksum_after(array.as_bytes());
        text += &format!("{checksum:08x} {array}\n");
        let end = Self { bytes: self.bytes + text.len() as u64, checksum };
        (text.into_bytes(), end)
    }

    fn checksum_after(self, array: &[u8]) -> u32 {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.checksum);
        hasher.update(array);
        hasher.finalize()
    }

    /// The array of a whole line whose checksum follows from here, and the end after it.
    fn check(self, line: &[u8]) -> Option<(&[u8], Self)> {
        let (digits, array) = line.strip_suffix(b"\n")?.split_at_checked(9)?;
        let checksum = self.checksum_after(array);
        (digits == format!("{checksum:08x} ").as_bytes())
            .then_some((array, Self { bytes: self.bytes + line.len() as u64, checksum }))
    }
}

/// Applies a journal's facts, and returns its campaign's name and its valid end. An invalid last line is a write that
/// was cut short, or is still going on, and is left out. `None` where not even the first commit is whole.
pub(super) fn read(path: &Path, campaigns: &mut Campaigns) -> Result<Option<(String, ValidEnd)>, JournalError> {
    let unreadable = |error| JournalError::io("read", path, &error);
    let damaged = |line: usize, why: &str| {
        JournalError::Broken(format!(
            "{}:{line}: the journal is damaged: {why}. It was left as it is. Restore it from a back-up, cut it off \
             before this line to keep the earlier trials, or move it away to start the campaign again",
            path.display()
        ))
    };
    let mut reader = match File::open(path) {
        // Its campaign was deleted since the folder was listed.
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => BufReader::new(opened.map_err(unreadable)?),
    };
    let mut line = Vec::new();
    reader.read_until(b'\n', &mut line).map_err(unreadable)?;
    if !line.ends_with(b"\n") {
        return Ok(None);
    }
    let header: Header = serde_json::from_slice(&line).map_err(|_| damaged(1, "it has no header"))?;
    if header.tunefleet_journal > FORMAT_VERSION {
        return Err(JournalError::newer(path.display(), header.tunefleet_journal));
    }
    if campaigns.0.contains_key(&header.campaign) {
        return Err(damaged(1, &format!("another file also holds campaign `{}`", header.campaign)));
    }
    let mut end = ValidEnd { bytes: line.len() as u64, checksum: 0 };
    for number in 2.. {
        line.clear();
        reader.read_until(b'\n', &mut line).map_err(unreadable)?;
        let Some((array, next)) = end.check(&line) else {
            if line.ends_with(b"\n") && !reader.fill_buf().map_err(unreadable)?.is_empty() {
                return Err(damaged(number, "its checksum is wrong"));
            }
            break;
        };
        record::apply(array, &header.campaign, campaigns).map_err(|why| damaged(number, &why))?;
        end = next;
    }
    Ok(campaigns.0.contains_key(&header.campaign).then_some((header.campaign, end)))
}
