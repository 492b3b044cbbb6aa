"""Taking a series' settings to a worker, with all that the caller's script has set up for them."""

import contextlib
import functools
import pickle
import sys
import types
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import cloudpickle
import gymnasium
import wrapt
from gymnasium.envs.registration import EnvSpec

from ...agents.registry import AGENTS
from ...data.errors import UsageError
from ...environments.objects import patches
from ...environments.objects.copies import Template
from ...environments.objects.trials import faithful_template
from ...environments.registry import TASKS

_TABLES = (gymnasium.registry, AGENTS, TASKS)


def _in_script(value: object) -> Iterator[str]:
    """The names that the value has in the caller's script, as `__main__:name`."""
    if isinstance(value, str) and value.startswith("__main__:"):
        yield value.partition(":")[2].partition(".")[0]
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _in_script(item)
    elif isinstance(value, Mapping):
        yield from _in_script(list(value.values()))
    elif isinstance(value, EnvSpec):
        yield from _in_script(value.entry_point)


def _each_pickled(values: Mapping[str, object]) -> dict[str, bytes]:
    """A process holds much that its runs never use, so what fails here is only left empty."""
    pickled = dict.fromkeys(values, b"")
    for name, value in values.items():
        with contextlib.suppress(Exception):
            pickled[name] = cloudpickle.dumps(value)
    return pickled


def pack(settings: Mapping[str, Any]) -> bytes | None:
    """None if a worker might train on anything else than this process would."""
    settings, env = dict(settings), settings.get("env", "")
    script = vars(sys.modules["__main__"])
    named = {name: script[name] for name in _in_script([settings, *_TABLES]) if name in script}
    keys = [value for value in (env, settings.get("agent")) if isinstance(value, str)]
    needed = [{key: table[key] for key in keys if key in table} for table in _TABLES]
    others = list(map(_each_pickled, (*_TABLES, patches.in_process())))
    try:
        if isinstance(env, gymnasium.Env):
            settings["env"] = faithful_template(env)[0]
        elif not isinstance(env, str | type | types.FunctionType | functools.partial):
            return None
        return cloudpickle.dumps((settings, named, needed, others))
    except Exception:  # Pickling runs the objects' own code, which may raise anything.
        return None


def _patch(pickled: bytes, module: types.ModuleType) -> None:
    if not pickled:
        raise UsageError(
            f"Your changes to {module.__name__} cannot reach workers. Give parallel=1."
        )
    patches.apply(pickle.loads(pickled))


def unpack(packed: bytes) -> dict[str, Any]:
    """The settings, in a worker that is now set up as the caller was."""
    settings, named, needed, (*others, changes) = pickle.loads(packed)
    # Only the modules that the runs turn out to need are imported.
    for name, pickled in changes.items():
        wrapt.register_post_import_hook(functools.partial(_patch, pickled), name)
    sys.modules["__main__"] = script = types.ModuleType("__main__")
    vars(script).update(named)
    # Their packages register them again when they are imported.
    warnings.filterwarnings("ignore", ".*Overriding environment")
    for table, entries, rest in zip(_TABLES, needed, others, strict=True):
        for name, pickled in rest.items():
            with contextlib.suppress(Exception):
                table[name] = pickle.loads(pickled)
        table.update(entries)
    if isinstance(settings.get("env"), Template):
        settings["env"] = settings["env"]()
    return settings
