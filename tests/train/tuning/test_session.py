"""Studies, most of them with made-up runs in place of training."""

import contextlib
import math
import tomllib
from pathlib import Path

import numpy as np
import optuna
import probes
import pytest
from tensorboard.backend.event_processing import plugin_event_multiplexer
from tensorboard.backend.event_processing.data_provider import MultiplexerDataProvider
from tensorboard.context import RequestContext
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.hparams import api_pb2, backend_context, list_session_groups

from lockstep.data import UsageError
from lockstep.train import Run, fit, tune_settings
from lockstep.train.config.resolve import resolve
from lockstep.train.launching.events import Outcome, Progress, Ready, RunFailure
from lockstep.train.launching.pool import Pool
from lockstep.train.tuning import budget, session
from lockstep.train.tuning.study import Study


def smooth(settings):
    return -abs(math.log10(settings["learning_rate"] / 4e-3))


class MadeUp:
    """A runner whose every run takes a second, and has the score that a function gives."""

    def __init__(self):
        self.score, self.sign, self.runs, self.clock = smooth, 1, [], 0.0
        self.identity = {"environment": {"Env.gravity": "9.8"}, "networks": {}, "data": {}}

    def train(self, changes, watch, *, thorough=False):
        given = self.settings | changes
        settings = resolve(
            {name: given[name] for name in given.keys() - {"logdir", "quiet"}}
        ).values()
        if watch(
            Ready(settings, (), self.identity, frozenset(), 0, None, "return_mean", self.sign, 1)
        ):
            return Outcome(0, {})
        Path(changes["logdir"]).mkdir(parents=True, exist_ok=True)
        self.runs.append(settings)
        for step in range(100, 1001, 100):
            self.clock += 0.1
            if watch(Progress(step, self.sign * self.score(settings))):
                return Outcome(step, {})
        return Outcome(1000, {"return_mean": self.score(settings)})


@pytest.fixture
def made_up(monkeypatch):
    runner = MadeUp()

    def open_pool(settings):
        runner.settings = settings
        return contextlib.nullcontext(Pool([runner]))

    monkeypatch.setattr(session, "open_pool", open_pool)
    monkeypatch.setattr(session, "_draw", lambda contest: None)
    monkeypatch.setattr("time.monotonic", lambda: runner.clock)
    return runner


@pytest.fixture
def tune(tmp_path):
    usual = {"env": "Any-v0", "steps": 1000, "logdir": tmp_path / "study"}
    return lambda **given: tune_settings(**usual | given)


def trials_in(path):
    return optuna.load_study(study_name=None, storage=f"sqlite:///{path}").trials


@pytest.mark.parametrize("sign", [1, -1])
def test_it_finds_the_best_setting_and_prunes_on_the_way(made_up, tune, tmp_path, sign, capsys):
    made_up.score, made_up.sign = lambda settings: sign * smooth(settings), sign
    tuning = tune(trials=25)
    assert 3e-3 < tuning.settings["learning_rate"] < 5.3e-3
    assert tuning.lead == pytest.approx(smooth(tuning.settings) + math.log10(4))
    assert f"leads the defaults by {tuning.lead:.4g} (95% interval" in capsys.readouterr().out
    pruned = [
        trial for trial in trials_in(tmp_path / "study/study.db") if trial.state.name == "PRUNED"
    ]
    assert len(pruned) > 3
    assert {trial.last_step for trial in pruned} == {200}
    best = tomllib.loads(tuning.config.read_text())
    assert best == {"agent": "ppo", "env": "Any-v0", "steps": 1000} | tuning.settings


def test_the_winner_is_not_the_luckiest_trial(made_up, tune):
    made_up.score = lambda settings: smooth(settings) + 50 * (settings["seed"] == 1000)
    tuning = tune(trials=15)
    assert "trial_0" in tuning.finals
    assert tuning.winner not in ("trial_0", "defaults")
    seeds = [settings["seed"] for settings in made_up.runs]
    assert len(set(seeds[:15])) == 15
    assert not set(seeds[:15]) & set(seeds[15:])


def test_the_defaults_win_a_tie(made_up, tune, capsys):
    made_up.score = lambda settings: 500.0
    tuning = tune(trials=3)
    assert (tuning.winner, tuning.settings, tuning.lead_ci95) == ("defaults", {}, [0, 0])
    assert "No finalist beats the defaults" in capsys.readouterr().out


def test_a_trial_with_the_defaults_is_no_finalist(made_up, tune):
    with pytest.raises(UsageError, match="No trial besides the defaults"):
        tune(agent="dqn", trials=1)
    assert list(tune(agent="dqn", trials=2).finals) == ["defaults", "trial_1"]


def test_a_trial_that_diverges_is_a_bad_score_unless_all_do(made_up, tune, tmp_path):
    def score(settings):
        if settings["learning_rate"] > limit:
            raise RunFailure("Training diverged.")
        return smooth(settings)

    made_up.score, limit = score, 2e-3
    assert tune(trials=20).settings["learning_rate"] <= limit
    assert -math.inf in [trial.value for trial in trials_in(tmp_path / "study/study.db")]
    limit = 0
    with pytest.raises(UsageError, match=r"All 10 trials failed.*diverged"):
        tune(trials=20, logdir=tmp_path / "hopeless")


