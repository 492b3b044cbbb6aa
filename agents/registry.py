"""The table of agents. Adding one takes a module, a settings dataclass and a line here."""

import pkgutil
from typing import TYPE_CHECKING, NamedTuple

from gymnasium import spaces

from ..data.errors import UsageError
from ..data.permutations import Permutation
from . import settings
from .imitation.settings import CloningSettings, GailSettings
from .off_policy.actor_critic.settings import CrossQSettings, SacSettings, Td3Settings, TqcSettings
from .off_policy.q_learning.settings import C51Settings, DqnSettings, PqnSettings, QrDqnSettings
from .permutations.settings import SpgSettings

if TYPE_CHECKING:
    from .agent import Agent

_GREEDY, _ACTORS = ".off_policy.q_learning", ".off_policy.actor_critic"
_ANY = (
    spaces.Box,
    spaces.Discrete,
    spaces.MultiDiscrete,
    spaces.MultiBinary,
    spaces.Tuple,
    spaces.Dict,
)


class Entry(NamedTuple):
    """An agent in `AGENTS`.

    Attributes:
        location: Its class, as `module:Class`.
        settings: The dataclass of its flags.
        action_spaces: The exact types of action space that it takes. By default all the usual ones.
        for_discrete: Another class, if one takes its place where the action is Discrete.
    """

    location: str
    settings: type[settings.AgentSettings]
    action_spaces: tuple[type, ...] = _ANY
    for_discrete: str | None = None

    def acting_in(self, space: spaces.Space) -> Entry:
        """The entry whose class suits this action space."""
        if self.for_discrete and isinstance(space, spaces.Discrete):
            return self._replace(location=self.for_discrete)
        return self

    @property
    def is_ours(self) -> bool:
        """Whether Lockstep ships it."""
        return self.location.startswith(".")

    def load(self) -> type[Agent]:
        """The agent's class. This imports TensorFlow."""
        return pkgutil.resolve_name(f"{__package__}" * self.is_ours + self.location)


AGENTS = {
    "ppo": Entry(".on_policy.ppo:Ppo", settings.PpoSettings),
    "reinforce": Entry(".on_policy.reinforce:Reinforce", settings.ReinforceSettings),
    "a2c": Entry(".on_policy.a2c:A2c", settings.A2cSettings),
    "a3c": Entry(".on_policy.a2c:A2c", settings.A3cSettings),
    "dqn": Entry(f"{_GREEDY}.dqn:Dqn", DqnSettings, (spaces.Discrete,)),
    "c51": Entry(f"{_GREEDY}.c51:C51", C51Settings, (spaces.Discrete,)),
    "qrdqn": Entry(f"{_GREEDY}.qrdqn:QrDqn", QrDqnSettings, (spaces.Discrete,)),
    "pqn": Entry(f"{_GREEDY}.pqn:Pqn", PqnSettings, (spaces.Discrete,)),
    "sac": Entry(
        f"{_ACTORS}.sac:Sac",
        SacSettings,
        (spaces.Box, spaces.Discrete),
        for_discrete=f"{_ACTORS}.discrete_sac:DiscreteSac",
    ),
    "td3": Entry(f"{_ACTORS}.td3:Td3", Td3Settings, (spaces.Box,)),
    "tqc": Entry(f"{_ACTORS}.tqc:Tqc", TqcSettings, (spaces.Box,)),
    "crossq": Entry(f"{_ACTORS}.crossq:CrossQ", CrossQSettings, (spaces.Box,)),
    "spg": Entry(".permutations.spg:Spg", SpgSettings, (Permutation,)),
    "bc": Entry(".imitation.cloning:Cloning", CloningSettings),
    "gail": Entry(".imitation.gail:Gail", GailSettings),
}
"""The agents by name. Add an `Entry` to make your own available as `agent`."""


def check_action_space(agent: str, space: spaces.Space) -> None:
    """Refuses a space that the agent cannot act in, naming the agents that can."""
    known = {kind for entry in AGENTS.values() for kind in entry.action_spaces}
    kind = next((base for base in type(space).__mro__ if base in known), None)
    able = [name for name, entry in AGENTS.items() if kind in entry.action_spaces]
    if agent not in able:
        raise UsageError(
            f"{agent} cannot act in {space}. These agents can: {', '.join(able) or 'none'}."
        )
