"""Runs calls in Kernel Tuner's form as one campaign."""

import hashlib
import logging
import os
import re
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from ..campaign import Content
from ..client import Client
from ..embedded import connect
from ..errors import Refused
from ..transport import log
from ..views import TaskStatus
from . import caches, outputs, results, tasks
from .arguments import Arrays
from .call import DEFAULT_ATOL, DEFAULT_ITERATIONS, Call, device_variables, unsupported
from .results import Tuned
from .strategy import settings

_CAMPAIGN_KEYWORDS = (
    "strategy",
    "strategy_options",
    "seed",
    "device",
    "parallel",
    "verbose",
    "quiet",
    "server",
    "state",
    "name",
)


def tune_kernel(
    kernel_name: str,
    kernel_source: Any,
    problem_size: Any,
    arguments: Sequence[Any],
    tune_params: Mapping[str, Iterable[Any]],
    grid_div_x: Any = None,
    grid_div_y: Any = None,
    grid_div_z: Any = None,
    restrictions: Any = None,
    answer: Sequence[Any] | None = None,
    atol: float = DEFAULT_ATOL,
    verify: Any = None,
    verbose: bool = False,
    lang: str | None = None,
    device: int = 0,
    platform: int = 0,
    smem_args: Mapping[str, Any] | None = None,
    cmem_args: Mapping[str, Any] | None = None,
    texmem_args: Any = None,
    compiler: str | None = None,
    compiler_options: Sequence[str] | None = None,
    defines: Mapping[str, Any] | None = None,
    log: Any = None,
    iterations: int = DEFAULT_ITERATIONS,
    block_size_names: Sequence[str] | None = None,
    quiet: bool = False,
    strategy: str | None = None,
    strategy_options: Mapping[str, Any] | None = None,
    cache: str | os.PathLike[str] | None = None,
    metrics: Mapping[str, Any] | None = None,
    simulation_mode: bool | None = None,
    parallel: bool | int | None = None,
    observers: Any = None,
    objective: str | None = None,
    objective_higher_is_better: bool | None = None,
    objectives: Any = None,
    seed: int | None = None,
    *,
    outputs: Sequence[int] | None = None,
    server: str | Client | None = None,
    state: str | os.PathLike[str] | None = None,
    name: str | None = None,
) -> Tuned:
    """Tunes a CUDA kernel or a C function as Kernel Tuner's function of this name does, and gives `(results, env)`.

    `outputs` are the positions of the arrays that the kernel writes, where the source does not show them. `server` is a
    fleet to measure on. `state` is a folder that keeps the campaign, which is called `name`, so that the same call
    resumes it. What cannot be honoured raises `Refused`. See docs/coming-from-kernel-tuner.md.
    """
    kernel = dict(locals())
    shared = {keyword: kernel.pop(keyword) for keyword in _CAMPAIGN_KEYWORDS}
    return tune_kernels([kernel], **shared)[0]


