import tunefleet
from tunefleet.tvm.tuning import _RUNNER_FILES


def test_a_tvm_task_keeps_the_id_that_the_released_package_gave_it(tmp_path):
    task = {"name": "t", "backend": "command", "search": "client", "persistent": True, "sizes": {"workload": 1}}
    task |= {"command": ["python3", "runner.py"], "files": list(_RUNNER_FILES)}
    with tunefleet.connect(state=tmp_path) as client:
        assert client.submit({"name": "ids", "task": [task]}, _RUNNER_FILES)["tasks"][0]["id"] == "4a6996f6cde5"
