//! Splits an expression into tokens.

use std::ops::Range;

use super::error::{ExprError, UnplacedError};
use super::object::Object;

/// Longer symbols come before their prefixes.
const SYMBOLS: [&str; 27] = [
    "**", "//", "<<", ">>", "<=", ">=", "==", "!=", "+", "-", "*", "/", "%", "&", "|", "^", "~", "<", ">", "(", ")",
    "[", "]", ",", ":", ".", "=",
];

/// A name, keyword, symbol or literal. The last token is empty.
pub(super) struct Token<'a> {
    pub(super) text: &'a str,
    pub(super) span: Range<usize>,
    pub(super) literal: Option<Object>,
}

pub(super) fn is_word_part(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

pub(super) fn tokens(text: &str) -> Result<Vec<Token<'_>>, ExprError> {
    let mut tokens = Vec::new();
    let mut start = 0;
    while let Some(first) = text[start..].chars().next() {
        let rest = &text[start..];
        let (length, literal) = if first.is_whitespace() {
            start += first.len_utf8();
            continue;
        } else if first == '#' {
            start += rest.find('\n').unwrap_or(rest.len());
            continue;
        } else if rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit()) {
            number(rest, start)?
        } else if first == '"' || first == '\'' {
            string(rest, first, start)?
        } else if is_word_part(first) {
            let word = &rest[..rest.find(|c| !is_word_part(c)).unwrap_or(rest.len())];
            let constant = match word {
                "True" | "False" => Some(Object::Bool(word == "True")),
                "None" => Some(Object::None),
                _ => None,
            };
            (word.len(), constant)
        } else {
            (symbol(rest, first, start)?, None)
        };
        tokens.push(Token { text: &rest[..length], span: start..start + length, literal });
        start += length;
    }
    tokens.push(Token { text: "", span: start..start, literal: None });
    Ok(tokens)
}

fn symbol(rest: &str, first: char, start: usize) -> Result<usize, ExprError> {
    let not_python = |found: &str| ExprError::syntax(format!("`{found}` is not Python"), start..start + found.len());
    if let Some((found, meant)) = [("&&", "and"), ("||", "or")].into_iter().find(|(found, _)| rest.starts_with(found)) {
        return Err(not_python(found).with_help(format!("write `{meant}`")));
    }
    SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)).map(|symbol| symbol.len()).ok_or_else(|| match first {
        '!' => not_python("!").with_help("write `not`"),
        '?' => not_python("?").with_help("write `A if TEST else B`"),
        _ => ExprError::syntax(format!("unexpected character {first:?}"), start..start + first.len_utf8()),
    })
}

fn number(rest: &str, start: usize) -> Result<(usize, Option<Object>), ExprError> {
    let radix = match rest.get(..2) {
        Some("0x" | "0X") => 16,
        Some("0o" | "0O") => 8,
        Some("0b" | "0B") => 2,
        _ => 10,
    };
    let is_exponent_sign = |at: usize, c| radix == 10 && matches!(c, '+' | '-') && rest[..at].ends_with(['e', 'E']);
    let end = rest.char_indices().find(|&(at, c)| !(is_word_part(c) || c == '.' || is_exponent_sign(at, c)));
    let written = &rest[..end.map_or(rest.len(), |(at, _)| at)];
    let span = start..start + written.len();
    let malformed = || ExprError::syntax(format!("`{written}` is not a number"), span.clone());
    let digits = written[if radix == 10 { 0 } else { 2 }..].replace('_', "");
    let object = if !digits.is_empty() && digits.chars().all(|c| c.is_digit(radix)) {
        let int = i128::from_str_radix(&digits, radix).map_err(|_| UnplacedError::overflow().at(&span))?;
        if radix == 10 && int != 0 && digits.starts_with('0') {
            return Err(malformed().with_help("drop the leading zeros"));
        }
        Object::Int(int)
    } else {
        let float = digits.parse().ok().filter(|_| radix == 10).ok_or_else(malformed)?;
        Object::float(float).map_err(|fault| fault.at(&span))?
    };
    Ok((written.len(), Some(object)))
}

fn string(rest: &str, quote: char, start: usize) -> Result<(usize, Option<Object>), ExprError> {
    let mut content = String::new();
    let mut chars = rest.char_indices().skip(1);
    while let Some((at, c)) = chars.next() {
        content.push(match c {
            '\n' => break,
            '\\' => match chars.next().map(|(_, escaped)| escaped) {
                Some('n') => '\n',
                Some('t') => '\t',
                Some(plain @ ('\\' | '\'' | '"')) => plain,
                _ => {
                    let error = ExprError::syntax("unsupported escape", start + at..start + at + 1);
                    return Err(error.with_help(r#"the escapes are \\, \', \", \n and \t"#));
                }
            },
            _ if c == quote => return Ok((at + 1, Some(Object::Text(content.into())))),
            _ => c,
        });
    }
    Err(ExprError::syntax("this string is never closed", start..start + 1))
}
