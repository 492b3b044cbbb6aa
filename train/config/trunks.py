"""From the `network` setting, or from a run's saved Keras configs, to a builder."""

import contextlib
import functools
import json
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any

import keras
from gymnasium import spaces

from ...data.errors import UsageError, unknown
from ...data.functions import parameters_of
from ...environments.failures import failure
from ...networks.builders import Builder, join, keras_inputs
from ...networks.keras_models.defaults import keras_defaults, users_layout
from ...networks.keras_models.naming import inner_layers
from ...networks.keras_models.running import adopt, check_layers
from ...networks.leaf_encoders import Image

BUILDERS = {
    "standard": "lockstep.networks.builders:standard",
    "dense": "lockstep.networks.builders:dense",
    "conv": "lockstep.networks.builders:conv",
    "light": "lockstep.networks.builders:light",
    "film": "lockstep.networks.builders:film",
    "fusion": "lockstep.networks.fusion:fusion",
    "temporal_conv": "lockstep.networks.temporal:temporal_conv",
    "frames": "lockstep.networks.discriminators:frames",
    "residual": "lockstep.networks.temporal:residual_critic",
    "matchups": "lockstep.networks.tasks.basketball:matchups",
    "matchup_critic": "lockstep.networks.tasks.basketball:matchup_critic",
    "resnet50": "lockstep.networks.pretrained:pretrained_trunk",
}
"""The names that `--network` takes."""

# A saved config may only name Keras' own building blocks, and none that opens files or calls code.
_PLAIN_MODULES = (
    "keras.layers",
    "keras.initializers",
    "keras.regularizers",
    "keras.constraints",
    "keras.src.ops.numpy",
    "keras.src.ops.nn",
    "keras.src.ops.core",
    "keras.src.ops.math",
    "keras.src.ops.linalg",
    "keras.src.models.functional",
)
_PLAIN_CLASSES = ("DTypePolicy", "Sequential")
_PLAIN_VALUES = (
    "__keras_tensor__",
    "__tuple__",
    "__slice__",
    "__ellipsis__",
    "__numpy__",
    "__tensor__",
)
_REARRANGING = (
    keras.layers.Flatten,
    keras.layers.Lambda,
    keras.layers.Permute,
    keras.layers.Reshape,
)
_OTHER_FLOATS = ("float16", "bfloat16", "float64")
_UNSAFE = ("Lambda", "Lookup", "TextVectorization", "TFSMLayer", "Torch", "Flax", "Jax")


def _copy_layer(layer: keras.Operation) -> keras.Operation:
    """A new layer with float32 weights, whichever `floatx` the model was made under."""
    if isinstance(layer, keras.layers.Lambda):
        return layer  # Keras will not rebuild one from its config. It has no weights to keep apart.
    changes = {"dtype": None} if getattr(layer, "variable_dtype", None) in _OTHER_FLOATS else {}
    return type(layer).from_config(layer.get_config() | changes)


def _copy(model: keras.Model) -> keras.Model:
    check_layers(model)
    has_layers = isinstance(model, keras.Sequential | keras.Function)
    how = {"clone_function": _copy_layer, "recursive": True} if has_layers else {}
    if isinstance(model, keras.Function) and any(
        leaf.dtype in _OTHER_FLOATS for leaf in model.inputs
    ):
        how["input_tensors"] = keras.tree.map_structure(
            lambda leaf: keras.Input(batch_shape=leaf.shape), model.input
        )
    copy = keras.models.clone_model(model, **how)
    if model.built:
        if not copy.built:
            copy.build_from_config(model.get_build_config())
        copy.set_weights(model.get_weights())
    return copy


def _takes_channels_first(model: keras.Layer, space: spaces.Space) -> bool:
    """Whether a model of an image was made for [channels, height, width]."""
    if not isinstance(space, Image):
        return False
    height, width, channels = space.shape
    if inputs := getattr(model, "inputs", None):
        return space.shape != tuple(inputs[0].shape[1:]) == (channels, height, width)
    for layer in [model, *inner_layers(model)]:
        if isinstance(layer, _REARRANGING):
            break
        if hasattr(layer, "data_format"):
            return layer.data_format == "channels_first"
    return False


