"""Runs each page's commands and snippets in order, with every training made tiny."""

import importlib
import importlib.util
import re
import runpy
import shlex
import sys
import tomllib
import types
from pathlib import Path

import griffe
import gymnasium
import label_samples
import numpy as np
import play_samples
import probes
import pytest

import lockstep.train
from lockstep.agents.registry import AGENTS
from lockstep.environments.localization.encoders import encode_words
from lockstep.environments.permutations.splits import DRAWN
from lockstep.environments.registry import TASKS
from lockstep.train.config import resolve
from lockstep.train.config.settings import LaunchSettings
from lockstep.train.launching import pool
from lockstep.train.loop import trainer
from lockstep.train.tuning import budget, search

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
LONG_PAGES = ("localization", "tuning")
TF_AGENTS_ADAPTERS = ("Network", "Policy", "PyEnvironment")
TINY = {
    "num_envs": 2,
    "unroll_length": 4,
    "num_minibatches": 1,
    "num_epochs": 1,
    "eval_every": 0,
    "max_episode_steps": 12,
    "replay_capacity": 64,
    "batch_size": 4,
    "scenes": 12,
    "guide_updates": 1,
    "search_steps": 3,
    "image_encoder": "patches",
    "sentence_encoder": "words",
    "image_size": 64,
    "channels": 8,
    "augment_to": 0,
    "search_budget": 10,
    "search_episodes": 1,
    "cloning_updates": 1,
    "stages": (),
}


def localization_files():
    for labels in label_samples.voc(Path("cells"), 4).rglob("*.xml"):
        labels.write_text(labels.read_text().replace("cat", "WBC"))
    for split in ("train", "val"):
        label_samples.image_list(Path("words", split), 4)
    for name in ("new_photos/a.jpg", "street.jpg", "cell.jpg"):
        label_samples.photo(Path(name))
    return {"vector": encode_words(["WBC"])[0]}


def permutation_files():
    cities = "".join(f"{city + 1} {city} {city * city % 7}\n" for city in range(6))
    header = "TYPE: TSP\nDIMENSION: 6\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION\n"
    Path("berlin52.tsp").write_text(header + cities)
    np.savetxt("today.csv", np.random.default_rng(0).random((4, 2)), delimiter=",")
    return {}


def basketball_files():
    play_samples.write_plays(Path("plays"), games=3, each=1)
    return {}


USERS_FILES = {
    "localization": localization_files,
    "permutations": permutation_files,
    "basketball": basketball_files,
}


@pytest.fixture
def tables(monkeypatch, tmp_path):
    """A module and a folder for snippets. The agents and tasks that they add go again."""
    monkeypatch.setitem(sys.modules, "snippet", types.ModuleType("snippet"))
    monkeypatch.chdir(tmp_path)
    copies = [(table, dict(table)) for table in (AGENTS, TASKS)]
    yield
    for table, before in copies:
        for name in table.keys() - before.keys():
            del table[name]


@pytest.fixture
def tiny(monkeypatch, tables):
    start, make = trainer.Trainer.__init__, gymnasium.make

    def shrunk(self, *, hooks=(), **given):
        launch, settings = LaunchSettings.split(given)
        whole = resolve.resolve(settings, launch)
        small = {name: value for name, value in TINY.items() if name in whole.declarations()}
        if not whole.task:
            del small["sentence_encoder"]
        if whole.values().get("data"):
            small.pop("scenes", None)
        if given.keys() & {"best_by", "patience", "target_score"}:  # These need evaluations.
            small |= {"eval_every": 16, "eval_episodes": 2}
        steps = 8 + whole.agent.steps // 10_000 % 8 * 8
        start(self, hooks=hooks, **given | small | {"steps": steps, "debug": True})

    def two_trials(self, contest, most, begin=search.Search.__init__):
        begin(self, contest, 2)

    def make_shrunk(name, **given):
        known = TASKS[name].settings.declarations() if "networks" in given else ()
        return make(name, **given | {key: own for key, own in TINY.items() if key in known})

    monkeypatch.setattr(trainer.Trainer, "__init__", shrunk)
    monkeypatch.setattr(pool, "available_cores", lambda: 1)  # A worker would train at full size.
    monkeypatch.setattr(budget, "_PLANS", [budget.Plan(1, 2)])
    monkeypatch.setattr(search.Search, "__init__", two_trials)
    monkeypatch.setattr(gymnasium, "make", make_shrunk)
    monkeypatch.setitem(DRAWN, "test", 4)


