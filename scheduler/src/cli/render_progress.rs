//! `tunefleet render-progress`, by which the Python package shows the same progress as `tune`.
//!
//! It answers each line of standard input with one line, both JSON, and ends when that input does. Python does the
//! writing, since its standard error may be a notebook, and since it must make room for its own log.

use std::io;

use serde::{Deserialize, Serialize};
use tunefleet_core::view::Status;
use tunefleet_core::view::format::count;

use super::output::{plain, print};
use super::progress::{Changes, frame};
use super::tables;
use crate::error::Error;

#[derive(Deserialize)]
struct Request {
    status: Status,
    /// Rows and columns. Without a terminal there is no live table.
    terminal: Option<(u16, u16)>,
    /// Why the campaign ended, once it has.
    why: Option<String>,
}

#[derive(Default, Serialize)]
struct Reply {
    /// Text that stays on the screen.
    notes: Vec<String>,
    /// The lines that replace the live table.
    table: Vec<String>,
}

pub(super) fn run() -> Result<(), Error> {
    let mut changes = Changes::new();
    for (index, line) in io::stdin().lines().enumerate() {
        let line = line.map_err(|error| Error::BadInput(format!("cannot read standard input: {error}")))?;
        let Request { status, terminal, why } = serde_json::from_str(&line)
            .map_err(|error| Error::BadInput(format!("line {} of standard input: {error}", index + 1)))?;
        let mut reply = Reply::default();
        if index == 0 && !status.state.has_ended() {
            reply.notes.push(format!("Tuning `{}`: {}.", status.campaign, count(status.tasks.len() as u64, "task")));
        }
        if let Some(why) = why {
            let width = terminal.map_or(usize::MAX, |(_, columns)| usize::from(columns));
            reply.notes.push(tables::summary_within(&status, &why, width));
        } else {
            reply.notes.extend(changes.notes(&status, terminal.is_some()));
            reply.table = terminal.map(|size| frame(&status, size)).unwrap_or_default();
        }
        reply.notes.iter_mut().for_each(|note| *note = plain(note));
        if !print(&(serde_json::to_string(&reply).expect("a reply is only text") + "\n"))? {
            break;
        }
    }
    Ok(())
}
