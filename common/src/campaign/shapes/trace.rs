//! Reads shapes from a CSV trace: one row for each call, or for each shape with its count.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use super::header::{self, Header, Wanted};
use super::number::{self, Reading};
use super::{Origin, ShapeList, TraceError};
use crate::limits;
use crate::text::csv::{Row, is_summary_label};
use crate::value::{Value, Values};

/// Labels of a summary row that could also be a size's value, such as the kind of a reduction.
const STATISTICS: [&str; 4] = ["sum", "mean", "avg", "all"];

pub(super) fn read<'a>(text: &str, wanted: &Wanted<'_>) -> Result<ShapeList<'a>, TraceError> {
    let (row, rows) = wanted.find(text).ok_or_else(|| {
        TraceError::on(1, "there is no header").with_help("start the file with the columns' names, such as `M,N,count`")
    })?;
    let header = wanted.read(row)?;
    let mut reader = Reader {
        text,
        wanted,
        has_commas: rows.delimiter() == b',',
        decimal_mark: OnceCell::new(),
        kinds: vec![Kinds::default(); header.sizes.len()],
        header,
    };
    let (mut shapes, mut total_weight) = (ShapeList::default(), 0.0);
    // A raw trace repeats a few spellings very often, so each is parsed once.
    let (mut by_spelling, mut spelling) = (HashMap::<String, usize>::new(), String::new());
    let mut rows = rows.peekable();
    while let Some(row) = rows.next() {
        spelling.clear();
        reader.header.sizes.iter().for_each(|(column, _)| spelling.extend([row.cell(*column), "\0"]));
        let (known, is_last) = (by_spelling.get(&spelling).copied(), rows.peek().is_none());
        if known.is_none() && reader.is_no_shape(&row, is_last.then_some(total_weight)) {
            continue;
        }
        reader.check_width(&row)?;
        let weight = reader.weight(&row)?;
        total_weight += weight;
        if weight == 0.0 {
            continue;
        }
        let position = match known {
            Some(position) => position,
            None => {
                let position = shapes.position_of(reader.sizes(&row)?, Origin::Line(row.line));
                if position == limits::TASKS {
                    return Err(reader.too_many(&row, &shapes));
                }
                by_spelling.insert(spelling.clone(), position);
                position
            }
        };
        shapes.shapes[position].weight += weight;
    }
    Ok(shapes)
}

/// What one size's column has held so far.
#[derive(Clone, Default)]
struct Kinds {
    has_number: bool,
    first_text: Option<Row>,
}

struct Reader<'a> {
    text: &'a str,
    wanted: &'a Wanted<'a>,
    header: Header,
    has_commas: bool,
    /// The decimal mark that the file's other numbers show, which is looked for only when one is ambiguous.
    decimal_mark: OnceCell<Option<char>>,
    kinds: Vec<Kinds>,
}

