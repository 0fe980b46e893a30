"""A trained network's outputs. Those of hazreg's own architecture need no TensorFlow."""

import numpy as np

from ...core.arrays import FloatArray
from ...core.errors import HazregError
from .network import ACTIVATIONS, Architecture, Member

_BLOCK_ROWS = 4096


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
