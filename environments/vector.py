"""A gymnasium vector environment as a batch, whatever its autoreset mode."""

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from ..data.errors import UsageError
from ..data.spaces import map_space
from ..data.transition import Nest
from .environment import Environment, Step
from .host import empty_step, episode_seed, failure, writer
from .watchdog import Watchdog


def _mode(envs: VectorEnv) -> AutoresetMode:
    # Vector environments of one class can share a `metadata`, so their own attribute comes first.
    declared = envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    return AutoresetMode(getattr(envs.unwrapped, "autoreset_mode", declared))


def can_reset_in_step(envs: VectorEnv) -> bool:
    """Whether some of its environments can start anew while the others wait."""
    return _mode(envs) != AutoresetMode.NEXT_STEP or isinstance(
        envs.unwrapped, SyncVectorEnv | AsyncVectorEnv
    )


class VectorBatch(Environment):
    """Steps the vector environment that it is given, and closes it if it `owns` it."""

    simulator = "gymnasium"

    def __init__(self, name: str, envs: VectorEnv, timeout: float = 0, owns: bool = False) -> None:
        if not can_reset_in_step(envs):
            raise UsageError(
                f"{name} resets a step late and cannot reset one environment alone. Make it with "
                'vectorization_mode="sync", or pass an id or a function that makes one environment.'
            )
        self.name, self.num_envs, self._envs, self._owns = name, envs.num_envs, envs, owns
        self.observation_space = envs.single_observation_space
        self.action_space = envs.single_action_space
        self._resets_itself = _mode(envs) == AutoresetMode.SAME_STEP
        self._arrays = empty_step(self.observation_space, self.num_envs)
        self._write = writer(self.observation_space, self._arrays.observation)
        self._write_next = writer(self.observation_space, self._arrays.next_observation)
        self._steps = 0
        self._watchdog = Watchdog(timeout)

    def reset(self, seed: int) -> Nest:
        self._steps = 0
        self._write(slice(None), self._envs.reset(seed=episode_seed(seed, 0))[0])
        return self._arrays.observation

    def step(self, action: Nest) -> Step:
        arrays = self._arrays
        self._watchdog.task = self._steps = self._steps + 1
        try:
            action = map_space(
                lambda leaf, batch: batch.astype(leaf.dtype), self.action_space, action
            )
            observation, arrays.reward[:], arrays.terminated[:], arrays.truncated[:], info = (
                self._envs.step(action)
            )
            self._write_next(slice(None), observation)
            done = arrays.terminated | arrays.truncated
            if self._resets_itself:
                for row in np.flatnonzero(done):
                    self._write_next(row, info["final_obs"][row])
            elif done.any():
                observation, _ = self._envs.reset(options={"reset_mask": done})
            self._write(slice(None), observation)
        except (Exception, SystemExit) as error:
            raise failure(f"{self.name} failed at its step {self._steps}", error) from error
        finally:
            self._watchdog.task = None
        return arrays

    def close(self) -> None:
        self._watchdog.close()
        if self._owns:
            self._envs.close()
