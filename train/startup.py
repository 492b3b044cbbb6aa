"""Starting TensorFlow: quietly, and on the right threads and devices."""

import contextlib
import functools
import gc
import os
import re
import sys
import tempfile
from collections.abc import Iterator

from ..data.errors import UsageError
from ..data.machine import available_cores

_XLA_FLAGS = (
    "--xla_cpu_prefer_vector_width=512",
    "--xla_cpu_experimental_ynn_fusion_type=individual_dot",
    # A loop over little data, such as a rollout, becomes one kernel.
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=200000",
)


def prepare() -> None:
    """Sets what TensorFlow reads as it loads. The user's own values stay."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")


@contextlib.contextmanager
def loading(*, for_good: bool = False) -> Iterator[None]:
    """Holds garbage collection off while TensorFlow loads, which saves a sixth of that time.

    With `for_good`, all that exists by then is never scanned again, which also shortens the exit.
    """
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if for_good:
            gc.freeze()
        if collecting:
            gc.enable()


@contextlib.contextmanager
def silence() -> Iterator[None]:
    """Drops what C++ libraries write to stderr, whatever their log level."""
    sys.stderr.flush()
    saved = os.dup(2)
    with tempfile.TemporaryFile() as sink:
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)


def use_threads(count: int) -> bool:
    """Sets the threads of each operation, and says whether it was early enough to."""
    import tensorflow as tf

    try:
        tf.config.threading.set_intra_op_parallelism_threads(count)
    except RuntimeError:
        return False
    return True


@functools.cache
def tune_xla() -> None:
    """Has XLA read our flags, then the user's, if it has compiled nothing yet.

    They leave the environment again, since a child process with another XLA would abort on them.
    """
    import tensorflow as tf

    own, flags = os.environ.get("XLA_FLAGS", ""), _XLA_FLAGS
    threads = tf.config.threading.get_intra_op_parallelism_threads()
    if threads in (1, 2):
        flags += ("--xla_cpu_multi_thread_eigen=false",)
    if (threads or available_cores()) <= 2:
        # Two cores are better spent on different operations than on halves of each.
        flags += ("--xla_disable_hlo_passes=cpu-parallel-task-assigner",)
    # XLA_FLAGS may also be the name of a file.
    os.environ["XLA_FLAGS"] = " ".join([*flags, own]) if own[:1] in "- " else own
    try:
        tf.function(tf.negative, jit_compile=True, autograph=False).get_concrete_function(1.0)()
    finally:
        os.environ["XLA_FLAGS"] = own


def find_device(name: str) -> str:
    """TensorFlow's name for `auto`, `cpu`, `gpu` or `gpu:N`."""
    import tensorflow as tf

    gpus = len(tf.config.get_visible_devices("GPU"))
    name = name.lower().strip("/")
    if name == "auto":
        name = "gpu" if gpus else "cpu"
    match = re.fullmatch(r"cpu(?::0)?|gpu(?::(\d+))?", name)
    if not match:
        raise UsageError(f"Unknown device {name!r}. Use auto, cpu, gpu or gpu:N.")
    if name.startswith("cpu"):
        return "/device:CPU:0"
    if int(match[1] or 0) >= gpus:
        raise UsageError(f"There is no {name}: TensorFlow sees {gpus} GPUs. Use --device=cpu.")
    return f"/device:GPU:{match[1] or 0}"


def keep_one_device(name: str) -> None:
    """Hides every GPU but the named one, since a strategy would use them all."""
    import tensorflow as tf

    kind, index = find_device(name).split(":")[1:]
    gpus = tf.config.get_visible_devices("GPU")
    tf.config.set_visible_devices([gpus[int(index)]] if kind == "GPU" else [], "GPU")
