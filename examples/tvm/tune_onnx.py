"""Tunes an ONNX model, compiles it with stock TVM, checks the library against ONNX Runtime, and times it.

pip install '.[tvm]' onnx onnxruntime
python examples/tvm/tune_onnx.py resnet.onnx --shape input=1,3,224,224 --wall-time 10m
python examples/tvm/tune_onnx.py bert.onnx --sizes batch=1,length=32,weight=3 --sizes batch=1,length=128

It exits with 1 if the library's output is wrong, and with 2 for bad input. Ctrl-C stops tuning, and still gives a
library. The same command again resumes.
"""

import argparse
import contextlib
import json
import math
import re
import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any, NoReturn

# The greatest error that passes, by the bytes of the model's coarsest float.
TOLERANCES = {2: 2e-2, 4: 1e-3}


def shape(text: str) -> tuple[str, list[int]]:
    name, _, sides = text.rpartition("=")
    return name, [int(side) for side in sides.split(",")]


def sizes(text: str) -> dict[str, float]:
    pairs = [pair.rpartition("=") for pair in text.split(",")]
    return {name.strip(): float(value) if name.strip() == "weight" else int(value) for name, _, value in pairs}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="an .onnx file")
    parser.add_argument("--shape", type=shape, action="append", default=[], help="fixes an input: NAME=1,3,224,224")
    parser.add_argument(
        "--sizes",
        type=sizes,
        action="append",
        help="binds dynamic sizes: NAME=N,... Repeat it for several, each with weight=N for how often it runs",
    )
    parser.add_argument("--target", help="a TVM tag such as nvidia/nvidia-a100, or JSON; by default this CPU")
    parser.add_argument("--trials", type=int, help="1000 unless there is a --wall-time")
    parser.add_argument("--wall-time", help="such as 10m")
    parser.add_argument("--server", help="a scheduler's URL; without it, an embedded one runs")
    parser.add_argument("--work-dir", default="tuning")
    parser.add_argument("--output", default="model.so")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    return parser.parse_args()


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def refuse(text: str) -> NoReturn:
    say(f"error: {text}")
    sys.exit(2)


if __name__ == "__main__":
    # TVM takes seconds to import, so the options are read and the first line is shown before that.
    options = parse_options()
    say(f"Loading TVM and {options.model}.")

import numpy as np  # noqa: E402
import onnx  # noqa: E402
import tunefleet.tvm  # noqa: E402
import tvm  # noqa: E402
from tunefleet.tvm import library, shapes, targets, timing  # noqa: E402
from tunefleet.tvm.comparison import Array  # noqa: E402
from tvm.relax.frontend.onnx import from_onnx  # noqa: E402


def name_dynamic_sizes(value: onnx.ValueInfoProto, declared: set[str]) -> None:
    """Names each size that has no usable name, as `x_0` for axis 0 of `x`.

    TVM takes all unnamed sizes as equal. It reads `past + 1`, and `batch-size` too, as arithmetic, which it can bind
    only if each term is `declared` as a size by itself.
    """
    if not value.type.tensor_type.HasField("shape"):
        refuse(f"the input `{value.name}` has no shape; give it one, as in --shape {value.name}=1,3,224,224")
    for axis, size in enumerate(value.type.tensor_type.shape.dim):
        terms = [term for term in re.split("[-+*/]+", size.dim_param.replace(" ", "")) if not term.isdigit()]
        is_usable = all(term in declared - {"", "?", "weight"} and "," not in term for term in terms)
        if size.dim_value <= 0 and not is_usable:
            size.dim_param = re.sub(r"\W", "_", f"{value.name}_{axis}")


