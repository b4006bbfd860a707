"""From a recording to a campaign, and from its results to a dispatch file."""

import functools
import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ..client import Client
from ..embedded import connect
from ..errors import Refused, TunefleetError
from ..transport import log
from ..views import Status
from . import drivers, encoding, export, tasks
from .recording import Recording
from .space import MAX_FIRST, Given


@dataclass(frozen=True)
class Result:
    status: Status
    dispatch: Path
    """The file for `apply`."""
    missing: dict[str, str]
    """The tasks that have no valid result, each with its commonest error."""
    untunable: dict[str, str]
    """The kernels of which some launches could not be recorded, each with the reason."""


def tune(
    calls: Recording | str | os.PathLike[str],
    *,
    work_dir: str | os.PathLike[str],
    trials: int | None = None,
    gpu_time: str | None = None,
    wall_time: str | None = None,
    space: Mapping[str, Given] | str | None = None,
    reference: Mapping[str, Callable[[dict[str, Any]], object]] | None = None,
    tolerance: Mapping[str, float] | float | None = None,
    scratch: Mapping[str, Sequence[str]] | None = None,
    l2: str = "warm",
    server: str | Client | None = None,
    name: str | None = None,
    device: str | None = None,
    python: str = "python3",
    seed: int = 0,
    timeout: str | None = None,
    compile_timeout: str | None = None,
    compile_jobs: int | None = None,
    replace: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Result:
    """Tunes recorded launches under one budget, and writes `dispatch.json` in `work_dir`. See docs/triton.md.

    The same call again resumes. `settings` are a campaign file's, such as `stop={"min_gain": 0.005}`.
    """
    recording = calls if isinstance(calls, Recording) else Recording.load(calls)
    if not recording.launches:
        raise TunefleetError(
            "the recording holds no launch; run the model inside `with tunefleet.triton.record()`, without "
            f"`torch.compile`, and tune after that block{_lines(recording.untunable)}"
        )
    keys = {"timeout": timeout, "compile_timeout": compile_timeout}
    options = tasks.Options(space or {}, reference or {}, tolerance, scratch or {}, l2, python, keys)
    options.check(recording)
    if server is None and not drivers.is_interpreting() and not torch.cuda.is_available():
        raise TunefleetError(
            "PyTorch finds no GPU here; tune on a fleet with `server=`, save the recording and tune it elsewhere, or "
            "set TRITON_INTERPRET=1 before Python starts, to try the route on the CPU"
        )
    folder = Path(work_dir)
    recording = _keep_inputs(recording, folder / "recording.zip")
    budget = {"trials": trials, "gpu_time": gpu_time, "wall_time": wall_time, **settings.pop("budget", {})}
    # Two users of one server share a campaign only if they tune the same launches.
    name = name or (
        "triton" if server is None else f"triton-{encoding.digest(sorted(launch.key for launch in recording))}"
    )
    own_class = drivers.INTERPRETER if drivers.is_interpreting() else None

    with connect(
        server, state=folder / "state", measurers=None, device_class=own_class, compile_jobs=compile_jobs
    ) as client:
        device = device or own_class or _device_class(client, recording.gpu, is_embedded=server is None)
        built, files = tasks.build(recording, options, device)
        campaign = {**settings, "name": name, "seed": seed, "budget": budget}
        # With None, an embedded server takes any edit.
        submit = functools.partial(client.submit, files=files, replace=replace or None)
        built = _submit(lambda tables: submit({**campaign, "task": tables}), built, recording, options)
        _warn_of_gaps(recording, built)
        client.revive_failed(name)
        try:
            status = client.wait(name, progress=progress)
        except KeyboardInterrupt:
            if export.write(client, name, built, folder / "dispatch.json"):
                log.warning("interrupted; %s holds the results so far, and the same call resumes", folder)
            raise
        has_results = export.write(client, name, built, folder / "dispatch.json")

    missing = {
        task["name"]: task["error"] or "it was not measured" for task in status["tasks"] if task["best_ms"] is None
    }
    if not has_results:
        raise TunefleetError("no launch has a valid result" + _lines(missing))
    for task, why in missing.items():
        log.warning("%s has no valid result: %s", task, why)
    return Result(status, folder / "dispatch.json", missing, dict(recording.untunable))


def _keep_inputs(recording: Recording, path: Path) -> Recording:
    """A program that is run again records other random tensors, and must still resume its tasks."""
    earlier = Recording.load(path) if path.exists() else Recording()
    recording = recording.with_inputs_of(earlier)
    if not {launch.key for launch in recording} <= {launch.key for launch in earlier}:
        recording.joined(earlier).save(path)
    return recording


def _submit(
    submit: Callable[[list[dict[str, Any]]], object],
    built: list[tasks.Task],
    recording: Recording,
    options: tasks.Options,
) -> list[tasks.Task]:
    """Gives the tasks that were accepted. A kernel that is past one of a campaign's limits must not stop the others."""
    while built:
        try:
            submit([task.table for task in built])
            return built
        except Refused as error:
            odd = next((task.launch.kernel for task in built if f"task `{task.table['name']}`" in str(error)), None)
            is_users = isinstance(options.space, Mapping) and odd in options.space
            if odd is None or is_users or any(f"`{key}`" in str(error) for key in [*options.keys, "device"]):
                raise
            recording.untunable[odd] = str(error)
            built = [task for task in built if task.launch.kernel != odd]
    raise TunefleetError("no launch can be tuned" + _lines(recording.untunable))


def _warn_of_gaps(recording: Recording, built: list[tasks.Task]) -> None:
    for kernel, reason in recording.untunable.items():
        log.warning("%s has launches that are not tuned: %s", kernel, reason)
    for kernel in {task.launch.kernel for task in built if len(task.launch.configs) > MAX_FIRST}:
        log.warning("%s: only %d of its own configurations go first, and the rest are searched", kernel, MAX_FIRST)


def _lines(reasons: Mapping[str, str]) -> str:
    return "".join(f"\n  {name}: {reason}" for name, reason in reasons.items())


def _device_class(client: Client, recorded_gpu: str, is_embedded: bool) -> str | None:
    """One class for all tasks, since a dispatch file serves one. None leaves them to the only one that there is."""
    measurers = client.request("GET", "measurers")["measurers"]
    while is_embedded and not measurers:
        time.sleep(0.05)
        measurers = client.request("GET", "measurers")["measurers"]
    lanes = [offer["lane"] for measurer in measurers for offer in measurer["offers"]]
    classes = {lane["device"] for lane in lanes if lane["backend"] == "command"}
    gpus = sorted(classes - {drivers.INTERPRETER})
    if classes == set(gpus) and len(gpus) <= 1:
        return None
    recorded_class = "-".join(re.findall(r"[a-z0-9]+", recorded_gpu.lower()))
    if len(gpus) != 1 and recorded_class not in gpus:
        raise TunefleetError(f"choose the device class with `device=`; there are: {', '.join(sorted(classes))}")
    return gpus[0] if len(gpus) == 1 else recorded_class
