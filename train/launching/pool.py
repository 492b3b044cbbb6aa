"""The runners of a series: worker processes, one for each core, or else this process."""

import concurrent.futures
import contextlib
import math
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from multiprocessing import Pipe
from typing import Any

from ...data.errors import UsageError
from ...data.machine import available_cores, free_memory, has_posix
from ..config.settings import LaunchSettings
from ..logs.console import warn
from ..process import imports
from ..process.interrupts import Interrupts
from . import luggage
from .events import Outcome, Progress, Ready, RunFailure, Runner, Watch

_OF_THE_SERIES = ("seeds", "parallel")
_WORKER_BYTES = 2**30
_POLL_SECONDS, _CLOSING_SECONDS = 0.05, 60


class Stopped(Exception):
    """The series is ending, so this run was not finished."""


class _Worker:
    """A `Runner` in another process, which is started anew if it dies."""

    def __init__(self, greeting: tuple, on_ready: Callable[[Ready], None]) -> None:
        self._greeting, self._on_ready, self._is_stopping = greeting, on_ready, False
        self._start()

    def _start(self) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-P", "-m", f"{__package__}.worker", str(theirs.fileno())]
            # In its own session, it gets a signal once, from us, and not from the terminal too.
            self._process = subprocess.Popen(
                command,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                start_new_session=True,
            )
        self._has_settings: bool | None = None

    def greet(self) -> None:
        with contextlib.suppress(OSError):
            self._connection.send(self._greeting)

    def has_settings(self) -> bool:
        """Waits until it has started, and says whether it could load them."""
        if self._has_settings is None:
            self._has_settings = False
            with contextlib.suppress(EOFError, OSError):
                self._has_settings = self._connection.recv()
        return bool(self._has_settings)

    def _exchange(self, message: object) -> Any:
        try:
            self._connection.send(message)
            return self._connection.recv()
        except EOFError, OSError:
            status = self._process.wait()
        if self._is_stopping:
            raise Stopped
        if status == 128 + signal.SIGTERM:  # A scheduler sends it to every process.
            raise SystemExit(status)
        self._connection.close()
        self._start()
        self.greet()
        raise RunFailure(f"Its process ended with status {status}.")

    def train(self, changes: Mapping[str, Any], watch: Watch, *, thorough: bool = False) -> Outcome:
        self.has_settings()
        answer = self._exchange((dict(changes), thorough))
        while isinstance(answer, Ready | Progress):
            stops = bool(watch(answer))
            if isinstance(answer, Ready):
                self._on_ready(answer)
            answer = self._exchange(stops)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def stop(self) -> None:
        """Has it save its run, if it has one, and end."""
        if not self._is_stopping:
            self._is_stopping = True
            self._process.terminate()

    def close(self, patience: float = 0) -> None:
        self.stop()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        self._process.kill()
        self._process.wait()


class Pool:
    """Has each of its runners work through a series."""

    def __init__(self, runners: list[Runner]) -> None:
        self._runners = runners

    @property
    def size(self) -> int:
        """How many runs it trains at once."""
        return len(self._runners)

    def repeat(self, work: Callable[[Runner], object], *, alone: bool = False) -> None:
        """Calls `work` with each runner, or with one, for as long as it returns something true."""
        while work(self._runners[0]):
            pass


class _Workers(Pool):
    """The first run is set up alone, since only then is it clear how many there is room for."""

    def __init__(self, packed: bytes, count: int, is_chosen: bool) -> None:
        greeting = (sys.path, packed, count, is_chosen)
        self._is_chosen, self._is_sized, self._is_ending = is_chosen, threading.Event(), False
        self.workers = [_Worker(greeting, self._fit) for _ in range(count)]
        super().__init__(list(self.workers))
        for worker in self.workers:
            worker.greet()

    def _fit(self, ready: Ready) -> None:
        if not (self._is_sized.is_set() or self._is_chosen):
            del self._runners[ready.at_once :]
            for worker in self.workers[ready.at_once :]:
                worker.stop()
        self._is_sized.set()

    def _work_through(self, worker: _Worker, work: Callable[[Runner], object]) -> None:
        if worker is not self.workers[0]:
            self._is_sized.wait()
        try:
            with contextlib.suppress(Stopped):
                while worker in self._runners and not self._is_ending and work(worker):
                    pass
        except BaseException:
            self._end()
            raise
        finally:
            self._is_sized.set()

    def _end(self) -> None:
        self._is_ending = True
        for worker in self.workers:
            worker.stop()

    def repeat(self, work: Callable[[Runner], object], *, alone: bool = False) -> None:
        chosen = self.workers[: 1 if alone else self.size]
        threads = concurrent.futures.ThreadPoolExecutor(len(chosen))
        with threads, Interrupts(may_abandon=False) as interrupts:
            futures = [threads.submit(self._work_through, worker, work) for worker in chosen]
            try:
                while concurrent.futures.wait(futures, _POLL_SECONDS).not_done:
                    if interrupts.received:
                        self._end()
            except BaseException:  # A second Ctrl-C waits for nothing.
                self._end()
                self.close()
                raise
        interrupts.deliver()
        for future in futures:
            future.result()

    def close(self, patience: float = 0) -> None:
        self._end()
        for worker in self.workers:
            worker.close(patience)


@contextlib.contextmanager
def open_pool(settings: Mapping[str, Any], runs: float = math.inf) -> Iterator[Pool]:
    """For so many runs, each with these settings of `fit` and some of its own."""
    launch = LaunchSettings.pick(settings)
    if launch.replicas > 1 or launch.strategy:
        raise UsageError("Several runs share the cores, so they take no replicas and no strategy.")
    settings = {name: value for name, value in settings.items() if name not in _OF_THE_SERIES}
    room = min(available_cores(), max(1, free_memory() // _WORKER_BYTES))
    count = int(min(runs, launch.parallel or room))
    # What a hook does, the caller expects to see in this process.
    may_leave = count > 1 and has_posix() and not (launch.debug or settings.get("hooks"))
    if may_leave and (packed := luggage.pack(settings)):
        pool = _Workers(packed, count, bool(launch.parallel))
        try:
            if pool.workers[0].has_settings():
                yield pool
                return
        finally:
            pool.close(_CLOSING_SECONDS)
    if may_leave:
        warn("The runs take turns here, since their environment or code cannot be sent to workers.")
    imports.load_tensorflow()
    from .local import LocalRunner

    with LocalRunner(settings) as runner:
        yield Pool([runner])
