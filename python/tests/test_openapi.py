"""Holds the client, and a real server, to the OpenAPI document."""

import ast
import contextlib
import inspect
import json
import re
import subprocess
import typing
from dataclasses import replace
from pathlib import Path

import pytest
import tunefleet
from contract import Contract, Exchange, Message, recording_proxy
from jsonschema import Draft202012Validator, ValidationError
from openapi_spec_validator import OpenAPIV31SpecValidator
from tunefleet import binary, views

PACKAGE = Path(tunefleet.__file__).parent
EXAMPLES = Path(__file__).parents[2] / "examples"
NAME = 'a/b "é" ?#%'
RECORDING = {
    "kernel_name": "k",
    "device_name": "recorded",
    "tune_params_keys": ["X"],
    "tune_params": {"X": list(range(1, 9))},
    "cache": {str(x): {"X": x, "time": x / 2 if x < 8 else "CompilationFailedConfig"} for x in range(1, 9)},
}


@pytest.fixture(scope="module")
def contract():
    return Contract(json.loads(subprocess.check_output([binary.find(), "openapi"])))


@contextlib.contextmanager
def checked(client, contract):
    """A client whose exchanges are checked when the block ends, and the set that then has each operation and status."""
    seen = set()
    with recording_proxy(client.url) as (url, exchanges):
        yield tunefleet.Client(url, client._transport.token), seen
    seen.update((contract.check(exchange), exchange.status) for exchange in exchanges)


def test_the_document_is_valid_and_is_served_with_no_token(client, contract):
    OpenAPIV31SpecValidator(contract.document).validate()
    for schema in contract.schemas.values():
        Draft202012Validator.check_schema(schema)
    stranger = tunefleet.Client(client.url, "wrong")
    assert json.loads(stranger._transport.request("GET", "/openapi.json")) == contract.document


def test_the_document_is_written_for_users_of_the_api(contract):
    tags = [tag["name"] for tag in contract.document["tags"]]
    for route, operation in contract.operations.items():
        assert operation["operationId"] and operation["summary"] and operation["tags"][0] in tags, route
        assert all(parameter["description"] for parameter in operation["parameters"]), route
    assert [name for name, schema in contract.schemas.items() if not schema.get("description")] == []
    assert re.findall(r".{0,40}(?:\[`|\w::[A-Za-z_]+[)\]]|`None`|`Some\b).{0,40}", json.dumps(contract.document)) == []
    # schemars numbers the second of two types with one name, and which is the second could change between releases.
    assert [name for name in contract.schemas if name[:-1] in contract.schemas and name[-1].isdigit()] == []


def tune_a_family_and_a_replay(client):
    family = {
        "name": NAME,
        "backend": "command",
        "command": ["sh", "time.sh", "{X}", "{M}"],
        "files": ["time.sh"],
        "parameters": {"X": [1, 2, 3, 4], "PAIR": [(1, 2)]},
        "default": {"X": 3},
        "shapes": [{"M": 1, "weight": 0.5}, {"M": 2}],
        "history": ["cache.json"],
        "flop": 100,
    }
    replay = {"name": "replay", "backend": "replay", "recording": "cache.json"}
    files = {"time.sh": b"test $1 != 4 && echo $(($1 * $2))", "cache.json": json.dumps(RECORDING).encode()}
    client.submit({"name": NAME, "budget": {"trials": 100}, "task": [family, replay]}, files)
    status = client.wait(NAME, progress=True)
    assert status["complete"] and status["tasks"][0]["seeded_from"] == ["cache.json"]
    assert status["tasks"][2]["outcomes"] == {"ok": 7, "compile_error": 1}
    assert client.campaigns() == [NAME] and len(client.best(NAME)["tasks"]) == 3
    assert client.history(NAME, status["tasks"][0]["id"], start=1)[0]["index"] == 1
    assert client.dispatch(NAME, family=NAME, measure=True).pick(NAME, M=2)["X"] == 1
    client.request("POST", "campaigns", NAME, "families", NAME, "measure", body={"configs": [{"X": 2}]})
    assert client.request("GET", "campaigns", NAME, "trials", query="?task=replay&from=1&limit=1")["next"] == 2
    assert client.request("GET", "campaigns", NAME, "trials")["next"] is None
    for view in ("report", "dispatch-progress"):
        client.request("GET", "campaigns", NAME, view)


