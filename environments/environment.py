"""The batched interface that drivers step."""

import abc
from typing import Any, NamedTuple, Self

from gymnasium import spaces

from ..data.transition import Nest


class Step(NamedTuple):
    """What a batch of actions led to.

    `next_observation` followed the action. `observation` is what to act on next: the same, except
    where the episode ended, where it is the first of a new one.
    """

    reward: Any
    terminated: Any
    truncated: Any
    next_observation: Nest
    observation: Nest


class Environment(abc.ABC):
    """A batch of environments that reset in the step in which they end.

    Attributes:
        name: For messages.
        observation_space, action_space: The spaces of one environment.
        max_episode_steps: The step limit, if there is a known one.
        simulator: "graph", "gymnasium" or "processes".
    """

    name: str
    num_envs: int
    observation_space: spaces.Space
    action_space: spaces.Space
    max_episode_steps: int | None = None
    simulator: str

    @abc.abstractmethod
    def reset(self, seed: int) -> Nest:
        """Starts a different episode in each environment, and returns their observations."""

    @abc.abstractmethod
    def step(self, action: Nest) -> Step:
        """Takes one action in each environment. The next call may overwrite the returned arrays."""

    def set_step_limit(self, limit: int | None) -> None:
        """For the episodes that start after the next `reset`."""
        raise NotImplementedError

    def show_own_rewards(self, shown: bool) -> None:  # noqa: B027
        """Whether steps pass by the wrappers that normalise or clip rewards for learning."""

    def variables(self) -> dict[str, Any]:
        """The state that a checkpoint can hold."""
        return {}

    def close(self) -> None:  # noqa: B027
        """Frees simulators and workers."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
