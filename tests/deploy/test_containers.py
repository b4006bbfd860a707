"""Campaigns in containers built from the Dockerfile, run as the chart and the Compose file describe them."""

import json
import os
import secrets
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from images import built_images, docker, has_engine
from pods import release
from support import ROOT, Client, c_task, fetch, free_ports, render, replay_task, run, until

pytestmark = pytest.mark.slow

PREFIX = f"tunefleet-test-{secrets.token_hex(4)}"
NO_EARLY_STOP = '[stop]\ntask_patience = "off"\ncampaign_patience = "off"\n[policy]\nsearch = "random"\n'


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    if not has_engine():
        if os.environ.get("CI", "").lower() not in ("", "0", "false"):
            pytest.fail("no Docker engine runs here, and CI must not skip the container tests")
        pytest.skip("no Docker engine runs here")
    with built_images(tmp_path_factory.mktemp("images"), PREFIX) as tags:
        yield tags


@pytest.fixture
def fleet(images):
    own = {role: dict(zip(["repository", "tag"], images[role].split(":"), strict=True)) for role in images}
    values = {
        "images": {"scheduler": own["scheduler"], "measurer": own["measurer"]},
        "rabbitmq": {"image": images["tools"]},
        "redis": {"image": images["tools"]},
        "pools": {"cpu": {"deviceClass": "test-cpu"}},
    }
    with release(render(values), PREFIX) as started:
        yield started


class Service:
    """Sends calls to each of its endpoints in turn, and never tries one again."""

    def __init__(self, token, endpoints):
        self.token, self.endpoints = token, endpoints

    def client(self, endpoint=0):
        return Client(self.endpoints[endpoint].url, self.token)

    def status(self):
        return self.client().status("faults")

    def await_progress(self):
        before = until("a scheduler answers", self.status)["trials"]
        until("more trials settle", lambda: self.status()["trials"] >= before + 20)

    @contextmanager
    def answering_every_call(self):
        stop = threading.Event()

        def call():
            answered = 0
            while not stop.wait(0.05):
                for pod in list(self.endpoints):
                    answered += Client(pod.url, self.token).status("faults")["state"] == "running"
            return answered

        with ThreadPoolExecutor() as pool:
            calls = pool.submit(call)
            try:
                yield
            finally:
                stop.set()
            assert calls.result() > 0


def leads(pod):
    return "tunefleet_leader 1" in fetch(f"{pod.url}/metrics").splitlines()


def start_scheduler(fleet):
    return fleet.start("Deployment", "tunefleet-scheduler").await_ready()


def cut_off_a_busy_measurer(fleet, service, measurer):
    def states():
        return [view["state"] for view in service.client().measurers() if view["host"] == f"node/{measurer.name}"]

    until("it holds a round", lambda: states() == ["busy"])
    docker("network", "disconnect", fleet.network, measurer.name)
    until("the scheduler gives it up", lambda: not states())
    service.await_progress()
    docker("network", "connect", "--ip", measurer.address, fleet.network, measurer.name)
    until("it works again", lambda: states() == ["busy"])


def roll_schedulers(fleet, service):
    """One more, then one fewer, as the Deployment's strategy says."""
    with service.answering_every_call():
        for old in list(service.endpoints):
            service.endpoints.append(start_scheduler(fleet))
            service.endpoints.remove(old)
            assert old.terminate() == 0
        service.await_progress()


def kill_the_leader(service):
    leader = next(filter(leads, service.endpoints))
    service.endpoints.remove(leader)
    with service.answering_every_call():
        docker("kill", leader.name)
        service.await_progress()
    docker("start", leader.name)
    service.endpoints.append(leader.await_ready())


def back_up_delete_and_restore(fleet, service, redis):
    """The commands of docs/operations.md."""
    back_up, restore = "redis-cli --rdb /data/backup.rdb", "mv /data/backup.rdb /data/appendonly.aof"
    reload = "rm -r /data/appendonlydir && redis-cli shutdown nosave"
    manual = (ROOT / "docs/operations.md").read_text()
    assert all(command in manual for command in (back_up, restore, reload))
    docker("exec", redis.name, "sh", "-c", back_up)
    fetch(f"{service.client().url}/v1/campaigns/faults", service.token, "DELETE")
    docker("stop", *[pod.name for pod in service.endpoints])
    docker("exec", redis.name, "sh", "-c", f"{restore} && {reload}", check=False)
    docker("wait", redis.name)
    docker("start", redis.name)
    redis.await_ready()
    service.endpoints = [start_scheduler(fleet)]


