"""The settings of a run that belong to no agent and no task."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

from ...agents.registry import AGENTS
from ...agents.settings import EVALUATIONS
from ...data.boxes import MAX_WORDS, USUAL_WORDS
from ...data.errors import UsageError
from ...data.settings import Need, Settings, setting

_LEARNED = "words"


def _has_text(run: Any) -> bool:
    return "text" in (run.encoders or ["text"])


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunSettings(Settings):
    """The run"""

    agent: str = setting("ppo", "The algorithm.", choices=AGENTS.keys(), fixed=True)
    env: str = setting("", "A gymnasium id, module:Id or module:callable.", fixed=True, code=True)
    env_kwargs: dict = setting(
        {}, "Arguments for the environment, as a JSON object.", fixed=True, replaceable=True
    )
    wrapper: tuple[str, ...] = setting(
        (),
        "atari, or a module:callable that wraps a gymnasium environment.",
        fixed=True,
        repeated=True,
        code=True,
    )
    network: str = setting(
        "standard",
        "A built-in network (standard, dense, conv, ...), or a module:callable that returns a "
        "Keras model.",
        fixed=True,
        code=True,
    )
    frame_stack: int = setting(
        1, "Number of consecutive observations that the policy sees.", low=1, high=256, fixed=True
    )
    max_episode_steps: int | None = setting(
        None,
        "Truncate episodes after this many steps, in place of the environment's own limit.",
        low=1,
        high=2**31 - 1,
        fixed=True,
        replaceable=True,
    )
    action_masks: bool = setting(
        True, "Obey the environment's action mask, if it has one.", fixed=True
    )
    latency: tuple[int, ...] = setting(
        (0,),
        "Environment steps (ticks) until an action takes effect; LOW,HIGH draws it for each "
        "episode.",
        low=0,
        high=10_000,
        replaceable=True,
    )
    interval: tuple[int, ...] = setting(
        (1,),
        "Ticks between observations; LOW,HIGH draws it for each episode.",
        low=1,
        high=10_000,
        replaceable=True,
    )
    time_in_state: bool = setting(False, "Add latency and interval to the observation.", fixed=True)
    seed: int = setting(
        0, "Seeds weights, environments and exploration.", low=0, high=2**32 - 1, fixed=True
    )
    driver: str = setting(
        "batched", "The driver that collects rollouts.", choices=("batched", "tf_agents")
    )
    simulator: str = setting(
        "auto",
        "Where environments step: in the compiled graph, in this process, in worker processes, "
        "or on ale-py's native threads.",
        choices=("auto", "graph", "gymnasium", "processes", "native"),
    )
    num_workers: int | None = setting(
        None,
        "Worker processes, or native threads. By default one for each core.",
        low=1,
        high=1024,
        needs=Need(
            "simulator=auto, processes or native",
            lambda run: run.simulator in ("auto", "processes", "native") and not run.is_task,
        ),
    )
    env_timeout: float = setting(
        60.0, "Seconds that one step or reset may take; 0 for no limit.", low=0, high=10**6
    )
    log_every: int | None = setting(
        None, "Steps between log rows. By default 1% of the run, and at most 50,000.", low=1
    )
    eval_every: int | None = setting(
        None,
        "Steps between evaluations; 0 for none. By default 10% of the run, or 2% with patience.",
        low=0,
    )
    eval_episodes: int | None = setting(
        None,
        "Episodes in each evaluation. By default 20, rounded up so that every index of an "
        "environment function plays equally many, or a task's whole validation split.",
        low=1,
        high=10**7,
    )
    eval_max_steps: int | None = setting(
        None,
        "Evaluation truncates episodes after this many steps. By default 10,000, and only if the "
        "environment has no step limit.",
        low=1,
        replaceable=True,
    )
    best_by: str | None = setting(
        None,
        "The result of evaluation that picks the best checkpoint, such as success_rate or "
        "info/KEY; -NAME if lower is better. By default return_mean, or the score of a task or "
        "of an imitation agent.",
        needs=EVALUATIONS,
    )
    target_score: float | None = setting(
        None, "Stop once the score that picks the best checkpoint reaches this.", needs=EVALUATIONS
    )
    video_every: int = setting(
        0, "Steps between videos, written to videos/ in the run; 0 for none.", low=0
    )
    checkpoint_every: int | None = setting(
        None,
        "Steps between checkpoints; 0 for only the last. By default every 10 s, "
        "or more rarely where saving would take over 2% of the time.",
        low=0,
    )
    keep_checkpoints: int = setting(5, "Checkpoints kept besides the best.", low=1)
    checkpoint_exclude: tuple[str, ...] = setting(
        (),
        "Leave variables that match this regular expression out of checkpoints.",
        repeated=True,
    )
    stages: tuple[dict, ...] = setting(
        (),
        "A stage of a curriculum, as a JSON object: its length in steps, and any of "
        "max_episode_steps, critic_window and the live settings.",
        repeated=True,
    )
    init_from: tuple[str, ...] = setting(
        (),
        "Start from another run's weights: "
        "RUN[,include=PATTERN][,exclude=PATTERN][,rename=PATTERN:NEW][,checkpoint=WHICH].",
        fixed=True,
        repeated=True,
    )
    init_exclude: tuple[str, ...] = setting(
        (),
        "Do not load variables that match this regular expression from init_from.",
        fixed=True,
        repeated=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("latency", "interval"):
            if len(getattr(self, name)) not in (1, 2):
                raise UsageError(f"{name}={getattr(self, name)} must be one number, or LOW,HIGH.")

    @property
    def env_name(self) -> str:
        """The environment, for messages."""
        return self.env.removeprefix("instance:").removeprefix("abc:")

    @property
    def timing(self) -> dict | None:
        """The arguments of the latency wrapper, or None if it would change nothing."""
        if max(self.latency) == 0 and max(self.interval) == 1 and not self.time_in_state:
            return None
        return {name: getattr(self, name) for name in ("latency", "interval", "time_in_state")}


@dataclasses.dataclass(frozen=True, kw_only=True)
class SentenceSettings(Settings):
    """How the text in a gymnasium environment's observations is read."""

    sentence_encoder: str | None = setting(
        None,
        "A pretrained keras-hub text embedder, by name or folder, for the text in an observation. "
        "By default the embeddings of its words are learned.",
        fixed=True,
        path=True,
        built_in=(_LEARNED,),
        needs=Need("text in the observation", _has_text),
    )
    max_words: int = setting(
        USUAL_WORDS,
        "A text in the observation is cut after this many words.",
        low=1,
        high=MAX_WORDS,
        fixed=True,
        needs=Need(
            "text in the observation, and no pretrained sentence_encoder",
            lambda run: _has_text(run) and run.sentence_encoder in (None, _LEARNED),
        ),
    )

    @property
    def pretrained(self) -> str | None:
        """The name of the `sentence_encoder`, if it is a pretrained one."""
        return None if self.sentence_encoder == _LEARNED else self.sentence_encoder


