//! Weights for a log that holds none.

use std::path::Path;

use tunefleet_common::{limits, suggest};

use super::{TuningLog, read_text};

impl TuningLog {
    /// `given` is one number for each task in order, or `NAME=NUMBER` pairs, or a file that holds either.
    pub(crate) fn apply_weights(&mut self, given: Option<&str>) -> Result<(), String> {
        if let Some(given) = given {
            let text = if Path::new(given).is_file() { read_text(Path::new(given))? } else { given.to_owned() };
            self.set_weights(&text).map_err(|why| format!("--weights: {why}"))?;
        }
        let unweighed = self.tasks.iter().filter(|task| task.weight.is_none()).count();
        if unweighed > 0 {
            let tasks = self.tasks.len();
            self.notices.push(format!(
                "{unweighed} of {tasks} tasks have no weight in the log, so theirs is 1; --weights gives them."
            ));
        }
        Ok(())
    }

    fn set_weights(&mut self, text: &str) -> Result<(), String> {
        // A pasted Python or JSON list reads too.
        let items: Vec<&str> = text
            .trim()
            .trim_matches(['[', ']'])
            .split([',', '\n'])
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .collect();
        let is_by_name = items.iter().any(|item| item.contains('='));
        if !is_by_name && items.len() != self.tasks.len() {
            return Err(format!(
                "it has {} items for {} tasks; give one for each, in the log's order, or NAME=WEIGHT",
                items.len(),
                self.tasks.len()
            ));
        }
        for (index, item) in items.into_iter().enumerate() {
            let (task, number) = match item.rsplit_once('=') {
                Some((name, number)) => (self.task_named(name.trim())?, number.trim()),
                None if is_by_name => return Err(format!("`{item}` has no name; write NAME=WEIGHT")),
                None => (index, item),
            };
            let weight = number.parse().ok().filter(|weight| limits::WEIGHTS.contains(weight));
            self.tasks[task].weight = Some(weight.ok_or_else(|| format!("`{number}` is not a positive number"))?);
        }
        Ok(())
    }

    fn task_named(&self, name: &str) -> Result<usize, String> {
        let names = || self.tasks.iter().map(|task| task.name.as_str());
        names().position(|known| known == name).ok_or_else(|| {
            let near = suggest::closest(name, names()).or(names().next()).unwrap_or_default();
            format!("there is no task `{name}`; they have names like `{near}`")
        })
    }
}
