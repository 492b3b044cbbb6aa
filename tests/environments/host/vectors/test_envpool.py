"""EnvPool, where it is installed. It is too large for the `dev` extra."""

import numpy as np
import pytest

from lockstep.data import UsageError
from lockstep.environments.host.source import EnvironmentSource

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


def test_an_asynchronous_pool_is_refused():
    with pytest.raises(UsageError, match="asynchronous"):
        EnvironmentSource(pool(batch_size=2))