impl Reader<'_> {
    /// Whether the row is a comment, a repeated header or a summary. The last row comes with the weight of those above.
    fn is_no_shape(&self, row: &Row, weight_above: Option<f64>) -> bool {
        let (column, first) = row.cells().enumerate().find(|(_, cell)| !cell.is_empty()).unwrap_or_default();
        let empty_count = self.header.sizes.iter().filter(|(column, _)| row.cell(*column).is_empty()).count();
        let is_among_text =
            self.header.sizes.iter().zip(&self.kinds).any(|(size, kinds)| size.0 == column && !kinds.has_number);
        let is_total = is_summary_label(first) && !first.eq_ignore_ascii_case("average");
        let is_label = is_summary_label(first) || STATISTICS.iter().any(|label| first.eq_ignore_ascii_case(label));
        let is_size_column = self.header.sizes.iter().any(|size| size.0 == column);
        let is_bare_sum = |above: f64| {
            empty_count == self.header.sizes.len()
                && self.weight(row).is_ok_and(|sum| (sum - above).abs() <= 1e-6 * above)
        };
        row.is_filler(&self.header.row)
            || first.starts_with("# ")
            || (is_label && (empty_count > 0 || (is_size_column && !is_among_text)))
            || weight_above.is_some_and(|above| is_total || is_bare_sum(above))
    }

    fn check_width(&self, row: &Row) -> Result<(), TraceError> {
        let (cells, headings) = (row.filled_width(), self.header.row.filled_width());
        if cells <= headings {
            return Ok(());
        }
        let error = TraceError::at(row, cells - 1, format!("`{}` is under no heading", row.cell(cells - 1)));
        Err(error.with_help("name the column, or remove the cell; a number with a comma in it needs quotes"))
    }

    fn refuse(&self, row: &Row, column: usize, problem: &str) -> TraceError {
        let (heading, cell) = (self.header.row.cell(column), row.cell(column));
        let cell = if cell.is_empty() { "the cell".to_owned() } else { format!("`{cell:.60}`") };
        TraceError::at(row, column, format!("{cell} under `{heading}` {problem}"))
    }

    fn weight(&self, row: &Row) -> Result<f64, TraceError> {
        let Some(column) = self.header.weight else { return Ok(1.0) };
        let weight = self.number(row, column)?.and_then(|plain| plain.parse().ok());
        weight.filter(|weight| *weight == 0.0 || limits::WEIGHTS.contains(weight)).ok_or_else(|| {
            let problem = if row.cell(column).is_empty() { "is empty" } else { "cannot be a weight" };
            self.refuse(row, column, problem).with_help("write how often the shape is called, or 0 to leave it out")
        })
    }

    fn sizes(&mut self, row: &Row) -> Result<Values, TraceError> {
        let mut sizes = Values::new();
        for (index, (column, name)) in self.header.sizes.iter().enumerate() {
            let value = self.size(row, *column)?;
            let kinds = &mut self.kinds[index];
            match value {
                Value::Text(_) => drop(kinds.first_text.get_or_insert_with(|| row.clone())),
                _ => kinds.has_number = true,
            }
            if let Kinds { has_number: true, first_text: Some(text_row) } = &self.kinds[index] {
                let error = self.refuse(text_row, *column, "is not a number, as others in its column are");
                return Err(error.with_help("write a plain number, such as 1024, or remove the row"));
            }
            sizes.insert(name.clone(), value);
        }
        Ok(sizes)
    }

    /// A whole number is an integer however it is written, since a spreadsheet does not keep the two apart.
    fn size(&self, row: &Row, column: usize) -> Result<Value, TraceError> {
        const MAX_EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
        let cell = row.cell(column);
        if let Some(plain) = self.number(row, column)? {
            return match (plain.parse(), plain.parse::<f64>()) {
                (Ok(int), _) => Ok(Value::Int(int)),
                (_, Ok(float)) if float.fract() != 0.0 => Ok(Value::Float(float)),
                (_, Ok(float)) if float.abs() <= MAX_EXACT => Ok(Value::Int(float as i64)),
                _ => Err(self.refuse(row, column, "is too large for a size")),
            };
        }
        if cell.is_empty() {
            let help = format!("fill it in, or remove the row; {}", header::leave_out(self.header.row.cell(column)));
            return Err(self.refuse(row, column, "is empty").with_help(&help));
        }
        if cell.contains(char::is_control) {
            return Err(self.refuse(row, column, "holds a line break or a tab").with_help("is a quote left open?"));
        }
        Ok(cell.to_ascii_lowercase().parse().map_or_else(|_| Value::Text(cell.to_owned()), Value::Bool))
    }

    /// The cell's number in plain form, if it holds one.
    fn number(&self, row: &Row, column: usize) -> Result<Option<String>, TraceError> {
        let cell = row.cell(column);
        if !cell.is_empty() && cell.bytes().all(|byte| byte.is_ascii_digit()) {
            return Ok(Some(cell.to_owned()));
        }
        match number::read(cell) {
            Reading::Number { plain, .. } => Ok(Some(plain)),
            Reading::NoNumber => Ok(None),
            Reading::Ambiguous(mark) => {
                // Where commas stand before decimals, spreadsheets separate cells with semicolons.
                let by_separator = (self.has_commas && mark == ',').then_some('.');
                let decimal_mark = self.decimal_mark.get_or_init(|| self.find_decimal_mark()).or(by_separator);
                decimal_mark.map(|mark| number::plain(cell, mark)).ok_or_else(|| {
                    let help =
                        format!("write {} if it is thousands, or {cell}0 if it has decimals", cell.replace(mark, ""));
                    self.refuse(row, column, "can be read in two ways").with_help(&help)
                })
            }
        }
    }

    fn find_decimal_mark(&self) -> Option<char> {
        let columns: Vec<usize> = self.header.sizes.iter().map(|size| size.0).chain(self.header.weight).collect();
        let mut marks = HashSet::new();
        for row in self.wanted.find(self.text)?.1 {
            for cell in columns.iter().map(|&column| row.cell(column)).filter(|cell| cell.contains(['.', ','])) {
                if let Reading::Number { decimal_mark, .. } = number::read(cell) {
                    marks.extend(decimal_mark);
                }
            }
        }
        marks.iter().next().copied().filter(|_| marks.len() == 1)
    }

    fn too_many(&self, row: &Row, shapes: &ShapeList<'_>) -> TraceError {
        let value_count =
            |name: &str| shapes.shapes.iter().map(|shape| shape.sizes[name].to_string()).collect::<HashSet<_>>().len();
        let names = self.header.sizes.iter().map(|size| size.1.as_str());
        let (count, name) = names.map(|name| (value_count(name), name)).max().unwrap_or_default();
        let problem =
            format!("there are more shapes than the limit of {}, with {count} values of `{name}`", limits::TASKS);
        TraceError::on(row.line, problem)
            .with_help(&format!("round the sizes, or keep the commonest; {}", header::leave_out(name)))
    }
}