def tune_kernels(
    kernels: Iterable[Mapping[str, Any]],
    *,
    strategy: str | None = None,
    strategy_options: Mapping[str, Any] | None = None,
    seed: int | None = None,
    device: int = 0,
    parallel: bool | int | None = None,
    verbose: bool = False,
    quiet: bool = False,
    server: str | Client | None = None,
    state: str | os.PathLike[str] | None = None,
    name: str | None = None,
) -> list[Tuned]:
    """Tunes several kernels under one budget, and gives `(results, env)` for each.

    Each kernel is a dictionary of `tune_kernel`'s other arguments. It may add a `weight`, which is how often the
    kernel is called, and a `name`. Trials go where they cut the weighted sum of the times most.
    """
    started, calls = time.monotonic(), [_call(kernel) for kernel in kernels]
    if not calls:
        raise Refused("`kernels` is empty")
    local = {"state": state is not None, "parallel": not isinstance(parallel, bool | None), "device": device != 0}
    if server is not None and any(local.values()):
        raise unsupported(max(local, key=local.__getitem__), "a `server` has its own folder and measurers")
    if (server is not None or state is not None) and any(call.verify for call in calls):
        raise unsupported("verify", "a `server` or a `state` would keep winners that it has not seen. Give `answer`")
    if device != 0 and parallel:
        raise unsupported("device", "with `parallel`, choose the GPUs with CUDA_VISIBLE_DEVICES")
    variables = device_variables(device)
    with tempfile.TemporaryDirectory(prefix="tunefleet-") as folder:
        arrays = Arrays(Path(folder))
        built = [tasks.build(call, arrays) for call in calls]
        if samples := max(task.min_samples or 0 for task in built):
            if server is not None:
                raise unsupported("iterations", "a `server`'s measurers choose their own repeats. Drop it")
            variables["TUNEFLEET_MIN_SAMPLES"] = str(samples)
        campaign = {"seed": seed, **settings(strategy, strategy_options, built), "task": [one.table for one in built]}
        _number_equal_names(built)
        # Before the histories are added, since a `cache` appears between two runs of one call.
        campaign["name"] = name = name or _campaign_name(built, variables)
        for number, task in enumerate(built):
            results.check(task, campaign["policy"]["search"])
            caches.add_history(task, number, campaign["policy"]["search"])
        files = {path: content for task in built for path, content in task.files.items()} | arrays.files
        measurers = None if parallel is True else int(parallel or 1)
        state = Path(folder, "state") if state is None else state
        with connect(server, state=state, measurers=measurers, variables=variables) as client:
            _submit(client, campaign, files)
            client.revive_failed(name)
            try:
                client.wait(name, progress=not quiet)
            except KeyboardInterrupt:
                _collect(client, name, built)
                raise
            collected = _collect(client, name, built)
        for task, (status, found) in zip(built, collected, strict=True):
            if task.call.verify is not None:
                outputs.verify(task, arrays, found, variables, quiet)
                caches.save(task, status["device"], found)
    wall_ms = 1e3 * (time.monotonic() - started)
    tuned = [results.conclude(task, *found, wall_ms) for task, found in zip(built, collected, strict=True)]
    for task, one in zip(built, tuned, strict=True):
        one[1]["campaign"] = name
        if not quiet:
            results.show(task, one, verbose)
    return tuned


def _call(kernel: Mapping[str, Any]) -> Call:
    if others := set(kernel) - {field.name for field in fields(Call)}:
        keyword = min(others)
        why = (
            "give it to `tune_kernels` itself" if keyword in _CAMPAIGN_KEYWORDS else "`tune_kernel` has no such keyword"
        )
        raise Refused(f"a kernel cannot have `{keyword}`: {why}")
    return Call(**kernel)


def _submit(client: Client, campaign: dict[str, Any], files: dict[str, Content]) -> None:
    def reword(record: logging.LogRecord) -> bool:
        """The campaign's reader advises keys that this call does not have."""
        if "no `default` or `reference`" in (said := record.getMessage()):
            said = said.replace("no `default` or `reference`", "no `answer`")
            record.msg, record.args = f"{said}, or `atol=numpy.inf` if the parameters change the output", ()
        return True

    log.addFilter(reword)
    try:
        client.submit(campaign, files)
    finally:
        log.removeFilter(reword)


def _number_equal_names(built: list[tasks.Task]) -> None:
    names = [task.table["name"] for task in built]
    for at, task in enumerate(built):
        if names.count(names[at]) > 1:
            task.table["name"] += f"-{at}"


def _campaign_name(built: list[tasks.Task], variables: dict[str, str]) -> str:
    """The same call gets the same name, and so resumes. Another never takes its place on a shared server."""
    digest = hashlib.sha256(repr([*(task.table for task in built), *variables.values()]).encode()).hexdigest()
    words = re.findall(r"[A-Za-z0-9_]+", built[0].table["name"])
    return "-".join([*(word.strip("_")[:40] or "kernel" for word in words[:1]), digest[:12]])


def _collect(client: Client, name: str, built: list[tasks.Task]) -> list[tuple[TaskStatus, list[results.Result]]]:
    """Each task's results so far, which are also saved to its `cache` unless `verify` has yet to see them."""
    statuses = {alias: one for one in client.status(name)["tasks"] for alias in (one["name"], *one["aliases"])}
    collected = []
    for task in built:
        status = statuses[task.table["name"]]
        collected.append((status, results.read(client, name, task, status)))
        if task.call.verify is None:
            caches.save(task, status["device"], collected[-1][1])
    return collected
