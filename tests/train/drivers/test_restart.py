"""A compiled program outlives a run."""

import numpy as np
import probes
import pytest

from lockstep.data import UsageError
from lockstep.train.drivers import driver as drivers

OTHER = {"seed": 7, "steps": 192, "discount": 0.7, "learning_rate": 0.02}


def run_through(driver):
    while driver.step < driver.agent.settings.steps:
        driver.run(until=driver.agent.settings.steps)
    return {name: variable.numpy() for name, variable in driver.agent.variables().items()}


@pytest.mark.parametrize(
    ("fixed", "varied"),
    [
        ({"agent": "a3c", "recurrent_size": 3}, {"gae_lambda": 0.5, "value_weight": 2}),
        ({"agent": "dqn", "simulator": "gymnasium", "frame_stack": 2}, {"epsilon_decay_share": 1}),
        ({"agent": "sac", "env": "Pendulum-v1", "n_step": 2}, {"target_update_share": 0.5}),
    ],
    ids=lambda settings: settings.get("agent", ""),
)
@pytest.mark.slow
def test_a_restarted_driver_gives_the_run_that_a_new_one_does(trainer, monkeypatch, fixed, varied):
    used, new = (trainer(**fixed, **given)._parts.driver for given in ({}, OTHER | varied))
    first = run_through(used)
    used.restart(new.agent, OTHER["seed"])
    expected = run_through(new)
    monkeypatch.setattr(drivers, "prepared", None)  # Nothing more is traced.
    probes.assert_same(run_through(used), expected)
    assert getattr(used.agent, "inner", used.agent).settings == new.agent.settings
    assert not np.array_equal(first["policy/head/kernel"], expected["policy/head/kernel"])


def test_a_setting_that_is_compiled_in_is_refused(trainer):
    with pytest.raises(UsageError, match="Another num_epochs needs a new program"):
        trainer().agent.restart(trainer(num_epochs=2, discount=0.5).agent)
