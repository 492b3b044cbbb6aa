"""The fast path for convolutions learns what the plain one does, and repeats exactly."""

import contextlib

import numpy as np
import probes
import pytest

from lockstep.train.process import convolutions, programs

PIXELS = {"env": probes.BrightCorner, "frame_stack": 2, "normalize_pixels": True, "steps": 192}


@pytest.mark.parametrize("earlier_runs", [0, 1])
@pytest.mark.parametrize("agent", ["ppo", "dqn"])
@pytest.mark.slow
def test_in_float32_it_learns_what_the_plain_graph_does(fit, monkeypatch, agent, earlier_runs):
    monkeypatch.setattr(programs._cache, "runs", earlier_runs)
    # A larger epsilon keeps Adam from magnifying the rounding errors in tiny gradients.
    how = PIXELS | {"agent": agent, "precision": "float32", "optimizer_epsilon": 1e-3}
    fast = probes.weights(fit(**how).agent)
    monkeypatch.setattr(convolutions, "tracing", contextlib.contextmanager(lambda *_: (yield)))
    for name, value in probes.weights(fit(**how).agent).items():
        np.testing.assert_allclose(fast[name], value, atol=2e-4, rtol=1e-4, err_msg=name)


@pytest.mark.slow
def test_with_overlap_the_seed_alone_decides_the_weights(fit):
    how = PIXELS | {"agent": "dqn", "overlap": True, "downsample": 2}
    first, second = (probes.weights(fit(**how, log_every=every).agent) for every in (64, 192))
    np.testing.assert_equal(first, second)
