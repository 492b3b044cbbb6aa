"""A batch split over worker processes, which write into shared memory.

A worker is a fresh interpreter that runs `worker.py`. It never loads TensorFlow or the user's main
module, so scripts need no main guard and notebooks work.
"""

import contextlib
import mmap
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import NamedTuple

import cloudpickle
import numpy as np
from gymnasium import spaces

from ...data.errors import UsageError
from ...data.machine import has_posix
from ...data.spaces import array_dtype, map_space
from ...data.transition import Nest
from ..environment import Environment, Step
from ..failures import WARNED, EnvironmentFailure
from .watchdog import timeout_message

STEP, DONE, MORE, BUSY, INFO = b"s", b"d", b"m", b"b", b"i"
"""One byte asks for a step and one answers. `MORE` says that a pickled message follows.

`BUSY` says that the worker has got further, since the timeout is for each of its environments.
`INFO` is `DONE` with the step's `info` to follow.
"""

_START_SECONDS, _CLOSING_SECONDS = 60, 2
_LONGEST_POLL = 2**31 - 1


class Layout(NamedTuple):
    """Where a batch's arrays lie in shared memory."""

    observation_space: spaces.Space
    action_space: spaces.Space
    num_envs: int

    def arrays(self, memory: mmap.mmap | None, rows: slice = slice(None)) -> tuple[Step, Nest, int]:
        """Those rows of the step's arrays and of the actions, and the bytes that all rows take."""
        offset = 0

        def take(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
            nonlocal offset
            array = np.ndarray((self.num_envs, *shape), dtype, memory, offset if memory else 0)
            offset += -(-array.nbytes // 64) * 64
            return array[rows]

        reward, terminated, truncated = (
            take((), np.dtype(kind)) for kind in (np.float32, bool, bool)
        )
        following, current, action = (
            map_space(lambda leaf: take(leaf.shape, array_dtype(leaf)), space)
            for space in (self.observation_space, self.observation_space, self.action_space)
        )
        return Step(reward, terminated, truncated, following, current, info={}), action, offset


class _Worker(NamedTuple):
    process: subprocess.Popen
    connection: Connection
    indices: range


class ProcessBatch(Environment):
    """Gives the same results as `GymnasiumBatch`, with many environments in each worker.

    `factory` is anything that unpickles as a `batch.Factory`.
    """

    simulator = "processes"

    def __init__(
        self, name: str, factory: object, layout: Layout, num_workers: int, timeout: float = 0
    ) -> None:
        self.name, self._timeout = name, timeout
        self.observation_space, self.action_space, self.num_envs = layout
        self._workers: list[_Worker] = []
        if not has_posix():
            raise UsageError("Worker processes need Linux or macOS. Use --simulator=gymnasium.")
        try:
            pickled = cloudpickle.dumps(factory)
        except Exception as error:
            raise UsageError(
                f"{name} cannot be sent to worker processes ({error}). Pass a function that makes "
                "the environment, or use --simulator=gymnasium."
            ) from error
        bounds = np.linspace(0, self.num_envs, min(num_workers, self.num_envs) + 1).astype(int)
        # A file without a name leaves nothing behind, however the run ends.
        with tempfile.TemporaryFile() as file:
            file.truncate(layout.arrays(None)[2])
            self._arrays, self._action, _ = layout.arrays(mmap.mmap(file.fileno(), 0))
            try:
                for indices in map(range, bounds[:-1], bounds[1:], strict=True):
                    self._start(file.fileno(), indices)
                for worker in self._workers:
                    worker.connection.send(sys.path)
                    worker.connection.send((name, pickled, layout, worker.indices, timeout, WARNED))
                self._wait(timeout and timeout * max(np.diff(bounds)) + _START_SECONDS)
            except BaseException:
                self.close()
                raise

    def _start(self, memory: int, indices: range) -> None:
        ours, theirs = Pipe()
        with theirs:
            handles = (theirs.fileno(), memory)
            command = [sys.executable, "-P", "-m", f"{__package__}.worker", *map(str, handles)]
            # In its own session, a worker misses Ctrl-C, so the run can finish its unroll and save.
            process = subprocess.Popen(
                command, pass_fds=handles, stdin=subprocess.DEVNULL, start_new_session=True
            )
        self._workers.append(_Worker(process, ours, indices))  # type: ignore

    def _lost(self, worker: _Worker, cause: str | None = None) -> EnvironmentFailure:
        if cause:
            worker.process.kill()
        span = f"{worker.indices[0]} to {worker.indices[-1]}"
        cause = cause or f"it exited with status {worker.process.wait()}"
        return EnvironmentFailure(
            f"The worker for environments {span} of {self.name} failed: {cause}."
        )

    def _ask(self, request: bytes, message: object = None) -> None:
        for worker in self._workers:
            try:
                os.write(worker.connection.fileno(), request)
                if request == MORE:
                    worker.connection.send(message)
            except OSError:
                raise self._lost(worker) from None
        self._wait(self._timeout)

    def _wait(self, timeout: float) -> None:
        for worker in self._workers:
            handle = worker.connection.fileno()
            poll = select.poll()
            poll.register(handle, select.POLLIN)
            answer = BUSY
            while answer == BUSY:
                if not poll.poll(min(timeout * 1000, _LONGEST_POLL) or None):
                    raise self._lost(worker, timeout_message(self._timeout))
                try:
                    answer = os.read(handle, 1)
                except ConnectionError:
                    answer = b""
            if answer == INFO:
                self._arrays.info.update(worker.connection.recv())
            elif answer != DONE:
                raise EnvironmentFailure(worker.connection.recv()) if answer else self._lost(worker)

    def reset(self, seed: int) -> Nest:
        self._ask(MORE, ("reset", seed))
        return self._arrays.observation

    def set_step_limit(self, limit: int | None) -> None:
        self._ask(MORE, ("set_step_limit", limit))

    def show_own_rewards(self, shown: bool) -> None:
        self._ask(MORE, ("show_own_rewards", shown))

    def step(self, action: Nest) -> Step:
        map_space(
            lambda _, shared, part: np.copyto(shared, part), self.action_space, self._action, action
        )
        self._arrays.info.clear()
        self._ask(STEP)
        return self._arrays

    def close(self) -> None:
        for worker in self._workers:
            worker.connection.close()
        deadline = time.monotonic() + _CLOSING_SECONDS
        for worker in self._workers:
            with contextlib.suppress(subprocess.TimeoutExpired):
                worker.process.wait(max(0, deadline - time.monotonic()))
            # A worker that died or hung has not closed the simulators that it started.
            if worker.process.returncode != 0:
                with contextlib.suppress(OSError):
                    os.killpg(worker.process.pid, signal.SIGKILL)
                worker.process.wait()
        self._workers = []
