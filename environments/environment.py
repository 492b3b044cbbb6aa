"""The batched interface that drivers step."""

import abc
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import Space

from ..data.transition import Nest, Transition


class Spaces(NamedTuple):
    """What an agent needs to know of its environment."""

    observation: Space
    action: Space
    max_episode_steps: int | None

    @classmethod
    def of(cls, batch: Environment) -> Self:
        return cls(batch.observation_space, batch.action_space, batch.max_episode_steps)


class Step(NamedTuple):
    """What a batch of actions led to.

    Attributes:
        next_observation: What followed the action.
        observation: What to act on next: the same, except where the episode ended, where it is the
            first of a new one.
        valid: As in `Transition`.
        info: For each row whose episode ended with numbers in its `info`, those. Compiled
            environments have none.
    """

    reward: Nest
    terminated: Nest
    truncated: Nest
    next_observation: Nest
    observation: Nest
    valid: Nest = ()
    info: Nest = ()

    @property
    def done(self) -> Nest:
        """Whether each episode ended, for either reason."""
        return self.terminated | self.truncated

    def after(self, observation: Nest, action: Nest, extras: Nest = ()) -> Transition:
        """The transition that this step completes."""
        outcome = (self.reward, self.terminated, self.truncated, self.next_observation)
        return Transition(observation, action, *outcome, extras, self.valid)


class Environment(abc.ABC):
    """A batch of environments that reset in the step in which they end.

    Attributes:
        name: For messages.
        observation_space: The observation space of one environment.
        action_space: The action space of one environment.
        max_episode_steps: The step limit, if there is a known one.
        simulator: "graph", "gymnasium", "processes" or "native".
        ends_by_itself: Whether every episode ends, even if there is no step limit.
        members_differ: Whether the environments may be unlike, so that each must count evenly.
        has_invalid_steps: Whether its steps have `valid`, and it resets in an invalid one.
    """

    name: str
    num_envs: int
    observation_space: Space
    action_space: Space
    max_episode_steps: int | None = None
    simulator: str
    ends_by_itself = members_differ = has_invalid_steps = False

    @abc.abstractmethod
    def reset(self, seed: int) -> Nest:
        """Starts a different episode in each environment, and returns their observations."""

    @abc.abstractmethod
    def step(self, action: Nest) -> Step:
        """Takes one action in each environment. The next call may overwrite the returned arrays."""

    def given_space(self) -> Space:
        """The observation space of `as_given`."""
        return self.observation_space

    def as_given(self, latest: Transition) -> Transition:
        """The latest step's transition, with strings in place of what was made of them."""
        return latest

    def set_step_limit(self, limit: int | None) -> None:
        """For the episodes that start after the next `reset`."""
        raise NotImplementedError

    def picture(self) -> np.ndarray | None:
        """What the first environment looks like now, if it renders to `rgb_array`."""
        return None

    def show_own_rewards(self, shown: bool) -> None:
        """Whether steps pass by the wrappers that normalise or clip rewards for learning."""

    def variables(self) -> dict[str, Any]:
        """The state that a checkpoint can hold."""
        return {}

    def close(self) -> None:
        """Frees simulators and workers."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
