"""The kernels of examples/cpu with NumPy arguments, and a way to time them that belongs to no tuner."""

import ctypes
import random
import re
import statistics
import subprocess
import tempfile
import time
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/cpu"
# `tune_kernel` compiles C as C++ in both tuners, and C++ has no `restrict`.
FLAGS = ["-O3", "-march=native", "-Drestrict=__restrict__", f"-I{EXAMPLE}"]
# The parameters reorder sums of some hundred terms.
ATOL = 1e-3
# A `c` task aligns its buffers like this. Everyone must get the same, since it changes which vectors are fastest.
_ALIGNMENT = 256
_SAMPLE_SECONDS = 0.005

Config = dict[str, int]


@dataclass(frozen=True)
class Kernel:
    name: str
    weight: float
    source: str
    """With its sizes defined."""
    parameters: dict[str, list[int]]
    constraints: list[str]
    default: Config
    lengths: list[int]
    """Of its `float` arguments. The last is the output."""

    def arguments(self) -> list[Any]:
        """New arrays, which are the same each time."""
        draws, arrays = np.random.default_rng(0), []
        for length in self.lengths:
            block = np.empty(4 * length + _ALIGNMENT, np.uint8)
            arrays.append(block[-block.ctypes.data % _ALIGNMENT :][: 4 * length].view(np.float32))
            arrays[-1][:] = draws.uniform(-1, 1, length)
        return arrays

    def answer(self) -> list[Any]:
        """What the default configuration writes, as the `answer` of `tune_kernel`."""
        arguments = self.arguments()
        self.compile(self.default, arguments)()
        return [None] * (len(arguments) - 1) + [arguments[-1]]

    def compile(self, config: Config, arguments: list[Any]) -> Callable[[], None]:
        macros = "".join(f"#define {name} {value}\n" for name, value in config.items())
        with tempfile.TemporaryDirectory() as folder:
            library = Path(folder, "kernel.so")
            command = ["g++", *FLAGS, "-shared", "-fPIC", "-x", "c++", "-", "-o", str(library)]
            subprocess.run(command, input=f'{macros}extern "C" {{\n{self.source}\n}}', text=True, check=True)
            function = ctypes.CDLL(str(library))[self.name]
        function.restype = None
        pointers = [array.ctypes.data_as(ctypes.c_void_p) for array in arguments]
        return lambda: function(*pointers)

    def times_ms(self, configs: Sequence[Config], rounds: int) -> list[float]:
        """Checks each configuration, and gives the median of one sample a round. Each round has an order of its own."""
        arguments, wanted = self.arguments(), self.answer()[-1]
        keys = [tuple(sorted(config.items())) for config in configs]
        calls = {key: self.compile(dict(key), arguments) for key in dict.fromkeys(keys)}
        for key, call in calls.items():
            arguments[-1][:] = np.nan
            call()
            np.testing.assert_allclose(arguments[-1], wanted, rtol=1e-5, atol=ATOL, err_msg=f"{self.name} {dict(key)}")
        samples: dict[object, list[float]] = {key: [] for key in calls}
        for number in range(rounds):
            for key in random.Random(number).sample(list(calls), len(calls)):
                samples[key].append(_sample_ms(calls[key]))
        return [statistics.median(samples[key]) for key in keys]


def _sample_ms(call: Callable[[], None]) -> float:
    call()
    count, started = 0, time.perf_counter()
    while (seconds := time.perf_counter() - started) < _SAMPLE_SECONDS:
        call()
        count += 1
    return 1e3 * seconds / count


def kernels() -> list[Kernel]:
    return [_kernel(task) for task in tomllib.loads((EXAMPLE / "campaign.toml").read_text())["task"]]


def _kernel(task: dict[str, Any]) -> Kernel:
    def evaluated(given: Any) -> Any:
        return eval(given, dict(task["sizes"])) if isinstance(given, str) else given

    def with_sizes(constraint: str) -> str:
        return re.sub(r"\w+", lambda word: str(task["sizes"].get(word[0], word[0])), constraint)

    macros = "".join(f"#define {name} {size}\n" for name, size in task["sizes"].items())
    return Kernel(
        name=task["kernel"],
        weight=task["weight"],
        source=macros + (EXAMPLE / task["source"]).read_text(),
        # Kernel Tuner would define a boolean as `True`, which C does not know.
        parameters={name: list(map(int, evaluated(values))) for name, values in task["parameters"].items()},
        constraints=list(map(with_sizes, task.get("constraints", []))),
        default={name: int(value) for name, value in task["default"].items()},
        lengths=[evaluated(argument["length"]) for argument in task["arguments"]],
    )
