#!/usr/bin/env python3
"""Fits the search's forecast, gain = a * acquisition^b * trials^c, to the gains that followed in replays.

The search's `quality` benchmark replays the spaces and writes the input; docs/search.md has both commands. Most gains
are 0 and have no logarithm, so this is a quasi-Poisson regression with a log link, which fits the mean gain.
Needs NumPy.
"""

import argparse
import csv
import re
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

CONSTANTS = Path(__file__).resolve().parents[1] / "scheduler/search/src/constants.rs"
MAX_ITERATIONS = 100


def constant(name: str) -> float:
    return float(re.findall(rf"const {name}: f64 = (.+);", CONSTANTS.read_text(encoding="utf-8"))[0])


def fit(inputs: Array, gains: Array) -> Array:
    """The coefficients for which exp(inputs @ coefficients) is the mean gain, by Newton's method."""
    coefficients = np.array([np.log(gains.mean()), 0.0, 0.0])
    for _ in range(MAX_ITERATIONS):
        means = np.exp(inputs @ coefficients)
        step = np.linalg.solve(inputs.T @ (means[:, None] * inputs), inputs.T @ (gains - means))
        # A full step can overshoot while the fit is far off.
        coefficients += step / max(1.0, float(np.abs(step).max()))
        if np.abs(step).max() < 1e-9:
            return coefficients
    sys.exit("the fit did not converge; replay more seeds or spaces")


def describe(coefficients: Array, inputs: Array, gains: Array) -> str:
    """The coefficients, the forecast total over the real one, and the share of the Poisson deviance explained."""

    def deviance(means: Array) -> float:
        return float(2 * np.sum(gains * np.log(np.where(gains > 0, gains / means, 1.0)) - gains + means))

    means = np.exp(inputs @ coefficients)
    explained = 1 - deviance(means) / deviance(np.full_like(gains, gains.mean()))
    return (
        f"a = {np.exp(coefficients[0]):.3f}, b = {coefficients[1]:.3f}, c = {coefficients[2]:.3f}; "
        f"forecasts {means.sum() / gains.sum():.2f}x the gain found; explains {explained:.1%} of the deviance"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("forecasts", type=Path, help="written by `quality --forecasts`, from this same source tree")
    with parser.parse_args().forecasts.open(encoding="utf-8", newline="") as file:
        # A forecast of 0 or at the cap does not tell its acquisition value.
        cap = constant("MAX_FORECAST")
        rows = [row for row in csv.DictReader(file) if 0 < float(row["forecast"]) < cap]
    trials, forecasts, gains = (np.array([float(row[key]) for row in rows]) for key in ("trials", "forecast", "gain"))
    if not gains.any():
        sys.exit("no forecast was followed by a gain; replay more trials")

    # Undoing the current formula gives back the acquisition values.
    a, b, c = (constant(f"FORECAST_{name}") for name in ("SCALE", "ACQUISITION_POWER", "TRIALS_POWER"))
    log_acquisitions = (np.log(forecasts / a) - c * np.log(trials)) / b
    inputs = np.column_stack([np.ones_like(trials), log_acquisitions, np.log(trials)])
    print(f"{len(rows)} forecasts on {len({row['space'] for row in rows})} spaces")
    print(f"in the code: {describe(np.array([np.log(a), b, c]), inputs, gains)}")
    print(f"fitted:      {describe(fit(inputs, gains), inputs, gains)}")


if __name__ == "__main__":
    main()