def search_and_steer(client):
    task = {"name": "t", "backend": "command", "command": ["cat", "time"], "search": "client"}
    for _ in range(2):
        client.submit({"name": "own", "task": [task]}, replace=True)
    client.pause("own")
    client.resume("own")
    client.retire("own", "t")
    client.revive("own", "t")
    search = tunefleet.Search(client, "own", tasks=["t"])
    for grant in search:
        search.propose(grant.task, [tunefleet.Candidate({"A": None, "B": (1, "x")}, {"time": b"1.5"})], finished=True)
    (winner,) = client.best("own")["tasks"]
    assert client.file(winner["files"]["time"]) == b"1.5"
    assert client.request("PUT", "files", winner["files"]["time"], body=b"1.5") is None
    client.void(client.request("GET", "measurers")["measurers"][0]["host"])
    assert client.history("own", "t")[0]["voided"]
    for step in (client.status, client.repair, client.cancel, client.delete):
        step("own")


def test_every_operation_is_called_and_answers_as_documented(client, contract):
    with checked(client, contract) as (proxied, seen):
        tune_a_family_and_a_replay(proxied)
        search_and_steer(proxied)
        proxied.submit({"name": "shown", "task": [{"name": "t", "backend": "command", "command": ["echo", "1"]}]})
        for path in ("/", "/campaigns/shown", "/healthz", "/readyz", "/metrics", "/openapi.json"):
            proxied._transport.request("GET", path)
    documented = {
        (operation["operationId"], int(status))
        for operation in contract.operations.values()
        for status in operation["responses"]
        if status.startswith("2")
    }
    assert documented - seen == set()
    assert ("submit_campaign", 409) in seen, "the missing files"


@pytest.mark.parametrize("example", ["cpu/campaign.toml", "cuda/campaign.toml", "cuda/launcher.toml"])
def test_campaigns_of_kernels_are_sent_as_documented(client, contract, example):
    with checked(client, contract) as (proxied, seen):
        name = proxied.submit(EXAMPLES / example)["campaign"]
        proxied.cancel(name)
        proxied.delete(name)
    assert ("submit_campaign", 201) in seen


def test_each_operation_refuses_a_wrong_token_and_unknown_names_as_documented(client, contract):
    bodies = {"propose_candidates": b"{}", "measure_family": b'{"configs": []}'}
    with recording_proxy(client.url) as (url, exchanges):
        stranger, user = tunefleet.Client(url, "wrong"), tunefleet.Client(url, client._transport.token)
        for (method, template), operation in contract.operations.items():
            name, path = operation["operationId"], re.sub(r"{\w+}", "0" * 64, template)
            expected = [(stranger, 401 if operation["security"] else 200)]
            if path != template and method != "PUT":
                expected.append((user, 404))
            for sender, status in expected:
                with contextlib.suppress(tunefleet.Refused):
                    sender._transport.request(method, path, bodies.get(name), "application/json")
                assert exchanges[-1].status == status, name
                contract.check_answer(operation, exchanges[-1])


def test_a_damaged_campaign_is_shown_as_documented(contract, tmp_path):
    with tunefleet.connect(state=tmp_path) as client:
        client.submit({"name": "c", "task": [{"name": "t", "backend": "command", "command": ["echo", "1"]}]})
        client.wait("c")
    (journal,) = (tmp_path / "campaigns").iterdir()
    journal.write_text(journal.read_text().replace("settled", "sett1ed", 1))
    with tunefleet.connect(state=tmp_path) as client, checked(client, contract) as (proxied, seen):
        assert len(proxied.damaged()) == 1
        with pytest.raises(tunefleet.Refused):
            proxied.status("c")
    assert seen == {("list_campaigns", 200), ("get_status", 409)}


def test_a_campaign_that_is_written_from_the_document_is_told_its_tasks_ids(client, contract):
    timeouts = {"compile_seconds": 10, "run_seconds": 10}
    task = {
        "id": "0" * 12,
        "name": "t",
        "aliases": [],
        "weights": {"raw": 1},
        "sizes": {},
        "space": {"parameters": [{"name": "X", "values": [2, 3]}], "constraints": []},
        "job": {"command": {"command": ["echo", "{X}"], "files": {}, "timeouts": timeouts}},
    }
    policy = {"allocator": "auto", "search": "auto", "warm_start": True, "reuse": True, "objective": "sum"}
    stop = {"task_patience": {"trials": 5}, "campaign_patience": "off", "min_gain": 0.01}
    spec = {"name": "raw", "seed": 1, "share": 1, "budget": {}, "stop": stop, "policy": policy, "models": {"raw": {}}}
    with checked(client, contract) as (proxied, _):
        with pytest.raises(tunefleet.Refused, match="hash of the task's content") as refusal:
            proxied.request("PUT", "campaigns", "raw", body={**spec, "tasks": [task]})
        (task["id"],) = re.findall(r"\b[0-9a-f]{12}\b", str(refusal.value))
        proxied.request("PUT", "campaigns", "raw", body={**spec, "tasks": [task]})
        assert proxied.wait("raw")["latency_ms"] == 2


