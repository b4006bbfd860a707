//! Partial evaluation: computes whatever needs no size, unrolls lists and loops, and leaves a portable tree.
//!
//! The tree may have no value where the expression has one. It never has another value, and never has one where the
//! expression raises an error. So where Python evaluates every item of a list, the tree uses `&` and `|`, which do too.

use std::collections::BTreeMap;

use super::{Op, Tree};
use crate::expr::error::StepCounter;
use crate::expr::evaluator::Evaluator;
use crate::expr::object::Object;
use crate::expr::syntax::{BinaryOp, Clause, ComparisonOp, Node, NodeKind, UnaryOp};
use crate::expr::{Expr, lexer};
use crate::value::{Value, Values};

const MAX_NODES: usize = 2000;
const MAX_ITEMS: usize = 256;
const UNARY_FUNCTIONS: [&str; 11] =
    ["abs", "bool", "ceil", "float", "floor", "int", "isqrt", "log", "log2", "round", "sqrt"];
const FOLDING_FUNCTIONS: [&str; 3] = ["gcd", "max", "min"];

type Lowered<T = Tree> = Result<T, String>;

/// Accepts only what a dispatch file may hold, and computes nothing.
pub(super) fn as_written(expr: &Expr) -> Lowered {
    Lowering { expr, bound: BTreeMap::new(), computes: false, steps: StepCounter::default() }.scalar(&expr.root)
}

pub(super) fn partially_evaluated(expr: &Expr, fixed: &Values) -> Lowered {
    let known = |(slot, name): (usize, &String)| Some((slot, Binding::Known(fixed.get(name)?.into())));
    let bound = expr.slots.iter().enumerate().filter_map(known).collect();
    Lowering { expr, bound, computes: true, steps: StepCounter::default() }.scalar(&expr.root)
}

pub(super) fn one_of(names: &[&str], rows: &[Vec<Value>]) -> Lowered {
    let name = |name: &&str| Ok(Tree::Name((*name).to_owned()));
    if let [only] = names {
        let values = rows.iter().flatten().cloned().map(constant);
        return apply(Op::Compare(ComparisonOp::In), [name(only)].into_iter().chain(values).collect::<Lowered<_>>()?);
    }
    let equal = |(size, value): (_, &Value)| compare(ComparisonOp::Equal, name(size)?, constant(value.clone())?);
    let row = |row: &Vec<Value>| joined(Op::And, names.iter().zip(row).map(equal).collect::<Lowered<_>>()?);
    joined(Op::Or, rows.iter().map(row).collect::<Lowered<_>>()?)
}

#[derive(Clone)]
enum Binding {
    Known(Object),
    /// A loop's variable that stands for a size.
    Size(String),
}

/// An item of a list, which is there only if `condition` holds.
struct Item {
    condition: Option<Tree>,
    value: Tree,
}

struct Lowering<'a> {
    expr: &'a Expr,
    /// By slot. Any other name is a size.
    bound: BTreeMap<usize, Binding>,
    computes: bool,
    steps: StepCounter,
}

