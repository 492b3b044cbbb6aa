"""A gymnasium vector environment as a batch, whatever its autoreset mode."""

import copy
import functools

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from ....data.errors import UsageError
from ....data.seeds import derive_seed
from ....data.spaces import map_space
from ....data.transition import Nest
from ...environment import Environment, Step
from ...failures import close_all, failure
from ...infos import member_of, numbers_in
from .. import controls
from ..batch import empty_step, in_own_type, writer
from ..masks import VectorActionMask
from ..text import with_utf8
from ..watchdog import Watchdog
from .resets import reset_mode, resets_late


def close_vector(name: str, envs: VectorEnv, *, failed: bool = False) -> None:
    """After a failure, workers may never answer a request to close."""
    forced = failed and isinstance(envs.unwrapped, AsyncVectorEnv)
    close_all(name, [functools.partial(envs.close, terminate=True) if forced else envs.close])


class VectorBatch(Environment):
    """Steps the vector environment that it is given, and closes it if it `owns` it.

    It cuts the episodes that reach its `max_episode_steps`, unless the environment does.
    """

    simulator = "gymnasium"

    def __init__(
        self,
        name: str,
        envs: VectorEnv,
        timeout: float = 0,
        owns: bool = False,
        mask_source: str | None = None,
    ) -> None:
        if type(envs) is SyncVectorEnv:
            # Its own reset would overwrite a last observation whose array is reused.
            envs = copy.copy(envs)
            envs.autoreset_mode = AutoresetMode.DISABLED
        if mask_source:
            envs = VectorActionMask(envs, mask_source)
        self.name, self.num_envs, self._envs, self._owns = name, envs.num_envs, envs, owns
        self.observation_space = with_utf8(envs.single_observation_space)
        self.action_space = envs.single_action_space
        self._resets_itself = reset_mode(envs) == AutoresetMode.SAME_STEP
        self.has_invalid_steps, self._ended = resets_late(envs), np.zeros(self.num_envs, bool)
        self._arrays = empty_step(self.observation_space, self.num_envs)
        if self.has_invalid_steps:
            self._arrays = self._arrays._replace(valid=np.ones(self.num_envs, bool))
        self._write = writer(self.observation_space, self._arrays.observation)
        self._write_next = writer(self.observation_space, self._arrays.next_observation)
        self._steps, self._ages, self._failed = 0, np.zeros(self.num_envs, int), False
        self._watchdog = Watchdog(timeout)

    def _failure(self, when: str, error: BaseException) -> UsageError:
        self._failed = True
        if isinstance(error, EOFError) and isinstance(self._envs.unwrapped, AsyncVectorEnv):
            error = UsageError("one of its worker processes died.")
        return failure(f"{self.name} failed {when}", error)

    def reset(self, seed: int) -> Nest:
        self._steps, self._watchdog.task = 0, "reset"
        self._ended[:], self._ages[:] = False, 0
        try:
            self._write(slice(None), self._envs.reset(seed=derive_seed(seed, 0))[0])
        except (Exception, SystemExit) as error:
            raise self._failure("to reset", error) from error
        finally:
            self._watchdog.task = None
        return self._arrays.observation

    def step(self, action: Nest) -> Step:
        arrays = self._arrays
        self._watchdog.task = self._steps = self._steps + 1
        try:
            observation, arrays.reward[:], arrays.terminated[:], arrays.truncated[:], info = (
                self._envs.step(map_space(in_own_type, self.action_space, action))
            )
            self._write_next(slice(None), observation)
            ended = self._mark_resets(arrays.done) if self.has_invalid_steps else arrays.done
            cut = self._cut_long_episodes()
            arrays.info.clear()
            for row in np.flatnonzero(ended | cut).tolist():
                self._note_ending(row, info, is_reset=self._resets_itself and not cut[row])
            waiting = cut if self._resets_itself or self.has_invalid_steps else ended | cut
            if waiting.any():
                observation, _ = self._envs.reset(options={"reset_mask": waiting})
            self._write(slice(None), observation)
        except (Exception, SystemExit) as error:
            raise self._failure(f"at its step {self._steps}", error) from error
        finally:
            self._watchdog.task = None
        return arrays

    def _mark_resets(self, done: np.ndarray) -> np.ndarray:
        """Makes the step after each ending an invalid one. Returns the real endings."""
        arrays, resetting = self._arrays, self._ended
        arrays.valid[:] = ~resetting
        arrays.reward[resetting], arrays.truncated[resetting] = 0, False
        arrays.terminated[resetting] = True
        self._ended = done & ~resetting
        return self._ended

    def _cut_long_episodes(self) -> np.ndarray:
        """Marks those that have reached the limit as truncated, and returns which they are."""
        self._ages = np.where(self._arrays.done, 0, self._ages + 1)
        cut = self._ages >= (self.max_episode_steps or np.inf)
        self._ages[cut], self._arrays.truncated[cut] = 0, True
        return cut

    def _note_ending(self, row: int, info: dict, is_reset: bool) -> None:
        if is_reset:
            if "final_obs" not in info:
                raise UsageError("it declares SameStep resets, but its info has no final_obs.")
            self._write_next(row, info["final_obs"][row])
            info = info.get("final_info", {})
        if numbers := numbers_in(member_of(info, row)):
            self._arrays.info[row] = numbers

    def picture(self) -> np.ndarray | None:
        envs = self._envs
        if envs.render_mode != "rgb_array":
            return None
        if isinstance(envs.unwrapped, SyncVectorEnv):  # It would draw all its members.
            return envs.unwrapped.envs[0].render()  # type: ignore
        return None if (pictures := envs.render()) is None else pictures[0]  # type: ignore

    def show_own_rewards(self, shown: bool) -> None:
        controls.show_own_rewards(self._envs, shown)

    def close(self) -> None:
        self._watchdog.close()
        self.show_own_rewards(False)
        if self._owns:
            self._owns = False
            close_vector(self.name, self._envs, failed=self._failed)
