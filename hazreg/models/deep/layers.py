"""An `Architecture` as Keras layers."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...core.arrays import FloatArray
from .backend import building, keras, tf
from .network import Architecture, Member
from .user_network import rebuild


@keras.saving.register_keras_serializable(package="hazreg")
class AppendConstants(keras.layers.Layer):
    """Appends to every row the same `count` trainable numbers."""

    def __init__(self, count: int, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.count = count

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.constants = self.add_weight(shape=(self.count,), initializer="zeros", name="constants")

    def call(self, inputs: Any) -> Any:
        repeated = keras.ops.broadcast_to(self.constants, (keras.ops.shape(inputs)[0], self.count))
        return keras.ops.concatenate([inputs, repeated], axis=1)

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, int]:
        return input_shape[0], input_shape[1] + self.count

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "count": self.count}


def build_model(architecture: Architecture, seed: int = 0) -> Any:
    """A new model, whose output is the head's followed by the constants."""
    layers, single = keras.layers, {"dtype": "float32"}
    with building():
        features = inputs = keras.Input((architecture.inputs,), name="inputs", **single)
        if architecture.user is not None:
            features = rebuild(architecture.user, inputs, seed)
        for units in architecture.hidden:
            features = layers.Dense(units, architecture.activation, **single)(features)
            if architecture.dropout:
                features = layers.Dropout(architecture.dropout, **single)(features)
        head = layers.Dense(architecture.outputs, name="head", **single)(features)
        return keras.Model(inputs, AppendConstants(architecture.constants, **single)(head))


@functools.lru_cache(maxsize=32)
def template(architecture: Architecture) -> Any:
    """A model that fits share. They pass their weights to it, and never change its own."""
    return build_model(architecture)


def _trained_model(architecture: Architecture, member: Member) -> Any:
    model = build_model(architecture)
    for variable, value in zip(model.trainable_variables, member.parameters, strict=True):
        variable.assign(value)
    # Dropout's random state is not kept, as predictions do not use it.
    for variable, value in zip(model.non_trainable_variables, member.state, strict=False):
        variable.assign(value)
    return model


def ensemble_model(
    architecture: Architecture, members: Sequence[Member], combine: Callable[[Any, list[Any]], Any]
) -> Any:
    """One model of all the members. `combine` takes ``keras.ops`` and the members' outputs."""
    with building():
        inputs = keras.Input((architecture.inputs,), name="inputs", dtype="float32")
        outputs = [_trained_model(architecture, member)(inputs) for member in members]
        return keras.Model(inputs, combine(keras.ops, outputs))


def run_in_keras(architecture: Architecture, member: Member, inputs: FloatArray) -> FloatArray:
    with building():
        arguments = (list(member.parameters), list(member.state), inputs.astype(np.float32))
        tensors = tf.nest.map_structure(tf.constant, arguments)
        outputs, _ = template(architecture).stateless_call(*tensors, training=False)
    return outputs.numpy()[:, : architecture.outputs]
