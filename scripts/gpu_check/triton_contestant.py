"""Brings the example's model from nothing to tuned, in one of two ways, and prints what that took and gave."""

import argparse
import json
import time
from typing import Any

import torch
import triton
import tunefleet.triton
from layers import Model


def tune(model: Model, inputs: list[Any], options: argparse.Namespace) -> dict[str, Any]:
    started = time.monotonic()
    with tunefleet.triton.record() as calls:
        for tokens in inputs:
            model(tokens)
    recorded = time.monotonic()
    budget = {"trials": options.trials, "wall_time": options.wall_time}
    result = tunefleet.triton.tune(calls, work_dir="tuning", space="own" if options.own else None, **budget)
    parts = {"recording_seconds": recorded - started, "tuning_seconds": time.monotonic() - recorded}
    tunefleet.triton.apply(result.dispatch)
    harmless = {"ok", "compile_error", "timeout"}
    faults = {task["name"]: task["error"] for task in result.status["tasks"] if task["outcomes"].keys() - harmless}
    return {"gpu_seconds": result.status["gpu_seconds"], "faults": faults, **parts}


def latency_ms(model: Model, tokens: Any) -> float:
    if model.device.type != "cpu":
        return float(triton.testing.do_bench_cudagraph(lambda: model(tokens), rep=200, return_mode="median"))
    started = time.perf_counter()
    model(tokens)
    return 1e3 * (time.perf_counter() - started)


def error(model: Model, tokens: Any) -> float:
    wanted = model.in_pytorch(tokens)
    return float((model(tokens) - wanted).norm() / wanted.norm())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tuner", choices=["autotuner", "tunefleet"])
    parser.add_argument("--own", action="store_true")
    parser.add_argument("--trials", type=int)
    parser.add_argument("--wall-time")
    options = parser.parse_args()
    model = Model()
    inputs = [model.tokens(length) for length in model.lengths]
    started = time.monotonic()
    figures = tune(model, inputs, options) if options.tuner == "tunefleet" else {}
    # The time ends when every length has run once with its final configurations, which this process must compile.
    for tokens in inputs:
        model(tokens)
    if model.device.type != "cpu":
        torch.cuda.synchronize()
    figures["seconds"] = time.monotonic() - started
    figures["latency_ms"] = sum(latency_ms(model, tokens) for tokens in inputs)
    print(json.dumps({**figures, "error": max(error(model, tokens) for tokens in inputs)}))


if __name__ == "__main__":
    main()
