//! The rules that every campaign meets, whether it came from a file or from a client.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::error::{Checked, SpecError, require, require_at_most};
use super::{Budget, CampaignSpec, FamilySpec, Job, Patience, SpaceSpec, StopRules, TaskSpec};
use crate::expr::Expr;
use crate::limits;
use crate::space::{Size, Space};
use crate::suggest;
use crate::value::{Config, Parameter, Value, Values};

impl CampaignSpec {
    /// Checks a campaign from an untrusted source. It builds each task's space, so it may take a while. It gives up
    /// between two tasks once `has_time` is false. One task's work is bounded.
    pub fn validate_while(&self, has_time: impl Fn() -> bool) -> Result<(), SpecError> {
        self.check_settings()?;
        let (mut ids, mut names) = (HashSet::new(), HashSet::new());
        self.tasks.iter().enumerate().try_for_each(|(index, task)| {
            if !has_time() {
                let error =
                    SpecError::new(format!("the limit on the time to check a campaign passed after {index} tasks"));
                return Err(error.with_help("split the campaign, or simplify its constraints"));
            }
            let mut check = || {
                task.check()?;
                let id = task.content_id();
                require(task.id == id, "id", format_args!("be the hash of the task's content, which is {id}"))?;
                require(ids.insert(task.id), "id", "differ from every other task's; merge equal tasks")?;
                let is_new = std::iter::once(&task.name).chain(&task.aliases).all(|name| names.insert(name));
                require(is_new, "name", "differ from every other task's")?;
                require(task.weights.keys().all(|model| self.models.contains_key(model)), "weight", "name only models")
            };
            check().map_err(|error| error.under(index).under("task"))
        })
    }

    /// The rules for everything but the tasks' content.
    pub(crate) fn check_settings(&self) -> Checked {
        self.check_name()?;
        check_weight(self.share, "share")?;
        Self::check_task_count(self.tasks.len())?;
        self.budget.check(self.tasks.len()).map_err(|error| error.under("budget"))?;
        self.stop.check().map_err(|error| error.under("stop"))?;
        let round_fits = self.policy.round_size.is_none_or(|size| (1..=limits::ROUND_SIZE).contains(&size));
        require(round_fits, "round_size", format_args!("be from 1 to {}", limits::ROUND_SIZE))
            .map_err(|error| error.under("policy"))?;
        self.check_models()?;
        self.check_families()
    }

    fn check_families(&self) -> Checked {
        let members: HashMap<&str, &TaskSpec> =
            self.tasks.iter().filter_map(|task| Some((task.family()?, task))).collect();
        self.families.iter().try_for_each(|(name, family)| {
            let member = members.get(name.as_str());
            require(member.is_some(), name, "be the family of a task")
                .and_then(|()| {
                    member.map_or(Ok(()), |task| family.check(&task.sizes)).map_err(|error| error.under(name.as_str()))
                })
                .map_err(|error| error.under("families"))
        })
    }

    pub(crate) fn check_name(&self) -> Checked {
        check_name(&self.name, limits::CAMPAIGN_NAME_BYTES).map_err(|error| error.under("name"))
    }

    pub(crate) fn check_task_count(count: usize) -> Checked {
        if count == 0 {
            return Err(SpecError::new("the campaign has no tasks").with_help("add a `[[task]]` table"));
        }
        require_at_most(count, limits::TASKS, "task")
    }

    fn check_models(&self) -> Checked {
        require_at_most(self.models.len(), limits::MODELS, "models")?;
        let called: HashSet<&str> =
            self.tasks.iter().flat_map(|task| task.weights.keys()).map(String::as_str).collect();
        self.models.iter().try_for_each(|(name, model)| {
            let check = || {
                check_name(name, limits::NAME_BYTES)?;
                if !called.contains(name.as_str()) {
                    let mut known: Vec<&str> = called.iter().copied().collect();
                    known.sort_unstable();
                    let error = SpecError::new(format!("no task has a weight for the model `{name}`"));
                    return Err(SpecError { help: suggest::advice(name, &known), ..error });
                }
                check_seconds(model.target_ms.map(|ms| ms / 1e3), "target")
            };
            check().map_err(|error| error.under(name.as_str()).under("models"))
        })
    }
}

impl FamilySpec {
    /// `sizes` are those of one of its tasks.
    fn check(&self, sizes: &Values) -> Checked {
        require_at_most(self.derived_sizes.len(), limits::SIZES, "derived_sizes")?;
        require_at_most(self.implied_constraints.len(), limits::PARAMETERS, "implied_constraints")?;
        let is_derived = |name: &&str| self.derived_sizes.iter().any(|(derived, _)| derived == name);
        let mut known: Vec<&str> = sizes.keys().map(String::as_str).filter(|name| !is_derived(name)).collect();
        for (name, text) in &self.derived_sizes {
            let is_new_size = sizes.contains_key(name) && !known.contains(&name.as_str());
            let is_sound = is_new_size && Expr::parse(text).and_then(|expr| expr.check_names(&known)).is_ok();
            require(is_sound, "derived_sizes", "give sizes of the family, each once and from those before it")?;
            known.push(name);
        }
        Ok(())
    }
}

