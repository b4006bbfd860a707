"""Describes this interpreter, or the package that the argument names, as the JSON of a `Presence`.

The interpreter may be too old for tunefleet, so this keeps to what Python 3.6 understands.
"""

import importlib
import importlib.util
import json
import os
import platform
import re
import shlex
import sys
from typing import Tuple

Answer = Tuple[str, str]

#: For each package, what needs it and what to install.
PACKAGES = {
    "numpy": ("`tune_kernel` and `tunefleet.triton` need", "numpy"),
    "torch": ("`tunefleet.triton` needs", "torch"),
    "triton": ("`tunefleet.triton` needs", "'triton>=3.6'"),
    "tvm": ("`tunefleet.tvm` needs", ""),
}


def is_before(version: str, limit: str) -> bool:
    own, other = ([int(number) for number in re.findall(r"\d+", text)[:2]] for text in (version, limit))
    return own < other


def interpreter() -> Answer:
    found = f"{platform.python_version()}, in {sys.executable}"
    if is_before(platform.python_version(), "3.10"):
        return "unusable", f"{found}; the Python package needs 3.10 or later"
    return "works", found


def package(name: str) -> Answer:
    users, requirement = PACKAGES[name]
    pip = f"{shlex.quote(sys.executable)} -m pip"
    fix = f"{pip} install {requirement}" if requirement else "install tunefleet's `tvm` extra"
    if importlib.util.find_spec(name) is None:
        return "absent", f"only {users} it; {fix}"
    try:
        module = importlib.import_module(name)
        found = str(module.__version__)
        if name == "torch":
            found += describe_torch_build()
    except (Exception, SystemExit) as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        return "unusable", f"it is installed, but `import {name}` fails ({cause}); reinstall it"
    if name == "triton" and is_before(found, "3.6"):
        return "unusable", f"{found}, and {users} 3.6 or later; {fix}"
    if name == "tvm" and not found.startswith("0.27."):
        return "unusable", f"{found}, and {users} 0.27; {fix}"
    return "works", found


def describe_torch_build() -> str:
    import torch

    if not torch.version.cuda and not torch.version.hip:
        return ", built for the CPU alone"
    runtime = f"CUDA {torch.version.cuda}" if torch.version.cuda else f"ROCm {torch.version.hip}"
    return f", built for {runtime}; it {'can use a' if torch.cuda.is_available() else 'finds no usable'} GPU"


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "w") as answer:
        # What a package prints as it is imported must not mix with the answer.
        os.dup2(2, 1)
        presence, detail = package(sys.argv[1]) if sys.argv[1] in PACKAGES else interpreter()
        json.dump({presence: detail}, answer)
    # A package's threads and exit handlers could keep the process alive.
    os._exit(0)
