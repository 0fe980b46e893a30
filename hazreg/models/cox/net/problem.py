"""One sample's penalised problem: its standardised columns, and the way back to the user's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ....core.arrays import FloatArray, IntArray
from ....formula import Rows
from ....numerics.newton import COLLINEAR, newton_step
from ..likelihood import PartialLikelihood
from .path import PathSolver
from .quadratic import Penalty


@dataclass(frozen=True, eq=False)
class Problem:
    likelihood: PartialLikelihood
    """On the standardised columns."""
    scales: FloatArray
    rotations: Sequence[tuple[slice, FloatArray]]
    """The columns of each larger group are then made uncorrelated."""
    size: float
    standardised: bool

    @classmethod
    def of(cls, rows: Rows, ties: str, starts: IntArray, standardize: bool) -> Self:
        likelihood = PartialLikelihood.of(rows, ties)
        weights, order = _subject_shares(rows), likelihood.sets.order
        size, x = float(weights.sum()), likelihood.x
        scales, rotations = np.ones(x.shape[1]), []
        if standardize:
            shares = weights[order.rows] / size
            centres = likelihood.centres - likelihood.centres[0]
            whole = x if len(centres) == 1 else x + centres.repeat(np.diff(order.stratum_starts), 0)
            means = shares @ whole
            variances = np.einsum("i,ij,ij->j", shares, whole, whole) - means**2
            scales = np.where(variances > 1e-12 * means**2, variances, np.inf) ** -0.5
            for first in np.flatnonzero(np.diff(starts) > 1).tolist():
                own = slice(starts[first], starts[first + 1])
                centred = (whole[:, own] - means[own]) * scales[own]
                correlation = (centred.T * shares) @ centred
                rotations.append((own, newton_step(correlation, scales[own], COLLINEAR)[0].T))
            x *= scales
            for own, rotation in rotations:
                x[:, own] = x[:, own] @ rotation
        return cls(likelihood, scales, rotations, size, standardize)

    def solver(self, penalty: Penalty) -> PathSolver:
        return PathSolver(self.likelihood, penalty, self.size, self.standardised)

    def in_users_units(self, standardised: FloatArray) -> FloatArray:
        """From coefficients of the standardised columns, with a row for each lambda."""
        coefficients = standardised.copy()
        for own, rotation in self.rotations:
            coefficients[:, own] = standardised[:, own] @ rotation.T
        return coefficients * self.scales


def _subject_shares(rows: Rows) -> FloatArray:
    """Each row's weight, times its share of its subject's follow-up."""
    units, y = rows.units, rows.y
    if units.subject is None or y.entry is None:
        return units.scaled_weights
    length = y.time - y.entry
    return units.scaled_weights * length / np.bincount(units.subject, length)[units.subject]
