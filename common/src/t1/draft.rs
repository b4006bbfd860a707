//! The campaign file as it is being written. Text from the T1 file gets in only as a string or a comment.

use super::Imported;
use crate::text::is_unprintable;
use crate::value::Value;

const COMMENT_WIDTH: usize = 116;

#[derive(Default)]
pub(super) struct Draft {
    /// The lines above the task.
    pub(super) settings: Vec<String>,
    /// The task's keys.
    keys: Vec<String>,
    /// Its constraints, then its own tables, which TOML wants last.
    pub(super) space: Vec<String>,
    /// Terms of its dynamic shared memory.
    pub(super) shared_bytes: Vec<String>,
    obstacles: Vec<String>,
    notes: Vec<String>,
    left_out: Vec<String>,
}

impl Draft {
    pub(super) fn set(&mut self, key: &str, toml: String) {
        self.keys.push(format!("{key} = {toml}"));
    }

    /// Something that would make a run fail or mean something else.
    pub(super) fn obstacle(&mut self, text: impl AsRef<str>) {
        self.obstacles.push(one_line(text.as_ref()));
    }

    pub(super) fn note(&mut self, text: impl AsRef<str>) {
        self.notes.push(one_line(text.as_ref()));
    }

    pub(super) fn leave_out(&mut self, place: String) {
        self.left_out.push(one_line(&place));
    }

    pub(super) fn finish(mut self, file: &str, task: &str) -> Imported {
        if !self.shared_bytes.is_empty() {
            self.set("shared_memory", number_or_quoted(&self.shared_bytes.join(" + ")));
        }
        if !self.left_out.is_empty() {
            self.notes.push(format!("These have no counterpart, and are left out: {}.", self.left_out.join(", ")));
        }
        let mut lines = vec![format!("# Imported from {}. Save it beside that file.", one_line(file))];
        for (title, items) in [("It cannot run yet:", &self.obstacles), ("Changed or left out:", &self.notes)] {
            if !items.is_empty() {
                lines.push(format!("#\n# {title}"));
                lines.extend(items.iter().map(|item| bullet(item)));
            }
        }
        lines.push(String::new());
        lines.extend(self.settings.iter().map(|setting| format!("{setting}\n")));
        lines.push(format!("[[task]]\nname = {}", quoted(task)));
        lines.push(match self.obstacles.is_empty() {
            true => r#"backend = "cuda""#.to_owned(),
            false => r#"# backend = "cuda"   # once the points under "It cannot run yet" are settled"#.to_owned(),
        });
        lines.extend(self.keys.into_iter().chain(self.space));
        Imported { campaign: lines.join("\n") + "\n", obstacles: self.obstacles, notes: self.notes }
    }
}

fn bullet(text: &str) -> String {
    let (mut comment, mut line_start) = ("# -".to_owned(), 0);
    for word in text.split(' ') {
        if comment.len() - line_start + word.len() > COMMENT_WIDTH {
            line_start = comment.len();
            comment += "\n#  ";
        }
        comment += &format!(" {word}");
    }
    comment
}

pub(super) fn one_line(text: &str) -> String {
    text.replace(is_unprintable, " ")
}

pub(super) fn quoted(text: &str) -> String {
    let escaped = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if is_unprintable(c) => format!("\\u{:04X}", u32::from(c)),
        _ => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escaped).collect::<String>())
}

pub(super) fn number_or_quoted(expression: &str) -> String {
    expression.parse::<u32>().map_or_else(|_| quoted(expression), |number| number.to_string())
}

pub(super) fn value(value: &Value) -> String {
    value.to_toml(quoted)
}

/// `64` rather than `64.0`.
pub(super) fn number(number: f64) -> String {
    if number.fract() == 0.0 && number.abs() < 1e15 { number.to_string() } else { format!("{number:?}") }
}

pub(super) fn list(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", items.into_iter().collect::<Vec<_>>().join(", "))
}

/// A list with an item on each line. Each item brings its own comma, so that a comment can follow it.
pub(super) fn tall_list(items: impl IntoIterator<Item = String>) -> String {
    format!("[\n{}]", items.into_iter().map(|item| format!("  {item}\n")).collect::<String>())
}
