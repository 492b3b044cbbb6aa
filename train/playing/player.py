"""Playing whole episodes with a trained policy, on the real environment."""

import copy
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf

from ...agents.agent import Agent
from ...data.seeds import derive_seed, seeded_globals
from ...data.transition import Nest
from ...environments.environment import Environment, Spaces, Step
from ...environments.episodes import share_evenly, summarize_episodes
from ...environments.infos import InfoMeans
from ...environments.task import Policy
from ..logs.console import warn
from ..logs.episodes import check_finite
from ..storage.identity import check_spaces
from .host_policy import HostPolicy, Sampling, pack
from .policy_calls import acting_policy, best_policy

_USUAL_CAP = 10_000


class Move(NamedTuple):
    """One step of a batch, valid until the next. `counted` marks the rows in play."""

    observation: Nest
    state: Nest
    action: Nest
    step: Step
    counted: np.ndarray


class Player:
    """Plays an agent's present weights on a batch of host environments.

    Args:
        sampling: Gives the noise, if actions are sampled.
        max_steps: Where to cut an episode. By default only where it might never end.

    Attributes:
        cut: How many episodes the last `moves` cut.
    """

    def __init__(
        self,
        agent: Agent,
        environment: Environment,
        sampling: Sampling | None = None,
        max_steps: int | None = None,
    ) -> None:
        self.agent, self.environment, self._sampling = agent, environment, sampling
        ends = environment.ends_by_itself or environment.max_episode_steps
        self._cap, self.cut = max_steps or (np.inf if ends else _USUAL_CAP), 0
        make_function = acting_policy if sampling else best_policy
        self._policy = HostPolicy(make_function(agent, environment.num_envs))

    def on(self, environment: Environment) -> Self:
        """A player of another batch of the same size, which saves compiling the policy again."""
        other = copy.copy(self)
        other.environment = environment
        return other

    def _shares(self, episodes: int, seed: int) -> np.ndarray:
        count = self.environment.num_envs
        if self.environment.members_differ:
            return share_evenly(episodes, count, seed)
        return np.bincount(np.arange(episodes) % count, minlength=count)

    def moves(
        self, episodes: int, seed: int, film: Callable[[], None] | None = None
    ) -> Iterator[Move]:
        """Plays exactly `episodes`, for the environments' own rewards.

        Each environment has a share, so short episodes gain nothing. To `film`, which is called
        before each step, the first plays them all.
        """
        self._policy.load(self._policy.function.current_weights())
        self.environment.show_own_rewards(True)
        left, self.cut = self._shares(episodes, seed), 0
        if film:
            left[0], left[1:] = episodes, 0
        with seeded_globals(derive_seed(seed)):
            # A batch is reset whole, so a row that reaches the cap waits for the next round.
            while left.any():
                yield from self._round(left, seed + self.cut, film)
        self.environment.show_own_rewards(False)

    def _round(
        self, left: np.ndarray, seed: int, before_step: Callable[[], None] | None
    ) -> Iterator[Move]:
        """Counts the episodes that it plays off those that are `left` for each row."""
        environment, policy, count = self.environment, self._policy, self.environment.num_envs
        observation, age, playing = environment.reset(seed), np.zeros(count, int), left > 0
        policy.restart()
        while playing.any():
            seen, state = [np.array(leaf) for leaf in _leaves(observation)], policy.packed_state()
            action, _ = policy(seen, self._sampling.draw(count) if self._sampling else ())
            if before_step:
                before_step()
            step = environment.step(action)
            age += 1
            counted = playing & step.valid if environment.has_invalid_steps else playing
            cut = counted & ~step.done & (age >= self._cap)
            marked = step._replace(truncated=step.truncated | cut)
            yield Move(pack(observation, seen), state, action, marked, counted)
            observation = step.observation
            if step.done.any() or cut.any():
                policy.forget(step.done)
                age[step.done] = 0
                self.cut += int(cut.sum())
                left -= counted & (step.done | cut)
                playing = playing & (left > 0) & ~cut

    def evaluate(self, episodes: int, seed: int, warn: Callable[[str], None]) -> dict[str, Any]:
        """The statistics of the episodes' returns and lengths, and of their last `info`."""
        running, finished, infos = np.zeros((2, self.environment.num_envs)), [], InfoMeans()
        shares, weights, is_uneven = (
            self._shares(episodes, seed),
            [],
            self.environment.members_differ,
        )
        for time, (observation, _, action, step, counted) in enumerate(self.moves(episodes, seed)):
            running[0] += step.reward
            running[1] += 1
            results = (step.reward, *_leaves(step.next_observation))
            if not all(np.isfinite(leaf).all() for leaf in results if leaf.dtype.kind == "f"):
                unroll = tf.nest.map_structure(lambda x: x[None], step.after(observation, action))
                check_finite(unroll, self.environment, time)
            running *= counted
            for row in np.flatnonzero(counted & step.done).tolist():
                finished.append(running[:, row].copy())
                weights.append(shares.max() / shares[row] if is_uneven else 1.0)
                infos.add([step.info[row]] if row in step.info else [], weights[-1])
                running[:, row] = 0
        returns, lengths = np.transpose(finished)
        scores = summarize_episodes(returns, lengths, weights) | infos.take(sum(weights))
        self.report_cuts(episodes, warn)
        return scores | ({"episodes_cut": self.cut} if self.cut else {})

    def report_cuts(self, episodes: int, warn: Callable[[str], None]) -> None:
        """Says so if the last `moves` cut any of its episodes."""
        if self.cut:
            warn(
                f"{self.cut} of {episodes} episodes were cut at the cap of {self._cap:,} steps, "
                f"before {self.environment.name} ended them. "
                "Set --max_episode_steps or --eval_max_steps."
            )


def open_player(policy: Policy, environment: Environment, max_steps: int | None) -> Player:
    """A player of a batch, which is closed if it does not fit the agent or its `Sampling`."""
    sampling = policy if isinstance(policy, Sampling) else None
    agent = sampling.agent if sampling else policy
    assert isinstance(agent, Agent)
    try:
        trained = Spaces(agent.context.observation_space, agent.context.action_space, None)
        check_spaces(trained, Spaces.of(environment), environment.name, warn)
        return Player(agent, environment, sampling, max_steps)
    except BaseException:
        environment.close()
        raise


def _leaves(nest: Nest) -> list[np.ndarray]:
    return tf.nest.flatten(nest) if isinstance(nest, dict | tuple) else [nest]
