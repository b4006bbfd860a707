//! `tunefleet pick`.

use std::io::{self, BufRead, IsTerminal, Read};
use std::path::PathBuf;

use serde_json::json;
use tunefleet_common::dispatch::{DispatchFile, FamilyTable, Picker, SizeType, c_header, json_line};
use tunefleet_common::text;
use tunefleet_common::value::Values;
use tunefleet_core::view::format::{count, settings};

use super::output::{note, print, print_json_text};
use crate::error::Error;

const MAX_LINE_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Language {
    /// A header for C99, C++ and CUDA
    C,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tunefleet pick dispatch.json --family gemm M=65 N=4096\n  \
                        echo '{\"M\": 65, \"N\": 4096}' | tunefleet pick dispatch.json --family gemm\n  \
                        tunefleet pick dispatch.json --emit c > dispatch.h")]
pub(super) struct Pick {
    /// A file from `export --format dispatch`
    file: PathBuf,
    /// The shape. With no sizes, each line of standard input is a shape as JSON, and gets one line in answer
    #[arg(value_name = "SIZE=VALUE", conflicts_with = "emit")]
    sizes: Vec<String>,
    /// May be left out where the file has one family
    #[arg(long, env = "TUNEFLEET_FAMILY", value_name = "NAME")]
    family: Option<String>,
    /// Print source code that gives the same answers, instead of an answer
    #[arg(long, env = "TUNEFLEET_EMIT", value_name = "LANGUAGE")]
    emit: Option<Language>,
}

impl Pick {
    pub(super) fn run(self) -> Result<(), Error> {
        let mut file = DispatchFile::read(&self.file).map_err(Error::BadInput)?;
        let in_file = |problem: String| Error::BadInput(format!("{}: {problem}", self.file.display()));
        if let Some(Language::C) = self.emit {
            if let Some(only) = &self.family {
                file.family(Some(only)).map_err(in_file)?;
                file.families.retain(|name, _| name == only);
            }
            return print(&c_header(&file).map_err(in_file)?).map(drop);
        }
        let (name, table) = file.family(self.family.as_deref()).map_err(in_file)?;
        let family = Family { name, table, picker: Picker::new(table).map_err(in_file)? };
        if self.sizes.is_empty() {
            return family.answer_lines();
        }
        print_json_text(&family.answer(&family.read_words(&self.sizes)?)?).map(drop)
    }
}

struct Family<'a> {
    name: &'a str,
    table: &'a FamilyTable,
    picker: Picker<'a>,
}

impl Family<'_> {
    fn read_words(&self, words: &[String]) -> Result<Values, Error> {
        let mut sizes = Values::new();
        for word in words {
            let Some((name, value)) = word.split_once('=') else {
                return Err(Error::BadInput(format!("`{word}` is not a size; write each as NAME=VALUE, such as M=65")));
            };
            let kind = self.table.sizes.get(name).copied().unwrap_or(SizeType::Mixed);
            if sizes.insert(name.to_owned(), kind.read(value)).is_some() {
                return Err(Error::BadInput(format!("the size `{name}` is given twice")));
            }
        }
        Ok(sizes)
    }

    fn answer(&self, sizes: &Values) -> Result<String, Error> {
        match self.picker.pick(sizes).map_err(Error::BadInput)? {
            Some(place) => Ok(json_line(&json!({ "config": self.table.configs[place].values })) + "\n"),
            None => Err(Error::Failed(format!(
                "no configuration of `{}` is valid for {}; tune this shape, or give the task a `default` that suits any",
                self.name,
                settings(sizes)
            ))),
        }
    }

    fn answer_line(&self, line: &[u8]) -> Result<String, Error> {
        let sizes = text::decode(line).map_err(|error| error.to_string());
        let sizes = sizes.and_then(|text| serde_json::from_str(&text).map_err(|error| error.to_string()));
        let advise = |problem| Error::BadInput(format!("expected sizes as JSON, such as {{\"M\": 65}}: {problem}"));
        self.answer(&sizes.map_err(advise)?)
    }

    /// A line that has no answer gets an error as its line, so that answers stay in step with questions.
    fn answer_lines(&self) -> Result<(), Error> {
        let mut stdin = io::stdin().lock();
        if stdin.is_terminal() {
            note("Type sizes as JSON, one shape a line, such as {\"M\": 65}. Ctrl-D ends.");
        }
        let (mut line, mut first_error, mut errors) = (Vec::new(), None, 0);
        for number in 1_u64.. {
            line.clear();
            let read = stdin.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line);
            match read.map_err(|error| Error::Failed(format!("cannot read standard input: {error}")))? as u64 {
                0 => break,
                MAX_LINE_BYTES => return Err(Error::BadInput(format!("line {number} is over the limit of 1 MiB"))),
                _ if line.trim_ascii().is_empty() => continue,
                _ => {}
            }
            let answer = self.answer_line(line.trim_ascii()).unwrap_or_else(|error| {
                let answer = json_line(&json!({ "config": null, "error": error.to_string() })) + "\n";
                first_error.get_or_insert((number, error));
                errors += 1;
                answer
            });
            if !print_json_text(&answer)? {
                break;
            }
        }
        let Some((number, error)) = first_error else { return Ok(()) };
        let message = format!("{} had no answer. The first is line {number}: {error}", count(errors, "line"));
        Err(if matches!(error, Error::BadInput(_)) { Error::BadInput(message) } else { Error::Failed(message) })
    }
}
