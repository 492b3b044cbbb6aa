"""The settings of the agents whose policy climbs the Q values of critics."""

import dataclasses
from typing import Any, ClassVar

from gymnasium import spaces

from ....data.errors import UsageError
from ....data.search import Range, Search
from ....data.settings import Need, setting
from ...settings import BOX_ACTIONS, has_box
from ..settings import QuantileSettings, ReplaySettings

_DISCRETE_ACTIONS = Need(
    "a Discrete action", lambda run: run.action_space is None or not has_box(run.action_space)
)
_TARGET_SHARES: Search = {"target_update_share": Range(0.002, 0.1, "log")}
_TEMPERATURES: Search = {"initial_temperature": Range(0.01, 1.0, "log")}


@dataclasses.dataclass(frozen=True, kw_only=True)
class CriticSettings(ReplaySettings):
    """The settings of the agents with a replay buffer, a policy and critics."""

    shapes_own_layers: ClassVar[tuple[str, ...]] = ("hidden_sizes", "activation")

    num_envs: int = 1
    unroll_length: int = 16
    hidden_sizes: tuple[int, ...] = (128, 128)
    learning_rate: float = 2e-3
    replay_capacity: int = 1_000_000
    update_interval: float = 1.0
    n_step: int = 3
    max_gradient_norm: float = 0.0
    num_critics: int = setting(2, "How many critics there are.", low=1, high=32, fixed=True)
    critic_sizes: tuple[int, ...] = setting(
        (),
        "Widths of the critics' dense layers. By default hidden_sizes.",
        low=1,
        high=16_384,
        fixed=True,
        needs=BOX_ACTIONS,
    )
    target_update_share: float = setting(
        0.02,
        "The Polyak coefficient (tau): how far the target networks move each time.",
        low=0,
        high=1,
    )
    policy_delay: int = setting(
        1, "The policy and the target networks move in one of this many updates.", low=1, high=1000
    )
    policy_batch_share: float = setting(
        0.25,
        "The policy learns from only this fraction of each batch, which saves time.",
        low=1e-6,
        high=1,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Td3Settings(CriticSettings):
    """Twin delayed DDPG."""

    tunable: ClassVar[tuple[str, ...]] = ("steps", "discount", "target_update_share")
    search: ClassVar[Search] = {
        **ReplaySettings.search,
        **_TARGET_SHARES,
        "action_noise": Range(0.05, 0.6, "log"),
    }

    learning_rate: float = 1e-3
    policy_delay: int = 2
    policy_batch_share: float = 0.5
    action_noise: float = setting(
        0.1,
        "Standard deviation of the noise on actions, on a scale where the bounds are -1 and 1.",
        low=0,
        live=True,
    )
    target_noise: float = setting(0.2, "That of the noise on the targets' actions.", low=0)
    target_noise_clip: float = setting(
        0.5,
        "Clip the noise on the targets' actions to this size.",
        low=0,
        needs=Need("target_noise", lambda run: run.target_noise),
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class SoftSettings(CriticSettings):
    """The settings of the agents that are paid for entropy."""

    tunable: ClassVar[tuple[str, ...]] = (
        *("steps", "discount", "target_update_share", "initial_temperature"),
    )
    search: ClassVar[Search] = {**ReplaySettings.search, **_TARGET_SHARES, **_TEMPERATURES}

    initial_temperature: float = setting(
        1.0, "Initial temperature (alpha), the weight of the entropy.", low=1e-12, fixed=True
    )
    target_entropy: float | None = setting(
        None,
        "The entropy that the temperature is tuned towards. By default -1 per action dimension.",
        needs=BOX_ACTIONS,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class SacSettings(SoftSettings):
    """Soft actor-critic."""

    tunable: ClassVar[tuple[str, ...]] = (*SoftSettings.tunable, "target_entropy_share")
    search: ClassVar[Search] = {**SoftSettings.search, "target_entropy_share": Range(0.05, 0.9)}

    target_entropy_share: float = setting(
        0.25,
        "The entropy that the temperature is tuned towards, as a fraction of the most that the "
        "legal actions allow.",
        low=0,
        high=1,
        needs=_DISCRETE_ACTIONS,
    )

    @classmethod
    def defaults_for(cls, action_space: spaces.Space) -> dict[str, Any]:
        if has_box(action_space):
            return {}
        like_dqn = {"num_envs": 4, "update_interval": 4, "replay_capacity": 100_000}
        like_dqn |= {"scale_rewards": True, "reward_scale_floor": 1, "learning_rate": 1e-3}
        return like_dqn | {"initial_temperature": 0.1, "policy_batch_share": 1}


@dataclasses.dataclass(frozen=True, kw_only=True)
class TqcSettings(SoftSettings, QuantileSettings):
    """Truncated quantile critics."""

    dropped_quantiles: int = setting(
        2, "How many of the highest target quantiles are dropped, for each critic.", low=0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dropped_quantiles >= self.num_quantiles:
            raise UsageError(
                f"dropped_quantiles={self.dropped_quantiles} would leave none of "
                f"num_quantiles={self.num_quantiles}. Drop fewer."
            )


@dataclasses.dataclass(frozen=True, kw_only=True)
class CrossQSettings(SoftSettings):
    """CrossQ."""

    unused: ClassVar[tuple[str, ...]] = ("target_update_share",)
    search: ClassVar[Search] = {**ReplaySettings.search, **_TEMPERATURES}

    learning_rate: float = 1e-3
    adam_beta1: float = 0.5
    policy_delay: int = 3
    policy_batch_share: float = 1.0
    renorm_momentum: float = setting(
        0.99, "The momentum of the critics' batch renormalisation.", low=0, high=1, fixed=True
    )
