//! Walks a tree to its value, counting the steps.

use super::arithmetic;
use super::error::{self, ExprError, StepCounter, UnplacedError};
use super::functions::Builtin;
use super::object::Object;
use super::syntax::{Clause, ComparisonOp, Node, NodeKind};

type Evaluated<T = Object> = Result<T, ExprError>;

pub(super) struct Evaluator<'a> {
    /// The value of a free name, by slot.
    outer: &'a dyn Fn(usize) -> Option<Object>,
    /// Comprehension variables, innermost last.
    locals: Vec<(usize, Object)>,
    pub(super) steps: StepCounter,
}

/// A comprehension under way.
struct Collector<'a> {
    element: &'a Node,
    stop_at: Option<bool>,
    items: Vec<Object>,
}

impl Collector<'_> {
    fn has_stopped(&self) -> bool {
        self.items.last().is_some_and(|last| Some(last.is_true()) == self.stop_at)
    }
}

impl<'a> Evaluator<'a> {
    pub(super) fn new(outer: &'a dyn Fn(usize) -> Option<Object>) -> Self {
        Self { outer, locals: Vec::new(), steps: StepCounter::default() }
    }

    pub(super) fn evaluate(&mut self, node: &Node) -> Evaluated {
        let here = |fault: UnplacedError| fault.at(&node.span);
        self.steps.take(1).map_err(here)?;
        match &node.kind {
            NodeKind::Constant(object) => Ok(object.clone()),
            NodeKind::Name(slot) => self.look_up(*slot).map_err(here),
            NodeKind::Unary(operator, operand) => arithmetic::unary(*operator, &self.evaluate(operand)?).map_err(here),
            NodeKind::Binary(operator, left, right) => {
                let (left, right) = (self.evaluate(left)?, self.evaluate(right)?);
                arithmetic::binary(*operator, &left, &right, &mut self.steps).map_err(here)
            }
            NodeKind::Compare(first, rest) => self.chain(node, first, rest).map(Object::Bool),
            NodeKind::And(parts) => self.first_that_is(false, parts),
            NodeKind::Or(parts) => self.first_that_is(true, parts),
            NodeKind::Conditional { test, then, otherwise } => {
                let branch = if self.evaluate(test)?.is_true() { then } else { otherwise };
                self.evaluate(branch)
            }
            NodeKind::List(items) => self.each(items).map(|items| Object::List(items.into())),
            NodeKind::Tuple(items) => self.each(items).map(|items| Object::Tuple(items.into())),
            NodeKind::Comprehension { element, clauses, .. } => self.comprehension(element, clauses, None),
            NodeKind::Index(sequence, index) => {
                let (sequence, index) = (self.evaluate(sequence)?, self.evaluate(index)?);
                sequence.index(&index, &mut self.steps).map_err(here)
            }
            NodeKind::Slice(sequence, parts) => self.slice(node, sequence, parts),
            NodeKind::Call(function, arguments) => self.call(node, *function, arguments),
        }
    }

    fn look_up(&self, slot: usize) -> Result<Object, UnplacedError> {
        let local = self.locals.iter().rev().find(|(bound, _)| *bound == slot).map(|(_, object)| object.clone());
        local.or_else(|| (self.outer)(slot)).ok_or_else(|| UnplacedError::undefined("this name has no value"))
    }

    fn each(&mut self, nodes: &[Node]) -> Evaluated<Vec<Object>> {
        nodes.iter().map(|node| self.evaluate(node)).collect()
    }

    fn chain(&mut self, node: &Node, first: &Node, rest: &[(ComparisonOp, Node)]) -> Evaluated<bool> {
        let mut left = self.evaluate(first)?;
        for (operator, right) in rest {
            let right = self.evaluate(right)?;
            if !left.compare(*operator, &right, &mut self.steps).map_err(|fault| fault.at(&node.span))? {
                return Ok(false);
            }
            left = right;
        }
        Ok(true)
    }

    /// The first part with this truth, or else the last.
    fn first_that_is(&mut self, truth: bool, parts: &[Node]) -> Evaluated {
        let mut last = Object::Bool(!truth);
        for part in parts {
            last = self.evaluate(part)?;
            if last.is_true() == truth {
                break;
            }
        }
        Ok(last)
    }

    fn slice(&mut self, node: &Node, sequence: &Node, parts: &[Option<Node>; 3]) -> Evaluated {
        let sequence = self.evaluate(sequence)?;
        let mut ends = [None; 3];
        for (end, part) in ends.iter_mut().zip(parts) {
            if let Some(part) = part {
                *end = Some(self.evaluate(part)?.integer().map_err(|fault| fault.at(&part.span))?);
            }
        }
        sequence.slice(ends, &mut self.steps).map_err(|fault| fault.at(&node.span))
    }

    fn call(&mut self, node: &Node, function: Builtin, arguments: &[Node]) -> Evaluated {
        let arguments = match arguments {
            [Node { kind: NodeKind::Comprehension { element, clauses, lazy: true }, .. }] => {
                vec![self.comprehension(element, clauses, function.stops_at())?]
            }
            _ => self.each(arguments)?,
        };
        function.call(&arguments, &mut self.steps).map_err(|fault| fault.at(&node.span))
    }

    fn comprehension(&mut self, element: &Node, clauses: &[Clause], stop_at: Option<bool>) -> Evaluated {
        let mut collector = Collector { element, stop_at, items: Vec::new() };
        self.collect(clauses, &mut collector)?;
        Ok(Object::List(collector.items.into()))
    }

    fn collect(&mut self, clauses: &[Clause], collector: &mut Collector<'_>) -> Evaluated<()> {
        match clauses.split_first() {
            None => {
                let element = collector.element;
                error::checked_length(collector.items.len() as u128 + 1).map_err(|fault| fault.at(&element.span))?;
                collector.items.push(self.evaluate(element)?);
            }
            Some((Clause::If(test), rest)) => {
                if self.evaluate(test)?.is_true() {
                    self.collect(rest, collector)?;
                }
            }
            Some((Clause::For(slots, source), rest)) => {
                let here = |fault: UnplacedError| fault.at(&source.span);
                let outer_count = self.locals.len();
                for item in self.evaluate(source)?.items(&mut self.steps).map_err(here)?.iter() {
                    self.bind(slots, item).map_err(here)?;
                    self.collect(rest, collector)?;
                    self.locals.truncate(outer_count);
                    if collector.has_stopped() {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    fn bind(&mut self, slots: &[usize], item: &Object) -> Result<(), UnplacedError> {
        if let [slot] = slots {
            self.locals.push((*slot, item.clone()));
            return Ok(());
        }
        let parts = item.items(&mut self.steps)?;
        if parts.len() != slots.len() {
            return Err(UnplacedError::undefined(format!(
                "cannot unpack {} items into {} names",
                parts.len(),
                slots.len()
            )));
        }
        self.locals.extend(slots.iter().copied().zip(parts.iter().cloned()));
        Ok(())
    }
}
