//! Commands for the process that holds a state folder's lock, passed as files so that it needs no socket.

use std::fs;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use tunefleet_core::{Command, CommandError, CommandOutcome};
use tunefleet_measurer::Stop;
use uuid::Uuid;

use crate::driver::{SchedulerHandle, ServiceError};
use crate::error::Error;
use crate::journal::{FileJournal, StateFolder, write_atomically};

const POLL: Duration = Duration::from_millis(40);
const REPLY_WAIT: Duration = Duration::from_secs(30);
const REQUEST: &str = "request";
const REPLY: &str = "reply";

/// Sends a command to the process that holds the folder's lock. `None` when that process ended without answering.
pub(crate) fn request(folder: &StateFolder, command: &Command) -> Result<Option<CommandOutcome>, Error> {
    let path = folder.requests().join(Uuid::new_v4().to_string()).with_extension(REQUEST);
    let text = serde_json::to_vec(command).expect("commands have only text keys");
    write_atomically(&path, &text)
        .map_err(|error| Error::Failed(format!("cannot write {}: {error}", path.display())))?;
    let started = Instant::now();
    let answer = loop {
        let is_live = FileJournal::has_writer(folder);
        let reply = take(&path.with_extension(REPLY))
            .and_then(|reply| serde_json::from_slice::<Result<CommandOutcome, CommandError>>(&reply).ok());
        match reply {
            Some(reply) => break reply.map(Some).map_err(Error::from),
            None if !is_live => break Ok(None),
            None if started.elapsed() > REPLY_WAIT => {
                break Err(Error::Failed(format!(
                    "the tunefleet that holds {} does not answer",
                    folder.root().display()
                )));
            }
            None => thread::sleep(POLL),
        }
    };
    drop(fs::remove_file(&path));
    answer
}

/// Answers requests until `stop` is requested.
pub(crate) fn serve(folder: &StateFolder, handle: &SchedulerHandle, stop: &Stop) {
    while !stop.requested() {
        let paths = fs::read_dir(folder.requests()).into_iter().flatten().flatten().map(|entry| entry.path());
        for path in paths.filter(|path| path.extension().is_some_and(|extension| extension == REQUEST)) {
            // Skip a request that is older than its sender would wait. It was meant for an earlier run, and would
            // surprise this one.
            let is_fresh = path
                .metadata()
                .and_then(|file| file.modified())
                .is_ok_and(|at| at.elapsed().unwrap_or_default() < REPLY_WAIT);
            let Some(text) = take(&path).filter(|_| is_fresh) else { continue };
            let reply = match serde_json::from_slice(&text) {
                Ok(Command::Submit(_) | Command::SubmitUnlessTaken(_) | Command::Answer { .. }) | Err(_) => {
                    Err(CommandError::Refused("the running tunefleet does not take this request".to_owned()))
                }
                Ok(command) => match handle.command(command) {
                    Ok(done) => Ok(done),
                    Err(ServiceError::Command(error)) => Err(error),
                    Err(_) => continue,
                },
            };
            let reply = serde_json::to_vec(&reply).expect("replies have only text keys");
            if let Err(error) = write_atomically(&path.with_extension(REPLY), &reply) {
                tracing::warn!(%error, "cannot answer a request");
            }
        }
        thread::sleep(POLL);
    }
}

fn take(path: &Path) -> Option<Vec<u8>> {
    fs::read(path).ok().filter(|_| fs::remove_file(path).is_ok())
}
