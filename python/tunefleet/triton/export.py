"""Writes a campaign's dispatch file, with the section that `apply` needs. docs/triton.md describes it."""

import contextlib
import json
import logging
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..client import Client
from ..transport import log
from ..views import TaskStatus
from . import configs
from .table import SECTION, VERSION
from .tasks import Task

# A compile error or a timeout says nothing of other shapes, and does no harm on them.
_HARMFUL = ("wrong_result", "crash", "launch_error")


def write(client: Client, campaign: str, tasks: Sequence[Task], path: Path) -> bool:
    """Gives False, and writes nothing, if no task has a valid result."""
    statuses = {name: task for task in client.status(campaign)["tasks"] for name in [task["name"], *task["aliases"]]}
    tuned = [(task, status) for task in tasks if (status := statuses[task.table["name"]])["best_config"] is not None]
    if not tuned:
        return False
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        partial = Path(folder, path.name)
        with _without_warnings():
            client.dispatch(campaign, partial)
        document = json.loads(partial.read_bytes())
        kernels: dict[str, Any] = {}
        for task, status in tuned:
            kernel = kernels.setdefault(
                task.launch.fingerprint, {"name": task.launch.kernel, "configs": {}, "shapes": []}
            )
            kernel["shapes"].append(_shape(client, campaign, task, status, kernel["configs"]))
        for kernel in kernels.values():
            kernel["configs"] = [json.loads(key) for key in kernel["configs"]]
        gpu = (tuned[0][1]["toolchain"] or "").rpartition(", on ")[2]
        document[SECTION] = {"version": VERSION, "gpus": {document["device"]: gpu}, "kernels": kernels}
        partial.write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")
        partial.replace(path)
    return True


@contextlib.contextmanager
def _without_warnings() -> Iterator[None]:
    """The export's warnings are about the rule's picks, which `apply` takes only as advice. They stay in the file."""
    thread = threading.get_ident()

    def is_anothers(record: logging.LogRecord) -> bool:
        return record.thread != thread

    log.addFilter(is_anothers)
    try:
        yield
    finally:
        log.removeFilter(is_anothers)


def _shape(client: Client, campaign: str, task: Task, status: TaskStatus, places: dict[str, int]) -> dict[str, Any]:
    def place(key: str) -> int:
        return places.setdefault(key, len(places))

    trials = [trial for trial in client.history(campaign, status["id"]) if not trial.get("voided")]
    outcomes = {configs.key(trial["config"]): trial["outcome"] for trial in trials}
    best_own = status["listed_best_config"]
    return {
        "family": task.table["group"],
        "weight": task.launch.count,
        "layout": task.launch.layout,
        "numbers": task.launch.numbers,
        "winner": place(configs.key(status["best_config"] or {})),
        "best_own": None if best_own is None else place(configs.key(best_own)),
        "right": [place(key) for key, outcome in outcomes.items() if outcome == "ok"],
        "wrong": [place(key) for key, outcome in outcomes.items() if outcome in _HARMFUL],
    }
