"""Wall time, device time and process starts of a persistent command, with and without a compile stage.

    python3 bench/compile_stage.py target/debug/tunefleet

The command is this file: a test double whose compilations only spend CPU time.
"""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS = 3
# The name, the number of shapes, the configurations of each, and the CPU seconds of one compilation.
CASES = [("8 compilations of 0.5 s", 1, 8, 0.5), ("40 shapes, 4 trials each", 40, 4, 0.0)]


def serve(starts: Path, compile_seconds: float) -> None:
    with starts.open("a") as log:
        log.write(".")
    compiles_on, compiled = "prepare", set()
    for line in sys.stdin:
        request = json.loads(line)
        value = request.get("config", {}).get("V", 0)
        if request["action"] == "start":
            compiles_on = "compile"
        elif request["action"] == compiles_on and value not in compiled:
            compiled.add(value)
            end = time.process_time() + compile_seconds
            while time.process_time() < end:
                pass
        print(json.dumps({"reply_to": request["id"], "time_ms": 1 + value}), flush=True)


def tune(binary: Path, shapes: int, configs: int, compile_seconds: float, staged: bool) -> tuple[float, float, int]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copy(__file__, folder / "double.py")
        command = [sys.executable, "double.py", "--serve", str(folder / "starts"), str(compile_seconds)]
        lines = [
            f"policy = {{ search = 'exhaustive', round_size = {configs} }}",
            "[[task]]\nname = 'double'\nbackend = 'command'\nfiles = ['double.py']\npersistent = true",
            f"command = {json.dumps(command)}\nparameters.V = 'range({configs})'",
            f"shapes = [{', '.join(f'{{ N = {size} }}' for size in range(shapes))}]",
            "compile_stage = true" if staged else "",
        ]
        (folder / "campaign.toml").write_text("\n".join(lines))
        arguments = [str(binary), "tune", "campaign.toml", "--json", "--compile-jobs", "2"]
        status = json.loads(subprocess.run(arguments, cwd=folder, capture_output=True, check=True).stdout)
        return status["wall_seconds"], status["gpu_seconds"], len((folder / "starts").read_text())


def main(binary: Path) -> None:
    for name, shapes, configs, compile_seconds in CASES:
        for staged in (False, True):
            runs = [tune(binary, shapes, configs, compile_seconds, staged) for _ in range(RUNS)]
            wall, device, starts = map(statistics.median, zip(*runs, strict=True))
            print(f"{name}, compile_stage={staged}: wall {wall:.2f} s, device {device:.3f} s, {starts} starts")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--serve", starts_file, seconds]:
            serve(Path(starts_file), float(seconds))
        case [program]:
            main(Path(program).resolve())
        case _:
            sys.exit(__doc__)
