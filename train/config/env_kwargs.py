"""Storing `env_kwargs` as JSON, which by itself would turn tuples to lists and keys to text."""

import ast
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ...data.errors import UsageError
from ...data.files.fingerprints import fingerprint
from .user_code import label

_LITERAL, _OBJECT = "$literal", "$object"
_MAX_LITERAL = 100_000


class Missing(NamedTuple):
    """Stands for an argument that could not be stored, and says what it was."""

    label: str


def _is_plain(value: object, containers: tuple[type, ...], keys: type = object) -> bool:
    if type(value) not in containers:
        return value is None or type(value) in (bool, int, float, str)
    if isinstance(value, dict):
        if not all(isinstance(key, keys) for key in value):
            return False
        value = [*value, *value.values()]
    return all(_is_plain(item, containers, keys) for item in value)  # type: ignore


def _without_numpy(value: Any) -> Any:
    if type(value) is dict:
        return {_without_numpy(key): _without_numpy(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_without_numpy, value))
    return value.item() if isinstance(value, np.generic) else value


def _is_tagged(value: object) -> bool:
    return isinstance(value, dict) and list(value) in ([_LITERAL], [_OBJECT])


def _store(value: Any) -> Any:
    if isinstance(value, Missing):
        return {_OBJECT: value.label}
    value = _without_numpy(value)
    is_json = _is_plain(value, (dict, list), str) and not _is_tagged(value)
    if (is_json or _is_plain(value, (dict, list, tuple, set))) and len(repr(value)) <= _MAX_LITERAL:
        if is_json:
            return value
        stored = {
            _LITERAL: f"{{{str(sorted(value, key=repr))[1:-1]}}}"
            if value and type(value) is set
            else repr(value)
        }
        try:
            _restore(stored)
            return stored
        except UsageError:  # As for infinity, which has no literal.
            pass
    kind = label(value) if callable(value) else type(value).__name__
    return {_OBJECT: f"{kind} {fingerprint(value) or ''}".strip()}


def _restore(stored: Any) -> Any:
    if not _is_tagged(stored):
        return stored
    ((tag, text),) = stored.items()
    try:
        return Missing(str(text)) if tag == _OBJECT else ast.literal_eval(text[: 2 * _MAX_LITERAL])
    except ValueError, SyntaxError, TypeError, LookupError, MemoryError, RecursionError:
        raise UsageError(f"{text!r:.80} is not a Python literal.") from None


def store(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments as JSON's values. Of one that is no literal, only a label is kept."""
    return {name: _store(value) for name, value in arguments.items()}


def restore(stored: Any) -> Any:
    """The inverse of `store`, with `Missing` for each label. It runs no code."""
    if not isinstance(stored, dict):
        return stored
    return {name: _restore(value) for name, value in stored.items()}


def as_format_1(arguments: Mapping[str, Any]) -> Any:
    """What runs of format 1 kept of the arguments."""
    return json.loads(json.dumps(arguments, default=repr, skipkeys=True))