impl Lowering<'_> {
    fn refusal<T>(&self, node: &Node) -> Lowered<T> {
        Err(format!("a dispatch file cannot compute `{}`", &self.expr.text[node.span.clone()]))
    }

    /// The node's value, if evaluating it never reaches a size.
    fn known(&mut self, node: &Node) -> Option<Object> {
        if !self.computes {
            return None;
        }
        let look_up =
            |slot| if let Some(Binding::Known(known)) = self.bound.get(&slot) { Some(known.clone()) } else { None };
        let mut evaluator = Evaluator::new(&look_up);
        evaluator.steps.0 = self.steps.0;
        let result = evaluator.evaluate(node).ok();
        self.steps.0 = evaluator.steps.0;
        result
    }

    fn each<'n>(&mut self, nodes: impl IntoIterator<Item = &'n Node>) -> Lowered<Vec<Tree>> {
        nodes.into_iter().map(|node| self.scalar(node)).collect()
    }

    fn scalar(&mut self, node: &Node) -> Lowered {
        self.steps.take(1).map_err(|fault| fault.at(&node.span).message)?;
        if let Some(object) = self.known(node) {
            return constant_of(&object);
        }
        match &node.kind {
            NodeKind::Constant(object) => constant_of(object),
            NodeKind::Name(slot) => match self.bound.get(slot) {
                Some(Binding::Known(object)) => constant_of(object),
                Some(Binding::Size(name)) => Ok(Tree::Name(name.clone())),
                None => Ok(Tree::Name(self.expr.slots[*slot].clone())),
            },
            NodeKind::Unary(operator, operand) => apply(Op::Unary(*operator), self.each([&**operand])?),
            NodeKind::Binary(operator, left, right) => apply(Op::Binary(*operator), self.each([&**left, right])?),
            NodeKind::Compare(first, rest) => {
                let lefts = [&**first].into_iter().chain(rest.iter().map(|(_, right)| right));
                let links = lefts.zip(rest).map(|(left, (test, right))| self.comparison(left, *test, right));
                joined(Op::And, links.collect::<Lowered<_>>()?)
            }
            NodeKind::And(parts) => joined(Op::And, self.each(parts)?),
            NodeKind::Or(parts) => joined(Op::Or, self.each(parts)?),
            NodeKind::Conditional { test, then, otherwise } => match self.known(test) {
                Some(test) => self.scalar(if test.is_true() { then } else { otherwise }),
                None => apply(Op::If, self.each([&**test, then, otherwise])?),
            },
            NodeKind::Call(_, arguments) => self.call(node, arguments),
            NodeKind::Index(list, index) => {
                let index = self.known(index).and_then(|index| index.as_i64());
                let item = index.zip(self.plain_items(list).ok()).and_then(|(index, items)| {
                    let place = usize::try_from(if index < 0 { index + items.len() as i64 } else { index }).ok()?;
                    items.get(place).filter(|_| items.iter().all(cannot_fail)).cloned()
                });
                item.map_or_else(|| self.refusal(node), Ok)
            }
            _ => self.refusal(node),
        }
    }

    fn comparison(&mut self, left: &Node, test: ComparisonOp, right: &Node) -> Lowered {
        let left = self.scalar(left)?;
        if !matches!(test, ComparisonOp::In | ComparisonOp::NotIn) {
            return compare(test, left, self.scalar(right)?);
        }
        let found = match &right.kind {
            NodeKind::Call(_, ends) if self.computes && self.function_name(right) == "range" => {
                self.in_range(&left, right, ends)?
            }
            // In text, `in` looks for a part rather than for an item.
            _ if matches!(self.known(right), Some(Object::Text(_))) => return self.refusal(right),
            _ => {
                let items = self.items(right)?;
                if items.iter().all(|item| item.condition.is_none()) {
                    let values = items.into_iter().map(|item| item.value);
                    return apply(Op::Compare(test), [left].into_iter().chain(values).collect());
                }
                let matches = |Item { condition, value }| {
                    let equal = compare(ComparisonOp::Equal, left.clone(), value)?;
                    joined(Op::And, condition.into_iter().chain([equal]).collect())
                };
                let unequal = compare(ComparisonOp::NotEqual, left.clone(), left.clone())?;
                fold(Op::Binary(BinaryOp::BitOr), unequal, items.into_iter().map(matches))?
            }
        };
        if test == ComparisonOp::In { Ok(found) } else { apply(Op::Unary(UnaryOp::Not), vec![found]) }
    }

    fn in_range(&mut self, item: &Tree, range: &Node, ends: &[Node]) -> Lowered {
        let int = |int| Tree::Constant(Value::Int(int));
        let (start, stop, step) = match self.each(ends)?.as_slice() {
            [stop] => (int(0), stop.clone(), 1),
            [start, stop] => (start.clone(), stop.clone(), 1),
            [start, stop, Tree::Constant(Value::Int(step @ 1..))] => (start.clone(), stop.clone(), *step),
            _ => return self.refusal(range),
        };
        // `| 0` fails for a float, as `range` does.
        let whole = |end: &Tree| match end {
            Tree::Constant(Value::Int(_)) => Ok(end.clone()),
            _ => apply(Op::Binary(BinaryOp::BitOr), vec![end.clone(), int(0)]),
        };
        let remainder = |of: &Tree| apply(Op::Binary(BinaryOp::Modulo), vec![of.clone(), int(step)]);
        let others = [
            compare(ComparisonOp::Less, item.clone(), whole(&stop)?),
            compare(ComparisonOp::Equal, remainder(item)?, remainder(&start)?),
        ];
        fold(Op::Binary(BinaryOp::BitAnd), compare(ComparisonOp::LessOrEqual, whole(&start)?, item.clone())?, others)
    }

    fn function_name(&self, call: &Node) -> String {
        let tokens = lexer::tokens(&self.expr.text[call.span.clone()]).unwrap_or_default();
        let name = tokens.iter().map(|token| token.text).find(|text| !["(", "math", "."].contains(text));
        name.unwrap_or_default().to_owned()
    }

    fn call(&mut self, node: &Node, arguments: &[Node]) -> Lowered {
        let name = self.function_name(node);
        let among = |names: &[&'static str]| names.iter().copied().find(|known| *known == name).map(Op::Call);
        let fold_all = |op, parts: Vec<Tree>| {
            let mut parts = parts.into_iter();
            let first = parts.next().ok_or_else(|| format!("`{name}` is given no items"))?;
            fold(op, first, parts.map(Ok))
        };
        match (among(&UNARY_FUNCTIONS), among(&FOLDING_FUNCTIONS), arguments) {
            (Some(op), _, [_]) => return apply(op, self.each(arguments)?),
            (_, Some(op), [_, _, ..]) => return fold_all(op, self.each(arguments)?),
            _ if !self.computes => return self.refusal(node),
            (_, Some(op), [list]) if name != "gcd" => return fold_all(op, self.plain_items(list)?),
            _ => {}
        }
        match (name.as_str(), arguments) {
            ("pow", [_, _]) => apply(Op::Binary(BinaryOp::Power), self.each(arguments)?),
            ("log", [_, _]) => {
                let logs = self.each(arguments)?.into_iter().map(|part| apply(Op::Call("log"), vec![part]));
                apply(Op::Binary(BinaryOp::Divide), logs.collect::<Lowered<_>>()?)
            }
            ("sum" | "prod", [list]) => {
                let (operator, start) = if name == "sum" { (BinaryOp::Add, 0) } else { (BinaryOp::Multiply, 1) };
                let start = Tree::Constant(Value::Int(start));
                let items = self.items(list)?.into_iter().map(|Item { condition, value }| match condition {
                    Some(condition) => apply(Op::If, vec![condition, value, start.clone()]),
                    None => Ok(value),
                });
                fold(Op::Binary(operator), start.clone(), items)
            }
            ("all" | "any", [list]) => self.quantifier(name == "all", list),
            _ => self.refusal(node),
        }
    }

    fn quantifier(&mut self, is_all: bool, list: &Node) -> Lowered {
        let verdict = |Item { condition, value }| match condition {
            Some(condition) => apply(Op::If, vec![condition, truth(value)?, Tree::Constant(Value::Bool(is_all))]),
            None => truth(value),
        };
        let verdicts = self.items(list)?.into_iter().map(verdict);
        if matches!(list.kind, NodeKind::Comprehension { lazy: true, .. }) {
            return joined(if is_all { Op::And } else { Op::Or }, verdicts.collect::<Lowered<_>>()?);
        }
        let operator = if is_all { BinaryOp::BitAnd } else { BinaryOp::BitOr };
        fold(Op::Binary(operator), Tree::Constant(Value::Bool(is_all)), verdicts)
    }

    fn plain_items(&mut self, list: &Node) -> Lowered<Vec<Tree>> {
        let plain = self.items(list)?.into_iter().map(|item| item.condition.is_none().then_some(item.value));
        plain.collect::<Option<_>>().map_or_else(|| self.refusal(list), Ok)
    }

    fn items(&mut self, list: &Node) -> Lowered<Vec<Item>> {
        let always = |values: Vec<Tree>| values.into_iter().map(|value| Item { condition: None, value }).collect();
        if let Some(objects) = self.known_items(list) {
            return objects.iter().map(constant_of).collect::<Lowered<_>>().map(always);
        }
        match &list.kind {
            NodeKind::List(items) | NodeKind::Tuple(items) => self.each(items).map(always),
            NodeKind::Comprehension { element, clauses, .. } if self.computes => {
                let mut items = Vec::new();
                self.unroll(element, clauses, None, &mut items).map(|()| items)
            }
            _ => Err(format!("a dispatch file cannot look into `{}`", &self.expr.text[list.span.clone()])),
        }
    }

    fn known_items(&mut self, list: &Node) -> Option<Vec<Object>> {
        self.known(list)?.items(&mut self.steps).ok().map(|items| items.to_vec())
    }

    fn unroll(
        &mut self,
        element: &Node,
        clauses: &[Clause],
        condition: Option<Tree>,
        into: &mut Vec<Item>,
    ) -> Lowered<()> {
        match clauses.split_first() {
            None if into.len() == MAX_ITEMS => Err(format!("a loop gives more than {MAX_ITEMS} items")),
            None => self.scalar(element).map(|value| into.push(Item { condition, value })),
            Some((Clause::If(test), rest)) => match self.known(test).map(|test| test.is_true()) {
                Some(true) => self.unroll(element, rest, condition, into),
                Some(false) if condition.is_none() => Ok(()),
                _ => {
                    let both = joined(Op::And, condition.into_iter().chain([truth(self.scalar(test)?)?]).collect())?;
                    self.unroll(element, rest, Some(both), into)
                }
            },
            // With no items to hold it, an error in an earlier condition would be lost.
            Some((Clause::For(_, source), _)) if condition.is_some() => self.refusal(source),
            Some((Clause::For(slots, source), rest)) => {
                let outer = self.bound.clone();
                for bindings in self.iterations(slots.len(), source)? {
                    self.steps.take(outer.len() + 1).map_err(|fault| fault.at(&source.span).message)?;
                    self.bound.extend(slots.iter().copied().zip(bindings));
                    self.unroll(element, rest, None, into)?;
                }
                self.bound = outer;
                Ok(())
            }
        }
    }

    /// What a loop's `width` variables stand for in each of its turns.
    fn iterations(&mut self, width: usize, source: &Node) -> Lowered<Vec<Vec<Binding>>> {
        let turns: Option<Vec<Vec<Binding>>> = match (self.known_items(source), &source.kind) {
            (Some(items), _) if width == 1 => Some(items.into_iter().map(|item| vec![Binding::Known(item)]).collect()),
            (Some(items), _) => {
                let unpacked = |item: &Object| {
                    Some(item.items(&mut self.steps).ok()?.iter().cloned().map(Binding::Known).collect())
                };
                items.iter().map(unpacked).collect()
            }
            (None, NodeKind::List(items) | NodeKind::Tuple(items)) => {
                let unpacked = |item: &Node| match &item.kind {
                    _ if width == 1 => Some(vec![self.binding(item)?]),
                    NodeKind::List(parts) | NodeKind::Tuple(parts) => {
                        parts.iter().map(|part| self.binding(part)).collect()
                    }
                    _ => None,
                };
                items.iter().map(unpacked).collect()
            }
            _ => None,
        };
        turns.filter(|turns| turns.iter().all(|turn| turn.len() == width)).map_or_else(|| self.refusal(source), Ok)
    }

    fn binding(&mut self, node: &Node) -> Option<Binding> {
        self.known(node).map(Binding::Known).or_else(|| match self.scalar(node) {
            Ok(Tree::Name(name)) => Some(Binding::Size(name)),
            _ => None,
        })
    }
}

