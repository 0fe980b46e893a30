"""Penalised likelihood: Newton's method, with each penalty's weight fixed or chosen from the data.

A smooth term, a ridge and a random effect are all some columns with a penalty b'Sb / (2 v), which
is a normal prior with variance v. `maximise_penalised` needs nothing of a model but the derivatives
of its log-likelihood. Each round replaces the log-likelihood by its quadratic approximation,
updates the variances on that, which takes no pass over the rows, and then takes one Newton step.

With V the inverse of the penalised information, the data determine e = rank(S) - tr(VS) / v of a
block's penalised directions. Laplace's approximation to the marginal likelihood is stationary where
v = b'Sb / e, and that is the update (MacKay, 1992; Wood and Fasiolo, 2017).

Blocks can share a `Pool`. Then v = c r, where c is common to the pool, and r has a scaled inverse
chi-squared prior around 1. Many weak effects thereby keep each other in, many null effects vanish
together, and a strong one escapes through the prior's heavy tail.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ..core.arrays import BoolArray, FloatArray, IntArray
from .newton import COLLINEAR, Derivatives, climb, newton_step

_UPDATES_PER_ROUND = 12
_LARGEST_CHANGE = 100.0
_TINY = 1e-10


@dataclass(frozen=True, eq=False)
class Pool:
    """Penalties whose variances are estimated together, by default by plain marginal likelihood."""

    guess: float = 1.0
    """The common variance that is expected beforehand."""
    weight: float = 0.0
    """How many degrees of freedom that guess is worth."""
    cohesion: float = math.inf
    """By how many degrees of freedom each variance is drawn to the common one."""


@dataclass(frozen=True, eq=False)
class Penalty:
    """The penalty b'Sb / (2 `variance`) on the coefficients b of `columns`, which no other has.

    With `df` or `pool` the variance is only where the search starts. Otherwise it is fixed.
    """

    columns: Sequence[int] | IntArray
    variance: float
    matrix: FloatArray | None = None
    """S, symmetric and perhaps singular. A vector is its diagonal, and None the identity."""
    df: float | None = None
    """The effective degrees of freedom that the columns are to have, unpenalised ones included."""
    pool: Pool | None = None
    dispersion: float = 1.0
    """By how much the variance of these columns' scores exceeds their information, as it does with
    clusters. The penalty is multiplied by it, and `variance` remains that of the true effects."""


class PenalisedFit(NamedTuple):
    coefficients: FloatArray
    loglik: float
    """Without the penalty, like `information`."""
    information: FloatArray
    penalty: FloatArray
    """The matrix P of the whole penalty b'Pb / 2."""
    covariance: FloatArray
    """The inverse of `information` + P, which is the Bayesian covariance."""
    aliased: BoolArray
    """Columns that neither data nor penalty tell from earlier ones. They keep their start."""
    variances: FloatArray
    """One for each penalty."""
    rounds: int
    converged: bool

    @property
    def edf(self) -> FloatArray:
        """Each coefficient's effective degrees of freedom. Those of a term are their sum."""
        return np.einsum("ij,ij->i", self.covariance, self.information)

    def sandwich(self, score_variance: FloatArray) -> FloatArray:
        """The covariance of the estimates in repeated samples, which leaves out their bias."""
        return self.covariance @ score_variance @ self.covariance


def maximise_penalised(
    derivatives: Callable[[FloatArray], Derivatives],
    start: FloatArray,
    penalties: Sequence[Penalty],
    tolerance: float = 1e-9,
    df_tolerance: float = 1e-4,
    near: float = 1e-9,
    max_rounds: int = 100,
    at_start: Derivatives | None = None,
) -> PenalisedFit:
    """Maximise the penalised log-likelihood, and choose the variances that are not fixed.

    Args:
        derivatives: From coefficients to the log-likelihood, its score and its information.
        start: Where the coefficients start.
        penalties: Columns that are in none of them are not penalised.
        tolerance: The last Newton step promises less than this. It is taken all the same.
        df_tolerance: A variance is settled once an update would move the effective degrees of
            freedom of its block, and of its pool, by less than about this.
        near: Variances are final once they settle with a Newton step that promises less than this.
        max_rounds: The most Newton steps.
        at_start: `derivatives(start)`, if that is known.
    """
    blocks = _Blocks(penalties, len(start))
    coefficients = start
    loglik, score, information = derivatives(start) if at_start is None else at_start
    settled, rounds = not blocks.searched, 0
    while True:
        for update in range(_UPDATES_PER_ROUND):
            penalty = blocks.matrix()
            whitener = _whitener(information, penalty)
            whitened = whitener @ (score - penalty @ coefficients)
            step, gain = whitened @ whitener, float(whitened @ whitened) / 2
            if settled or not math.isfinite(gain):
                break
            if update == _UPDATES_PER_ROUND - 1:
                break
            if not blocks.update(whitener, coefficients + step, df_tolerance):
                settled = gain < near
                break
        converged = settled and gain < tolerance and math.isfinite(loglik)
        if converged:
            coefficients = coefficients + step
            loglik += float(step @ (score - information @ step / 2))
        if converged or rounds == max_rounds or not math.isfinite(gain):
            break
        found = climb(derivatives, coefficients, loglik, step, penalty)
        if found is None:
            break
        coefficients, (loglik, score, information) = found
        rounds += 1
    covariance, aliased = whitener.T @ whitener, whitener.diagonal() == 0
    return PenalisedFit(
        coefficients,
        float(loglik),
        information,
        penalty,
        covariance,
        aliased,
        blocks.variances,
        rounds,
        converged,
    )


