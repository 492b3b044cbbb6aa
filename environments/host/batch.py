"""A batch of gymnasium environments in this process."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import gymnasium
import numpy as np
from gymnasium import spaces

from ...data.boxes import Utf8
from ...data.errors import UsageError
from ...data.seeds import derive_seed
from ...data.spaces import field_name, leaves, map_space, zeros
from ...data.transition import Nest
from ..environment import Environment, Step
from ..failures import close_all, failure, same_object, warn_once
from ..infos import numbers_in
from ..objects.generators import generators_among, parts, reseed
from . import controls
from .text import text_writer, with_utf8
from .watchdog import Watchdog


class Factory(Protocol):
    """Makes the environment with a given index."""

    @property
    def reseeds(self) -> bool: ...

    def __call__(self, index: int) -> gymnasium.Env: ...


def own_generators(env: gymnasium.Env) -> list[object]:
    """The random generators in an environment, its `np_random` among them."""
    _ = env.unwrapped.np_random  # It is made when it is first read.
    return generators_among(parts(env))


def reset_result(result: object) -> tuple[Any, dict]:
    """What an environment's `reset` gave, checked."""
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise UsageError(f"reset must return (observation, info), but gave {result!r:.80}.")
    return result[0], result[1] or {}


def _misfit(result: object) -> UsageError | None:
    """What is wrong with a result of `step`, apart from its observation."""
    fields = ("observation", "reward", "terminated", "truncated", "info")
    if not isinstance(result, tuple | list) or len(result) != len(fields):
        return UsageError(f"step must return ({', '.join(fields)}), but gave {result!r:.80}.")
    for field, value in zip(fields[1:4], result[1:4], strict=True):
        if isinstance(value, tuple | list | dict | str) or getattr(value, "shape", ()) != ():
            return UsageError(f"{field} must be a single value, but is {value!r:.80}.")
    return None


def empty_step(observation_space: spaces.Space, num_envs: int) -> Step:
    """The arrays that a batch fills on each step."""
    flags = (np.zeros(num_envs, bool) for _ in range(2))
    observations = (zeros(observation_space, num_envs) for _ in range(2))
    return Step(np.zeros(num_envs, np.float32), *flags, *observations, info={})


def writer(
    space: spaces.Space, arrays: Nest, path: tuple = ()
) -> Callable[[int | slice, Nest], None]:
    """A function that checks an observation and copies it to one row, or a slice, of `arrays`."""
    name = field_name("observation", path)
    if isinstance(space, spaces.Dict | spaces.Tuple):
        keys = list(space.spaces) if isinstance(space, spaces.Dict) else range(len(space))
        writers = [(key, writer(space[key], arrays[key], (*path, key))) for key in keys]  # type: ignore

        def write_parts(row: int | slice, value: Nest) -> None:
            for key, write_part in writers:
                try:
                    part = value[key]
                except LookupError, TypeError:
                    raise UsageError(
                        f"{name} has no part {key!r}, which its space declares."
                    ) from None
                write_part(row, part)

        return write_parts
    if isinstance(space, Utf8):
        return text_writer(name, arrays)

    def write(row: int | slice, value: Nest) -> None:
        if getattr(value, "shape", None) != space.shape and np.shape(value) != arrays[row].shape:
            raise UsageError(
                f"{name} has shape {np.shape(value)}, but its space declares {space.shape}."
            )
        arrays[row] = value

    return write


def _check_whole_numbers(name: str, space: spaces.Space, observation: Nest) -> None:
    """Warns of values that a cast or a one-hot code would lose. It is too slow for every step."""
    for path, leaf in leaves(space):
        if leaf.dtype.kind == "f" or isinstance(leaf, Utf8):
            continue
        value = np.asarray(functools.reduce(operator.getitem, path, observation))
        kept = value.astype(leaf.dtype)
        if (kept != value).any() or not (isinstance(leaf, spaces.Box) or leaf.contains(kept)):
            warn_once(
                f"{name} gave an {field_name('observation', path)} that {leaf} cannot hold, so the "
                "agent will not see it as it is."
            )


def in_own_type(leaf: spaces.Space, batch: np.ndarray) -> np.ndarray:
    """A copy of a batch of actions in their space's type."""
    if leaf.dtype == np.float64 and isinstance(leaf, spaces.Box):
        # Narrow bounds may have no float32 between them.
        return np.minimum(np.maximum(batch, leaf.low), leaf.high)
    return batch.astype(leaf.dtype)


def split_actions(space: spaces.Space, action: Nest) -> Sequence[Nest]:
    """A batch of actions as one action for each environment, which it may keep."""
    if isinstance(space, spaces.Discrete):
        return action.tolist()
    if isinstance(space, spaces.Dict):
        columns = [split_actions(space[key], action[key]) for key in space.spaces]
        return [dict(zip(space.spaces, row, strict=True)) for row in zip(*columns, strict=True)]
    if isinstance(space, spaces.Tuple):
        return list(zip(*map(split_actions, space.spaces, action, strict=True), strict=True))
    batch = in_own_type(space, action)
    return [batch[row, ...] for row in range(len(batch))]


