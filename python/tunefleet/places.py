"""Restates a problem in a campaign file that `campaign.write` made, by the dictionary's keys rather than by lines."""

import json
import re
from pathlib import Path

from .advice import reword_for_dictionary

_TEXT = r'"(?:[^"\\]|\\.)*"'
_TOKEN = re.compile(rf"{_TEXT}|[\[\]{{}},]")
_TASK = "[[task]]"


def restate(message: str, path: Path) -> str:
    """Takes a refusal, which shows a piece of the file, or a warning, which starts with `PATH:LINE: `."""
    lines, file = path.read_text(encoding="utf-8").split("\n"), re.escape(str(path))
    places: list[str] = []
    if warning := re.match(rf"{file}:(\d+): ", message):
        places, message = _places(lines, int(warning[1]), 0), message[warning.end() :]
    elif refusal := re.search(rf"\n *--> {file}:(\d+):(\d+)\n", message):
        places = _places(lines, int(refusal[1]), int(refusal[2]) - 1)
        message = "; ".join([message[: refusal.start()], *re.findall(r"(?m)^ *= (?:note|help): (.*)", message)])
    message = re.sub(r"the task on line \d+", "another task", message)
    message = re.sub(rf"{file}:? ?", "", message)
    place = ", ".join(part for part in places if part not in message)
    return f"{place}: {reword_for_dictionary(message)}" if place else reword_for_dictionary(message)


def _places(lines: list[str], line: int, column: int) -> list[str]:
    """Such as task `add`, then `parameters['BLOCK']`. Each key has one line, under its task's heading if it has one."""
    # A problem with the campaign as a whole points at the file's start.
    if (line, column) == (1, 0) and lines[0].startswith('"name"') or not 0 < line <= len(lines):
        return []
    headings = [at for at in range(line) if lines[at] == _TASK]
    parts = [_task(lines[headings[-1] + 1 :], len(headings))] if headings else []
    if key := re.match(_TEXT, lines[line - 1]):
        parts.append(f"`{json.loads(key[0])}{_subscript(lines[line - 1], column)}`")
    return parts


def _task(lines: list[str], number: int) -> str:
    for line in lines[: lines.index(_TASK)] if _TASK in lines else lines:
        if name := re.fullmatch(rf'"name" = ({_TEXT})', line):
            return f"task `{json.loads(name[1])}`"
    return f"task {number}"


def _subscript(line: str, column: int) -> str:
    """The item of the line's list or dictionary that holds the column, such as `[2]` or `['BLOCK']`."""
    depth, index, start, bracket = 0, 0, 0, ""
    for token in _TOKEN.finditer(line):
        if token.start() >= column:
            break
        depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
        if depth == 1 and token[0] in ("[", "{", ","):
            index, start, bracket = index + (token[0] == ","), token.end(), bracket or token[0]
    key = re.match(rf" ({_TEXT}) = ", line[start:])
    return f"[{index}]" if bracket == "[" else f"[{json.loads(key[1])!r}]" if bracket and key else ""
