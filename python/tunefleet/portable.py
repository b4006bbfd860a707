"""Evaluates the expressions of a dispatch file as `tunefleet pick` and the generated C do.

They are a small part of Python, in which an integer has 64 bits. `common/src/expr/portable` defines it. The text is
only parsed, and each node that is allowed becomes a closure, so nothing in a file is ever run as code.
"""

import ast
import functools
import math
import operator
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

Term = Callable[[Mapping[str, Any]], Any]
"""Gives an expression's value for some sizes, or raises one of `UNDEFINED`."""

UNDEFINED = (ArithmeticError, LookupError, TypeError, ValueError)
INTEGERS = range(-(2**63), 2**63)
MAX_EXACT_FLOAT = 2**53

_MAX_BYTES = 16 * 1024
_MAX_DEPTH = 100
# A string, a number, or a word that is not called.
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\d[\w.]*|\w+\b(?!\s*\()""")
_NAME = re.compile(r"(?!(and|or|not|in|if|else|True|False|None)$)[^\W\d]\w*")


def _divide(a: float, b: float) -> float:
    if isinstance(a, int) and isinstance(b, int) and max(abs(a), abs(b)) > MAX_EXACT_FLOAT:
        raise OverflowError
    return a / b


def _power(a: float, b: float) -> float:
    if not (isinstance(a, int) and isinstance(b, int) and b >= 0):
        return math.pow(a, b)
    # Only 0, 1 and -1 survive a larger exponent, and for them its parity decides.
    return int(a ** min(b, 64 + b % 2))


_ARITHMETIC: dict[object, Callable[..., Any]] = {
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _divide,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.LShift: lambda a, b: a << (min(b, 64) if isinstance(b, int) else b),
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
}
_COMPARISONS: dict[object, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
_UNARY_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "abs": abs,
    "ceil": math.ceil,
    "float": float,
    "floor": math.floor,
    "int": int,
    "isqrt": math.isqrt,
    "log": math.log,
    "log2": math.log2,
    "round": round,
    "sqrt": math.sqrt,
}
_FOLDING_FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {"gcd": math.gcd, "max": max, "min": min}


def parse(text: str, names: Collection[str]) -> Term:
    """Raises `ValueError` unless the text is such an expression, and uses only `names`."""
    if len(text.encode()) > _MAX_BYTES:
        raise ValueError(f"an expression is longer than the limit of {_MAX_BYTES} bytes")
    # A size may be named `from` or `class`, which Python's parser would refuse.
    aliases = {name: f"_{place}" for place, name in enumerate(names) if _NAME.fullmatch(name)}
    aliased = _TOKEN.sub(lambda token: aliases.get(token[0], "_" if token[0][0] == "_" else token[0]), text)
    try:
        root = ast.parse(aliased.strip(), mode="eval").body
        return _term(root, {alias: name for name, alias in aliases.items()}, _MAX_DEPTH)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ValueError(f"a dispatch file cannot compute `{text[:100]}`") from None


def holds(term: Term, sizes: Mapping[str, Any]) -> bool:
    """Whether the term has a value, and that is true."""
    try:
        return bool(term(sizes))
    except UNDEFINED:
        return False


def is_representable(value: object) -> bool:
    """False for a number that C could not hold."""
    if isinstance(value, float):
        return math.isfinite(value)
    return int(value) in INTEGERS if isinstance(value, int) else value is None or isinstance(value, str)


def _term(node: ast.expr, names: Mapping[str, str], depth_left: int) -> Term:
    def each(*nodes: ast.expr) -> list[Term]:
        return [_term(part, names, depth_left - 1) for part in nodes]

    def operand(test: ast.cmpop, right: ast.expr) -> Term:
        if not isinstance(test, ast.In | ast.NotIn):
            return each(right)[0]
        if not isinstance(right, ast.List | ast.Tuple):
            raise ValueError
        items = each(*right.elts)
        return lambda sizes: [item(sizes) for item in items]

    if depth_left == 0:
        raise ValueError
    match node:
        case ast.Constant(value) if is_representable(value):
            return lambda _: value
        case ast.Name(alias) if alias in names:
            return operator.itemgetter(names[alias])
        case ast.UnaryOp(ast.Not(), part):
            return _truth(*each(part), wanted=False)
        case ast.Call(ast.Name("bool"), [part], []):
            return _truth(*each(part), wanted=True)
        case ast.UnaryOp(op, part):
            return _on_numbers(_ARITHMETIC[type(op)], *each(part))
        case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
            return _on_numbers(_ARITHMETIC[type(op)], *each(left, right))
        case ast.BoolOp(op, parts):
            return _first_that_is(isinstance(op, ast.Or), each(*parts))
        case ast.IfExp(test, then, otherwise):
            return _conditional(*each(test, then, otherwise))
        case ast.Compare(first, tests, rights) if all(type(test) in _COMPARISONS for test in tests):
            links = [
                (_COMPARISONS[type(test)], operand(test, right)) for test, right in zip(tests, rights, strict=True)
            ]
            return _chain(each(first)[0], links)
        case ast.Call(ast.Name(name), [part], []) if name in _UNARY_FUNCTIONS:
            return _on_numbers(_UNARY_FUNCTIONS[name], *each(part))
        case ast.Call(ast.Name(name), [_, _, *_] as parts, []) if name in _FOLDING_FUNCTIONS:
            pairwise = _FOLDING_FUNCTIONS[name]
            return _on_numbers(lambda *numbers: functools.reduce(pairwise, numbers), *each(*parts))
    raise ValueError


def _on_numbers(function: Callable[..., Any], *parts: Term) -> Term:
    def evaluate(sizes: Mapping[str, Any]) -> Any:
        # The sign refuses text and `None`, and makes a boolean an integer.
        result = function(*[+part(sizes) for part in parts])
        if not is_representable(result):
            raise OverflowError
        return result

    return evaluate


def _truth(part: Term, *, wanted: bool) -> Term:
    return lambda sizes: bool(part(sizes)) == wanted


def _conditional(test: Term, then: Term, otherwise: Term) -> Term:
    return lambda sizes: then(sizes) if test(sizes) else otherwise(sizes)


def _first_that_is(truth: bool, parts: list[Term]) -> Term:
    def evaluate(sizes: Mapping[str, Any]) -> Any:
        for part in parts:
            if bool(last := part(sizes)) == truth:
                break
        return last

    return evaluate


def _chain(first: Term, links: list[tuple[Callable[[Any, Any], Any], Term]]) -> Term:
    def evaluate(sizes: Mapping[str, Any]) -> bool:
        left = first(sizes)
        for test, part in links:
            if not test(left, right := part(sizes)):
                return False
            left = right
        return True

    return evaluate
