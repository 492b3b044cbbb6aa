"""Starting TensorFlow: quietly, and on the right threads and devices."""

import ctypes
import dataclasses
import os
import platform
import threading

from ...data.errors import UsageError
from ...data.machine import available_cores
from . import compile_cache
from .imports import load_tensorflow

_XLA_FLAGS = (
    "--xla_cpu_prefer_vector_width=512",
    "--xla_cpu_experimental_ynn_fusion_type=individual_dot",
    # A loop over little data, such as a rollout, becomes one kernel.
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=200000",
)
_WHOLE_OPERATIONS = "--xla_disable_hlo_passes=cpu-parallel-task-assigner"
_GLIBC_THRESHOLDS = {"M_TRIM_THRESHOLD": -1, "M_TOP_PAD": -2, "M_MMAP_THRESHOLD": -3}
_SCRATCH_BYTES = 2**26

owns_process = threading.Event()
"""Set where a command is all that runs, so that the whole process may be set up for it."""


@dataclasses.dataclass
class Sharing:
    """How this process shares the machine with the other workers of a series of runs.

    Attributes:
        workers, is_chosen: How many there are, and whether the user said so.
        runs: How many of them should train at once.
        has_cut_threads: Whether this one has a single thread for that reason.
    """

    workers: int = 1
    is_chosen: bool = False
    runs: int = 1
    has_cut_threads: bool = False

    @property
    def cores(self) -> int:
        """The cores for one run."""
        return max(1, available_cores() // self.runs)


sharing = Sharing()


def prepare() -> None:
    """Sets what TensorFlow reads as it loads. The user's own values stay."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    compile_cache.offer_folder()


def check_backend() -> None:
    """Refuses a Keras that was imported before us, with another backend."""
    import keras

    if (backend := keras.backend.backend()) != "tensorflow":
        raise UsageError(
            f"Keras was imported with its {backend} backend, and Lockstep needs tensorflow. "
            "Import lockstep.train before keras, or set KERAS_BACKEND=tensorflow."
        )


def take_process() -> None:
    """Loads TensorFlow for a command, which is all that runs in its process."""
    owns_process.set()
    load_tensorflow(for_good=True)


def use_threads(count: int) -> bool:
    """Sets the threads of each operation, and says whether it was early enough to."""
    import tensorflow as tf

    try:
        tf.config.threading.set_intra_op_parallelism_threads(count)
    except RuntimeError:
        return False
    return True


def was_given_one_thread() -> bool:
    """By the user. One of several runs has one too, yet runs the programs that it would alone."""
    import tensorflow as tf

    threads = tf.config.threading.get_intra_op_parallelism_threads()
    return threads == 1 and not sharing.has_cut_threads


def keep_large_blocks() -> None:
    """Has TensorFlow reuse the memory that it frees, unless it has started already.

    Batches of images would otherwise be mapped afresh each time, which takes a quarter of a run.
    """
    os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")


def keep_scratch_memory() -> None:
    """Has glibc hold on to the blocks that a compiled program frees after each call.

    Mapping them afresh takes a seventh of the time of an update on grids.
    """
    if platform.libc_ver()[0] == "glibc":
        for option in _GLIBC_THRESHOLDS.values():
            ctypes.CDLL(None).mallopt(option, _SCRATCH_BYTES)


_first_flags: list[str] = []
_flags_in_force: list[str] = []


def xla_options() -> str:
    """All that we and the user have told XLA."""
    import tensorflow as tf

    threads = tf.config.threading.get_intra_op_parallelism_threads()
    cores = (threads, os.environ.get("TF_NUM_INTRAOP_THREADS"), available_cores())
    if _WHOLE_OPERATIONS in _first_flags:
        cores = ()
    users = [os.environ.get(name, "").strip() for name in ("XLA_FLAGS", "TF_XLA_FLAGS")]
    return repr([_first_flags, _flags_in_force, cores, users])


def tune_xla(*, is_small: bool = False, has_images: bool = False) -> None:
    """Has XLA read our flags for the next run, then the user's, unless it compiled before we did.

    They leave the environment again, since a child process with another XLA would abort on them.
    """
    import tensorflow as tf

    threads = tf.config.threading.get_intra_op_parallelism_threads()
    shares_products = not is_small and threads not in (1, 2)
    flags = [f"--xla_cpu_multi_thread_eigen={str(shares_products).lower()}", "--xla_flags_reset"]
    if flags == _flags_in_force:
        return
    chosen = list(flags) if _flags_in_force else [*_XLA_FLAGS, *flags]
    if not (_flags_in_force or has_images) and (threads or available_cores()) <= 2:
        # Two cores are better spent on different operations than on halves of each.
        chosen.append(_WHOLE_OPERATIONS)
    _first_flags[:] = _first_flags or [flag for flag in chosen if flag not in flags]
    _flags_in_force[:] = flags
    users = os.environ.get("XLA_FLAGS", "")
    # XLA_FLAGS may also be the name of a file.
    os.environ["XLA_FLAGS"] = " ".join([*chosen, users]) if users[:1] in "- " else users
    try:
        tf.function(tf.negative, jit_compile=True, autograph=False).get_concrete_function(1.0)()
    finally:
        os.environ["XLA_FLAGS"] = users
        compile_cache.withdraw_folder()
