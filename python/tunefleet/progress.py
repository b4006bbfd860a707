"""A campaign's progress on standard error. The program lays it out, so that it is the same as the command's."""

import contextlib
import json
import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Mapping

from . import binary
from .advice import reword
from .errors import TunefleetError
from .transport import log
from .views import Status

REDRAW_SECONDS = 0.25
_ERASE_REST_OF_LINE, _ERASE_BELOW = "\x1b[K", "\r\x1b[J"


class Display:
    """A live table on a terminal, and plain lines anywhere else. Nothing that befalls it ends a campaign."""

    def __init__(self) -> None:
        self._renderer: subprocess.Popen[bytes] | None = None
        self._due_at = 0.0
        # The cursor rests at the table's top, so that it can be erased even after a resize has wrapped its lines.
        self._is_table_shown = False
        self._lock = threading.RLock()

    def __enter__(self) -> "Display":
        try:
            # It ends with its input, and so with this process. In a session of its own, Ctrl-C does not reach it.
            self._renderer = subprocess.Popen(
                [binary.find(), "render-progress"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except (OSError, TunefleetError) as error:
            log.warning("cannot show progress: %s", error)
        log.addFilter(self._make_room)
        return self

    def __exit__(self, *_: object) -> None:
        log.removeFilter(self._make_room)
        self._close()

    def show(self, status: Status) -> None:
        """Shows where the campaign stands, unless that was done a moment ago."""
        with self._lock:
            if time.monotonic() >= self._due_at:
                self._due_at = time.monotonic() + REDRAW_SECONDS
                self._render({"status": status})

    def summarise(self, status: Status, why: str) -> None:
        with self._lock:
            self._render({"status": status, "why": why})
            self._close()

    def _render(self, request: Mapping[str, object]) -> None:
        if self._renderer is None:
            return
        assert self._renderer.stdin and self._renderer.stdout
        try:
            self._renderer.stdin.write(json.dumps({**request, "terminal": _terminal_size()}).encode() + b"\n")
            self._renderer.stdin.flush()
            reply = json.loads(self._renderer.stdout.readline())
        except (OSError, ValueError):
            self._close()
            log.warning("cannot show progress: the `tunefleet` program has stopped, or is older than this package")
            return
        if reply["notes"]:
            self._erase()
            _write("".join(f"{reword(note)}\n" for note in reply["notes"]))
        if table := reply["table"]:
            self._is_table_shown = True
            lines = "".join(f"{line}{_ERASE_REST_OF_LINE}\n" for line in table)
            _write(f"\r{lines}{_ERASE_BELOW}\x1b[{len(table)}A")

    def _make_room(self, _: logging.LogRecord) -> bool:
        """Takes the table away until the log's handlers have had time to write."""
        with self._lock:
            if self._is_table_shown:
                self._erase()
                self._due_at = time.monotonic() + REDRAW_SECONDS / 2
        return True

    def _erase(self) -> None:
        if self._is_table_shown:
            _write(_ERASE_BELOW)
            self._is_table_shown = False

    def _close(self) -> None:
        with self._lock:
            self._erase()
            renderer, self._renderer = self._renderer, None
        if renderer is not None:
            # A process that was forked from this one may hold its input open.
            renderer.kill()
            with contextlib.suppress(OSError):
                renderer.communicate()


def _terminal_size() -> tuple[int, int] | None:
    """Rows and columns, if standard error is a terminal that can redraw."""
    with contextlib.suppress(AttributeError, OSError, ValueError):
        if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            size = os.get_terminal_size(sys.stderr.fileno())
            return size.lines or 24, size.columns or 80
    return None


def note(text: str) -> None:
    """A line about a step that comes before a campaign, and so before its display."""
    _write(f"{text}\n")


def _write(text: str) -> None:
    # Standard error may be missing, closed or gone.
    with contextlib.suppress(AttributeError, OSError, ValueError):
        sys.stderr.write(text)
        sys.stderr.flush()
