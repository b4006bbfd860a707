//! A dispatch file as a header for C99, C++ and CUDA host code.

use std::collections::{BTreeMap, BTreeSet};

use super::c_text::{Identifiers, argument, comment, initialiser, literal};
use super::picker::Branch;
use super::{DispatchFile, FamilyTable, Picker, SizeType};
use crate::expr::portable::Term;
use crate::value::Value;

const ARITHMETIC: &str = include_str!("arithmetic.h");

const HOW_TO_USE: &str = "\
 * For each family NAME:
 *   NAME_pick(sizes)              the index of the configuration to use, or -1 if none may be used
 *   NAME_pick_with(sizes, fixed)  the same, where sizes that had one value in tuning have another
 *   NAME_values(index)            a pointer to its values, or a null pointer for -1
 *   NAME_CONFIGS(X)               X(index, values...) for each configuration, to instantiate the kernel
 * Link with -lm if a test or a requirement uses **, sqrt or a logarithm.";

/// The error says what is wrong with the file.
pub fn c_header(file: &DispatchFile) -> Result<String, String> {
    let mut prefixes = Identifiers::default();
    let mut body = String::new();
    for (name, table) in &file.families {
        let family = Family::new(prefixes.claim(&name.to_lowercase()), Picker::new(table)?);
        body += &format!("\n/* The family {}. */\n{}", comment(name), family.source());
    }
    let guard = format!("TUNEFLEET_DISPATCH_{}", &blake3::hash(body.as_bytes()).to_hex()[..16].to_uppercase());
    let title = comment(&format!("the campaign {}, on the device class {}", file.campaign, file.device));
    Ok(format!(
        "/* Picks configurations of {title}. Written by tunefleet.\n *\n {HOW_TO_USE}\n */\n\
         {ARITHMETIC}\n#ifndef {guard}\n#define {guard}\n{body}#endif\n"
    ))
}

/// A member of a struct.
struct Field<'a> {
    name: &'a str,
    identifier: String,
    kind: SizeType,
}

impl<'a> Field<'a> {
    fn all(named: impl Iterator<Item = (&'a str, SizeType)>) -> Vec<Self> {
        let mut identifiers = Identifiers::default();
        named.map(|(name, kind)| Self { name, identifier: identifiers.claim(name), kind }).collect()
    }

    fn declaration(&self) -> String {
        let kind = match self.kind {
            SizeType::Integer => "long long ",
            SizeType::Float => "double ",
            SizeType::Text => "const char *",
            SizeType::Mixed => "tunefleet_value ",
        };
        format!("{kind}{};", self.identifier)
    }

    fn initialiser(&self, value: &Value) -> String {
        match (self.kind, self.kind.convert(value)) {
            (SizeType::Mixed, _) | (_, None) => initialiser(value),
            (_, Some(converted)) => literal(&converted),
        }
    }

    /// This member of the struct `of`, as a `tunefleet_value`.
    fn read(&self, of: &str) -> String {
        let function = match self.kind {
            SizeType::Integer => "tunefleet_integer",
            SizeType::Float => "tunefleet_real",
            SizeType::Text => "tunefleet_text",
            SizeType::Mixed => "",
        };
        format!("{function}({of}.{})", self.identifier)
    }
}

struct Family<'a> {
    prefix: String,
    table: &'a FamilyTable,
    picker: Picker<'a>,
    varying: Vec<Field<'a>>,
    fixed: Vec<Field<'a>>,
    parameters: Vec<Field<'a>>,
    /// Each size's place in the generated function's array: those of a pick, and then the derived ones.
    places: BTreeMap<&'a str, usize>,
}

