"""The first and the last lines that training prints."""

from ...environments.infos import SUCCESS_RATE
from ...networks.builders import chosen_network
from ..assembly.parts import Parts
from ..logs.console import warn, with_interval
from .evaluation import Evaluation
from .measuring import Clock


def introduce(parts: Parts) -> None:
    """Says what will be trained, and how."""
    config, environment, team = parts.config, parts.driver.collector.environment, parts.team
    presets = f"preset {', '.join(config.presets)}" if config.presets else "no preset"
    replicas = f" on each of {team.size} replicas" if team.size > 1 else ""
    batch = f"{environment.num_envs} environment{'s' * (environment.num_envs > 1)}"
    how = f"{batch}{replicas}, {environment.simulator} simulator"
    if not config.agent.collects:
        how = f"replayed {config.agent.unroll_steps:,} at a time{replicas}"
    parts.console.say(
        f"{config.run.agent} on {environment.name} ({presets}): {config.agent.steps:,} steps, "
        f"{how}, {parts.device.removeprefix('/device:')}."
    )
    kinds = parts.agent.encoder.kinds
    encoders = ", ".join(f"{name or 'observation'}: {kind}" for name, kind in kinds.items())
    network = chosen_network(config.run.network, parts.agent.encoder.space)
    parts.console.say(f"Encoders: {encoders}. Network: {network}.")


def _result(parts: Parts, evaluation: Evaluation) -> str:
    """A sentence on the best checkpoint, with a space before it."""
    step = evaluation.saver.best_step
    if not step or evaluation.ranking.latest_is_best or parts.console.quiet:
        return ""
    if not parts.task.draws_episodes:
        return f" The checkpoint of step {step:,} validated best; evaluate gives its score."
    scores = evaluation.score_best_afresh()
    names = {evaluation.ranking.name, SUCCESS_RATE} & scores.keys() - {"return_mean"}
    others = " and ".join(f"{name} {scores[name]:.5g}" for name in sorted(names))
    return (
        f" The best checkpoint, of step {step:,}, has a return_mean of "
        f"{with_interval(scores['return_mean'], scores['return_ci95'])} "
        f"on {scores['episodes']} fresh episodes{f', with {others}' if others else ''}."
    )


def conclude(parts: Parts, evaluation: Evaluation, clock: Clock) -> None:
    """Says why training ended, and with what result."""
    console, path, settings = parts.console, parts.folder.name, parts.config.agent
    step, seconds = parts.driver.step, clock.launch_seconds()
    console.close()
    trained = 0 if clock.first_step is None else step - clock.first_step
    unused = [name for name in parts.records.changes if name != "steps"]
    if clock.first_step is None and unused:
        warn(f"Nothing was trained, so the run keeps its {', '.join(unused)}.")
    if step < settings.steps and (verdict := evaluation.verdict()):
        result = _result(parts, evaluation) if trained else ""
        console.say(f"Stopped early at step {step:,}: {verdict}{result} The run is in {path}.")
    elif step < settings.steps:
        saved = "and saved" if step else "with nothing yet to save"
        console.say(f"Stopped at step {step:,} {saved}. The same command resumes.")
    elif not trained:
        console.say(
            f"{path} has done its {settings.steps:,} steps. Give a larger --steps to go on."
        )
    else:
        if parts.is_chief and trained == step and not parts.driver.tally.has_updates:
            warn(
                "The agent made no update, so its weights are random. "
                f"Give a larger --steps, or {settings.to_update_sooner}."
            )
        result = _result(parts, evaluation)
        console.say(f"Trained {trained:,} steps in {seconds:.1f} s.{result} The run is in {path}.")
