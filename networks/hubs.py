"""Finding a pretrained model on this machine, and saying why one does not load."""

import contextlib
import os
import socket
from collections.abc import Iterator
from pathlib import Path

import huggingface_hub
import keras_hub
from huggingface_hub import constants
from huggingface_hub.errors import LocalEntryNotFoundError

from ..data.errors import UsageError

_CONFIG = "config.json"
_LONGEST_WAIT_SECONDS = 86_400
_NO_CONNECTION = (LocalEntryNotFoundError, ConnectionError, TimeoutError, socket.gaierror)


class Unreachable(UsageError):
    """A model is not on this machine, and its hub does not answer."""


def local_folder(name: str) -> Path | None:
    """The folder that `name` is, or that it was downloaded to. This opens no connection."""
    presets = keras_hub.models.Backbone.presets
    scheme, _, handle = presets.get(name, {}).get("kaggle_handle", name).partition("://")
    folders = [] if handle else [Path(name)]
    if scheme == "hf":
        with contextlib.suppress(ValueError):
            config = huggingface_hub.try_to_load_from_cache(handle, _CONFIG)
            folders = [Path(config).parent] if isinstance(config, str) else []
    elif scheme == "kaggle":
        cache = os.environ.get("KAGGLEHUB_CACHE") or Path.home() / ".cache/kagglehub"
        model = Path(cache, "models", handle)
        folders = [model, *sorted(model.glob("[0-9]*"), reverse=True)]
    return next((folder.absolute() for folder in folders if (folder / _CONFIG).is_file()), None)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _true_error(name: str, error: Exception) -> Exception:
    """keras-hub says that a model has no config.json whenever it cannot fetch that file."""
    if name.startswith("hf://") and f"has no {_CONFIG}" in str(error):
        try:
            huggingface_hub.hf_hub_download(name.removeprefix("hf://"), _CONFIG)
        except Exception as cause:
            return cause
    return error


@contextlib.contextmanager
def loading_model(name: str) -> Iterator[None]:
    """Turns a failure to load into a `UsageError` with its cause and remedy."""
    # A timeout of weeks, set to mean "never", overflows the HTTP client's wait for a connection.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT_SECONDS)
    try:
        yield
    except Exception as error:  # Each hub and file format raises its own kinds.
        true_error = _true_error(name, error)
        outages = [cause for cause in _causes(true_error) if isinstance(cause, _NO_CONNECTION)]
        reason = str(outages[-1] if outages else true_error).strip().partition("\n")[0]
        reason = reason[:300].rstrip(".")
        if not outages:
            raise UsageError(
                f"Cannot load the encoder {name!r}: {reason}. Give a keras-hub preset, "
                "hf://OWNER/MODEL, or a folder that holds one."
            ) from None
        is_switched_off = constants.HF_HUB_OFFLINE and name.startswith("hf://")
        reason = "HF_HUB_OFFLINE is set" if is_switched_off else reason
        raise Unreachable(
            f"Cannot download the encoder {name!r}: this machine is offline, or the model's hub "
            f"does not answer ({reason}). Run once with a connection, or copy the model from "
            "another machine and give its folder as the encoder."
        ) from None