SOUND = Exchange(
    "POST",
    "/v1/campaigns/c/tasks/t/candidates",
    Message("application/json", b'{"finished": true}'),
    200,
    Message("application/json", b'{"campaign": "c", "result": "changed"}'),
)


@pytest.mark.parametrize(
    "fault",
    [
        {"method": "PUT"},
        {"target": SOUND.target + "?from=1"},
        {"request": Message(None, SOUND.request.body)},
        {"request": Message("application/json", b'{"finished": 1}')},
        {"status": 201},
        {"answer": Message("application/json", b'{"campaign": "c"}')},
        {"answer": Message("application/json", b'{"result": "changed", "more": 1}')},
    ],
)
def test_the_check_notices_a_fault(contract, fault):
    assert contract.check(SOUND) == "propose_candidates"
    with pytest.raises((AssertionError, ValidationError)):
        contract.check(replace(SOUND, **fault))


def test_each_call_in_the_packages_source_is_a_documented_operation(contract):
    """This also covers the calls that only Triton, TVM or a Kernel Tuner script reach."""
    nodes = (node for path in PACKAGE.rglob("*.py") for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    calls = [node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "request"]
    # The others are the transport's, which are given a whole path.
    calls = [call for call in calls if not ast.unparse(call.func).endswith(("transport.request", "connection.request"))]
    assert len(calls) >= 20
    for call in calls:
        method, *parts = (part.value if isinstance(part, ast.Constant) else "NAME" for part in call.args)
        operation, _ = contract.find(method, "/v1/" + "/".join(parts))
        keywords = {keyword.arg: ast.unparse(keyword.value) for keyword in call.keywords}
        known = {parameter["name"] for parameter in operation["parameters"] if parameter["in"] == "query"}
        assert set(re.findall(r"[?&](\w+)=", keywords.get("query", ""))) <= known, ast.unparse(call)
        assert ("body" in keywords) == ("requestBody" in operation), ast.unparse(call)


SCHEMA_OF_VIEW = {views.Trial: "HistoryEntry", views.Best: "BestRecord", views.Damaged: "DamagedCampaign"}
JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


def schema_name(view):
    return SCHEMA_OF_VIEW.get(view, view.__name__)


def alternatives(contract, schema):
    """A schema as a list of those with one type each. A named object stays a reference."""
    if "anyOf" in schema:
        return [one for part in schema["anyOf"] for one in alternatives(contract, part)]
    if "$ref" in schema:
        target = contract.schemas[schema["$ref"].rpartition("/")[2]]
        return [schema] if "properties" in target else alternatives(contract, target)
    kinds = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    return [{**schema, "type": kind} for kind in kinds]


def agrees(contract, hint, schema, may_be_null=True):
    """Whether the hint and the schema have the same alternatives."""
    if hint is typing.Any:
        return True
    hints = typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, type(int | None)) else [hint]
    schemas = [one for one in alternatives(contract, schema) if may_be_null or one.get("type") != "null"]
    return len(hints) == len(schemas) and all(any(is_same(contract, h, one) for h in hints) for one in schemas)


def is_same(contract, hint, schema):
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if typing.is_typeddict(hint):
        return schema.get("$ref", "").endswith("/" + schema_name(hint))
    if origin is typing.Literal:
        return set(arguments) == set(schema.get("enum", []))
    if origin is list:
        return schema.get("type") == "array" and agrees(contract, arguments[0], schema["items"])
    if origin is dict and schema.get("type") == "object":
        keys, values = arguments
        listed = schema.get("properties", {})
        schemas = listed.values() or [schema["additionalProperties"]]
        return set(typing.get_args(keys)) == set(listed) and all(agrees(contract, values, one) for one in schemas)
    return hint in JSON_TYPES and schema.get("type") == JSON_TYPES[hint]


@pytest.mark.parametrize(
    "view", [view for name, view in inspect.getmembers(views, typing.is_typeddict) if not name.startswith("_")]
)
def test_a_view_has_the_keys_and_types_of_its_schema(contract, view):
    schema, hints = contract.schemas[schema_name(view)], typing.get_type_hints(view)
    assert hints.keys() == schema["properties"].keys()
    assert view.__required_keys__ == set(schema.get("required", []))
    for key, hint in hints.items():
        # schemars lets any `Option` be null, even one that is left out when it has no value.
        may_be_null = key in view.__required_keys__ or type(None) in typing.get_args(hint)
        assert agrees(contract, hint, schema["properties"][key], may_be_null), key
