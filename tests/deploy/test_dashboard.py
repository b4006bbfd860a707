"""A real Prometheus scrapes real campaigns, and answers the dashboard's and the alerts' queries."""

import json
import math
import re
import shutil
import time
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
import yaml
from dashboard import DASHBOARD, PANELS, interpolate
from support import BINARY, CHART, ROOT, Client, c_task, fetch, free_ports, replay_task, run, running, until

RULES = yaml.safe_load((CHART / "monitoring/alerts.yaml").read_text())["groups"][0]["rules"]
RANDOM = '[policy]\nsearch = "random"\nallocator = "round-robin"\nround_size = 8\n'


class Prometheus:
    def __init__(self, port):
        self.url, self.started = f"http://127.0.0.1:{port}", time.time()

    def ask(self, route, **parameters):
        return json.loads(fetch(f"{self.url}/api/v1/{route}?{urlencode(parameters)}"))["data"]

    def now(self, query):
        return [(series["metric"], float(series["value"][1])) for series in self.ask("query", query=query)["result"]]

    def panel(self, title, label, target=0, **filters):
        """The present values of one of a panel's queries, by a label."""
        query = live_query(PANELS[title]["targets"][target], **filters)
        return {labels[label]: value for labels, value in self.now(query)}

    def values(self, target):
        """What Grafana would draw."""
        query = live_query(target)
        if target.get("instant"):
            return [value for _, value in self.now(query)]
        # A subquery steps on whole seconds. A range that stepped between them could end before its newest point.
        found = self.ask("query_range", query=query, start=int(self.started), end=time.time(), step=1)["result"]
        return [float(value) for series in found for _, value in series["values"]]


def live_query(target, **filters):
    """A subquery steps as often as this Prometheus scrapes."""
    return interpolate(target["expr"], **filters).replace(":15s]", ":1s]")


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """`models` has three models and stops early, `endless` runs for a while, and `waiting` has no measurer."""
    folder = tmp_path_factory.mktemp("watched")
    api_port, prometheus_port = free_ports(2)
    settings = yaml.safe_load((ROOT / "deploy/prometheus.yaml").read_text())
    job = settings["scrape_configs"][0]
    del job["dns_sd_configs"]
    job.update(scrape_interval="1s", static_configs=[{"targets": [f"127.0.0.1:{api_port}"]}])
    (folder / "prometheus.yaml").write_text(json.dumps(settings))
    shutil.copy(CHART / "monitoring/alerts.yaml", folder)
    serve = [BINARY, "serve", "--state", folder / "state", "--measurers", 2, "--listen", f"127.0.0.1:{api_port}"]
    scrape = ["prometheus", f"--config.file={folder}/prometheus.yaml", f"--storage.tsdb.path={folder}/data"]
    scrape.append(f"--web.listen-address=127.0.0.1:{prometheus_port}")

    with running(folder / "serve.log", *serve), running(folder / "prometheus.log", *scrape):
        client, prometheus = Client(f"http://127.0.0.1:{api_port}"), Prometheus(prometheus_port)
        until("Prometheus scrapes the leader", lambda: prometheus.now("tunefleet_leader == 1"))
        models = (
            f"[stop]\ncampaign_patience = 200\ntask_patience = 1000\n{RANDOM}"
            + replay_task(folder, "gemm", 2000, "weight = { resnet = 3, bert = 12, gpt = 24 }")
            + replay_task(folder, "conv", 2000, "weight = { resnet = 16 }")
            + replay_task(folder, "norm", 10, "weight = { bert = 2, gpt = 4 }")
        )
        client.submit(folder / "models.toml", models)
        endless = f"[stop]\ncampaign_patience = 50000\ntask_patience = 50000\n{RANDOM}"
        client.submit(folder / "endless.toml", endless + replay_task(folder, "slow", 10_000, "pace = 1"))
        client.submit(folder / "waiting.toml", c_task(folder, 'device = "absent"'))
        until("`models` ends", lambda: client.status("models")["state"] == "finished")
        # Retired at once, so that it ends for a reason other than its patience.
        client.submit(folder / "short.toml", RANDOM + replay_task(folder, "tiny", 10))
        until("`short` ends", lambda: client.status("short")["state"] == "finished")
        until("`endless` is seen at work", lambda: prometheus.panel("Fair shares", "campaign").get("endless"))
        statuses = {"models": client.status("models"), "endless": client.pause("endless")}
        paused_at = time.time()
        until("the end is scraped", lambda: prometheus.now(f"timestamp(tunefleet_leader) > {paused_at}"))
        yield SimpleNamespace(client=client, prometheus=prometheus, statuses=statuses)


# This scheduler has no Redis; test_standby.py has one.
@pytest.mark.parametrize("title", [title for title in PANELS if title != "Redis memory"])
def test_every_query_of_a_panel_returns_data(watched, title):
    for target in PANELS[title]["targets"]:
        assert any(map(math.isfinite, watched.prometheus.values(target))), target["expr"]


