"""A task's trials as Kernel Tuner's `(results, env)`."""

import math
import re
import sys
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from ..advice import reword
from ..client import Client
from ..errors import Refused, TunefleetError
from ..transport import log
from ..views import TaskStatus
from .call import Call, unsupported
from .space import evaluate
from .tasks import Task

Result = dict[str, Any]
Tuned = tuple[list[Result], dict[str, Any]]

_PHASES = ("compile", "verification", "benchmark", "strategy", "framework")
# A measurer's advice for a kernel that changes an input is about a campaign file.
_ACCESS_ADVICE = re.compile(r'give it access = "write".*')
_RATES = {"fitness", "GFLOP/s", "TFLOP/s", "GB/s", "TB/s", "GFLOPS/W", "TFLOPS/W", "GFLOP/J", "TFLOP/J"}


def objective(call: Call) -> tuple[str, bool]:
    """The key that ranks the results, and whether more of it is better."""
    name, is_higher = call.objective or "time", call.objective_higher_is_better
    if is_higher is None and name not in (*_RATES, "time", "energy", "cost", "loss"):
        raise Refused(f"give `objective_higher_is_better` for the objective {name!r}")
    return name, name in _RATES if is_higher is None else is_higher


def check(task: Task, search: str) -> None:
    """Refuses, before anything is measured, what would make the results unreadable afterwards."""
    call, metrics = task.call, task.call.metrics or {}
    if not isinstance(metrics, dict) or not all(isinstance(one, str) or callable(one) for one in metrics.values()):
        raise Refused("`metrics` must be a dictionary of functions or strings")
    if taken := {"time", "times", *metrics} & set(call.tune_params):
        raise Refused(f"`tune_params` cannot have {min(taken)!r}, which is a key of each result")
    if call.objective not in (None, "time", *metrics):
        raise unsupported(f"objective={call.objective!r}", "it must be 'time' or one of `metrics`")
    if objective(call) != ("time", False) and search == "auto":
        why = "this search looks for the least time. Drop it, or use 'brute_force' or 'random_sample' as the `strategy`"
        raise unsupported("objective" if call.objective else "objective_higher_is_better", why)
    # Metrics are computed at the end, where a mistyped name would cost the whole run.
    sample: Result = {name: values[0] for name, values in task.space.values.items() if values}
    sample |= {"time": 1.0, "times": [1.0], "timestamp": ""} | {f"{phase}_time": 1.0 for phase in _PHASES}
    for name, formula in metrics.items():
        try:
            sample[name] = evaluate(formula, sample)
        except (KeyError, NameError, SyntaxError) as error:
            raise Refused(f"`metrics[{name!r}]` cannot be computed from a result: {error!r}") from error
        except (ArithmeticError, ValueError, IndexError):
            # The sample may be a configuration that the restrictions rule out.
            return


def read(client: Client, campaign: str, task: Task, status: TaskStatus) -> list[Result]:
    """One result for each configuration that was tried, in the order of `tune_params`, without its metrics."""
    winner = task.space.own(status["best_config"]) if status["best_config"] is not None else None
    costs = {repr(task.space.own(trial["config"])): trial for trial in client.history(campaign, status["id"])}
    results, now = {}, time.strftime("%Y-%m-%d %H:%M:%S+00:00", time.gmtime())
    for trial in _trials(client, campaign, status["id"]):
        config = task.space.own(trial["config"])
        if trial["outcome"] != "ok":
            found = failure(trial["outcome"], reword(trial.get("error", "")))
        else:
            # The winner has been timed again and checked in full, so no lucky first time may outrank it.
            best_ms = status["best_ms"] or 0.0
            time_ms = best_ms if config == winner else max(trial["time_ms"], math.nextafter(best_ms, math.inf))
            found = {"time": time_ms, "times": [best_ms if config == winner else trial["time_ms"]]}
        spent = {f"{phase}_time": 0.0 for phase in _PHASES}
        if cost := costs.get(repr(config)):
            spent |= {"compile_time": 1e3 * cost["compile_seconds"], "benchmark_time": 1e3 * cost["gpu_seconds"]}
        results[repr(config)] = config | found | spent | {"timestamp": now}
    places = {name: {value: at for at, value in enumerate(values)} for name, values in task.space.values.items()}
    return sorted(results.values(), key=lambda result: [places[name][result[name]] for name in places])


def failure(outcome: str, error: str) -> Result:
    """The keys that a failed result has in place of its times."""
    kind = "CompilationFailedConfig" if outcome == "compile_error" else "RuntimeFailedConfig"
    # A script may pass the results to Kernel Tuner's own helpers, which know a failure by its subclass of `str`.
    marker = getattr(sys.modules.get("kernel_tuner.util"), kind, str)(kind)
    error = _ACCESS_ADVICE.sub("list every array that the kernel writes, as in `outputs=[0, 2]`", error)
    return {"__error__": marker, "outcome": outcome, "error": error}


def _trials(client: Client, campaign: str, task: str) -> Iterator[dict[str, Any]]:
    start = 0
    while start is not None:
        page = client.request("GET", "campaigns", campaign, "trials", query=f"?task={quote(task)}&from={start}")
        yield from page["entries"]
        start = page["next"]


def conclude(task: Task, status: TaskStatus, results: list[Result], wall_ms: float) -> Tuned:
    """Adds the metrics, and picks the best."""
    call, valid = task.call, [result for result in results if "__error__" not in result]
    failed = [result for result in results if "__error__" in result]
    if not valid:
        why = failed[0]["error"] if failed else status["error"] or "the budget ended before any was measured"
        raise TunefleetError(f"no configuration of `{task.table['name']}` ran well: {why}")
    if wrong := [result for result in failed if result["outcome"] == "wrong_result"]:
        has_standard = call.answer is not None or call.verify is not None
        why = "are wrong" if has_standard else "differ from the first that ran (`atol=numpy.inf` allows that)"
        message = "%d of %d configurations of `%s` cannot win, since they %s. One: %s"
        log.warning(message, len(wrong), len(results), task.table["name"], why, wrong[0]["error"])
    for result in valid:
        for name, formula in (call.metrics or {}).items():
            result[name] = evaluate(formula, result)
    key, is_higher = objective(call)
    totals = {f"total_{phase}_time": sum(result[f"{phase}_time"] for result in results) for phase in _PHASES}
    return results, {
        "device_name": status["device"],
        "toolchain": status["toolchain"],
        "iterations": call.iterations,
        "compiler_options": call.compiler_options,
        "best_config": (max if is_higher else min)(valid, key=lambda result: result[key]),
        **totals,
        "overhead_time": max(0.0, wall_ms - sum(totals.values())),
    }


def show(task: Task, tuned: Tuned, verbose: bool) -> None:
    def line(result: Result) -> str:
        keys = [key for key in (*task.space.values, "time", *(task.call.metrics or {})) if key in result]
        shown = {key: f"{result[key]:.4g}" if isinstance(result[key], float) else result[key] for key in keys}
        text = ", ".join(f"{key}={value}{'ms' * (key == 'time')}" for key, value in shown.items())
        measured = f"{result['times'][0]:.4g}" if "time" in result else None
        return text if measured == shown.get("time") else f"{text} (raised to the winner's from {measured}ms)"

    for result in tuned[0]:
        if "__error__" not in result:
            print(line(result))
        elif verbose:
            print(f"{line(result)}: {result['outcome']}: {result['error']}")
    print(f"best of {task.table['name']}: {line(tuned[1]['best_config'])}")
