"""The settings of every agent, and of the on-policy ones. No settings module loads TensorFlow."""

import dataclasses
from typing import Any, ClassVar, Self

from gymnasium import spaces

from ..data.errors import UsageError
from ..data.search import Multiples, Range, Search
from ..data.settings import Need, Settings, equals, given, setting, taken_by
from ..data.spaces import leaves

MAX_ENVS = 65_536
MAX_UNROLL_STEPS = 2**24
REWARD_SETTINGS = ("discount", "scale_rewards", "reward_scale_floor", "reward_clip")
_ACTIVATIONS = ("tanh", "relu", "elu", "gelu", "silu", "leaky_relu")
BOX_ACTIONS = Need(
    "a Box in the action", lambda run: run.action_space is None or has_box(run.action_space)
)
_IMAGES = Need(
    "an image in the observation", lambda run: not run.encoders or "image" in run.encoders
)
DISCOUNTS = Range(0.9, 0.9999, "near_one")
EVALUATIONS = Need("evaluations", lambda run: run.eval_every != 0)


def has_box(space: spaces.Space) -> bool:
    """Whether any part of the space is a Box."""
    return any(isinstance(leaf, spaces.Box) for _, leaf in leaves(space))


@dataclasses.dataclass(frozen=True, kw_only=True)
class DatasetSettings(Settings):
    """What the agents that learn from recorded episodes have."""

    demonstrations: tuple[str, ...] = setting(
        (),
        "A Minari dataset, a Stable Baselines or imitation .npz, or a D4RL HDF5 file. "
        "A task may bring its own.",
        repeated=True,
        path=True,
    )
    validation_share: float = setting(
        0.1,
        "Fraction of the demonstration episodes that is held out for validation.",
        low=0,
        high=0.9,
        fixed=True,
        needs=given("demonstrations"),
    )
    demonstration_memory: float = setting(
        512.0,
        "Megabytes of demonstrations in memory at once. Larger sets are loaded one part at a time.",
        low=0.001,
    )

    @property
    def needs_next_observations(self) -> bool:
        return False


