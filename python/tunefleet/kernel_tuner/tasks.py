"""One call as one task of a campaign."""

import hashlib
import json
import re
import sys
from dataclasses import dataclass, replace
from typing import Any

from ..campaign import Content, literal
from ..errors import Refused
from ..shipped import package_files
from ..transport import log
from . import arguments, launch, signature, sources
from .call import DEFAULT_ATOL, DEFAULT_ITERATIONS, RELATIVE_TOLERANCE, Call, unsupported
from .space import Space

_HOST_CODE = re.compile(r"<<<|\bint\s+main\s*\(|#\s*include\s*<(iostream|vector|string|thrust/|cub/cub)")
# The tolerance at which a measurer does not compare an output.
_ANY_OUTPUT = {"relative": sys.float_info.max, "absolute": sys.float_info.max}


@dataclass(frozen=True)
class Task:
    call: Call
    space: Space
    table: dict[str, Any]
    files: dict[str, Content]
    kernel: dict[str, Any]
    """The same as a `c` or `cuda` task, which `table` is not for a function that returns its time."""

    @property
    def min_samples(self) -> int | None:
        """What `iterations` asks of the measurers. A function that returns its time is repeated by runner.py."""
        is_left_to_us = self.call.iterations == DEFAULT_ITERATIONS or self.table["backend"] == "command"
        return None if is_left_to_us else int(self.call.iterations)


def build(call: Call, arrays: arguments.Arrays, is_tuned: bool = True) -> Task:
    call = replace(call, arguments=_on_host(call.arguments, "arguments"), answer=_on_host(call.answer, "answer"))
    space = Space(call)
    source = sources.gather(call, space)
    text = source.text
    found = signature.find(text, call.kernel_name)
    constants, hidden = launch.macros(call, space, text, source.is_cuda)
    is_compared = is_tuned and call.verify is None
    described = arguments.describe(call, found, arrays, is_compared)
    for keyword in () if source.is_cuda else ("smem_args", "cmem_args"):
        if getattr(call, keyword):
            raise unsupported(keyword, "it is for CUDA, and this source is C")

    kernel: dict[str, Any] = {
        "backend": "cuda" if source.is_cuda else "c",
        "source": source.path,
        "kernel": call.kernel_name,
        "flags": source.flags,
        # With something expected of each output, no other configuration is run to compare with.
        "arguments": [
            one | {"expected": one["file"]} if "access" in one and not is_compared else one for one in described
        ],
        "no_macros": hidden,
    }
    if not is_compared:
        kernel["tolerance"] = _ANY_OUTPUT
    elif _has_answer(described) or call.atol != DEFAULT_ATOL:
        kernel["tolerance"] = {"relative": RELATIVE_TOLERANCE, "absolute": min(float(call.atol), sys.float_info.max)}
    if source.is_cuda:
        kernel |= launch.cuda_keys(call, space) | {"compiler": "nvcc" if _HOST_CODE.search(text) else None}
    shared = {"name": call.name or call.kernel_name, "weight": call.weight, **space.keys()}
    shared["sizes"] = {name: literal(value) for name, value in constants.items()}

    table, files = kernel, dict[str, Content](source.files)
    if is_tuned and not source.is_cuda and _times_itself(call, found) and found is not None:
        arguments.warn_of_mismatch(call, found)
        table = _command(call, source, described, hidden, found, files)
    elif call.compiler not in (None, "g++") and (is_tuned or source.is_cuda):
        raise unsupported("compiler", "a measurer finds its own compilers. Set CXX, or TUNEFLEET_NVCC for CUDA")
    if table is kernel or not is_compared:
        _require_outputs(call, described, is_known=found is not None or not is_compared)
    return Task(call, space, table | shared, files, kernel | shared)


def _on_host(values: Any, keyword: str) -> Any:
    return None if values is None else [arguments.on_host(one, f"{keyword}[{at}]") for at, one in enumerate(values)]


def _has_answer(described: list[dict[str, Any]]) -> bool:
    return any("expected" in argument for argument in described)


def _times_itself(call: Call, found: signature.Signature | None) -> bool:
    kinds = {"void", "float", "*"} & set(found.words_before if found else [])
    if kinds not in ({"void"}, {"float"}):
        raise Refused(
            f"`kernel_source` must define `{call.kernel_name}` as a `void` function, or as one that returns its time "
            "in milliseconds as a `float`, with no macro for its name or that type"
        )
    return kinds == {"float"}


def _require_outputs(call: Call, described: list[dict[str, Any]], is_known: bool) -> None:
    is_unknown = not is_known and call.outputs is None and not _has_answer(described)
    if is_unknown or not any(argument.get("access") == "read-write" for argument in described):
        raise Refused(
            f"cannot tell which arguments `{call.kernel_name}` writes, and at least one is checked. "
            "Give `answer`, or their positions, as in `outputs=[0]`"
        )


def _command(
    call: Call,
    source: sources.Sources,
    described: list[dict[str, Any]],
    hidden: list[str],
    found: signature.Signature,
    files: dict[str, Content],
) -> dict[str, Any]:
    """A `c` task times the whole call, so a function that returns its own time is run by runner.py instead."""
    if not _has_answer(described) and call.verify is None:
        log.warning("`%s` has no `answer`, so its output is not checked", call.kernel_name)
    job = {
        "kernel": call.kernel_name,
        "source": source.path,
        "compiler": call.compiler or "g++",
        "flags": source.flags,
        "arguments": described,
        "unread": sorted(found.unread) if len(found.names) == len(call.arguments) else [],
        "no_macros": hidden,
        "tolerance": {"rtol": RELATIVE_TOLERANCE, "atol": float(call.atol)},
        "iterations": int(call.iterations),
    }
    content = json.dumps(job).encode()
    job_name = f"job-{hashlib.sha256(content).hexdigest()[:16]}.json"
    shipped = package_files("resident.py", "kernel_tuner/runner.py")
    files |= {job_name: content, **shipped}
    data = {argument[key] for argument in described for key in ("file", "expected") if key in argument}
    return {
        "backend": "command",
        "persistent": True,
        "compile_stage": True,
        "command": ["python3", "-m", "tunefleet.kernel_tuner.runner", job_name],
        "files": [job_name, *shipped, *source.files],
        "inputs": sorted(data),
    }
