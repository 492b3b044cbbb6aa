"""The settings of the agents that learn from demonstrations."""

import dataclasses
from typing import Any, ClassVar

from gymnasium import spaces

from ...data.errors import UsageError
from ...data.search import Range, Search
from ...data.settings import given, setting, taken_by
from ..settings import (
    REWARD_SETTINGS,
    AgentSettings,
    DatasetSettings,
    PolicyGradientSettings,
    PpoSettings,
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class CloningSettings(PolicyGradientSettings, DatasetSettings):
    """Behavioural cloning."""

    collects: ClassVar[bool] = False
    uses_rewards: ClassVar[bool] = False
    unused: ClassVar[tuple[str, ...]] = REWARD_SETTINGS
    search: ClassVar[Search] = {**AgentSettings.search, "hidden_sizes": [(64, 64), (256, 256)]}

    steps: int = 4_000_000
    unroll_length: int = 16
    learning_rate: float = 3e-3
    recurrent_size: int = setting(
        0, "Width of a GRU after the dense layers; 0 for none.", low=0, high=16_384, fixed=True
    )
    patience: int = 10

    @property
    def reads_in_order(self) -> bool:
        return self.recurrent_size > 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.overlap:
            raise UsageError("bc collects nothing, so overlap does not apply to it.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class GailSettings(PpoSettings, DatasetSettings):
    """Generative adversarial imitation learning."""

    uses_rewards: ClassVar[bool] = False
    shapes_own_layers: ClassVar[tuple[str, ...]] = ("activation",)
    tunable: ClassVar[tuple[str, ...]] = ("steps", "gae_lambda", "value_weight")
    search: ClassVar[Search] = {
        "learning_rate": Range(3e-5, 3e-3, "log"),
        "critic_learning_rate": Range(1e-4, 1e-2, "log"),
        "entropy_beta": Range(1e-4, 0.05, "log"),
    }

    steps: int = 500_000
    learning_rate: float = 3e-4
    value_learning_rate: float | None = 1e-3
    initial_value_gain: float = 1.0
    critic_loss: str = setting(
        "logistic",
        "The loss of the discriminator, which GAIL's flags call the critic.",
        choices=("logistic", "wasserstein"),
        fixed=True,
    )
    critic_network: str = setting(
        "frames",
        "The discriminator: a built-in network, or a module:callable that returns a Keras model "
        "from windows of steps to scores.",
        fixed=True,
        code=True,
        builder=True,
    )
    critic_sizes: tuple[int, ...] = setting(
        (64, 64),
        "Widths of the discriminator's layers.",
        low=1,
        high=16_384,
        fixed=True,
        needs=taken_by("critic_network", "hidden_sizes"),
    )
    critic_input: str = setting(
        "action",
        "What the discriminator sees of a step: the observation and the action, or only the next "
        "observation.",
        choices=("action", "next_observation"),
        fixed=True,
    )
    critic_window: int = setting(
        1,
        "Number of consecutive steps that the discriminator sees.",
        low=1,
        high=256,
        fixed=True,
        staged=True,
    )
    critic_updates: int = setting(20, "Discriminator updates for each rollout.", low=1, high=10_000)
    critic_batch_size: int = setting(
        256,
        "Windows from the demonstrations, and as many from the policy, in each discriminator "
        "update.",
        low=1,
        high=2**20,
    )
    critic_learning_rate: float = setting(
        1e-3, "Learning rate of spg's critic, or of GAIL's discriminator.", low=0, live=True
    )
    gradient_penalty: float | None = setting(
        None,
        "Weight of the discriminator's gradient penalty. By default 10 for wasserstein, and 0.1 "
        "for logistic.",
        low=0,
    )
    critic_pretraining: int = setting(
        0,
        "Initial steps during which only the discriminator and the value network learn. With "
        "share_trunk, only the value's output layer learns with it.",
        low=0,
        counts_steps=True,
    )
    cloning_updates: int = setting(
        0,
        "Behavioural cloning updates before the first step.",
        low=0,
        high=10**9,
        fixed=True,
    )
    cloning_batch_size: int = setting(
        256, "Steps in each cloning update.", low=1, high=2**20, needs=given("cloning_updates")
    )
    cloning_learning_rate: float = setting(
        3e-3, "Initial learning rate of the cloning updates.", low=0, needs=given("cloning_updates")
    )

    @classmethod
    def defaults_for(cls, action_space: spaces.Space) -> dict[str, Any]:
        return {}  # Its rewards are never rare.

    @property
    def needs_next_observations(self) -> bool:
        return self.critic_input == "next_observation"
