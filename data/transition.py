"""What every agent learns from."""

from typing import Any, NamedTuple

Nest = Any
"""An array or tensor, or dicts and tuples of them."""


class Transition(NamedTuple):
    """Steps of experience. In an unroll, every leaf starts with the axes [time, environment].

    `next_observation` is what followed the action, also at an episode's end: it is never the first
    observation of the next episode. `extras` is whatever the agent's `act` chose to keep.
    """

    observation: Nest
    action: Nest
    reward: Any
    terminated: Any
    truncated: Any
    next_observation: Nest
    extras: Nest = ()

    @property
    def done(self) -> Any:
        """Whether the episode ended with this step, for either reason."""
        return self.terminated | self.truncated
