//! Problems in a campaign file, and how they are shown.

use std::ops::Range;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

/// Why a campaign file was refused. It displays as the whole message: the cause, the place, the line and the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct CampaignError(pub(super) String);

/// An error or a warning about one place in a campaign file.
#[derive(Clone, Debug)]
pub(super) struct Problem {
    message: String,
    help: Option<String>,
    note: Option<String>,
    /// The byte range to point at, in the file's text.
    span: Range<usize>,
}

pub(super) type Read<T> = Result<T, Problem>;

impl Problem {
    pub(super) fn new(message: impl Into<String>, span: Range<usize>) -> Self {
        Self { message: message.into(), help: None, note: None, span }
    }

    pub(super) fn with_help(self, help: impl Into<String>) -> Self {
        self.with_advice(Some(help.into()))
    }

    pub(super) fn with_advice(self, help: Option<String>) -> Self {
        Self { help, ..self }
    }

    pub(super) fn with_note(self, note: String) -> Self {
        Self { note: Some(note), ..self }
    }

    pub(super) fn start(&self) -> usize {
        self.span.start
    }

    pub(super) fn render(&self, path: &Path, text: &str) -> CampaignError {
        let boundary = |at: usize| (0..=at.min(text.len())).rev().find(|&at| text.is_char_boundary(at)).unwrap_or(0);
        let start = boundary(self.span.start);
        let line_end = text[start..].find(['\r', '\n']).map_or(text.len(), |length| start + length);
        let marked = AnnotationKind::Primary.span(start..boundary(self.span.end).clamp(start, line_end));
        let snippet = Snippet::source(text).path(path.to_string_lossy()).annotation(marked);
        let help = self.help.as_deref().map(|help| Level::HELP.message(printable(help)));
        let note = self.note.as_deref().map(|note| Level::NOTE.message(printable(note)));
        let title = Level::ERROR.no_name().primary_title(printable(&self.message));
        let report = title.element(snippet).elements(note).elements(help);
        CampaignError(Renderer::plain().render(&[report]))
    }

    /// The short form, for a warning. `line_starts` holds the offset of each line.
    pub(super) fn one_line(&self, path: &Path, line_starts: &[usize]) -> String {
        let line = line_starts.partition_point(|&start| start <= self.span.start);
        let help = self.help.as_ref().map(|help| format!("; {help}")).unwrap_or_default();
        printable(&format!("{}:{line}: {}{help}", path.display(), self.message))
    }
}

/// Escapes control characters and limits the length, since messages quote the file and go to a terminal.
fn printable(text: &str) -> String {
    const MAX_CHARS: usize = 1000;
    crate::text::escaped(&text.chars().take(MAX_CHARS).collect::<String>(), &[])
}
