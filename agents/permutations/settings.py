"""The settings of Sinkhorn Policy Gradient."""

import dataclasses
from typing import ClassVar

from ...data.errors import UsageError
from ...data.search import Range, Search
from ...data.settings import equals, given, setting
from ..settings import REWARD_SETTINGS, AgentSettings


@dataclasses.dataclass(frozen=True, kw_only=True)
class SpgSettings(AgentSettings):
    """Sinkhorn Policy Gradient."""

    unused: ClassVar[tuple[str, ...]] = (
        *REWARD_SETTINGS,
        "encoder",
        "observation_scaling",
        "layer_norm",
    )
    search: ClassVar[Search] = {
        "learning_rate": Range(3e-4, 3e-2, "log"),
        "critic_learning_rate": Range(3e-4, 3e-2, "log"),
        "gumbel_noise": Range(0.1, 2.0, "log"),
        "soft_loss_weight": Range(1e-3, 1.0, "log"),
    }

    steps: int = 200_000
    num_envs: int = 128
    unroll_length: int = 1
    hidden_sizes: tuple[int, ...] = (32,)
    activation: str = "relu"
    learning_rate: float = 5e-3
    optimizer_epsilon: float = 1e-8
    max_gradient_norm: float = 1.0
    architecture: str = setting(
        "sets",
        "sets ignores the items' order and number; original is the paper's recurrent networks.",
        choices=("sets", "original"),
        fixed=True,
    )
    rounds: int = setting(
        3,
        "Layers that adjust each slot's scores from its neighbours, when ordering.",
        low=0,
        high=32,
        fixed=True,
        needs=equals("architecture", "sets"),
    )
    item_scaling: str = setting(
        "running",
        "Scale the actor's input by running statistics, by each instance's own centre and spread, "
        "or not at all.",
        choices=("running", "instance", "none"),
        fixed=True,
    )
    sinkhorn_temperature: float = setting(
        1.0, "Temperature of the Sinkhorn layer, which divides the logits.", low=1e-4, fixed=True
    )
    sinkhorn_iterations: int = setting(
        6, "Rounds of row and column normalisation.", low=1, high=100, fixed=True
    )
    gumbel_noise: float = setting(
        1.0, "Scale of the Gumbel noise on the logits during training.", low=0, live=True
    )
    swaps: int = setting(2, "Pairs of slots that an exploration step swaps.", low=0, high=100)
    start_epsilon: float = setting(
        0.5, "Initial probability that a step explores.", low=0, high=1, needs=given("swaps")
    )
    epsilon_decay: float = setting(
        0.0,
        "How much the probability of swapping falls in epsilon_decay_steps.",
        low=0,
        needs=given("swaps"),
    )
    epsilon_decay_steps: int = setting(
        1_000_000,
        "Steps over which the probability of swapping falls by epsilon_decay.",
        low=1,
        counts_steps=True,
        needs=given("epsilon_decay"),
    )
    soft_loss_weight: float = setting(
        0.01, "Weight of the critic's loss between soft and hard matrices.", low=0, live=True
    )
    critic_learning_rate: float = setting(
        1e-2, "Learning rate of spg's critic, or of GAIL's discriminator.", low=0, live=True
    )
    actor_decay_interval: int = setting(
        0, "Updates between cuts of the actor's learning rate by 5%; 0 for none.", low=0
    )
    critic_decay_interval: int = setting(
        0, "Updates between cuts of the critic's learning rate by 5%; 0 for none.", low=0
    )
    replay_capacity: int = setting(
        8192, "Size of each replica's replay buffer, in steps.", low=1, high=10**9, fixed=True
    )
    batch_size: int = setting(
        32, "Steps sampled from the replay buffer for each update.", low=1, high=2**20
    )
    update_interval: float = setting(
        32.0,
        "Environment steps per gradient update, in each replica. An update averages over the "
        "replicas.",
        low=1e-3,
    )

    @property
    def update_steps(self) -> int:
        return self.batch_size

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.replay_capacity < self.unroll_steps:
            raise UsageError(
                f"replay_capacity={self.replay_capacity} cannot hold one unroll. "
                f"Use at least {self.unroll_steps}."
            )
        if self.architecture == "original" and len(self.hidden_sizes) != 1:
            raise UsageError(
                f"hidden_sizes={self.hidden_sizes} does not suit the original networks, which "
                "have one width. Try --hidden_sizes=128."
            )
