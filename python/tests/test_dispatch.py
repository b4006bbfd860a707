import json
import pickle
import re

import pytest
import tunefleet

TABLE = {
    "sizes": {"M": "integer", "family": "text", "X": "mixed"},
    "fixed_sizes": {"family": "a", "X": 2},
    "derived_sizes": [],
    "configs": [
        {"values": {"TILE": [8, 8], "REGISTERS": None}, "requires": ["M % 8 == 0", "family == 'a'", "X & 2"]},
        {"values": {"TILE": [1, 1], "REGISTERS": 64}, "requires": ["M > 0"]},
    ],
    "default": 1,
    "rule": [0],
    "exact": [],
}
DOCUMENT = {"format": "tunefleet-dispatch", "version": 1, "campaign": "c", "device": "any", "families": {"f": TABLE}}
WIDE, NARROW = (config["values"] for config in TABLE["configs"])


@pytest.fixture
def table():
    return tunefleet.Dispatch(json.dumps(DOCUMENT))


def test_changing_an_answer_changes_no_later_one(table):
    for answer in (table.pick("f", M=8), table.configs("f")[0]):
        answer["TILE"].append(3)
        answer.pop("REGISTERS")
    assert table.pick("f", M=8) == WIDE


def test_the_cache_is_bounded_and_keeps_equal_values_of_other_types_apart(table):
    assert (table.pick("f", M=8, X=2), table.pick("f", M=8, X=2.0)) == (WIDE, NARROW)
    for m in range(1, 5000):
        table.pick("f", M=m)
    assert table._cached.cache_info().currsize == 4096


def test_the_family_may_be_a_keyword_and_a_size_may_have_that_name(table):
    assert table.pick(family="f", M=8) == table.pick(M=8.0) == WIDE
    assert table.pick("f", family="b", M=8) == NARROW


@pytest.mark.parametrize(
    ("family", "sizes", "words"),
    [
        ("g", {"M": 1}, "no family `g`"),
        ("f", {}, "`M` is missing"),
        ("f", {"M": 1, "N": 1}, "`N` is not a size"),
        *(("f", {"M": bad}, "must be an integer") for bad in ("8", 1.5, 2**63, None, [8], float("nan"))),
        ("f", {"M": -1}, "no configuration of `f` is valid for M=-1"),
    ],
)
def test_a_wrong_pick_says_what_is_wrong(table, family, sizes, words):
    with pytest.raises(tunefleet.DispatchError, match=re.escape(words)):
        table.pick(family, **sizes)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_loads_in_any_encoding_and_can_go_to_another_process(tmp_path, encoding):
    (tmp_path / "d.json").write_text(json.dumps(DOCUMENT), encoding=encoding)
    assert pickle.loads(pickle.dumps(tunefleet.Dispatch.load(tmp_path / "d.json"))).pick("f", M=8) == WIDE


def test_a_client_fetches_the_dispatch_file(client, tmp_path):
    task = {
        "name": "f",
        "backend": "command",
        "command": ["echo", "{B}"],
        "shapes": [{"M": 2}, {"M": 3}],
        "parameters": {"B": [2, 3, 6]},
        "constraints": ["B % M == 0"],
    }
    client.submit({"name": "fetched", "task": [task]})
    client.wait("fetched")
    fetched = client.dispatch("fetched", tmp_path / "d.json", max_configs=2, measure=True)
    for table in (fetched, tunefleet.Dispatch.load(tmp_path / "d.json")):
        assert [table.pick("f", M=m) for m in (2, 3)] == [{"B": 2}, {"B": 3}]
    with pytest.raises(tunefleet.Refused, match="no family `g`"):
        client.dispatch("fetched", family="g")
