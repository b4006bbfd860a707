import importlib
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import torch
import tunefleet.triton
from tunefleet.triton import tasks
from tunefleet.triton.measuring import Measurer
from tunefleet.triton.timing import InterpreterTimer

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
EXAMPLES = ROOT / "examples" / "triton"
HEADER = "import torch\nimport triton\nimport triton.language as tl\n"


def write(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(HEADER + textwrap.dedent(source))
    return path


def load(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def python(folder, *arguments, gpu=None, check=True):
    """Runs under the interpreter, or on the test double of a `gpu`."""
    paths = [ROOT / "python", EXAMPLES, *([HERE / "simulated_gpu"] if gpu else [])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    if gpu:
        environment |= {"TRITON_INTERPRET": "0", "SIMULATED_GPU": gpu, "SIMULATED_GPU_LOG": str(folder / "gpu.log")}
        environment |= {"TRITON_CACHE_DIR": str(folder / "triton-cache")}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


def gpu_events(folder, kind):
    events = map(json.loads, (folder / "gpu.log").read_text().splitlines())
    return [event for event in events if event["event"] == kind]


def recorded(run, **limits):
    with tunefleet.triton.record(**limits) as calls:
        run()
    return calls


def trials(work_dir, status):
    with tunefleet.connect(state=work_dir / "state", device_class="none") as client:
        return {task["name"]: client.history(status["campaign"], task["id"]) for task in status["tasks"]}


class GraphLikeTimer(InterpreterTimer):
    """It launches several times in a row, as a GPU's graph does."""

    def sample_ms(self):
        return min(InterpreterTimer.sample_ms(self) for _ in range(4))


class Bench:
    """A measuring process's view of a recording's only launch, inside this process."""

    def __init__(self, folder, calls, **options):
        given = {"space": {}, "reference": {}, "tolerance": None, "scratch": {}, "l2": "warm", **options}
        (task,), files = tasks.build(calls, tasks.Options(**given, python="python3", keys={}), None)
        self.table, self._folder = task.table, folder / "inputs"
        for name in task.table["inputs"]:
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self._folder / name).write_bytes(files[name])
        self._measurer = Measurer(folder, torch.device("cpu"))

    def _request(self, values):
        return {"inputs": str(self._folder), "config": {**self.table["default"], **values}, "depth": "finalist"}

    def prepare(self, **values):
        self._measurer.prepare(self._request(values))

    def audit(self, **values):
        self.prepare(**values)
        assert self._measurer.measure(self._request(values)) > 0
        return self._measurer.audit(self._request(values))