impl<'a> Family<'a> {
    fn new(prefix: String, picker: Picker<'a>) -> Self {
        let table = picker.table;
        let sizes = table.sizes.iter().map(|(name, kind)| (name.as_str(), *kind));
        let (fixed, varying) =
            Field::all(sizes).into_iter().partition(|size| table.fixed_sizes.contains_key(size.name));
        let names: BTreeSet<&String> = table.configs.iter().flat_map(|choice| choice.values.keys()).collect();
        let parameters = Field::all(names.into_iter().map(|name| {
            (
                name.as_str(),
                SizeType::of(table.configs.iter().map(|choice| choice.values.get(name).unwrap_or(&Value::None))),
            )
        }));
        let derived = table.derived_sizes.iter().map(|(name, _)| name);
        let places = table.sizes.keys().chain(derived).map(String::as_str).zip(0..).collect();
        Self { prefix, table, picker, varying, fixed, parameters, places }
    }

    /// Kernels take their parameters and sizes as macros, so any macro with a field's name is set aside meanwhile.
    fn source(&self) -> String {
        let fields = self.varying.iter().chain(&self.fixed).chain(&self.parameters);
        let names: BTreeSet<&str> = fields.map(|field| field.identifier.as_str()).collect();
        let hide: String =
            names.iter().map(|name| format!("#pragma push_macro(\"{name}\")\n#undef {name}\n")).collect();
        let restore: String = names.iter().map(|name| format!("#pragma pop_macro(\"{name}\")\n")).collect();
        [hide, self.types(), self.configs(), self.pick(), restore].join("\n")
    }

    fn types(&self) -> String {
        let declare = |suffix: &str, fields: &[Field<'_>]| {
            let members: Vec<String> = fields.iter().map(Field::declaration).collect();
            let members = if members.is_empty() { "char unused;".to_owned() } else { members.join(" ") };
            format!("typedef struct {{ {members} }} {}_{suffix};\n", self.prefix)
        };
        let fixed = if self.fixed.is_empty() { String::new() } else { declare("fixed", &self.fixed) };
        declare("sizes", &self.varying) + &fixed + &declare("config", &self.parameters)
    }

    fn configs(&self) -> String {
        let (prefix, upper, count) = (&self.prefix, self.prefix.to_uppercase(), self.table.configs.len());
        let (mut calls, mut rows) = (String::new(), String::new());
        for (index, choice) in self.table.configs.iter().enumerate() {
            let value = |field: &Field<'_>| choice.values.get(field.name).unwrap_or(&Value::None);
            let arguments: String =
                self.parameters.iter().map(|field| format!(", {}", argument(value(field)))).collect();
            calls += &format!(" \\\n    tunefleet_each({index}{arguments})");
            rows +=
                &format!("        {},\n", braces(self.parameters.iter().map(|field| field.initialiser(value(field)))));
        }
        let order: String = self.parameters.iter().map(|field| format!(", {}", field.identifier)).collect();
        let look_up = if count == 0 {
            "    (void)index;\n    return 0;\n".to_owned()
        } else {
            format!(
                "    static const {prefix}_config configs[] = {{\n{rows}    }};\n    \
                 return index >= 0 && index < {count} ? &configs[index] : 0;\n"
            )
        };
        format!(
            "#define {upper}_CONFIG_COUNT {count}\n/* The macro is given (index{order}). */\n\
             #define {upper}_CONFIGS(tunefleet_each){calls}\n\n\
             static inline const {prefix}_config *{prefix}_values(int index) {{\n{look_up}}}\n"
        )
    }

    fn pick(&self) -> String {
        let prefix = &self.prefix;
        let body = [self.read_sizes(), self.exact(), self.rule()].concat().replace('\n', "\n    ");
        let body = body.trim_end();
        if self.fixed.is_empty() {
            return format!("static inline int {prefix}_pick({prefix}_sizes sizes) {{\n    {body}\n}}\n");
        }
        let tuned = braces(self.fixed.iter().map(|field| field.initialiser(&self.table.fixed_sizes[field.name])));
        format!(
            "static inline int {prefix}_pick_with({prefix}_sizes sizes, {prefix}_fixed fixed) {{\n    {body}\n}}\n\n\
             static inline int {prefix}_pick({prefix}_sizes sizes) {{\n    \
             const {prefix}_fixed tuned = {tuned};\n    return {prefix}_pick_with(sizes, tuned);\n}}\n"
        )
    }