@dataclasses.dataclass(frozen=True, kw_only=True)
class LaunchSettings(Settings):
    """This launch (not saved with the run)"""

    logdir: str = setting("", "The run's folder. If it holds a run, training resumes.")
    seeds: tuple[int, ...] = setting(
        (), "Train a run for each of these seeds, in LOGDIR/seed_N.", low=0, high=2**32 - 1
    )
    parallel: int | None = setting(
        None,
        "Seeds or trials to train at once; 1 keeps them in this process. By default as many as "
        "the cores and the memory suit.",
        low=1,
        high=1024,
    )
    config: str | None = setting(None, "A TOML or JSON file of settings.")
    preset: tuple[str, ...] = setting(
        (), "Named groups of settings, applied in order. none turns off the automatic preset."
    )
    debug: bool = setting(False, "Run eagerly in one process, so that breakpoints and prints work.")
    quiet: bool = setting(False, "Print only warnings and errors.")
    threads: int | None = setting(
        None,
        "Threads for each operation. By default one or two for small networks, else all cores.",
        low=1,
        high=1024,
    )
    allow_changed_env: bool = setting(
        False,
        "Resume even if the environment's wrappers or attributes differ from those that the run "
        "recorded.",
    )
    device: str = setting(
        "auto", "cpu, gpu or gpu:N. auto takes a GPU if there is one, unless the network is small."
    )
    acting_device: str | None = setting(
        None, "A separate device for collecting rollouts, such as cpu."
    )
    strategy: str | None = setting(
        None, "Join the workers that TF_CONFIG lists.", choices=("multi_worker",)
    )
    replicas: int = setting(1, "Start this many workers on this machine.", low=1, high=256)
    open_ports: bool = setting(
        False, "Let --replicas open unauthenticated ports where it cannot make a private network."
    )
    worker_timeout: float = setting(120.0, "Seconds to wait for another worker.", low=1, high=10**6)

    @classmethod
    def split(cls, given: Mapping[str, Any]) -> tuple[Self, dict[str, Any]]:
        """The launch's settings, and all the others."""
        return cls.pick(given), {
            name: value for name, value in given.items() if name not in cls.declarations()
        }
