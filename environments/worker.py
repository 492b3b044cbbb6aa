"""The program that each worker of a `ProcessBatch` runs."""

import contextlib
import mmap
import os
import pickle
import random
import select
import sys
import threading
import time
from multiprocessing.connection import Connection

import numpy as np

from .failures import EnvironmentFailure, failure
from .host import GymnasiumBatch, episode_seed
from .processes import BUSY, DONE, MORE, STEP

_SPIN_SECONDS = 5e-4


def exit_with_parent() -> None:
    """Ends this process, even if it is stuck, once the one that started it is gone."""

    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, args=[os.getppid()], daemon=True).start()


def _next_request(handle: int) -> bytes:
    """Stays awake for a moment first, since workers that sleep are often woken on the same core."""
    poll, deadline = select.poll(), time.perf_counter() + _SPIN_SECONDS
    poll.register(handle, select.POLLIN)
    while not poll.poll(0) and time.perf_counter() < deadline:
        os.sched_yield()
    return os.read(handle, 1)


def _serve(connection: Connection, memory: mmap.mmap) -> None:
    sys.path[:] = connection.recv()
    name, pickled, layout, indices, timeout = connection.recv()
    arrays, action, _ = layout.arrays(memory, slice(indices.start, indices.stop))
    handle = connection.fileno()

    def report() -> None:
        with contextlib.suppress(OSError):
            os.write(handle, BUSY)

    try:
        batch = GymnasiumBatch(name, pickle.loads(pickled), indices, timeout, arrays, report)
    except Exception as error:
        where = f"A worker could not make {name} (--simulator=gymnasium needs no workers)"
        raise failure(where, error) from error
    with batch:
        while os.write(handle, DONE) and (request := _next_request(handle)):
            if request == STEP:
                batch.step(action)
            else:
                seed = connection.recv()
                # For environments that ignore their own generator.
                for module in (random, np.random):
                    module.seed(episode_seed(seed + 1, indices.start))
                batch.reset(seed)


def main() -> None:
    """Takes the handles of a socket and of the shared memory as its arguments."""
    connection = Connection(int(sys.argv[1]))
    exit_with_parent()
    # On Linux, a worker would else take the trainer's core before the others were woken.
    with contextlib.suppress(AttributeError, OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    with contextlib.suppress(ConnectionError, EOFError):
        try:
            _serve(connection, mmap.mmap(int(sys.argv[2]), 0))
        except EnvironmentFailure as error:
            os.write(connection.fileno(), MORE)
            connection.send(str(error))


if __name__ == "__main__":
    main()
