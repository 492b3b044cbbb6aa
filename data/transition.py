"""What every agent learns from."""

from typing import Any, NamedTuple

type Nest = Any
"""An array or tensor, or dicts and tuples of them."""


class Transition(NamedTuple):
    """Steps of experience. In a rollout, every leaf starts with the axes [time, environment].

    `next_observation` is what followed the action, also at an episode's end: it is never the first
    observation of the next episode. `extras` is whatever the agent's `act` chose to keep.

    `valid` is () if every step is. A step that is not lies between two episodes, as the reset step
    of some vector environments does. It is marked terminated and pays 0, so that nothing carries
    across it. Only an agent that `honours_valid` is ever given one.
    """

    observation: Nest
    action: Nest
    reward: Nest
    terminated: Nest
    truncated: Nest
    next_observation: Nest
    extras: Nest = ()
    valid: Nest = ()

    @property
    def done(self) -> Nest:
        """Whether the episode ended with this step, for either reason."""
        return self.terminated | self.truncated
