"""One step of chained equations: a donor is drawn for each missing value of a variable.

Both methods fit a model of the variable to the units that have it. The likelihood of the outcome
enters that model as an offset, which makes the draws compatible with the Cox model. The outcome
is among the predictors as well. Those coefficients are 0 if the Cox model is true, and otherwise
make up for it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core.arrays import FloatArray, IntArray
from ..numerics.newton import COLLINEAR, newton_step
from .logistic import Logistic, log_probabilities

_PRIOR_PRECISION = 1 / 3**2
"""Of standardised log odds ratios. It keeps draws finite where a level is predicted perfectly."""
_SETTLED = 0.01
"""A gain in log-likelihood that is small beside the half per coefficient which a draw loses."""
_MAX_OFFSET = 30.0
_EXCHANGES, _PAIRS_EACH, _WIDER = 6, 2, 10


class Regression(NamedTuple):
    """Units count from 0: first those whose value `y` is observed, and then the others."""

    y: FloatArray
    x: FloatArray
    """A row for each predictor, and a column for each unit."""
    outcome: Callable[[IntArray, IntArray], FloatArray]
    """The log-likelihood of the outcomes of some units, if each had the value of its donor."""


def by_logistic_regression(
    regression: Regression, start: FloatArray | None, rng: np.random.Generator
) -> tuple[IntArray, FloatArray | None]:
    """Donors of the levels that are drawn, and the estimates from which to start next time."""
    y, x, outcome = regression
    _, example, level = np.unique(y, return_index=True, return_inverse=True)
    size, everyone = len(y), np.arange(x.shape[1])
    if len(example) == 1:
        return np.zeros(len(everyone) - size, dtype=np.int64), None
    offset = np.stack([outcome(everyone, np.full(len(everyone), donor)) for donor in example])
    offset = np.maximum(offset - offset.max(axis=0), -_MAX_OFFSET)
    model = Logistic(x[:, :size], level, len(example), None, _PRIOR_PRECISION, offset[:, :size])
    best = model.fit(_SETTLED, start)
    mode = best.coefficients + best.step
    coefficients = mode + rng.standard_normal(len(mode)) @ best.whitener
    chances = np.exp(log_probabilities(x[:, size:], coefficients, offset[:, size:]))
    return example[(chances[:-1].cumsum(axis=0) < rng.random(chances.shape[1])).sum(axis=0)], mode


def by_matching(
    regression: Regression, n_donors: int, start: FloatArray | None, rng: np.random.Generator
) -> tuple[IntArray, FloatArray]:
    """Predictive mean matching and then exchanges, within a bootstrap resample of the donors.

    The resample carries the uncertainty of both the regression and the residuals. Drawing the
    coefficients for the recipients alone would do for the first, but where predictions fall into
    clumps it moves whole clumps past their donors, onto the few at one end.

    Matching gets the mean right, but not the spread: a long survival rules out high-risk values,
    and a short one rules out nothing. So each recipient i, with the value a, is offered the value
    b of another donor j, and takes it with the probability p_i(b) p_j(a) / (p_i(a) p_j(b)). As b
    is a draw from p_j, this Metropolis step leaves p_i as it is. With p(y) proportional to
    g(y) exp(y c'x) L(outcome | y), the shape g and the normalising constants cancel. They also
    cancel from the odds that two donors have their own values and not each other's, which gives c.
    """
    y, x, outcome = regression
    size, everyone = len(y), np.arange(x.shape[1])
    quartiles = np.argpartition(y, ranks := [size // 4, 3 * size // 4])[ranks]
    low, high = (outcome(everyone, np.full(len(everyone), donor)) for donor in quartiles)
    x = np.vstack([x, np.arcsinh(high - low)])

    resample = np.sort(rng.integers(size, size=size))
    seen = x.take(resample, axis=1)
    # Equal rows must tie, however the product rounded them.
    means = (newton_step(seen @ seen.T, seen @ y[resample], COLLINEAR)[1] @ x).round(10)
    pool = resample[np.argsort(means[resample], kind="stable")]
    recipients = size + np.argsort(means[size:], kind="stable")
    neighbours = _Neighbours(pool, means)
    drawn = neighbours.nearest(recipients, n_donors)(rng)

    own = outcome(everyone[:size], everyone[:size])
    variance = max(float(np.mean((y[pool] - means[pool]) ** 2)), 1e-6)
    partner = neighbours.nearest(pool, _WIDER * n_donors)
    i, j = np.tile(pool, _PAIRS_EACH), np.concatenate([partner(rng) for _ in range(_PAIRS_EACH)])
    offset = np.zeros((2, len(i)))
    offset[1] = (own[i] + own[j] - outcome(i, j) - outcome(j, i)).clip(-_MAX_OFFSET, _MAX_OFFSET)
    contrasts = (x.take(i, axis=1) - x.take(j, axis=1)) * ((y[i] - y[j]) / variance)
    pairs = Logistic(contrasts, np.ones(len(i), np.int64), 2, None, _PRIOR_PRECISION, offset)
    best = pairs.fit(_SETTLED, start)
    mode = best.coefficients + best.step
    tilt = mode @ x / variance

    offer, held = neighbours.nearest(recipients, _WIDER * n_donors), outcome(recipients, drawn)
    for _ in range(_EXCHANGES):
        other = offer(rng)
        offered = outcome(recipients, other)
        log_ratio = offered - held + outcome(other, drawn) - own[other]
        log_ratio += (y[other] - y[drawn]) * (tilt[recipients] - tilt[other])
        taken = log_ratio > -rng.standard_exponential(len(other))
        drawn, held = np.where(taken, other, drawn), np.where(taken, offered, held)
    donors = np.empty(len(drawn), dtype=np.int64)
    donors[recipients - size] = drawn
    return donors, mode


class _Neighbours:
    """A `pool` of donors, in the order of their predicted `means`."""

    def __init__(self, pool: IntArray, means: FloatArray) -> None:
        self._pool, self._means, self._sorted = pool, means, means[pool]
        self._tie_start = np.searchsorted(self._sorted, self._sorted, "left")
        self._n_tied = np.searchsorted(self._sorted, self._sorted, "right") - self._tie_start

    def nearest(self, units: IntArray, count: int) -> Callable[[np.random.Generator], IntArray]:
        """Draws one of the `count` nearest donors of each unit, or any donor tied with it."""
        count = min(count, len(self._pool))
        # The nearest are neighbours, and move on when the one that enters is the nearer.
        midpoints = (self._sorted[:-count] + self._sorted[count:]) / 2
        first = np.searchsorted(midpoints, self._means[units])

        def draw(rng: np.random.Generator) -> IntArray:
            near = first + rng.integers(count, size=len(first))
            among_tied = (rng.random(len(near)) * self._n_tied[near]).astype(np.int64)
            return self._pool[self._tie_start[near] + among_tied]

        return draw
