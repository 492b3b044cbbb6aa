import collections
import contextlib
import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lockstep.agents.registry import AGENTS
from lockstep.data import UsageError
from lockstep.environments.registry import TASKS
from lockstep.train.config.declarations import all_declarations, settings_classes
from lockstep.train.config.files import preset_settings, presets
from lockstep.train.config.resolve import resolve
from lockstep.train.config.settings import LaunchSettings, RunSettings
from lockstep.train.config.upgrade import upgrade_run

CARTPOLE = {"env": "CartPole-v1"}


def test_flags_beat_the_file_which_beats_presets_which_beat_defaults(tmp_path):
    (tmp_path / "c.toml").write_text("num_epochs = 3\ndiscount = 0.5\n")
    config = resolve(
        CARTPOLE | {"discount": "0.25"},
        LaunchSettings(config=tmp_path / "c.toml", preset="batchppo"),
    )
    assert config.presets == ("ppo-cartpole", "batchppo")
    assert (config.agent.discount, config.agent.num_epochs, config.agent.num_envs) == (0.25, 3, 30)
    assert config.agent.steps == preset_settings("ppo-cartpole")["steps"]
    assert resolve(CARTPOLE, LaunchSettings(preset="none")).presets == ()


@pytest.mark.parametrize("name", presets())
def test_every_preset_holds_only_valid_settings(name):
    settings = preset_settings(name)
    assert settings.keys() <= all_declarations().keys()
    for key, value in settings.items():
        all_declarations()[key].parse(value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text", ['\r\n{"Learning-Rate": 0.5}\r\n\r\n', "# é\r\n\r\nLEARNING_RATE = 0.5"]
)
def test_a_config_file_reads_however_it_was_saved(tmp_path, text, encoding):
    (tmp_path / "c.txt").write_bytes(text.encode(encoding))
    assert resolve(CARTPOLE, LaunchSettings(config=tmp_path / "c.txt")).agent.learning_rate == 0.5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"agent": "pop"}, r"Did you mean ppo\?"),
        ({"learning_rat": 1}, r"Did you mean learning_rate\?"),
        ({"batch_size": 4}, "does not apply to ppo .* dqn, .*sac"),
        ({"discount": 2}, "the most is 1"),
        ({"steps": "many"}, "not a whole number"),
        ({"env_kwargs": "{g: 1}"}, "not a JSON object"),
    ],
)
def test_a_mistake_gets_its_value_and_a_way_out(settings, message):
    with pytest.raises(UsageError, match=message):
        resolve(CARTPOLE | settings)


def test_a_file_cannot_import_a_module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "trap.py").write_text("raise SystemExit('imported')")
    for name in ("env", "network", "wrapper"):
        (tmp_path / "c.json").write_text(json.dumps(CARTPOLE | {name: "trap:anything"}))
        with pytest.raises(UsageError, match=f"pass --{name}=trap:anything"):
            resolve({}, LaunchSettings(config=tmp_path / "c.json")).load(name)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda own: st.lists(own, max_size=3),
    max_leaves=4,
)


@given(VALUES)
def test_any_value_for_any_setting_is_refused_by_name_or_survives_saving(value):
    for declaration in all_declarations().values():
        with contextlib.suppress(UsageError):
            parsed = declaration.parse(value)
            assert declaration.parse(json.loads(json.dumps(parsed, allow_nan=False))) == parsed


def test_no_two_parts_of_a_run_share_a_settings_name():
    for agent, task in itertools.product(AGENTS.values(), TASKS.values()):
        kinds = (RunSettings, LaunchSettings, agent.settings, task.settings)
        counts = collections.Counter(name for kind in kinds for name in kind.declarations())
        assert [name for name, count in counts.items() if count > 1] == []


@pytest.mark.parametrize(
    ("agent", "name", "now", "then"),
    [("dqn", "reward_scale_floor", 1, 0), ("sac", "policy_batch_share", 0.25, 1)],
)
def test_a_run_saved_before_a_setting_existed_keeps_its_behaviour(agent, name, now, then):
    saved = {"settings": resolve(CARTPOLE | {"agent": agent}).values(), "presets": [], "format": 1}
    upgrade_run(saved)
    assert getattr(resolve({}, saved=saved).agent, name) == now
    del saved["settings"][name]
    upgrade_run(saved)
    assert getattr(resolve({}, saved=saved).agent, name) == then


def test_paths_are_saved_whole_and_names_as_they_are(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "words").mkdir()
    names = {"image_encoder": "hf://a/b", "sentence_encoder": "words"}
    paths = {"data": "~no_such_user", "feature_cache": "not_made_yet"}
    saved = resolve({"env": "lockstep/ReferringExpression-v0"} | names | paths).values()
    expected = names | {name: str(tmp_path / path) for name, path in paths.items()}
    assert {name: saved[name] for name in expected} == expected


def test_settings_that_share_a_flag_are_given_and_stored_alike():
    """Commands parse a flag, and resolve its path or code, before they know whose it is."""
    ways = collections.defaultdict(set)
    for _, kind in settings_classes():
        for name, declared in kind.declarations().items():
            rules = declared.rules
            ways[name].add((declared.type is bool, rules.repeated, rules.code, rules.path))
    assert [name for name in ways if len(ways[name]) > 1] == []
