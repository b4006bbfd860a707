import json
import os
import subprocess
import sys
from pathlib import Path

import tunefleet

PROGRAM = """
from tunefleet.resident import LaunchError, serve

def run(request):
    assert request.get("ok", True)
    if "launch" in request:
        raise LaunchError(request["launch"])
    return {1} if request.get("unsendable") else request.get("give")

serve(run, run, %s)
"""


def replies(folder, options, *requests):
    lines = "".join(json.dumps({"id": number, **request}) + "\n" for number, request in enumerate(requests))
    environment = os.environ | {"PYTHONPATH": str(Path(tunefleet.__file__).parents[1])}
    command = [sys.executable, "-c", PROGRAM % options]
    output = subprocess.check_output(command, input=lines, text=True, env=environment, cwd=folder)
    found = [json.loads(line) for line in output.splitlines()]
    assert [reply.pop("reply_to") for reply in found] == list(range(len(requests)))
    return found


def test_each_action_has_its_reply(tmp_path):
    assert replies(
        tmp_path,
        "start=run, compile=run, any_sizes=True, toolchain=lambda: 'mine'",
        {"action": "start", "give": {"arch": 90}},
        {"action": "start"},
        {"action": "compile", "give": True},
        {"action": "compile"},
        {"action": "prepare"},
        {"action": "measure", "give": 2},
    ) == [
        {"target": {"arch": 90}},
        {},
        {"cached": True},
        {},
        {"can_audit": False, "any_sizes": True},
        {"time_ms": 2.0, "toolchain": "mine"},
    ]


def test_a_program_with_no_stage_compiles_nothing_and_keeps_its_sizes(tmp_path):
    requests = [{"action": action} for action in ("start", "compile", "prepare")]
    assert replies(tmp_path, "", *requests) == [{}, {"cached": True}, {"can_audit": False}]


def test_a_failure_is_named_after_its_action(tmp_path):
    found = replies(
        tmp_path,
        "start=run, compile=run",
        {"action": "start", "ok": False},
        {"action": "start", "unsendable": True},
        {"action": "compile", "ok": False},
        {"action": "prepare", "ok": False},
        {"action": "compile", "launch": "too many threads"},
    )
    outcomes = ["launch_error", "launch_error", "compile_error", "wrong_result", "launch_error"]
    assert [reply["outcome"] for reply in found] == outcomes
    assert "JSON" in found[1]["error"] and found[4]["error"] == "too many threads"
