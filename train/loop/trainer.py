"""The run loop. It knows no algorithm and no task."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import tensorflow as tf

from ..assembly.parts import build
from ..assembly.shelf import Shelf
from ..config.settings import LaunchSettings
from ..distributed.joining import join_team
from ..jobs import announcements
from ..logs.row import Row
from ..process import startup
from ..process.interrupts import Abandoned, Interrupts
from ..run import Run
from .agenda import Agenda

Hook = Callable[["Trainer", Row], None]
"""Called between updates with the trainer and the log row, to which it may add numbers."""


class Trainer:
    """Trains one run, or resumes it.

    Args:
        hooks: Functions of the trainer and the next log row, called between updates.
        **settings: Any flag of `lockstep train`. `env`, `network` and `wrapper` may also be Python
            objects.

    Attributes:
        agent: The agent in training.
        config: The resolved settings.
    """

    _shelf: Shelf | None = None

    def __init__(self, *, hooks: Sequence[Hook] = (), **settings: Any) -> None:
        startup.check_backend()
        launch, given = LaunchSettings.split(settings)
        self._hooks = [hooks] if callable(hooks) else list(hooks)
        with contextlib.ExitStack() as resources:
            team = resources.enter_context(join_team(launch))
            self._parts = parts = build(given, launch, team, resources, self._shelf)
            with tf.device(parts.device):
                self._agenda = Agenda(parts, self._call_hooks)
            self._resources = resources.pop_all()
        self.agent, self.config = parts.agent, parts.config
        self._interrupts = Interrupts(may_abandon=team.size == 1)
        self._stopping = False

    @property
    def step(self) -> int:
        """Environment steps so far."""
        return self._parts.driver.step

    def scores(self) -> Iterator[dict[str, Any]]:
        """Trains, and yields each evaluation with its `step`. Leaving the loop early saves."""
        driver, agenda, schedule = self._parts.driver, self._agenda, self._agenda.schedule
        with self._resources, self._interrupts:
            if self._goes_on():
                with self._working():
                    agenda.begin(self._resources)
            while self._goes_on():
                with self._working():
                    before, row = self.step, {}
                    for job in schedule.leading:
                        job(before, row)
                    step = driver.run(until=schedule.next(before))
                    for job in schedule.due(before, step):
                        job(step, row)
                if scores := agenda.evaluation.take():
                    try:
                        yield {"step": self.step, **scores}
                    except GeneratorExit:
                        agenda.saving.save(self.step)
                        raise
            agenda.saving.save(self.step)
            with self._working():
                self._conclude()
        self._interrupts.deliver()

    def train(self) -> Run:
        """Trains to the end, and returns the run."""
        for _ in self.scores():
            pass
        launch = self._parts.launch
        device = "auto" if launch.strategy else launch.device
        return Run(self._parts.folder, device=device, **self.config.python_values())

    def stop(self) -> None:
        """Asks the loop to save and return. Hooks may call this."""
        self._stopping = True

    def _goes_on(self) -> bool:
        """All replicas stop if one of them would."""
        if self.step >= self.config.agent.steps:
            return False
        reasons = (self._stopping, self._interrupts.received, self._agenda.evaluation.verdict())
        self._stopping = self._parts.team.total([any(reasons)])[0] > 0
        return not self._stopping

    def _conclude(self) -> None:
        announcements.conclude(self._parts, self._agenda.evaluation, self._agenda.clock)

    def _call_hooks(self, step: int, row: Row) -> None:
        for hook in self._hooks:
            hook(self, row)

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        """On the run's device. A signal may cut the block short, and the loop then stops."""
        device, interrupts = tf.device(self._parts.device), self._interrupts.working()
        with device, interrupts, contextlib.suppress(Abandoned):
            yield

    def close(self) -> None:
        """Frees the folder and the environments. `scores` and `train` do this as they end."""
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
