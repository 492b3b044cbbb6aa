"""Calling a trained policy on one observation at a time."""

import functools
import operator
from collections.abc import Iterator, Mapping

import numpy as np
from gymnasium import spaces

from ...agents.agent import Agent
from ...data.boxes import Codes, ReadText, is_text, to_utf8
from ...data.errors import UsageError
from ...data.spaces import MASK_KEY, array_dtype, field_name, leaves
from ...data.transition import Nest
from ...environments.host.batch import split_actions
from ...environments.host.masks import MaskRules, has_mask
from .host_policy import HostPolicy, Sampling
from .policy_calls import acting_policy, best_policy

_NOISE_AT_ONCE = 256
_LARGEST = np.finfo(np.float32).max


class _Part:
    """One array of an observation: where it lies, and what it must be."""

    def __init__(self, path: tuple, space: spaces.Space, read_text: ReadText | None) -> None:
        self._path, self._space, self._dtype = path, space, array_dtype(space)
        self._read_text = read_text if is_text(space) else None
        self._name = field_name("observation", path)

    def batch(self, observation: Nest) -> np.ndarray:
        """Its value as a batch of one."""
        space = self._space
        try:
            given = functools.reduce(operator.getitem, self._path, observation)
            value = np.asarray(given)
        except LookupError, TypeError, ValueError:
            raise self._refusal(f"is missing, or is no array, in {observation!r:.80}") from None
        if self._read_text:
            return self._read_text([to_utf8(given, self._name)])
        if value.shape != space.shape or value.dtype.kind not in "biuf":
            raise self._refusal(f"has the shape {value.shape} and the type {value.dtype}")
        if value.dtype.kind == "f" and not (np.abs(value) <= _LARGEST).all():
            raise self._refusal("is NaN, or infinite as a float32")
        kept = value.astype(self._dtype, copy=False)
        if self._dtype.kind != "f" and (
            (kept is not value and (kept != value).any())
            or not (isinstance(space, spaces.Box) or space.contains(kept.astype(space.dtype)))
        ):
            raise self._refusal(f"is {value.tolist()!s:.80}")
        if isinstance(space, Codes) and (strays := kept[(kept < 0) | (kept > space.high)]).size:
            raise UsageError(space.refusal(self._name, self._path, strays[0]))
        return kept[None]

    def _refusal(self, fault: str) -> UsageError:
        return UsageError(
            f"{self._name} {fault}, but the policy takes one value of {self._space}. "
            "Pass what the environment gives, after the wrappers that it was trained with."
        )


def _check_lengths(space: spaces.Space, value: Nest) -> None:
    """Refuses more values than a Tuple has parts, since any of them may be the stray one."""
    if isinstance(space, spaces.Tuple) and isinstance(value, tuple | list | np.ndarray):
        if len(value) > len(space):
            raise UsageError(f"The policy takes {len(space)} values for {space}, not {len(value)}.")
        for part, item in zip(space, value, strict=False):
            _check_lengths(part, item)
    elif isinstance(space, spaces.Dict) and isinstance(value, Mapping):
        for key, part in space.items():
            _check_lengths(part, value.get(key))


class TrainedPolicy:
    """A function from one observation to one action, as gymnasium has them. See `Run.policy`.

    It keeps the recurrent state and the frame stack of one episode, so use one for each
    environment and each thread.
    """

    def __init__(
        self,
        agent: Agent,
        *,
        stochastic: bool = False,
        seed: int = 0,
        read_text: ReadText | None = None,
    ) -> None:
        self._observation_space = agent.context.observation_space
        self._action_space = agent.context.action_space
        self._parts = [
            _Part(path, leaf, read_text) for path, leaf in leaves(self._observation_space)
        ]
        self._masks = MaskRules(self._action_space) if has_mask(self._observation_space) else None
        self._policy = HostPolicy(acting_policy(agent, 1) if stochastic else best_policy(agent))
        self._policy.load(self._policy.function.current_weights())
        self._noise = _rows_of_noise(Sampling(agent, seed)) if stochastic else None

    def __call__(self, observation: Nest, action_mask: Nest = None) -> Nest:
        """Returns the action for one observation.

        Args:
            observation: As `reset` or `step` returned it.
            action_mask: The legal actions, where the environment gives them in `info` or through
                `action_masks()`.
        """
        if self._masks or action_mask is not None:
            observation = self._with_mask(observation, action_mask)
        _check_lengths(self._observation_space, observation)
        batch = [part.batch(observation) for part in self._parts]
        action, _ = self._policy(batch, next(self._noise) if self._noise else ())
        return split_actions(self._action_space, action)[0]

    def reset(self) -> None:
        """Forgets the episode so far. Call it whenever the environment is reset."""
        self._policy.restart()

    def _with_mask(self, observation: Nest, mask: Nest) -> Nest:
        space = self._observation_space
        if not (self._masks and isinstance(space, spaces.Dict)):
            raise UsageError("The policy was trained without an action mask. Leave it out.")
        # Training put the mask beside a Dict's parts, and any other observation under this key.
        parts = observation if isinstance(observation, Mapping) else {"observation": observation}
        if (mask := parts.get(MASK_KEY) if mask is None else mask) is None:
            raise UsageError(
                "The policy was trained with an action mask. Pass it too: "
                'policy(observation, info["action_mask"]), or env.action_masks() in its place.'
            )
        return {
            **parts,
            MASK_KEY: self._masks.legal(mask, done=False).reshape(space[MASK_KEY].shape),
        }


def _rows_of_noise(sampling: Sampling) -> Iterator[list[np.ndarray]]:
    """Drawing costs more than acting, so it is done for many actions at once."""
    while True:
        noise = sampling.draw(_NOISE_AT_ONCE)
        yield from ([leaf[row : row + 1] for leaf in noise] for row in range(_NOISE_AT_ONCE))
