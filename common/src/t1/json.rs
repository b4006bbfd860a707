//! Takes a JSON document apart, so that whatever is left over can be named.

use std::fmt;

use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value as Json};

use super::draft::Draft;
use crate::suggest;

/// Keys, each with the name that BAT's older files have for it.
const OLDER_KEYS: [(&str, &str); 6] = [
    ("Conditions", "constraints"),
    ("LocalSize", "blockSize"),
    ("GlobalSize", "gridSize"),
    ("Size", "length"),
    ("FillValue", "value"),
    ("DataSource", "path"),
];

/// The place in the file, what is wrong there, and the fix.
pub(super) type Refusal = String;

/// A value, and the keys that lead to it.
pub(super) struct Field {
    pub(super) place: String,
    pub(super) json: Json,
}

/// The fields of an object that have not been taken yet. A null counts as absent, and so does an optional
/// field that is empty.
pub(super) struct JsonObject {
    place: String,
    fields: Map<String, Json>,
}

impl Field {
    pub(super) fn refusal(&self, why: impl fmt::Display) -> Refusal {
        format!("{}: {why}", self.place)
    }

    pub(super) fn mismatch(&self, wanted: &str) -> Refusal {
        self.refusal(format_args!("it needs {wanted}, not {:.60}", self.json.to_string()))
    }

    /// `None` if it is empty.
    pub(super) fn filled(self) -> Option<Self> {
        (!is_empty(&self.json)).then_some(self)
    }

    pub(super) fn object(self) -> Result<JsonObject, Refusal> {
        let Json::Object(mut fields) = self.json else { return Err(self.mismatch("an object")) };
        fields.retain(|_, json| !json.is_null());
        Ok(JsonObject { place: self.place, fields })
    }

    /// A list's items, without the empty ones. BAT writes a list of one as the item alone.
    pub(super) fn items(self) -> Vec<Self> {
        let Json::Array(items) = self.json else { return vec![self] };
        let item = |(index, json)| Self { place: format!("{}[{index}]", self.place), json };
        items.into_iter().enumerate().filter(|(_, json)| !is_empty(json)).map(item).collect()
    }

    pub(super) fn text(&self) -> Result<String, Refusal> {
        let text = self.json.as_str().map(str::trim).filter(|text| !text.is_empty());
        text.map(str::to_owned).ok_or_else(|| self.mismatch("text"))
    }

    /// A number, or the text of an expression.
    pub(super) fn expression(&self) -> Result<String, Refusal> {
        if self.json.is_number() { Ok(self.json.to_string()) } else { self.text() }
    }

    pub(super) fn number(&self) -> Result<f64, Refusal> {
        let number = self.json.as_f64().or_else(|| self.json.as_str()?.trim().parse().ok());
        number.filter(|number: &f64| number.is_finite()).ok_or_else(|| self.mismatch("a number such as 1024 or 0.5"))
    }

    pub(super) fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, Refusal> {
        let written = self.text()?;
        let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&written));
        found.map(|(_, choice)| *choice).ok_or_else(|| {
            let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
            let advice = suggest::advice(&written, &names).unwrap_or_default();
            self.refusal(format_args!("it cannot be `{written:.60}`; {advice}"))
        })
    }
}

impl JsonObject {
    pub(super) fn parse(text: &str) -> Result<Self, Refusal> {
        let json = serde_json::from_str(text).and_then(|NoDuplicateKeys| serde_json::from_str(text));
        let json = json.map_err(|error| match error.to_string() {
            why if why.starts_with("recursion limit") => format!("it nests past the limit of 128 levels ({why})"),
            why if error.is_data() => why,
            why => format!("it is not valid JSON ({why}); look there for a comment, a stray comma or a NaN"),
        })?;
        let top = Field { place: "the top level".to_owned(), json }.object()?;
        Ok(Self { place: String::new(), ..top })
    }

    fn place_of(&self, key: &str) -> String {
        if self.place.is_empty() { key.to_owned() } else { format!("{}.{key}", self.place) }
    }

    pub(super) fn keys(&self) -> Vec<String> {
        self.fields.keys().cloned().collect()
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.written_key(key).is_some_and(|written| !is_empty(&self.fields[written]))
    }

    /// How the file writes `key`: exactly, or else in another case, or else by its older name.
    fn written_key(&self, key: &str) -> Option<&String> {
        let like = |key: &str| self.fields.keys().find(|written| written.trim().eq_ignore_ascii_case(key));
        let older = || like(OLDER_KEYS.iter().find(|(newer, _)| *newer == key)?.1);
        self.fields.get_key_value(key).map(|(exact, _)| exact).or_else(|| like(key)).or_else(older)
    }

    pub(super) fn take(&mut self, key: &str) -> Option<Field> {
        self.take_even_if_empty(key)?.filled()
    }

    pub(super) fn take_even_if_empty(&mut self, key: &str) -> Option<Field> {
        let written = self.written_key(key)?.clone();
        let (key, json) = self.fields.remove_entry(&written)?;
        Some(Field { place: self.place_of(&key), json })
    }

    pub(super) fn required(&mut self, key: &str) -> Result<Field, Refusal> {
        self.take_even_if_empty(key).ok_or_else(|| {
            let near = suggest::closest(key, self.fields.keys().map(String::as_str));
            let advice = near.map_or("a T1 file needs it".to_owned(), |near| format!("is `{near}` meant to be it?"));
            format!("{} is missing; {advice}", self.place_of(key))
        })
    }

    pub(super) fn items(&mut self, key: &str) -> Vec<Field> {
        self.take(key).map(Field::items).unwrap_or_default()
    }

    pub(super) fn optional<T>(
        &mut self,
        key: &str,
        read: impl FnOnce(&Field) -> Result<T, Refusal>,
    ) -> Result<Option<T>, Refusal> {
        self.take(key).as_ref().map(read).transpose()
    }

    /// Names the fields that nothing took.
    pub(super) fn finish(self, draft: &mut Draft) {
        let unused = self.fields.iter().filter(|(_, json)| !is_empty(json));
        unused.for_each(|(key, _)| draft.leave_out(self.place_of(key)));
    }
}

/// Whether it holds nothing, as `""`, `[""]` and `{"Name": ""}` do where a template was not filled in.
fn is_empty(json: &Json) -> bool {
    match json {
        Json::Null => true,
        Json::String(text) => text.trim().is_empty(),
        Json::Array(items) => items.iter().all(is_empty),
        Json::Object(fields) => fields.values().all(is_empty),
        Json::Bool(_) | Json::Number(_) => false,
    }
}

/// Any JSON in which no object has a key twice. A parser would silently keep the later one.
struct NoDuplicateKeys;

impl<'de> Deserialize<'de> for NoDuplicateKeys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($visit:ident($($scalar:ty)?)),*) => {
        $(fn $visit<E>(self $(, _: $scalar)?) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de> Visitor<'de> for NoDuplicateKeys {
    type Value = Self;

    accept!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self, A::Error> {
        let mut seen = std::collections::HashSet::new();
        while let Some((key, Self)) = fields.next_entry::<String, Self>()? {
            if let Some(key) = seen.replace(key) {
                return Err(de::Error::custom(format_args!("keep only one `{key}`; it is given again")));
            }
        }
        Ok(self)
    }
}
