"""The program's side of a persistent command. It is sent to measurers, so it uses only the standard library."""

import ast
import functools
import importlib.metadata
import importlib.util
import json
import os
import platform
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Request = dict[str, Any]

# Set while a measurer runs the user's file.
MEASURING = "TUNEFLEET_MEASURING"
# Triton's, known by name so that it need not be imported.
_COMPILER_ERRORS = {"CompilationError", "OutOfResources", "PTXASError"}


class CompileError(Exception):
    """Raised by a timing function whose configuration cannot be built."""


class LaunchError(Exception):
    """Raised by a timing function whose configuration cannot be run. Its message is reported as it is."""


class WrongResult(Exception):
    """Raised by a timing function whose configuration gives a wrong answer. A failed `assert` counts the same."""


@dataclass(frozen=True)
class Stage:
    """What a timing function shares with its `compile` function."""

    cache: Path
    """A folder that all of the task's processes on one measurer read and write, several at a time."""
    target: Any
    """What the task's `compile_target` function gave beside the device, or None."""


_stage: Stage | None = None


def stage() -> Stage:
    """The shared cache and the target, for a task that has a `compile` function."""
    if _stage is None:
        raise RuntimeError("call `tunefleet.stage()` inside the functions of a task that has `compile`")
    return _stage


def enter_stage(cache: Path, target: object) -> None:
    """The target passes through JSON, so that it is the same value in every process."""
    global _stage
    try:
        _stage = Stage(cache, json.loads(json.dumps(target)))
    except TypeError as error:
        raise LaunchError(f"`compile_target` must give what JSON can hold: {error}") from None


def serve(
    prepare: Callable[[Request], object],
    measure: Callable[[Request], float],
    audit: Callable[[Request], list[str]] | None = None,
    *,
    start: Callable[[Request], object] | None = None,
    compile: Callable[[Request], bool | None] | None = None,
    any_sizes: bool = False,
    toolchain: Callable[[], str] | None = None,
) -> None:
    """Answers a measurer's requests until it closes standard input.

    `measure` gives milliseconds. `audit` checks a contender more deeply than `prepare` did, and gives warnings.
    With a compile stage, `start` gets each process's first request and may give the target, as any JSON value, and
    `compile` gives True if it found everything in the cache. `any_sizes` says that one process can serve every set
    of sizes. `toolchain` gives the versions to state, in place of those of the packages that the task's files import.
    """
    state_toolchain = toolchain or functools.partial(_toolchain, _imports_in(Path.cwd()))

    def answer(request: Request) -> dict[str, object]:
        if request["action"] == "start":
            target = start(request) if start else None
            return {} if target is None else {"target": target}
        if request["action"] == "compile":
            return {"cached": True} if compile is None or compile(request) is True else {}
        if request["action"] == "prepare":
            prepare(request)
            return {"can_audit": audit is not None}
        if request["action"] == "audit" and audit is not None:
            return {"warnings": audit(request)}
        return {"time_ms": _milliseconds(measure(request)), "toolchain": state_toolchain()}

    # Neither a `print` nor an `input` of the user's can then get among the requests and replies.
    requests, replies = os.fdopen(os.dup(0), encoding="utf-8"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    for line in requests:
        request = json.loads(line)
        reply = {"reply_to": request["id"]}
        if any_sizes and request["action"] == "prepare":
            reply["any_sizes"] = True
        try:
            text = json.dumps(reply | answer(request))
        except Exception as error:
            text = json.dumps(reply | {"outcome": _outcome(error, request["action"]), "error": _describe(error)})
        print(text, file=replies, flush=True)


def _imports_in(folder: Path) -> list[str]:
    """The packages that the task's own files import, other than the standard library and each other.

    They are read from the source, since `sys.modules` grows with whatever the earlier configurations happened to need.
    """
    # Every timing function ships these, whatever it uses.
    shipped = (folder / "tunefleet", folder / "tunefleet" / "triton")
    sources = [path for path in folder.rglob("*.py") if path.parent not in shipped]
    names: set[str] = set()
    for source in sources:
        try:
            nodes = list(ast.walk(ast.parse(source.read_bytes())))
        except (SyntaxError, ValueError):
            # Such a file is data, such as a template, and is never imported.
            continue
        names |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
        names |= {node.module or "" for node in nodes if isinstance(node, ast.ImportFrom) and node.level == 0}
    own = {path.stem for path in folder.iterdir()}
    return sorted({name.partition(".")[0] for name in names} - own - sys.stdlib_module_names)


def _toolchain(imports: list[str]) -> str:
    """Such as `Python 3.11.7, torch 2.9.0, triton 3.5.0`."""
    versions = {name: getattr(sys.modules.get(name), "__version__", None) or _installed(name) for name in imports}
    known = [f"{name} {version}" for name, version in versions.items() if version]
    return ", ".join([f"Python {platform.python_version()}", *known])


@functools.cache
def _installed(package: str) -> str:
    return " ".join(sorted({importlib.metadata.version(name) for name in _distributions().get(package, [])}))


@functools.cache
def _distributions() -> Mapping[str, list[str]]:
    return importlib.metadata.packages_distributions()


def _milliseconds(time_ms: Any) -> float:
    try:
        return float(time_ms)
    except (TypeError, ValueError):
        raise TypeError(f"a timing function must return one time in milliseconds, not {time_ms!r}") from None


def _outcome(error: Exception, action: str) -> str:
    if isinstance(error, LaunchError) or action == "start":
        return "launch_error"
    is_compilers = any(kind.__name__ in _COMPILER_ERRORS for kind in type(error).__mro__)
    if isinstance(error, CompileError) or is_compilers or action == "compile":
        return "compile_error"
    return "wrong_result" if isinstance(error, WrongResult | AssertionError) else "launch_error"


def _describe(error: Exception) -> str:
    if isinstance(error, CompileError | LaunchError | WrongResult) and str(error):
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}: {str(error) or place.line}"


def serve_function(path: str, name: str, compile_name: str = "", target_name: str = "") -> None:
    """Serves the timing function `name` of the file at `path`. The other names may be `MODULE:NAME`, or empty."""
    os.environ[MEASURING] = "1"
    module_name = Path(path).stem
    spec = importlib.util.spec_from_file_location(module_name, path)
    if spec is None or spec.loader is None:
        sys.exit(f"{path} is not a Python file")
    module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)

    def find(reference: str) -> Any:
        home, _, attribute = reference.rpartition(":")
        return getattr(importlib.import_module(home) if home else module, attribute) if reference else None

    function, compile_function, find_target = map(find, (name, compile_name, target_name))

    def call(request: Request) -> Any:
        return function(**request["sizes"], **request["config"])

    def start(request: Request) -> object:
        os.environ.setdefault("TRITON_CACHE_DIR", request["cache"])
        enter_stage(Path(request["cache"]), find_target() if find_target and request["stage"] == "measure" else None)
        return stage().target

    def compile(request: Request) -> Any:
        enter_stage(stage().cache, request.get("target"))
        return compile_function(**request["sizes"], **request["config"])

    serve(call, call, start=start, compile=compile if compile_function else None, any_sizes=True)
