"""Turns recorded launches into a campaign's tasks and files."""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..campaign import Content, literal
from ..shipped import package_files
from . import drivers, encoding, runner, space
from .recording import Launch, Recording
from .shapes import ELEMENTS, LAYOUT

# The packages' own `__init__` modules are left empty, since they import the client.
_RUNNER_FILES: dict[str, Content] = {
    **package_files("resident.py", "audits.py", "magnitude.py", "triton/*.py"),
    "tunefleet/__init__.py": b"",
    "tunefleet/triton/__init__.py": b"",
}
_MAX_NAME_BYTES = 180


@dataclass(frozen=True)
class Options:
    """Those of `tune`. A mapping is by the kernel's name."""

    space: Mapping[str, space.Given] | str
    reference: Mapping[str, Callable[[dict[str, Any]], object]]
    tolerance: Mapping[str, float] | float | None
    scratch: Mapping[str, Sequence[str]]
    l2: str
    python: str
    keys: Mapping[str, object]
    """Further keys for every task."""

    def check(self, recording: Recording) -> None:
        if self.l2 not in ("warm", "cold"):
            raise ValueError(f'`l2` must be "warm" or "cold", not {self.l2!r}')
        kernels = {launch.kernel: recording.kernels[launch.fingerprint] for launch in recording}
        for option in ("space", "reference", "tolerance", "scratch"):
            given = getattr(self, option)
            is_for_all = (option == "space" and given == "own") or (
                option == "tolerance" and not hasattr(given, "keys")
            )
            if not is_for_all and not (isinstance(given, Mapping) and given.keys() <= kernels.keys()):
                unknown = [name for name in given if name not in kernels] if isinstance(given, Mapping) else [given]
                raise ValueError(
                    f"`{option}` is a dictionary by kernel, and {unknown[0]!r} is none of those recorded: "
                    + ", ".join(sorted(kernels))
                )
        for name, kernel in kernels.items():
            if (given := _for(name, self.space)) is not None:
                space.check(name, kernel, given)
            tolerance = _for(name, self.tolerance)
            if tolerance is not None and not (isinstance(tolerance, int | float) and 0 <= tolerance < 1):
                raise ValueError(f"`tolerance` must be a fraction from 0 to 1, not {tolerance!r}")
            if unknown := [argument for argument in _listed(self.scratch, name) if argument not in kernel["arguments"]]:
                raise ValueError(f"`{name}` has no argument `{unknown[0]}`; it has: {', '.join(kernel['arguments'])}")
            if name in self.reference and not callable(self.reference[name]):
                raise ValueError(f"the `reference` of `{name}` must be a function of a dictionary of its arguments")


@dataclass(frozen=True)
class Task:
    launch: Launch
    table: dict[str, Any]


def build(recording: Recording, options: Options, device: str | None) -> tuple[list[Task], dict[str, Content]]:
    """Adds the kernels that have nothing to tune to the recording's `untunable`."""
    files = dict(_RUNNER_FILES)
    command = [options.python, "-m", "tunefleet.triton.runner", *[runner.INTERPRET_FLAG] * drivers.is_interpreting()]
    shared = {"backend": "command", "persistent": True, "compile_stage": True, "command": command, "device": device}
    families: dict[object, list[Task]] = {}
    for launch in recording:
        kernel = recording.kernels[launch.fingerprint]
        keys = space.task_keys(launch, kernel, _for(launch.kernel, options.space))
        if keys is None:
            recording.untunable.setdefault(launch.kernel, "its heuristics set all that could be tuned")
            continue
        parameters = sorted(keys.get("parameters") or {name for values in keys["configs"] for name in values})
        sizes = {name: literal(size) for name, size in launch.sizes.items() if name not in parameters}
        inputs = _inputs(launch, recording, options)
        files |= inputs
        table = {**options.keys, **shared, **keys, "files": list(_RUNNER_FILES), "inputs": list(inputs)}
        # A dispatch rule needs the same names in all of its shapes.
        family = families.setdefault((launch.fingerprint, *sizes, None, *parameters), [])
        family.append(Task(launch, {**table, "weight": launch.count, "sizes": sizes}))
    seen: Counter[str] = Counter()
    for family in families.values():
        name = family[0].launch.kernel
        seen[name] += 1
        _name(family, name if seen[name] == 1 else f"{name}.{seen[name]}")
    return [task for family in families.values() for task in family], files


def _inputs(launch: Launch, recording: Recording, options: Options) -> dict[str, Content]:
    kernel, documents = recording.kernels[launch.fingerprint]["document"], dict(launch.documents)
    if launch.kernel in options.reference:
        documents["reference"] = encoding.encode(options.reference[launch.kernel])
    checks = {"tolerance": _for(launch.kernel, options.tolerance), "scratch": _listed(options.scratch, launch.kernel)}
    description = {
        "kernel": launch.fingerprint,
        "buffers": launch.buffers,
        "documents": documents,
        "options": {**checks, "l2": options.l2},
    }
    return {
        f"kernels/{launch.fingerprint}.json": json.dumps(kernel).encode(),
        f"launches/{launch.key}.json": json.dumps(description).encode(),
        **{f"tensors/{buffer['content']}": recording.contents[buffer["content"]] for buffer in launch.buffers},
    }


def _name(family: list[Task], group: str) -> None:
    """Names each task by the sizes that tell it from the others, as a campaign's `shapes` are named."""
    rows = [{name: task.launch.sizes[name] for name in task.table["sizes"]} for task in family]
    varying = [name for name in rows[0] if any(row[name] != rows[0][name] for row in rows)]
    shown = [name for name in varying if name not in (ELEMENTS, LAYOUT)]
    for name in (ELEMENTS, LAYOUT):
        if name in varying and len({tuple(row[size] for size in shown) for row in rows}) < len(rows):
            shown.append(name)
    labels = [",".join(f"{name}={row[name]}" for name in shown) for row in rows]
    counts = Counter(labels)
    for task, label in zip(family, labels, strict=True):
        if counts[label] > 1 or len(f"{group}{label}".encode()) > _MAX_NAME_BYTES:
            label = task.launch.key[:8]
        task.table.update(name=f"{group}[{label}]" if label else group, group=group)


def _for(kernel: str, option: Any) -> Any:
    return option.get(kernel) if isinstance(option, Mapping) else option


def _listed(option: Mapping[str, Sequence[str]], kernel: str) -> list[str]:
    given = option.get(kernel, [])
    return [given] if isinstance(given, str) else list(given)
