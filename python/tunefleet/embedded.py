"""A scheduler and a measurer that live as long as a `with` block."""

import contextlib
import json
import os
import secrets
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from . import binary
from .advice import reword
from .client import Client
from .errors import Blocked, TunefleetError, Unavailable
from .transport import log

DEFAULT_STATE = ".tunefleet"
_STOP_SECONDS = 30.0
_CHECK_SECONDS = 0.5
# As for `tunefleet tune`: no other measurer can come, so a campaign that is blocked for this long has failed.
_BLOCKED_SECONDS = 5.0


@contextlib.contextmanager
def connect(
    server: str | Client | None = None,
    *,
    state: str | os.PathLike[str] = DEFAULT_STATE,
    measurers: int | None = 1,
    device_class: str | None = None,
    compile_jobs: int | None = None,
    variables: Mapping[str, str] | None = None,
) -> Iterator[Client]:
    """A client of `server`; or, with none, of an embedded server that keeps its campaigns in the folder `state`.

    The embedded server ends with this process, even one that is killed. Its `python3` is this interpreter.
    `measurers=None` starts one measurer for each GPU. `device_class` names this machine's class, which is otherwise
    detected, and `compile_jobs` limits the compilers that run at once. `variables` are added to its environment. A
    `server` has its own settings for these.
    """
    if server is not None:
        yield server if isinstance(server, Client) else Client(server)
        return
    token = secrets.token_hex(16)
    command = [binary.find(), "serve", "--state", os.path.abspath(state)]
    options = {"measurers": measurers, "device-class": device_class, "compile-jobs": compile_jobs}
    command += [f"--{name}={value}" for name, value in options.items() if value is not None]
    command += ["--allow", "command", "--listen", "127.0.0.1:0", "--until-stdin-closes"]
    command += ["--log-format", "json", "--log-level", "info"]
    with tempfile.TemporaryDirectory(prefix="tunefleet-") as folder:
        log_path, python = Path(folder, "log"), Path(folder, "python3")
        # Tasks name `python3` rather than its path, so that their ids hold on every machine.
        python.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
        python.chmod(0o700)
        environment = {**binary.environment(token), **(variables or {})}
        # The program's folder is listed too, or the program would put it first, ahead of this `python3`.
        search_path = [folder, environment.get("PATH", os.defpath), os.path.dirname(command[0])]
        environment["PATH"] = os.pathsep.join(search_path)
        with log_path.open("wb") as output:
            # In a session of its own it outlives Ctrl-C, so that results can still be fetched.
            process = subprocess.Popen(
                command, env=environment, stdin=subprocess.PIPE, stdout=output, stderr=output, start_new_session=True
            )
        try:
            yield _EmbeddedClient(process, log_path, token)
        finally:
            process.terminate()
            try:
                process.communicate(timeout=_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


class _EmbeddedClient(Client):
    _is_private = True

    def __init__(self, process: "subprocess.Popen[bytes]", log_path: Path, token: str) -> None:
        self._process, self._log_path, self._log_offset = process, log_path, 0
        self._checked_at = 0.0
        self._blocked_since: dict[str, float] = {}
        self._why_not_offered: dict[object, object] = {}
        while not (listening := [entry for entry in self._new_entries() if entry.get("message") == "listening"]):
            if process.poll() is not None:
                raise TunefleetError(f"the embedded server did not start: {self._last_words()}")
            time.sleep(0.01)
        super().__init__(str(listening[0]["address"]), token)

    def _new_entries(self) -> list[dict[str, object]]:
        """What the server has logged since the last call, in whole lines."""
        with self._log_path.open("rb") as file:
            file.seek(self._log_offset)
            lines = [line for line in file if line.endswith(b"\n")]
        self._log_offset += sum(map(len, lines))
        entries = []
        for line in lines:
            with contextlib.suppress(ValueError):
                entries += [json.loads(line)] if line.startswith(b"{") else []
        self._why_not_offered |= {one["backend"]: one["why"] for one in entries if "backend" in one and "why" in one}
        return entries

    def _last_words(self) -> str:
        lines = self._log_path.read_text(encoding="utf-8", errors="replace").splitlines()
        said = "\n".join(line for line in lines if not line.startswith("{"))
        return reword(said) or f"it ended with status {self._process.returncode}"

    def _check_server(self) -> None:
        if self._process.poll() is not None:
            raise Unavailable(f"the embedded server has stopped: {self._last_words()}")

    def _check_measurers(self, campaign: str) -> None:
        """Also passes on the one thing that only the server's log says: that another process holds the device."""
        now = time.monotonic()
        if now - self._checked_at < _CHECK_SECONDS:
            return
        self._checked_at = now
        for entry in self._new_entries():
            if "lock" in entry:
                log.warning("%s", entry["message"])
        answer = self.request("GET", "campaigns", campaign, "dispatch-progress")
        since = self._blocked_since.pop(campaign, now)
        if answer["is_blocked"] and now - since > _BLOCKED_SECONDS:
            obstacles = reword("; ".join(answer["obstacles"]))
            obstacles += "".join(f": {why}" for name, why in self._why_not_offered.items() if f"`{name}`" in obstacles)
            raise Blocked(f"{obstacles}\nNo configuration is blamed. Mend this, and the same call resumes.")
        if answer["is_blocked"]:
            self._blocked_since[campaign] = since
