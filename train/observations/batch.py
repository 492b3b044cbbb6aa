"""A batch as its agent sees it: with its strings read, and its codes checked."""

import numpy as np
from gymnasium import spaces

from ...data.boxes import Codes, ReadText, Utf8, from_utf8, is_text
from ...data.spaces import field_name, leaves, map_space, replace_leaves
from ...data.transition import Nest, Transition
from ...environments.environment import Environment, Step
from ...environments.failures import EnvironmentFailure
from ...environments.host.text import texts_in

Texts = list[list[bytes]]
"""For each part of the observation that is text, the string of each environment."""

_SAME_AS_INSIDE = (
    *("name", "num_envs", "action_space", "max_episode_steps", "simulator"),
    *("ends_by_itself", "members_differ", "has_invalid_steps"),
)


class ReadBatch(Environment):
    """Gives the observations of a batch on the host in another space.

    Args:
        space: The batch's own, with some leaves replaced by those of `data.boxes`.
        read: From strings to the values of the leaves that are text.
    """

    def __init__(
        self,
        inner: Environment,
        space: spaces.Space,
        read: ReadText | None,
    ) -> None:
        vars(self).update({name: getattr(inner, name) for name in _SAME_AS_INSIDE})
        self.inner, self.observation_space, self._read = inner, space, read
        self._paths = {id(leaf): path for path, leaf in leaves(space)}
        self._before: Texts = []
        self._after: Texts = []
        self._present: Texts = []

    def _check(self, leaf: Codes, rows: np.ndarray) -> None:
        low, high = rows.min(), rows.max()
        if low < 0 or high > leaf.high.flat[0]:
            path = self._paths[id(leaf)]
            name = f"The {field_name('observation', path)} of {self.name}"
            raise EnvironmentFailure(leaf.refusal(name, path, low if low < 0 else high))

    def _perceive(self, observation: Nest) -> tuple[Nest, Texts]:
        texts: Texts = []

        def perceive(leaf: spaces.Space, rows: np.ndarray) -> np.ndarray:
            if isinstance(leaf, Codes):
                self._check(leaf, rows)
            elif self._read and is_text(leaf):
                texts.append(texts_in(rows))
                return self._read(texts[-1])
            return rows

        return map_space(perceive, self.observation_space, observation), texts

    def reset(self, seed: int) -> Nest:
        observation, self._present = self._perceive(self.inner.reset(seed))
        return observation

    def step(self, action: Nest) -> Step:
        step, self._before = self.inner.step(action), self._present
        following, self._after = self._perceive(step.next_observation)
        observation, self._present = self._perceive(step.observation)
        return step._replace(next_observation=following, observation=observation)

    def given_space(self) -> spaces.Space:
        own = dict(leaves(self.inner.observation_space))
        return replace_leaves(
            lambda path, leaf: Utf8() if is_text(leaf) else own[path], self.observation_space
        )

    def as_given(self, latest: Transition) -> Transition:
        def with_strings(observation: Nest, texts: Texts) -> Nest:
            strings = (np.array(from_utf8(part)) for part in texts)
            return map_space(
                lambda leaf, rows: next(strings) if is_text(leaf) else rows,
                self.observation_space,
                observation,
            )

        return latest._replace(
            observation=with_strings(latest.observation, self._before),
            next_observation=with_strings(latest.next_observation, self._after),
        )

    def set_step_limit(self, limit: int | None) -> None:
        self.inner.set_step_limit(limit)

    def picture(self) -> np.ndarray | None:
        return self.inner.picture()

    def show_own_rewards(self, shown: bool) -> None:
        self.inner.show_own_rewards(shown)

    def close(self) -> None:
        self.inner.close()
