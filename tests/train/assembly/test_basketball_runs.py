import imageio.v3 as imageio
import numpy as np
import pytest
from play_samples import positions, write_plays

from lockstep.data.errors import UsageError
from lockstep.environments.basketball.task import GameTask
from lockstep.train import fit
from lockstep.train.config.resolve import resolve
from lockstep.train.config.settings import LaunchSettings
from lockstep.train.config.stages import plan_stages

DEFENSE, GAME = "lockstep/BasketballDefense-v0", "lockstep/Basketball-v0"
SMALL = {"hidden_sizes": (32,), "num_envs": 8, "unroll_length": 8, "eval_every": 0, "quiet": True}
ONE_UPDATE = {"num_epochs": 1, "num_minibatches": 1}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_plays(tmp_path_factory.mktemp("plays"), games=10, each=12, frames=20)


@pytest.fixture(scope="module")
def defense(data, tmp_path_factory):
    stages = [{"steps": 64, "max_episode_steps": 3, "critic_window": 1}, {"max_episode_steps": 9}]
    return fit(
        agent="gail", env=DEFENSE, data=data, logdir=tmp_path_factory.mktemp("defense"), steps=192,
        stages=stages, cloning_updates=1000, cloning_batch_size=64, critic_sizes=(8,),
        critic_pretraining=64, critic_updates=2, **SMALL | ONE_UPDATE,
    )  # fmt: skip


@pytest.mark.slow
def test_a_defence_cloned_from_plays_beats_the_rule_on_other_games(defense):
    scores = defense.evaluate()
    assert scores["episodes"] == 12
    assert scores["position_error"] < 0.5 * scores["rule_position_error"]
    assert scores["speed_mean"] == pytest.approx(scores["real_speed_mean"], rel=0.3)


@pytest.mark.slow
def test_gail_alone_learns_how_the_real_defenders_move(tmp_path):
    # They speed up towards the baseline. Keeping the first velocity, as an untrained policy does,
    # has 0.86 of the error of standing still.
    plays = np.array([positions(seed, 10) for seed in range(60)])
    plays[:, :, 6:] = plays[:, :1, 6:] + 0.1 * np.arange(10)[:, None, None] ** 2 * [1, 0]
    np.save(tmp_path / "plays.npy", plays)
    scores = fit(
        agent="gail", env=DEFENSE, data=tmp_path / "plays.npy", logdir=tmp_path / "run",
        cloning_updates=0, stages=[], steps=20_000, learning_rate=1e-3, initial_std=0.3,
        num_epochs=2, num_minibatches=2, critic_sizes=(32,), critic_window=1, critic_updates=15,
        critic_pretraining=4000, critic_learning_rate=3e-3,
        **SMALL | {"hidden_sizes": (16,), "num_envs": 32},
    ).evaluate()  # fmt: skip
    assert scores["position_error"] < 0.6 * scores["still_position_error"]


def test_the_video_moves_and_the_chart_is_drawn(defense, tmp_path):
    frames = imageio.imread(defense.visualize(tmp_path / "play.gif"), mode="RGB")
    assert len(frames) > 10
    for court in np.split(frames[:, :450], 2, axis=2):
        assert (court[0] != court[-1]).any(-1).sum() > 500
    assert imageio.imread(defense.visualize(tmp_path / "chart.png")).std() > 5


def test_two_checkpoints_join_into_one_policy_whose_frozen_side_stays(data, defense, tmp_path):
    common = {"env": GAME, "data": data, "steps": 64, "debug": True} | SMALL
    attack = fit(agent="bc", logdir=tmp_path / "attack", rule_defense=True, **common)
    sides = {"attack": attack, "defense": defense}
    game = fit(
        agent="ppo", logdir=tmp_path / "game", frozen="defense", init_exclude="log_std",
        init_from=[f"{run.folder.path},rename=^:{side}/" for side, run in sides.items()],
        **common | ONE_UPDATE,
    )  # fmt: skip
    joined = game.agent.model_variables()
    moved = {
        side: np.abs(
            joined[f"{side}/policy/0/kernel"] - run.agent.model_variables()["policy/0/kernel"]
        ).max()
        for side, run in sides.items()
    }
    assert 0 == moved["defense"] < moved["attack"] < 0.01
    np.testing.assert_allclose(joined["defense/policy/log_std"], np.log(0.15), rtol=1e-5)
    assert {"attack/policy/value_head/kernel", "defense/policy/value_head/kernel"} < set(joined)
    scores = game.evaluate(2, stochastic=True)
    assert scores["defense_return"] == -scores["attack_return"] == -scores["return_mean"]


def test_between_two_learning_sides_the_latest_checkpoint_is_best(data, tmp_path, monkeypatch):
    falling = iter([2.0, 1.0])
    monkeypatch.setattr(
        GameTask, "evaluate", lambda *_, **__: {"return_mean": next(falling), "length_mean": 1}
    )
    steps = SMALL["num_envs"] * SMALL["unroll_length"]
    given = SMALL | ONE_UPDATE | {"steps": 2 * steps, "eval_every": steps}
    fit(agent="ppo", env=GAME, data=data, logdir=tmp_path, debug=True, **given)
    assert (tmp_path / "checkpoints" / f"best-{2 * steps}").exists()


def test_the_originals_preset_has_its_curriculum():
    config = resolve({"agent": "gail", "env": DEFENSE}, LaunchSettings(preset=("chen_defense",)))
    stages = plan_stages(config.run.stages, config.agent)
    assert [stage.lasting["max_episode_steps"] for stage in stages] == [10, 20, 30, 40, 50]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "--data"),
        ({"data": "nowhere"}, "There is no file or folder .*nowhere"),
        ({"env_kwargs": {"data": "plays"}}, "no env_kwargs"),
        ({"frozen": "attack", "rule_defense": True}, "leave out --frozen"),
    ],
)
def test_mistakes_are_named(tmp_path, given, message):
    with pytest.raises(UsageError, match=message):
        fit(env=GAME, logdir=tmp_path, **given)
