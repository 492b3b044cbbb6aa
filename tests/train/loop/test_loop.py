import functools
import importlib.util
import threading
import types

import gymnasium
import numpy as np
import probes
import pytest

from lockstep.data import UsageError
from lockstep.train import Run
from lockstep.train.drivers import choice, collectors, driver
from lockstep.train.logs.episodes import EpisodeLog
from lockstep.train.logs.reader import read_rows
from lockstep.train.outputs import panels
from lockstep.train.storage.checkpoints import Checkpoints


@pytest.mark.slow
def test_a_seed_gives_the_same_weights_in_process_and_with_workers(fit):
    here, workers, other = (
        probes.weights(fit(agent="a3c", **own).agent)
        for own in (
            {"simulator": "gymnasium"},
            {"simulator": "processes"},
            {"simulator": "gymnasium", "seed": 1},
        )
    )
    probes.assert_same(here, workers)
    assert not np.array_equal(here["normalizer/mean"], other["normalizer/mean"])


@pytest.mark.skipif(not importlib.util.find_spec("tf_agents"), reason="TF-Agents is not installed")
@pytest.mark.parametrize(
    "settings",
    [{"recurrent_size": 4}, {"agent": "sac", "env": "Pendulum-v1", "max_episode_steps": 9}],
    ids=str,
)
@pytest.mark.slow
def test_both_drivers_learn_the_same_weights(fit, monkeypatch, settings):
    monkeypatch.setattr(choice, "_forking_pays", lambda agent: True)
    ours, stock = (
        probes.weights(fit(driver=driver, **settings).agent) for driver in ("batched", "tf_agents")
    )
    for name in ours:
        np.testing.assert_allclose(ours[name], stock[name], atol=1e-4, err_msg=name)


@pytest.mark.parametrize("simulator", ["graph", "gymnasium"])
@pytest.mark.slow
def test_learning_on_two_cores_gives_what_it_gives_on_one(trainer, monkeypatch, simulator):
    monkeypatch.setattr(choice, "_forking_pays", lambda agent: forks)
    results = []
    for forks in (False, True):
        own = trainer(simulator=simulator, objective="kl", log_every=128)
        row = read_rows(own.train().folder.metrics)[-1]
        assert own._parts.driver._forks == forks
        losses = {name: value for name, value in row.items() if name.startswith("agent/")}
        results.append(probes.weights(own.agent) | losses)
    for name, value in results[0].items():
        np.testing.assert_allclose(results[1][name], value, atol=1e-4, err_msg=name)


@pytest.mark.slow
def test_acting_row_by_row_gives_the_same_run(fit, monkeypatch):
    whole = probes.weights(fit(agent="a2c", recurrent_size=4).agent)
    monkeypatch.setattr(collectors, "_LONG_RUN", 0)
    for name, value in probes.weights(fit(agent="a2c", recurrent_size=4).agent).items():
        np.testing.assert_allclose(value, whole[name], atol=1e-4, err_msg=name)


def test_convolutions_learn_outside_xla_on_a_cpu(trainer):
    assert trainer()._parts.driver.xla
    assert not trainer(env=probes.BrightCorner)._parts.driver.xla


@pytest.mark.slow
def test_a3c_acts_while_it_learns_and_lags_one_unroll_on_either_path(fit, monkeypatch):
    fused = fit(agent="a3c", log_every=256, steps=640)
    learners, learn = set(), driver.StepwiseDriver._learn_from
    monkeypatch.setattr(
        driver.StepwiseDriver,
        "_learn_from",
        lambda *own: learners.add(threading.current_thread()) or learn(*own),
    )
    threaded, synchronous = (
        fit(agent="a3c", acting_device="cpu", log_every=256, steps=640),
        fit(agent="a2c", steps=640),
    )
    assert learners and threading.current_thread() not in learners
    kernels = [
        probes.weights(run.agent)["policy/head/kernel"] for run in (fused, threaded, synchronous)
    ]
    np.testing.assert_allclose(kernels[0], kernels[1], atol=1e-6)
    assert np.abs(kernels[0] - kernels[2]).max() > 1e-5


def test_scores_hooks_and_schedules_with_one_compilation(trainer, monkeypatch):
    traces, iterate = [], driver.FusedDriver._iterate
    monkeypatch.setattr(
        driver.FusedDriver, "_iterate", lambda *own: traces.append(1) or iterate(*own)
    )

    def hook(own, row):
        row["mine"] = 2.0 * own.step
        if own.step >= 900:
            own.stop()

    own = trainer(steps=1280, eval_every=320, log_every=100, eval_episodes=2, hooks=[hook])
    assert [(score["step"], score["episodes"]) for score in own.scores()] == [
        (320, 2),
        (640, 2),
        (960, 2),
    ]
    rows = read_rows(own._parts.folder.metrics)
    assert [row["mine"] for row in rows] == [2 * row["step"] for row in rows]
    np.testing.assert_allclose(
        [row["agent/learning_rate"] for row in rows],
        [1e-3 * (1 - row["step"] / 1280) for row in rows],
        rtol=1e-4,
    )
    assert len(traces) == 1


@pytest.mark.parametrize(("fault", "agent"), [("reward", "ppo"), ("observation", "dqn")])
def test_a_nan_stops_the_run_and_spares_the_last_good_checkpoint(fit, tmp_path, fault, agent):
    with pytest.raises(
        UsageError,
        match=rf"Environment 1 of probes:Faulty gave a NaN or infinite {fault} at its step 100\.",
    ):
        fit(
            agent=agent,
            env=functools.partial(probes.Faulty, fault=fault, at=100),
            steps=1000,
            checkpoint_every=64,
            logdir=tmp_path / "run",
        )
    last = Checkpoints(tmp_path / "run" / "checkpoints").newest_first()[0]
    assert last.step == 384
    assert all(np.isfinite(value).all() for value in last.read(last.shapes()).values())


