"""Choosing the devices and threads that a run uses."""

import contextlib
import enum
import os
import re
import shutil
from collections.abc import Callable, Iterator

import tensorflow as tf

from ...data.errors import UsageError
from ..config.settings import LaunchSettings
from . import programs, startup

Place = tuple[str, int]
_LARGE_AT_ONCE = 4


class Size(enum.Enum):
    """Of a run's networks. Only large ones gain from a GPU, and small ones not from threads."""

    SMALL, MEDIUM, LARGE, IMAGES = range(4)

    @property
    def suits_cpu(self) -> bool:
        return self in (Size.SMALL, Size.MEDIUM)


def _cpu_count() -> int:
    (cpu, *_) = tf.config.list_physical_devices("CPU")
    return len(tf.config.get_logical_device_configuration(cpu) or [cpu])


def _place(name: str, gpus: int, is_small: bool) -> Place:
    name = name.lower().strip("/")
    if name == "auto":
        # A small network spends longer on the way to a GPU than in arithmetic.
        name = "gpu" if gpus and not is_small else "cpu"
    match = re.fullmatch(r"(cpu|gpu)(?::(\d{1,4}))?", name)
    if not match:
        raise UsageError(f"Unknown device {name!r}. Use auto, cpu, gpu or gpu:N.")
    kind, index = match[1].upper(), int(match[2] or 0)
    if index >= (count := gpus if kind == "GPU" else _cpu_count()):
        remedy = unused_card() or "Use --device=cpu."
        raise UsageError(f"There is no {name}: TensorFlow sees {count} {kind}s. {remedy}")
    return kind, index


def choose(*names: str, is_small: bool = False, hide_others: bool = False) -> list[str]:
    """TensorFlow's names for `auto`, `cpu`, `gpu` or `gpu:N`.

    Args:
        hide_others: Hide the other GPUs, if TensorFlow has not started. That lasts for the process.
    """
    gpus = tf.config.get_visible_devices("GPU")
    places = [_place(name, len(gpus), is_small) for name in names]
    used = sorted({index for kind, index in places if kind == "GPU"})
    if hide_others:
        with contextlib.suppress(RuntimeError):
            tf.config.set_visible_devices([gpus[index] for index in used], "GPU")
            places = [(kind, used.index(at) if kind == "GPU" else at) for kind, at in places]
    return [f"/device:{kind}:{index}" for kind, index in places]


@contextlib.contextmanager
def for_training(
    launch: LaunchSettings, size: Size, branches: int, say: Callable[[str], None]
) -> Iterator[tuple[str, str | None]]:
    """Sets TensorFlow up for a run, and gives the devices to learn on and, if another, to act on.

    Threads and devices, which last for a process, are set only where a command owns it.

    Args:
        branches: How many parts of an update can run at once.
    """
    is_ours = startup.owns_process.is_set()
    if size is Size.IMAGES:
        startup.keep_large_blocks()
    startup.keep_scratch_memory()
    # A strategy has hidden all GPUs but its own.
    names = ["auto" if launch.strategy else launch.device, *filter(None, [launch.acting_device])]
    suits_cpu = size.suits_cpu and not launch.strategy
    device, *acting = choose(*names, is_small=suits_cpu, hide_others=is_ours)
    if launch.device == "auto" and (line := unused_card()):
        say(line)
    few_threads = size is Size.SMALL and not launch.threads
    if is_ours and few_threads:
        # With a single thread, XLA would queue all the branches on it.
        is_shared = startup.sharing.workers > 1
        if startup.use_threads(1 if is_shared else branches):
            startup.sharing.has_cut_threads = is_shared
    with contextlib.ExitStack() as stack:
        if launch.debug and not tf.config.functions_run_eagerly():
            tf.config.run_functions_eagerly(True)
            stack.callback(tf.config.run_functions_eagerly, False)
        stack.enter_context(programs.one_run())
        startup.tune_xla(is_small=few_threads, has_images=size is Size.IMAGES)
        yield device, acting[0] if acting else None


def share_cores(size: Size, device: str, shares_environments: bool) -> None:
    """Settles how many runs like this one should train at once.

    Large networks keep several cores busy by themselves. Environments that evaluation must share
    with training may hold something of which there is only one, such as a port.
    """
    sharing = startup.sharing
    if sharing.is_chosen:
        sharing.runs = sharing.workers
    elif "CPU" not in device or shares_environments:
        sharing.runs = 1
    else:
        sharing.runs = min(sharing.workers, sharing.workers if size.suits_cpu else _LARGE_AT_ONCE)


def unused_card() -> str | None:
    """A line for a machine whose NVIDIA card TensorFlow cannot use, unless the user hid it."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if is_hidden or not shutil.which("nvidia-smi") or tf.config.list_physical_devices("GPU"):
        return None
    return (
        "This machine has an NVIDIA driver, but TensorFlow finds no GPU, most likely for lack of "
        "CUDA's libraries. In Lockstep's folder, run: pip install \".[gpu]\""
    )
