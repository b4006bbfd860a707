//! Gathers a recording's entries and puts them in an order that does not depend on the file's.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::{Entry, Recording, RecordingError, objective};
use crate::limits::PARAMETERS as MAX_PARAMETERS;
use crate::spec::SpaceSpec;
use crate::value::{Config, Parameter, Value};

/// One parameter's values in the order met, with the position of each spelling.
#[derive(Default)]
struct Column<'a> {
    name: String,
    values: Vec<Value>,
    positions: HashMap<Cow<'a, str>, u32>,
}

pub(super) struct EntryTable<'a> {
    columns: Vec<Column<'a>>,
    rows: Vec<(Vec<u32>, Entry)>,
    /// What the tuner optimised, if that was not the time.
    pub(super) objective: Option<String>,
    /// The value of that objective, by row.
    scores: HashMap<usize, f64>,
}

impl<'a> EntryTable<'a> {
    /// `place` says where the file lists the parameters' `names`.
    pub(super) fn new(names: &[String], place: &str) -> Result<Self, RecordingError> {
        let refuse = |problem| Err(RecordingError::Content { place: place.to_owned(), problem });
        if names.is_empty() || names.len() > MAX_PARAMETERS {
            return refuse(format!("it names {} parameters; name between 1 and {MAX_PARAMETERS}", names.len()));
        }
        if let Some((_, name)) = names.iter().enumerate().find(|&(index, name)| names[..index].contains(name)) {
            return refuse(format!("it names `{name}` twice; remove one"));
        }
        let columns = names.iter().map(|name| Column { name: name.clone(), ..Column::default() }).collect();
        Ok(Self { columns, rows: Vec::new(), objective: None, scores: HashMap::new() })
    }

    /// Adds an entry, given the JSON text of each parameter's value.
    pub(super) fn push(&mut self, spellings: Vec<Cow<'a, str>>, entry: Entry) {
        let position = |(column, spelling): (&mut Column<'a>, Cow<'a, str>)| {
            *column.positions.entry(spelling).or_insert_with_key(|spelling| {
                column.values.push(value_of(spelling));
                column.values.len() as u32 - 1
            })
        };
        self.rows.push((self.columns.iter_mut().zip(spellings).map(position).collect(), entry));
    }

    /// Gives the next entry its value of the [objective](Self::objective).
    pub(super) fn score_next(&mut self, score: Option<f64>) {
        self.scores.extend(score.filter(|score| score.is_finite()).map(|score| (self.rows.len(), score)));
    }

    /// A recording that has no names yet. Of two entries for one configuration, the later stands.
    pub(super) fn finish(self) -> Result<Recording, RecordingError> {
        if self.rows.is_empty() {
            return Err(RecordingError::Empty);
        }
        let mut columns: Vec<_> =
            self.columns.into_iter().map(|column| Parameter::sorted(column.name, &column.values)).enumerate().collect();
        columns.sort_by(|(_, (left, _)), (_, (right, _))| left.name.cmp(&right.name));
        let config = |row: &[u32]| columns.iter().map(|(index, (_, moved))| moved[row[*index] as usize]).collect();
        let rows: BTreeMap<Config, (usize, Entry)> =
            self.rows.into_iter().enumerate().map(|(place, (row, entry))| (config(&row), (place, entry))).collect();
        let (configs, (places, entries)): (Vec<Config>, (Vec<usize>, Vec<Entry>)) = rows.into_iter().unzip();
        let parameters = columns.into_iter().map(|(_, (parameter, _))| parameter).collect();

        let score = |(place, entry): (&usize, &Entry)| Some((*entry.result.as_ref().ok()?, *self.scores.get(place)?));
        let scores = || places.iter().zip(&entries).filter_map(score).collect::<Vec<_>>();
        let mut file_order: Vec<usize> = (0..entries.len()).collect();
        file_order.sort_by_key(|&position| places[position]);
        Ok(Recording {
            space: Arc::new(SpaceSpec { parameters, constraints: Vec::new(), entries: Some(configs) }),
            kernel_name: None,
            device_name: None,
            objective_notice: self.objective.map(|name| objective::notice(&name, &scores())),
            entries,
            file_order,
        })
    }
}

/// `null`, lists and the like become text, as they do in a Kernel Tuner key. The ids of replayed tasks depend on that.
fn value_of(spelling: &str) -> Value {
    match serde_json::from_str(spelling).ok().filter(Value::is_scalar) {
        Some(value) => value,
        None if spelling == "null" => Value::Text("None".to_owned()),
        None => Value::Text(spelling.split_whitespace().collect::<String>().replace(',', ", ")),
    }
}
