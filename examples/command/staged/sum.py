"""Both stages of a persistent command: compile processes fill the cache, and the measuring process loads from it."""

import ctypes
import functools
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

Message = dict[str, Any]


def build(library: Path, lanes: int, target: str) -> Message:
    if library.exists():
        return {"cached": True}
    # Another process may be building the same file, so it gets its name only once it is whole.
    partial = library.with_suffix(f".{os.getpid()}")
    command = ["cc", target, "-shared", "-fPIC", f"-DLANES={lanes}", "sum.c", "-o", str(partial)]
    compiler = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if compiler.returncode != 0:
        return {"outcome": "compile_error", "error": compiler.stderr}
    partial.replace(library)
    return {}


@functools.cache
def ones(length: int) -> ctypes.Array[ctypes.c_float]:
    return (ctypes.c_float * length)(*[1.0] * length)


def run(library: Path, length: int) -> Message:
    kernel, x = ctypes.CDLL(str(library)).sum, ones(length)
    kernel.restype = ctypes.c_float
    start = time.perf_counter()
    total = kernel(x, ctypes.c_long(length))
    time_ms = (time.perf_counter() - start) * 1000
    return {"time_ms": time_ms} if total == length else {"outcome": "wrong_result", "error": f"{total} is not {length}"}


def main() -> None:
    for line in sys.stdin:
        request = json.loads(line)
        reply: Message
        if request["action"] == "start":
            cache = Path(request["cache"])
            # On a GPU, the measuring process would name its architecture here, since no compile process can see it.
            reply = {"target": "-O3"}
        else:
            lanes = request["config"]["LANES"]
            library = cache / f"sum-{lanes}.so"
            is_compile = request["action"] == "compile"
            reply = build(library, lanes, request["target"]) if is_compile else run(library, request["sizes"]["N"])
        print(json.dumps({"reply_to": request["id"], **reply}), flush=True)


if __name__ == "__main__":
    main()
