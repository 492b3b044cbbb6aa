"""One launch of a study: the set-up, the search, the finals, and what it leaves in its folder."""

import contextlib
import json
import math
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from ...data.errors import UsageError
from ...data.files import outputs
from ...data.files.paths import user_path
from ..config.config import Config
from ..config.resolve import named_presets, resolve
from ..config.settings import LaunchSettings
from ..launching.events import Ready, Runner
from ..launching.pool import Pool, open_pool
from ..logs.console import Console
from ..storage.folder import RunFolder
from . import hparams
from .budget import Budget
from .finals import Entrant, candidates, hold_finals
from .results import Tuning, closing_lines, lead_interval, standing
from .search import Contest, Search, listed
from .settings import USUAL_TRIALS, TuneSettings
from .space import make_space, read_amendments
from .study import Study, open_study

_BEST, _CHART = "best.toml", "study.png"
_EVALUATION_SHARE, _EPISODES = 0.02, (5, 50)
_SECONDS_FOR_WHOLE_RUNS = 3600


def _check(folder: RunFolder, launch: LaunchSettings, config: Config) -> None:
    if launch.seeds:
        raise UsageError("tune chooses the seeds of its runs. Leave out --seeds.")
    if config.run.eval_every == 0:
        raise UsageError("tune ranks trials by their evaluations. Leave out --eval_every=0.")
    if folder.seeds() or (folder.path / "config.json").exists():
        raise UsageError(f"{folder.name} holds a run, not a study. Use another --logdir.")
    for name in (_BEST, _CHART):
        outputs.check_file(folder.path / name)


def _trial_length(config: Config, tune: TuneSettings, study: Study) -> dict[str, int]:
    """A preset's long run would leave a short study a few trials, so it is cut in proportion."""
    steps, usual = config.agent.steps, type(config.agent).steps
    if "steps" in config.given or steps <= usual:
        return {}
    if study.optuna.get_trials(deepcopy=False):
        return {"steps": study.noted("search")["steps"]}
    share = min(1, (tune.seconds or math.inf) / _SECONDS_FOR_WHOLE_RUNS)
    return {"steps": max(usual, round(share * steps))}


def _survey(pool: Pool, changes: Mapping[str, Any]) -> Ready:
    """Sets a run with the defaults up, and trains nothing."""
    found: list[Any] = []

    def look(runner: Runner) -> None:
        with tempfile.TemporaryDirectory() as logdir:
            runner.train({**changes, "logdir": logdir}, lambda ready: found.append(ready) or True)

    pool.repeat(look, alone=True)
    if not found[0].score:
        raise UsageError("No score ranks this task's runs. Name one with --best_by.")
    return found[0]


def _common(defaults: Ready) -> dict[str, Any]:
    """Evaluations of long episodes could take as many steps as training, so they get a share."""
    if defaults.settings["eval_episodes"] or not defaults.episode_steps:
        return {}
    episodes = int(_EVALUATION_SHARE * defaults.settings["steps"] / defaults.episode_steps)
    return {"eval_episodes": min(max(episodes, _EPISODES[0]), _EPISODES[1])}


def _for_toml(value: Any) -> Any:
    """TOML has no None, so a setting takes "none", and a table with one the text of its JSON."""
    if isinstance(value, dict) and "null" in (text := json.dumps(value)):
        return text
    if isinstance(value, list | tuple):
        return list(map(_for_toml, value))
    return "none" if value is None else value


def _write_best(path: Path, config: Config, presets: tuple, changes: Mapping[str, Any]) -> None:
    values = config.values()
    chosen = {name: values[name] for name in ("agent", "env", *sorted(config.given - {"seed"}))}
    settings = chosen | ({"preset": presets} if presets else {}) | dict(changes)
    text = tomli_w.dumps({name: _for_toml(value) for name, value in settings.items()})
    with outputs.new_file(path) as partial:
        partial.write_bytes(f"# {outputs.MARK}\n{text}".encode(errors="replace"))