def test_the_filters_offer_the_campaigns_and_their_models(watched):
    offered = {}
    for variable in DASHBOARD["templating"]["list"][1:-1]:
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        chosen = {"campaign": "models"} if label == "model" else {}
        offered[variable["name"]] = watched.prometheus.ask(
            f"label/{label}/values", **{"match[]": interpolate(selector, **chosen)}
        )
    assert {name: sorted(values) for name, values in offered.items()} == {
        "fleet": ["tunefleet"],
        "campaign": ["endless", "models", "short", "waiting"],
        "model": ["bert", "gpt", "resnet"],
    }


def test_the_trial_counts_equal_the_status(watched):
    for campaign, status in watched.statuses.items():
        assert watched.prometheus.panel("Trials", "campaign", campaign=campaign) == {campaign: status["trials"]}
        by_task = watched.prometheus.panel("Trials for each task", "task", campaign=campaign)
        assert by_task == {task["name"]: task["trials"] for task in status["tasks"]}
    failures = {task["name"]: task["outcomes"]["compile_error"] for task in watched.statuses["models"]["tasks"]}
    assert watched.prometheus.panel("Failures", "task", campaign="models") == failures


def test_a_model_s_shares_and_latency_cover_only_its_tasks(watched):
    tasks = {task["name"]: task for task in watched.statuses["models"]["tasks"]}
    latencies_ms = {"gemm": 3 * tasks["gemm"]["best_ms"], "conv": 16 * tasks["conv"]["best_ms"]}
    trials = {name: tasks[name]["trials"] for name in latencies_ms}
    for target, parts in enumerate([trials, latencies_ms]):
        shares = watched.prometheus.panel("Share of trials beside share of latency", "name", target, model="resnet")
        assert shares == pytest.approx({f"models / {name}": part / sum(parts.values()) for name, part in parts.items()})
    latency = watched.prometheus.panel("Model latency", "model", model="resnet")
    assert latency == pytest.approx({"resnet": sum(latencies_ms.values()) / 1e3})


def test_stops_and_retirements_show(watched):
    assert watched.statuses["models"]["stop_reason"] == "stalled"
    assert watched.prometheus.panel("Early stop", "campaign") == {"models": 1, "endless": 0, "waiting": 0, "short": 2}
    assert set(watched.prometheus.panel("Towards the early stop", "campaign")) == {"endless", "waiting"}
    assert set(watched.prometheus.panel("Trials since a gain against patience", "task")) <= {"slow", "scale"}
    assert watched.prometheus.panel("Retired tasks and why", "reason", model="bert")["exhausted"] == 10
    measured = watched.prometheus.panel("Tasks with a valid result", "campaign")
    assert measured == {"models": 1, "endless": 1, "waiting": 0, "short": 1}


def test_each_campaign_s_state_shows(watched):
    rows = watched.prometheus.now(live_query(PANELS["State"]["targets"][0]))
    assert {row["campaign"]: (row["state"], row.get("stop_reason")) for row, _ in rows} == {
        "models": ("finished", "stalled"),
        "short": ("finished", "all_retired"),
        "endless": ("paused", None),
        "waiting": ("running", None),
    }


@pytest.mark.parametrize("title", [title for title, panel in PANELS.items() if "$tasks" in panel["targets"][0]["expr"]])
def test_a_task_panel_keeps_its_greatest_values(watched, title):
    target = PANELS[title]["targets"][0]
    everything, limited = (watched.prometheus.now(live_query(target, tasks=count)) for count in ("100", "1"))
    assert everything and len(limited) == 1
    if target.get("instant"):
        values = [value for _, value in everything]
        assert values == sorted(values, reverse=True) and limited[0][1] == values[0]


def test_both_shares_are_of_the_same_tasks(watched):
    title = "Share of trials beside share of latency"
    trials, latency = (
        watched.prometheus.panel(title, "name", target, campaign="models", tasks="1") for target in (0, 1)
    )
    assert len(trials) == 1 and trials.keys() == latency.keys()


def test_promtool_passes_the_metrics(watched):
    run("promtool", "check", "metrics", input=fetch(f"{watched.client.url}/metrics"))


def test_the_alerts_read_series_that_exist(watched):
    for selector in {found for rule in RULES for found in re.findall(r"tunefleet_\w+\{.*?\}", rule["expr"])}:
        # This scheduler has no Redis; test_standby.py has one.
        assert watched.prometheus.now(selector) or selector.startswith("tunefleet_redis_"), selector
    unserved = next(rule for rule in RULES if rule["alert"] == "TunefleetDemandWithoutMeasurer")
    assert [labels for labels, _ in watched.prometheus.now(unserved["expr"])] == [
        {"job": "tunefleet", "backend": "c", "device_class": "absent"}
    ]
