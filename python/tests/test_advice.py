import re
from pathlib import Path

import pytest
import tunefleet
from tunefleet import advice

ROOT = Path(tunefleet.__file__).parents[2]
# Where the texts that reach Python come from.
SOURCES = [
    "common/src/campaign",
    "common/src/spec",
    "measurer/src/backend/command",
    "measurer/src/device",
    "scheduler/core/src",
    "scheduler/src/export/dispatch",
    "scheduler/src/journal",
    "scheduler/src/embedded.rs",
    *(f"scheduler/src/cli/{name}.rs" for name in ("dispatch", "measure", "progress", "tables")),
]
# Their texts need a state folder that no server has open, a format that Python does not ask for, or a `c` task.
UNREACHABLE = ("`tunefleet tune`", "a vLLM file", "--include-path")
COMMAND_LINE = re.compile(
    r"\S.*(?<![\w-])--[a-z]|--\w+ \w|`tunefleet |`(export|explain|revive|resume|submit|tune|status)\b"
)


def texts():
    """The string literals of the program's source, outside its comments, attributes and tests."""
    for source in SOURCES:
        for path in [ROOT / source] if source.endswith(".rs") else (ROOT / source).rglob("*.rs"):
            if "tests" not in str(path.relative_to(ROOT)):
                code = path.read_text().partition("#[cfg(test)]\nmod tests {")[0]
                for found in re.finditer(r"""//.*|'\\?.'|r#"(.*?)"#|"((?:[^"\\]|\\[\s\S])*)\"""", code):
                    yield re.sub(r"\\\n\s*", "", found[1] or found[2] or "")


def test_no_message_that_reaches_python_advises_the_command_line():
    reworded = [advice.reword(text) for text in texts() if not any(part in text for part in UNREACHABLE)]
    assert len(reworded) > 500
    assert [text for text in reworded if COMMAND_LINE.search(text)] == []


def test_each_phrase_is_still_the_programs_and_is_reworded_once():
    source = "\n".join(texts())
    phrases = [*advice.PHRASES, *advice.DICTIONARY_PHRASES, advice.WAITS_FOR_CLIENT, advice.IS_DAMAGED]
    assert [phrase for phrase in phrases if phrase not in source] == []
    assert all(advice.reword(new) == new for new in advice.PHRASES.values())


def campaign(name="advised", settings=None, **keys):
    task = {"name": "a", "backend": "command", "command": ["echo", "{X}"], "parameters": {"X": [1, 2]}}
    return {"name": name, **(settings or {}), "task": [task, {**task, "name": "b", "sizes": {"N": 1}, **keys}]}


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (campaign(wieght=2), "task `b`: unknown key `wieght` in a `command` task; did you mean `weight`?"),
        (
            campaign(constraints=["X in [1, 2]", "'é,{' != ''", "Y > 2"]),
            "task `b`, `constraints[2]`: unknown name `Y`; the choices are `X`, `N`",
        ),
        (campaign(parameters={"X": [1, 2], "Y": []}), "task `b`, `parameters['Y']`: parameter `Y` has no values"),
        (campaign(shapes=[{}]), 'task `b`, `shapes[0]`: this shape has no size; write one such as `{"M": 64}`'),
        (
            campaign(command=None),
            'task `b`: `command` is missing in a `command` task; add one such as `command=["python3", "bench.py"]`',
        ),
        (
            campaign(files=["b.py"]),
            "task `b`, `files[0]`: cannot read `b.py`: No such file or directory (os error 2); "
            "paths are names in `files`",
        ),
        (
            campaign(settings={"trials": 5}),
            "unknown key `trials` among the campaign's settings; `trials` belongs in `budget`",
        ),
        ({"task": [], "name": "none"}, "the campaign has no tasks; give at least one"),
    ],
)
def test_a_refusal_of_a_dictionary_names_its_task_and_key(client, given, said):
    with pytest.raises(tunefleet.Refused) as refusal:
        client.submit(given)
    assert str(refusal.value) == said


def test_a_warning_about_a_dictionary_does_too(client, caplog):
    client.submit(campaign("warned", shapes=[{"M": "a"}, {"M": "A"}], search="client"))
    assert caplog.messages[0].startswith("task `b`, `shapes`: `M` is both `a` and `A`")


def test_a_refusal_of_a_file_keeps_its_line(client, tmp_path):
    (tmp_path / "own.toml").write_text("nmae = 'x'")
    with pytest.raises(tunefleet.Refused, match=r"own\.toml:1:1"):
        client.submit(tmp_path / "own.toml")


def test_explanations_and_bad_keywords_speak_of_python(client):
    client.submit(campaign("explained", search="client", shapes=[{"M": 1}]))
    client.retire("explained", "b")
    client.pause("explained")
    explanation = client.explain("explained")
    assert "`Client.resume`" in explanation["why"] and "`Client.revive`" in explanation["tasks"][1]["why"]
    with pytest.raises(tunefleet.Refused, match=r"^`max_configs` cannot be 0: 0 is not in 1\.\.=256$"):
        client.dispatch("explained", max_configs=0)
    with pytest.raises(tunefleet.TunefleetError, match="`compile_jobs` cannot be 0"), tunefleet.connect(compile_jobs=0):
        pass


def test_a_kernels_text_cannot_steer_the_terminal_through_a_message():
    assert advice.reword("\x1b[31mred\x1b[0m\x9b\u202e\r\n\té") == "red\n\té"
