//! Lays a dispatch file out for people: one configuration, test or shape on each line.

use std::io;

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use super::{DispatchFile, FORMAT, FamilyTable, RuleNode, VERSION};

impl DispatchFile {
    pub fn to_json(&self) -> String {
        let families = self.families.iter().map(|(name, table)| field(name, &family(table)));
        let fields = [
            field("format", &line(&FORMAT)),
            field("version", &line(&VERSION)),
            field("campaign", &line(&self.campaign)),
            field("device", &line(&self.device)),
            field("families", &block('{', families, '}')),
        ];
        block('{', fields, '}') + "\n"
    }
}

fn family(table: &FamilyTable) -> String {
    let fields = [
        field("quality", &line(&table.quality)),
        field("notes", &lines(&table.notes)),
        field("sizes", &line(&table.sizes)),
        field("fixed_sizes", &line(&table.fixed_sizes)),
        field("derived_sizes", &lines(&table.derived_sizes)),
        field("configs", &lines(&table.configs)),
        field("default", &line(&table.default)),
        field("rule", &rule(&table.rule)),
        field("exact", &lines(&table.exact)),
    ];
    block('{', fields, '}')
}

fn rule(node: &RuleNode) -> String {
    let is_leaf = |node: &RuleNode| matches!(node, RuleNode::Leaf(_));
    match node {
        RuleNode::Split { test, then, otherwise } if !(is_leaf(then) && is_leaf(otherwise)) => {
            block('{', [field("if", &line(test)), field("then", &rule(then)), field("else", &rule(otherwise))], '}')
        }
        _ => line(node),
    }
}

fn field(name: &str, value: &str) -> String {
    format!("{}: {value}", line(&name))
}

fn lines(items: &[impl Serialize]) -> String {
    block('[', items.iter().map(line), ']')
}

/// JSON has no line break within a string, so every one in an item can be indented.
fn block(open: char, items: impl IntoIterator<Item = String>, close: char) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.replace('\n', "\n  ")).collect();
    if items.is_empty() { format!("{open}{close}") } else { format!("{open}\n  {}\n{close}", items.join(",\n  ")) }
}

/// JSON on one line, with a space after each comma and colon.
pub fn line(value: &impl Serialize) -> String {
    let mut bytes = Vec::new();
    value.serialize(&mut Serializer::with_formatter(&mut bytes, Spaced)).expect("tables have only text keys");
    String::from_utf8_lossy(&bytes).into_owned()
}

struct Spaced;

impl Formatter for Spaced {
    fn begin_array_value<W: ?Sized + io::Write>(&mut self, writer: &mut W, first: bool) -> io::Result<()> {
        writer.write_all(if first { b"" } else { b", " })
    }

    fn begin_object_key<W: ?Sized + io::Write>(&mut self, writer: &mut W, first: bool) -> io::Result<()> {
        self.begin_array_value(writer, first)
    }

    fn begin_object_value<W: ?Sized + io::Write>(&mut self, writer: &mut W) -> io::Result<()> {
        writer.write_all(b": ")
    }
}
