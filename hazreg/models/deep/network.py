"""A network as plain data. Those of hazreg's own architecture predict without TensorFlow."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import FloatArray
from ...core.errors import HazregError

Weights = tuple[NDArray[Any], ...]

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
ACTIVATIONS: dict[str, Callable[[FloatArray], FloatArray]] = {
    "relu": lambda x: np.maximum(x, 0.0),
    "selu": lambda x: _SELU_SCALE * (np.maximum(x, 0) + _SELU_ALPHA * np.expm1(np.minimum(x, 0))),
    "tanh": np.tanh,
}
_BLOCK_ROWS = 4096


@dataclass(frozen=True)
class UserNetwork:
    """A user's Keras model, which stands in for the hidden layers."""

    config: str
    """Keras's description of it, in JSON."""
    objects: tuple[Any, ...] = ()
    """The user's own classes and functions that it names. Code is never saved."""
    frozen: Weights = field(default=(), compare=False)
    """The weights that are not trained."""


@dataclass(frozen=True)
class Architecture:
    """Hidden layers, then a linear head, then trained constants that all rows share."""

    inputs: int
    outputs: int
    constants: int
    hidden: tuple[int, ...] = ()
    activation: str = "relu"
    dropout: float = 0.0
    user: UserNetwork | None = None


@dataclass(frozen=True, eq=False)
class Member:
    """One trained network."""

    parameters: Weights
    """Each layer's kernel and bias, in order, and last the constants."""
    state: Weights
    """What a user's network holds besides, such as the moving averages of batch normalisation."""
    best_epoch: int
    """The epoch, from 1, whose weights these are."""
    training_loss: FloatArray
    validation_loss: FloatArray
    """By epoch. Empty if no rows were held out."""


def network_outputs(architecture: Architecture, member: Member, inputs: FloatArray) -> FloatArray:
    """The head's outputs for each row of `inputs`."""
    forward = _dense_layers
    if architecture.user is not None:
        from .layers import run_in_keras as forward
    outputs = np.empty((len(inputs), architecture.outputs))
    for start in range(0, len(inputs), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        outputs[rows] = forward(architecture, member, inputs[rows])
    if not np.isfinite(outputs).all():
        raise HazregError(
            "The network's output is not finite for some rows. "
            "Look for covariates far outside the range that it was trained on."
        )
    return outputs


def _dense_layers(architecture: Architecture, member: Member, inputs: FloatArray) -> FloatArray:
    *hidden, head_kernel, head_bias, _ = member.parameters
    for kernel, bias in zip(hidden[::2], hidden[1::2], strict=True):
        inputs = ACTIVATIONS[architecture.activation](inputs @ kernel + bias)
    return inputs @ head_kernel + head_bias