impl Budget {
    fn check(&self, task_count: usize) -> Checked {
        if let Some(trials) = self.trials.filter(|&trials| trials < task_count as u64) {
            let error = SpecError::new(format!("a budget of {trials} trials cannot measure every task even once"));
            return Err(error
                .with_help(format!("raise `trials` to at least {task_count}, the number of tasks"))
                .under("trials"));
        }
        check_seconds(self.gpu_seconds, "gpu_time")?;
        check_seconds(self.wall_seconds, "wall_time")
    }
}

impl StopRules {
    fn check(&self) -> Checked {
        for (key, patience) in [("task_patience", self.task_patience), ("campaign_patience", self.campaign_patience)] {
            require(patience != Patience::Trials(0), key, r#"be at least 1, "auto" or "off""#)?;
        }
        require((0.0..1.0).contains(&self.min_gain), "min_gain", "be a fraction from 0 to below 1; 0.01 is 1%")
    }
}

impl TaskSpec {
    /// The rules for one task, apart from its id. Gives its space.
    pub(crate) fn check(&self) -> Checked<Space> {
        require_at_most(self.aliases.len(), limits::TASKS, "aliases")?;
        std::iter::once(&self.name).chain(&self.aliases).try_for_each(|name| check_task_name(name))?;
        require(!self.weights.is_empty(), "weight", "name at least one model")?;
        for (model, &weight) in &self.weights {
            check_name(model, limits::NAME_BYTES).map_err(|error| error.under("weight"))?;
            check_weight(weight, "weight")?;
        }
        check_seconds(self.target_ms.map(|ms| ms / 1e3), "target")?;
        require(self.flop.is_none_or(|flop| flop.is_finite() && flop > 0.0), "flop", "be a positive number")?;
        require(
            self.device.as_ref().is_none_or(|class| !class.as_str().is_empty()),
            "device",
            "name a GPU or CPU model",
        )?;
        self.job.check()?;
        require(!self.is_open_ended() || self.default.is_none(), "default", "come with `parameters`")?;
        for (key, name) in [("group", &self.group), ("kernel", &self.kernel_name), ("shape_of", &self.shape_of)] {
            name.iter().try_for_each(|name| check_name(name, limits::NAME_BYTES)).map_err(|error| error.under(key))?;
        }
        super::History::check_all(&self.history)?;
        let is_replay = matches!(*self.job, Job::Replay(_));
        let is_recorded = self.space.entries.is_some() && self.space.constraints.is_empty();
        require(!is_replay || is_recorded, "recording", "give the space of a replay, which has no constraints")?;
        let space = self.space.usable(&self.sizes, self.default.as_ref(), is_replay)?;
        require_at_most(self.first_configs.len(), limits::FIRST_CONFIGS, "first_configs")?;
        let mut seen = HashSet::new();
        let are_sound = self.first_configs.iter().all(|config| space.contains(config) && seen.insert(config));
        require(are_sound, "first_configs", "hold distinct, valid configurations")?;
        require(
            !self.client_search || self.first_configs.is_empty(),
            "first_configs",
            "be empty for a client's search",
        )?;
        self.check_macros()?;
        self.check_message_size()?;
        if let Job::Cuda(job) = &*self.job {
            job.check(self)?;
        }
        Ok(space)
    }

    /// A compiler has no word for `None`.
    fn check_macros(&self) -> Checked {
        let Some(kernel) = self.job.kernel() else { return Ok(()) };
        let has_none = |value: &Value| matches!(value, Value::List(items) if items.contains(&Value::None));
        let mut macros = self.space.parameters.iter().filter(|parameter| !kernel.no_macros.contains(&parameter.name));
        match macros.find(|parameter| parameter.values.iter().any(|value| *value == Value::None || has_none(value))) {
            None => Ok(()),
            Some(Parameter { name, .. }) => Err(SpecError::new(format!("`{name}` can be None, which no macro can be"))
                .with_help("give it a number, such as 0, that the source tests with `#if`")
                .under(name.as_str())
                .under("parameters")),
        }
    }