def load(options: argparse.Namespace) -> tuple[tvm.IRModule, list[str]]:
    """The model, and the names of its inputs."""
    try:
        model = onnx.load(options.model)
    except Exception as error:
        refuse(f"{options.model} cannot be read as an ONNX model: {error}")
    constants = {tensor.name for tensor in model.graph.initializer}
    names = [value.name for value in model.graph.input if value.name not in constants]
    for name in sorted(dict(options.shape).keys() - names):
        refuse(f"--shape names `{name}`, but the inputs of {options.model} are {', '.join(names)}")
    unfixed = [value for value in model.graph.input if value.name in set(names) - dict(options.shape).keys()]
    declared = {size.dim_param.replace(" ", "") for value in unfixed for size in value.type.tensor_type.shape.dim}
    for value in unfixed:
        name_dynamic_sizes(value, declared)
    try:
        # The importer prints its complaints, and standard output is for the report.
        with contextlib.redirect_stdout(sys.stderr):
            module = from_onnx(model, shape_dict=dict(options.shape) or None)
    except Exception as error:
        refuse(f"TVM cannot import {options.model}: {error}")
    dynamic = shapes.dynamic_sizes(module)
    shapes.check_names(shapes.rows_of(options.sizes), dynamic)
    if any(row.keys() - {"weight"} != set(dynamic) for row in shapes.rows_of(options.sizes)):
        example = ",".join(f"{name}=N" for name in dynamic)
        refuse(
            f"{options.model} has dynamic sizes, and a schedule is for one shape; give each, as in --sizes {example}"
        )
    return tvm.relax.transform.DecomposeOpsForInference()(module), names


def random_inputs(function: tvm.relax.Function, least: int = 0) -> list[Array]:
    """Integers are from `least` to 1, which are valid as tokens, masks and indices."""
    random = np.random.default_rng(0)
    types = [(str(parameter.ty.dtype), [int(side) for side in parameter.ty.shape]) for parameter in function.params]
    return [
        np.asarray(random.normal(size=sides) if "float" in dtype else random.integers(least, 2, sides)).astype(dtype)
        for dtype, sides in types
    ]


def inputs_and_outputs(
    path: str, names: list[str], function: tvm.relax.Function
) -> tuple[list[Array], list[Array] | None]:
    """Inputs, and ONNX Runtime's outputs for them. An integer may be a divisor, so the second try has no zeros."""
    for least in (0, 1):
        inputs = random_inputs(function, least)
        try:
            import onnxruntime

            session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
            return inputs, list(session.run(None, dict(zip(names, inputs, strict=True))))
        except Exception as error:
            cause = str(error)
    say(f"warning: the library will not be checked, since ONNX Runtime cannot run the model: {cause}")
    return inputs, None


def relative_error(got: list[Array], wanted: list[Array]) -> float:
    """The norm of the error over the norm of the right output, for the worst output. Equal infinities are no error."""
    if [ours.size for ours in got] != [right.size for right in wanted]:
        return sys.float_info.max
    errors = []
    for ours, right in zip(got, wanted, strict=True):
        ours, right = ours.astype(np.float64).ravel(), right.astype(np.float64).ravel()
        differ = (ours != right) & ~(np.isnan(ours) & np.isnan(right))
        error = np.linalg.norm(ours[differ] - right[differ]) / (np.linalg.norm(right[np.isfinite(right)]) or 1)
        errors.append(float(error) if math.isfinite(error) else sys.float_info.max)
    return max(errors)


def measure(options: argparse.Namespace, module: tvm.IRModule, names: list[str], result: Any) -> dict[str, Any]:
    """Times are summed over the rows of --sizes by their weights, as the estimate is."""
    rows = shapes.rows_of(options.sizes)
    measured: list[dict[str, Any]] = []
    spent: dict[str, float] = defaultdict(float)
    with tempfile.TemporaryDirectory() as folder:
        library.export(None, module, result.target, Path(folder, "untuned.so"))
        # TVM loads a file by its suffix, though it writes a shared library under any but `.tar`.
        written = shutil.copy(
            options.output, Path(folder, "tuned.tar" if options.output.endswith(".tar") else "tuned.so")
        )
        for row in rows:
            function, weight = shapes.function_name(row) if len(rows) > 1 else "main", row.get("weight", 1)
            inputs, wanted = inputs_and_outputs(options.model, names, module[function])
            tuned = library.Model(written, result.target, inputs, function)
            untuned_ms = library.Model(Path(folder, "untuned.so"), result.target, inputs, function).latency_ms()
            error = None if wanted is None else relative_error(tuned.outputs(), wanted)
            times = {"untuned_ms": untuned_ms, "tuned_ms": tuned.latency_ms()}
            measured.append({"function": function, "weight": weight, **times, "error": error})
            for kernel, time_ms in tuned.kernel_ms().items():
                spent[kernel] += weight * time_ms
    errors = [row["error"] for row in measured]
    left = [kernel for kernel in library.untuned_kernels(result.database, module, result.target) if kernel in spent]
    return {
        **{key: sum(row["weight"] * row[key] for row in measured) for key in ("untuned_ms", "tuned_ms")},
        "error": None if None in errors else max(errors),
        "functions": measured,
        "untuned": {name: spent[name] / sum(spent.values()) for name in sorted(left, key=lambda name: -spent[name])},
    }


