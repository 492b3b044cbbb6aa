"""Declaring a setting once: its field gives the flag, the help, the checks and the saved config."""

import dataclasses
import json
import math
import types
import typing
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from .errors import UsageError, unknown

_TRUTH = {"true": True, "yes": True, "on": True, "1": True}
_TRUTH |= {"false": False, "no": False, "off": False, "0": False}
_EXPECTED = {bool: "true or false", int: "a whole number", float: "a number", dict: "a JSON object"}


class Need(NamedTuple):
    """What a setting needs to have any effect.

    Attributes:
        words: For messages and the reference, after "it needs".
        is_met: Takes an object with all the run's settings as attributes, and `is_task`. It also
            has these, which are empty until the agent is built: `action_space`, the observation's
            `encoders`, and the arguments that each builder of the user's `takes`. Until then, it
            is taken that the agent `has_kernels` to train.
    """

    words: str
    is_met: Callable[[Any], object]


def given(name: str) -> Need:
    """The need for another setting that is not empty, 0 or false."""
    return Need(name, lambda run: getattr(run, name))


def equals(name: str, *values: str) -> Need:
    """The need for one of these values of another setting."""
    return Need(f"{name}={' or '.join(values)}", lambda run: getattr(run, name) in values)


def taken_by(builder: str, argument: str) -> Need:
    """The need for a builder that has this argument. All of ours have."""
    words = f"a {builder} that takes {argument}"
    return Need(words, lambda run: argument in run.takes.get(builder, [argument]))


class Rules(NamedTuple):
    """See `setting`."""

    help: str
    low: float | None = None
    high: float | None = None
    choices: Collection[str] = ()
    fixed: bool = False
    live: bool = False
    repeated: bool = False
    code: bool = False
    path: bool = False
    built_in: Collection[str] = ()
    replaceable: bool = False
    builder: bool = False
    staged: bool = False
    counts_steps: bool = False
    needs: Need | None = None
    written: bool = False


def setting(default: Any, help: str, **rules: Any) -> Any:
    """A field of a `Settings` dataclass. A subclass changes the default with a plain assignment.

    Args:
        default: The value when none is given.
        help: One or two sentences for `--help` and the reference page.
        **rules: `low` and `high` are inclusive bounds, and `choices` the allowed strings. A `fixed`
            setting cannot change when a run resumes. A `live` one can be edited in `hyper.txt`.
            A `repeated` one is a tuple whose flag is given once per item. A `code` one may be
            `module:callable` or a Python object, and is never imported because a file names it.
            A `path` is saved as an absolute one, unless it is one of the `built_in` names. Commands
            that open a run take code, paths and `replaceable` settings in place of the saved ones.
            A `builder` takes what `network` takes, and reaches the agent in `Context.builders`.
            A curriculum's stages may lower a `staged` one, which reaches `Agent.enter_stage`.
            One that `counts_steps` counts those of all replicas; an agent is given its own share.
            A value from the user is refused where what the setting `needs` is not met.
            A `written` path is a place to keep things, and no part of what the run is.
    """
    metadata = {"rules": Rules(help, **rules)}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


class Declaration(NamedTuple):
    """One setting of one dataclass."""

    name: str
    type: Any
    default: Any
    rules: Rules

    def parse(self, value: Any) -> Any:
        """Converts a flag's text, or a value from a file or from Python, and checks it."""
        kind = self.type
        if isinstance(kind, types.UnionType):
            if value is None or (isinstance(value, str) and value.lower() in ("", "none")):
                return None
            kind = typing.get_args(kind)[0]
        if typing.get_origin(kind) is not tuple:
            return self._parse_one(typing.get_origin(kind) or kind, value)
        if isinstance(value, str) and not self.rules.repeated:
            value = value.strip("[]() ").replace(",", " ").split()
        value = value.tolist() if isinstance(value, np.ndarray) else value
        items = value if isinstance(value, list | tuple | range) else [value]
        return tuple(self._parse_one(typing.get_args(kind)[0], item) for item in items)

    def _parse_one(self, kind: Any, raw: Any) -> Any:
        rules = self.rules
        try:
            value = _convert(kind, raw)
        except ValueError, TypeError, KeyError, OverflowError, RecursionError:
            expected = _EXPECTED.get(kind, "text")
            raise UsageError(f"{self.name}={raw!r:.80} is not {expected}.") from None
        if rules.choices:
            value = value.lower()
            if value not in rules.choices:
                raise unknown(self.name, raw, rules.choices)
        if rules.low is not None and value < rules.low:
            raise UsageError(f"{self.name}={value} is too small: the least is {rules.low}.")
        if rules.high is not None and value > rules.high:
            raise UsageError(f"{self.name}={value} is too large: the most is {rules.high}.")
        return value


def show_default(value: object) -> str:
    """A value as its flag would give it."""
    if isinstance(value, tuple | list):
        return ",".join(map(str, value))
    return (
        "" if value in (None, {}) else str(value).lower() if isinstance(value, bool) else str(value)
    )


def _convert(kind: Any, value: Any) -> Any:
    if kind is bool:
        return _TRUTH[str(value).lower()]
    if kind in (int, float):
        number = float(value)
        if isinstance(value, bool) or not math.isfinite(number) or kind(number) != number:
            raise ValueError(value)
        return kind(number)
    if kind is dict:
        value = json.loads(value) if isinstance(value, str) else value
        if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
            raise TypeError(value)
        value = dict(value)
    elif hasattr(value, "__fspath__"):
        value = str(value)
    if not isinstance(value, kind):
        raise TypeError(value)
    return value


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """Base of the frozen settings dataclasses. Values are converted and checked on creation."""

    def __post_init__(self) -> None:
        for name, declaration in self.declarations().items():
            object.__setattr__(self, name, declaration.parse(getattr(self, name)))

    @classmethod
    def declarations(cls) -> dict[str, Declaration]:
        """Every setting by name, with this class's default and the rules it was declared with."""
        rules = {
            field.name: field.metadata["rules"]
            for base in reversed(cls.__mro__)
            if dataclasses.is_dataclass(base)
            for field in dataclasses.fields(base)
            if field.metadata
        }
        return {
            field.name: Declaration(
                field.name,
                field.type,
                field.default_factory() if callable(field.default_factory) else field.default,
                rules[field.name],
            )
            for field in dataclasses.fields(cls)
        }

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> typing.Self:
        """An instance from those of `values` that are this class's settings."""
        return cls(**{name: values[name] for name in cls.declarations() if name in values})