    fn read_sizes(&self) -> String {
        let mut text = if self.varying.is_empty() { "(void)sizes;\n".to_owned() } else { String::new() };
        text += &format!("tunefleet_value size[{}];\n", self.places.len().max(1));
        for (fields, of) in [(&self.varying, "sizes"), (&self.fixed, "fixed")] {
            for field in fields {
                let size = self.variable(field.name);
                text += &format!("{size} = {};\n", field.read(of));
                if field.kind != SizeType::Integer {
                    text += &format!("if ({size}.kind == TUNEFLEET_ERROR) return -1;\n");
                }
            }
        }
        for (name, term) in &self.picker.derived_sizes {
            let (size, value) = (self.variable(name), term.to_c(&|name| self.variable(name)));
            text += &format!("/* {} */\n{size} = {value};\n", comment(&format!("{name} = {term}")));
        }
        text + "(void)size;\n"
    }

    fn exact(&self) -> String {
        let answer = |answer: &Option<usize>| answer.map_or("-1".to_owned(), |place| place.to_string());
        let (exact, width) = (&self.picker.exact, self.table.sizes.len());
        match exact.values().next() {
            None => return String::new(),
            Some(only) if width == 0 => return format!("if (sizeof size) return {};\n", answer(only)),
            Some(_) => {}
        }
        let row = |sizes: &[Value]| sizes.iter().map(|size| initialiser(size) + ",").collect::<Vec<_>>().join(" ");
        let rows: String = exact.keys().map(|key| format!("    {}\n", row(&key.0))).collect();
        format!(
            "/* Tuned shapes whose answer is not the rule's. */\n\
             static const tunefleet_value shapes[] = {{\n{rows}}};\nstatic const int answers[] = {};\n\
             const int found = tunefleet_find(shapes, {}, {width}, size);\nif (found >= 0) return answers[found];\n",
            braces(exact.values().map(answer)),
            exact.len(),
        )
    }

    fn rule(&self) -> String {
        let mut used = BTreeSet::new();
        let tree = self.branch(&self.picker.rule, &mut used);
        let allowed = |place: usize| {
            let terms = &self.picker.requirements[place];
            let shown = terms.iter().map(Term::to_string).collect::<Vec<_>>().join("; ");
            let tests = terms.iter().map(|term| self.test(term)).collect::<Vec<_>>().join("\n    && ");
            format!("/* {} */\nconst int allows_{place} = {tests};\n", comment(&shown))
        };
        used.into_iter().map(allowed).collect::<String>() + &tree
    }

    /// Adds to `used` the configurations whose requirements it asks about.
    fn branch(&self, node: &Branch<'_>, used: &mut BTreeSet<usize>) -> String {
        match node {
            Branch::Leaf(candidates) => {
                let mut text = "return ".to_owned();
                for place in candidates.iter().copied().chain(self.table.default) {
                    if self.picker.requirements[place].is_empty() {
                        return format!("{text}{place};\n");
                    }
                    used.insert(place);
                    text += &format!("allows_{place} ? {place} : ");
                }
                text + "-1;\n"
            }
            Branch::Split(test, sides) => {
                let then = self.branch(&sides[0], used).trim_end().replace('\n', "\n    ");
                let (shown, otherwise) = (comment(&test.to_string()), self.branch(&sides[1], used));
                format!("/* {shown} */\nif ({}) {{\n    {then}\n}}\n{otherwise}", self.test(test))
            }
        }
    }

    fn test(&self, term: &Term) -> String {
        format!("tunefleet_holds({})", term.to_c(&|name| self.variable(name)))
    }

    fn variable(&self, size: &str) -> String {
        format!("size[{}]", self.places[size])
    }
}

fn braces(items: impl Iterator<Item = String>) -> String {
    let items: Vec<String> = items.collect();
    format!("{{{}}}", if items.is_empty() { "0".to_owned() } else { items.join(", ") })
}