def tolerance(path: str) -> float:
    graph = onnx.load(path, load_external_data=False).graph
    types = {tensor.data_type for tensor in graph.initializer} | {one.type.tensor_type.elem_type for one in graph.input}
    return TOLERANCES[2 if types & {onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16} else 4]


def describe(report: dict[str, Any]) -> str:
    lines = [f"Wrote {report['output']}."]
    if report["tuned_ms"] is not None:
        gain = report["untuned_ms"] / report["tuned_ms"]
        lines.append(f"  Untuned:  {report['untuned_ms']:.4g} ms, measured")
        lines.append(f"  Tuned:    {report['tuned_ms']:.4g} ms, measured ({gain:.3g} times as fast)")
    lines.append(f"  Estimate: {report['estimate_ms']:.4g} ms, the sum of the tuned kernels' own times")
    error = report["error"]
    lines.append("  Error:    not checked" if error is None else f"  Error:    {error:.2g} of ONNX Runtime's output")
    for row in report["functions"] if len(report["functions"]) > 1 else []:
        lines.append(f"  {row['function']} × {row['weight']:g}: {row['untuned_ms']:.4g} to {row['tuned_ms']:.4g} ms")
    for kernel, share in report["untuned"].items():
        lines.append(f"  Left untuned: {kernel}" + ("" if share is None else f", with {share:.1%} of the time"))
    return "\n".join(lines)


def require_device(target: str) -> None:
    """Without it, every trial of the budget would be built and then fail."""
    try:
        if not targets.is_cpu(targets.complete(target, is_measured_here=True)):
            timing.device("cuda")
    except tunefleet.LaunchError as error:
        refuse(f"{error}. To tune on another machine's GPU, give --server")


def main(options: argparse.Namespace) -> None:
    if not Path(options.output).resolve().parent.is_dir():
        refuse(f"the folder of --output {options.output} does not exist")
    if Path(options.output).is_dir():
        refuse(f"--output {options.output} is a folder; name a file, such as model.so")
    target = options.target or json.dumps({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
    trials = 1000 if options.trials is None and options.wall_time is None else options.trials
    budget = {"trials": trials, "wall_time": options.wall_time}
    try:
        module, names = load(options)
        if options.server is None:
            require_device(target)
        result = tunefleet.tvm.tune(
            module, target, shapes=options.sizes, work_dir=options.work_dir, server=options.server, **budget
        )
    except tunefleet.tvm.Interrupted as interruption:
        result = interruption.result
    except KeyboardInterrupt:
        say("Stopped before tuning began.")
        sys.exit(130)
    except (ValueError, tunefleet.TunefleetError) as error:
        refuse(str(error))

    say("Compiling the model.")
    module = tunefleet.tvm.bind(module, options.sizes)
    library.export(result.database, module, result.target, options.output)
    report: dict[str, Any] = {"output": options.output, "estimate_ms": result.status["latency_ms"]}
    report |= {"untuned_ms": None, "tuned_ms": None, "error": None, "functions": []}
    report["untuned"] = dict.fromkeys([*result.missing, *result.untunable])
    if options.server and targets.is_cpu(result.target):
        say("warning: the library is for the measurers' CPU, so it is neither checked nor timed here")
    else:
        say("Checking and timing it, beside the untuned model.")
        try:
            report |= measure(options, module, names, result)
        except tunefleet.LaunchError:
            say("warning: TVM finds no GPU on this machine, so the library is neither checked nor timed")
    print(json.dumps(report) if options.json else describe(report))
    if (report["error"] or 0) > tolerance(options.model):
        sys.exit(f"error: the output of {options.output} is not that of ONNX Runtime; do not use it")


if __name__ == "__main__":
    main(options)
