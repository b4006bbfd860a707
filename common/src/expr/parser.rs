//! Parses tokens by precedence climbing.

use std::ops::Range;

use super::Expr;
use super::error::{ExprError, UnplacedError};
use super::functions::Builtin;
use super::lexer::{self, Token};
use super::object::Object;
use super::syntax::{BinaryOp, Clause, ComparisonOp, Node, NodeKind, UnaryOp};
use crate::limits;

const KEYWORDS: [&str; 9] = ["and", "or", "not", "in", "if", "else", "for", "is", "lambda"];

// Python's precedences, loosest first. Those of the binary operators are in `binary_operator`.
const CONDITIONAL: u8 = 0;
const OR: u8 = 1;
const AND: u8 = 2;
const NOT: u8 = 3;
const COMPARISON: u8 = 4;
const SIGN: u8 = 11;

fn binary_operator(text: &str) -> Option<(BinaryOp, u8)> {
    Some(match text {
        "|" => (BinaryOp::BitOr, 5),
        "^" => (BinaryOp::BitXor, 6),
        "&" => (BinaryOp::BitAnd, 7),
        "<<" => (BinaryOp::ShiftLeft, 8),
        ">>" => (BinaryOp::ShiftRight, 8),
        "+" => (BinaryOp::Add, 9),
        "-" => (BinaryOp::Subtract, 9),
        "*" => (BinaryOp::Multiply, 10),
        "/" => (BinaryOp::Divide, 10),
        "//" => (BinaryOp::FloorDivide, 10),
        "%" => (BinaryOp::Modulo, 10),
        "**" => (BinaryOp::Power, 12),
        _ => return None,
    })
}

fn comparison_operator(text: &str) -> Option<ComparisonOp> {
    Some(match text {
        "==" | "is" => ComparisonOp::Equal,
        "!=" => ComparisonOp::NotEqual,
        "<" => ComparisonOp::Less,
        "<=" => ComparisonOp::LessOrEqual,
        ">" => ComparisonOp::Greater,
        ">=" => ComparisonOp::GreaterOrEqual,
        "in" => ComparisonOp::In,
        "not" => ComparisonOp::NotIn,
        _ => return None,
    })
}

type Parsed<T = Node> = Result<T, ExprError>;

pub(super) fn parse(text: &str) -> Parsed<Expr> {
    if text.len() > limits::EXPRESSION_BYTES {
        let message = format!("this expression is longer than the limit of {} bytes", limits::EXPRESSION_BYTES);
        return Err(UnplacedError::limit(message).at(&(0..0)));
    }
    let mut parser = Parser { tokens: lexer::tokens(text)?, ..Parser::default() };
    let root = parser.expression(CONDITIONAL)?;
    if !parser.peek().is_empty() {
        return Err(parser.unexpected("an operator"));
    }
    let mut seen = vec![false; parser.slots.len()];
    parser.uses.retain(|(slot, _)| !std::mem::replace(&mut seen[*slot], true));
    Ok(Expr { text: text.to_owned(), root, slots: parser.slots, free: parser.uses, node_count: parser.node_count })
}

#[derive(Default)]
struct Parser<'a> {
    tokens: Vec<Token<'a>>,
    position: usize,
    depth: usize,
    slots: Vec<String>,
    /// Uses of names that no comprehension has claimed.
    uses: Vec<(usize, Range<usize>)>,
    node_count: u64,
}

