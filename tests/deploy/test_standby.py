"""A standby that knows its address answers for the leader, which is what lets one Service stand before both."""

import re
import socket
from contextlib import ExitStack
from urllib.error import HTTPError

import pytest
from support import BINARY, CHART, Client, fetch, free_ports, replay_task, run, running, send, until


class Schedulers:
    """They share a Redis. Their broker's port is held shut, since the API needs no broker."""

    def __init__(self, folder, started):
        self.folder, self.started = folder, started
        self.broker = started.enter_context(socket.socket())
        self.broker.bind(("127.0.0.1", 0))
        (self.redis_port,) = free_ports(1)
        redis = ["redis-server", "--bind", "127.0.0.1", "--port", self.redis_port, "--save", "", "--dir", folder]
        self.redis = started.enter_context(running(folder / "redis.log", *redis))

    def start(self, token):
        (port,) = free_ports(1)
        serve = [BINARY, "serve", "--listen", f"127.0.0.1:{port}", "--advertise", "127.0.0.1", "--token", token]
        serve += ["--redis", f"redis://127.0.0.1:{self.redis_port}"]
        serve += ["--amqp", f"amqp://127.0.0.1:{self.broker.getsockname()[1]}"]
        process = self.started.enter_context(running(self.folder / f"{port}.log", *serve))
        client = Client(f"http://127.0.0.1:{port}", token)
        until("it is ready", lambda: fetch(f"{client.url}/readyz"))
        return process, client


@pytest.fixture
def schedulers(tmp_path):
    with ExitStack() as started:
        yield Schedulers(tmp_path, started)


def refusal(call, *arguments):
    """The status and text of an HTTP error, or None."""
    try:
        call(*arguments)
    except HTTPError as error:
        return error.code, error.read().decode()
    return None


def test_a_standby_relays_calls_and_holds_them_while_it_takes_over(schedulers, tmp_path):
    (process, leader), (_, standby) = schedulers.start("same"), schedulers.start("same")
    assert "tunefleet_leader 0" in fetch(f"{standby.url}/metrics").splitlines()
    standby.submit(tmp_path / "relayed.toml", replay_task(tmp_path, "gemm", 10))
    standby("pause", "relayed")
    assert leader.status("relayed")["state"] == "paused"
    for path in ("campaigns/absent", "campaigns/relayed/trials?task=no%20such"):
        assert refusal(standby.get, path)[0] == 404
        assert refusal(standby.get, path) == refusal(leader.get, path)
    assert refusal(Client(standby.url, "wrong").get, "campaigns")[0] == 401

    process.terminate()
    assert process.wait() == 0
    assert standby.status("relayed")["state"] == "paused"


def test_a_standby_relays_pages_as_pages(schedulers):
    schedulers.start("same")
    _, standby = schedulers.start("same")
    for path, kind in [("/", "text/html"), ("/v1/campaigns", "application/json")]:
        with send(standby.url + path, "same") as answer:
            assert answer.headers.get_content_type() == kind


def test_a_standby_with_another_token_says_so(schedulers):
    schedulers.start("old")
    _, standby = schedulers.start("new")
    status, text = refusal(standby.get, "campaigns")
    assert status == 502 and "another token" in text


def test_only_the_leader_has_the_series_that_the_alerts_on_redis_read(schedulers):
    (_, leader), (_, standby) = schedulers.start("same"), schedulers.start("same")
    run("redis-cli", "-p", schedulers.redis_port, "config", "set", "maxmemory", "100mb")
    (name,) = set(re.findall(r"tunefleet_redis_\w+", (CHART / "monitoring/alerts.yaml").read_text()))
    (ratio,) = re.findall(rf"^{name} (.+)$", fetch(f"{leader.url}/metrics"), re.MULTILINE)
    assert 0 < float(ratio) < 0.1 and name not in fetch(f"{standby.url}/metrics")


def test_nobody_is_ready_without_redis(schedulers):
    clients = [schedulers.start("same")[1] for _ in range(2)]
    schedulers.redis.kill()
    until("neither is ready", lambda: all(refusal(fetch, f"{client.url}/readyz") for client in clients))
    assert all(fetch(f"{client.url}/healthz") for client in clients)
