"""Checks HTTP exchanges against the OpenAPI document, and records them on their way to a real server."""

import contextlib
import http.client
import json
import re
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from jsonschema import Draft202012Validator


@dataclass
class Message:
    media_type: str | None
    body: bytes


@dataclass
class Exchange:
    method: str
    target: str
    request: Message
    status: int
    answer: Message


def closed(schema):
    """The document lets answers gain fields. Today's server must send none that it leaves out."""
    if isinstance(schema, list):
        return [closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    rest = {"additionalProperties": False} if "properties" in schema else {}
    return rest | {key: closed(value) for key, value in schema.items()}


class Contract:
    def __init__(self, document):
        self.document = document
        self.schemas = document["components"]["schemas"]
        self.operations = {
            (method.upper(), path): operation
            for path, item in document["paths"].items()
            for method, operation in item.items()
        }
        self._components = closed(document["components"])

    def find(self, method, path):
        """The one operation that serves a request, and the values in its path."""
        found = [
            (operation, {name: unquote(value) for name, value in match.groupdict().items()})
            for (its_method, template), operation in self.operations.items()
            if its_method == method and (match := re.fullmatch(re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", template), path))
        ]
        assert len(found) == 1, f"{method} {path} is not a documented operation"
        return found[0]

    def validate(self, value, schema):
        Draft202012Validator({**schema, "components": self._components}).validate(value)

    def check(self, exchange):
        """Raises unless both sides are as documented. Gives the operation's id."""
        target = urlsplit(exchange.target)
        operation, in_path = self.find(exchange.method, target.path)
        name = operation["operationId"]
        schemas = {(known["in"], known["name"]): known["schema"] for known in operation["parameters"]}
        for place, values in [("path", in_path.items()), ("query", parse_qsl(target.query, keep_blank_values=True))]:
            for key, text in values:
                assert (place, key) in schemas, f"{name} has no parameter `{key}`"
                schema = schemas[place, key]
                self.validate(json.loads(text) if schema.get("type") in ("integer", "boolean") else text, schema)
        self._check_message(exchange.request, operation.get("requestBody", {}), f"the request of {name}")
        self.check_answer(operation, exchange)
        return name

    def check_answer(self, operation, exchange):
        name = operation["operationId"]
        assert str(exchange.status) in operation["responses"], f"{name} does not document {exchange.status}"
        self._check_message(exchange.answer, operation["responses"][str(exchange.status)], f"the answer of {name}")

    def _check_message(self, message, documented, what):
        if "content" not in documented:
            assert message.body == b"", f"{what} has a body"
            return
        media_type = (message.media_type or "").partition(";")[0]
        assert media_type in documented["content"], f"{what} is `{media_type}`"
        if media_type == "application/json":
            self.validate(json.loads(message.body), documented["content"][media_type]["schema"])


@contextlib.contextmanager
def recording_proxy(server_url):
    """Gives its own URL, and the list of exchanges. Unlike a patched client, it also sees the program's requests."""
    exchanges = []

    class Forward(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with contextlib.closing(http.client.HTTPConnection(urlsplit(server_url).netloc)) as connection:
                connection.request(self.command, self.path, body, dict(self.headers))
                response = connection.getresponse()
                answer = Message(response.headers["Content-Type"], response.read())
            request = Message(self.headers["Content-Type"], body)
            exchanges.append(Exchange(self.command, self.path, request, response.status, answer))
            self.send_response_only(response.status)
            self.send_header("Content-Length", str(len(answer.body)))
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(answer.body)

        do_GET = do_PUT = do_POST = do_DELETE = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Forward) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}", exchanges
        finally:
            proxy.shutdown()
