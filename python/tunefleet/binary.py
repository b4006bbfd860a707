"""The `tunefleet` program, which reads campaign files and is the embedded server."""

import os
import shutil

from .errors import TunefleetError


def find() -> str:
    named = os.environ.get("TUNEFLEET_BIN")
    found = shutil.which(named or "tunefleet")
    if found is None:
        where = f"TUNEFLEET_BIN names {named}, which is not a program" if named else "`tunefleet` is not on the PATH"
        raise TunefleetError(f"{where}; build it with `cargo build --release`, and set TUNEFLEET_BIN to its path")
    return os.path.abspath(found)


def environment(token: str | None) -> dict[str, str]:
    """Ours, less the variables that would send the program to another server, or change what it does."""
    names = ("AMQP", "REDIS", "SERVER", "STATE", "TOKEN", "WAIT", "JSON", "REPLACE")
    steering = {f"TUNEFLEET_{name}" for name in names}
    kept = {name: value for name, value in os.environ.items() if name not in steering}
    return {**kept, "TUNEFLEET_TOKEN": token} if token else kept
