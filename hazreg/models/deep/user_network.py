"""A user's Keras model: described as plain data, and rebuilt without running code from a file."""

import json
import random
from collections.abc import Iterator
from typing import Any

from ...core.errors import HazregError, listing
from ...storage.values import AbsentFunction
from .backend import building, keras
from .network import UserNetwork

_BUILT_IN = {
    "keras.layers",
    "keras.activations",
    "keras.constraints",
    "keras.initializers",
    "keras.regularizers",
    "keras.ops",
    "keras.src.ops.math",
    "keras.src.ops.nn",
    "keras.src.ops.numpy",
}
_CONTAINERS = {
    ("keras", "Sequential"),
    ("keras", "DTypePolicy"),
    ("keras.src.models.functional", "Functional"),
    (None, "__keras_tensor__"),
    (None, "__tuple__"),
    (None, "__slice__"),
    (None, "__ellipsis__"),
    (None, "__numpy__"),
}
# These layers load code or files that their configuration names.
_LOADERS = ("TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer", "Lookup", "Vectorization")


def describe(model: Any) -> UserNetwork:
    if not isinstance(model, keras.Model):
        raise HazregError(f"network must be a Keras model, not {type(model).__name__}.")
    objects = {code.__name__: code for code in _own_code(model)}
    if "<lambda>" in objects:
        raise HazregError(
            "network holds a Python lambda, which Keras cannot copy. "
            "Use a function with a name, or a subclass of keras.layers.Layer."
        )
    try:
        config = json.loads(model.to_json())
    except (NotImplementedError, TypeError) as error:
        raise HazregError(f"network has no Keras configuration to copy: {error}") from error
    config.pop("compile_config", None)
    frozen = tuple(weight.numpy() for weight in model.non_trainable_weights)
    return UserNetwork(json.dumps(config), tuple(objects.values()), frozen)


def rebuild(network: UserNetwork, inputs: Any, seed: int) -> Any:
    """The output of a new copy of the network on `inputs`. Its weights are drawn from `seed`."""
    config = json.loads(network.config)
    objects = {code.__name__: code for code in network.objects}
    if absent := [name for name, code in objects.items() if isinstance(code, AbsentFunction)]:
        raise HazregError(
            f"The network uses your own {listing(absent)}, and a saved model holds no code. "
            f"Load it with hazreg.load(path, functions={{{absent[0]!r}: ...}})."
        )
    for module, name in _named_objects(config):
        built_in = module in _BUILT_IN and not name.endswith(_LOADERS)
        if not (built_in or (module, name) in _CONTAINERS or name in objects):
            raise HazregError(
                f"The network uses {name!r}, which cannot be rebuilt from its configuration. "
                "Use Keras's built-in layers, other than those that load code or files."
            )
    with building():
        random.seed(seed)  # For initialisers that have no seed of their own.
        try:
            model = keras.saving.deserialize_keras_object(config, objects, safe_mode=True)
            output = model(inputs)
        except (TypeError, ValueError) as error:
            raise HazregError(
                f"network must take a table of {inputs.shape[1]} columns, one for each column of "
                f"the design, and Keras must be able to copy it. Keras says: {error}"
            ) from error
    if len(getattr(output, "shape", ())) != 2:
        raise HazregError("network must have one output, with a row of features for each subject.")
    for weight, value in zip(model.non_trainable_weights, network.frozen, strict=False):
        weight.assign(value)
    return output


def _own_code(layer: Any) -> Iterator[Any]:
    """The classes and functions that a layer is made of, other than Keras's."""
    parts = [value for name, value in vars(layer).items() if not name.startswith("_")]
    for part in [layer, *filter(callable, parts)]:
        code = part if hasattr(part, "__name__") else type(part)
        if not (code.__module__ or "").startswith(("keras.", "tensorflow.")):
            yield code
    for inner in getattr(layer, "layers", ()):
        yield from _own_code(inner)


def _named_objects(config: Any) -> Iterator[tuple[str | None, str]]:
    """The module and the name of every class and function in a configuration."""
    if isinstance(config, dict):
        if "class_name" in config:
            name = config["config" if config["class_name"] == "function" else "class_name"]
            yield config.get("module"), str(name).rpartition(">")[2]
        config = list(config.values())
    if isinstance(config, list):
        for item in config:
            yield from _named_objects(item)
