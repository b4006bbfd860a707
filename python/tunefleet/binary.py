"""The `tunefleet` program, which reads campaign files and is the embedded server."""

import functools
import importlib.metadata
import os
import shutil

from .errors import TunefleetError


def find() -> str:
    """The one that TUNEFLEET_BIN names, or else the one that was installed with this package, or else the PATH's."""
    named = os.environ.get("TUNEFLEET_BIN")
    found = shutil.which(named) if named else _installed_with_package() or shutil.which("tunefleet")
    if found is None and named:
        raise TunefleetError(f"TUNEFLEET_BIN names {named}, which is not a program; correct or unset it")
    if found is None:
        raise TunefleetError(
            "the `tunefleet` program was not installed with this package, and is not on the PATH; install tunefleet's "
            "wheel, or run `pip install .` at the root of its source, or set TUNEFLEET_BIN to the program's path"
        )
    return os.path.abspath(found)


@functools.cache
def _installed_with_package() -> str | None:
    """The installer's record says where it is, so the environment need not be activated."""
    try:
        distribution = importlib.metadata.distribution("tunefleet")
    except importlib.metadata.PackageNotFoundError:
        return None
    recorded = [str(file) for file in distribution.files or [] if file.parts[-2:] == ("bin", "tunefleet")]
    # `pip install --target` moves the program into the package's parent folder, and leaves the record as it was.
    places = (str(distribution.locate_file(file)) for file in ["bin/tunefleet", *recorded])
    return next(filter(shutil.which, places), None)


def environment(token: str | None) -> dict[str, str]:
    """Ours, less the variables that would send the program to another server, or change what it does."""
    names = ("AMQP", "REDIS", "SERVER", "STATE", "TOKEN", "WAIT", "JSON", "REPLACE")
    steering = {f"TUNEFLEET_{name}" for name in names}
    kept = {name: value for name, value in os.environ.items() if name not in steering}
    return {**kept, "TUNEFLEET_TOKEN": token} if token else kept
