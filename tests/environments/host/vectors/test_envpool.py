"""EnvPool, where it is installed. It is too large for the `dev` extra."""

import numpy as np
import pytest

from lockstep.data import UsageError
from lockstep.environments.host.source import EnvironmentSource
from lockstep.train import Run

envpool = pytest.importorskip("envpool")


def pool(name="CartPole-v1", **arguments):
    return envpool.make(name, env_type="gymnasium", num_envs=4, **arguments)


@pytest.mark.parametrize("env", [pool, pool()], ids=["function", "object"])
def test_the_seed_and_the_step_limit_are_ours(env):
    with EnvironmentSource(env, max_episode_steps=3).make(4) as batch:
        first, again, other = (batch.reset(seed).copy() for seed in (1, 1, 2))
        assert (first == again).all() and (first != other).all()
        steps = [batch.step(np.zeros(4, int)) for _ in range(3)]
        assert steps[-1].truncated.all() and steps[-1].valid.all() and not steps[-1].info
        assert not batch.step(np.zeros(4, int)).valid.any()


def test_a_run_is_scored_without_reset_steps_and_filmed(fit, tmp_path):
    run = fit(env=pool(), max_episode_steps=5)
    scores = run.evaluate(12)
    assert scores["return_mean"] == scores["length_mean"] == 5
    run.visualize(tmp_path / "pool.gif", episodes=1)


def test_a_run_does_not_resume_on_a_pool_with_other_arguments(trainer, fit, tmp_path):
    fit(env=pool(max_episode_steps=9), logdir=tmp_path / "run")
    with pytest.raises(UsageError, match="allow_changed_env"):
        trainer(env=pool(max_episode_steps=8), logdir=tmp_path / "run")


@pytest.mark.parametrize("other", [{"name": "Pong-v5"}, {"name": "Qbert-v5", "frame_skip": 2}])
def test_games_and_their_arguments_are_told_apart(other):
    described = EnvironmentSource(pool("Qbert-v5")).identity.lasting()
    assert not EnvironmentSource(pool("Qbert-v5", seed=7)).differs_from(described)
    assert EnvironmentSource(pool(**other)).differs_from(described)


def test_scores_are_of_whole_games_and_not_clipped(fit, tmp_path):
    run = fit(env=pool("Qbert-v5", reward_clip=True, episodic_life=True), steps=64, logdir=tmp_path)
    plain = Run(tmp_path, env=pool("Qbert-v5"))
    assert run.evaluate(4, stochastic=True) == plain.evaluate(4, stochastic=True)
    with pytest.raises(UsageError, match="--env=MODULE:NAME"):
        Run(tmp_path).evaluate()


def test_a_mujoco_pool_is_filmed_without_its_picture(fit, tmp_path, capsys):
    fit(env=pool("Hopper-v4"), max_episode_steps=5).visualize(tmp_path / "pool.gif", episodes=1)
    assert "only the panel" in capsys.readouterr().err


def test_an_asynchronous_pool_is_refused():
    with pytest.raises(UsageError, match="asynchronous"):
        EnvironmentSource(pool(batch_size=2))
