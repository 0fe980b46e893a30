"""A network as plain data."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import FloatArray

Weights = tuple[NDArray[Any], ...]

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
ACTIVATIONS: dict[str, Callable[[FloatArray], FloatArray]] = {
    "relu": lambda x: np.maximum(x, 0.0),
    "selu": lambda x: _SELU_SCALE * (np.maximum(x, 0) + _SELU_ALPHA * np.expm1(np.minimum(x, 0))),
    "tanh": np.tanh,
}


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
