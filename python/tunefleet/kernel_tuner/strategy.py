"""`strategy` and `strategy_options` as a campaign's search, budget and stop rule."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import Refused
from ..transport import log
from .call import unsupported
from .tasks import Task

_SAME = {"brute_force": "exhaustive", "random_sample": "random", "auto": "auto"}
_REPLACED = {
    *("adaptive_tabu_greywolf", "basinhopping", "bayes_opt", "diff_evo", "dual_annealing", "firefly_algorithm"),
    *("genetic_algorithm", "greedy_ils", "greedy_mls", "hybrid_vndx", "minimize", "mls", "ordered_greedy_mls"),
    *("pso", "pyatf_strategies", "simulated_annealing", "skopt"),
}
_DEFAULT_FRACTION = 0.1


def settings(strategy: Any, given: Mapping[str, Any] | None, tasks: Sequence[Task]) -> dict[str, Any]:
    options = dict(given or {})
    trials, seconds = options.pop("max_fevals", None), options.pop("time_limit", None)
    for key, limit in (("max_fevals", trials), ("time_limit", seconds)):
        if limit is not None and not (isinstance(limit, numbers.Real) and float(limit) > 0):
            raise Refused(f"`strategy_options[{key!r}]` must be a number above 0, and is {limit!r}")
    has_budget = trials is not None or seconds is not None
    if strategy is not None and not (isinstance(strategy, str) and strategy in {*_SAME, *_REPLACED}):
        why = f"use one of {', '.join(map(repr, _SAME))}, or `tunefleet.Search` for a search of your own"
        raise unsupported(f"strategy={strategy!r}", why)
    search = _SAME.get(strategy or "auto", "auto") if strategy or has_budget else "exhaustive"
    fraction = options.pop("fraction", _DEFAULT_FRACTION) if search == "random" else None
    if options:
        raise unsupported(f"strategy_options[{min(options)!r}]", "only `max_fevals` and `time_limit` apply here")
    if strategy in _REPLACED:
        log.warning("tunefleet's own search runs in place of %r; strategy='auto' asks for it by name", strategy)
    if fraction is not None and trials is None:
        if not 0 < fraction <= 1:
            raise Refused(f"`strategy_options['fraction']` must be above 0 and at most 1, and is {fraction!r}")
        trials = sum(math.ceil(fraction * len(task.space.configs("fraction"))) for task in tasks)
    # Only a search that was asked for as ours, or that has nothing else to end it, stops once it gains no more.
    patience = "auto" if strategy == "auto" or (search == "auto" and not has_budget) else "off"
    return {
        # Another campaign's result may rest on fewer samples than `iterations` asks for.
        "policy": {"search": search, "reuse": False if any(task.min_samples for task in tasks) else None},
        "budget": {"trials": trials, "wall_time": None if seconds is None else f"{seconds:f}s"},
        "stop": {"task_patience": patience, "campaign_patience": patience},
    }
