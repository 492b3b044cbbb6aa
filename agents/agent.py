"""The interface between an algorithm and the loop."""

import abc
import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf
from gymnasium import spaces

from ..data.buffers.goals import Goals
from ..data.buffers.pool import Pools
from ..data.errors import UsageError
from ..data.loops import Metrics, merged
from ..data.randomness import RandomStream
from ..data.tensors import clear, only_valid
from ..data.transition import Nest, Transition
from ..networks.builders import AfterLayerNorm, Builder, standard, with_embeddings
from ..networks.encoders import ObservationEncoder
from ..networks.keras_models.naming import Variables, named_variables, tensorflow_variable
from ..networks.keras_models.running import LONG_SEQUENCE, SHORT_SEQUENCE, adopt
from ..networks.network import Network
from ..networks.normalizers import AllMean, alone
from .optimizer import Optimizer
from .settings import AgentSettings


@dataclasses.dataclass(frozen=True)
class Context:
    """What an agent is told about its run.

    Attributes:
        observation_space: The observation space of one environment.
        action_space: The action space of one environment.
        seed: Seeds this replica's exploration and sampling.
        builder: Makes a new Keras model of hidden layers (a trunk) each time it is called.
        max_episode_steps: The environment's step limit, if known.
        frame_stack: Above 1, the observation's leaves start with an axis of that many frames.
        training: False when the agent will only act, and so needs no replay.
        all_mean: Whatever replicas must agree on passes through this.
        demonstrations: For an agent that learns from them, while it trains.
        builders: Of its further networks, by the name of each setting that is a `builder`.
        goals: The environment's rules for goals, if the settings have `needs_goals`.
    """

    observation_space: spaces.Space
    action_space: spaces.Space
    seed: int = 0
    builder: Builder = standard
    max_episode_steps: int | None = None
    frame_stack: int = 1
    training: bool = True
    all_mean: AllMean = alone
    demonstrations: Pools | None = None
    builders: Mapping[str, Builder] = dataclasses.field(default_factory=dict)
    goals: Goals | None = None


class Fork(NamedTuple):
    """`learn` in two phases. The branches take what `begin` gives, and may run at the same time."""

    begin: Callable[[Transition], Nest]
    branches: Sequence[Callable[[Nest], Metrics]]

    def finish(self, batch: Nest, wrap: Callable = lambda branch: branch) -> Metrics:
        """Runs the branches, each through `wrap`, on what `begin` gave."""
        return merged(wrap(branch)(batch) for branch in self.branches)


