"""The search space: what the agent declares, amended by a file and fitted to the run."""

import json
import math
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from ...data.errors import UsageError, unknown
from ...data.search import Multiples, Range, Search
from ...data.settings import Declaration
from ..config.config import Config
from ..config.declarations import unknown_setting
from ..config.effects import unmet_needs
from ..config.files import is_number, read_config

MAX_CHOICES = 1000
_SCALES = ("linear", "log", "near_one")
_DIGITS = 3
_OTHERS = ("network", "frame_stack")
"""What can be searched besides the settings of the agent."""


class Dimension(NamedTuple):
    """One setting to search. Optuna sees it as `parameter`, with values from `distribution`."""

    declared: Declaration
    values: Range | list[Any]

    @property
    def is_near_one(self) -> bool:
        return isinstance(self.values, Range) and self.values.scale == "near_one"

    @property
    def parameter(self) -> str:
        return "1 - " * self.is_near_one + self.declared.name

    @property
    def distribution(self) -> BaseDistribution:
        if isinstance(self.values, list):
            return CategoricalDistribution(list(map(self.drawn, self.values)))
        low, high = sorted(self.drawn(bound) for bound in self.values[:2])
        is_whole = isinstance(self.declared.parse(self.values.low), int)
        kind: Any = IntDistribution if is_whole else FloatDistribution
        return kind(low, high, log=self.values.scale != "linear")

    def drawn(self, value: Any) -> Any:
        """Optuna's value for one of the setting's. In a range, it is the nearest."""
        if isinstance(self.values, list):
            return ",".join(map(str, value)) if isinstance(value, list | tuple) else value
        value = min(max(value, self.values.low), self.values.high)
        return round(1 - value, 12) if self.is_near_one else value

    def value(self, drawn: Any) -> Any:
        """The setting's value for one of Optuna's, with no more digits than matter."""
        if isinstance(self.values, list):
            return self.values[list(map(self.drawn, self.values)).index(drawn)]
        if isinstance(drawn, float):
            span = self.values.high - self.values.low if self.values.scale == "linear" else drawn
            drawn = round(drawn, _DIGITS - 1 - math.floor(math.log10(span)))
        drawn = round(1 - drawn, 12) if self.is_near_one else drawn
        return min(max(drawn, self.values.low), self.values.high)