def run_command(line):
    """The benchmarks and the make targets are too long to run here, so they need only exist."""
    program, name, *arguments = shlex.split(line, comments=True)
    if program == "lockstep":
        importlib.import_module(f"lockstep.train.{name}").COMMAND._run(arguments)
    elif program == "make":
        assert f"\n{name}:" in (ROOT / "Makefile").read_text()
    else:
        assert (program, (ROOT / name).is_file()) == ("python", True), line


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=pytest.mark.slow if page.stem in LONG_PAGES else ())
        for page in PAGES
        if BLOCK.search(page.read_text())
    ],
    ids=lambda page: page.stem,
)
def test_a_page_runs_as_written(page, tiny):
    if page.stem == "tf-agents" and not importlib.util.find_spec("tf_agents"):
        pytest.skip("TF-Agents is not installed")
    names = vars(sys.modules["snippet"])
    names |= USERS_FILES.get(page.stem, dict)()
    for language, code in BLOCK.findall(page.read_text()):
        if file := re.match(r"# (\w+\.(?:py|toml))\n", code):
            Path(file[1]).write_text(code)
        elif language == "toml":
            tomllib.loads(code)
        elif language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            for line in code.replace("\\\n", " ").splitlines():
                if shlex.split(line, comments=True):
                    run_command(line)


@pytest.mark.parametrize(("number", "best"), [(0, 1000), (1, 1)], ids=["agent", "task"])
def test_the_sample_agent_and_task_learn_compiled(number, best, tables, monkeypatch):
    code = BLOCK.findall((ROOT / "docs" / "architecture.md").read_text())[number][1]
    runs = []

    def fit(**given):
        small = {"steps": 8192, "unroll_length": 16, "eval_every": 0}
        if "agent" in given:  # It heeds only the next reward, so it gets episodes of one step.
            small |= {"env": probes.FarFromUnitScale, "learning_rate": 0.01}
        runs.append(trainer.Trainer(**given | small).train())

    monkeypatch.setattr(lockstep.train, "fit", fit)
    exec(compile(code, "architecture.md", "exec"), vars(sys.modules["snippet"]))
    assert runs[0].evaluate(100)["return_mean"] > 0.9 * best


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text())
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if heading:
            assert f"# {heading.replace('-', ' ')}\n" in path.read_text().lower().replace("-", " ")


def test_the_flag_reference_is_current():
    reference = runpy.run_path(str(ROOT / "tools" / "write_flags.py"))["reference"]
    assert (ROOT / "docs" / "flags.md").read_text() == reference(), "Run tools/write_flags.py"


def test_the_api_reference_has_every_export_with_a_docstring(tmp_path):
    hooks = runpy.run_path(str(ROOT / "tools" / "site_hooks.py"))
    exported = [f"lockstep.train.tf_agents.{name}" for name in TF_AGENTS_ADAPTERS]
    for stub in ROOT.glob("*/__init__.pyi"):
        package = importlib.import_module(f"lockstep.{stub.parent.name}")
        exported += [f"{package.__name__}.{name}" for name in package.__all__]
    assert sorted(hooks["api_names"]()) == sorted(exported), "Update docs/api.md"

    hooks["lay_out_package"](tmp_path)
    source = griffe.load("lockstep", search_paths=[tmp_path], allow_inspection=False)
    assert [name for name in exported if not source[name.partition(".")[2]].docstring] == []


def test_the_manual_and_the_error_install_the_tf_agents_that_is_tested():
    files = ("Makefile", "docs/tf-agents.md", "train/tf_agents.py")
    pins = {re.findall(r"--no-deps ([\w=. -]+)", (ROOT / name).read_text())[0] for name in files}
    assert len(pins) == 1
