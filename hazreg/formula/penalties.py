"""The penalties that a design's pspline() and ridge() terms put on its columns, for any model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import FloatArray, IntArray
from .design import Design


@dataclass(frozen=True, eq=False)
class PenalisedTerm:
    """The penalty `weight` * b'Sb / 2 on the coefficients b of `columns`, where S is `matrix`."""

    label: str
    columns: IntArray
    matrix: FloatArray
    """A vector is its diagonal."""
    weight: float | None
    """None if it is chosen to give `df` degrees of freedom, or failing that, by AIC."""
    df: float | None
    spacing: float | None = None
    """Of a spline's knots. Coefficients that rise by this from each to the next give the line x."""

    @property
    def square(self) -> FloatArray:
        """S, in full."""
        return self.matrix if self.matrix.ndim == 2 else np.diag(self.matrix)

    def weight_of(self, theta: float) -> float:
        return theta if self.spacing is None else theta / (1 - theta)

    def theta(self, weight: float) -> float:
        """R's way to state a weight."""
        return weight if self.spacing is None else weight / (1 + weight)


def penalised_terms(design: Design, first: int = 0) -> list[PenalisedTerm]:
    """`first` is the place of the design's first column among the model's parameters."""
    return [
        build(label, np.array(design.terms[label]) + first, design.learnt[label])
        for kind, build in (("pspline", _spline), ("ridge", _ridge))
        for label in design.labels_of(kind)
        if design.learnt[label].get("theta") != 0
    ]


def _spline(label: str, columns: IntArray, learnt: dict[str, Any]) -> PenalisedTerm:
    """The squared second differences. The coefficient of a B-spline that is left out is 0."""
    first, theta = learnt["first"], learnt.get("theta")
    differences = np.diff(np.eye(len(columns) + first), 2, axis=0)[:, first:]
    weight = None if theta is None else theta / (1 - theta)
    matrix = differences.T @ differences
    return PenalisedTerm(label, columns, matrix, weight, learnt.get("df"), learnt["spacing"])


def _ridge(label: str, columns: IntArray, learnt: dict[str, Any]) -> PenalisedTerm:
    scales = np.array(learnt["scales"])
    return PenalisedTerm(label, columns, scales, learnt.get("theta"), learnt.get("df"))
