//! Typed reading of TOML values. Each remembers its place in the file, so that an error can point at it.

use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::duration;
use super::error::{Problem, Read};
use super::keys::Section;
use crate::spec::{Key, SpecError};
use crate::suggest;
use crate::value::Value;

/// A whole file.
pub(super) struct Document<'a> {
    text: &'a str,
    root: Spanned<DeValue<'a>>,
}

impl<'a> Document<'a> {
    pub(super) fn parse(text: &'a str) -> Read<Self> {
        let root = DeTable::parse(text).map_err(|error| {
            let span = error.span().unwrap_or(0..0);
            let is_curly = text.get(span.clone()).is_some_and(|written| written.contains(['“', '”', '‘', '’']));
            let line_start = text.get(..span.start).and_then(|before| before.rfind('\n')).map_or(0, |end| end + 1);
            let line = text[line_start..].lines().next().unwrap_or_default();
            let help = if is_curly {
                Some("write straight quotes, not curly ones")
            } else if line.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
                Some("this line has an unusual space, such as a no-break one; type an ordinary space")
            } else if line.starts_with("```") {
                Some("remove the Markdown fence")
            } else if text.get(span.clone()).is_some_and(|written| matches!(written, "None" | "null")) {
                Some("TOML has no None; write `{}` for it")
            } else if error.message().contains("recurs") {
                Some("lists and tables nest past the limit of 80 levels")
            } else if error.message().contains("escape") {
                Some("write paths with `/`, or put text that holds `\\` in single quotes")
            } else {
                None
            };
            Problem::new(format!("this is not valid TOML: {}", error.message()), span)
                .with_advice(help.map(str::to_owned))
        })?;
        Ok(Self { text, root: Spanned::new(0..0, DeValue::Table(root.into_inner())) })
    }

    pub(super) fn top(&self) -> Read<Table<'_>> {
        Item { key: "", key_start: 0, value: &self.root, file: self.text }.table(Section::Top)
    }
}

/// A TOML value with its key. An item of a list has the list's key.
#[derive(Clone, Copy)]
pub(super) struct Item<'a> {
    pub(super) key: &'a str,
    key_start: usize,
    value: &'a Spanned<DeValue<'a>>,
    file: &'a str,
}

/// A table whose keys are all known.
#[derive(Clone, Copy)]
pub(super) struct Table<'a> {
    pub(super) item: Item<'a>,
    section: Section,
}

impl<'a> Table<'a> {
    pub(super) fn get(&self, key: &str) -> Option<Item<'a>> {
        self.item.get(key)
    }

    pub(super) fn optional<T>(&self, key: &str, read: impl FnOnce(Item<'a>) -> Read<T>) -> Read<Option<T>> {
        self.get(key).map(read).transpose()
    }

    /// `example` is a value to show if the key is missing.
    pub(super) fn required(&self, key: &str, example: &str) -> Read<Item<'a>> {
        self.get(key).ok_or_else(|| {
            let problem = self.item.problem(format!("`{key}` is missing {}", self.section.place()));
            problem.with_help(format!("add a line such as `{key} = {example}`"))
        })
    }

    /// The items of a list that may be left out.
    pub(super) fn list(&self, key: &str) -> Read<Vec<Item<'a>>> {
        self.optional(key, Item::list).map(Option::unwrap_or_default)
    }

    /// The entries of a table of the user's own names that may be left out.
    pub(super) fn entries(&self, key: &str) -> Read<Vec<Item<'a>>> {
        self.optional(key, Item::entries).map(Option::unwrap_or_default)
    }
}

impl<'a> Item<'a> {
    pub(super) fn problem(self, message: impl Into<String>) -> Problem {
        Problem::new(message, self.value.span())
    }

    pub(super) fn key_problem(self, message: impl Into<String>) -> Problem {
        Problem::new(message, self.key_start..self.key_start + self.key.len())
    }

    /// Points at bytes of a string's content, unless escapes have moved them.
    pub(super) fn problem_within(self, message: impl Into<String>, within: Range<usize>) -> Problem {
        let offset = self.as_text().and_then(|text| self.written().get(1..)?.find(text));
        let Some(start) = offset.map(|offset| self.value.span().start + 1 + offset) else {
            return self.problem(message);
        };
        Problem::new(message, start + within.start..start + within.end)
    }

    /// Gives `error` a place in the file, by following its key path from this item as far as the file has those keys.
    pub(super) fn locate(self, error: SpecError) -> Problem {
        let mut item = self;
        for key in &error.place {
            let inner = match key {
                Key::Name(name) => item.get(name),
                Key::Index(index) => item.list().ok().and_then(|items| items.get(*index).copied()),
            };
            let Some(inner) = inner else { break };
            item = inner;
        }
        match error.within {
            Some(within) => item.problem_within(error.message, within),
            None => item.problem(error.message),
        }
        .with_advice(error.help)
    }

    pub(super) fn line(self) -> usize {
        1 + self.file.bytes().take(self.value.span().start).filter(|&byte| byte == b'\n').count()
    }

