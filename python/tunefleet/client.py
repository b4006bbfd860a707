"""Submits, watches and steers campaigns."""

import contextlib
import json
import numbers
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, cast
from urllib.parse import quote

from . import binary, campaign, places
from .advice import IS_DAMAGED, WAITS_FOR_CLIENT, reword, reword_view
from .campaign import Content
from .dispatch import Dispatch
from .errors import Refused, Replaced, TunefleetError, Unavailable
from .progress import REDRAW_SECONDS, Display
from .transport import BYTES, JSON, Transport, log
from .views import Best, Damaged, Status, Trial, has_ended

_BAD_INPUT = 2
_PATIENT_SECONDS = 15.0


class Client:
    """A scheduler's API. `server` is a URL, or a scheduler's and its standbys' with commas between them.

    Once a server has answered, each call waits up to `outage_seconds` for it to come back.
    """

    # Whether no other user can reach the server, so that a campaign of the same name can only be the caller's own.
    _is_private = False

    def __init__(self, server: str, token: str | None = None, *, outage_seconds: float = 300.0) -> None:
        token = (token or os.environ.get("TUNEFLEET_TOKEN", "")).strip() or None
        self._transport = Transport(server, token, outage_seconds, self._check_server)
        # The ids of the tasks that this client last submitted, by campaign.
        self._submitted: dict[str, set[str]] = {}

    @property
    def url(self) -> str:
        return ",".join(self._transport.urls)

    def submit(
        self,
        source: str | os.PathLike[str] | Mapping[str, object],
        files: Mapping[str, Content] | None = None,
        *,
        replace: bool | None = None,
    ) -> Status:
        """Creates, resumes or amends a campaign.

        `source` is a campaign file, or a dictionary with a campaign file's keys, whose paths are names in `files`.
        It takes the place of a running campaign with which it shares no task only with `replace`, which is the default
        on an embedded server.
        """
        flags = ["--json"] + ["--replace"] * (self._is_private if replace is None else replace)
        if isinstance(source, Mapping):
            with tempfile.TemporaryDirectory(prefix="tunefleet-") as folder:
                path = campaign.write(Path(folder), source, files or {})
                answer = self._run("submit", *flags, str(path), restate=lambda text: places.restate(text, path))
        elif files:
            raise ValueError("a campaign file names its own files")
        else:
            answer = self._run("submit", *flags, os.path.abspath(source))
        status = json.loads(answer)
        self._submitted[status["campaign"]] = {task["id"] for task in status["tasks"]}
        return self.status(status["campaign"])

    def dispatch(
        self,
        campaign: str,
        path: str | os.PathLike[str] | None = None,
        *,
        max_configs: int | None = None,
        family: str | None = None,
        device: str | None = None,
        measure: bool = False,
    ) -> Dispatch:
        """The campaign's dispatch file, which is also saved if there is a `path`. See docs/shapes.md."""
        options = {"max-configs": max_configs, "family": family, "device": device}
        flags = [f"--{name}={value}" for name, value in options.items() if value is not None] + ["--measure"] * measure
        text = self._run("export", "--format=dispatch", *flags, "--", campaign, awaited=campaign if measure else None)
        if path is not None:
            Path(path).write_text(text, encoding="utf-8")
        return Dispatch(text)

    def _run(self, action: str, *words: str, restate: Callable[[str], str] = str, awaited: str | None = None) -> str:
        """The output of one of the program's commands against this server. It may wait for the campaign `awaited`."""
        command = [binary.find(), action, "--server", self.url, *words]
        environment, pipe = binary.environment(self._transport.token), subprocess.PIPE
        with subprocess.Popen(
            command, env=environment, stdout=pipe, stderr=pipe, encoding="utf-8", errors="replace"
        ) as process:
            try:
                while True:
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        output, said = process.communicate(timeout=REDRAW_SECONDS)
                        break
                    if awaited is not None:
                        self._check_measurers(awaited)
            finally:
                process.kill()
        # Warnings come before an error, which is all the rest.
        before, _, error = f"\n{said}".partition("\nerror: ")
        for line in map(str.lstrip, before.splitlines()):
            if line.startswith("warning: "):
                log.warning("%s", reword(restate(line.removeprefix("warning: "))))
        if process.returncode != 0:
            is_refused = process.returncode == _BAD_INPUT or IS_DAMAGED in error
            raise (Refused if is_refused else Unavailable)(reword(restate(error or said)).strip())
        return output

    def campaigns(self) -> list[str]:
        return [summary["campaign"] for summary in self.request("GET", "campaigns")["campaigns"]]

    def damaged(self) -> list[Damaged]:
        """The campaigns that are set aside because their journals cannot be read. `campaigns` leaves them out."""
        return cast(list[Damaged], self.request("GET", "campaigns").get("damaged", []))

    def status(self, campaign: str) -> Status:
        return cast(Status, reword_view(self.request("GET", "campaigns", campaign)))

    def watch(self, campaign: str, every_seconds: float = 0.25) -> Iterator[Status]:
        """The campaign's status, again and again. The last one is that of its end."""
        notice = ObstacleNotice()
        for status in self._statuses(campaign, every_seconds):
            if notice.is_due(status["trials"]):
                notice.say(status)
            if has_ended(status["state"]):
                _log_warnings(status)
            yield status

    def wait(self, campaign: str, timeout_seconds: float = float("inf"), *, progress: bool = False) -> Status:
        """The status at the campaign's end. After a `TimeoutError` the campaign goes on.

        With `progress`, standard error shows how it goes, and then a summary.
        """
        started = time.monotonic()
        # The display names the obstacles, so `watch` need not.
        statuses = (self._statuses if progress else self.watch)(campaign, 0.1)
        with Display() if progress else contextlib.nullcontext() as display:
            for status in statuses:
                if display:
                    display.show(status)
                if not has_ended(status["state"]) and time.monotonic() - started > timeout_seconds:
                    raise TimeoutError(self.explain(campaign)["why"])
            if display:
                display.summarise(status, self.explain(campaign)["why"])
                _log_warnings(status)
        return status

    @contextlib.contextmanager
    def progress(self, campaign: str) -> Iterator[None]:
        """Shows progress as `wait` does, while the block does other work, such as a `Search`."""
        is_done = threading.Event()

        def follow() -> None:
            # The block meets the same trouble with the server, and reports it.
            with contextlib.suppress(TunefleetError):
                while True:
                    status = self.status(campaign)
                    status["obstacles"] = [text for text in status["obstacles"] if text != WAITS_FOR_CLIENT]
                    display.show(status)
                    if is_done.wait(REDRAW_SECONDS):
                        return

        with Display() as display:
            thread = threading.Thread(target=follow, name="tunefleet-progress", daemon=True)
            thread.start()
            try:
                yield
            finally:
                is_done.set()
                # It may be waiting out an outage, which must not hold up Ctrl-C.
                thread.join(1.0)
            display.summarise(self.status(campaign), self.explain(campaign)["why"])

    def _statuses(self, campaign: str, every_seconds: float) -> Iterator[Status]:
        while True:
            status = self.status(campaign)
            self._check_own_tasks(status)
            yield status
            if has_ended(status["state"]):
                return
            self._check_measurers(campaign)
            time.sleep(every_seconds)

    def _check_own_tasks(self, status: Status) -> None:
        """Raises, once, if the campaign cannot give the winners of the tasks that this client submitted."""
        name = status["campaign"]
        own = self._submitted.get(name, set())
        missing = own - {task["id"] for task in status["tasks"]}
        if missing and (missing == own or has_ended(status["state"])):
            self._submitted.pop(name, None)
            raise Replaced(
                f"campaign `{name}` was submitted again from elsewhere, without {len(missing)} of the {len(own)} tasks "
                "that were submitted here. If another user did that, submit yours under another `name`"
            )

    def explain(self, campaign: str) -> dict[str, Any]:
        """Why the campaign and each task stand where they do."""
        return cast(dict[str, Any], reword_view(self.request("GET", "campaigns", campaign, "explain")))

    def best(self, campaign: str) -> Best:
        return cast(Best, self.request("GET", "campaigns", campaign, "best"))

    def history(self, campaign: str, task: str, start: int = 0) -> list[Trial]:
        """A task's cost history, from the entry with index `start`."""
        trials: list[Trial] = []
        following: int | None = start
        while following is not None:
            page = self.request("GET", "campaigns", campaign, "tasks", task, "history", query=f"?from={following}")
            trials += page["entries"]
            following = page["next"]
        return trials

    def file(self, file_hash: str) -> bytes:
        """A stored file, by a hash from a trial's or a winner's `files`."""
        return self._transport.request("GET", _path("files", file_hash))

    def pause(self, campaign: str) -> None:
        self.request("POST", "campaigns", campaign, "pause")

    def resume(self, campaign: str) -> None:
        self.request("POST", "campaigns", campaign, "resume")

    def cancel(self, campaign: str) -> None:
        self.request("POST", "campaigns", campaign, "cancel")

    def delete(self, campaign: str) -> None:
        """Removes a campaign that is not running, with its history and files."""
        self.request("DELETE", "campaigns", campaign)

    def repair(self, campaign: str) -> None:
        """Keeps the part of a damaged campaign that comes before the damage. The scheduler saves the rest."""
        self.request("POST", "campaigns", campaign, "repair")

    def retire(self, campaign: str, task: str) -> None:
        self.request("POST", "campaigns", campaign, "tasks", task, "retire")

    def revive(self, campaign: str, task: str) -> None:
        self.request("POST", "campaigns", campaign, "tasks", task, "revive")

    def void(self, host: str) -> None:
        """Withdraws a machine's results in all campaigns, and reopens the tasks that rested on them."""
        self.request("POST", "hosts", host, "void")

    def revive_failed(self, campaign: str) -> None:
        """Gives new tries to the tasks that never ran well. The fault may have been a measurer's, and mended since."""
        for task in self.status(campaign)["tasks"]:
            if task["reason"] == "no_valid_config":
                with contextlib.suppress(Refused):
                    self.revive(campaign, task["name"])

    def request(self, method: str, *path: str, query: str = "", body: object = None) -> Any:
        """Any route under /v1/, by the parts of its path. A `body` that is not bytes is sent as JSON."""
        media_type = BYTES
        if not (body is None or isinstance(body, bytes)):
            body, media_type = json.dumps(body, allow_nan=False, default=_plain_number).encode(), JSON
        content = self._transport.request(method, _path(*path) + query, body, media_type)
        # A file that is stored under its hash gets an answer with no body.
        if method == "PUT" and not content:
            return None
        try:
            return json.loads(content)
        except ValueError:
            raise TunefleetError(f"the answer from {self.url} is not JSON; is this a tunefleet server?") from None

    def _check_server(self) -> None:
        """Raises if the server is known to be gone for good."""

    def _check_measurers(self, campaign: str) -> None:
        """Raises if waiting for the campaign is known to be of no use. In a fleet, another measurer may yet come."""


