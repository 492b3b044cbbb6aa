"""What this process may use of its machine."""

import itertools
import os
import platform
import select
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil
from numpy._core._multiarray_umath import __cpu_features__

# For each version of Linux's control groups: the folder, and the names of the limit, the use and
# the part of the use that is only a cache of files.
_CONTROL_GROUPS = (
    ("", "memory.max", "memory.current", "inactive_file"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)
_MODEL_FIELDS = ("vendor_id", "cpu family", "model", "flags", "Features", "CPU ")


def available_cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def processor_model() -> str:
    """The processor's model and instruction sets."""
    table = Path("/proc/cpuinfo")
    if not table.exists():
        return " ".join([platform.processor(), *filter(__cpu_features__.get, __cpu_features__)])
    with table.open(errors="replace") as lines:
        first_core = itertools.takewhile(str.strip, lines)
        return "".join(line for line in first_core if line.startswith(_MODEL_FIELDS))


def has_bfloat16() -> bool:
    """Whether the processor multiplies bfloat16 numbers itself."""
    return __cpu_features__.get("AVX512BF16", False)


def has_posix() -> bool:
    """Whether the system has the calls that worker processes rest on. Windows has not."""
    return hasattr(os, "killpg") and hasattr(select, "poll")


def container_room(root: Path = Path("/")) -> Iterator[int]:
    """The bytes left under each memory limit of a container or a batch job."""
    membership = root / "proc/self/cgroup"
    lines = membership.read_text().splitlines() if membership.exists() else []
    groups = dict(line.split(":", 2)[1:] for line in lines)
    for controller, limit, use, cache in _CONTROL_GROUPS:
        group = Path(groups.get(controller, "/").lstrip("/"))
        for folder in (root / "sys/fs/cgroup" / controller / up for up in (group, *group.parents)):
            try:
                statistics = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                held = int((folder / use).read_text()) - int(statistics.get(cache, 0))
                yield int((folder / limit).read_text()) - held
            except OSError, ValueError:  # No such group, or its limit is "max".
                continue


def _ulimit_room() -> Iterator[int]:
    if sys.platform == "linux":
        process = psutil.Process()
        use = process.memory_info()
        for kind, held in ((psutil.RLIMIT_AS, use.vms), (psutil.RLIMIT_DATA, use.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield limit - held


def free_memory() -> int:
    """The bytes that this process may still take, within its container's and `ulimit`'s limits."""
    return max(0, min(psutil.virtual_memory().available, *container_room(), *_ulimit_room(), 2**63))
