"""An Atari id with the standard preprocessing, on ale-py's own threads. Frames are the same."""

from typing import Any

import gymnasium
import numpy as np
from ale_py.vector_env import AtariVectorEnv
from gymnasium.vector.utils import batch_space

from ....data.transition import Nest
from ...objects.patches import is_patched

_PASSED_ON = (
    "game",
    "repeat_action_probability",
    "full_action_space",
    "max_num_frames_per_episode",
)
_MAKE_NO_DIFFERENCE = ("obs_type", "frameskip")


class NativeAtari(AtariVectorEnv):
    """Gives single frames and unclipped rewards, as gymnasium's `AtariPreprocessing` does."""

    def __init__(self, num_envs: int, threads: int, **arguments: Any) -> None:
        plain = {"stack_num": 1, "reward_clipping": False, "use_fire_reset": False}
        super().__init__(num_envs=num_envs, num_threads=threads, **plain, **arguments)
        self.single_observation_space = gymnasium.spaces.Box(0, 255, (84, 84), np.uint8)
        self.observation_space = batch_space(self.single_observation_space, num_envs)

    def reset(self, *, seed: Any = None, options: dict | None = None) -> tuple[Nest, dict]:
        if seed is not None:  # Its own would count up from this, past what it can hold.
            seed = np.random.default_rng(seed).integers(2**31 - 1, size=self.num_envs)
        stacks, info = super().reset(seed=seed, options=options)
        return stacks[:, 0], info

    def step(self, actions: np.ndarray) -> tuple:
        stacks, *outcome, info = super().step(actions)
        del info["env_id"]
        return stacks[:, 0], *outcome, info


def native_arguments(env: gymnasium.Env) -> dict[str, Any] | None:
    """For a game with the `atari` wrapper alone: what makes its `NativeAtari`, if anything does."""
    spec = env.unwrapped.spec
    if spec is None or spec.entry_point != "ale_py.env:AtariEnv" or is_patched(env):
        return None
    given = {name: value for name, value in spec.kwargs.items() if value is not None}
    if given.keys() - {*_PASSED_ON, *_MAKE_NO_DIFFERENCE}:
        return None
    # The two classes have different defaults, and only an id states them all.
    if not given.keys() >= set(_PASSED_ON) or not given["max_num_frames_per_episode"]:
        return None
    return {name: given[name] for name in _PASSED_ON}