class GymnasiumBatch(Environment):
    """Steps its environments one after another, straight into the batch's arrays.

    Args:
        name: For messages.
        factory: Makes each environment.
        indices: The indices to make.
        timeout: Seconds that one call to an environment may take; 0 for no limit.
        arrays: Where to write, if not to new arrays.
        report: See `Watchdog`.

    Attributes:
        generators: Those that each environment keeps to itself, if the factory `reseeds`.
    """

    simulator = "gymnasium"

    def __init__(
        self,
        name: str,
        factory: Factory,
        indices: Sequence[int],
        timeout: float = 0,
        arrays: Step | None = None,
        report: Callable[[], object] | None = None,
    ) -> None:
        self.name, self.num_envs, self._indices = name, len(indices), indices
        self.envs: list[gymnasium.Env] = []
        self._watchdog = Watchdog(timeout, report)
        try:
            for index in indices:
                self.envs.append(factory(index))
            self._check_members()
        except BaseException:
            self.close()
            raise
        self.observation_space = with_utf8(self.envs[0].observation_space)
        self.action_space = self.envs[0].action_space
        self.generators = [own_generators(env) if factory.reseeds else [] for env in self.envs]
        self._arrays = arrays or empty_step(self.observation_space, self.num_envs)
        self._write = writer(self.observation_space, self._arrays.observation)
        self._write_next = writer(self.observation_space, self._arrays.next_observation)
        self._pairs: list[tuple[np.ndarray, np.ndarray]] = []
        both = (self._arrays.next_observation, self._arrays.observation)
        map_space(lambda _, *pair: self._pairs.append(pair), self.observation_space, *both)
        self._steps = 0

    def _check_members(self) -> None:
        inner = {id(getattr(env.unwrapped, "tf_agents_env", env.unwrapped)) for env in self.envs}
        if len(inner) < len(self.envs):
            raise same_object(self.name)
        for index, env in zip(self._indices, self.envs, strict=True):
            if _layout(env) != _layout(self.envs[0]):
                raise UsageError(
                    f"Environment {index} of {self.name} has other spaces than environment "
                    f"{self._indices[0]}."
                )

    def reset(self, seed: int) -> Nest:
        self._steps = 0
        for row, (index, env) in enumerate(zip(self._indices, self.envs, strict=True)):
            self._watchdog.task = ("reset", row)
            reseed(self.generators[row], derive_seed(seed, index))
            try:
                observation, _ = reset_result(env.reset(seed=derive_seed(seed, index)))
                self._write(row, observation)
                if index == 0:
                    _check_whole_numbers(self.name, self.observation_space, observation)
            except (Exception, SystemExit) as error:
                raise failure(
                    f"Environment {index} of {self.name} failed to reset", error
                ) from error
            finally:
                self._watchdog.task = None
        return self._arrays.observation

    def step(self, action: Nest) -> Step:
        arrays, write_next, watchdog = self._arrays, self._write_next, self._watchdog
        rewards, terminations, truncations = arrays.reward, arrays.terminated, arrays.truncated
        arrays.info.clear()
        self._steps += 1
        ended, row, result = [], 0, (0,) * 5
        try:
            for row, chosen in enumerate(split_actions(self.action_space, action)):
                watchdog.task = self._steps * self.num_envs + row
                result = self.envs[row].step(chosen)
                observation, rewards[row], terminated, truncated, info = result
                write_next(row, observation)
                terminations[row], truncations[row] = terminated, truncated
                if terminated or truncated:
                    ended.append(row)
                    if info and (numbers := numbers_in(info)):
                        arrays.info[row] = numbers
            for following, current in self._pairs:
                current[...] = following
            for row in ended:
                watchdog.task = -self._steps * self.num_envs - row
                self._write(row, self.envs[row].reset()[0])
        except (Exception, SystemExit) as error:
            where = (
                f"Environment {self._indices[row]} of {self.name} failed at its step {self._steps}"
            )
            raise failure(where, _misfit(result) or error) from error
        finally:
            watchdog.task = None
        return arrays

    def set_step_limit(self, limit: int | None) -> None:
        for env in self.envs:
            controls.set_step_limit(env, limit)

    def picture(self) -> np.ndarray | None:
        env = self.envs[0]
        return env.render() if env.render_mode == "rgb_array" else None  # type: ignore

    def show_own_rewards(self, shown: bool) -> None:
        for env in self.envs:
            controls.show_own_rewards(env, shown)

    def close(self) -> None:
        self._watchdog.close()
        self.show_own_rewards(False)
        envs, self.envs = self.envs, []
        close_all(self.name, [env.close for env in envs])


def _layout(env: gymnasium.Env) -> tuple:
    """What environments of one batch must share. Their observations' bounds may differ."""
    return [(path, leaf.shape) for path, leaf in leaves(env.observation_space)], env.action_space
