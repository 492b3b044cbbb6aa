"""What a task brings beyond its environment: scores, pictures, predictions and signatures."""

import abc
import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np
from gymnasium import Space

from ..data.boxes import ReadText
from ..data.buffers.goals import Goals
from ..data.demonstrations.episodes import Demonstrations
from ..data.errors import UsageError
from ..data.files.outputs import check_inside
from ..data.transition import Nest
from .environment import Environment

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLAYING_BATCH = 16


class Policy(Protocol):
    """A trained policy as a task sees it. All three are pure TensorFlow, for any batch size."""

    def initial_state(self, batch_size: Nest) -> Nest:
        """The state at an episode's start."""
        ...

    def best_action(self, observation: Nest, state: Nest) -> tuple[Nest, Nest]:
        """The deterministic action, and the next state."""
        ...

    def describe(self, observation: Nest, state: Nest) -> dict[str, Any]:
        """Further outputs by name, such as `probabilities` or `q_values`."""
        ...


@dataclasses.dataclass(frozen=True)
class TaskContext:
    """What a task is told about its run.

    Attributes:
        name: The environment's id.
        settings: An instance of the settings dataclass that the task registered.
        env_kwargs: `--env_kwargs`.
        folder: A folder in the run, not yet created, for what the task must keep.
        seed: The run's seed.
        say: Shows the user one line.
        callables: The settings of the form `module:callable` that the user passed in this process,
            loaded. A task never imports one itself, since opening a run must import nothing.
        is_new: Whether the run has no checkpoint yet, so that nothing rests on what `folder` holds.
        chosen: The settings that the user passed in this process, or whose value is a preset's.
            Any other comes only from the saved config, so it must cause no download or write.
    """

    name: str
    settings: Any
    env_kwargs: Mapping[str, Any]
    folder: Path
    seed: int
    say: Callable[[str], None]
    callables: Mapping[str, Callable] = dataclasses.field(default_factory=dict)
    is_new: bool = False
    chosen: Collection[str] = frozenset()

    def writable(self, name: str) -> Path:
        """The path of a file in `folder`, to give to `new_file`. Refused if `folder` is a link."""
        return check_inside(self.folder.parent, self.folder) / name


class Task(abc.ABC):
    """A task. Its constructor opens no data, because `export` and `predict` run without any.

    Attributes:
        score: The result of `evaluate` that picks the best checkpoint.
        higher_is_better: Which way `score` improves.
        latest_is_best: True where no score can rank checkpoints, as between rivals that both learn.
        score_uses_reward: If so, agents that ignore rewards pick by a score of their own.
        frames_per_second: How fast a video shows `frames`.
        page_steps: The steps between calls of `page`, which swaps data. By default, each log row.
        draws_episodes: True where `seed_episodes` chooses what is played, and there are no splits.
        can_follow: Whether its run may take over the compiled programs of another. Nothing that
            the seed decides may then be a constant of its environment.
        shares_environments: Whether evaluating or filming disturbs the training batch.
        observation_space, action_space: If they are known before `make_environment`. They help to
            choose a device and some defaults.
        fixed_num_envs: The only `num_envs` there is, if any.
        why_alone: If that is 1 because an object cannot be copied, the reason.
        read_text: If observations have text, a function from strings to what the agent takes.
        goals: For hindsight replay, once `make_environment` has been called.
    """

    score = "return_mean"
    higher_is_better = True
    latest_is_best = False
    score_uses_reward = True
    frames_per_second = 5.0
    page_steps: int | None = None
    draws_episodes = can_follow = shares_environments = False
    observation_space: Space | None = None
    action_space: Space | None = None
    fixed_num_envs: int | None = None
    why_alone: str | None = None
    read_text: ReadText | None = None
    goals: Goals | None = None

    @abc.abstractmethod
    def make_environment(self, num_envs: int, max_episode_steps: int | None) -> Environment:
        """The batch to train on."""

    def limit_episodes(self, environment: Environment, limit: int) -> Environment:
        """The training batch, or a new one in its place, with a curriculum stage's step limit."""
        if environment.simulator == "graph":
            environment.set_step_limit(limit)
            return environment
        environment.close()
        return self.make_environment(environment.num_envs, limit)

    def playing_batch(self, episodes: int, max_episode_steps: int | None = None) -> Environment:
        """A batch on which to record so many episodes. By default they are training's."""
        environment = self.make_environment(min(episodes, _PLAYING_BATCH), max_episode_steps)
        self.page(0)
        return environment

    def live_environment(self) -> Environment:
        """One environment that shows itself on the screen."""
        raise UsageError("This task has no live view. Use visualize.")

    def identifying_values(self) -> dict[str, str]:
        """What tells it from another task with the same settings. The run records this."""
        return {}

    def differs_from(self, described: Mapping[str, str]) -> list[str]:
        """The keys in which earlier `identifying_values` are not this task's."""
        return []

    def follow(self, earlier: Self) -> None:
        """Takes over what the task of an earlier run compiled, for the agent that they share."""

    def seed_episodes(self, seed: int) -> None:
        """Chooses the episodes of the next `evaluate` or `frames`, if it `draws_episodes`."""

    def demonstrations(self) -> Demonstrations | None:
        """What to imitate without `--demonstrations`. Called after `make_environment`."""
        return None

    def on_training_start(self, step: int, replicas: int) -> None:
        """Called on the first replica as training starts or resumes. It may write to the run."""

    def page(self, step: int) -> None:
        """Swaps data in between compiled calls: at the start, and then every `page_steps`."""

    @abc.abstractmethod
    def evaluate(
        self, policy: Policy, *, split: str | None, episodes: int | None
    ) -> dict[str, Any]:
        """Plays a split's episodes once each, or the first `episodes` of them.

        Training passes the split "validation". None means the split to report, usually the test
        one. The result holds `summarize_episodes(...)` and the task's own scores.
        """

    def frames(self, policy: Policy, *, split: str | None, episodes: int) -> Iterator[np.ndarray]:
        """The pictures of a video, as uint8 [height, width, 3] of one size."""
        raise UsageError("This task has no pictures to film.")

    def chart(self, policy: Policy, *, split: str | None) -> Figure:
        """A matplotlib figure that sums the policy up."""
        raise UsageError("This task has no chart. Name an .mp4 or .gif file.")

    def predict(self, policy: Policy, path: Path, **options: Any) -> Iterator[dict[str, Any]]:
        """A JSON-ready result for each input in a file or folder, given `predict`'s options."""
        raise UsageError("This task predicts nothing from files. Use export.")

    def signatures(self, policy: Policy) -> dict[str, Any]:
        """Further signatures for the export, as concrete functions that return dicts."""
        return {}

    def close(self) -> None:
        """Closes open files."""
