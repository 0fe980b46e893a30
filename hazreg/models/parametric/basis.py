"""Orthonormal columns, on which a search does not depend on the user's units."""

from collections.abc import Sequence

import numpy as np

from ...core.arrays import BoolArray, FloatArray
from ...formula.penalties import PenalisedTerm
from ...inference.shrinkage import balanced_penalty
from ...numerics.newton import COLLINEAR, newton_step

_BLOCK = 2048


class Basis:
    """Orthonormal combinations of a family's columns, without those that are collinear.

    Columns that the penalty of one of the `terms` tells apart are not collinear.
    """

    def __init__(
        self,
        columns: FloatArray,
        weights: FloatArray,
        intercept: bool,
        terms: Sequence[PenalisedTerm] = (),
    ) -> None:
        shares, count = weights / weights.sum(), columns.shape[1]
        self.centres = shares @ columns * intercept
        self.centres[:intercept] = 0.0
        scaled = columns - self.centres
        scaled *= np.sqrt(shares)[:, None]
        gram = scaled.T @ scaled
        for j in np.flatnonzero(gram.diagonal() < (1e-8 * self.centres) ** 2):
            if np.ptp(columns[:, j]) == 0:  # Only rounding is left of it.
                gram[j] = gram[:, j] = 0.0
        whitener = newton_step(gram + balanced_penalty(terms, gram), np.zeros(count), COLLINEAR)[0]
        self.kept: BoolArray = whitener.any(axis=1)
        self.spread = np.sqrt(gram.diagonal())
        self.rotation = whitener[self.kept].T
        self.size = self.rotation.shape[1]
        self.to_user = self.rotation.copy()
        self.to_user[:intercept] -= self.centres @ self.rotation

    def __call__(self, columns: FloatArray) -> FloatArray:
        found = np.empty((self.size, len(columns)))
        for start in range(0, len(columns), _BLOCK):
            block = columns.T[:, start : start + _BLOCK]
            # The first column is 1, or 0 for slopes, which centring does not change.
            centred = block - self.centres[:, None] * block[:1]
            np.matmul(self.rotation.T, centred, out=found[:, start : start + _BLOCK])
        return found.T