impl<'a> Parser<'a> {
    fn peek(&self) -> &'a str {
        self.tokens[self.position].text
    }

    fn here(&self) -> Range<usize> {
        self.tokens[self.position].span.clone()
    }

    /// From `start` to the end of the last token that was taken.
    fn since(&self, start: usize) -> Range<usize> {
        start..self.tokens[self.position - 1].span.end
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.peek() == text;
        self.position += usize::from(found);
        found
    }

    fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected(&format!("`{text}`"))) }
    }

    fn unexpected(&self, wanted: &str) -> ExprError {
        let error = |found: &str| ExprError::syntax(format!("expected {wanted}, found {found}"), self.here());
        match self.peek() {
            "" => error("the end of the expression"),
            "=" => error("`=`").with_help("compare with `==`"),
            "lambda" => error("`lambda`").with_help("write only the function's body, with the parameters' names"),
            other => error(&format!("`{other}`")),
        }
    }

    fn node(&mut self, kind: NodeKind, start: usize) -> Parsed {
        let (height, span) = (kind.height(), self.since(start));
        self.node_count += 1;
        if height > limits::EXPRESSION_DEPTH {
            Err(UnplacedError::too_deep().at(&span))
        } else {
            Ok(Node { kind, span, height })
        }
    }

    /// An expression whose operators bind at least as tightly as `floor`.
    fn expression(&mut self, floor: u8) -> Parsed {
        self.depth += 1;
        if self.depth > limits::EXPRESSION_DEPTH {
            return Err(UnplacedError::too_deep().at(&self.here()));
        }
        let mut left = self.prefixed(floor)?;
        while self.binds(floor) {
            let start = left.span.start;
            let kind = self.infix(left)?;
            left = self.node(kind, start)?;
        }
        self.depth -= 1;
        Ok(left)
    }

    fn binds(&self, floor: u8) -> bool {
        let precedence = match self.peek() {
            "if" => Some(CONDITIONAL),
            "or" => Some(OR),
            "and" => Some(AND),
            "[" => Some(u8::MAX),
            text if comparison_operator(text).is_some() => Some(COMPARISON),
            text => binary_operator(text).map(|(_, precedence)| precedence),
        };
        precedence.is_some_and(|precedence| precedence >= floor)
    }

    fn infix(&mut self, left: Node) -> Parsed<NodeKind> {
        if let Some((operator, precedence)) = binary_operator(self.peek()) {
            self.position += 1;
            let right = self.expression(if operator == BinaryOp::Power { SIGN } else { precedence + 1 })?;
            return Ok(NodeKind::Binary(operator, left.into(), right.into()));
        }
        match self.peek() {
            "or" => self.joined(left, "or", AND).map(NodeKind::Or),
            "and" => self.joined(left, "and", NOT).map(NodeKind::And),
            "if" => self.conditional(left),
            "[" => self.subscript(left),
            _ => self.comparisons(left),
        }
    }

    fn joined(&mut self, first: Node, word: &str, floor: u8) -> Parsed<Vec<Node>> {
        let mut parts = vec![first];
        while self.eat(word) {
            parts.push(self.expression(floor)?);
        }
        Ok(parts)
    }

    fn conditional(&mut self, then: Node) -> Parsed<NodeKind> {
        self.expect("if")?;
        let test = self.expression(OR)?.into();
        self.expect("else")?;
        Ok(NodeKind::Conditional { test, then: then.into(), otherwise: self.expression(CONDITIONAL)?.into() })
    }

    fn comparisons(&mut self, first: Node) -> Parsed<NodeKind> {
        let mut rest = Vec::new();
        while let Some(operator) = comparison_operator(self.peek()) {
            if self.peek() == "is" {
                rest.push(self.test_for_none()?);
                continue;
            }
            self.position += 1;
            if operator == ComparisonOp::NotIn {
                self.expect("in")?;
            }
            rest.push((operator, self.expression(COMPARISON + 1)?));
        }
        Ok(NodeKind::Compare(first.into(), rest))
    }

    /// `is None` or `is not None`. For other values, Python's `is` depends on where they lie in memory.
    fn test_for_none(&mut self) -> Parsed<(ComparisonOp, Node)> {
        let keyword = self.here();
        self.expect("is")?;
        let operator = if self.eat("not") { ComparisonOp::NotEqual } else { ComparisonOp::Equal };
        let right = self.expression(COMPARISON + 1)?;
        if !matches!(right.kind, NodeKind::Constant(Object::None)) {
            return Err(ExprError::syntax("`is` tests only for `None`", keyword).with_help("compare with `==`"));
        }
        Ok((operator, right))
    }

    fn subscript(&mut self, sequence: Node) -> Parsed<NodeKind> {
        self.expect("[")?;
        let mut parts = Box::new([None, None, None]);
        if self.peek() != ":" {
            let index = self.expression(CONDITIONAL)?;
            if self.eat("]") {
                return Ok(NodeKind::Index(sequence.into(), index.into()));
            }
            parts[0] = Some(index);
        }
        for part in &mut parts[1..] {
            if self.eat(":") && !matches!(self.peek(), ":" | "]") {
                *part = Some(self.expression(CONDITIONAL)?);
            }
        }
        self.expect("]")?;
        Ok(NodeKind::Slice(sequence.into(), parts))
    }

    fn prefixed(&mut self, floor: u8) -> Parsed {
        let start = self.here().start;
        let (operator, precedence) = match self.peek() {
            "not" if floor <= NOT => (UnaryOp::Not, NOT),
            "+" => (UnaryOp::Plus, SIGN),
            "-" => (UnaryOp::Minus, SIGN),
            "~" => (UnaryOp::Invert, SIGN),
            _ => return self.atom(),
        };
        self.position += 1;
        let operand = self.expression(precedence)?;
        self.node(NodeKind::Unary(operator, operand.into()), start)
    }

    fn atom(&mut self) -> Parsed {
        let start = self.here().start;
        let kind = if let Some(literal) = self.tokens[self.position].literal.clone() {
            self.position += 1;
            NodeKind::Constant(literal)
        } else if self.eat("[") {
            match self.items("]")? {
                Items::Comprehension(element, clauses) => NodeKind::Comprehension { element, clauses, lazy: false },
                Items::Bare(item) => NodeKind::List(vec![*item]),
                Items::Listed(items) => NodeKind::List(items),
            }
        } else if self.eat("(") {
            match self.items(")")? {
                Items::Comprehension(..) => {
                    let error = ExprError::syntax("a generator must be a function's only argument", self.since(start));
                    return Err(error.with_help("make it a list, with square brackets"));
                }
                Items::Bare(inner) => return Ok(Node { span: self.since(start), ..*inner }),
                Items::Listed(items) => NodeKind::Tuple(items),
            }
        } else {
            self.name_or_call()?
        };
        self.node(kind, start)
    }

    fn name(&mut self, wanted: &str) -> Parsed<&'a str> {
        let Token { text, ref literal, .. } = self.tokens[self.position];
        if literal.is_some() || !text.starts_with(lexer::is_word_part) || KEYWORDS.contains(&text) {
            return Err(self.unexpected(wanted));
        }
        self.position += 1;
        Ok(text)
    }

    fn slot(&mut self, name: &str) -> usize {
        self.slots.iter().position(|known| known == name).unwrap_or_else(|| {
            self.slots.push(name.to_owned());
            self.slots.len() - 1
        })
    }

    fn name_or_call(&mut self) -> Parsed<NodeKind> {
        let start = self.here().start;
        let mut name = self.name("a value")?;
        if name == "math" && self.eat(".") {
            name = self.name("a function")?;
        } else if self.peek() != "(" {
            let slot = self.slot(name);
            self.uses.push((slot, self.since(start)));
            return Ok(NodeKind::Name(slot));
        }
        let function = Builtin::named(name, self.since(start))?;
        self.expect("(")?;
        let arguments = match self.items(")")? {
            Items::Comprehension(element, clauses) => {
                vec![self.node(NodeKind::Comprehension { element, clauses, lazy: true }, start)?]
            }
            Items::Bare(argument) => vec![*argument],
            Items::Listed(arguments) => arguments,
        };
        Ok(NodeKind::Call(function, arguments))
    }

    /// What stands between brackets, and the closing one.
    fn items(&mut self, close: &str) -> Parsed<Items> {
        let first_use = self.uses.len();
        let mut items = Vec::new();
        while !self.eat(close) {
            let item = self.expression(CONDITIONAL)?;
            if items.is_empty() && self.peek() == "for" {
                let clauses = self.clauses(first_use)?;
                return self.expect(close).map(|()| Items::Comprehension(item.into(), clauses));
            }
            if items.is_empty() && self.eat(close) {
                return Ok(Items::Bare(item.into()));
            }
            items.push(item);
            if !self.eat(",") && self.peek() != close {
                return Err(self.unexpected(&format!("`,` or `{close}`")));
            }
        }
        Ok(Items::Listed(items))
    }

    /// The clauses of a comprehension whose element's names start at `first_use`.
    fn clauses(&mut self, first_use: usize) -> Parsed<Vec<Clause>> {
        let mut element_uses = self.uses.split_off(first_use);
        let (mut clauses, mut bound, mut inner_start) = (Vec::new(), Vec::new(), first_use);
        loop {
            let clause_start = self.uses.len();
            let clause = if self.eat("for") {
                Clause::For(self.targets()?, self.expression(OR)?)
            } else if self.eat("if") {
                Clause::If(self.expression(OR)?)
            } else {
                break;
            };
            let clause_uses = self.uses.split_off(clause_start);
            self.uses.extend(clause_uses.into_iter().filter(|(slot, _)| !bound.contains(slot)));
            if let Clause::For(slots, _) = &clause {
                bound.extend_from_slice(slots);
            }
            if clauses.is_empty() {
                inner_start = self.uses.len();
            }
            clauses.push(clause);
        }
        // Past the first `for`, Python hides the outer name, and reads whatever an earlier iteration left in it.
        if let Some((_, span)) = self.uses[inner_start..].iter().find(|(slot, _)| bound.contains(slot)) {
            return Err(UnplacedError::limit("this name is used before the `for` that sets it").at(span));
        }
        element_uses.retain(|(slot, _)| !bound.contains(slot));
        self.uses.splice(first_use..first_use, element_uses);
        Ok(clauses)
    }

    fn targets(&mut self) -> Parsed<Vec<usize>> {
        let bracketed = self.eat("(");
        let mut slots = Vec::new();
        while slots.is_empty() || self.eat(",") {
            let name = self.name("a name")?;
            slots.push(self.slot(name));
        }
        if bracketed {
            self.expect(")")?;
        }
        self.expect("in").map(|()| slots)
    }
}

enum Items {
    /// One item and no comma.
    Bare(Box<Node>),
    Listed(Vec<Node>),
    Comprehension(Box<Node>, Vec<Clause>),
}
