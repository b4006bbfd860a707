import os
import subprocess
import sys
from pathlib import Path

import pytest
import tunefleet
from tunefleet.shipped import package_files
from tunefleet.timed import _SERVE

SOURCE = 'import tunefleet\n\n\n@tunefleet.task(parameters={"B": [1]})\ndef timed(B):\n    return 1.0\n'
TUNE = "import tunefleet, timed_function as t; print(tunefleet.tune(t.timed, name='x')['tasks'][0]['id'])"


def test_a_timing_function_keeps_the_id_that_the_released_package_gave_it(tmp_path):
    (tmp_path / "timed_function.py").write_text(SOURCE)
    environment = os.environ | {"PYTHONPATH": str(Path(tunefleet.__file__).parent.parent)}
    assert subprocess.check_output([sys.executable, "-c", TUNE], cwd=tmp_path, env=environment) == b"f5275d91a3b4\n"


def id_of(client, command, files):
    task = {"name": "t", "backend": "command", "search": "client", "persistent": True, "command": command}
    return client.submit({"name": "ids", "task": [{**task, "files": list(files)}]}, files)["tasks"][0]["id"]


@pytest.mark.parametrize("command", [["python3", "-c", _SERVE], ["python3", "runner.py"]])
def test_the_timing_module_counts_only_in_an_earlier_package(client, command):
    def ids(files):
        return {id_of(client, command, {**files, "tunefleet/resident.py": content}) for content in (b"1", b"2")}

    assert len(ids({})) == 2
    assert len(ids(package_files())) == 1


def test_a_triton_task_counts_only_the_users_files(client):
    command = ["python3", "-m", "tunefleet.triton.runner"]
    plain = id_of(client, command, {"k.py": b"1"})
    assert id_of(client, command, {"k.py": b"1", "tunefleet/triton/runner.py": b"2"}) == plain
    assert id_of(client, command, {"k.py": b"2"}) != plain
