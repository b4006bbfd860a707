"""One task's MetaSchedule search, driven from outside TVM's own loop."""

import json
from typing import Any

from tvm.s_tir import meta_schedule as ms
from tvm.target import Target

from ..views import Trial
from . import targets
from .database import Records
from .workloads import Workload

# Evolutionary search may return no new schedule, yet find one on another try. It is finished after this many tries.
_MAX_EMPTY_TRIES = 4
_UNLIMITED_TRIALS = 1 << 30


class Searcher:
    """One task's search. It never proposes a schedule twice, nor one whose result it has learned."""

    def __init__(
        self,
        workload: Workload,
        target: Target,
        records: Records,
        *,
        cost_model: Any,
        strategy: Any,
        round_size: int,
        seed: int,
        threads: int,
    ) -> None:
        self._workload, self._target, self._records, self._cost_model = workload, target, records, cost_model
        self._known: set[str] = set()
        self._spare: list[tuple[str, Any]] = []
        self._database = ms.database.MemoryDatabase()
        self._database.commit_workload(workload.module)
        search_target, space = targets.search_space(target)
        self._context = ms.TuneContext(
            workload.module,
            target=search_target,
            space_generator=space,
            search_strategy=strategy,
            task_name=workload.name,
            rand_state=seed,
            num_threads=threads,
        ).clone()
        self._context.pre_tuning(_UNLIMITED_TRIALS, round_size, database=self._database, cost_model=cost_model)

    def learn(self, trials: list[Trial]) -> None:
        """Tells the search and the cost model of results, which may be those of an earlier process."""
        if not trials:
            return
        candidates, results = [], []
        for trial in trials:
            self._known.add(str(trial["config"]["schedule"]))
            record = self._records.load(trial, trial["time_ms"], self._workload, self._database)
            if trial["time_ms"] is not None:
                self._database.commit_tuning_record(record)
            candidates.append(record.as_measure_candidate())
            seconds = None if trial["time_ms"] is None else [trial["time_ms"] / 1e3]
            results.append(ms.runner.RunnerResult(seconds, trial.get("error")))
        self._cost_model.update(self._context, candidates, results)

    def ask(self, count: int) -> list[tuple[str, Any]]:
        """Up to `count` new schedules with their keys. None at all means that the search is finished."""
        for _ in range(_MAX_EMPTY_TRIES):
            if self._spare:
                break
            for candidate in self._context.generate_measure_candidates() or []:
                key = ms.utils.shash2hex(candidate.sch.mod)
                if key not in self._known:
                    self._known.add(key)
                    self._spare.append((key, candidate))
        taken, self._spare = self._spare[:count], self._spare[count:]
        return taken

    def record(self, candidate: Any) -> bytes:
        """What `Records.load` turns back into a tuning record."""
        workload = self._database.commit_workload(self._workload.module)
        record = ms.database.TuningRecord(candidate.sch.trace, workload, None, self._target, candidate.args_info)
        return json.dumps(record.as_json()).encode()