class Space:
    """The dimensions of a search, and the run's own value of each."""

    def __init__(
        self, dimensions: list[Dimension], config: Config, settings: Mapping[str, Any]
    ) -> None:
        self.dimensions, self._config, self._settings = dimensions, config, settings
        self.distributions = {each.parameter: each.distribution for each in dimensions}

    def settings(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """What a trial with these parameters changes, less what the rest leaves without effect."""
        changes = {
            each.declared.name: each.value(parameters[each.parameter]) for each in self.dimensions
        }
        idle = unmet_needs(self._config, **{**self._settings, **changes})
        return {name: value for name, value in changes.items() if name not in idle}

    def is_default(self, parameters: Mapping[str, Any]) -> bool:
        """Whether a trial with these parameters changes nothing."""
        known = self._config.declarations()
        changes = self.settings(parameters).items()
        return all(value == known[name].parse(self._settings[name]) for name, value in changes)

    def nearest_to_defaults(self) -> dict[str, Any]:
        """The parameters of a first trial."""
        parameters = {}
        for each in self.dimensions:
            own = each.declared.parse(self._settings[each.declared.name])
            if own in each.values if isinstance(each.values, list) else own is not None:
                parameters[each.parameter] = each.drawn(own)
        return parameters

    def described(self) -> dict[str, Any]:
        """As JSON has it."""
        plain = {
            each.declared.name: each.values._asdict()
            if isinstance(each.values, Range)
            else each.values
            for each in self.dimensions
        }
        return json.loads(json.dumps(plain))


def _range(declared: Declaration, table: Mapping[str, Any]) -> Range:
    table = {key.lower(): value for key, value in table.items()}
    if strays := table.keys() - Range._fields:
        raise unknown("key", min(strays), Range._fields)
    scale = str(table.get("scale", "linear")).lower()
    if scale not in _SCALES:
        raise unknown("scale", scale, _SCALES)
    if not {"low", "high"} <= table.keys():
        raise UsageError("A range needs low and high.")
    low, high = (declared.parse(table[key]) for key in ("low", "high"))
    if not all(is_number(bound) and not isinstance(bound, bool) for bound in (low, high)):
        raise UsageError("It is not a single number, so list its choices.")
    if low >= high:
        raise UsageError(f"low={low} must be below high={high}.")
    if (scale == "log" and low <= 0) or (scale == "near_one" and high >= 1):
        needed = "a low above 0" if scale == "log" else "a high below 1"
        raise UsageError(f"The scale {scale} needs {needed}.")
    return Range(low, high, scale)  # type: ignore


def _choices(declared: Declaration, values: list[Any]) -> list[Any]:
    if not 0 < len(values) <= MAX_CHOICES:
        raise UsageError(f"It needs 1 to {MAX_CHOICES:,} choices, and has {len(values):,}.")
    parsed = list(map(declared.parse, values))
    if isinstance(parsed[0], tuple) and not all(
        isinstance(each, list | tuple | str) for each in values
    ):
        raise UsageError("Each of its choices is itself a list, as in [[64, 64], [256]].")
    if declared.rules.code and any(":" in each for each in parsed):
        raise UsageError("Lockstep does not import code that is named in a file.")
    return list(dict.fromkeys(parsed))


def read_amendments(path: Path, config: Config) -> Search:
    """The ranges and choices in a `--space` file."""
    known = config.declarations()
    searchable = {*config.agent.declarations(), *_OTHERS} - {"steps", "agent_version"}
    amendments: dict[str, Range | list[Any]] = {}
    for name, entry in read_config(path)[0].items():
        try:
            if name not in known:
                raise unknown_setting(name, searchable)
            if name not in searchable or known[name].rules.path:
                raise UsageError("It cannot be searched. Give it as a flag.")
            if name in config.given:
                raise UsageError("It is also given as a setting. Leave one of the two out.")
            if isinstance(entry, dict):
                amendments[name] = _range(known[name], entry)
            else:
                listed = entry if isinstance(entry, list) else [entry]
                amendments[name] = _choices(known[name], listed)
        except UsageError as error:
            raise UsageError(f"{path}, {name:.80}: {error}") from None
    return amendments


def _around(own: Any, values: Range | Multiples | list[Any]) -> Range | list[Any]:
    """The declared values, with the run's own among them where the scale allows."""
    if isinstance(values, Multiples):
        scaled = [own * factor for factor in values.factors]
        return sorted({max(1, round(each)) if isinstance(own, int) else each for each in scaled})
    if isinstance(values, list):
        return values if own in values else [*values, own]
    if own is None or not {"linear": True, "log": own > 0, "near_one": own < 1}[values.scale]:
        return values
    return Range(min(values.low, own), max(values.high, own), values.scale)


def make_space(
    config: Config, settings: Mapping[str, Any], idle: Collection[str], amendments: Search
) -> Space:
    """Leaves out what the user has set, and what is `idle` in a run with these `settings`."""
    known = config.declarations()
    declared = {
        name: _around(known[name].parse(settings[name]), values)
        for name, values in config.agent.search.items()
        if name not in config.given and name not in idle
    }
    # Another searched setting may give it an effect, unless it is the spaces that leave it none.
    may_wake = unmet_needs(config, **settings).keys() if amendments.keys() - idle else ()
    if useless := amendments.keys() & set(idle) - set(may_wake):
        name = min(useless)
        need = known[name].rules.needs
        raise UsageError(f"{name} has no effect here{f': it needs {need.words}' if need else ''}.")
    dimensions = [
        Dimension(known[name], values)  # type: ignore
        for name, values in {**declared, **amendments}.items()
    ]
    if all(each.distribution.single() for each in dimensions):
        raise UsageError("No setting is left to search. Add some with --space, or give fewer.")
    return Space(dimensions, config, settings)
