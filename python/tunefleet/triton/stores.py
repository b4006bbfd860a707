"""Reads from a kernel's source which of its arguments it may store through."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from typing import Any


def stored_arguments(functions: Sequence[Mapping[str, Any]]) -> set[str]:
    """The first function is the kernel. This is a hint, which a trial launch must confirm."""
    definitions = [ast.parse(function["source"]).body[0] for function in functions if function["kind"] != "python"]
    helpers = {node.name: node for node in definitions if isinstance(node, ast.FunctionDef)}
    return _stored_names(definitions[0], helpers)


def _stored_names(function: ast.AST, helpers: Mapping[str, ast.FunctionDef]) -> set[str]:
    stored: set[str] = set()
    flows: list[tuple[set[str], set[str]]] = []
    for node in ast.walk(function):
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign) and node.value is not None:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            flows.append(({name for target in targets for name in _names(target)}, set(_names(node.value))))
        elif isinstance(node, ast.Call):
            stored.update(name for pointer in _pointers(node, helpers) for name in _names(pointer))
    while found := {name for targets, sources in flows if targets & stored for name in sources} - stored:
        stored |= found
    return stored


def _pointers(call: ast.Call, helpers: Mapping[str, ast.FunctionDef]) -> list[ast.expr]:
    name = _called(call)
    if name == "store":
        # A descriptor is stored through as `descriptor.store(...)`.
        return [call.func, *call.args[:1], *(keyword.value for keyword in call.keywords if keyword.arg == "pointer")]
    if name not in helpers:
        return []
    stored = _stored_names(helpers[name], {other: node for other, node in helpers.items() if other != name})
    passed = dict(zip((parameter.arg for parameter in helpers[name].args.args), call.args, strict=False))
    passed |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    return [value for parameter, value in passed.items() if parameter in stored]


def _names(node: ast.AST) -> Iterator[str]:
    """Not those under a load: an index that is read from a buffer does not point into that buffer."""
    if isinstance(node, ast.Name):
        yield node.id
    elif not (isinstance(node, ast.Call) and _called(node) == "load"):
        for child in ast.iter_child_nodes(node):
            yield from _names(child)


def _called(call: ast.Call) -> str:
    return call.func.attr if isinstance(call.func, ast.Attribute) else getattr(call.func, "id", "")