def _as_trunk(model: Any, space: spaces.Space) -> keras.Model:
    """A functional model from the encoded observation to flat features."""
    if not isinstance(model, keras.Layer):
        raise UsageError(f"it gave {model!r:.80}, which is not a Keras model.")
    check_layers(model)
    given = inputs = keras_inputs(space)
    if _takes_channels_first(model, space):
        given = keras.layers.Permute((3, 1, 2))(inputs)
    leaves = keras.tree.flatten(given)
    if isinstance(model, keras.Sequential):
        features = join(leaves) if len(leaves) > 1 else leaves[0]
        for layer in model.layers:
            features = layer(features)
        return keras.Model(inputs, join([features]))
    features = keras.tree.flatten(model(given))
    # Unwrapped, a functional model keeps the short variable names that our builders have.
    is_flat = [len(part.shape) for part in features] == [2]
    if isinstance(model, keras.Function) and is_flat and given is inputs:
        return model  # type: ignore
    return keras.Model(inputs, join(features))


def _call_in_its_layout(make: Callable[[], keras.Model]) -> keras.Model:
    """Calls the user's function with channels last, unless it moves them first to suit Keras."""
    if users_layout() == "channels_first":
        # A function written for channels last may fail here. One that is broken fails again below.
        with keras_defaults(), contextlib.suppress(Exception):
            keras.config.set_image_data_format("channels_first")
            model = make()
            steps = [*inner_layers(model), *getattr(model, "operations", ())]
            if any(type(step).__name__ in ("Permute", "Transpose", "Moveaxis") for step in steps):
                return model
    return make()


def make_builder(network: Any) -> Builder:
    """A builder from a name, a Keras model, or a function of up to three arguments."""
    if isinstance(network, str):
        if network not in BUILDERS:
            raise unknown("network", network, BUILDERS)
        return pkgutil.resolve_name(BUILDERS[network])

    @keras_defaults()
    def build(space: spaces.Space, hidden_sizes: Sequence[int], activation: str) -> keras.Model:
        try:
            if isinstance(network, keras.Layer):
                return adopt(_as_trunk(_copy(network), space))  # type: ignore
            parameters = list(parameters_of(network).values())
            first = parameters[0] if parameters else None
            takes_space = (
                first and first.kind <= first.POSITIONAL_OR_KEYWORD and first.default is first.empty
            )
            known = {"hidden_sizes": hidden_sizes, "activation": activation}
            kwargs = {taken.name: known[taken.name] for taken in parameters if taken.name in known}
            make = functools.partial(network, *([space] if takes_space else []), **kwargs)
            return adopt(_as_trunk(_call_in_its_layout(make), space))
        except Exception as error:
            raise failure(f"Could not build the network for the input {space}", error) from error

    return build


def describe(trunk: keras.Model) -> Any:
    """The trunk's Keras config, or None if it could not be rebuilt without the user's code."""
    try:
        config = json.loads(json.dumps(keras.saving.serialize_keras_object(trunk)))
    except Exception:
        return None
    return config if is_plain(config) else None


def is_plain(config: Any) -> bool:
    """Whether a Keras config names only layers that are safe to rebuild."""
    if isinstance(config, list):
        return all(map(is_plain, config))
    if not isinstance(config, dict):
        return True
    if "class_name" in config or "module" in config:
        name, module = str(config.get("class_name")), config.get("module")
        ours = module in _PLAIN_MODULES or (module == "keras" and name in _PLAIN_CLASSES)
        is_class = name[:1].isupper() and not any(part in name for part in _UNSAFE)
        if not ((ours and is_class) or (module is None and name in _PLAIN_VALUES)):
            return False
    return all(map(is_plain, config.values()))


def saved_builder(configs: list[Any]) -> Builder | None:
    """A builder that gives the saved trunks in turn, or None if they need the user's code."""
    if not configs or not all(isinstance(config, dict) and is_plain(config) for config in configs):
        return None
    remaining = iter(configs)

    def build(*_: Any) -> keras.Model:
        try:
            return keras.saving.deserialize_keras_object(next(remaining), safe_mode=True)
        except Exception as error:
            raise UsageError(
                "The network cannot be rebuilt from the run's networks.json, which may name a "
                f"function of yours ({error!r:.120}). Pass --network again."
            ) from None

    return build