def test_evaluation_plays_exactly_its_episodes_with_no_bias_and_stops_at_a_cap(fit, capsys):
    run = fit(env=lambda: probes.Counter(10, 7.0), agent="a2c", reward_clip=1)
    assert {row.get("train/return_mean") for row in read_rows(run.folder.metrics)} == {70}
    scores = Run(run.folder.path, env=probes.ShortOrLong).evaluate(401)
    assert (scores["episodes"], scores["length_mean"]) == (401, pytest.approx(50, abs=7))
    scores = Run(run.folder.path, env=lambda: probes.Counter(length=0), eval_max_steps=30).evaluate(
        40
    )
    assert (scores["episodes"], scores["length_mean"], scores["episodes_cut"]) == (40, 30, 40)
    assert "cap of 30 steps" in capsys.readouterr().err


def test_the_episode_log_matches_a_plain_loop():
    random = np.random.default_rng(0)
    rewards, done = random.normal(size=(60, 3)), random.random((60, 3)) < 0.15
    log, expected = EpisodeLog(type("Batch", (), {"num_envs": 3})), []
    for start, end in ((0, 1), (1, 25), (25, 26), (26, 60)):
        log.add(rewards[start:end], done[start:end].astype(float), start)
    for env in range(3):
        episodes = np.split(rewards[:, env], np.flatnonzero(done[:, env]) + 1)[:-1]
        expected += [(own.sum(), len(own)) for own in episodes]
    np.testing.assert_allclose(sorted(zip(*log.take(), strict=True)), sorted(expected))


@pytest.mark.slow
def test_edits_to_hyper_txt_apply_are_logged_and_survive_a_resume(fit, tmp_path, capsys):
    edits = {
        64: "learning_rat: 1\nentropy_beta: lots\n\ufeff",
        128: "\ufeffLearning_Rate = 0\r\n\r\n",
        320: "learning_rate: 0.0",
    }
    kernels = {}

    def edit(own, row):
        kernels[own.step] = probes.weights(own.agent)["policy/head/kernel"]
        if own.step in edits:
            (tmp_path / "run" / "hyper.txt").write_text(edits[own.step] + "\n" * (own.step == 64))

    fit(agent="a2c", logdir=tmp_path / "run", hooks=[edit])
    output = capsys.readouterr()
    assert "Did you mean learning_rate?" in output.err
    assert "'lots' is not a number" in output.err
    assert "changed learning_rate from 0.001 to 0" in output.out
    run = fit(agent="a2c", logdir=tmp_path / "run", hooks=[edit], steps=320)
    assert [row["settings/learning_rate"] for row in read_rows(run.folder.metrics)] == [
        0.001,
        0.001,
        0,
        0,
        0,
    ]
    assert not np.array_equal(kernels[64], kernels[128])
    np.testing.assert_array_equal(kernels[128], kernels[320])


TINY = {"agent": "a2c", "num_envs": 2, "unroll_length": 2, "steps": 4, "debug": True}


def test_the_callers_global_generator_goes_on_as_if_nothing_had_run(fit):
    np.random.seed(5)
    fit(**TINY).evaluate(1)
    assert np.random.rand() == np.random.RandomState(5).rand()


def test_eager_iterations_with_and_without_an_update_add_up(trainer):
    own = trainer(**TINY | {"agent": "dqn", "steps": 16, "warmup_steps": 8, "log_every": 16})
    own._parts.driver._pace = 4
    assert read_rows(own.train().folder.metrics)[-1]["agent/loss"] > 0


def test_what_a_run_cannot_do_is_said(fit, tmp_path, capsys):
    def env():
        return probes.Counter(length=0)

    with pytest.raises(UsageError, match="Leave out NormalizeObservation"):
        fit(**TINY, env=env, wrapper=gymnasium.wrappers.NormalizeObservation)
    run = fit(**TINY | {"agent": "reinforce", "env": env, "eval_max_steps": 3})
    run.record(tmp_path / "recorded", 2)
    warnings = capsys.readouterr().err
    for part in ("made no update", "2 of 2 episodes were cut"):
        assert part in warnings
    with pytest.raises(UsageError, match="episodes=0 must be"):
        run.record(tmp_path / "none", 0)
    faulty = functools.partial(probes.Faulty, fault="observation", at=2)
    with pytest.raises(UsageError, match=r"Environment 1 .* infinite observation at its step 2"):
        Run(run.folder.path, env=faulty).evaluate(2)


def test_an_action_that_diverged_is_not_blamed_on_the_environment(trainer):
    own = trainer(**TINY, env=lambda: probes.Bandit(probes.TORQUE, probes.TORQUE))
    own.agent.variables()["policy/head/bias"].assign([np.nan])
    with pytest.raises(UsageError, match=r"diverged .* an action is not finite"):
        own.train()


def test_a_run_trained_without_a_mask_goes_on_without_it(fit, capsys):
    def masked():
        env = probes.Counter()
        env.action_masks = lambda: [1, 1]
        return env

    path = fit(**TINY, env=probes.Counter).folder.path
    assert Run(path, env=masked).evaluate(1)["length_mean"] == 3
    assert "trained without the action mask" in capsys.readouterr().err


def test_pictures_of_any_size_and_type_become_frames_of_one():
    pictures = iter([np.ones((4, 4, 1)), None, np.zeros((2, 9, 3), np.uint8)])
    scenes = panels._scenes(types.SimpleNamespace(picture=lambda: next(pictures)), print)
    frames = np.stack([next(scenes) for _ in range(3)])
    assert frames.mean((1, 2, 3)).tolist() == [255, 255, 0]
