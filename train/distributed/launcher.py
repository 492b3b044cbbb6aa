"""`--replicas`: starting the workers of one machine, on a network of their own.

TensorFlow's workers listen on every interface and trust whoever connects. So a supervisor enters a
new network namespace, which has only a loopback interface, and starts them there.
"""

import contextlib
import json
import os
import pickle
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cloudpickle

from ...data.errors import UsageError
from ...data.machine import has_posix
from ...environments.host.worker import exit_with_parent
from ..config.settings import LaunchSettings

_NAMESPACES = (["unshare", "--net"], ["unshare", "--user", "--map-root-user", "--net"])
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1
_GRACE_SECONDS = 5

_WORKER = "lockstep.train.launching.replica"


def private_network() -> list[str] | None:
    """The prefix that runs a command in a new network namespace, if this system allows one."""
    if not shutil.which("unshare"):
        return None
    return next(
        (
            prefix
            for prefix in _NAMESPACES
            if not subprocess.run([*prefix, "true"], capture_output=True).returncode
        ),
        None,
    )


def raise_loopback() -> None:
    """Turns on the loopback interface of a new namespace."""
    import fcntl  # Windows has none.

    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def _wait(processes: Sequence[subprocess.Popen]) -> int:
    """The first status that is not 0. Signals are passed on, and a failure ends the others."""
    numbers = (signal.SIGINT, signal.SIGTERM)
    received: list[int] = []

    def forward(number: int, _: object) -> None:
        received.append(number)
        for process in processes:
            process.terminate()

    previous = [signal.signal(number, forward) for number in numbers]
    try:
        while any(process.poll() is None for process in processes) and not any(
            process.poll() for process in processes
        ):
            time.sleep(0.05)
        status = next((process.returncode for process in processes if process.returncode), 0)
        for process in processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(None if received else _GRACE_SECONDS)
        return 128 + received[0] if received else status
    finally:
        for process in processes:
            process.kill()
            process.wait()
        for number, handler in zip(numbers, previous, strict=True):
            signal.signal(number, handler)


def _start(
    prefix: Sequence[str], module: str, *arguments: object, **options: Any
) -> subprocess.Popen:
    command = [*prefix, sys.executable, "-P", "-m", module, *map(str, arguments)]
    return subprocess.Popen(command, start_new_session=True, **options)


def fit_replicas(settings: Mapping[str, Any]) -> None:
    """Trains with `settings["replicas"]` workers, and returns once all have finished."""
    launch = LaunchSettings.pick(settings)
    if not has_posix():
        raise UsageError("replicas needs Linux or macOS. Leave it out, or use WSL.")
    prefix = [] if launch.open_ports else private_network()
    if prefix is None:
        raise UsageError(
            "replicas would open unauthenticated ports on every network interface, "
            "because this system "
            "offers no private network (unshare --net). If you trust the network, add --open_ports."
        )
    with tempfile.TemporaryDirectory() as scratch:
        job = Path(scratch) / "job"
        job.write_bytes(pickle.dumps((sys.path, cloudpickle.dumps(dict(settings)))))
        status = _wait([_start(prefix, __name__, job, launch.replicas, bool(prefix))])
    if status == 128 + signal.SIGINT:
        raise KeyboardInterrupt
    if status == 128 + signal.SIGTERM:
        raise SystemExit(status)
    if status:
        raise UsageError("A replica failed; the cause is above. The same command resumes.")


def _supervise(job: str, count: int, private: bool) -> int:
    if private:
        raise_loopback()
    with contextlib.ExitStack() as sockets:
        ports = [
            sockets.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for _ in range(count)
        ]
    cluster = {"worker": [f"127.0.0.1:{port}" for port in ports]}
    configs = [
        json.dumps({"cluster": cluster, "task": {"type": "worker", "index": rank}})
        for rank in range(count)
    ]
    environment = os.environ | {"no_grpc_proxy": "127.0.0.1"}
    return _wait(
        [
            _start([], _WORKER, job, count, rank, env=environment | {"TF_CONFIG": config})
            for rank, config in enumerate(configs)
        ]
    )


if __name__ == "__main__":
    exit_with_parent()
    sys.exit(_supervise(sys.argv[1], int(sys.argv[2]), private=sys.argv[3] == "True"))
