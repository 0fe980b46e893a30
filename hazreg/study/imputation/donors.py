"""One step of chained equations: a donor is drawn for each missing value of a variable.

Both methods fit a model of the variable to the units that have it. The likelihood of the outcome
enters that model as an offset, which makes the draws compatible with the Cox model. The outcome
is among the predictors as well. Those coefficients are 0 if the Cox model is true, and otherwise
make up for it.

Units count from 0: first the donors, whose value is observed, and then the recipients. `x` has a
row for each predictor, and a column for each unit.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from ...core.arrays import FloatArray, IntArray
from ...numerics.newton import COLLINEAR, newton_step
from ..logistic import Logistic, log_probabilities
from .outcome_likelihood import OutcomeLikelihood
from .terms import products

_PRIOR_PRECISION = 1 / 3**2
"""Of standardised log odds ratios. It keeps draws finite where a level is predicted perfectly."""
_SETTLED = 0.01
"""A gain in log-likelihood that is small beside the half per coefficient which a draw loses."""
_MAX_OFFSET = 30.0
_QUANTILES = np.array([0.002, 0.25, 0.75, 0.998])
"""The outcome's likelihood ratios between these values are predictors. With the outer ones, the
earliest events are matched to donors from the long tail of a skewed covariate."""
_RIDGE = 1e-5
"""As in mice. Those ratios can be nearly collinear, and would magnify rounding error."""
_EXCHANGES = 6
_PAIRS_PER_DONOR = 2


class LogisticDraws:
    """A chain's draws of a factor, whose observed values are `y`."""

    def __init__(self, y: FloatArray) -> None:
        _, self._examples, self._level = np.unique(y, return_index=True, return_inverse=True)
        self._mode: FloatArray | None = None

    def draw(self, x: FloatArray, outcome: OutcomeLikelihood, rng: np.random.Generator) -> IntArray:
        """A donor for each recipient."""
        size, count = len(self._level), len(self._examples)
        if count == 1:
            return np.zeros(x.shape[1] - size, dtype=np.int64)
        offset = _given_to_all(outcome, self._examples, x.shape[1])
        offset = np.maximum(offset - offset.max(axis=0), -_MAX_OFFSET)
        model = Logistic(x[:, :size], self._level, count, None, _PRIOR_PRECISION, offset[:, :size])
        best = model.fit(_SETTLED, self._mode)
        self._mode = mode = best.coefficients + best.step
        coefficients = mode + rng.standard_normal(len(mode)) @ best.whitener
        chances = np.exp(log_probabilities(x[:, size:], coefficients, offset[:, size:]))
        below = chances[:-1].cumsum(axis=0) < rng.random(chances.shape[1])
        return self._examples[below.sum(axis=0)]


