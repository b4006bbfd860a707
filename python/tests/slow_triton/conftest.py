"""These tests run under Triton's interpreter, with no driver. Those that compile do so in a child process."""

import os

os.environ["TRITON_INTERPRET"] = "1"

import pytest  # noqa: E402
import torch  # noqa: E402
import tunefleet.triton  # noqa: E402, F401
from triton.runtime.autotuner import Autotuner  # noqa: E402


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def benchmarks(monkeypatch):
    """The configurations that Triton's autotuner has benchmarked."""
    seen, bench = [], Autotuner._bench

    def noting(self, *args, config, **kwargs):
        seen.append(config)
        return bench(self, *args, config=config, **kwargs)

    monkeypatch.setattr(Autotuner, "_bench", noting)
    return seen
