"""EnvPool's pools. Their seed is fixed as they are made, so a seeded reset makes one anew."""

from typing import Any

from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from ....data.errors import UsageError
from ....data.transition import Nest

_OF_THE_MACHINE = ("num_threads", "thread_affinity_offset", "base_path")
_OF_THE_BATCH = ("num_envs", "batch_size", "seed", "env_seed")
_BOOKKEEPING = ("env_id", "players", "elapsed_step")
_AIDS_TO_LEARNING = ("reward_clip", "episodic_life")
_NO_LIMIT = 2**31 - 1


def is_envpool(env: object) -> bool:
    """Whether this is a pool with gymnasium's interface."""
    return any(kind.__name__ == "GymnasiumEnvPoolMixin" for kind in type(env).__mro__)


def _task_arguments(pool: Any, limit: int | None) -> dict[str, Any]:
    config = pool.spec.config._asdict()
    kept = {key: config[key] for key in config.keys() - {*_OF_THE_MACHINE, *_OF_THE_BATCH}}
    return {"kind": type(pool).__name__, **kept} | ({"max_episode_steps": limit} if limit else {})


class Pool(VectorEnv):
    """Pools like the user's, which is left untouched.

    Args:
        model: The user's pool.
        limit: A step limit in place of its own.
        render_mode: If given, the pool has one member, which is drawn.

    Attributes:
        arguments: Those that say what the task is.
        shows_own_scores: From the next seeded reset, Atari games are whole and not clipped.
    """

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(
        self, model: Any, limit: int | None = None, render_mode: str | None = None
    ) -> None:
        config = model.spec.config._asdict()
        if config["batch_size"] != config["num_envs"]:
            raise UsageError("it is asynchronous. Make it without batch_size.")
        if config["max_num_players"] > 1:
            raise UsageError("it has several players, and Lockstep needs an environment with one.")
        self.arguments = _task_arguments(model, limit)
        self.shows_own_scores = False
        # Where it finds no OpenGL library, EnvPool's MuJoCo ends the process.
        is_mujoco = any("mujoco" in kind.__module__ for kind in type(model).__mro__)
        self.render_mode = None if is_mujoco else render_mode
        self.num_envs = num_envs = 1 if render_mode else config["num_envs"]
        self._kind, self._spec, self._pool = type(model), model.spec, None
        self.single_observation_space = model.observation_space
        self.single_action_space = model.action_space
        self.observation_space = batch_space(model.observation_space, num_envs)
        self.action_space = batch_space(model.action_space, num_envs)

    @property
    def max_episode_steps(self) -> int | None:
        return self.arguments["max_episode_steps"] % _NO_LIMIT or None

    def _make(self, seed: int) -> Any:
        batch = {"num_envs": self.num_envs, "batch_size": self.num_envs, "env_seed": []}
        limit = self.arguments["max_episode_steps"]
        # Members count up from the seed, which must stay an int32.
        config = self._spec.config._replace(seed=seed % 2**30, max_episode_steps=limit, **batch)
        if self.shows_own_scores:
            config = config._replace(
                **dict.fromkeys(self.arguments.keys() & _AIDS_TO_LEARNING, False)
            )
        pool = self._kind(type(self._spec)(config))
        pool._render_mode = self.render_mode
        return pool

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Nest, dict]:
        if seed is not None or self._pool is None:
            self._pool = self._make(seed or 0)
        return self._pool.reset()

    def step(self, actions: Nest) -> tuple:
        assert self._pool is not None
        *outcome, info = self._pool.step(actions)
        return *outcome, {key: value for key, value in info.items() if key not in _BOOKKEEPING}

    def render(self) -> Any:
        assert self._pool is not None
        return self._pool.render()

    def close_extras(self, **_: Any) -> None:
        self._pool = None
