//! Standard output holds results, and standard error everything else.

use std::io::{self, Write};

use serde::Serialize;
use tunefleet_common::text::is_unprintable;

use crate::error::Error;

#[derive(Clone, Copy, Debug, clap::Args)]
pub(super) struct Format {
    /// Print one JSON document
    #[arg(long, env = "TUNEFLEET_JSON", value_parser = super::switch())]
    pub(super) json: bool,
}

impl Format {
    pub(super) fn print<T: Serialize>(self, result: &T, for_people: impl FnOnce(&T) -> String) -> Result<(), Error> {
        if self.json { print_json(result) } else { print(&(plain(&for_people(result)) + "\n")).map(drop) }
    }
}

pub(super) fn print_json(result: &impl Serialize) -> Result<(), Error> {
    print_json_text(&(serde_json::to_string_pretty(result).expect("results have only text keys") + "\n")).map(drop)
}

/// As [`print()`], for JSON. Its strings may hold unprintable characters above the space as they are, so those are escaped.
pub(super) fn print_json_text(json: &str) -> Result<bool, Error> {
    let mut text = String::with_capacity(json.len());
    for c in json.chars() {
        if c > ' ' && is_unprintable(c) { text += &format!("\\u{:04x}", u32::from(c)) } else { text.push(c) }
    }
    print(&text)
}

/// False when the reader has gone, as `head` does, which is no error.
pub(super) fn print(text: &str) -> Result<bool, Error> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Error::Failed(format!("cannot write the output: {error}"))),
    }
}

/// A line on standard error. If that cannot be written, there is nowhere to say so.
pub(super) fn note(text: &str) {
    drop(writeln!(io::stderr(), "{}", plain(text)));
}

/// A name or a path as one word of a command that the user may copy into a shell.
pub(super) fn shell_word(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// Keeps a kernel's or a user's text from steering the terminal.
pub(super) fn plain(text: &str) -> String {
    console::strip_ansi_codes(text).replace(|c: char| is_unprintable(c) && c != '\n' && c != '\t', " ")
}
