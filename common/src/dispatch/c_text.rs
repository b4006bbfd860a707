//! Users' names and values as C source, in which they can never become code of their own.

use std::collections::HashSet;

use crate::text::is_unprintable;
use crate::value::Value;

/// The words of C and C++ that no field may be named.
const KEYWORDS: &str = "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t \
    char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue \
    decltype default defined delete do double dynamic_cast else enum explicit export extern false float for friend goto \
    if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public \
    register reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast struct \
    switch template this thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned using \
    virtual void volatile wchar_t while xor xor_eq";

/// Gives out identifiers that differ from each other.
#[derive(Default)]
pub(super) struct Identifiers(HashSet<String>);

impl Identifiers {
    pub(super) fn claim(&mut self, name: &str) -> String {
        let mut plain: String = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        if !plain.starts_with(|c: char| c.is_ascii_alphabetic()) || plain.to_lowercase().starts_with("tunefleet") {
            plain.insert(0, 'x');
        }
        if KEYWORDS.split(' ').any(|keyword| keyword == plain) {
            plain.push('_');
        }
        let (mut free, mut number) = (plain.clone(), 1);
        while !self.0.insert(free.clone()) {
            number += 1;
            free = format!("{plain}_{number}");
        }
        free
    }
}

/// Text that can neither end a block comment, open another, nor form a trigraph.
pub(super) fn comment(text: &str) -> String {
    let plain = text.replace(|c: char| !(c.is_ascii_graphic() || c == ' ') || c == '\\', "_");
    plain.replace("*/", "* /").replace("/*", "/ *").replace("??", "? ? ")
}

fn string(text: &str) -> String {
    let escaped = |byte: u8| match byte {
        b'"' | b'\\' | b'?' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(escaped).collect::<String>())
}

/// A number as a number, and anything else as a string of what the kernel's compiler was given.
pub(super) fn literal(value: &Value) -> String {
    match value {
        Value::Int(i64::MIN) => "(-9223372036854775807 - 1)".to_owned(),
        Value::Text(text) => string(text),
        Value::None | Value::List(_) => string(&value.c_token()),
        number => number.c_token(),
    }
}

/// The value as a macro's argument. Text such as `float` or `std::byte` stays the tokens that it was for the kernel's
/// compiler, and any other becomes a string.
pub(super) fn argument(value: &Value) -> String {
    let is_tokens = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "_ :.".contains(c))
            && !text.contains("__VA_")
    };
    match value {
        Value::Text(text) if is_tokens(text) => text.clone(),
        Value::List(items) => format!("({})", items.iter().map(argument).collect::<Vec<_>>().join(", ")),
        Value::None => value.c_token(),
        other => literal(other),
    }
}

/// The value as what a `#define` stands for. Text stays the tokens that it was for the kernel's compiler, unless it could
/// reach past its line or be refused there. Then it becomes a string.
pub fn macro_body(value: &Value) -> String {
    match value {
        Value::Text(text) if !is_whole_tokens(text) => string(text),
        Value::List(items) => items.iter().map(macro_body).collect::<Vec<_>>().join(", "),
        other => other.c_token(),
    }
}

/// Whether every dialect of C and C++ reads the text as the same complete tokens, with no comment among them.
fn is_whole_tokens(text: &str) -> bool {
    let has_trigraph = "=/'()!<>-".chars().any(|last| text.contains(&format!("??{last}")));
    let pastes_nothing =
        ["##", "%:%:"].iter().any(|paste| text.trim().starts_with(paste) || text.trim().ends_with(paste));
    if has_trigraph || pastes_nothing || text.contains(is_unprintable) || text.contains("/*") || text.contains("__VA_")
    {
        return false;
    }
    let mut rest = text;
    loop {
        let (code, literal) = rest.split_at(rest.find(['"', '\'']).unwrap_or(rest.len()));
        if code.contains("//") || code.contains(|c: char| c == '\\' || !(c.is_ascii() || c.is_alphabetic())) {
            return false;
        }
        let Some(quote) = literal.chars().next() else { return true };
        let mut is_escaped = false;
        let is_end = |c: char| {
            let is_end = c == quote && !is_escaped;
            is_escaped = c == '\\' && !is_escaped;
            is_end
        };
        let Some((content, after)) = literal[1..].split_once(is_end) else { return false };
        let is_read_alike = match quote {
            // C++ reads a raw string, which ends where an ordinary one does only in this form.
            '"' if code.ends_with('R') => content.starts_with('(') && content.ends_with(')') && !content.contains('"'),
            // C++ reads a digit separator, as in `1'000'000`.
            '\'' if code.ends_with(|c: char| c.is_ascii_alphanumeric()) => {
                content.chars().all(|c| c.is_ascii_alphanumeric())
            }
            _ => true,
        };
        if !is_read_alike {
            return false;
        }
        rest = after;
    }
}

/// An expression of type `tunefleet_value`.
pub(crate) fn boxed(value: &Value) -> String {
    match value {
        Value::Bool(_) | Value::Int(_) => format!("tunefleet_integer({})", literal(value)),
        Value::Float(_) => format!("tunefleet_real({})", literal(value)),
        Value::Text(_) | Value::List(_) => format!("tunefleet_text({})", literal(value)),
        Value::None => "tunefleet_none()".to_owned(),
    }
}

/// The constant initialiser of a `tunefleet_value`.
pub(super) fn initialiser(value: &Value) -> String {
    match value {
        Value::Bool(_) | Value::Int(_) => format!("{{TUNEFLEET_INTEGER, {}, 0, \"\"}}", literal(value)),
        Value::Float(_) => format!("{{TUNEFLEET_REAL, 0, {}, \"\"}}", literal(value)),
        Value::Text(_) | Value::List(_) => format!("{{TUNEFLEET_TEXT, 0, 0, {}}}", literal(value)),
        Value::None => "{TUNEFLEET_NONE, 0, 0, \"\"}".to_owned(),
    }
}
