//! Candidates from a client that owns a task's search.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::job_rules::check_files;
use super::rules::check_definition;
use super::{FileSet, Job, TaskSpec};
use crate::ids::FileHash;
use crate::limits;
use crate::value::{Config, Parameter, Value, Values};

/// Marks a file among the values that a measurer is sent. No name of a value can start so.
const FILE_MARK: &str = "file:";

/// A configuration, and the stored files that it runs with. Two candidates with the same configuration count as one,
/// whatever their files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClientCandidate {
    /// The value of each parameter, by its name.
    pub config: Values,
    /// Stored files, by the path at which the command finds each. Only a `command` task with no parameters takes them.
    #[serde(default, skip_serializing_if = "FileSet::is_empty")]
    pub files: FileSet,
}

impl ClientCandidate {
    /// The configuration with a `file:PATH` value for each file, which is how a candidate is sent and stored. So a
    /// configuration that is kept to be measured again keeps its files too.
    pub fn pack(&self) -> Values {
        let files = self.files.iter().map(|(path, hash)| (format!("{FILE_MARK}{path}"), Value::Text(hash.to_string())));
        self.config.clone().into_iter().chain(files).collect()
    }

    pub fn unpack(values: &Values) -> Self {
        let mut candidate = Self { config: Values::new(), files: FileSet::new() };
        for (name, value) in values {
            match name.strip_prefix(FILE_MARK).and_then(|path| Some((path, value.to_string().parse().ok()?))) {
                Some((path, hash)) => drop(candidate.files.insert(path.to_owned(), hash)),
                None => drop(candidate.config.insert(name.clone(), value.clone())),
            }
        }
        candidate
    }
}

/// What a client sends for one task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ClientAnswer {
    /// Those that were sent before are ignored.
    pub candidates: Vec<ClientCandidate>,
    /// Whether the search has nothing to propose after these.
    pub finished: bool,
}

impl ClientAnswer {
    pub fn file_hashes(&self) -> impl Iterator<Item = FileHash> {
        self.candidates.iter().flat_map(|candidate| candidate.files.values().copied())
    }
}

impl TaskSpec {
    /// Whether its client may propose any configuration, with files, rather than a point of its space.
    pub fn is_open_ended(&self) -> bool {
        self.client_search && self.space.parameters.is_empty() && matches!(*self.job, Job::Command(_))
    }

    /// The rules for a candidate of an open-ended task.
    pub fn check_candidate(&self, candidate: &ClientCandidate) -> Result<(), String> {
        let ClientCandidate { config, files } = candidate;
        let text_bytes: usize = config.values().map(|value| value.to_string().len()).sum();
        if config.len() > limits::PARAMETERS || text_bytes > limits::WORD_BYTES {
            return Err(format!(
                "a configuration holds at most {} values and {} bytes; put the rest in a file",
                limits::PARAMETERS,
                limits::WORD_BYTES
            ));
        }
        if candidate.bytes() > limits::CONFIGURATION_BYTES {
            let limit = limits::CONFIGURATION_BYTES >> 10;
            return Err(format!("its values and its files' names must fit the limit of {limit} KiB; send fewer files"));
        }
        for (name, value) in config {
            check_definition(name, std::slice::from_ref(value)).map_err(|error| error.to_string())?;
            if self.sizes.contains_key(name) {
                return Err(format!("`{name}` is one of the task's sizes"));
            }
        }
        let mut all = files.clone();
        if let Job::Command(job) = &*self.job {
            if let Some(path) = job.files.keys().find(|path| files.contains_key(*path)) {
                return Err(format!("`{path}` is one of the task's own files"));
            }
            all.extend(job.files.clone());
        }
        check_files(&all, "files").map_err(|error| error.to_string())
    }

    /// The point of the task's space that a candidate names.
    pub fn locate(&self, ClientCandidate { config, files }: &ClientCandidate) -> Result<Config, String> {
        if !files.is_empty() {
            return Err("only a `command` task with no `parameters` takes files".to_owned());
        }
        let parameters = &self.space.parameters;
        if let Some(name) = config.keys().find(|name| !parameters.iter().any(|known| known.name == **name)) {
            return Err(format!("`{}` is not a parameter of this task", name.escape_debug()));
        }
        let point = parameters.iter().map(|parameter| position(parameter, config)).collect::<Result<Config, _>>()?;
        if self.space.entries.as_ref().is_some_and(|entries| entries.binary_search(&point).is_err()) {
            return Err("the recording or `configs` does not hold this configuration".to_owned());
        }
        let mut values = point.values(parameters);
        values.extend(self.sizes.clone());
        let rules = self.space.checked_rules(&self.sizes).map_err(|error| error.to_string())?;
        match rules.iter().find(|rule| rule.holds(&values) != Ok(true)) {
            Some(broken) => Err(format!("it breaks the constraint `{}`", broken.text())),
            None => Ok(point),
        }
    }
}

fn position(parameter: &Parameter, config: &Values) -> Result<u32, String> {
    let name = &parameter.name;
    match config.get(name) {
        None if parameter.values.len() == 1 => Ok(0),
        None => Err(format!("it leaves out `{name}`")),
        Some(value) => parameter.position_of(value).ok_or_else(|| format!("{value} is not a value of `{name}`")),
    }
}
