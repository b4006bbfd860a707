"""`python -m tunefleet.triton`: the three calls, around a script that is not changed."""

import argparse
import json
import logging
import os
import re
import runpy
import sys
from collections.abc import Sequence

from ..errors import Refused, TunefleetError
from . import apply, record, tune
from .recorder import MAX_TENSOR_BYTES, MAX_TOTAL_BYTES

_FAILED, _BAD_INPUT, _INTERRUPTED = 1, 2, 130
_KEYWORD = re.compile(r"budget\[['\"](\w+)['\"]]|(?<=`)(server|device|compile_jobs)=?(?=`)")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.action != "tune" and not options.module and not os.path.exists(options.script):
        parser.error(f"{options.script} does not exist; name a Python script, or a module after -m")
    logger, handler = logging.getLogger("tunefleet"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("warning: %(message)s"))
    logger.addHandler(handler)
    logger.propagate = False
    return {"record": _record, "tune": _tune, "apply": _apply}[options.action](options)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tunefleet-triton", description="Tunes a script's Triton kernels as they are."
    )
    actions = parser.add_subparsers(dest="action", required=True)
    recording = actions.add_parser("record", help="run a script, and save its launches")
    recording.add_argument("-o", "--output", default="calls.zip", help="default: %(default)s")
    recording.add_argument(
        "--max-tensor-mib",
        type=float,
        default=MAX_TENSOR_BYTES >> 20,
        help="the largest tensor kept; default: %(default)s",
    )
    recording.add_argument(
        "--max-total-mib", type=float, default=MAX_TOTAL_BYTES >> 20, help="floats kept in all; default: %(default)s"
    )
    tuning = actions.add_parser("tune", help="tune saved launches, and write WORK_DIR/dispatch.json")
    tuning.add_argument("calls", nargs="?", default="calls.zip", help="default: %(default)s")
    tuning.add_argument("--work-dir", default="tuning", help="default: %(default)s")
    tuning.add_argument("--trials", type=int)
    tuning.add_argument("--gpu-time", help="such as 10m")
    tuning.add_argument("--wall-time", help="such as 1h")
    tuning.add_argument(
        "--own", action="store_const", const="own", dest="space", help="only the kernels' own configurations"
    )
    tuning.add_argument("--l2", choices=["warm", "cold"], default="warm", help="the cache before each timed launch")
    tuning.add_argument("--compile-jobs", type=int, help="compilers at once; default: one for each core")
    tuning.add_argument("--server", help="a fleet's URL")
    tuning.add_argument("--device", help="the fleet's device class to tune on")
    tuning.add_argument("--json", action="store_true", help="print the status")
    applying = actions.add_parser("apply", help="run a script with tuned configurations")
    applying.add_argument("dispatch", help="such as tuning/dispatch.json")
    for action in (recording, applying):
        action.add_argument("-m", action="store_true", dest="module", help="SCRIPT is a module, as for `python -m`")
        action.add_argument("script", metavar="SCRIPT")
        action.add_argument("arguments", nargs=argparse.REMAINDER, metavar="...", help="the script's own")
    return parser


def _record(options: argparse.Namespace) -> int:
    """What was recorded is saved however the script ends, so that Ctrl-C can end a server or a long training run."""
    output = os.path.abspath(options.output)
    if os.path.isdir(output):
        return _fail(f"{options.output} is a folder; name a file, such as calls.zip", _BAD_INPUT)
    limits = {"max_tensor_bytes": options.max_tensor_mib, "max_total_bytes": options.max_total_mib}
    calls = None
    try:
        with record(**{name: int(mib * (1 << 20)) for name, mib in limits.items()}) as calls:
            _run_script(options)
    except SystemExit as ending:
        if ending.code:
            raise
    except KeyboardInterrupt:
        return _INTERRUPTED
    finally:
        if calls:
            calls.save(output)
            print(f"{calls}\nSaved in {options.output}", file=sys.stderr)
    unseen = "launches under `torch.compile` or in a child process are not seen"
    return 0 if calls else _fail(f"the script made no Triton launch that can be tuned; {unseen}", _FAILED)


def _tune(options: argparse.Namespace) -> int:
    keywords = {name: value for name, value in vars(options).items() if name not in ("action", "calls", "json")}
    if not os.path.isfile(options.calls):
        return _fail(f"there is no recording {options.calls}; make one with `tunefleet-triton record`", _BAD_INPUT)
    try:
        result = tune(options.calls, **keywords)
    except (Refused, OSError, ValueError) as error:
        return _fail(_with_flags(error), _BAD_INPUT)
    except TunefleetError as error:
        return _fail(_with_flags(error), _FAILED)
    except KeyboardInterrupt:
        return _INTERRUPTED
    print(json.dumps(result.status) if options.json else f"Wrote {result.dispatch}")
    return 0


def _with_flags(error: Exception) -> str:
    return _KEYWORD.sub(lambda found: f"--{found[1] or found[2]}".replace("_", "-"), str(error))


def _apply(options: argparse.Namespace) -> int:
    try:
        apply(options.dispatch)
    except (TunefleetError, OSError) as error:
        return _fail(error, _BAD_INPUT)
    _run_script(options)
    return 0


def _run_script(options: argparse.Namespace) -> None:
    sys.argv = [options.script, *options.arguments]
    if options.module:
        sys.path.insert(0, os.getcwd())
        runpy.run_module(options.script, run_name="__main__", alter_sys=True)
    else:
        # With its whole path, its source can still be read after it has changed folders.
        script = os.path.abspath(options.script)
        sys.path.insert(0, os.path.dirname(script))
        runpy.run_path(script, run_name="__main__")


def _fail(error: object, code: int) -> int:
    print(f"error: {error}", file=sys.stderr)
    return code


if __name__ == "__main__":
    sys.exit(main())
