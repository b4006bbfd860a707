"""The configurations to search for one launch: the kernel's own, and others around them."""

import ast
import json
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from . import configs
from .configs import Values
from .recording import Launch

Given = Mapping[str, Collection[Any]] | Sequence[Any] | str
"""The user's space for a kernel: values for some parameters, a list of configurations, or `"own"`."""

_BLOCK_NAME = re.compile(r"BLOCK|TILE|CHUNK|GROUP|^B[A-Z]{1,2}$", re.IGNORECASE)
# `tl.dot` needs this much, and a kernel whose own blocks are never smaller may well use it.
_MIN_DOT_BLOCK = 16
# How far beyond the own block sizes the space goes. Small shapes want much smaller tiles than hand-picked lists have,
# while each step up costs registers, shared memory and compile time.
_SMALLER, _LARGER, _LARGER_ALONE = 4, 2, 4
_WARPS = (1, 2, 4, 8, 16, 32)
_STAGES = (1, 2, 3, 4, 5)
# A campaign's limits.
MAX_FIRST = 256
_MAX_CONSTRAINT_BYTES = 16_000


def task_keys(launch: Launch, kernel: Mapping[str, Any], given: Given | None) -> dict[str, Any] | None:
    """The keys of a `[[task]]` that give its space. None if the kernel's heuristics leave nothing to choose."""
    own = launch.configs
    if not kernel["configs"] and not isinstance(given, str | None):
        own = [{**{name: launch.constants.get(name) for name in _names(given)}, **own[0]}]
    if given is None or isinstance(given, Mapping):
        parameters = _columns([*kernel["configs"], *own], given or ())
        constraints = _widen(parameters, [*kernel["configs"], *own], kernel) if given is None else []
        for name, values in (given or {}).items():
            parameters[name] += map(configs.plain, values)
    else:
        listed = own if isinstance(given, str) else [*own, *({**own[0], **_values(config)} for config in given)]
        parameters = _columns(listed, ())
        rows = _distinct(list(zip(*parameters.values(), strict=True)))
        # `configs` can be the space or go first, but not both. So the list is a constraint where it fits in one.
        constraints = [f"({','.join(parameters)},) in [{','.join(map(repr, rows))}]"]
        if len(constraints[0].encode()) > _MAX_CONSTRAINT_BYTES:
            return {"configs": [dict(zip(parameters, row, strict=True)) for row in rows], "default": own[0]}
    if not parameters:
        return None
    first = _distinct([{name: values.get(name) for name in parameters} for values in own])[:MAX_FIRST]
    parameters = {name: _distinct(values) for name, values in parameters.items()}
    return {"parameters": parameters, "constraints": constraints, "configs": first, "default": first[0]}


def _columns(rows: list[Values], further_names: Iterable[str]) -> dict[str, list[Any]]:
    names = dict.fromkeys([*(name for values in rows for name in values), *further_names])
    return {name: [values.get(name) for values in rows] for name in names}


def check(name: str, kernel: Mapping[str, Any], given: Given) -> None:
    if isinstance(given, str):
        if given != "own":
            raise ValueError(f'the space of `{name}` must be "own", a dictionary of values or a list, not {given!r}')
        return
    if not isinstance(given, Mapping | Sequence):
        raise ValueError(f"give the space of `{name}` as a dictionary of values or as a list, not as {given!r}")
    tuned = {key for values in kernel["configs"] for key in values} if kernel["configs"] else kernel["tunable"]
    known = sorted({*tuned, "num_warps", "num_stages", "num_ctas", "maxnreg"} - set(kernel["computed"]))
    for parameter in _names(given):
        if parameter not in known:
            raise ValueError(f"`{name}` has no parameter `{parameter}` to tune; it has: {', '.join(known)}")
        if isinstance(given, Mapping) and (
            isinstance(given[parameter], str) or not isinstance(given[parameter], Collection)
        ):
            raise ValueError(f"give the values of `{parameter}` for `{name}` as a list, not as {given[parameter]!r}")


def _widen(parameters: dict[str, list[Any]], own: list[Values], kernel: Mapping[str, Any]) -> list[str]:
    """Adds to the values of block sizes, warps and stages. Gives the constraint that bounds a tile's volume."""
    blocks = [name for name, values in parameters.items() if _is_block(name, values, is_plain=not kernel["configs"])]
    for name in blocks:
        smallest, largest = min(parameters[name]), max(parameters[name])
        low = max(smallest // _SMALLER, _MIN_DOT_BLOCK if smallest >= _MIN_DOT_BLOCK else 1)
        high = largest * (_LARGER if len(blocks) > 1 else _LARGER_ALONE)
        parameters[name] += [1 << power for power in range(low.bit_length() - 1, high.bit_length())]
    if "num_warps" in parameters and "num_warps" not in kernel["computed"]:
        parameters["num_warps"] += [
            warps for warps in _WARPS if warps <= 2 * max(8, *filter(None, parameters["num_warps"]))
        ]
    if _has_loop(kernel) and "num_stages" not in kernel["computed"]:
        parameters.setdefault("num_stages", [None]).extend(_STAGES)
    # A group orders the tiles, and does not make one larger.
    blocks = [name for name in blocks if "GROUP" not in name.upper()]
    if len(blocks) < 2:
        return []
    volume = max(math.prod(values[name] for name in blocks) for values in own)
    return [f"{' * '.join(blocks)} <= {_LARGER * volume}"]


def _is_block(name: str, values: list[Any], is_plain: bool) -> bool:
    """A number that all of a kernel's own configurations share is widened only if it is named like a block size."""
    if name in configs.OPTIONS or not all(
        type(value) is int and value > 0 and value.bit_count() == 1 for value in values
    ):
        return False
    return is_plain or bool(_BLOCK_NAME.search(name)) or (len(set(values)) > 1 and min(values) >= _MIN_DOT_BLOCK)


def _has_loop(kernel: Mapping[str, Any]) -> bool:
    """Stages pipeline a loop, and change nothing without one."""
    sources = [function["source"] for function in kernel["document"]["functions"] if function["kind"] != "python"]
    return any(isinstance(node, ast.For | ast.While) for source in sources for node in ast.walk(ast.parse(source)))


def _names(given: Mapping[str, Any] | Sequence[Any]) -> list[str]:
    return list(given) if isinstance(given, Mapping) else [name for config in given for name in _values(config)]


def _values(config: Any) -> Values:
    if isinstance(config, Mapping):
        return {name: configs.plain(value) for name, value in config.items()}
    if not hasattr(config, "all_kwargs"):
        raise ValueError(f"a configuration is a dictionary or a `triton.Config`, not {config!r}")
    return configs.values_of(config)


def _distinct(items: list[Any]) -> list[Any]:
    return list({json.dumps(item, sort_keys=True): item for item in items}.values())
