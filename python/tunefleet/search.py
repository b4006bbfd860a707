"""Ask and tell, for tasks with `search = "client"`."""

import hashlib
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from .campaign import Content, read
from .client import Client, ObstacleNotice
from .errors import Refused
from .views import Trial, Value, has_ended

_FIRST_PAUSE_SECONDS = 0.005
_LONGEST_PAUSE_SECONDS = 0.2


@dataclass(frozen=True)
class Candidate:
    """A configuration, and the files that it runs with. The configuration alone tells it from the others."""

    config: Mapping[str, Value]
    files: Mapping[str, Content] = field(default_factory=dict)


@dataclass(frozen=True)
class Grant:
    """The scheduler's request for a task's next round."""

    task: str
    count: int
    results: list[Trial]
    """What this `Search` has not shown yet. After a restart, that is the task's whole history."""


class Search:
    """The client's side of a campaign's searches. It keeps nothing that a restart would miss.

    `tasks` names those that are this client's, where a campaign has several clients. With `overlap` the next
    grant comes while earlier rounds are measured; without it, only when none is open.
    """

    def __init__(
        self, client: Client, campaign: str, *, tasks: Collection[str] | None = None, overlap: bool = True
    ) -> None:
        self._client, self._campaign, self._overlap = client, campaign, overlap
        self._tasks = None if tasks is None else self._own_names(tasks)
        self._shown: dict[str, int] = {}
        self._uploaded: dict[bytes, str] = {}

    def __iter__(self) -> Iterator[Grant]:
        """Grants, in the allocator's order, until the campaign ends. One that is not answered comes again."""
        notice, pause_seconds, granted = ObstacleNotice(), _FIRST_PAUSE_SECONDS, 0
        while True:
            is_ready = self._overlap or self._client.status(self._campaign)["open_rounds"] == 0
            answer = self._client.request("GET", "campaigns", self._campaign, "grants")
            if has_ended(answer["state"]):
                return
            own = [grant for grant in answer["grants"] if self._tasks is None or grant["task"] in self._tasks]
            if own and is_ready:
                task = own[0]["task"]
                has_news = own[0]["results"] > self._shown.get(task, 0)
                yield Grant(task, own[0]["count"], self.results(task) if has_news else [])
                pause_seconds, granted = _FIRST_PAUSE_SECONDS, granted + 1
                continue
            self._client._check_measurers(self._campaign)
            if notice.is_due(granted):
                notice.say(self._client.status(self._campaign))
            time.sleep(pause_seconds)
            pause_seconds = min(1.5 * pause_seconds, _LONGEST_PAUSE_SECONDS)

    def results(self, task: str) -> list[Trial]:
        """The task's results that no grant and no earlier call has shown."""
        shown = self._shown.get(task, 0)
        trials = self._client.history(self._campaign, task, shown)
        self._shown[task] = shown + len(trials)
        return trials

    def propose(
        self, task: str, candidates: Iterable[Candidate | Mapping[str, Value]], *, finished: bool = False
    ) -> bool:
        """Sends any number of candidates. False when that changed nothing, since all were sent before."""
        batch = [candidate if isinstance(candidate, Candidate) else Candidate(candidate) for candidate in candidates]
        try:
            return self._send(task, batch, finished)
        except Refused as refusal:
            if not refusal.missing_files:
                raise
        # The scheduler removes a file as soon as no campaign needs it.
        self._uploaded.clear()
        return self._send(task, batch, finished)

    def finish(self, task: str) -> None:
        """Says that the search has nothing more. The task retires when what was sent has been measured."""
        self.propose(task, [], finished=True)

    def _send(self, task: str, batch: list[Candidate], finished: bool) -> bool:
        candidates = [
            {"config": dict(candidate.config), "files": {name: self._upload(c) for name, c in candidate.files.items()}}
            for candidate in batch
        ]
        body = {"candidates": candidates, "finished": finished}
        receipt = self._client.request("POST", "campaigns", self._campaign, "tasks", task, "candidates", body=body)
        return bool(receipt["result"] != "unchanged")

    def _upload(self, content: Content) -> str:
        data = read(content)
        key = hashlib.sha256(data).digest()
        if key not in self._uploaded:
            self._uploaded[key] = self._client.request("POST", "files", body=data)["hash"]
        return self._uploaded[key]

    def _own_names(self, tasks: Collection[str]) -> set[str]:
        """A grant names a task as the scheduler does, and a misspelt name would wait for ever."""
        known = self._client.status(self._campaign)["tasks"]
        names = {name: task["name"] for task in known for name in (task["id"], task["name"], *task["aliases"])}
        if unknown := sorted(set(tasks) - names.keys()):
            raise Refused(f"campaign `{self._campaign}` has no task `{unknown[0]}`")
        return {names[task] for task in tasks}
