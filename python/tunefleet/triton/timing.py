"""Times a launch on the GPU as it runs in a CUDA graph, free of the time that Python takes to launch it."""

import functools
import gc
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from triton.runtime import driver

Work = Callable[[], object]

_SAMPLE_MS = 2.0
# Capturing costs Python's launch time for each.
_MAX_LAUNCHES_IN_A_GRAPH = 100
_MAX_SEPARATE_LAUNCHES = 15
# About 0.1 ms, for which the GPU waits while Python queues what follows.
_PAUSE_CYCLES = 200_000
# Events resolve about half a microsecond, and a time must be positive.
_MIN_MS = 0.0005


class InterpreterTimer:
    warning: str | None = None

    def __init__(self, launch: Work, restore: Work | None, is_cold: bool) -> None:
        self._launch, self._restore = launch, restore

    def sample_ms(self) -> float:
        if self._restore:
            self._restore()
        started = time.perf_counter()
        self._launch()
        return 1e3 * (time.perf_counter() - started)


class GpuTimer:
    """`launch` must have run before, so that its binary is loaded. `restore` runs before each launch, and is not timed.

    With a warm cache and nothing to restore, one graph holds many launches. Otherwise each launch lies between two
    events of its own, which add a microsecond or two to every configuration alike.
    """

    def __init__(self, launch: Work, restore: Work | None, is_cold: bool) -> None:
        self._restore, self._is_cold = restore, is_cold
        self.warning: str | None = None
        self._launches, self._repeats = 1, 1
        try:
            self._replay = _capture(launch, 1)
        except RuntimeError as error:
            self._replay, cause = launch, str(error).strip().partition("\n")[0]
            self.warning = f"it cannot be captured in a CUDA graph, so its time may include Python's ({cause})"
        fitting = max(1, int(_SAMPLE_MS / self.sample_ms()))
        if restore or is_cold or self.warning:
            self._repeats = min(fitting, _MAX_SEPARATE_LAUNCHES)
        elif fitting > 1:
            self._launches = min(fitting, _MAX_LAUNCHES_IN_A_GRAPH)
            self._replay = _capture(launch, self._launches)

    def sample_ms(self) -> float:
        events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(self._repeats)]
        if self._launches > 1:
            # The first replay of a graph uploads it, and another configuration may have had the cache since.
            self._replay()
        for start, end in events:
            if self._restore:
                self._restore()
            if self._is_cold:
                _cache_sized_buffer().zero_()
            torch.cuda._sleep(_PAUSE_CYCLES)
            start.record()
            self._replay()
            end.record()
        torch.cuda.synchronize()
        return max(float(statistics.median(start.elapsed_time(end) for start, end in events)), _MIN_MS) / self._launches


def _capture(launch: Work, count: int) -> Work:
    """Not through `torch.cuda.graph`, which collects garbage and frees all cached memory each time."""
    graph = torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    # Collecting an old graph or binary would end the capture with an error.
    gc.disable()
    try:
        with torch.cuda.stream(_side_stream()):
            graph.capture_begin()
            try:
                for _ in range(count):
                    launch()
            finally:
                graph.capture_end()
    finally:
        gc.enable()
    return functools.partial(graph.replay)


@functools.cache
def _side_stream() -> Any:
    """The default stream cannot be captured."""
    return torch.cuda.Stream()


@functools.cache
def _cache_sized_buffer() -> Any:
    return driver.active.get_empty_cache_for_benchmark()
