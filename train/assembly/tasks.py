"""Making a run's task and its training batch. Any gymnasium environment is a task too."""

import dataclasses
import math
import pkgutil
from collections.abc import Callable
from typing import Any

from gymnasium import spaces

from ...data.errors import UsageError
from ...data.spaces import has_goals, leaves
from ...environments.environment import Environment
from ...environments.registry import TASKS
from ...environments.task import Task, TaskContext
from ...networks.encoders import choose_kind
from ..config.config import Config
from ..config.files import preset_settings, presets
from ..config.user_code import names_code
from ..logs.console import warn
from ..process.devices import Size
from ..storage.folder import RunFolder
from .gym_task import GymTask

_SMALL_WORK, _FEW_INPUTS, _NARROW = 2**23, 1000, 64
_LARGE_SIDE = 72


def _lazy(location: str) -> Callable[..., Any]:
    return lambda *args, **kwargs: pkgutil.resolve_name(location)(*args, **kwargs)


def _chosen(config: Config) -> frozenset[str]:
    """The settings that the user passed, and those with a value from one of our presets."""
    values = config.values()
    pairs = (pair for preset in presets() for pair in preset_settings(preset).items())
    return config.given | {name for name, value in pairs if values.get(name) == value}


def make_task(
    config: Config, folder: RunFolder, say: Callable[[str], None], *, debug: bool = False
) -> Task:
    """The run's task. It has opened nothing yet."""
    run = config.run
    if config.task is None:
        return GymTask(config, folder, debug=debug)
    if run.wrapper or run.timing:
        raise UsageError(
            f"{run.env} is batched as a whole, so wrappers and latency do not apply to it."
        )
    entry = TASKS[run.env]
    callables = {name: _lazy(location) for name, location in entry.callables.items()}
    for name in config.task.declarations().keys() & config.code.keys():
        if names_code(str(getattr(config.task, name))):
            callables[name] = config.load(name)
    is_new = not folder.has_checkpoints()
    context = TaskContext(
        run.env,
        config.task,
        run.env_kwargs,
        folder.task,
        run.seed,
        say,
        callables,
        is_new,
        _chosen(config),
    )
    return pkgutil.resolve_name(entry.task)(context)


def fit_batch(config: Config, task: Task) -> Config:
    """The config for an environment that is itself a batch, or that cannot be copied."""
    settings, size = config.agent, task.fixed_num_envs
    if size is None or size == settings.num_envs or not settings.collects:
        return config
    reason = f"{config.run.env} {task.why_alone or f'is a batch of {size}'}"
    remedy = " For several, pass a function that makes it." if task.why_alone else ""
    if "num_envs" in config.given:
        raise UsageError(f"num_envs={settings.num_envs}, but {reason}.{remedy}")
    changed = {"num_envs": size}
    if task.why_alone:
        warn(f"{reason}, so the object itself is the only environment.{remedy}")
        if "unroll_length" not in config.given:
            changed["unroll_length"] = settings.unroll_steps
    return dataclasses.replace(config, agent=dataclasses.replace(settings, **changed))


def training_batch(config: Config, task: Task, debug: bool) -> Environment:
    """An agent that learns from a data set needs one only for its spaces."""
    run, settings = config.run, config.agent
    count = settings.num_envs if settings.collects else task.fixed_num_envs or 1
    environment = task.make_environment(count, run.max_episode_steps)
    is_overruled = debug and run.simulator == "processes"
    if run.simulator not in ("auto", environment.simulator) and not is_overruled:
        environment.close()
        raise UsageError(
            f"{environment.name} runs on the {environment.simulator} simulator. "
            "Leave out --simulator."
        )
    return environment


def size_of(config: Config, observation_space: spaces.Space | None) -> Size:
    """How large the run's networks will be, as far as that shows before they are built."""
    width = max(config.agent.hidden_sizes, default=1)
    if config.task is not None or observation_space is None:
        is_light = config.task is not None and TASKS[config.run.env].is_light
        return Size.MEDIUM if is_light and width <= _NARROW else Size.LARGE
    inputs = sum(math.prod(leaf.shape) for _, leaf in leaves(observation_space))
    kinds = {choose_kind(leaf) for _, leaf in leaves(observation_space)}
    if inputs >= _FEW_INPUTS and "image" in kinds:
        return Size.IMAGES
    is_dense = config.run.network in ("standard", "dense")
    is_small = inputs < _FEW_INPUTS and config.agent.update_steps * width**2 <= _SMALL_WORK
    return Size.SMALL if is_dense and is_small else Size.LARGE


def kind_of(config: Config, observation_space: spaces.Space | None) -> str:
    """What presets call one vector, or an observation with images, text or goals. Else empty."""
    if observation_space is None:
        return ""
    kinds = {choose_kind(leaf) for _, leaf in leaves(observation_space)}
    has_images = size_of(config, observation_space) is Size.IMAGES
    if kinds & {"text", "tokens"} and not has_images:
        return "language"
    if isinstance(observation_space, spaces.Box) and len(observation_space.shape) == 1:
        return f"vector/{observation_space.shape[0]}"
    if not has_images:
        return "goals" if has_goals(observation_space) else ""
    images = [leaf for _, leaf in leaves(observation_space) if choose_kind(leaf) == "image"]
    are_large = all(
        leaf.dtype == "uint8" and sorted(leaf.shape)[-2] >= _LARGE_SIDE for leaf in images
    )
    return "pixels/large" if are_large else "pixels/small"
