"""Linear hypotheses on named coefficients."""

from collections.abc import Sequence
from typing import Any

from ..arrays import FloatArray


def linear_constraints(hypotheses: Any, names: Sequence[str]) -> tuple[FloatArray, FloatArray]:
    """The matrix R and the vector q of the hypotheses R b = q."""
    raise NotImplementedError
