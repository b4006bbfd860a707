"""HTTP requests that ride out a scheduler's restart or fail-over."""

import http.client
import io
import json
import logging
import time
from collections.abc import Callable
from urllib.parse import urlsplit

from .advice import reword
from .errors import Refused, Unavailable

JSON = "application/json"
BYTES = "application/octet-stream"

# A frozen scheduler takes connections and never answers.
_ANSWER_SECONDS = 20.0
_RETRY_SECONDS = 0.25
_PIECE_BYTES = 64 << 10

log = logging.getLogger("tunefleet")


class Transport:
    def __init__(self, urls: str, token: str | None, outage_seconds: float, check_server: Callable[[], None]) -> None:
        self.urls = [_base_url(url) for url in urls.split(",")]
        self.token = token
        self._outage_seconds = outage_seconds
        self._check_server = check_server
        self._has_answered = False

    def request(self, method: str, path: str, body: bytes | None = None, media_type: str = BYTES) -> bytes:
        """Asks each server in turn until one answers as the leader. Every request of the API can be repeated."""
        started, has_warned = time.monotonic(), False
        while True:
            troubles = []
            urls = self.urls
            for position, url in enumerate(urls):
                try:
                    status, content = self._send(url, method, path, body, media_type)
                except (OSError, http.client.HTTPException) as error:
                    troubles.append(f"cannot reach {url}: {error}; is `tunefleet serve` running there?")
                    continue
                self._has_answered = True
                if status >= 500:
                    troubles.append(f"{url}: {_refusal(status, content)}")
                    continue
                self.urls = urls[position:] + urls[:position]
                if status >= 300:
                    raise _refusal(status, content)
                return content
            self._check_server()
            # A server that has never answered is more likely a wrong address than an outage.
            if not self._has_answered or time.monotonic() - started >= self._outage_seconds:
                raise Unavailable("\n".join(troubles))
            if not has_warned:
                log.warning("%s; trying again for %g s", "; ".join(troubles), self._outage_seconds)
                has_warned = True
            time.sleep(_RETRY_SECONDS)

    def _send(self, url: str, method: str, path: str, body: bytes | None, media_type: str) -> tuple[int, bytes]:
        parts = urlsplit(url)
        kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        connection = kind(parts.netloc, timeout=_ANSWER_SECONDS, blocksize=_PIECE_BYTES)
        try:
            headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
            if body is not None:
                headers["Content-Type"] = media_type
            # A socket's timeout covers the whole of one write, so a large body goes in pieces.
            if body:
                headers["Content-Length"] = str(len(body))
            connection.request(method, parts.path + path, io.BytesIO(body) if body else None, headers)
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()


def _base_url(url: str) -> str:
    url = url.strip()
    url = (url if "://" in url else f"http://{url}").rstrip("/")
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or any(mark in url for mark in "@?#"):
        raise ValueError("a server must look like http://HOST:PORT; a token goes in `token` or TUNEFLEET_TOKEN")
    return url


def _refusal(status: int, content: bytes) -> Refused:
    try:
        problem = json.loads(content)
        return Refused(reword(problem["error"]), problem.get("missing_files", ()))
    except (ValueError, KeyError, TypeError, AttributeError):
        return Refused(f"the answer was {status}; is this a tunefleet server?")