class ObstacleNotice:
    """Logs what holds a campaign up, once it has made no progress for a while."""

    def __init__(self) -> None:
        self._progress: object = None
        self._quiet_since = time.monotonic()
        self._said: list[str] = []

    def is_due(self, progress: object) -> bool:
        if progress != self._progress:
            self._progress, self._quiet_since = progress, time.monotonic()
        is_due = time.monotonic() - self._quiet_since > _PATIENT_SECONDS
        if is_due:
            self._quiet_since = time.monotonic()
        return is_due

    def say(self, status: Status) -> None:
        obstacles = ["it is paused"] if status["state"] == "paused" else status["obstacles"]
        if obstacles and obstacles != self._said:
            log.warning("campaign `%s` is held up: %s", status["campaign"], "; ".join(obstacles))
        self._said = obstacles


def _log_warnings(status: Status) -> None:
    # A scheduler of the release before this one sends no warnings.
    for warning in status.get("warnings", []):
        log.warning("campaign `%s`: %s", status["campaign"], warning)


def _path(*parts: str) -> str:
    return "/v1/" + "/".join(quote(part, safe="") for part in parts)


def _plain_number(value: object) -> int | float:
    """Searches often hand over NumPy's numbers."""
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    raise TypeError(f"a configuration holds numbers, booleans, text, None and lists, and not {value!r}")
