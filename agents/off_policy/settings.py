"""The settings that several off-policy agents share."""

import dataclasses
from typing import ClassVar

from ...data.search import Search
from ...data.settings import Settings, given, setting
from ..settings import DISCOUNTS, AgentSettings


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReplaySettings(AgentSettings):
    """The settings of the agents that learn from a replay buffer."""

    to_update_sooner: ClassVar[str] = "fewer --warmup_steps"
    search: ClassVar[Search] = {
        **AgentSettings.search,
        "discount": DISCOUNTS,
        "n_step": [1, 3, 10],
    }

    steps: int = 100_000
    overlap: bool = True
    activation: str = "relu"
    max_gradient_norm: float = 10.0
    optimizer_epsilon: float = 1e-8
    replay_capacity: int = setting(
        100_000, "Size of each replica's replay buffer, in steps.", low=1, high=10**9, fixed=True
    )
    batch_size: int = setting(
        128, "Steps sampled from the replay buffer for each update.", low=1, high=2**20
    )
    warmup_steps: int = setting(
        1000,
        "Steps of random actions before the first update, and after resuming without the replay "
        "buffer.",
        low=0,
        counts_steps=True,
    )
    update_interval: float = setting(
        4.0,
        "Environment steps per gradient update, in each replica. An update averages over the "
        "replicas.",
        low=1e-3,
    )
    n_step: int = setting(
        1, "The n of n-step returns: rewards summed before bootstrapping.", low=1, high=100
    )
    prioritized: bool = setting(
        False,
        "Prioritized experience replay: sample steps with large TD errors more often.",
        fixed=True,
    )
    priority_exponent: float = setting(
        0.6,
        "The exponent (alpha) of the priorities; 0 samples uniformly.",
        low=0,
        high=1,
        needs=given("prioritized"),
    )
    importance_exponent: float = setting(
        0.4,
        "The initial exponent (beta) of the importance-sampling weights. It rises to 1.",
        low=0,
        high=1,
        needs=given("prioritized"),
    )
    hindsight: bool = setting(
        False,
        "Hindsight experience replay: learn from goals that episodes went on to achieve.",
        fixed=True,
    )
    hindsight_share: float = setting(
        0.8,
        "Fraction of the sampled steps that get such a goal.",
        low=0,
        high=1,
        needs=given("hindsight"),
    )

    @property
    def needs_goals(self) -> bool:
        return self.hindsight

    @property
    def update_steps(self) -> int:
        return self.batch_size

    @property
    def overlapped_updates(self) -> float:
        return 1 / self.update_interval if self.overlap else 0


@dataclasses.dataclass(frozen=True, kw_only=True)
class QuantileSettings(Settings):
    """The settings of the agents that learn quantiles of the return."""

    num_quantiles: int = setting(
        25, "Quantiles of the return that each Q network gives.", low=1, high=1024, fixed=True
    )
    huber_threshold: float = setting(
        0.1,
        "The error (kappa), in scaled rewards, below which the quantile loss is quadratic. "
        "The learned distribution is blurred by about this much.",
        low=1e-6,
    )
