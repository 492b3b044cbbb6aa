import optuna
import pytest

from lockstep.agents import AGENTS
from lockstep.data import UsageError
from lockstep.train.config.resolve import resolve
from lockstep.train.tuning.space import make_space, read_amendments


@pytest.fixture
def space(tmp_path):
    def make(text="", idle=(), **given):
        config, path = resolve({"env": "Any-v0"} | given), tmp_path / "space.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return make_space(config, config.values(), idle, read_amendments(path, config))

    return make


def draws(space, count=40):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    return [space.settings(study.ask(space.distributions).params) for _ in range(count)]


@pytest.mark.parametrize("agent", AGENTS)
def test_every_agent_takes_all_that_its_space_holds_from_few_programs(space, agent):
    kind, programs = AGENTS[agent].settings, set()
    for settings in draws(space(agent=agent)):
        free = {*kind.tunable, *kind(**settings).live_names()}
        programs.add(str([value for name, value in settings.items() if name not in free]))
    assert len(programs) <= 3


@pytest.mark.parametrize(
    "agent",
    ["ppo", "a2c", "reinforce", "dqn", "c51", "qrdqn", "pqn", "sac", "td3", "tqc", "crossq"],
)
def test_the_space_reaches_rewards_that_come_hundreds_of_steps_late(space, agent):
    assert max(settings["discount"] for settings in draws(space(agent=agent))) ** 500 > 0.5


def test_it_leaves_out_what_is_given_or_idle_and_holds_the_runs_own_values(space):
    found = space(idle=["initial_std"], env="Acrobot-v1", learning_rate=0.1)
    first = found.settings(found.nearest_to_defaults())
    assert not {"learning_rate", "initial_std"} & first.keys()
    assert (first["gae_lambda"], first["unroll_length"]) == (0.94, 128)


def test_a_file_amends_it_as_people_save_it(space):
    text = (
        "Hidden-Sizes = [[8], [16, 16]]\r\n\r\nclip_range = 0.3\r\n"
        'num_epochs = { LOW = 2, high = 5, scale = "Log" }\r\n'
    )
    drawn = draws(space(text.encode("utf-8-sig")))
    assert {settings["hidden_sizes"] for settings in drawn} == {(8,), (16, 16)}
    assert {settings["num_epochs"] for settings in drawn} == {2, 3, 4, 5}
    assert {settings["clip_range"] for settings in drawn} == {0.3}
    assert len({settings["discount"] for settings in drawn}) > 20


def test_a_trial_lacks_the_settings_that_its_others_leave_without_effect(space):
    text = 'objective = ["clip", "kl"]\nkl_target = [0.02, 0.03]'
    for settings in draws(space(text, idle=["kl_target"])):
        assert (
            ("clip_range" in settings)
            == (settings["objective"] == "clip")
            != ("kl_target" in settings)
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gamma = [0.9]", "Here that is discount"),
        ("steps = [1, 2]", "cannot be searched"),
        ('wrapper = ["os:getcwd"]', "cannot be searched"),
        ('network = ["os:getcwd"]', "does not import code"),
        ("num_envs = [1, 2]", "also given"),
        ("discount = [0.5, 2]", "too large"),
        ("discount = []", "needs 1 to"),
        ("discount = { low = 0.9 }", "needs low and high"),
        ("discount = { low = 0.9, high = 0.5 }", "must be below"),
        ('discount = { low = 0, high = 1, scale = "log" }', "a low above 0"),
        ('discount = { low = 0, high = 1, scale = "near_one" }', "a high below 1"),
        ("discount = { low = 0, high = 1, log = true }", "Unknown key 'log'"),
        ('activation = { low = "elu", high = "relu" }', "list its choices"),
        ("hidden_sizes = [64, 128]", "itself a list"),
        ("initial_std = [1, 2]\ndiscount = [0.9]", "initial_std has no effect"),
    ],
)
def test_a_mistake_in_the_file_is_named(space, text, message):
    with pytest.raises(UsageError, match=message):
        space(text, idle=["initial_std"], num_envs=4)
