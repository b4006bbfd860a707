#!/usr/bin/env python3
"""Times `tunefleet.Dispatch` on a made-up family: 12 configurations, a rule of 64 leaves and 1,000 exact shapes."""

import json
import random
import sys
import timeit
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "python"))

import tunefleet

CONFIGS = 12
REPEATS = 7


def rule(depth: int, rng: random.Random) -> object:
    if depth == 0:
        return rng.sample(range(CONFIGS), CONFIGS)
    test = rng.choice([f"M * N <= {2 ** rng.randrange(18, 24)}", f"M <= {rng.randrange(1, 4)} * N", "K % 2 == 0"])
    return {"if": test, "then": rule(depth - 1, rng), "else": rule(depth - 1, rng)}


def shapes(count: int, rng: random.Random) -> list[dict[str, int]]:
    return [{name: rng.randrange(1, 4096) for name in "MNK"} for _ in range(count)]


def dispatch_file(rng: random.Random) -> str:
    names = ["BLOCK_M", "BLOCK_N", "BLOCK_K", "GROUP_M", "num_warps", "num_stages"]
    configs = [
        {"values": dict.fromkeys(names, place), "requires": [f"K % {1 + place % 4} == 0"]} for place in range(CONFIGS)
    ]
    family = {
        "sizes": dict.fromkeys("KMN", "integer"),
        "fixed_sizes": {},
        "derived_sizes": [],
        "configs": configs,
        "default": 0,
        "rule": rule(6, rng),
        "exact": [{"sizes": sizes, "config": rng.randrange(CONFIGS)} for sizes in shapes(1000, rng)],
    }
    heading = {"format": "tunefleet-dispatch", "version": 1, "campaign": "bench", "device": "any"}
    return json.dumps({**heading, "families": {"gemm": family}})


def microseconds_a_pick(table: tunefleet.Dispatch, asked: list[dict[str, int]]) -> float:
    seconds = timeit.repeat(lambda: [table.pick("gemm", **sizes) for sizes in asked], number=1, repeat=REPEATS)
    return 1e6 * min(seconds) / len(asked)


def main() -> None:
    rng = random.Random(1)
    text = dispatch_file(rng)
    load_ms = 1e3 * min(timeit.repeat(lambda: tunefleet.Dispatch(text), number=1, repeat=REPEATS))
    table = tunefleet.Dispatch(text)
    cached = microseconds_a_pick(table, shapes(1000, rng))
    # More shapes than the cache holds, so that each has left it before its next turn.
    uncached = microseconds_a_pick(table, shapes(10_000, rng))
    print(f"load {load_ms:.1f} ms; a pick {cached:.1f} µs once cached, and {uncached:.1f} µs before")


if __name__ == "__main__":
    main()
