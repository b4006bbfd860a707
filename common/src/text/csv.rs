//! CSV as spreadsheets save it: with any usual separator, titles above the header, and empty rows.

use csv::{Reader, ReaderBuilder, StringRecord};

const DELIMITERS: [u8; 3] = [b',', b';', b'\t'];
/// How many rows may be a title or the header.
const MAX_LEADING_ROWS: usize = 20;

/// A row in which some cell is filled.
#[derive(Clone, Debug)]
pub struct Row {
    /// The line on which it starts, from 1.
    pub line: usize,
    record: StringRecord,
}

impl Row {
    /// The cell without the spaces around it. One past the row's end is empty.
    pub fn cell(&self, column: usize) -> &str {
        let cell = self.record.get(column).unwrap_or_default().trim();
        // The reader takes a quote that follows a space for part of the cell.
        cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).map_or(cell, str::trim)
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.width()).map(|column| self.cell(column))
    }

    /// The number of its cells, empty ones too.
    pub fn width(&self) -> usize {
        self.record.len()
    }

    /// The number of its cells, up to the last that is filled.
    pub fn filled_width(&self) -> usize {
        (0..self.width()).rfind(|&column| !self.cell(column).is_empty()).map_or(0, |column| column + 1)
    }

    /// Whether it repeats the header, as an appended run does, or is a Markdown fence that came with a paste.
    pub fn is_filler(&self, header: &Self) -> bool {
        self.cell(0).starts_with("```") || (0..header.width()).all(|column| self.cell(column) == header.cell(column))
    }
}

/// Whether a cell is what a spreadsheet calls a row that sums up the others.
pub fn is_summary_label(cell: &str) -> bool {
    const LABELS: [&str; 5] = ["total", "totals", "grand total", "subtotal", "average"];
    LABELS.iter().any(|label| cell.trim_end_matches(':').eq_ignore_ascii_case(label))
}

pub struct Rows<'a> {
    text: &'a [u8],
    reader: Reader<&'a [u8]>,
    delimiter: u8,
    line_end: u8,
    /// The offset and the line of the latest row.
    place: (usize, usize),
}

impl<'a> Rows<'a> {
    fn new(text: &'a str, delimiter: u8) -> Self {
        let reader =
            ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
        let line_end = if text.contains('\n') { b'\n' } else { b'\r' };
        Self { text: text.as_bytes(), reader, delimiter, line_end, place: (0, 1) }
    }

    /// Finds the header, and gives it with the rows below it. `score` rates a row as a header, given the row below it.
    /// The first of the best, under any separator, is taken.
    pub fn below_header<S: Ord>(text: &'a str, score: impl Fn(&Row, Option<&Row>) -> Option<S>) -> Option<(Row, Self)> {
        let mut best: Option<(S, u8, usize)> = None;
        for delimiter in DELIMITERS {
            let leading: Vec<Row> = Self::new(text, delimiter).take(MAX_LEADING_ROWS + 1).collect();
            for (index, row) in leading.iter().enumerate().take(MAX_LEADING_ROWS) {
                let better =
                    score(row, leading.get(index + 1)).filter(|new| best.as_ref().is_none_or(|best| *new > best.0));
                best = better.map(|score| (score, delimiter, index)).or(best);
            }
        }
        let (_, delimiter, index) = best?;
        let mut rows = Self::new(text, delimiter);
        Some((rows.nth(index)?, rows))
    }

    pub(crate) fn delimiter(&self) -> u8 {
        self.delimiter
    }

    /// The reader's own line numbers leave out the empty lines just before a row.
    fn line_at(&mut self, offset: usize) -> usize {
        let start = offset + self.text[offset..].iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
        let (earlier, line) = self.place;
        self.place = (start, line + self.text[earlier..start].iter().filter(|&&byte| byte == self.line_end).count());
        self.place.1
    }
}

impl Iterator for Rows<'_> {
    type Item = Row;

    fn next(&mut self) -> Option<Row> {
        loop {
            let (offset, mut record) = (self.reader.position().byte() as usize, StringRecord::with_capacity(64, 8));
            // A flexible reader of text in memory has no way to fail.
            if !self.reader.read_record(&mut record).unwrap_or(false) {
                return None;
            }
            let row = Row { line: self.line_at(offset), record };
            if row.cells().any(|cell| !cell.is_empty()) {
                return Some(row);
            }
        }
    }
}
