//! The tree that an expression is parsed into.

use std::ops::Range;

use super::functions::Builtin;
use super::object::Object;

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub(super) kind: NodeKind,
    pub(super) span: Range<usize>,
    /// The longest path down to a leaf. Its limit bounds every recursion over the tree.
    pub(super) height: usize,
}

#[derive(Clone, Debug)]
pub(super) enum NodeKind {
    Constant(Object),
    Name(usize),
    Unary(UnaryOp, Box<Node>),
    Binary(BinaryOp, Box<Node>, Box<Node>),
    Compare(Box<Node>, Vec<(ComparisonOp, Node)>),
    And(Vec<Node>),
    Or(Vec<Node>),
    Conditional {
        test: Box<Node>,
        then: Box<Node>,
        otherwise: Box<Node>,
    },
    List(Vec<Node>),
    Tuple(Vec<Node>),
    /// A comprehension. A lazy one is a generator, which `all` and `any` stop early.
    Comprehension {
        element: Box<Node>,
        clauses: Vec<Clause>,
        lazy: bool,
    },
    Index(Box<Node>, Box<Node>),
    Slice(Box<Node>, Box<[Option<Node>; 3]>),
    Call(Builtin, Vec<Node>),
}

#[derive(Clone, Debug)]
pub(super) enum Clause {
    /// Several slots unpack each item.
    For(Vec<usize>, Node),
    If(Node),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum UnaryOp {
    Plus,
    Minus,
    Invert,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Modulo,
    Power,
    ShiftLeft,
    ShiftRight,
    BitAnd,
    BitOr,
    BitXor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ComparisonOp {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    NotIn,
}

impl ComparisonOp {
    /// Whether operands in this order satisfy it. `None` for a membership test.
    pub(super) fn accepts(self, order: std::cmp::Ordering) -> Option<bool> {
        Some(match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
            Self::In | Self::NotIn => return None,
        })
    }
}

impl NodeKind {
    pub(super) fn height(&self) -> usize {
        fn tallest<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> usize {
            nodes.into_iter().map(|node| node.height).max().unwrap_or(0)
        }
        1 + match self {
            Self::Constant(_) | Self::Name(_) => 0,
            Self::Unary(_, operand) => operand.height,
            Self::Binary(_, left, right) | Self::Index(left, right) => left.height.max(right.height),
            Self::Compare(first, rest) => first.height.max(tallest(rest.iter().map(|(_, node)| node))),
            Self::And(nodes) | Self::Or(nodes) | Self::List(nodes) | Self::Tuple(nodes) | Self::Call(_, nodes) => {
                tallest(nodes)
            }
            Self::Conditional { test, then, otherwise } => tallest([&**test, then, otherwise]),
            Self::Comprehension { element, clauses, .. } => {
                let nodes = clauses.iter().map(|(Clause::For(_, node) | Clause::If(node))| node);
                clauses.len() + element.height.max(tallest(nodes))
            }
            Self::Slice(sequence, parts) => sequence.height.max(tallest(parts.iter().flatten())),
        }
    }
}
