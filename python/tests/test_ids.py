import os
import subprocess
import sys
from pathlib import Path

import tunefleet

SOURCE = 'import tunefleet\n\n\n@tunefleet.task(parameters={"B": [1]})\ndef timed(B):\n    return 1.0\n'
TUNE = "import tunefleet, timed_function as t; print(tunefleet.tune(t.timed, name='x')['tasks'][0]['id'])"


def test_a_timing_function_keeps_the_id_that_the_released_package_gave_it(tmp_path):
    (tmp_path / "timed_function.py").write_text(SOURCE)
    environment = os.environ | {"PYTHONPATH": str(Path(tunefleet.__file__).parent.parent)}
    assert subprocess.check_output([sys.executable, "-c", TUNE], cwd=tmp_path, env=environment) == b"f5275d91a3b4\n"
