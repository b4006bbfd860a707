import contextlib
import fcntl
import logging
import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import tunefleet
from conftest import wait_for

ERASE = "\r\x1b[J"


def campaign(name, **keys):
    task = {"name": "echo", "backend": "command", "command": ["echo", "{X}"], "parameters": {"X": [2, 3]}}
    return {"name": name, "policy": {"reuse": False}, "task": [{**task, **keys}]}


def test_a_log_gets_plain_lines_with_families_folded(client, capsys):
    client.submit(campaign("plain", shapes=[{"N": n} for n in range(5)]))
    client.wait("plain", progress=True)
    output, said = capsys.readouterr()
    assert "echo (5 shapes)" in said and "`plain` is finished: latency 10.0 ms." in said
    assert not output and not re.search(r"\x1b|N=|tunefleet status", said)
    client.wait("plain")
    assert capsys.readouterr() == ("", "")


def test_progress_is_shown_while_a_search_works(client, capsys):
    client.submit(campaign("searched", search="client"))
    with client.progress("searched"):
        assert wait_for("the first line", lambda: capsys.readouterr().err) == "Tuning `searched`: 1 task.\n"
        search = tunefleet.Search(client, "searched")
        for grant in search:
            search.propose(grant.task, [{"X": 3}], finished=True)
    said = capsys.readouterr().err
    assert "X=3" in said and "Waiting" not in said


def test_a_program_that_cannot_show_progress_costs_one_warning(client, monkeypatch, caplog):
    client.submit(campaign("unshown"))
    monkeypatch.setenv("TUNEFLEET_BIN", "false")
    assert client.wait("unshown", progress=True)["latency_ms"] == 2
    assert len([text for text in caplog.messages if "cannot show progress" in text]) == 1


def test_a_task_that_this_machine_cannot_run_ends_the_wait(client, capsys):
    client.submit(campaign("elsewhere", device="another-gpu"))
    with pytest.raises(tunefleet.Blocked, match="no live measurer offers `command` on `another-gpu`"):
        client.wait("elsewhere", progress=True)
    assert "Waiting: no live measurer" in capsys.readouterr().err


def test_it_ends_a_search_too(client):
    client.submit(campaign("unfit", search="client", command=["no-such-program"]))
    search = tunefleet.Search(client, "unfit")
    with pytest.raises(tunefleet.Blocked, match="no-such-program"):
        for grant in search:
            search.propose(grant.task, [{"X": 3}], finished=True)


@contextlib.contextmanager
def devices_held(folder):
    """Locks each device of the servers that have `folder` as their TUNEFLEET_LOCK_DIR, as another run would."""
    with contextlib.ExitStack() as files:
        for path in folder.glob("*.lock"):
            fcntl.flock(files.enter_context(path.open()), fcntl.LOCK_EX)
        yield


def test_a_wait_for_another_process_is_logged_with_its_number(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("TUNEFLEET_LOCK_DIR", str(tmp_path))
    caplog.set_level(logging.WARNING, "tunefleet")
    with tunefleet.connect(state=tmp_path / "state") as client:
        with devices_held(tmp_path):
            client.submit(campaign("held"))
            statuses = client.watch("held")
            wait_for("the notice", lambda: next(statuses) and caplog.messages)
        assert client.wait("held")["latency_ms"] == 2
    assert f"waiting for the device, which is in use by process {os.getpid()} (" in caplog.messages[0]


ON_A_TERMINAL = """
import sys, tunefleet
from test_progress import Path, campaign, devices_held
with tunefleet.connect(state="state") as client, devices_held(Path.cwd()):
    client.submit(campaign("live"))
    client.wait("live", progress=True)
"""


def is_alive(process):
    with contextlib.suppress(OSError):
        return ") Z " not in Path(f"/proc/{process}/stat").read_text()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_terminal_gets_a_live_table_that_makes_room_and_nothing_outlives_python(tmp_path, ending):
    paths = os.pathsep.join([str(Path(tunefleet.__file__).parents[1]), str(Path(__file__).parent)])
    environment = os.environ | {"PYTHONPATH": paths, "TERM": "xterm", "TUNEFLEET_LOCK_DIR": str(tmp_path)}
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen([sys.executable, "-c", ON_A_TERMINAL], cwd=tmp_path, env=environment, stderr=theirs) as run:
        os.close(theirs)
        try:
            while not re.search(rb"(?s)waiting for the device.*\x1b\[\d+A", shown):
                shown += os.read(ours, 4096)
            children = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
        finally:
            run.send_signal(ending)
        # Reading fails once no process has the terminal open.
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while more := terminal.read(4096):
                shown += more
    text = shown.decode()
    assert "since gain" in text and f"A{ERASE}waiting for the device" in text
    assert ending == signal.SIGKILL or f"{ERASE}Traceback" in text
    assert len(children) == 2
    wait_for("the server and the renderer to end", lambda: not any(map(is_alive, children)))