    fn written(self) -> &'a str {
        self.file.get(self.value.span()).unwrap_or_default()
    }

    pub(super) fn mismatch(self, wanted: &str) -> Problem {
        let found = match self.value.get_ref() {
            DeValue::String(_) => "text",
            DeValue::Array(_) => "a list",
            DeValue::Table(_) => "a table",
            _ => self.written(),
        };
        self.problem(format!("`{}` needs {wanted}, not {found}", self.key))
    }

    /// As [`Self::mismatch`], for a number or a boolean.
    fn unquoted_mismatch(self, wanted: &str) -> Problem {
        let is_quoted = self.as_text().is_some_and(|text| text.parse::<f64>().is_ok() || text.parse::<bool>().is_ok());
        self.mismatch(wanted).with_advice(is_quoted.then(|| "drop the quotes".to_owned()))
    }

    pub(super) fn as_text(self) -> Option<&'a str> {
        self.value.get_ref().as_str()
    }

    pub(super) fn is_list(self) -> bool {
        self.value.get_ref().is_array()
    }

    pub(super) fn is_table(self) -> bool {
        self.value.get_ref().is_table()
    }

    pub(super) fn text(self) -> Read<&'a str> {
        self.as_text().ok_or_else(|| self.mismatch("text in quotes"))
    }

    pub(super) fn string(self) -> Read<String> {
        self.text().map(str::to_owned)
    }

    pub(super) fn boolean(self) -> Read<bool> {
        self.value.get_ref().as_bool().ok_or_else(|| self.unquoted_mismatch("`true` or `false`"))
    }

    pub(super) fn scalar(self) -> Read<Value> {
        match self.value.get_ref() {
            DeValue::String(text) => Ok(Value::Text(text.to_string())),
            DeValue::Boolean(flag) => Ok(Value::Bool(*flag)),
            DeValue::Integer(int) => {
                let int = i64::from_str_radix(int.as_str(), int.radix());
                int.map(Value::Int).map_err(|_| self.problem("this integer does not fit in 64 bits"))
            }
            DeValue::Float(float) => {
                let finite = float.as_str().parse().ok().filter(|float: &f64| float.is_finite());
                finite.map(Value::Float).ok_or_else(|| self.mismatch("a finite number"))
            }
            _ => Err(self.mismatch("a single value")),
        }
    }

    /// One of a parameter's values. TOML has no null, so `{}` stands for `None`.
    pub(super) fn value(self) -> Read<Value> {
        let single = |item: Self| match item.value.get_ref() {
            DeValue::Table(table) if table.is_empty() => Ok(Value::None),
            _ => item.scalar(),
        };
        if self.is_list() {
            self.list()?.into_iter().map(single).collect::<Read<_>>().map(Value::List)
        } else {
            single(self)
        }
    }

    pub(super) fn number(self) -> Read<f64> {
        let is_number = self.value.get_ref().is_integer() || self.value.get_ref().is_float();
        let number = if is_number { self.scalar()?.as_f64() } else { None };
        number.ok_or_else(|| self.unquoted_mismatch("a number"))
    }

    /// A whole number that is not negative. It may be written as a float, such as `1e6`.
    pub(super) fn count(self) -> Read<u64> {
        let count = match self.value.get_ref() {
            DeValue::Integer(int) => u64::from_str_radix(int.as_str(), int.radix()).ok(),
            _ => self
                .number()
                .ok()
                .filter(|number| number.fract() == 0.0 && (0.0..1e19).contains(number))
                .map(|n| n as u64),
        };
        count.ok_or_else(|| self.unquoted_mismatch("a whole number that is not negative"))
    }

    pub(super) fn duration(self) -> Read<std::time::Duration> {
        let written = self.as_text().unwrap_or(self.written());
        duration::parse(written)
            .map_err(|advice| self.problem(format!("`{}` needs a duration", self.key)).with_help(advice))
    }

    pub(super) fn seconds(self) -> Read<f64> {
        self.duration().map(|duration| duration.as_secs_f64())
    }

    pub(super) fn milliseconds(self) -> Read<f64> {
        self.duration().map(|duration| duration.as_nanos() as f64 / 1e6)
    }

    pub(super) fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Read<T> {
        let written = self.as_text().unwrap_or(self.written());
        choices.iter().find(|(name, _)| *name == written).map(|(_, choice)| *choice).ok_or_else(|| {
            let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
            self.problem(format!("`{}` cannot be `{written}`", self.key)).with_advice(suggest::advice(written, &names))
        })
    }

    pub(super) fn list(self) -> Read<Vec<Self>> {
        let Some(items) = self.value.get_ref().as_array() else {
            let help = match self.key {
                "task" => "write `[[task]]`, with two brackets, above each task",
                "command" | "flags" => r#"no shell splits it, so write each word apart: ["first", "second"]"#,
                _ => "put it in square brackets",
            };
            return Err(self.mismatch("a list").with_help(help));
        };
        Ok(items.iter().map(|value| Self { value, ..self }).collect())
    }

    pub(super) fn get(self, key: &str) -> Option<Self> {
        self.value.get_ref().as_table()?.get_key_value(key).map(|entry| self.entry(entry))
    }

    fn entry(self, (key, value): (&'a Spanned<std::borrow::Cow<'a, str>>, &'a Spanned<DeValue<'a>>)) -> Self {
        Self { key: key.get_ref(), key_start: key.span().start, value, file: self.file }
    }

    /// A table's entries, in the file's order.
    pub(super) fn entries(self) -> Read<Vec<Self>> {
        let table = self.value.get_ref().as_table().ok_or_else(|| self.mismatch("a table of `NAME = ...`"))?;
        let mut entries: Vec<Self> = table.iter().map(|entry| self.entry(entry)).collect();
        entries.sort_by_key(|entry| entry.key_start);
        Ok(entries)
    }

    pub(super) fn table(self, section: Section) -> Read<Table<'a>> {
        let known = section.keys();
        match self.entries()?.into_iter().find(|entry| !known.contains(&entry.key)) {
            None => Ok(Table { item: self, section }),
            Some(unknown) => Err(unknown
                .key_problem(format!("unknown key `{}` {}", unknown.key, section.place()))
                .with_advice(section.advice(unknown.key))),
        }
    }
}
