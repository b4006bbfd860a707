"""The search space. A Python function cannot travel with a campaign, so it is called here for every configuration."""

import inspect
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from types import CodeType
from typing import Any

import numpy as np

from ..errors import Refused
from ..transport import log
from ..views import Config
from .call import Call, unsupported

_MAX_THREADS = 1024
# A campaign's limit on `configs`, and as many combinations as Python walks in about a minute.
_MAX_LISTED = 65_536
_MAX_WALKED = 20_000_000
_FUNCTIONS = {"math": math, **{name: getattr(math, name) for name in ("ceil", "floor", "gcd", "log2", "prod", "sqrt")}}


def plain(value: Any) -> Any:
    """A value as it comes back from a campaign, but with tuples for lists."""
    if isinstance(value, list | tuple | np.ndarray):
        return tuple(map(plain, value))
    return value.item() if isinstance(value, np.generic) else value


def evaluate(formula: Any, config: Config) -> Any:
    """The caller's function of a configuration, expression of its parameters, or constant."""
    if isinstance(formula, str):
        return eval(_compiled(formula), {**_FUNCTIONS, **config})
    return formula(dict(config)) if callable(formula) else formula


@cache
def _compiled(expression: str) -> CodeType:
    return compile(expression.strip(), expression, "eval")


class Space:
    def __init__(self, call: Call) -> None:
        self.values: dict[str, list[Any]] = {}
        for name, values in call.tune_params.items():
            if isinstance(values, str) or not np.iterable(values):
                raise Refused(f"`tune_params[{name!r}]` must be a list of values, and is {values!r}")
            self.values[name] = list(dict.fromkeys(map(plain, values)))
        self.block_names = self._block_names(call)
        given = call.restrictions if call.restrictions is not None else []
        restrictions = list(given) if isinstance(given, list | tuple) else [given]
        self._expressions = [one for one in restrictions if isinstance(one, str)]
        self._functions = [self._of_config(one) for one in restrictions if not isinstance(one, str)]
        if sides := [name for name in self.block_names if name in self.values]:
            self._expressions.append(f"{' * '.join(sides)} <= {_MAX_THREADS}")
        self._columns: dict[str, list[Any]] = {}
        self._listed_for = "restrictions" if self._functions else ""

    def _block_names(self, call: Call) -> list[str]:
        usual = ["block_size_x", "block_size_y", "block_size_z"]
        given = list(call.block_size_names or [])
        if isinstance(call.block_size_names, str) or len(given) > 3:
            raise Refused("`block_size_names` must be a list of up to three names")
        for name in given:
            if name not in self.values:
                log.warning("`block_size_names` has %r, which is not in `tune_params`; is it misspelt?", name)
        spelled = {name.lower(): name for name in self.values}
        return given + [name if name in self.values else spelled.get(name, name) for name in usual[len(given) :]]

    def _of_config(self, function: Any) -> Callable[[Config], Any]:
        """A restriction takes the configuration, or some parameters by their names, or all of them in order."""
        if not callable(function) or type(function).__module__.partition(".")[0] == "constraint":
            raise unsupported("restrictions", f"each must be a string or a function, and one is {function!r}")
        # A default that is no parameter's is a bound value, as in `lambda p, limit=limit: ...`.
        taken = inspect.signature(function).parameters
        names = [name for name, one in taken.items() if name in self.values or one.default is one.empty]
        if names and set(names) <= set(self.values):
            return lambda config: function(*(config[name] for name in names))
        if len(names) == 1:
            return lambda config: function(dict(config))
        return lambda config: function(*config.values())

    def tabulate(self, keyword: str, column: str, function: Callable[[Config], Any]) -> str:
        """Adds a parameter that holds the function's value for each configuration, and gives its name."""
        self._columns[column] = [plain(function(config)) for config in self.configs(keyword)]
        return column

    def configs(self, keyword: str) -> list[Config]:
        """Every valid configuration, for the sake of the call's `keyword`."""
        self._listed_for = self._listed_for or keyword
        return self._configs

    @cached_property
    def _configs(self) -> list[Config]:
        def too_large(limit: str) -> Refused:
            why = f"a function is called for every configuration, and there are over {limit}. Use strings"
            return Refused(f"`{self._listed_for}` is not supported in this form for so large a space: {why}")

        if math.prod(map(len, self.values.values())) > _MAX_WALKED:
            raise too_large(f"{_MAX_WALKED:,} combinations")
        combinations = (dict(zip(self.values, row, strict=True)) for row in itertools.product(*self.values.values()))
        valid = list(itertools.islice(filter(self._allows, combinations), _MAX_LISTED + 1))
        if len(valid) > _MAX_LISTED:
            raise too_large(f"{_MAX_LISTED:,} valid ones")
        if not valid:
            raise Refused("no configuration of `tune_params` meets the `restrictions`")
        return valid

    def _allows(self, config: Config) -> bool:
        try:
            holds = all(evaluate(expression, config) for expression in self._expressions)
            return holds and all(function(config) for function in self._functions)
        except ZeroDivisionError:
            return False

    def keys(self) -> dict[str, object]:
        """The task's keys for its space."""
        if not self._listed_for:
            return {"parameters": self.values, "constraints": self._expressions}
        return {"configs": self._rows()}

    def _rows(self) -> list[Config]:
        rows = enumerate(self._configs)
        return [row | {name: column[at] for name, column in self._columns.items()} for at, row in rows]

    def with_columns(self, configs: Sequence[Mapping[str, Any]]) -> list[Config]:
        """Configurations as a measurer takes them, with the parameters that `tabulate` added."""
        rows = {repr(self.own(row)): row for row in self._rows()} if self._columns else {}
        return [rows.get(repr(self.own(config)), self.own(config)) for config in configs]

    def own(self, config: Mapping[str, Any]) -> Config:
        """A measured configuration in the caller's order, without the parameters that `tabulate` added."""
        return {name: plain(config[name]) for name in self.values}
