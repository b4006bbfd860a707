"""A kernel's outputs, brought back to Python for `run_kernel` and `verify`. The kernel runs on this machine."""

import contextlib
import json
import subprocess
import tempfile
import time
from collections.abc import Generator, Mapping, Sequence
from io import BufferedReader
from pathlib import Path
from typing import Any, cast

import numpy as np

from .. import binary, campaign, places
from ..advice import reword
from ..errors import Refused, TunefleetError
from ..progress import note
from . import tasks
from .arguments import Arrays, in_kind_of
from .call import Call, device_variables
from .results import Result, failure

_BAD_INPUT = 2
_OPTIONS = {
    *("platform", "smem_args", "cmem_args", "texmem_args"),
    *("compiler", "compiler_options", "defines", "block_size_names", "log"),
}
# `run_kernel` often runs a naive reference, which may take far longer than a kernel that is worth tuning.
_RUN_KERNEL_TIMEOUT = "1h"


def run_kernel(
    kernel_name: str,
    kernel_source: Any,
    problem_size: Any,
    arguments: Sequence[Any],
    params: Mapping[str, Any],
    grid_div_x: Any = None,
    grid_div_y: Any = None,
    grid_div_z: Any = None,
    lang: str | None = None,
    device: int = 0,
    *,
    quiet: bool = False,
    **options: Any,
) -> list[Any]:
    """Calls a CUDA kernel or a C function once, and gives copies of its `arguments` as it left them.

    `params` has one value for each parameter. `options` are `tune_kernel`'s for compiling and launching, such as
    `compiler_options`, `defines`, `cmem_args` and `smem_args`. It prints nothing, whatever `quiet` is. A kernel that
    does not compile, fails or writes out of bounds raises `TunefleetError`.
    """
    given = {key: value for key, value in locals().items() if key not in ("params", "device", "quiet", "options")}
    if others := set(options) - _OPTIONS:
        raise Refused(f"`run_kernel` has no keyword `{min(others)}`")
    buffers = [at for at, value in enumerate(arguments) if hasattr(value, "shape") and not np.isscalar(value)]
    call = Call(**given, **options, tune_params={name: [value] for name, value in params.items()}, outputs=buffers)
    with tempfile.TemporaryDirectory(prefix="tunefleet-") as folder:
        arrays = Arrays(Path(folder))
        task = tasks.build(call, arrays, is_tuned=False)
        task.kernel["timeout"] = _RUN_KERNEL_TIMEOUT
        (left,) = _call_each(task, arrays, [params], device_variables(device))
    if isinstance(left, dict):
        raise TunefleetError(f"`{kernel_name}` failed with {left['outcome']}: {left['error']}")
    return [in_kind_of(argument, value) for argument, value in zip(arguments, left, strict=True)]


def verify(task: tasks.Task, arrays: Arrays, results: list[Result], variables: dict[str, str], quiet: bool) -> None:
    """Shows the call's `verify` the outputs of each result that has a time, and makes a failure of any it rejects."""
    call, timed = task.call, [result for result in results if "__error__" not in result]
    if not timed:
        return
    if not quiet:
        note(f"Calling `verify` on {len(timed)} configurations of `{task.table['name']}`, which may change the best.")
    # Kernel Tuner's function gets the arguments that have an answer; with no answer, every array.
    if call.answer is None:
        answer, is_shown = None, [isinstance(one, np.ndarray) for one in call.arguments]
    else:
        answer = [None if one is None else np.asarray(one) for one in call.answer]
        is_shown = [one is not None for one in answer]
    tolerance = call.verify_keywords()
    with contextlib.closing(_call_each(task, arrays, timed, variables)) as calls:
        started = time.monotonic()
        for result, left in zip(timed, calls, strict=True):
            if isinstance(left, list):
                shown = [value if wanted else None for value, wanted in zip(left, is_shown, strict=True)]
                if not call.verify(answer, shown, **tolerance):
                    left = failure("wrong_result", f"`verify` rejects the output of {task.space.own(result)}")
            if isinstance(left, dict):
                del result["time"], result["times"]
                result |= left
            result["verification_time"], started = 1e3 * (time.monotonic() - started), time.monotonic()


def _call_each(
    task: tasks.Task, arrays: Arrays, configs: Sequence[Mapping[str, Any]], variables: dict[str, str]
) -> Generator[list[Any] | Result]:
    """For each configuration, the arguments after one call, or else its failure."""
    compilers = dict.fromkeys(("CC", "CXX"), task.call.compiler) if task.call.compiler else {}
    with tempfile.TemporaryDirectory(prefix="tunefleet-") as folder, tempfile.TemporaryFile("w+") as said:
        path = campaign.write(Path(folder), {"name": "call", "task": [task.kernel]}, task.files | arrays.files)
        with subprocess.Popen(
            [binary.find(), "call-kernel", path],
            env=binary.environment(None) | variables | compilers,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=said,
        ) as process:
            assert process.stdin is not None
            stdout = cast(BufferedReader, process.stdout)
            with contextlib.suppress(BrokenPipeError), process.stdin:
                process.stdin.write(json.dumps(task.space.with_columns(configs)).encode())
            with contextlib.suppress(EOFError):
                for line in stdout:
                    yield failure(**failed) if (failed := json.loads(line)) else _read_arguments(task, stdout)
        if process.returncode != 0:
            said.seek(0)
            error = f"\n{said.read()}".rpartition("\nerror: ")[2] or f"tunefleet ended with status {process.returncode}"
            kind = Refused if process.returncode == _BAD_INPUT else TunefleetError
            raise kind(reword(places.restate(error, path)).strip())


def _read_arguments(task: tasks.Task, stream: BufferedReader) -> list[Any]:
    left = []
    for value, described in zip(task.call.arguments, task.kernel["arguments"], strict=False):
        if "access" in described:
            flat = np.empty(value.size, value.dtype.newbyteorder("<"))
            if stream.readinto(flat.view(np.uint8).data) < flat.nbytes:
                raise EOFError
            value = flat.reshape(value.shape, order="F" if np.isfortran(value) else "C")
        left.append(value)
    return left