class Agent[SettingsType: AgentSettings](abc.ABC):
    """An algorithm. Every method that takes tensors works on batches, under XLA and eagerly.

    `act`, `best_action` and `describe` are pure functions of their arguments and of Keras
    variables, so that drivers can run them on a copy of the weights or through TFLite.

    Attributes:
        step: Environment steps learned from so far. The driver advances it after `learn`.
        encoder: Turns a batch of raw observations into the input of its networks.
        random: Its `next()` gives a new seed for the functions of `lockstep.data.randomness`.
        live: The settings that may be edited during a run, as variables.
        tunable: Those that `settings.tunable` names, as float64 variables.
        acts_on_host: True if `act` calls Python through `tf.numpy_function`.
        learns_on_host: True if `learn` does. Only its `compilable` parts are then compiled.
        score: For an agent that ignores rewards, the result of `validate` that picks the best
            checkpoint. Lower is better.
        honours_valid: Whether `learn` leaves out the steps that are not `valid`. A subclass with a
            `learn` of its own must say so again, or is never given such a step.
        replica_state: The parts of `training_state` that each replica keeps to itself.
        derived_state: Those that `on_initialized` makes anew if a checkpoint lacks them.
    """

    acts_on_host = learns_on_host = honours_valid = False
    replica_state: tuple[str, ...] = ("replay", "unfinished", "random")
    derived_state: tuple[str, ...] = ("target",)
    score = ""
    _forked_learn: Callable | None = None

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        if "fork" in vars(cls):
            cls._forked_learn = cls.learn
        if "learn" in vars(cls):
            cls.honours_valid = vars(cls).get("honours_valid", False)

    def __init__(self, settings: SettingsType, context: Context) -> None:
        self.settings = settings
        self.context = context
        self.step = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.random = RandomStream(context.seed, "agent")
        self.live = {
            name: keras.Variable(float(getattr(settings, name)), dtype="float32", trainable=False)
            for name in settings.live_names()
        }
        self.tunable = {
            name: tf.Variable(float(getattr(settings, name)), dtype=tf.float64, trainable=False)
            for name in settings.tunable
        }
        self.encoder = self.new_encoder(context.all_mean)
        self.optimizers: list[Optimizer] = []

    def initial_state(self, batch_size: int | tf.Tensor) -> Nest:
        """What the policy remembers at an episode's start. It is all zeros, and () for none."""
        return ()

    @abc.abstractmethod
    def draw_noise(self, seed: tf.Tensor, count: int, step: tf.Tensor) -> Nest:
        """The randomness for `count` actions near this `step` of the run: leaves [count, ...]."""

    @abc.abstractmethod
    def act(self, observation: Nest, state: Nest, noise: Nest) -> tuple[Nest, Nest, Nest]:
        """An exploring action in the action space, the extras for `learn`, and the next state."""

    @abc.abstractmethod
    def best_action(self, observation: Nest, state: Nest) -> tuple[Nest, Nest]:
        """The action to evaluate and export, and the next state. Pure TensorFlow, any batch."""

    def describe(self, observation: Nest, state: Nest) -> dict[str, tf.Tensor]:
        """Why the policy acts as it does, such as `probabilities`. Exported and drawn in videos."""
        return {}

    @abc.abstractmethod
    def learn(self, unroll: Transition) -> Metrics:
        """Learns from the next rollout [time, environment] and returns single numbers to log.

        An agent that does not update on every rollout returns the number of `updates` too.
        """

    def fork(self) -> Fork:
        """`learn`, with any parts of it that change different variables as separate branches."""
        return Fork(self.learn, [dict])

    def faithful_fork(self) -> Fork:
        """What drivers run: `fork`, unless the `learn` that it stands for has been replaced."""
        return self.fork() if self.learn == self._forked_learn else Agent.fork(self)

    @abc.abstractmethod
    def models(self) -> dict[str, Any]:
        """The parts that hold what was learned, by name. `--init_from` can load these.

        Each is a variable, a Keras layer, a `Network` or other object with `variables()`, or a
        list or dict of those.
        """

    def training_state(self) -> dict[str, Any]:
        """The other parts that an exact resume needs, such as optimizers and replay."""
        return {}

    def model_variables(self) -> Variables:
        """The variables of `models` and of the observation normaliser."""
        return named_variables({"normalizer": self.encoder, **self.models()})

    def variables(self) -> Variables:
        """Everything to checkpoint."""
        rest = {"step": self.step, "random": self.random, **self.training_state()}
        return named_variables({"": self.model_variables(), **rest})

    def on_initialized(self) -> None:
        """Called once weights were loaded from other runs, to update copies such as targets."""

    def warm_up(self, compile: Callable, say: Callable[[str], None]) -> None:
        """Called on every replica before a new run's first step. `compile` takes a function."""

    def enter_stage(self, values: Mapping[str, Any]) -> None:
        """Called with a curriculum stage's settings as it begins, and on resuming in it."""

    def validate(self, episode_length: float) -> dict[str, float]:
        """Its own scores, given an evaluation's mean episode length. It runs on one replica."""
        return {}

    def frame_scores(self, observation: Nest, action: Nest = ()) -> tf.Tensor | None:
        """How much each step of one episode [time, ...] looks like a demonstration, if it knows."""
        return None

    def restart(self, fresh: Agent) -> None:
        """Becomes `fresh` in place, so that what was compiled for this agent serves another run.

        The two may differ in their seed, their live settings and their `tunable` ones.
        """
        free = {*self.live, *self.tunable}
        old, new = (dataclasses.asdict(agent.settings) for agent in (self, fresh))
        if compiled_in := [name for name in old.keys() - free if old[name] != new[name]]:
            raise UsageError(f"Another {', '.join(sorted(compiled_in))} needs a new program.")
        states = [
            named_variables([agent.variables(), agent.live, agent.tunable])
            for agent in (self, fresh)
        ]
        clear([optimizer.gradient for optimizer in self.optimizers])
        for name, variable in states[0].items():
            variable.assign(tensorflow_variable(states[1][name]))
        self.settings, self.context = fresh.settings, fresh.context

    def abandon_episodes(self) -> None:
        """Called when every environment was reset in mid-episode, as on resuming a Python one."""

    def observe(self, observation: Nest, networks: Iterable[Network], valid: Nest = ()) -> None:
        """Updates the normaliser, and the networks' batch normalisation, from a batch [N, ...]."""
        observation = only_valid(observation, valid)
        self.encoder.update(observation)
        for network in networks:
            network.update_statistics(self.encoder(observation), self.context.all_mean)

    def new_encoder(self, all_mean: AllMean, *, learns_words: bool = True) -> ObservationEncoder:
        """An encoder of observations with this agent's settings, and statistics of its own."""
        return ObservationEncoder(
            self.context.observation_space,
            self.settings.encoder_kinds,
            scaling=self.settings.observation_scaling,
            clip=self.settings.observation_clip,
            stacked=self.context.frame_stack > 1,
            all_mean=all_mean,
            version=self.settings.agent_version,
            downsample=self.settings.downsample,
            normalize_pixels=self.settings.normalize_pixels,
            keep_inputs=self.settings.keep_inputs,
            learns_words=learns_words,
        )

    def activation(self) -> str:
        """That of the hidden layers, as builders take it."""
        name = self.settings.activation
        return AfterLayerNorm(name) if self.settings.layer_norm else name

    def new_trunk(self, hidden_sizes: tuple[int, ...] | None = None) -> keras.Model:
        """A new model from encoded observations to features."""
        sizes = self.settings.hidden_sizes if hidden_sizes is None else hidden_sizes
        builder, space = self.context.builder, self.encoder.space
        trunk = with_embeddings(builder, space, sizes, self.activation())
        # A long unrolled sequence is slow to compile, which an agent that is exported need not be.
        return adopt(trunk, SHORT_SEQUENCE if self.context.training else LONG_SEQUENCE)

    def new_optimizer(self, weights: list[keras.Variable]) -> Optimizer:
        """An optimizer with this agent's settings, whose gradients TensorBoard shows."""
        self.optimizers.append(Optimizer(weights, self.settings, self.context.all_mean))
        return self.optimizers[-1]

    def setting_value(self, name: str, dtype: tf.DType = tf.float32) -> tf.Tensor:
        """A numeric setting. If it is `tunable`, a compiled program reads its present value."""
        if name in self.tunable:
            return tf.cast(self.tunable[name], dtype)
        return tf.constant(getattr(self.settings, name), dtype)

    def progress(self, step: tf.Tensor | None = None) -> tf.Tensor:
        """The share of the run that is over, now or at `step`."""
        done = tf.cast(self.step if step is None else step, tf.float32)
        return tf.minimum(done * (1 / self.setting_value("steps")), 1.0)

    def times_due(self, interval: float | tf.Tensor) -> tf.Tensor:
        """How many multiples of `interval` environment steps the present rollout passes."""
        start = tf.cast(self.step, tf.float64)
        end = start + self.settings.unroll_steps
        return tf.cast(tf.floor(end / interval) - tf.floor(start / interval), tf.int32)

    def annealing(self) -> tf.Tensor:
        """What the schedule multiplies learning rates by."""
        return 1 - self.progress() if self.settings.anneal_learning_rate else tf.constant(1.0)

    def learning_rate(self) -> tf.Tensor:
        """The present learning rate."""
        return self.live["learning_rate"].value * self.annealing()