    fn check_message_size(&self) -> Checked {
        let refuse = |what: &str, limit_bytes: usize| {
            SpecError::new(format!("{what} must fit the limit of {} KiB, to travel in a round", limit_bytes >> 10))
                .with_help("move long texts into files")
        };
        if self.job_bytes() > limits::JOB_BYTES {
            return Err(refuse("a task's flags, command, sizes and files' names together", limits::JOB_BYTES));
        }
        if self.space.max_config_bytes() > limits::CONFIGURATION_BYTES {
            return Err(refuse("the longest values together", limits::CONFIGURATION_BYTES).under("parameters"));
        }
        Ok(())
    }
}

impl SpaceSpec {
    /// Builds a space that is fit for tuning: not empty, and with the default in it. The parameters of a space that
    /// `is_recorded` reach no program, so they may have any names.
    pub(crate) fn usable(
        self: &Arc<Self>,
        sizes: &Values,
        default: Option<&Config>,
        is_recorded: bool,
    ) -> Checked<Space> {
        require_at_most(sizes.len(), limits::SIZES, "sizes")?;
        for (name, size) in sizes {
            require(size.is_scalar(), name, "be a number, a boolean or text")
                .and_then(|()| check_definition(name, std::slice::from_ref(size)))
                .map_err(|error| error.under("sizes"))?;
        }
        let is_sorted = self.parameters.is_sorted_by_key(|parameter| &parameter.name)
            && self.parameters.iter().all(|parameter| parameter.values.is_sorted_by(|a, b| a.total_cmp(b).is_lt()));
        require(is_sorted, "parameters", "be sorted by name, with distinct values in ascending order")?;
        for parameter in self.parameters.iter().filter(|_| !is_recorded) {
            check_definition(&parameter.name, &parameter.values).map_err(|error| error.under("parameters"))?;
        }
        let space = Space::build(self, sizes)?;
        if space.size().as_f64() == 0.0 {
            return Err(self.empty_space_error(&space));
        }
        match default {
            Some(default) if !space.contains(default) => {
                Err(self.invalid_default_error(default, sizes).under("default"))
            }
            _ => Ok(space),
        }
    }

    fn empty_space_error(&self, space: &Space) -> SpecError {
        let error = SpecError::new(match space.size() {
            Size::Exact(_) => "the task has no valid configuration",
            Size::Estimate(_) => "no valid configuration was found within the limit on the search for one",
        });
        let Some(blocking) = space.blocking_constraint() else { return error };
        let error = error.with_help(match &blocking.error {
            Some(raised) => format!("`{}` raises an error, which counts as false: {raised}", blocking.constraint),
            None => {
                format!("`{}` rejects the most; loosen it, or give its parameters other values", blocking.constraint)
            }
        });
        let index = self.constraints.iter().position(|text| text.contains(&blocking.constraint));
        error.under(index.unwrap_or(0)).under("constraints")
    }

    fn invalid_default_error(&self, default: &Config, sizes: &Values) -> SpecError {
        let mut values = default.values(&self.parameters);
        values.extend(sizes.clone());
        let rules = self.checked_rules(sizes).unwrap_or_default();
        let help = match rules.iter().find(|rule| rule.holds(&values) != Ok(true)) {
            Some(broken) => format!("choose values that meet `{}`", broken.text()),
            None => "choose one of the configurations that the task lists or the recording holds".to_owned(),
        };
        SpecError::new("the default is not a valid configuration").with_help(help)
    }
}

pub(crate) fn check_task_name(name: &str) -> Checked {
    check_name(name, limits::NAME_BYTES).map_err(|error| error.under("name"))
}

fn check_name(name: &str, limit_bytes: usize) -> Checked {
    // Marks that reorder text or break lines could make one name pass for another in a table or a log.
    let problem = if name.trim().is_empty() {
        "must not be empty".to_owned()
    } else if name.len() > limit_bytes {
        format!("must fit the limit of {limit_bytes} bytes, and this one has {}", name.len())
    } else if name.contains(crate::text::is_unprintable) {
        "must not hold control characters, such as tabs and line breaks".to_owned()
    } else if name.trim() != name {
        "must not start or end with a space".to_owned()
    } else if matches!(name, "." | "..") {
        "must be more than dots".to_owned()
    } else {
        return Ok(());
    };
    Err(SpecError::new(format!("a name {problem}")))
}

pub(crate) fn is_identifier(name: &str) -> bool {
    name.len() <= limits::NAME_BYTES
        && name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The rules for a size or a parameter, each of which becomes a macro.
pub(crate) fn check_definition(name: &str, values: &[Value]) -> Checked {
    require(
        is_identifier(name),
        name,
        "be named with ASCII letters, digits and `_` alone, and not start with a digit",
    )?;
    values.iter().try_for_each(|value| match value {
        Value::Float(float) => require(float.is_finite(), name, "be finite"),
        Value::Text(text) => {
            let is_plain = text.len() <= limits::WORD_BYTES && !text.contains(char::is_control);
            require(is_plain, name, format_args!("be text on one line, of at most {} bytes", limits::WORD_BYTES))
        }
        Value::List(items) => {
            let is_short =
                items.len() <= limits::VALUE_ITEMS && !items.iter().any(|item| matches!(item, Value::List(_)));
            let rule = format_args!("have lists of single values, within the limit of {} items", limits::VALUE_ITEMS);
            require(is_short, name, rule).and_then(|()| check_definition(name, items))
        }
        Value::Bool(_) | Value::Int(_) | Value::None => Ok(()),
    })
}

fn check_weight(weight: f64, key: &str) -> Checked {
    let (least, most) = (limits::WEIGHTS.start(), limits::WEIGHTS.end());
    require(limits::WEIGHTS.contains(&weight), key, format_args!("be a positive number, from {least:e} to {most:e}"))
}

fn check_seconds(seconds: Option<f64>, key: &str) -> Checked {
    let fits = seconds.is_none_or(|seconds| seconds > 0.0 && seconds <= limits::DURATION_SECONDS);
    require(fits, key, "be more than zero and at most 100 years")
}