@pytest.mark.parametrize("runs", [4, 11], ids=["in the search", "in the finals"])
def test_it_resumes_after_a_kill_and_repeats_only_the_run_that_was_cut(made_up, tune, runs):
    def score(settings):
        if len(made_up.runs) == runs:
            raise KeyboardInterrupt
        return smooth(settings)

    made_up.score = score
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Study, "put_back", lambda *_: None)  # A kill leaves no time for it.
        tune(trials=6)
    tuning = tune(trials=6)
    assert (tuning.trials, len(made_up.runs)) == (6, 6 + 20 + 1)
    assert made_up.runs[runs] | {"seed": 0} == made_up.runs[runs - 1] | {"seed": 0}
    assert (tune(trials=6), len(made_up.runs)) == (tuning, 27)
    assert tune(trials=8).trials == 8


def test_seconds_span_the_search_and_the_finals_of_all_launches(made_up, tune):
    tuning = tune(seconds=40)
    assert 37 < made_up.clock <= 40
    assert (len(tuning.finals), len(tuning.finals["defaults"])) == (4, 3)
    assert tune(seconds=40) == tuning
    assert tune(seconds=80).trials > tuning.trials
    assert made_up.clock <= 80


def test_machines_join_one_study_and_other_searches_are_refused(made_up, tune, tmp_path):
    storage = f"sqlite:///{tmp_path / 'shared.db'}"
    tune(trials=3, storage=storage)
    assert tune(trials=6, storage=storage, logdir=tmp_path / "second").trials == 6
    assert len({trial.params["learning_rate"] for trial in trials_in(tmp_path / "shared.db")}) == 6
    with pytest.raises(UsageError, match="The study has 1000 as steps, not 2000"):
        tune(storage=storage, steps=2000)
    with pytest.raises(UsageError, match="holds runs that are not of this study"):
        tune(trials=3)
    made_up.identity["environment"] = {"Env.gravity": "1.6"}
    with pytest.raises(UsageError, match="not what the study's trials had"):
        tune(storage=storage)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"storage": "study.db"}, "must be a URL"),
        ({"storage": "nosuch://me:secret@localhost/db"}, r"me:\*\*\*@"),
        ({"seeds": [1, 2]}, "Leave out --seeds"),
        ({"eval_every": 0}, "ranks trials by their evaluations"),
    ],
)
def test_a_mistake_is_refused(made_up, tune, given, message):
    with pytest.raises(UsageError, match=message):
        tune(**given)


@pytest.mark.parametrize("name", ["best.toml", "study.png", "study.db", "config.json", "trials/0"])
def test_the_users_files_are_kept(made_up, tune, tmp_path, name):
    (path := tmp_path / "study" / name).parent.mkdir(parents=True)
    path.write_text("mine" * 100)
    with pytest.raises(UsageError):
        tune(trials=1)
    assert path.read_text() == "mine" * 100


def hparams_table(logdir):
    """As TensorBoard's HParams tab asks for it."""
    events = plugin_event_multiplexer.EventMultiplexer()
    events.AddRunsFromDirectory(str(logdir)).Reload()
    provider = MultiplexerDataProvider(events, str(logdir))
    request = api_pb2.ListSessionGroupsRequest(allowed_statuses=range(4), slice_size=100)
    context = backend_context.Context(TBContext(data_provider=provider))
    return list_session_groups.Handler(RequestContext(), context, "", request).run().session_groups


def test_a_real_study_outlives_a_worker_and_its_winner_can_be_trained(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(budget, "_PLANS", [budget.Plan(1, 2)])
    monkeypatch.setenv("DIE_ONCE", str(fatal := tmp_path / "fatal"))
    fatal.touch()
    (space := tmp_path / "space.toml").write_text("learning_rate = [0.03]")
    given = {"agent": "a2c", "steps": 512, "unroll_length": 4, "hidden_sizes": 8, "parallel": 2}
    logdir = tmp_path / "a study {0}?"
    env = probes.Fatal
    tuning = tune_settings(**given, env=env, logdir=logdir, space=space, trials=4, eval_every=256)
    assert "failed. Its process ended with status 9" in capsys.readouterr().out
    assert (logdir / "study.png").stat().st_size
    assert not list(logdir.glob("trials/*/checkpoints"))

    again = fit(config=tuning.config, env=env, seed=100, logdir=tmp_path / "again", quiet=True)
    runs = (again.folder, logdir / "finals" / tuning.winner / "seed_100")
    probes.assert_same(*(probes.weights(Run(run, "last").agent) for run in runs))

    rows = [row for row in hparams_table(logdir.rename(tmp_path / "plain")) if row.metric_values]
    values = [trial.value for trial in trials_in(tmp_path / "plain/study.db")]
    shown = sorted(row.metric_values[0].value for row in rows)
    assert shown == pytest.approx(sorted(filter(np.isfinite, values)))
    assert {row.hparams["learning_rate"].number_value for row in rows} <= {0.001, 0.03}


def test_a_short_study_cuts_a_presets_long_runs_and_keeps_their_length(made_up, tmp_path):
    study = {"env": "Swimmer-v5", "logdir": tmp_path, "trials": 3}
    tuning = tune_settings(seconds=1800, **study)
    tune_settings(**study | {"trials": 4})
    assert {run["steps"] for run in made_up.runs} == {500_000}
    assert "steps" not in tomllib.loads(tuning.config.read_text())
