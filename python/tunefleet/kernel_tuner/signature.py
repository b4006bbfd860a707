"""Reads a function's definition from source text: what it returns, and which pointers it only reads.

This is no parser. A pointer counts as written unless every use is plainly a read, and if one that is taken for an
input is written after all, the measurer's check of the inputs says so.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

_COMMENT_OR_TEXT = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:[^"\\\n]|\\.)*"', re.DOTALL)
_DIRECTIVE = re.compile(r"^[ \t]*#(?:.*\\\n)*.*", re.MULTILINE)
_ASSIGNMENT = re.compile(r"[\s)]*(?:(?:[-+*/%&|^]|<<|>>)?=(?!=)|\+\+|--)")
# How far before its name a definition may start. A generator's source holds thousands of definitions.
_HEAD_LENGTH = 1000
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


@dataclass(frozen=True)
class Signature:
    words_before: list[str]
    """The return type and the qualifiers."""
    declarations: list[str]
    names: list[str]
    inputs: set[int]
    """The positions of the parameters that are only read."""
    unread: set[int]
    """The positions of those whose elements are only assigned to."""


def find(source: str, kernel_name: str) -> Signature | None:
    """Where `#if` chooses among several definitions, an input is what all of them only read."""
    text = _COMMENT_OR_TEXT.sub(" ", source)
    macros = "\n;".join({line for line in _DIRECTIVE.findall(text) if "define" in line})
    text = _DIRECTIVE.sub(" ", text)
    name = kernel_name.partition("<")[0].rpartition("::")[2].strip()
    found = []
    for match in re.finditer(rf"\b{re.escape(name)}\s*\(", text):
        end = _end(text, match.end() - 1)
        if opening := re.compile(r"\s*(?:noexcept\s*)?\{").match(text, end):
            body = text[opening.end() : _end(text, opening.end() - 1)]
            declarations = _split(text[match.end() : end - 1])
            names = [(re.findall(r"\w+", part.partition("[")[0]) or [""])[-1] for part in declarations]
            inputs = {
                at
                for at, declaration in enumerate(declarations)
                if re.match(r"[^*\[]*\bconst\b.*[*\[]", declaration, re.DOTALL) or _only_reads(body + macros, names[at])
            }
            unread = {at for at, name in enumerate(names) if _only_assigns(body + macros, name)}
            before = re.split(r"[;{}]", text[max(0, match.start() - _HEAD_LENGTH) : match.start()])[-1]
            found.append(Signature(re.findall(r"\w+|\*", before), declarations, names, inputs, unread))
    if not found:
        return None
    inputs, unread = set.intersection(*(one.inputs for one in found)), set.intersection(*(one.unread for one in found))
    return replace(found[0], inputs=inputs, unread=unread)


def _end(text: str, start: int) -> int:
    """The place after the bracket that closes the one at `start`."""
    depth = 0
    for bracket in re.compile(f"[{re.escape(text[start] + _CLOSERS[text[start]])}]").finditer(text, start):
        depth += 1 if bracket[0] == text[start] else -1
        if depth == 0:
            return bracket.end()
    return len(text)


def _split(parameters: str) -> list[str]:
    parts, depth = [""], 0
    for character in parameters:
        depth += (character in "(<[") - (character in ")>]")
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return parts


def _uses(body: str, name: str) -> Iterator[re.Match[str]]:
    return re.finditer(rf"(?<![\w.]){re.escape(name)}\b\s*", body)


def _only_assigns(body: str, name: str) -> bool:
    return all(
        body.startswith("[", use.end()) and re.compile(r"\s*=(?!=)").match(body, _end(body, use.end()))
        for use in _uses(body, name)
    )


def _only_reads(body: str, name: str) -> bool:
    for use in _uses(body, name):
        end = use.end()
        if not body.startswith("[", end):
            return False
        while step := re.compile(r"\s*(?:(\[)|\.\s*\w+)").match(body, end):
            end = _end(body, step.start(1)) if step[1] else step.end()
        before = body[: use.start()].rstrip("( \t\n")
        if _ASSIGNMENT.match(body, end) or before.endswith(("&", "++", "--")) or re.search(r"&\s*\w+\s*=$", before):
            return False
    return True
