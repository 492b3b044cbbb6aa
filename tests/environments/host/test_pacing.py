"""When `simulator="auto"` starts workers."""

import pytest

from lockstep.environments.host import pacing


def test_workers_pay_only_for_slow_steps_in_a_long_run():
    assert pacing.workers_pay(1e-3, num_envs=8, workers=2, steps=100_000)
    assert not pacing.workers_pay(1e-5, num_envs=8, workers=2, steps=10**8)
    assert not pacing.workers_pay(1e-3, num_envs=8, workers=2, steps=1000)


@pytest.mark.parametrize(("overlap", "simulator"), [(True, "gymnasium"), (False, "processes")])
def test_steps_during_updates_need_no_workers(trainer, monkeypatch, capsys, overlap, simulator):
    monkeypatch.setattr(pacing, "seconds_per_step", lambda batch: 3e-4)
    given = {"agent": "dqn", "env": "FrozenLake-v1", "num_workers": 2, "steps": 10**6}
    trainer(**given, overlap=overlap)
    assert f"{simulator} simulator" in capsys.readouterr().out