def _whitener(information: FloatArray, penalty: FloatArray) -> FloatArray:
    """The inverse Cholesky factor of their sum, with a row of zeros for a collinear column."""
    total = information + penalty
    least = COLLINEAR * total.diagonal()
    factor, failed = lapack.dpotrf(total.T, lower=True, overwrite_a=True)
    if not failed and (factor.diagonal() ** 2 > least).all():
        return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    if np.isfinite(information).all():
        # Where a log-likelihood is not concave, a step along its negative curvature would descend.
        scales = np.sqrt(np.abs(information.diagonal()) + penalty.diagonal()) + 1e-150
        values, axes = np.linalg.eigh(information / scales / scales[:, None])
        upward = axes[:, values < -_TINY] * scales[:, None]
        information = information - 2 * (upward * values[values < -_TINY]) @ upward.T
    return newton_step(information + penalty, np.zeros(len(penalty)), COLLINEAR)[0]


class _Blocks:
    """The penalties as flat arrays, so that an update costs the same for any number of them."""

    def __init__(self, penalties: Sequence[Penalty], size: int) -> None:
        self._count = len(penalties)
        self.variances = np.array([each.variance for each in penalties], dtype=np.float64)
        self._dispersions = np.array([each.dispersion for each in penalties])
        diagonal = np.zeros(size)
        self._owner = np.full(size, self._count)
        self._dense: list[tuple[int, IntArray, FloatArray]] = []
        for number, each in enumerate(penalties):
            self._owner[each.columns] = number
            if each.matrix is not None and each.matrix.ndim == 2:
                self._dense.append((number, np.asarray(each.columns), each.matrix))
            else:
                diagonal[each.columns] = 1.0 if each.matrix is None else each.matrix
        self._diagonal = diagonal
        self._ranks = self._by_block(np.sign(diagonal))
        for number, _, matrix in self._dense:
            self._ranks[number] = np.linalg.matrix_rank(matrix, hermitian=True)

        self._targeted = np.flatnonzero([each.df is not None for each in penalties])
        unpenalised = self._by_block(np.ones(size)) - self._ranks
        wanted = np.array([each.df or 0.0 for each in penalties]) - unpenalised
        self._targets = wanted[self._targeted]
        if ((self._targets <= 0) | (self._targets >= self._ranks[self._targeted])).any():
            raise ValueError("df must exceed a block's unpenalised columns, and be below its size")

        members = {k: each.pool for k, each in enumerate(penalties) if each.pool is not None}
        pools = {pool: k for k, pool in enumerate(dict.fromkeys(members.values()))}
        self._pooled = np.array(list(members), dtype=np.int64)
        self._pool = np.array([pools[pool] for pool in members.values()], dtype=np.int64)
        self._guesses = np.array([pool.guess for pool in pools])
        self._weights = np.array([pool.weight for pool in pools])
        self._looseness = np.array([1 / pool.cohesion for pool in members.values()])
        # The common variances start at the mode of their members' prior.
        precisions = np.bincount(self._pool, 1 / self.variances[self._pooled])
        self._common = np.bincount(self._pool) / precisions
        self.searched = bool(len(self._targeted) or members)

    def matrix(self) -> FloatArray:
        weights = np.append(self._dispersions / self.variances, 0.0)
        penalty = np.diag(self._diagonal * weights[self._owner])
        for number, columns, matrix in self._dense:
            penalty[columns[:, None], columns] = weights[number] * matrix
        return penalty

    def update(self, whitener: FloatArray, coefficients: FloatArray, tolerance: float) -> bool:
        """Move the variances, unless they are settled. Returns whether they were moved."""
        traces = self._by_block(self._diagonal * np.einsum("ij,ij->j", whitener, whitener))
        squares = self._by_block(self._diagonal * coefficients**2)
        for number, columns, matrix in self._dense:
            part, own = whitener[:, columns], coefficients[columns]
            traces[number], squares[number] = np.vdot(part @ matrix, part), own @ matrix @ own
        ranks, old = self._ranks, self.variances
        lost = np.clip(traces * self._dispersions / old, _TINY, ranks - _TINY)
        used, new = ranks - lost, old.copy()

        k = self._targeted
        new[k] *= self._targets / (ranks[k] - self._targets) * lost[k] / used[k]

        k, pool = self._pooled, self._pool
        ratios = old[k] / self._common[pool]
        common = np.bincount(pool, squares[k] / ratios) + self._weights * self._guesses
        common /= np.bincount(pool, used[k]) + self._weights
        common = np.clip(common, self._common / _LARGEST_CHANGE, self._common * _LARGEST_CHANGE)
        new[k] = (self._looseness * squares[k] + common[pool]) / (self._looseness * used[k] + 1)

        new = np.clip(new, old / _LARGEST_CHANGE, old * _LARGEST_CHANGE)
        # As if all directions of a block were equally well determined.
        moved = ranks * used * new / (used * new + lost * old) - used
        if np.abs(np.append(moved, np.bincount(pool, moved[k]))).max() < tolerance:
            return False
        self.variances, self._common = new, common
        return True

    def _by_block(self, values: FloatArray) -> FloatArray:
        return np.bincount(self._owner, values, self._count + 1)[:-1].astype(np.float64)
