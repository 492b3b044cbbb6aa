"""Saving a run's state, and starting from it: afresh, from other runs' weights, or resumed."""

import functools
from collections.abc import Mapping, Sequence

from ...agents.agent import Agent
from ...data.errors import UsageError
from ...networks.keras_models.naming import Variables, named_variables, tensorflow_variable
from ..assembly.parts import Parts
from ..logs.console import warn
from ..logs.row import Row
from ..playing.policy_calls import best_policy
from ..storage import patterns, transfer
from ..storage.checkpoints import Checkpoints
from ..storage.saver import Saver
from .live_settings import LiveSettings
from .measuring import Clock


def _acting_state(agent: Agent) -> Variables:
    """What the policy reads of the agent's training state, and an export therefore needs."""
    read, learned = set(map(id, best_policy(agent).others)), agent.model_variables()
    return {
        name: variable
        for name, variable in agent.variables().items()
        if name not in learned and id(tensorflow_variable(variable)) in read
    }


def _check_listed(agent: Agent) -> None:
    """Refuses an agent that trains weights which checkpoints and exports would lack."""
    listed = {id(tensorflow_variable(variable)) for variable in agent.variables().values()}
    trained = [weight for optimizer in agent.optimizers for weight in optimizer.weights]
    if lost := [weight for weight in trained if id(weight) not in listed]:
        raise UsageError(
            f"The agent trains {len(lost)} weights that would never be saved, the first of shape "
            f"{lost[0].shape}. Return their network from its models()."
        )


def _part(name: str) -> str:
    return name.partition("/")[0]


class Saving:
    """Checkpoints hold the variables of the agent, of the driver and of the `others`."""

    def __init__(self, parts: Parts, clock: Clock, others: Mapping[str, object]) -> None:
        self._parts, self._clock, agent = parts, clock, parts.agent
        _check_listed(agent)
        self._variables = named_variables({**parts.driver.variables(), **others})
        self.saver = Saver(
            Checkpoints(parts.folder.checkpoints),
            parts.config.run,
            self._variables,
            agent.model_variables(),
            functools.partial(_acting_state, agent),
        )

    def save(self, step: int, row: Row | None = None) -> None:
        if self._parts.is_chief and step:
            self.saver.save(step, seconds=self._clock.run_seconds(), replicas=self._parts.team.size)

    def save_if_overdue(self, step: int, row: Row) -> None:
        if self.saver.is_overdue():
            self.save(step)

    def save_before_slow_jobs(self, step: int, row: Row) -> None:
        """A checkpoint waits for its log row, unless the environment makes evaluating slow."""
        if self._parts.driver.is_slow:
            self.save_if_overdue(step, row)

    def restore(self, live: LiveSettings) -> None:
        """Gives every replica the state to start from."""
        parts, agent, driver = self._parts, self._parts.agent, self._parts.driver
        fresh = list(self._variables)
        if parts.is_chief:
            fresh = self._load()
            if parts.records.resumed:
                live.poll(driver.step)
        driver.step = parts.team.from_chief(driver.step)
        apart = {*agent.replica_state, *driver.collector.replica_state}
        parts.team.copy_from_chief(
            {name: value for name, value in self._variables.items() if _part(name) not in apart}
        )
        if not driver.step:
            driver.warm_up(parts.console.say)
        parts.task.page(driver.step)
        if not driver.collector.can_resume(set(map(_part, fresh))):
            driver.reset_environments()

    def _load(self) -> Sequence[str]:
        """Loads what there is, and returns the names that stay fresh."""
        parts, agent, driver = self._parts, self._parts.agent, self._parts.driver
        run, say = parts.config.run, parts.console.say
        restored = self.saver.restore(warn) if parts.records.resumed else None
        if not restored:
            if parts.folder.metrics.exists():
                say(f"{parts.folder.name} has no checkpoint to resume from. Starting at step 0.")
            transfer.initialize(agent.model_variables(), run.init_from, run.init_exclude, say)
            agent.on_initialized()
            return list(self._variables)
        checkpoint, fresh = restored
        record = checkpoint.record()
        driver.step, self._clock.earlier = checkpoint.step, float(record.get("seconds", 0))
        say(f"Resuming {parts.folder.name} from step {driver.step:,}.")
        if fresh:
            say(f"Fresh, since the checkpoint left them out: {patterns.summarize(fresh)}.")
        if "step" not in fresh and record.get("replicas", 1) != parts.team.size:
            agent.step.assign(driver.step // parts.team.size)
        lost = set(map(_part, fresh))
        if lost & set(agent.derived_state) or (parts.records.has_new_task and parts.datasets):
            agent.on_initialized()
        if lost & set(driver.collector.derived_state):
            driver.collector.catch_up()
        return fresh
