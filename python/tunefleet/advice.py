"""Rewords the program's messages, which advise flags, commands and campaign files, for those who call Python.

Only whole phrases of the program's are replaced, since a message may also quote a user's own text. A test holds the
phrases to the program's source.
"""

import re
from collections.abc import Mapping
from typing import Any

PHRASES = {
    # Obstacles, and an embedded server that cannot start.
    "start one with `--allow command`": "ask the fleet's operator for one that runs commands, or give no `server`",
    "install it, or list it in `files`. A command has no shell": "install it, or name another as `python` or `command`",
    "name another folder with --state": "name another folder as `state` or `work_dir`",
    "run the same command again": "make the same call again",
    "the same command resumes": "the same call resumes",
    "submit with --replace": "pass `replace=True`",
    "`tunefleet repair`": "`Client.repair`",
    "`tunefleet delete`": "`Client.delete`",
    # Summaries, explanations and warnings.
    "Raise it in the file, and run that again, to go on": "Raise it, and tune again, to go on",
    "raise its budget or patience in the file, or revive a task": "raise its budget or patience, or revive a task",
    "Widen the `parameters` of an exhausted one": "Widen the space of an exhausted one",
    "`reuse = false`": '`policy={"reuse": False}`',
    "`tunefleet status --family NAME` lists its shapes": 'the status lists its shapes under "tasks"',
    "`status` lists them under the first family": "the status lists them under the first family",
    "`tunefleet explain`": "`Client.explain`",
    "`explain`": "`Client.explain`",
    "`revive`": "`Client.revive`",
    "`tunefleet resume`": "`Client.resume`",
    "`resume`": "`Client.resume`",
    "`tune` or `submit` runs them": "tuning again runs them",
    "Raise `task_patience`": "In `stop`, raise `task_patience`",
    "Raise `campaign_patience`": "In `stop`, raise `campaign_patience`",
    "Lower `min_gain`, set `task_patience`": "In `stop`, lower `min_gain` or set `task_patience`",
    # Dispatch files.
    "`export --measure`": "`Client.dispatch(..., measure=True)`",
    "Only the formats `dispatch`, `c` and `vllm` use it": "Only dispatch files use it",
    ", or export with --measure": ", or call `Client.dispatch` with `measure=True`",
    "--measure needs a winner": "`measure=True` needs a winner",
    "--measure measures those": "`measure=True` measures those",
    "export each with --device": "ask for each with `device`",
}

# For a campaign that was given as a dictionary.
DICTIONARY_PHRASES = {
    "at the top of the file": "among the campaign's settings",
    "in `[budget]`": "in `budget`",
    "in `[stop]`": "in `stop`",
    "in `[policy]`": "in `policy`",
    "in `[models.NAME]`": "in an entry of `models`",
    "in a `[[task]]`": "in a task",
    "add a `[[task]]` table": "give at least one",
    "write `[[task]]`, with two brackets, above each task": "give a list of dictionaries",
    "a table of `NAME = ...`": "a dictionary",
    "add a line such as": "add one such as",
}

# An obstacle that is no news to the client itself.
WAITS_FOR_CLIENT = "it waits for candidates from its client"
# Marks an error of the program's that no retry will mend.
IS_DAMAGED = "is damaged and set aside"

_TEXT_KEYS = ("why", "obstacles", "warnings", "error")
_SNIPPET = re.compile(r"`(?:([a-z_]+) = )?(true|false|[\d\"\[{][^`]*)`")
_SNIPPET_WORD = re.compile(r'"[^"]*"|(\w+) = |\b(true|false)\b|\{ | \}')
_BAD_FLAG = re.compile(r"invalid value '(.*)' for '--([a-z-]+) <\w+>'(.*?)\s*For more information.*", re.DOTALL)
# A terminal's escape sequences, and any other character that could steer it or reorder a line.
_UNPRINTABLE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def reword(text: str) -> str:
    text = _UNPRINTABLE.sub("", text)
    text = _BAD_FLAG.sub(lambda bad: f"`{bad[2].replace('-', '_')}` cannot be {bad[1]}{bad[3]}", text)
    return _replace(text.removeprefix("error: "), PHRASES)


def reword_view(view: Any) -> Any:
    """Rewords the texts of a status or an explanation, and of its tasks, in place."""
    for part in [view, *view.get("tasks", [])]:
        for key in _TEXT_KEYS:
            if texts := part.get(key):
                part[key] = reword(texts) if isinstance(texts, str) else [reword(text) for text in texts]
    return view


def reword_for_dictionary(text: str) -> str:
    """Rewords a problem with a campaign that was given as a dictionary. Its examples become Python's."""
    if "unknown key `compile_stage`" in text:
        return "the `tunefleet` program is older than this package, and has no compile stage; upgrade the program"
    text = re.sub(r"paths are relative to the campaign file's folder, .*", "paths are names in `files`", text)
    return _SNIPPET.sub(_as_python, _replace(text, DICTIONARY_PHRASES))


def _replace(text: str, phrases: Mapping[str, str]) -> str:
    for phrase, replacement in phrases.items():
        text = text.replace(phrase, replacement)
    return text


def _as_python(snippet: "re.Match[str]") -> str:
    """`weight = { MODEL = 1 }` becomes `weight={"MODEL": 1}`."""

    def word(found: "re.Match[str]") -> str:
        return f'"{found[1]}": ' if found[1] else found[2].title() if found[2] else found[0].strip()

    key, value = snippet.groups()
    if not key and not value.startswith("{ "):
        return snippet[0]
    return f"`{key + '=' if key else ''}{_SNIPPET_WORD.sub(word, value)}`"
