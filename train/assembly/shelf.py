"""Keeping what runs have compiled, for the later runs of a series of seeds or trials."""

import contextlib
import json
import math
from collections.abc import Callable
from typing import NamedTuple

from ...agents.agent import Agent
from ...agents.registry import AGENTS
from ...data.spaces import space_to_json
from ...environments.environment import Environment
from ...environments.task import Task
from ...networks.keras_models.naming import named_variables, tensorflow_variable
from ..config.config import Config
from ..drivers.driver import Driver
from ..process import programs
from .networks import Networks

_MAX_DRIVERS, _MAX_BYTES = 32, 2**30


class _Kept(NamedTuple):
    driver: Driver
    task: Task
    size: int


def state_bytes(driver: Driver) -> int:
    """The size of its variables."""
    variables = map(tensorflow_variable, named_variables(driver.variables()).values())
    return sum(math.prod(variable.shape) * variable.dtype.size for variable in variables)


def _compiled_in(config: Config, environment: Environment, networks: Networks) -> str:
    """All that a run's programs depend on."""
    settings = config.agent
    # A user's agent may read from its settings what ours read from variables.
    varied = [*settings.tunable, *settings.live_names()] * AGENTS[config.run.agent].is_ours
    # The length of a run decides how much compiling it repays.
    free = {"seed", "checkpoint_every", *varied} - {"steps"}
    values = {name: value for name, value in config.values().items() if name not in free}
    spaces = list(map(space_to_json, (environment.observation_space, environment.action_space)))
    kind = (environment.simulator == "graph", environment.max_episode_steps)
    return json.dumps([values, spaces, kind, networks.signatures(config)])


class Shelf(contextlib.ExitStack):
    """The drivers of finished runs. Beyond its limits, it drops those used longest ago."""

    def __init__(self) -> None:
        super().__init__()
        self._kept: dict[str, _Kept] = {}
        self.enter_context(programs.keeping())
        self.callback(self._kept.clear)

    def driver_for(
        self,
        config: Config,
        agent: Agent,
        environment: Environment,
        task: Task,
        networks: Networks,
        make: Callable[[], Driver],
    ) -> Driver:
        """An earlier run's driver, whose agent has become this one, or else one from `make`."""
        if not task.can_follow or agent.context.demonstrations:
            programs.release()
            return make()
        key = _compiled_in(config, environment, networks)
        if earlier := self._kept.pop(key, None):
            driver = earlier.driver
            driver.restart(agent, environment, config.run.seed)
            task.follow(earlier.task)
        else:
            driver = make()
        self._kept[key] = _Kept(driver, task, state_bytes(driver))
        while (
            len(self._kept) > _MAX_DRIVERS
            or sum(kept.size for kept in self._kept.values()) > _MAX_BYTES
        ):
            del self._kept[next(iter(self._kept))]
            programs.release()
        return driver
