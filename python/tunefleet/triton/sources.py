"""Finds a function's own source, apart from its file, and what it uses from outside."""

import ast
import copy
import dis
import functools
import linecache
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

Uses = dict[str, "Uses"]
"""Names, each with the attributes that are read from it, and theirs in turn."""

Definition = ast.FunctionDef | ast.Lambda

_JUMPS = {*dis.hasjrel, *dis.hasjabs}


class NoSource(Exception):
    """The function was not defined in a file or a notebook cell that can still be read."""


@dataclass(frozen=True)
class Source:
    """A `def` with no decorators. Its defaults are literals, or the names in `defaults`."""

    name: str
    text: str
    uses: Uses
    defaults: dict[str, Any]
    rebinds: set[str]
    """The outer names that it assigns to."""

    def uses_of_first_parameter(self) -> Uses:
        (definition,) = ast.parse(self.text).body
        assert isinstance(definition, ast.FunctionDef)
        parameters = [*definition.args.posonlyargs, *definition.args.args]
        return _uses(definition).get(parameters[0].arg, {}) if parameters else {}


def of_function(function: FunctionType, edited_text: str | None = None) -> Source:
    """`edited_text` stands for the file's, since Triton lets a program rewrite a kernel's source."""
    found = _definitions(edited_text)[0] if edited_text else _find(function)
    definition = _as_def(copy.deepcopy(found))
    defaults = _name_defaults(definition.args, function)
    nodes = list(ast.walk(definition))
    rebinds = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    local = {node.id for node in nodes if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)}
    local |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    local -= rebinds | set(function.__code__.co_freevars)
    # Whatever enclosed the function becomes its globals.
    definition.body = [ast.Global(node.names) if isinstance(node, ast.Nonlocal) else node for node in definition.body]
    uses = {name: attributes for name, attributes in _uses(definition).items() if name not in local}
    uses = {**{name: {} for name in sorted(rebinds)}, **uses}
    return Source(definition.name, ast.unparse(ast.fix_missing_locations(definition)), uses, defaults, rebinds)


def outline(text: str) -> list[object]:
    """The code in a form that neither comments, layout nor the version of Python change."""
    return list(_outline(ast.parse(text)))


def _outline(node: ast.AST) -> Iterator[object]:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    if not is_docstring:
        yield type(node).__name__
        yield from (repr(value) for _, value in ast.iter_fields(node) if isinstance(value, str | int | float))
        for child in ast.iter_child_nodes(node):
            yield from _outline(child)
        yield ")"


def _find(function: FunctionType) -> Definition:
    code = function.__code__
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    candidates = [node for node in _definitions(text) if _starts_like(node, code)]
    if len(candidates) > 1:
        candidates = [node for node in candidates if _compiles_to(node, code)]
    if not candidates:
        raise NoSource(f"the source of `{function.__qualname__}` is not in {code.co_filename}")
    return candidates[0]


@functools.lru_cache(maxsize=64)
def _definitions(text: str) -> list[Definition]:
    try:
        return [node for node in ast.walk(ast.parse(text)) if isinstance(node, Definition)]
    except SyntaxError:
        return []


def _starts_like(node: Definition, code: CodeType) -> bool:
    if isinstance(node, ast.Lambda):
        return code.co_name == "<lambda>" and node.lineno == code.co_firstlineno
    first_line = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
    return node.name == code.co_name and first_line == code.co_firstlineno


def _compiles_to(node: Definition, code: CodeType) -> bool:
    """Tells apart the lambdas of one line."""
    if not isinstance(node, ast.Lambda):
        return True
    enclosing = compile(f"lambda {', '.join(code.co_freevars)}: {ast.unparse(node)}", "", "eval")
    return any(_operations(inner) == _operations(code) for outer in _inner(enclosing) for inner in _inner(outer))


def _inner(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def _operations(code: CodeType) -> list[tuple[str, object]]:
    """Without what depends on the surroundings: Python calls an imported module's functions in another way."""
    return [
        (step.opname.replace("METHOD", "ATTR"), None if step.opcode in _JUMPS else step.argval)
        for step in dis.get_instructions(code)
        if step.opname not in ("PUSH_NULL", "EXTENDED_ARG") and not isinstance(step.argval, CodeType)
    ]


def _as_def(node: Definition) -> ast.FunctionDef:
    (definition,) = ast.parse("def anonymous(): pass").body
    assert isinstance(definition, ast.FunctionDef)
    definition.args = node.args
    if isinstance(node, ast.Lambda):
        definition.body = [ast.Return(node.body)]
    else:
        definition.name, definition.body = node.name, node.body
    return definition


def _name_defaults(parameters: ast.arguments, function: FunctionType) -> dict[str, Any]:
    """A default was computed when the function was defined, from names that may be gone since."""
    named: dict[str, Any] = {}

    def replace(node: ast.expr, value: Any) -> ast.expr:
        if isinstance(node, ast.Constant):
            return node
        name = f"_default_{len(named)}"
        named[name] = value
        return ast.Name(name, ast.Load())

    parameters.defaults = list(map(replace, parameters.defaults, function.__defaults__ or ()))
    parameters.kw_defaults = [
        node and replace(node, (function.__kwdefaults__ or {}).get(parameter.arg))
        for parameter, node in zip(parameters.kwonlyargs, parameters.kw_defaults, strict=True)
    ]
    return named


def _uses(definition: ast.FunctionDef) -> Uses:
    uses: Uses = {}
    for node in ast.walk(definition):
        path = []
        while isinstance(node, ast.Attribute):
            path.append(node.attr)
            node = node.value
        if isinstance(node, ast.Name):
            level = uses.setdefault(node.id, {})
            for attribute in reversed(path):
                level = level.setdefault(attribute, {})
    return uses
