import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import tunefleet
from conftest import free_address, wait_for

AWKWARD = 'a/b "é" \\ ?#% 🙂'


def echo(name, values="[3, 2, 4]", **keys):
    task = {"name": AWKWARD, "backend": "command", "command": ["echo", "{X}"], "parameters": {"X": values}}
    return {"name": name, "policy": {"reuse": False}, "task": [{**task, **keys}]}


def test_a_campaign_file_is_submitted_watched_and_read(client, tmp_path):
    (tmp_path / "time.txt").write_text("1.5\n")
    path = tmp_path / "from-file.toml"
    path.write_text('[[task]]\nname = "t"\nbackend = "command"\ncommand = ["cat", "time.txt"]\nfiles = ["time.txt"]')
    assert client.submit(path)["campaign"] == "from-file"
    *_, last = client.watch("from-file")
    assert (last["state"], last["latency_ms"]) == ("finished", 1.5)
    assert "from-file" in client.campaigns()


def test_a_dictionary_is_a_campaign_and_any_name_survives(client):
    client.submit(echo(AWKWARD, range(2, 5), weight=0.5))
    assert client.wait(AWKWARD)["latency_ms"] == 1.0
    (winner,) = client.best(AWKWARD)["tasks"]
    assert (winner["name"], winner["config"]) == (AWKWARD, {"X": 2})
    assert [trial["index"] for trial in client.history(AWKWARD, AWKWARD, start=1)] == [1, 2]


def test_a_campaign_is_steered(client):
    client.submit(echo("steered", search="client"))
    with pytest.raises(TimeoutError, match="client|measurer"):
        client.wait("steered", timeout_seconds=0.2)
    for step, state in [(client.pause, "paused"), (client.resume, "running")]:
        step("steered")
        assert client.status("steered")["state"] == state
    client.retire("steered", AWKWARD)
    assert client.wait("steered")["tasks"][0]["reason"] == "operator"
    client.revive("steered", AWKWARD)
    with pytest.raises(tunefleet.Refused, match="cancel it first"):
        client.delete("steered")
    client.cancel("steered")
    client.delete("steered")
    with pytest.raises(tunefleet.Refused, match="no campaign `steered`"):
        client.status("steered")


def test_mistakes_are_explained(client, monkeypatch):
    with pytest.raises(tunefleet.Refused, match="did you mean `weight`"):
        client.submit(echo("typo", wieght=2))
    with pytest.raises(ValueError, match="relative"):
        client.submit(echo("outside"), {"../a": b""})
    with pytest.raises(tunefleet.Refused, match="token"):
        tunefleet.Client(client.url, "another").campaigns()
    with pytest.raises(tunefleet.Unavailable, match="tunefleet serve"):
        tunefleet.Client(free_address()).campaigns()
    with pytest.raises(ValueError, match="HOST:PORT"):
        tunefleet.Client("ftp://127.0.0.1")
    monkeypatch.setenv("TUNEFLEET_BIN", "no-such-program")
    with pytest.raises(tunefleet.TunefleetError, match="no-such-program"):
        client.submit(echo("unsent"))


def test_an_embedded_server_locks_its_folder_and_ends_with_a_killed_owner(tmp_path):
    script = "import sys, tunefleet\nwith tunefleet.connect(state=sys.argv[1]):\n print(flush=True)\n input()"
    environment = {**os.environ, "PYTHONPATH": str(Path(tunefleet.__file__).parents[1])}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}

    def opens():
        try:
            with tunefleet.connect(state=tmp_path):
                return True
        except tunefleet.TunefleetError as error:
            assert "locked" in str(error)

    with subprocess.Popen([sys.executable, "-c", script, tmp_path], env=environment, **pipes) as owner:
        assert owner.stdout.readline() and not opens()
        owner.send_signal(signal.SIGKILL)
    wait_for("the folder to be free", opens)


def test_a_damaged_campaign_is_listed_refused_and_repaired(tmp_path):
    task = {"name": "t", "backend": "command", "command": ["echo", "{X}"], "parameters": {"X": [1, 2, 3]}}
    with tunefleet.connect(state=tmp_path) as client:
        client.submit({"name": "c", "task": [task]})
        client.wait("c")
    (journal,) = (tmp_path / "campaigns").iterdir()
    journal.write_text(journal.read_text().replace("settled", "sett1ed", 1))
    with tunefleet.connect(state=tmp_path) as client:
        assert (client.campaigns(), [damaged["campaign"] for damaged in client.damaged()]) == ([], ["c"])
        for call in (lambda: client.status("c"), lambda: client.submit({"name": "c", "task": [task]})):
            with pytest.raises(tunefleet.Refused, match=r"`Client\.repair` keeps the 0 trials"):
                call()
        client.repair("c")
        assert (client.wait("c")["trials"], client.damaged()) == (3, [])


def never_ending(word):
    task = {"name": "t", "backend": "command", "command": ["echo", word], "search": "client"}
    return {"name": "taken", "task": [task]}


def test_a_running_campaign_is_replaced_only_on_request_and_its_first_user_is_told(client):
    first, second = (tunefleet.Client(client.url, client._transport.token) for _ in range(2))
    first.submit(never_ending("1"))
    with pytest.raises(tunefleet.Refused, match="`replace=True`"):
        second.submit(never_ending("2"))
    second.submit(never_ending("2"), replace=True)
    second.cancel("taken")
    with pytest.raises(tunefleet.Replaced, match="without 1 of the 1 tasks"):
        first.wait("taken")
    assert second.wait("taken")["state"] == "cancelled"


def test_an_embedded_server_takes_an_edit_of_the_only_task_after_an_interruption(tmp_path):
    statuses = []
    for word in ("1", "2"):
        with tunefleet.connect(state=tmp_path) as client:
            statuses.append(client.submit(never_ending(word)))
    assert [status["state"] for status in statuses] == ["running"] * 2
    assert statuses[0]["tasks"][0]["id"] != statuses[1]["tasks"][0]["id"]
