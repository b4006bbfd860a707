//! Who holds a device's lock file, as far as Linux tells.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Such as `process 812 (tunefleet, a child of python3 790)`. A process in another container cannot be seen.
pub(super) fn describe(lock: &Path) -> Option<String> {
    let table = fs::read_to_string("/proc/locks").unwrap_or_default();
    let mut holders = fs::metadata(lock).map(|file| in_table(&table, file.ino())).unwrap_or_default();
    holders.remove(&std::process::id());
    let holders: Vec<String> = holders.into_iter().map(process).collect();
    (!holders.is_empty()).then(|| holders.join(" and "))
}

/// Reads lines such as `2: FLOCK ADVISORY WRITE 812 fe:00:1234 0 EOF`. Only the inode is compared, since an overlay
/// file system reports another device number than this table has.
fn in_table(table: &str, inode: u64) -> BTreeSet<u32> {
    let ending = format!(":{inode}");
    let holder = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, "FLOCK", _, _, id, file, ..] if file.ends_with(&ending) => id.parse().ok().filter(|&id| id != 0),
        _ => None,
    };
    table.lines().filter_map(holder).collect()
}

/// Names no arguments, since they may hold a broker's password.
fn process(id: u32) -> String {
    let Some(mut details) = status_field(id, "Name:") else { return format!("process {id}") };
    let parent = status_field(id, "PPid:").and_then(|parent| parent.parse().ok());
    if let Some((parent, name)) = parent.and_then(|parent| Some((parent, status_field(parent, "Name:")?))) {
        details += &format!(", a child of {name} {parent}");
    }
    if status_field(id, "State:").is_some_and(|state| state.starts_with(['T', 't'])) {
        details += ", suspended";
    }
    format!("process {id} ({details})")
}

fn status_field(id: u32, label: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix(label)?.trim().to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_visible_holders_of_that_file_count() {
        let table = "1: FLOCK  ADVISORY  READ 7 fe:00:12 0 EOF\n1: -> FLOCK  ADVISORY  WRITE 8 fe:00:12 0 EOF\n\
                     2: FLOCK  ADVISORY  READ 0 fe:00:12 0 EOF\n3: FLOCK  ADVISORY  WRITE 9 fe:00:112 0 EOF\n\
                     4: POSIX  ADVISORY  WRITE 10 fe:00:12 0 EOF\ncut";
        assert_eq!(in_table(table, 12), BTreeSet::from([7]));
    }
}
