//! Refuses a campaign whose files are too large together, before any of them is read whole.

use std::collections::HashSet;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::document::Item;
use super::entry::Instance;
use super::error::Read;
use super::store::{self, Store};
use crate::limits;

const SAMPLE_BYTES: u64 = 4096;

/// Copies of one file count once, so only files that are known to differ are counted here. The store has the exact
/// test. A file that cannot be found is left to the task that names it, which has the better message.
pub(super) fn check(instances: &[Instance<'_>], store: &Store) -> Read<()> {
    let length_of = |path: &Path| {
        let length = fs::metadata(path).ok().filter(|file| file.is_file())?.len();
        (length <= limits::FILE_BYTES).then_some(length)
    };
    let (mut seen, mut files) = (HashSet::new(), Vec::new());
    for (written, item) in named(instances, store).filter(|(written, _)| seen.insert(written.clone())) {
        let paths = store.expand(&written, item).into_iter().flatten().map(|path| store.folder.join(path));
        files.extend(paths.filter_map(|path: PathBuf| Some((length_of(&path)?, path, item))));
    }
    if files.iter().map(|(length, ..)| length).sum::<u64>() <= limits::TOTAL_FILE_BYTES {
        return Ok(());
    }
    let (mut distinct, mut total_bytes) = (HashSet::new(), 0);
    for (length, path, item) in files {
        if samples(&path, length).is_some_and(|samples| distinct.insert((length, samples))) {
            total_bytes += length;
        }
        if total_bytes > limits::TOTAL_FILE_BYTES {
            return Err(store.unreadable(&path, &store::too_large_together(), item));
        }
    }
    Ok(())
}

/// Each path of data that the tasks give, with the item that gives it.
fn named<'a>(instances: &[Instance<'a>], store: &Store) -> impl Iterator<Item = (String, Item<'a>)> {
    let mut entries = HashSet::new();
    instances.iter().flat_map(move |task| {
        let table = task.entry.table;
        let list = |key| table.list(key).unwrap_or_default();
        let shared = if entries.insert(task.entry.name) { list("files") } else { Vec::new() };
        let mut paths: Vec<_> = shared.into_iter().filter_map(|item| Some((item.string().ok()?, item))).collect();
        let of_arguments = list("arguments").into_iter().flat_map(|item| [item.get("file"), item.get("expected")]);
        let own: Vec<Item<'a>> = of_arguments.chain([table.get("recording")]).flatten().chain(list("inputs")).collect();
        if !own.is_empty()
            && let Ok(scope) = task.with_scope(Ok)
        {
            paths.extend(own.into_iter().filter_map(|item| Some((scope.path(item, &store.folder).ok()?, item))));
        }
        paths
    })
}

/// A hash of the file's start, middle and end.
fn samples(path: &Path, length: u64) -> Option<blake3::Hash> {
    let (file, mut hasher) = (File::open(path).ok()?, blake3::Hasher::new());
    let mut sample = vec![0; length.min(SAMPLE_BYTES) as usize];
    let last = length - sample.len() as u64;
    for offset in [0, last / 2, last] {
        file.read_exact_at(&mut sample, offset).ok()?;
        hasher.update(&sample);
    }
    Some(hasher.finalize())
}
