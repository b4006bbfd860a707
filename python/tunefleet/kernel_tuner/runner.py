"""The persistent command for a C function that returns its own time. It is sent to measurers, and needs NumPy there."""

import ctypes
import functools
import hashlib
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from ..resident import CompileError, LaunchError, Request, WrongResult, serve

# As for a `c` task, so that a function may take its buffers as vectors.
_ALIGNMENT = 256
_ENTRY = "tunefleet_entry"
# Few enough elements for NumPy's temporary arrays to stay in the cache.
_COMPARED_AT_ONCE = 16_384


def _dtype(argument: dict[str, Any]) -> Any:
    return np.dtype(f"<{argument['type'][0]}{int(argument['type'][1:]) // 8}")


@functools.cache
def _mapped(path: Path, dtype: Any) -> Any:
    """Kept, since a new mapping would fault on every page each time that an output is restored."""
    return np.memmap(path, dtype, mode="r")


def _macro(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_macro, value))
    return str(int(value) if isinstance(value, bool) else value)


class Runner:
    def __init__(self, job: dict[str, Any]) -> None:
        self._job, self._cache, self._inputs = job, Path(), Path()
        self._buffers: dict[int, Any] = {}

    def start(self, request: Request) -> None:
        self._cache = Path(request["cache"])
        # A missing compiler is this machine's fault, and no configuration's.
        self.toolchain()

    def toolchain(self) -> str:
        if "version" not in self._job:
            said = subprocess.check_output([*shlex.split(self._job["compiler"]), "--version"], text=True)
            self._job["version"] = said.strip().partition("\n")[0]
        return str(self._job["version"])

    def compile(self, request: Request) -> None:
        self._library(request)

    def _library(self, request: Request) -> Path:
        job, values = self._job, {**request["sizes"], **request["config"]}
        lines = [f"#define {name} {_macro(value)}" for name, value in values.items() if name not in job["no_macros"]]
        # Through a pointer of our own, the function needs no `extern "C"`.
        lines += [f'#include "{job["source"]}"', "#ifdef __cplusplus", 'extern "C"', "#endif"]
        unit = "\n".join([*lines, f"void *{_ENTRY}(void) {{ return (void *)&{job['kernel']}; }}", ""])
        library = self._cache / f"{hashlib.sha256(unit.encode()).hexdigest()}.so"
        if not library.exists():
            with tempfile.TemporaryDirectory(dir=self._cache) as folder:
                source, built = Path(folder, "unit" + Path(job["source"]).suffix), Path(folder, "unit.so")
                source.write_text(unit, encoding="utf-8")
                command: list[Any] = [
                    *shlex.split(job["compiler"]),
                    "-fPIC",
                    "-shared",
                    "-I.",
                    source,
                    *job["flags"],
                    "-o",
                    built,
                ]
                done = subprocess.run(command, capture_output=True, text=True, errors="replace")
                if done.returncode != 0:
                    raise CompileError(done.stderr.replace(f"{folder}/", "")[:2000])
                os.replace(built, library)
        return library

    def _stored(self, argument: dict[str, Any], key: str) -> Any:
        return _mapped(self._inputs / argument[key], _dtype(argument))

    def _call(self, request: Request, restores_inputs: bool) -> float:
        self._inputs = Path(request.get("inputs", ""))
        passed: list[Any] = []
        for at, argument in enumerate(self._job["arguments"]):
            if "value" in argument:
                passed.append(np.ctypeslib.as_ctypes_type(_dtype(argument))(argument["value"]))
                continue
            stored, is_new = self._stored(argument, "file"), at not in self._buffers
            if is_new:
                block = np.empty(stored.nbytes + _ALIGNMENT, np.uint8)
                self._buffers[at] = block[-block.ctypes.data % _ALIGNMENT :][: stored.nbytes].view(stored.dtype)
            # A copy can take as long as the call, and what the function never reads cannot change its time.
            if is_new or restores_inputs or ("access" in argument and at not in self._job["unread"]):
                self._buffers[at][:] = stored
            passed.append(ctypes.c_void_p(self._buffers[at].ctypes.data))
        library = self._library(request)
        try:
            entry = ctypes.CDLL(str(library))[_ENTRY]
        except OSError as error:
            why = str(error).removeprefix(f"{library}: ")
            raise CompileError(f"{why}; `compiler_options` may lack a library, or `-fopenmp`") from None
        entry.restype = ctypes.c_void_p
        return float(ctypes.CFUNCTYPE(ctypes.c_float, *map(type, passed))(entry())(*passed))

    def prepare(self, request: Request) -> None:
        self._call(request, restores_inputs=True)
        for at, argument in enumerate(self._job["arguments"]):
            if "expected" in argument:
                self._compare(argument["name"], self._buffers[at], np.asarray(self._stored(argument, "expected")))

    def _compare(self, name: str, output: Any, expected: Any) -> None:
        for start in range(0, output.size, _COMPARED_AT_ONCE):
            got, wanted = output[start:][:_COMPARED_AT_ONCE], expected[start:][:_COMPARED_AT_ONCE]
            # Five times as fast as `isclose`, and the usual case.
            if np.array_equal(got, wanted):
                continue
            is_float = got.dtype.kind == "f"
            agrees = np.isclose(got, wanted, **self._job["tolerance"], equal_nan=True) if is_float else got == wanted
            if not agrees[at := int(np.argmin(agrees))]:
                raise WrongResult(f"{name}[{start + at}] is {got[at]}, but should be {wanted[at]}")

    def measure(self, request: Request) -> float:
        time_ms = statistics.fmean(self._call(request, restores_inputs=False) for _ in range(self._job["iterations"]))
        if not time_ms > 0:
            raise LaunchError(f"`{self._job['kernel']}` returned {time_ms}; return milliseconds, or make it void")
        return time_ms


if __name__ == "__main__":
    runner = Runner(json.loads(Path(sys.argv[1]).read_bytes()))
    serve(runner.prepare, runner.measure, start=runner.start, compile=runner.compile, toolchain=runner.toolchain)
