"""The settings of the agents that act greedily on Q values."""

import dataclasses
from typing import ClassVar

from ....data.errors import UsageError
from ....data.search import Multiples, Range, Search
from ....data.settings import Need, setting
from ...settings import DISCOUNTS, AgentSettings, EpochSettings
from ..settings import QuantileSettings, ReplaySettings

_NOT_NOISY = Need("a network that is not noisy", lambda run: not vars(run).get("noisy"))
_EPSILONS: Search = {
    "end_epsilon": Range(0.01, 0.2, "log"),
    "epsilon_decay_share": Range(0.05, 0.8, "log"),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class EpsilonSettings(AgentSettings):
    """The settings of epsilon-greedy exploration."""

    start_epsilon: float = setting(
        1.0, "Initial probability of a random action.", low=0, high=1, needs=_NOT_NOISY
    )
    end_epsilon: float = setting(
        0.05, "Final probability of a random action.", low=0, high=1, live=True, needs=_NOT_NOISY
    )
    epsilon_decay_share: float = setting(
        0.2, "Fraction of the run over which epsilon falls.", low=1e-9, needs=_NOT_NOISY
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class DqnSettings(ReplaySettings, EpsilonSettings):
    """Deep Q-learning."""

    tunable: ClassVar[tuple[str, ...]] = (
        *("steps", "discount", "epsilon_decay_share", "target_update_interval"),
    )
    search: ClassVar[Search] = {
        **ReplaySettings.search,
        **_EPSILONS,
        "target_update_interval": Range(100, 10_000, "log"),
    }

    num_envs: int = 4
    unroll_length: int = 16
    hidden_sizes: tuple[int, ...] = (128, 128)
    optimizer: str = "amsgrad"
    scale_rewards: bool = True
    reward_scale_floor: float = 1.0
    n_step: int = 3
    double_q: bool = setting(True, "Double DQN: choose the next action with the online network.")
    dueling: bool = setting(True, "Dueling DQN: split Q into a value and advantages.", fixed=True)
    noisy: bool = setting(
        False, "Explore with noisy output layers in place of epsilon.", fixed=True
    )
    target_update_interval: int = setting(
        500, "Environment steps between copies to the target network.", low=1, counts_steps=True
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class C51Settings(DqnSettings):
    """Categorical DQN."""

    optimizer: str = "adam"
    num_atoms: int = setting(51, "How many values a return may take.", low=2, high=1024, fixed=True)
    support: tuple[float, ...] = setting(
        (-2.0, 2.0), "The lowest and the highest atom at the start, in scaled rewards.", fixed=True
    )
    widen_support: bool = setting(
        True, "Move the lowest and the highest atom outwards when returns fall beyond them."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.support) != 2 or self.support[0] >= self.support[1]:
            raise UsageError(f"support={self.support} must be two rising numbers, such as -10,10.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class QrDqnSettings(DqnSettings, QuantileSettings):
    """Quantile regression DQN."""

    optimizer: str = "adam"
    num_quantiles: int = 200


@dataclasses.dataclass(frozen=True, kw_only=True)
class PqnSettings(EpochSettings, EpsilonSettings):
    """Parallelised Q-learning."""

    tunable: ClassVar[tuple[str, ...]] = ("steps", "discount", "q_lambda", "epsilon_decay_share")
    search: ClassVar[Search] = {
        **AgentSettings.search,
        **_EPSILONS,
        "discount": DISCOUNTS,
        "q_lambda": Range(0.3, 0.99, "near_one"),
        "unroll_length": Multiples((0.25, 1)),
    }

    steps: int = 1_000_000
    num_envs: int = 128
    unroll_length: int = 32
    num_epochs: int = 2
    num_minibatches: int = 32
    hidden_sizes: tuple[int, ...] = (128, 128)
    activation: str = "relu"
    layer_norm: bool = True
    learning_rate: float = 5e-4
    max_gradient_norm: float = 10.0
    optimizer_epsilon: float = 1e-8
    scale_rewards: bool = True
    reward_scale_floor: float = 1.0
    q_lambda: float = setting(
        0.65,
        "The lambda of the targets: 0 bootstraps after one step, and 1 at the rollout's end.",
        low=0,
        high=1,
    )
