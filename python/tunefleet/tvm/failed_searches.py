"""Tasks whose search failed on this client. The fault may be the machine's, so the next run tries them again."""

import contextlib
import json
from collections.abc import Collection
from pathlib import Path

from ..client import Client
from ..errors import Refused
from ..transport import log


class FailedSearches:
    """Retires each such task, and lists it in a file in the work folder for the next run to revive."""

    def __init__(self, client: Client, campaign: str, folder: Path) -> None:
        self._client, self._campaign, self._path = client, campaign, folder / "failed-searches.json"
        self.causes: dict[str, str] = {}

    def retry(self, tasks: Collection[str]) -> None:
        """Revives those of `tasks` that the last run gave up."""
        with contextlib.suppress(FileNotFoundError, ValueError):
            for task in set(json.loads(self._path.read_text())).intersection(tasks):
                # It may have been finished since, by another client.
                with contextlib.suppress(Refused):
                    self._client.revive(self._campaign, task)
        self._path.unlink(missing_ok=True)

    def give_up(self, task: str, cause: str) -> None:
        log.warning("%s: the search failed: %s", task, cause)
        self.causes[task] = cause
        self._path.write_text(json.dumps(self.causes))
        self._client.retire(self._campaign, task)