def _result(contest: Contest, entrants: list[Entrant]) -> Tuning:
    defaults, *finalists = entrants
    best = max(finalists, key=lambda entrant: standing(entrant.scores))
    winner = best if standing(best.scores) > standing(defaults.scores) else defaults
    interval = lead_interval(best.scores, defaults.scores, len(finalists))
    sign = contest.defaults.sign
    finals = {
        name: [sign * score if math.isfinite(score) else math.nan for score in scores]
        for name, _, scores in entrants
    }
    return Tuning(
        winner.settings,
        contest.folder.name / _BEST,
        winner.name,
        contest.defaults.score,
        finals,
        sum(interval) / 2,
        interval,
        len(contest.study.finished()),
    )


def _draw(contest: Contest) -> None:
    from .picture import draw_study

    study, defaults = contest.study, contest.defaults
    if trials := study.finished():
        draw_study(trials, study.space, defaults.score, defaults.sign, contest.folder.path / _CHART)


def _search(contest: Contest, tune: TuneSettings) -> None:
    settings, study = contest.defaults.settings, contest.study
    names = [dimension.declared.name for dimension in study.space.dimensions]
    hparams.write_columns(contest.folder.path, names)
    done = f", after the {len(study.finished()):,} that the study has" if study.finished() else ""
    contest.console.say(
        f"Tuning {settings['agent']} on {settings['env']}: trials of {settings['steps']:,} steps, "
        f"{contest.pool.size} at a time{done}. Searching {', '.join(names)}."
    )
    try:
        # Finals that ended early leave time, which the same command should not search in.
        if study.noted("searched", own=True) != (limits := [tune.trials, tune.seconds]):
            Search(contest, tune.trials or (math.inf if tune.seconds else USUAL_TRIALS)).run()
            study.note("searched", limits, own=True)
    finally:
        _draw(contest)
    if not candidates(study):
        raise UsageError(
            "No trial besides the defaults has a score. Give more --seconds or --trials, or fewer "
            "--steps."
        )


def run_study(tune: TuneSettings, settings: Mapping[str, Any], budget: Budget) -> Tuning:
    """`settings` are those of `fit` that all its runs have."""
    folder, (launch, given) = RunFolder(tune.logdir), LaunchSettings.split(settings)
    config = resolve({name: value for name, value in given.items() if name != "hooks"}, launch)
    amendments = read_amendments(user_path(tune.space), config) if tune.space else {}
    _check(folder, launch, config)
    with contextlib.ExitStack() as stack:
        stack.callback(folder.lock().release)
        pool = stack.enter_context(open_pool(settings))
        name = f"{config.run.agent} on {config.run.env}"
        study = stack.enter_context(open_study(folder, tune, name))
        defaults = _survey(pool, length := _trial_length(config, tune, study))
        space = make_space(config, defaults.settings, defaults.idle, amendments)
        # Data is known by its contents, so each machine may keep it where it likes.
        study.join(defaults.settings | defaults.identity["data"], space)
        study.check_identity(defaults.identity, may_differ=launch.allow_changed_env)
        budget.earlier = study.noted("seconds", own=True) or 0.0
        console = Console(launch.quiet)
        common = length | _common(defaults)
        contest = Contest(folder, study, pool, budget, console, defaults, common)
        try:
            _search(contest, tune)
            tuning = _result(contest, hold_finals(contest))
        except KeyboardInterrupt, SystemExit:
            console.say("Stopped. The same command resumes.")
            raise
    presets = named_presets(launch)
    _write_best(folder.path / _BEST, config, presets, tuning.settings)
    changes = [f"It has {listed(tuning.settings)}."] if tuning.settings else []
    for line in (*closing_lines(tuning), *changes):
        console.say(line)
    runs = folder.name / "finals" / tuning.winner
    where = f" Its runs are in {runs}." if runs.exists() else ""
    console.say(f"Train it with --config={tuning.config}.{where}")
    console.say(f"{folder.name / _CHART} shows what mattered.")
    return tuning