def test_counts_stay_exact_through_a_partition_an_update_a_crash_and_a_restore(fleet, tmp_path):
    fleet.start("StatefulSet", "tunefleet-rabbitmq")
    redis = fleet.start("StatefulSet", "tunefleet-redis").await_ready()
    service = Service(fleet.secret("tunefleet", "token"), [start_scheduler(fleet), start_scheduler(fleet)])
    measurers = [fleet.start("Deployment", "tunefleet-pool-cpu") for _ in range(2)]
    for measurer in measurers:
        measurer.await_ready()
    standby = service.client(1)
    assert [leads(pod) for pod in service.endpoints] == [True, False]
    with pytest.raises(OSError, match="401"):
        Client(standby.url, "wrong").get("campaigns")

    tasks = c_task(tmp_path, 'device = "test-cpu"') + replay_task(tmp_path, "paced", 20_000, "pace = 1")
    standby.submit(tmp_path / "faults.toml", NO_EARLY_STOP + tasks)

    def outcomes_of_the_c_task():
        return next(task["outcomes"] for task in service.status()["tasks"] if task["name"] == "scale")

    until("the C kernel is compiled and timed", lambda: outcomes_of_the_c_task() == {"ok": 4})
    service.await_progress()
    early = standby.trials("faults")
    cut_off_a_busy_measurer(fleet, service, measurers[0])
    roll_schedulers(fleet, service)
    kill_the_leader(service)
    assert measurers[1].terminate() == 0

    # The budget is set only now, so that the campaign outlasts the faults on a machine of any speed.
    client = service.client()
    budget = client.pause("faults")["trials"] + 50
    client.submit(tmp_path / "faults.toml", f"[budget]\ntrials = {budget}\n{NO_EARLY_STOP}{tasks}")
    client("resume", "faults")
    until("the campaign ends", lambda: service.status()["state"] == "finished")
    status, lines = service.status(), client.trials("faults")
    distinct = {(trial["task"], json.dumps(trial["config"])) for trial in map(json.loads, lines)}
    assert (status["stop_reason"], status["trials"], len(lines), len(distinct)) == ("budget", budget, budget, budget)
    assert lines[: len(early)] == early

    back_up_delete_and_restore(fleet, service, redis)
    assert service.client().trials("faults") == lines


@pytest.mark.parametrize("role", ["scheduler", "measurer"])
def test_an_image_runs_as_non_root_by_itself(images, role):
    assert docker("run", "--rm", "--network=none", "--entrypoint=id", images[role], "-u").strip() == "65532"


def test_the_measurer_image_compiles_cuda_with_the_toolkit_s_headers(images):
    source = """#include <cuda_fp16.h>
#include <cub/block/block_reduce.cuh>
__global__ void clear(__half *x) { *x = __float2half(0); }
"""
    campaign = """[[task]]
name = "clear"
backend = "cuda"
source = "clear.cu"
kernel = "clear"
parameters = { WIDTH = [32] }
default = { WIDTH = 32 }
block = "WIDTH"
grid = 1
arguments = [{ name = "x", type = "f16", length = 1, access = "write" }]
"""
    script = 'echo "$0" >clear.cu && echo "$1" >clear.toml && tunefleet check clear.toml --compile --arch sm_90'
    flags = ["--rm", "--network=none", "--read-only", "--tmpfs=/tmp:exec", "--entrypoint=sh"]
    assert "compiles" in docker("run", *flags, images["measurer"], "-c", script, source, campaign)


def test_the_compose_file_runs_a_campaign(images, tmp_path):
    """Without Prometheus and Grafana, whose images cannot be stood in for."""
    stand_ins = {name: {"image": images.get(name, images["tools"])} for name in ("scheduler", "measurer", "redis")}
    stand_ins["rabbitmq"] = {
        "image": images["tools"],
        "user": "999:999",
        "environment": {"RABBITMQ_LOG_BASE": "/tmp"},
    }
    (tmp_path / "images.yaml").write_text(json.dumps({"services": stand_ins}))
    (port,), token = free_ports(1), secrets.token_hex(20)
    settings = {"TUNEFLEET_TOKEN": token, "SERVER_PASSWORD": secrets.token_hex(20), "API_PORT": str(port)}
    program = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    compose = [*program, "--project-name", PREFIX, "--file", ROOT / "compose.yaml", "--file", tmp_path / "images.yaml"]
    try:
        run(*compose, "up", "--detach", "--no-build", *stand_ins, env=settings)
        client = Client(f"http://127.0.0.1:{port}", token)
        until("both measurers have joined", lambda: len(client.measurers()) == 2)
        client.submit(tmp_path / "composed.toml", c_task(tmp_path))
        until("the campaign ends", lambda: client.status("composed")["state"] == "finished")
        assert client.status("composed")["tasks"][0]["outcomes"] == {"ok": 4}
    finally:
        print(run(*compose, "logs", "--tail=25", env=settings, check=False).stdout)
        run(*compose, "down", "--volumes", "--timeout=1", env=settings, check=False)
