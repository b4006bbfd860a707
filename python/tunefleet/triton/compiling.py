"""The compile stage: builds the binaries that the measuring process will ask for, into the cache that it reads."""

import contextlib
import fcntl
import functools
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
import triton

from ..resident import CompileError, Request
from . import configs, drivers, encoding
from .kernels import BUILD_ERRORS, Call, error_text
from .problem import Problem

_MAX_THREADS = 1024
_KEPT_PROBLEMS = 1024


class Compiler:
    def __init__(self, cache: Path) -> None:
        self._locks = cache / "locks"
        self._locks.mkdir(exist_ok=True)
        self._has_compiled = False
        triton.knobs.compilation.listener = self._note_compilation

    def compile(self, request: Request) -> bool:
        """Says whether everything was in the cache."""
        problem, target = _problem(request["inputs"]), request["target"]
        self._has_compiled = False
        if not drivers.is_interpreting():
            drivers.compile_for(target)
        try:
            config = problem.config(request["config"])
            problem.refuse_pruned(config)
            if not drivers.is_interpreting():
                self._build(problem, config, target)
                self._build_voters(problem, target)
        except BUILD_ERRORS as error:
            raise CompileError(error_text(error)) from None
        except Exception as error:
            # Hooks, heuristics and pruning may read a tensor or ask the GPU. The measuring process then does the work.
            if isinstance(error, CompileError) or _is_from_compiler(error):
                raise
        return not self._has_compiled

    def _build_voters(self, problem: Problem, target: Mapping[str, Any]) -> None:
        """The measuring process needs these with any configuration. Those that nobody is building go first."""
        for waits in (False, True):
            voters, wanted = problem.voters()
            for config in voters:
                if wanted:
                    with contextlib.suppress(Exception):
                        with contextlib.suppress(BlockingIOError):
                            self._build(problem, config, target, waits)
                        wanted -= 1

    def _build(self, problem: Problem, config: Any, target: Mapping[str, Any], waits: bool = True) -> None:
        """The real launch, short of the device, since Triton specialises a binary on values and alignments."""
        with self._only_builder(problem, config, waits):
            binary = problem.kernel.run(config, Call(problem.call.args, {**problem.call.kwargs, "warmup": True}))
        metadata, limit = binary.metadata, target["properties"]["max_shared_mem"]
        if metadata.shared > limit:
            raise CompileError(f"it needs {metadata.shared} bytes of shared memory, and the GPU allows {limit}")
        if (threads := metadata.num_warps * target["warp_size"]) > _MAX_THREADS:
            raise CompileError(f"it needs {threads} threads in a block, and the GPU allows {_MAX_THREADS}")

    @contextlib.contextmanager
    def _only_builder(self, problem: Problem, config: Any, waits: bool) -> Iterator[None]:
        """Shapes often share a binary. A process that waits here then finds it in the cache."""
        name = encoding.digest([problem.kernel_key, configs.values_of(config)])
        with (self._locks / name).open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX if waits else fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield

    def _note_compilation(self, *, cache_hit: bool, **_: object) -> None:
        self._has_compiled |= not cache_hit


def _is_from_compiler(error: Exception) -> bool:
    return any(frame.name == "_do_compile" for frame in traceback.extract_tb(error.__traceback__))


@functools.lru_cache(maxsize=_KEPT_PROBLEMS)
def _problem(folder: str) -> Problem:
    return Problem(Path(folder), torch.device("meta"))
