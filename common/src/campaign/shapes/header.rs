//! Finds a trace's header, and what each of its columns is for.

use std::collections::BTreeSet;

use super::number::{self, Reading};
use super::{TraceError, is_weight_name};
use crate::spec::is_identifier;
use crate::text::csv::{Row, Rows};
use crate::{limits, suggest};

const CHOOSE_COLUMNS: &str = r#"name the sizes' columns: `shapes = { file = "...", columns = ["M", "N"] }`"#;

/// What the campaign file says about a trace's columns.
pub(super) struct Wanted<'a> {
    /// The names that the task uses.
    pub(super) used: &'a BTreeSet<String>,
    pub(super) columns: Option<Vec<&'a str>>,
    pub(super) weight: Option<&'a str>,
}

pub(super) struct Header {
    pub(super) row: Row,
    /// Each size's column and name.
    pub(super) sizes: Vec<(usize, String)>,
    pub(super) weight: Option<usize>,
}

/// Whether a heading is this name, but for case, and spaces or dashes in place of `_`.
fn spells(heading: &str, name: &str) -> bool {
    let fold = |c: char| if c == ' ' || c == '-' { '_' } else { c.to_ascii_lowercase() };
    heading.chars().map(fold).eq(name.chars().map(fold))
}

impl Wanted<'_> {
    pub(super) fn find<'t>(&self, text: &'t str) -> Option<(Row, Rows<'t>)> {
        let is_number = |cell: &str| number::read(cell) != Reading::NoNumber;
        let is_known = |cell: &&str| {
            let given = self.columns.iter().flatten().copied().chain(self.weight);
            is_weight_name(cell) || self.used.iter().map(String::as_str).chain(given).any(|name| spells(cell, name))
        };
        Rows::below_header(text, |row, next| {
            let headings = || row.cells().take(limits::SIZES).filter(|cell| !cell.is_empty());
            let tops_data =
                next.is_some_and(|next| next.filled_width() == row.filled_width() && next.cells().any(is_number));
            (!headings().any(is_number)).then(|| (headings().filter(is_known).count(), tops_data, headings().count()))
        })
    }

    pub(super) fn read(&self, row: Row) -> Result<Header, TraceError> {
        let mut weight = self.weight.map(|name| column_called(&row, name)).transpose()?;
        let mut sizes = Vec::new();
        for name in self.columns.iter().flatten() {
            sizes.push((column_called(&row, name)?, name.replace([' ', '-'], "_")));
        }
        for (column, heading) in row.cells().enumerate() {
            let refuse = |problem: String, help: &str| Err(TraceError::at(&row, column, problem).with_help(help));
            // pandas gives the column of row numbers no heading, or this one.
            let is_unnamed = heading.is_empty() || heading == "Unnamed: 0";
            if is_unnamed || weight == Some(column) || sizes.iter().any(|size| size.0 == column) {
                continue;
            }
            if is_weight_name(heading) && (self.columns.is_some() || !self.used.contains(heading)) {
                if self.weight.is_none()
                    && let Some(first) = weight.replace(column)
                {
                    let problem = format!("both `{}` and `{heading}` could be the weight", row.cell(first));
                    return refuse(problem, r#"choose one: `shapes = { file = "...", weight = "count" }`"#);
                }
            } else if self.columns.is_none() {
                let name = self.size_called(heading, &row);
                if !is_identifier(name) {
                    let help = format!("rename it with ASCII letters, digits and `_`, or {CHOOSE_COLUMNS}");
                    return refuse(format!("`{heading}` cannot be the name of a size"), &help);
                }
                if sizes.iter().any(|size| size.1 == name) {
                    return refuse(format!("an earlier column is also called `{name}`"), "rename or remove one");
                }
                if sizes.len() == limits::SIZES {
                    return refuse(format!("there are more sizes than the limit of {}", limits::SIZES), CHOOSE_COLUMNS);
                }
                sizes.push((column, name.to_owned()));
            }
        }
        if sizes.is_empty() {
            return Err(TraceError::on(row.line, "the header names no size").with_help("write one such as `M,N,count`"));
        }
        Ok(Header { row, sizes, weight })
    }

    /// The task's own spelling of a heading, unless another column has exactly that.
    fn size_called<'a>(&'a self, heading: &'a str, row: &Row) -> &'a str {
        let is_meant = |name: &&String| spells(heading, name) && row.cells().all(|other| other != *name);
        self.used.iter().find(is_meant).filter(|_| !self.used.contains(heading)).map_or(heading, String::as_str)
    }
}

fn column_called(row: &Row, name: &str) -> Result<usize, TraceError> {
    let exact = row.cells().position(|heading| heading == name);
    exact.or_else(|| row.cells().position(|heading| spells(heading, name))).ok_or_else(|| {
        let headings: Vec<&str> = row.cells().filter(|heading| !heading.is_empty()).collect();
        TraceError {
            help: suggest::advice(name, &headings),
            ..TraceError::on(row.line, format!("the header has no `{name}`"))
        }
    })
}

/// Advice on a column that may be no size.
pub(super) fn leave_out(name: &str) -> String {
    format!(r#"if `{name}` is no size, list only the sizes: `shapes = {{ file = "...", columns = ["..."] }}`"#)
}
