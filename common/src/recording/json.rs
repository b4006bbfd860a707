//! Reads JSON as tuners write it, a piece at a time and with no tree of values.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// An object's fields in the order written, with their values still as text.
#[derive(Default)]
pub(super) struct Fields<'a>(pub Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'a> Fields<'a> {
    /// `None` unless `raw` is an object.
    pub(super) fn of(raw: &'a RawValue) -> Option<Self> {
        serde_json::from_str(raw.get()).ok()
    }

    /// A field that is there and not null.
    pub(super) fn get(&self, name: &str) -> Option<&'a RawValue> {
        self.written(name).filter(|raw| raw.get() != "null")
    }

    pub(super) fn written(&self, name: &str) -> Option<&'a RawValue> {
        self.0.iter().find(|(key, _)| key == name).map(|&(_, raw)| raw)
    }

    /// The JSON text of a configuration's values, in the order of `names`, which are the first entry's.
    pub(super) fn spellings(&self, names: &[String]) -> Result<Vec<Cow<'a, str>>, String> {
        let spellings: Option<Vec<_>> = names.iter().map(|name| Some(self.written(name)?.get().into())).collect();
        spellings.filter(|_| self.0.len() == names.len()).ok_or_else(|| {
            format!("its parameters differ from the first entry's ({}); keep one kernel to a file", names.join(", "))
        })
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.0.iter().map(|(name, _)| name.to_string()).collect()
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Fields<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct FieldName<'a>(#[serde(borrow)] Cow<'a, str>);

        struct FieldsVisitor;

        impl<'de> Visitor<'de> for FieldsVisitor {
            type Value = Fields<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Fields<'de>, A::Error> {
                let mut fields = Vec::with_capacity(32);
                while let Some((FieldName(name), raw)) = map.next_entry()? {
                    fields.push((name, raw));
                }
                Ok(Fields(fields))
            }
        }

        deserializer.deserialize_map(FieldsVisitor)
    }
}

pub(super) fn number(raw: &RawValue) -> Option<f64> {
    number_in(raw.get())
}

/// A file that has been through a spreadsheet may have its numbers in quotes.
pub(super) fn number_in(written: &str) -> Option<f64> {
    written.trim_matches(|c: char| c == '"' || c.is_ascii_whitespace()).parse().ok()
}

pub(super) fn string(raw: &RawValue) -> Option<String> {
    raw.get().starts_with('"').then(|| serde_json::from_str(raw.get()).ok())?
}

/// As [`string`], but `None` for one that is blank.
pub(super) fn word(raw: &RawValue) -> Option<String> {
    string(raw).filter(|text| !text.trim().is_empty())
}

/// The items of a list; none for anything else.
pub(super) fn items(raw: Option<&RawValue>) -> Vec<&RawValue> {
    raw.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
}

/// The numbers in a flat list, each multiplied by `scale`.
pub(super) fn numbers(raw: Option<&RawValue>, scale: f64) -> Vec<f64> {
    numbers_in(raw.map_or("", RawValue::get), scale)
}

pub(super) fn numbers_in(written: &str, scale: f64) -> Vec<f64> {
    let list = written.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or_default();
    list.split(',').filter_map(number_in).map(|number| number * scale).collect()
}

/// Makes JSON of what Python and a running tuner write. `NaN` and the infinities become `[]`, which is no number.
/// An unclosed file is cut after its last complete entry, and closed. Lines and columns stay as they were.
pub(super) fn repair(text: &str) -> Vec<u8> {
    /// Entries lie in an object or list that lies in the top-level object.
    const ENTRY_DEPTH: usize = 2;
    const NON_FINITE: [&[u8]; 3] = [b"NaN", b"Infinity", b"-Infinity"];

    let mut bytes = text.as_bytes().to_vec();
    let mut closers = Vec::new();
    let (mut whole_bytes, mut whole_closers) = (0, Vec::new());
    let mut at = 0;
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'"' => at = string_end(&bytes, at),
            b'N' | b'I' | b'-' => {
                if let Some(word) = NON_FINITE.iter().find(|word| bytes[at..].starts_with(word)) {
                    bytes[at..at + word.len()].fill(b' ');
                    bytes[at..at + 2].copy_from_slice(b"[]");
                    at += 1;
                }
            }
            b'{' | b'[' | b'}' | b']' => {
                match byte {
                    b'{' => closers.push(b'}'),
                    b'[' => closers.push(b']'),
                    // A mismatched bracket is damage rather than truncation: the parser will name the place.
                    _ if closers.pop() != Some(byte) => return bytes,
                    _ => {}
                }
                if closers.len() <= ENTRY_DEPTH {
                    whole_bytes = at + 1;
                    whole_closers.clone_from(&closers);
                }
            }
            _ => {}
        }
        at += 1;
    }
    if !closers.is_empty() && is_truncated(&bytes) {
        bytes.truncate(whole_bytes);
        bytes.extend(whole_closers.iter().rev());
    }
    bytes
}

/// Whether all that is wrong is that the text ends too soon. A lost quote or brace also leaves a file unclosed,
/// and cutting there would silently drop every later entry.
fn is_truncated(bytes: &[u8]) -> bool {
    // A cut through a number or a word such as `NaN` looks like a mistake in that word.
    let end = bytes.iter().rposition(|byte| b"{}[],:\"".contains(byte)).map_or(0, |at| at + 1);
    serde_json::from_slice::<serde::de::IgnoredAny>(&bytes[..end]).is_err_and(|error| error.is_eof())
}

fn string_end(bytes: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while let Some(&byte) = bytes.get(at).filter(|&&byte| byte != b'"') {
        at += if byte == b'\\' { 2 } else { 1 };
    }
    at
}