@dataclasses.dataclass(frozen=True, kw_only=True)
class AgentSettings(Settings):
    """The settings of every agent."""

    collects: ClassVar[bool] = True
    """False for an agent that steps no environment in training, and draws from a data set."""
    uses_rewards: ClassVar[bool] = True
    """False for an agent that ignores them."""
    to_update_sooner: ClassVar[str] = "end episodes with --max_episode_steps"
    """Advice for a run that ends before the agent's first update."""
    unused: ClassVar[tuple[str, ...]] = ()
    """The inherited settings that mean nothing to this agent. A value for one is refused."""
    shapes_own_layers: ClassVar[tuple[str, ...]] = ()
    """Which of `hidden_sizes` and `activation` it also uses outside the builder's network."""
    tunable: ClassVar[tuple[str, ...]] = ("steps",)
    """The settings that it reads only through `Agent.setting_value`, so no program holds them."""
    search: ClassVar[Search] = {"learning_rate": Range(1e-4, 1e-2, "log")}
    """What `tune` tries. Each value of a setting that is neither live nor tunable is compiled."""
    branches: ClassVar[int] = 1
    """The most branches of its `Agent.fork`. Threads are set before the agent exists."""

    steps: int = setting(
        300_000, "Environment steps to train for.", low=1, high=10**15, counts_steps=True
    )
    patience: int = setting(
        0,
        "Stop after this many evaluations without a better score; 0 for never. "
        "An agent's default applies only if --steps is not given.",
        low=0,
        needs=EVALUATIONS,
    )
    num_envs: int = setting(
        16,
        "Number of environments that step in parallel, in each replica.",
        low=1,
        high=MAX_ENVS,
        fixed=True,
    )
    unroll_length: int = setting(
        128,
        "Steps of each environment in one rollout. A rollout is num_envs x unroll_length steps.",
        low=1,
    )
    overlap: bool = setting(
        False, "Collect the next rollout while learning from this one.", fixed=True
    )
    hidden_sizes: tuple[int, ...] = setting(
        (64, 64),
        "Widths of the dense layers.",
        low=1,
        high=16_384,
        fixed=True,
        needs=taken_by("network", "hidden_sizes"),
    )
    activation: str = setting(
        "tanh",
        "Activation of the dense layers.",
        choices=_ACTIVATIONS,
        fixed=True,
        needs=taken_by("network", "activation"),
    )
    layer_norm: bool = setting(
        False,
        "Normalise the outputs of each hidden layer before its activation.",
        fixed=True,
        needs=taken_by("network", "activation"),
    )
    encoder: tuple[str, ...] = setting(
        (),
        "Overrides the automatic observation encoder: vector, image, one_hot, codes, tokens or "
        "text, or KEY:ENCODER for one part of the observation.",
        fixed=True,
    )
    observation_scaling: str = setting(
        "running",
        "Scale vector observations by running statistics, by the space's bounds, or not at all.",
        choices=("running", "bounds", "none"),
        fixed=True,
        needs=Need(
            "a vector or an image in the observation",
            lambda run: not run.encoders or run.encoders & {"vector", "image"},
        ),
    )
    observation_clip: float = setting(
        10.0,
        "Clip observations to this size after normalising them by running statistics.",
        low=0.1,
        fixed=True,
        needs=equals("observation_scaling", "running"),
    )
    keep_inputs: int = setting(
        0,
        "Learn from only the first so many numbers of a vector observation; 0 for all. The export "
        "still takes the whole observation.",
        low=0,
        fixed=True,
        needs=Need(
            "a vector in the observation", lambda run: "vector" in (run.encoders or ["vector"])
        ),
    )
    downsample: int = setting(
        1,
        "Shrink images by this factor along each side, by averaging.",
        low=1,
        high=16,
        fixed=True,
        needs=_IMAGES,
    )
    normalize_pixels: bool = setting(
        False,
        "Normalise each pixel of an image by its own running statistics, so that what moves "
        "stands out from the background.",
        fixed=True,
        needs=_IMAGES,
    )
    discount: float = setting(0.99, "The discount factor (gamma).", low=0, high=1)
    scale_rewards: bool = setting(
        False, "Divide rewards by the running magnitude of the discounted returns.", fixed=True
    )
    reward_scale_floor: float = setting(
        0.0,
        "The smallest divisor that scale_rewards uses. With 1, sparse rewards are not magnified.",
        low=0,
        fixed=True,
        needs=given("scale_rewards"),
    )
    reward_clip: float = setting(
        0.0, "Clip rewards to this size after scaling; 0 for no clipping.", low=0
    )
    optimizer: str = setting(
        "adam", "The optimisation algorithm.", choices=("adam", "amsgrad", "rmsprop"), fixed=True
    )
    learning_rate: float = setting(1e-3, "The optimizer's step size.", low=0, live=True)
    anneal_learning_rate: bool = setting(
        True, "Lower the learning rate linearly to 0 over the run."
    )
    optimizer_epsilon: float = setting(1e-5, "Added to the optimizer's denominator.", low=1e-20)
    adam_beta1: float = setting(
        0.9,
        "The decay of Adam's running mean of gradients.",
        low=0,
        high=0.999,
        needs=equals("optimizer", "adam", "amsgrad"),
    )
    max_gradient_norm: float = setting(
        0.5, "Clip each network's gradient to this norm; 0 for no clipping.", low=0
    )
    gradient_norm: str = setting(
        "global",
        "What max_gradient_norm limits: the norm of all gradients together, "
        "or each variable's norm divided by its size.",
        choices=("global", "average"),
        needs=given("max_gradient_norm"),
    )
    precision: str = setting(
        "auto",
        "Convolutional networks learn in bfloat16 on a CPU that has it, unless this is float32. "
        "Weights, acting and exports are float32 either way.",
        choices=("auto", "float32"),
        needs=Need("a network with convolutions", lambda run: run.has_kernels),
    )
    agent_version: int = setting(
        3,
        "The rules for encoding observations and for what checkpoints hold. "
        "A run from an earlier release keeps its own.",
        low=1,
        high=3,
        fixed=True,
    )

    @classmethod
    def defaults_for(cls, action_space: spaces.Space) -> dict[str, Any]:
        """The defaults that differ for a new run with these actions."""
        return {}

    @property
    def encoder_kinds(self) -> dict[str, str]:
        """`encoder`, by the name of each part. The name "" stands for all."""
        return {key: kind for key, _, kind in (text.rpartition(":") for text in self.encoder)}

    @property
    def unroll_steps(self) -> int:
        """Environment steps in one rollout."""
        return self.num_envs * self.unroll_length

    @property
    def update_steps(self) -> int:
        """Steps that one update learns from."""
        return self.unroll_steps

    @property
    def overlapped_updates(self) -> float:
        """The updates from replay that run during each environment step."""
        return 0

    @property
    def uses_of_a_step(self) -> int:
        """How often each step of a rollout is learned from, if that is fixed."""
        return 1

    @property
    def dataset_settings(self) -> DatasetSettings | None:
        """The settings of its data set, if it learns from one."""
        return self if isinstance(self, DatasetSettings) else None

    @property
    def needs_goals(self) -> bool:
        """Whether it asks the environment what other goals would have paid."""
        return False

    @property
    def reads_in_order(self) -> bool:
        """Whether its batches from a data set must follow the episodes, for a recurrent network."""
        return False

    def live_names(self) -> list[str]:
        """The settings that may be edited during a run."""
        return [name for name, declared in self.declarations().items() if declared.rules.live]

    def builder_names(self) -> list[str]:
        """The settings that name its further networks."""
        return [name for name, declared in self.declarations().items() if declared.rules.builder]

    def share_of(self, replicas: int) -> Self:
        """The settings of one replica, which counts only its own steps."""
        shares = {
            name: -(-getattr(self, name) // replicas)
            for name, declared in self.declarations().items()
            if declared.rules.counts_steps or name == "steps"
        }
        return dataclasses.replace(self, **shares)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.unroll_steps > MAX_UNROLL_STEPS:
            raise UsageError(
                f"num_envs x unroll_length is {self.unroll_steps:,}: "
                f"the most is {MAX_UNROLL_STEPS:,}."
            )


@dataclasses.dataclass(frozen=True, kw_only=True)
class RecurrentSettings(AgentSettings):
    """The settings of the agents whose networks may have a memory."""

    recurrent_size: int = setting(
        0, "Width of a GRU after the dense layers; 0 for none.", low=0, high=16_384, fixed=True
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class EpochSettings(RecurrentSettings):
    """The settings of the agents that pass over each rollout in shuffled minibatches."""

    num_epochs: int = setting(10, "Passes over each rollout.", low=1, high=1000)
    num_minibatches: int = setting(
        8, "Minibatches, and so gradient steps, in each pass over a rollout.", low=1
    )

    @property
    def update_steps(self) -> int:
        return self.unroll_steps // self.num_minibatches

    @property
    def uses_of_a_step(self) -> int:
        return self.num_epochs

    def check_minibatches(self) -> None:
        """Refuses an uneven split. Until the environment is made, `num_envs` may yet change."""
        size, what = self.unroll_steps, "steps (num_envs x unroll_length)"
        if self.recurrent_size:
            size, what = self.num_envs, "sequences (num_envs)"
        if size % self.num_minibatches:
            divisors = [count for count in range(1, min(size, 4096) + 1) if size % count == 0]
            nearest = sorted(divisors, key=lambda count: abs(count - self.num_minibatches))[:2]
            raise UsageError(
                f"num_minibatches={self.num_minibatches} cannot split {size} {what} evenly. "
                f"Try {' or '.join(map(str, sorted(nearest)))}."
            )


@dataclasses.dataclass(frozen=True, kw_only=True)
class PolicyGradientSettings(AgentSettings):
    """The settings of the agents that sample actions from their policy."""

    tunable: ClassVar[tuple[str, ...]] = ("steps", "initial_std")
    search: ClassVar[Search] = {
        **AgentSettings.search,
        "discount": DISCOUNTS,
        "entropy_beta": Range(1e-4, 0.05, "log"),
        "initial_std": Range(0.25, 1.5, "log"),
    }

    entropy_beta: float = setting(0.0, "Weight of the entropy bonus.", low=0, live=True)
    explore_factor: float = setting(
        1.0, "Multiplies the logits before sampling: below 1 explores more.", low=1e-6, live=True
    )
    initial_std: float = setting(
        0.6,
        "Initial standard deviation of Box actions, on a scale where the bounds are -1 and 1.",
        low=1e-6,
        fixed=True,
        needs=BOX_ACTIONS,
    )
    tanh_mean: bool = setting(
        False,
        "Keep the mean of Box actions inside the bounds with tanh.",
        fixed=True,
        needs=BOX_ACTIONS,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class ActorCriticSettings(PolicyGradientSettings, RecurrentSettings):
    """The settings of the agents with a policy and a value network."""

    tunable: ClassVar[tuple[str, ...]] = (
        *PolicyGradientSettings.tunable,
        *("discount", "gae_lambda", "value_weight", "initial_value_gain"),
    )
    search: ClassVar[Search] = {
        **PolicyGradientSettings.search,
        "gae_lambda": Range(0.8, 0.999, "near_one"),
        "unroll_length": Multiples((0.25, 1, 4)),
    }

    scale_rewards: bool = True
    gae_lambda: float = setting(
        0.95,
        "The lambda of generalised advantage estimation: 0 has the most bias, and 1 the most "
        "variance.",
        low=0,
        high=1,
    )
    normalize_advantages: bool = setting(True, "Standardise the advantages of each rollout.")
    final_entropy_beta: float | None = setting(
        None, "Move the entropy bonus's weight linearly to this by the end of the run.", low=0
    )
    value_weight: float = setting(0.5, "Weight of the squared value error.", low=0)
    value_learning_rate: float | None = setting(
        None,
        "The value network's own learning rate. With share_trunk, that of its output layer.",
        low=0,
    )
    initial_value_gain: float = setting(
        1.0,
        "Scale of the first weights of the value's output layer. At 0, the policy stays as it is "
        "until the first reward.",
        low=0,
        fixed=True,
    )
    share_trunk: bool = setting(
        False, "Share the hidden layers between the policy and the value function.", fixed=True
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class PpoSettings(ActorCriticSettings, EpochSettings):
    """Proximal policy optimisation."""

    branches: ClassVar[int] = 2
    search: ClassVar[Search] = {**ActorCriticSettings.search, "clip_range": Range(0.1, 0.4)}

    initial_value_gain: float = 0.0
    reward_clip: float = 10.0
    objective: str = setting(
        "clip",
        "Clip the probability ratio, or use an adaptive KL penalty.",
        choices=("clip", "kl"),
        fixed=True,
    )
    clip_range: float = setting(
        0.2,
        "How far the probability ratio may move from 1.",
        low=0,
        live=True,
        needs=equals("objective", "clip"),
    )
    kl_target: float = setting(
        0.01,
        "The KL divergence per rollout that the adaptive penalty aims for.",
        low=1e-9,
        needs=equals("objective", "kl"),
    )
    kl_cutoff_weight: float = setting(
        1000.0,
        "Weight of the squared KL beyond twice kl_target.",
        low=0,
        needs=equals("objective", "kl"),
    )

    @classmethod
    def defaults_for(cls, action_space: spaces.Space) -> dict[str, Any]:
        if has_box(action_space):
            return {"unroll_length": 64}
        # These keep choices open until a rare reward comes. They slow continuous control down.
        return {"entropy_beta": 0.02, "discount": 0.995, "gae_lambda": 0.9}


@dataclasses.dataclass(frozen=True, kw_only=True)
class A2cSettings(ActorCriticSettings):
    """Advantage actor-critic."""

    steps: int = 500_000
    unroll_length: int = 8
    gae_lambda: float = 1.0
    entropy_beta: float = 0.003
    normalize_advantages: bool = True


@dataclasses.dataclass(frozen=True, kw_only=True)
class A3cSettings(A2cSettings):
    """A2C whose acting runs one unroll behind its learning."""

    overlap: bool = True


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReinforceSettings(PolicyGradientSettings):
    """REINFORCE."""

    search: ClassVar[Search] = {**PolicyGradientSettings.search, "discount": [0.95, 0.99, 0.999]}

    steps: int = 500_000
    unroll_length: int = setting(
        64,
        "Steps of each environment in one rollout. A rollout is num_envs x unroll_length steps.",
        low=1,
        fixed=True,
    )
    optimizer: str = "rmsprop"
    learning_rate: float = 2e-3
    max_gradient_norm: float = 1.0
    entropy_beta: float = 0.01
    episode_capacity: int | None = setting(
        None,
        "Steps of an unfinished episode stored for each environment. Earlier ones are summed into "
        "gradients, which is slower. By default the environment's step limit, up to 1,000.",
        low=1,
        high=10**6,
        fixed=True,
    )
    winning_return: float | None = setting(
        None, "An episode whose clipped return reaches this gets winning_advantage at each step."
    )
    winning_advantage: float = setting(
        0.01,
        "The advantage of each step of an episode that reaches winning_return.",
        needs=Need("winning_return", lambda run: run.winning_return is not None),
    )
