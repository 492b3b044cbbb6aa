import ast
import collections
import graphlib
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

from lockstep.agents import AGENTS, AgentSettings
from lockstep.agents.settings import DatasetSettings
from lockstep.environments import TASKS
from lockstep.train.cli import COMMANDS
from lockstep.train.config.settings import LaunchSettings, RunSettings

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "data": set(),
    "networks": {"data"},
    "environments": {"data"},
    "agents": {"networks", "data"},
    "train": {"data", "networks", "environments", "agents"},
}


SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for part in MAY_IMPORT
    for path in (ROOT / part).rglob("*.py")
}
# The loop, the drivers and the jobs, and what puts a run together from them.
LOOP = [
    path
    for name, path in SOURCES.items()
    if name.startswith(("train.loop.", "train.drivers.", "train.jobs.", "train.assembly.parts"))
]


def imports(path):
    """Our modules that a file imports anywhere, in functions and for types too."""
    package = ["lockstep", *path.relative_to(ROOT).parts[:-1]]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if getattr(node, "level", 0) else []
            module = node.module.split(".") if getattr(node, "module", None) else []
            for alias in node.names:
                root, *name = [*base, *module, *alias.name.split(".")]
                if root == "lockstep":
                    yield ".".join(name if ".".join(name) in SOURCES else name[:-1])


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_a_part_imports_only_what_it_may(part):
    found = {name.split(".")[0] for path in (ROOT / part).rglob("*.py") for name in imports(path)}
    assert found - {part} == MAY_IMPORT[part]


def test_no_modules_import_each_other():
    graph = {name: set(imports(path)) - {name} for name, path in SOURCES.items()}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == SOURCES.keys()


def test_no_sub_packages_of_train_import_each_other():
    graph = collections.defaultdict(set)
    for name, path in SOURCES.items():
        if name.startswith("train."):
            others = {other.split(".")[1] for other in imports(path) if other.startswith("train.")}
            graph[name.split(".")[1]] |= others - {name.split(".")[1]}
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("drivers") < order.index("jobs") < order.index("loop")


def test_no_folder_is_crowded_and_the_tests_mirror_the_source():
    sizes = collections.Counter(path.parent for path in SOURCES.values() if path.stem != "__init__")
    assert {folder.name: size for folder, size in sizes.items() if size > 15} == {}
    tested = {path.parent.relative_to(ROOT / "tests") for path in ROOT.glob("tests/*/**/test_*.py")}
    assert [folder for folder in tested if ROOT / folder not in sizes] == []


def test_the_loop_names_no_agent_and_no_task():
    common = {
        *AgentSettings.declarations(),
        *RunSettings.declarations(),
        *LaunchSettings.declarations(),
        *DatasetSettings.declarations(),
    }
    entries = (*AGENTS.values(), *TASKS.values())
    settings = {name for entry in entries for name in entry.settings.declarations()} - common
    words = "|".join([*AGENTS, "cloning", "critic", "basketball", "locali[sz]ation", "permutation"])
    for path in LOOP:
        text = path.read_text()
        assert not re.findall(rf"(?i)(?<![a-z])({words})(?![a-z])", text), path
        assert not re.findall(r"\b(?:getattr|hasattr)\(", text), path
        read = re.findall(r"(?:settings|config\.agent|config\.task)\.(\w+)", text)
        assert not settings.intersection(read), path
        ours = {name for name in imports(path) if name.startswith(("agents", "environments"))}
        assert [name for name in ours if name.count(".") > 1] == [], path


def test_the_loop_the_drivers_and_the_set_up_stay_short():
    set_up = [SOURCES[f"train.assembly.{name}"] for name in ("parts", "agents")]
    core = [path for path in LOOP if path.parent.name in ("loop", "drivers")]
    files = [path for path in core + set_up if "tf_agents" not in path.name]
    assert sum(len(path.read_text().splitlines()) for path in files) < 1000


def test_the_build_file_declares_the_same_graph_and_every_command():
    calls = [
        node.value
        for node in ast.parse((ROOT / "BUILD").read_text()).body
        if isinstance(node, ast.Expr)
    ]
    rules = [
        {keyword.arg: keyword.value for keyword in call.keywords}
        for call in calls
        if getattr(getattr(call, "func", None), "id", "") == "py_library"
    ]
    graph = {
        rule["name"].value: {item.value for item in getattr(rule.get("deps"), "elts", [])}
        for rule in rules
    }
    assert graph == {
        f"{part}_lib": {f":{other}_lib" for other in others} for part, others in MAY_IMPORT.items()
    }
    assert set(re.findall(r'main = "train/(\w+)\.py"', (ROOT / "BUILD").read_text())) == set(
        COMMANDS
    )


def test_flags_and_workers_need_no_tensorflow():
    modules = [f"lockstep.train.{name}" for name in COMMANDS] + [
        "lockstep.environments.host.worker",
        "lockstep.train.launching.seeds",
        "lockstep.train.outputs.charts",
        "lockstep.train.tuning.session",
    ]
    code = f"import sys, {', '.join(modules)}; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    "name",
    [
        *("agents.registry:Entry", "agents.settings:PolicyGradientSettings"),
        *("agents.stochastic:StochasticAgent", "data.settings:setting", "data.tensors:merge_axes"),
        *("data.randomness:uniform", "data.permutations:Permutation", "data.loops:scan"),
        *("environments.episodes:summarize_episodes", "environments.graph_env:DynamicsEnv"),
        *("environments.registry:Entry", "environments.task:Task", "networks.fusion:fusion"),
        *("environments.localization.encoders:encode_words", "train.cli:main"),
    ],
)
def test_a_path_that_an_earlier_manual_showed_is_where_the_name_is_defined(name):
    assert pkgutil.resolve_name(f"lockstep.{name}").__module__ == f"lockstep.{name.split(':')[0]}"