class MatchedDraws:
    """A chain's draws of a number: predictive mean matching, with a Metropolis correction.

    Matching gets the mean right, but not the spread: a long survival rules out high-risk values,
    and a short one rules out nothing. So recipient i, who holds the value a, is offered the value
    b of a matched donor j, and takes it with the probability p_i(b) p_j(a) / (p_i(a) p_j(b)). As b
    is a draw from p_j, this exchange leaves p_i as it is.

    Here p(y) is proportional to g(y) exp(s(y)' C x) L(outcome | y), where s is the value and its
    normal score. The shape g and the normalising constants cancel. They also cancel from the odds
    that two donors have their own values and not each other's, so C is a logistic regression.

    The donors are a bootstrap resample, which carries the uncertainty of both the regression and
    the residuals.
    """

    def __init__(self, y: FloatArray, n_donors: int) -> None:
        _, rank, counts = np.unique(y, return_inverse=True, return_counts=True)
        normal = special.ndtri((np.cumsum(counts) - counts / 2) / len(y))[rank]
        # The second score is near 0 unless y is skewed, and the prior then keeps it out.
        self._scores = np.stack([y, normal - y])
        self._quantiles = np.argsort(y, kind="stable")[(_QUANTILES * len(y)).astype(np.int64)]
        self._n_donors = n_donors
        self._mode: FloatArray | None = None
        self._held: IntArray | None = None

    def draw(self, x: FloatArray, outcome: OutcomeLikelihood, rng: np.random.Generator) -> IntArray:
        """A donor for each recipient."""
        y = self._scores[0]
        size, given = len(y), _given_to_all(outcome, self._quantiles, x.shape[1])
        x = np.vstack([x, np.arcsinh(np.diff(given, axis=0))])
        counts = np.bincount(rng.integers(size, size=size), minlength=size)
        seen = x[:, :size] * counts
        gram = seen @ x[:, :size].T * (1 + _RIDGE * np.eye(len(x)))
        # Equal rows must tie, however the product rounded them.
        means = (newton_step(gram, seen @ y, COLLINEAR)[1] @ x).round(10)
        # On this scale C is like a standardised regression coefficient, as its prior assumes.
        scores = self._scores / max(float(counts @ (y - means[:size]) ** 2) / size, 1e-6)

        # From here on the units are in the order of their means, so that matches share the cache.
        donors, waiting = (np.argsort(part, kind="stable") for part in np.split(means, [size]))
        order = np.append(donors, size + waiting)
        x, means, scores = x.take(order, axis=1), means[order], scores.take(donors, axis=1)
        outcome, pool = outcome.reordered(order), np.repeat(np.arange(size), counts[donors])
        neighbours = _Neighbours(pool, means)
        own = outcome(np.arange(size), np.arange(size))

        i = np.repeat(pool, _PAIRS_PER_DONOR)
        j = neighbours.nearest(i, self._n_donors)(rng)
        offset = np.zeros((2, len(i)))
        offset[1] = own[i] + own[j] - outcome(i, j) - outcome(j, i)
        offset = offset.clip(-_MAX_OFFSET, _MAX_OFFSET)
        contrasts = products(*(a.take(i, axis=1) - a.take(j, axis=1) for a in (scores, x)))
        pairs = Logistic(contrasts, np.ones(len(i), np.int64), 2, None, _PRIOR_PRECISION, offset)
        best = pairs.fit(_SETTLED, self._mode)
        self._mode = best.coefficients + best.step
        tilts = self._mode.reshape(len(scores), -1) @ x

        recipients = np.arange(size, len(means))
        offer = neighbours.nearest(recipients, self._n_donors)
        held = offer(rng) if self._held is None else _inverse(donors)[self._held[waiting]]
        loglik = outcome(recipients, held)
        for _ in range(_EXCHANGES):
            donor = offer(rng)
            offered = outcome(recipients, donor)
            log_ratio = offered - loglik + outcome(donor, held) - own[donor]
            for score, tilt in zip(scores, tilts, strict=True):
                log_ratio += (score[donor] - score[held]) * (tilt[size:] - tilt[donor])
            taken = log_ratio > -rng.standard_exponential(len(donor))
            held, loglik = np.where(taken, donor, held), np.where(taken, offered, loglik)
        self._held = donors[held][_inverse(waiting)]
        return self._held


def _inverse(order: IntArray) -> IntArray:
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places


def _given_to_all(outcome: OutcomeLikelihood, donors: IntArray, size: int) -> FloatArray:
    """A row for each donor: every unit's log-likelihood, if it had that donor's value."""
    return np.stack([outcome(np.arange(size), np.full(size, donor)) for donor in donors])


class _Neighbours:
    """A `pool` of donors, in the order of their predicted `means`."""

    def __init__(self, pool: IntArray, means: FloatArray) -> None:
        self._pool, self._means, self._sorted = pool, means, means[pool]
        starts = np.flatnonzero(np.append(True, np.diff(self._sorted) > 0))
        sizes = np.diff(starts, append=len(pool))
        self._tie_start, self._n_tied = starts.repeat(sizes), sizes.repeat(sizes)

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