fn cannot_fail(tree: &Tree) -> bool {
    !matches!(tree, Tree::Apply(..))
}

fn constant_of(object: &Object) -> Lowered {
    constant(object.to_value().map_err(|fault| fault.at(&(0..0)).message)?)
}

fn constant(value: Value) -> Lowered {
    match &value {
        Value::Text(text) if text.contains(|c: char| c.is_control() && c != '\n' && c != '\t') => {
            Err(format!("{text:?} holds a control character"))
        }
        _ => Ok(Tree::Constant(value)),
    }
}

fn node_count(tree: &Tree) -> usize {
    if let Tree::Apply(_, parts) = tree { 1 + parts.iter().map(node_count).sum::<usize>() } else { 1 }
}

fn apply(op: Op, parts: Vec<Tree>) -> Lowered {
    let tree = Tree::Apply(op, parts);
    if node_count(&tree) > MAX_NODES { Err(format!("it takes more than {MAX_NODES} operations")) } else { Ok(tree) }
}

fn compare(test: ComparisonOp, left: Tree, right: Tree) -> Lowered {
    let is_known = [&left, &right].iter().all(|side| matches!(side, Tree::Constant(_)));
    let tree = apply(Op::Compare(test), vec![left, right])?;
    is_known.then(|| tree.evaluate(&Values::new())).flatten().map_or(Ok(tree), |result| constant_of(&result))
}

