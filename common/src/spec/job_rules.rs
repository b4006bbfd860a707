//! The rules for each backend's part of a task.

use std::collections::HashSet;

use super::error::{Checked, SpecError, require, require_at_most};
use super::rules::is_identifier;
use super::{Access, Argument, Content, ElementType, FileSet, Fill, Job, Kernel, Timeouts, is_safe_path};
use crate::limits;
use crate::value::Value;

impl Job {
    pub(super) fn check(&self) -> Checked {
        match self {
            Self::C(kernel) => kernel.check(),
            Self::Cuda(job) => job.kernel.check(),
            Self::Command(job) => {
                require(job.command.first().is_some_and(|program| !program.is_empty()), "command", "name a program")?;
                check_words(&job.command, "command")?;
                check_files(&job.files, "files")?;
                check_files(&job.inputs, "inputs")?;
                let needs_persistent = "be left out unless the command has `persistent = true`";
                require(job.persistent || !job.compile_stage, "compile_stage", needs_persistent)?;
                require(job.persistent || job.inputs.is_empty(), "inputs", needs_persistent)?;
                job.timeouts.check()
            }
            Self::Replay(replay) => require(
                (0.0..=limits::PACE).contains(&replay.pace),
                "pace",
                format_args!("be from 0 to {}", limits::PACE),
            ),
        }
    }
}

impl Kernel {
    fn check(&self) -> Checked {
        check_files(&self.files, "files")?;
        check_words(&self.flags, "flags")?;
        require(self.files.contains_key(&self.source), "source", "be one of the task's files")?;
        require(is_function(&self.function), "kernel", "be the name of a function")?;
        if let Some(reference) = &self.reference {
            require(self.files.contains_key(&reference.source), "reference", "be in one of the task's files")?;
            require(is_function(&reference.function), "reference", "be the name of a function")?;
        }
        self.tolerance.check()?;
        self.check_argument_checks()?;
        self.timeouts.check()?;
        self.check_arguments()
    }

    fn check_arguments(&self) -> Checked {
        require_at_most(self.arguments.len(), limits::ARGUMENTS, "arguments")?;
        let (mut names, mut bytes, mut has_output) = (HashSet::new(), 0u64, false);
        for (index, argument) in self.arguments.iter().enumerate() {
            if let Content::Buffer { length, access, .. } = argument.content {
                bytes = bytes.saturating_add(length.saturating_mul(argument.element.bytes() as u64));
                has_output |= access.is_output();
            }
            let limit_gib = limits::BUFFER_BYTES >> 30;
            require(
                bytes <= limits::BUFFER_BYTES,
                "length",
                format_args!("keep the buffers within {limit_gib} GiB in all"),
            )
            .and(require(names.insert(&argument.name), "name", "differ from the other arguments' names"))
            .and(argument.check())
            .map_err(|error| error.under(index).under("arguments"))?;
        }
        if has_output {
            return Ok(());
        }
        let error = SpecError::new("the kernel writes no argument, so a wrong answer would pass unnoticed");
        Err(error.with_help(r#"give its output `access = "write"` or `access = "read-write"`"#).under("arguments"))
    }
}

impl Argument {
    pub(super) fn check(&self) -> Checked {
        require(is_identifier(&self.name), "name", "be made of ASCII letters, digits and `_`")?;
        let (min, max) = number_range(self.element);
        let kind = if self.element.is_float() { "number" } else { "whole number" };
        let rule = if max > 1e30 {
            format!("fit the type: from {min:e} to {max:e}")
        } else {
            format!("fit the type: a {kind} from {min} to {max}")
        };
        let fits = |number: f64| (min..=max).contains(&number) && (self.element.is_float() || number.fract() == 0.0);
        match &self.content {
            Content::Scalar(Value::Float(_)) if !self.element.is_float() => require(false, "value", rule),
            Content::Scalar(value) => require(value.as_f64().is_some_and(fits), "value", rule),
            Content::Buffer { length: 0, .. } => require(false, "length", "be at least 1"),
            Content::Buffer { fill: Fill::File { .. }, access, .. } => {
                require(*access != Access::Write, "access", r#"be "read" or "read-write" for the content of a file"#)
            }
            Content::Buffer { fill: Fill::Constant(number), .. } => require(fits(*number), "fill", rule),
            Content::Buffer { fill: Fill::Random { low, high, .. }, .. } => {
                require(low < high && (high - low).is_finite(), "fill", "go from a low end up to a higher one")?;
                require(fits(*low) && fits(if self.element.is_float() { *high } else { high - 1.0 }), "fill", rule)
            }
        }
    }
}

fn number_range(element: ElementType) -> (f64, f64) {
    let count = 2f64.powi(8 * element.bytes() as i32);
    let symmetric = |max: f64| (-max, max);
    match element {
        ElementType::I8 | ElementType::I16 | ElementType::I32 | ElementType::I64 => (-count / 2.0, count / 2.0 - 1.0),
        ElementType::U8 | ElementType::U16 | ElementType::U32 | ElementType::U64 => (0.0, count - 1.0),
        ElementType::F16 => symmetric(65504.0),
        ElementType::Bf16 | ElementType::F32 => symmetric(f32::MAX.into()),
        ElementType::F64 => symmetric(f64::MAX),
    }
}

impl Timeouts {
    fn check(&self) -> Checked {
        [("timeout", self.run_seconds), ("compile_timeout", self.compile_seconds)].into_iter().try_for_each(
            |(key, seconds)| {
                require(
                    seconds > 0.0 && seconds <= limits::TIMEOUT_SECONDS,
                    key,
                    "be more than zero and at most 7 days",
                )
            },
        )
    }
}

/// A C name, or a C++ one with namespaces and template arguments.
pub(crate) fn is_function(name: &str) -> bool {
    name.len() <= limits::NAME_BYTES
        && name.split('<').next().is_some_and(|plain| plain.trim_end().split("::").all(is_identifier))
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_:<>, *-+()".contains(c))
}

fn check_words(words: &[String], key: &str) -> Checked {
    require_at_most(words.len(), limits::WORDS, key)?;
    let is_sound = |word: &String| word.len() <= limits::WORD_BYTES && !word.contains('\0');
    require(
        words.iter().all(is_sound),
        key,
        format_args!("hold no zero byte, and no item over {} bytes", limits::WORD_BYTES),
    )
}

pub(super) fn check_files(files: &FileSet, key: &str) -> Checked {
    require_at_most(files.len(), limits::FILES_PER_TASK, key)?;
    files.keys().try_for_each(|path| {
        require(is_safe_path(path), key, format_args!("have plain paths inside one folder, and {path:?} is not one"))?;
        let is_below_a_file = path.match_indices('/').any(|(end, _)| files.contains_key(&path[..end]));
        require(!is_below_a_file, key, format_args!("not use one name for a file and a folder, as in {path:?}"))
    })
}
