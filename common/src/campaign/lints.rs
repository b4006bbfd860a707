//! Things in a valid campaign that its writer probably did not mean.

use std::collections::HashSet;

use super::Loaded;
use crate::spec::{Access, Argument, CommandJob, Content, Fill, Job, Kernel, TaskSpec};
use crate::value::{Parameter, Value};

/// A larger file is input data, which names no parameter.
const MAX_SOURCE_BYTES: usize = 4 << 20;

/// Whether a source has `name` as a whole word.
pub(super) fn has_word(text: &[u8], name: &str) -> bool {
    let mut words = text.split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_');
    text.len() <= MAX_SOURCE_BYTES && words.any(|word| word == name.as_bytes())
}

fn command_lints(task: &TaskSpec, job: &CommandJob) -> Vec<String> {
    let mut lints = Vec::new();
    let is_passed = |name: &String| job.command.iter().any(|word| word.contains(&format!("{{{name}}}")));
    if task.shape_of.is_some()
        && !job.persistent
        && !task.sizes.keys().any(is_passed)
        && let Some(name) = task.sizes.keys().next()
    {
        lints.push(format!("its command gets no size, so every shape runs alike; add words such as \"{{{name}}}\""));
    }
    for Parameter { name, values } in &task.space.parameters {
        let (texts, others): (Vec<_>, Vec<_>) = values.iter().partition(|value| matches!(value, Value::Text(_)));
        if texts == [&Value::Text("None".to_owned())] && !others.is_empty() {
            lints.push(format!("\"None\" among the values of `{name}` is text; write {{}} for Python's None"));
        }
    }
    lints
}

impl Loaded {
    #[doc(hidden)]
    pub fn doubts(&self) -> Vec<String> {
        self.lints()
    }

    /// A warning for each likely mistake. A family's first shape stands for them all.
    pub fn lints(&self) -> Vec<String> {
        let about = |task: &TaskSpec| {
            let name = task.shape_of.as_ref().unwrap_or(&task.name);
            self.lints_for(task).into_iter().map(|lint| format!("task `{name}`: {lint}")).collect::<Vec<_>>()
        };
        let mut families = HashSet::new();
        let tasks =
            self.spec.tasks.iter().filter(|task| task.shape_of.as_ref().is_none_or(|name| families.insert(name)));
        tasks.flat_map(about).collect()
    }

    fn lints_for(&self, task: &TaskSpec) -> Vec<String> {
        let mut lints = Vec::new();
        if task.job.needs_baseline() && task.default.is_none() {
            lints.push("with no `default` or `reference`, the output of whichever configuration runs first is taken as right; set one".to_owned());
        }
        if let Job::Command(job) = &*task.job {
            lints.extend(command_lints(task, job));
        }
        let Some(kernel) = task.job.kernel() else { return lints };
        let is_random_input = |argument: &Argument| {
            matches!(
                argument.content,
                Content::Buffer { fill: Fill::Random { .. }, access: Access::Read | Access::ReadWrite, .. }
            )
        };
        if let Some(input) = kernel.arguments.iter().find(|argument| is_random_input(argument))
            && kernel.argument_checks.iter().any(|checks| checks.expected.is_some())
        {
            lints.push(format!(
                "an output is `expected`, but `{}` is random; give it the `file` that the answer is for",
                input.name
            ));
        }
        let joined = kernel.flags.iter().filter(|flag| flag.contains(" -"));
        lints.extend(joined.map(|flag| format!("the compiler gets `{flag}` as one flag; give each its own string")));
        // A CUDA kernel's parameter may act through `block` or `grid` alone.
        let tuned_scalars = match &*task.job {
            Job::Cuda(job) => job.is_launcher.then_some(&job.tuned_scalars[..]),
            _ => Some(&[][..]),
        };
        if let Some(tuned_scalars) = tuned_scalars {
            let tuned = task.space.parameters.iter().filter(|parameter| parameter.values.len() > 1);
            let unused =
                tuned.map(|parameter| &parameter.name).filter(|name| !self.mentions(kernel, tuned_scalars, name));
            lints.extend(
                unused.map(|name| format!("its source never mentions the parameter `{name}`; is it misspelt?")),
            );
        }
        lints
    }

    fn mentions(&self, kernel: &Kernel, tuned_scalars: &[(usize, String)], name: &str) -> bool {
        let files = kernel.files.values().filter_map(|hash| self.files.get(hash)).map(|content| &content[..]);
        let words = kernel
            .flags
            .iter()
            .chain([&kernel.function])
            .chain(tuned_scalars.iter().map(|(_, text)| text))
            .map(String::as_bytes);
        files.chain(words).any(|text| has_word(text, name))
    }
}
