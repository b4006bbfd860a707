"""Answers a campaign's grants with built candidates."""

import json
from collections.abc import Callable, Mapping

from tvm.target import Target

from ..search import Candidate, Grant, Search
from ..transport import log
from . import targets
from .builders import Builders
from .runner import ARGUMENTS, CANDIDATE, ERROR, RECORD, REFERENCE
from .searcher import Searcher
from .workloads import Workload

# What TVM raises for a kernel that its rules cannot handle.
_TVM_ERRORS = (RuntimeError, ValueError, TypeError, IndexError)


class Session:
    def __init__(
        self,
        search: Search,
        workloads: Mapping[str, Workload],
        target: Target,
        builders: Builders,
        open_searcher: Callable[[Workload], Searcher],
    ) -> None:
        self._search, self._workloads, self._target = search, workloads, target
        self._builders, self._open_searcher = builders, open_searcher
        self._searchers: dict[str, Searcher] = {}
        self._shared_files: dict[str, dict[str, bytes]] = {}
        self._awaited_results: dict[str, int] = {}

    def run(self, give_up: Callable[[str, str], None]) -> None:
        """Returns when the campaign ends. `give_up` gets each task whose search fails, and the cause."""
        for grant in self._search:
            try:
                candidates = self._answer(grant)
            except _TVM_ERRORS as error:
                give_up(grant.task, (str(error).strip().splitlines() or [repr(error)])[-1])
                continue
            self._search.propose(grant.task, candidates, finished=not candidates)
            self._awaited_results[grant.task] = self._awaited_results.get(grant.task, 0) + len(candidates)

    def _answer(self, grant: Grant) -> list[Candidate]:
        workload = self._workloads[grant.task]
        if grant.task not in self._searchers:
            self._shared_files[grant.task] = self._reference(workload)
            self._searchers[grant.task] = self._open_searcher(workload)
        # The cost model is shared, so other tasks' results help this one.
        for task, searcher in self._searchers.items():
            if task == grant.task or self._awaited_results.get(task, 0) > 0:
                trials = grant.results if task == grant.task else self._search.results(task)
                self._awaited_results[task] = max(0, self._awaited_results.get(task, 0) - len(trials))
                searcher.learn(trials)
                if trials and (best_ms := trials[-1]["best_ms"]) is not None:
                    log.info("%s: %.4g ms after %d trials", task, best_ms, trials[-1]["index"] + 1)
        searcher = self._searchers[grant.task]
        schedules = searcher.ask(grant.count)
        built = self._builders.build([candidate.sch.mod for _, candidate in schedules], self._target, CANDIDATE)
        return [
            Candidate(
                {"schedule": key}, {**self._shared_files[grant.task], **files, RECORD: searcher.record(candidate)}
            )
            for (key, candidate), files in zip(schedules, built, strict=True)
        ]

    def _reference(self, workload: Workload) -> dict[str, bytes]:
        (files,) = self._builders.build([workload.module], targets.host(self._target), REFERENCE)
        if ERROR in files:
            reason = " ".join(files[ERROR].decode().split())
            raise ValueError(f"its outputs cannot be checked, since it does not build for the CPU: {reason}")
        return {**files, ARGUMENTS: json.dumps(workload.arguments).encode()}