fn truth(tree: Tree) -> Lowered {
    match (tree.constant_truth(), &tree) {
        (Some(truth), _) => Ok(Tree::Constant(Value::Bool(truth))),
        (_, Tree::Apply(Op::Compare(_) | Op::Unary(UnaryOp::Not), _)) => Ok(tree),
        _ => apply(Op::Call("bool"), vec![tree]),
    }
}

fn fold(op: Op, first: Tree, others: impl IntoIterator<Item = Lowered>) -> Lowered {
    others.into_iter().try_fold(first, |total, next| apply(op, vec![total, next?]))
}

/// `and` or `or` of the parts, without those that constants make pointless.
fn joined(op: Op, mut parts: Vec<Tree>) -> Lowered {
    let ends_at = op == Op::Or;
    if let Some(last) = parts.iter().position(|part| part.constant_truth() == Some(ends_at)) {
        parts.truncate(last + 1);
    }
    let last = parts.pop().unwrap_or(Tree::Constant(Value::Bool(!ends_at)));
    parts.retain(|part| part.constant_truth().is_none());
    let is_boolean = |part: &Tree| matches!(part, Tree::Apply(Op::Compare(_), _));
    if last != Tree::Constant(Value::Bool(!ends_at)) || !parts.last().is_some_and(is_boolean) {
        parts.push(last);
    }
    if parts.len() == 1 { Ok(parts.remove(0)) } else { apply(op, parts) }
}
