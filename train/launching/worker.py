"""The program of each process that trains runs of a series."""

import contextlib
import signal
import sys
import traceback
from multiprocessing.connection import Connection

from ...data.errors import UsageError
from ...environments.host.worker import exit_with_parent
from ..process import startup
from .events import RunFailure


def _plain(error: Exception) -> Exception:
    """The error, as one that any process can unpickle."""
    if isinstance(error, UsageError | OSError):
        return (type(error) if isinstance(error, RunFailure) else UsageError)(str(error))
    return RuntimeError(f"A worker failed:\n{traceback.format_exc()}")


def serve(connection: Connection) -> None:
    """Says whether it could take the settings, then trains each run that it is sent."""
    sys.path[:], packed, startup.sharing.workers, startup.sharing.is_chosen = connection.recv()
    startup.take_process()
    from . import luggage
    from .local import LocalRunner

    try:
        settings = luggage.unpack(packed)
    except Exception:
        return connection.send(False)
    connection.send(True)

    def watch(event: object) -> bool:
        connection.send(event)
        return connection.recv()

    with LocalRunner(settings) as runner:
        while True:
            changes, thorough = connection.recv()
            try:
                result = runner.train(changes, watch, thorough=thorough)
            except Exception as error:
                result = _plain(error)
            connection.send(result)


if __name__ == "__main__":
    exit_with_parent()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with contextlib.suppress(ConnectionError, EOFError):
        serve(Connection(int(sys.argv[1])))
