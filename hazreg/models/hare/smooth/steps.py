"""By how much a fitted function may be wrong near a step or a steep rise.

Data seldom tell a step from a steep smooth rise, or say just where it lies, and a few cosines can
follow neither. The fit takes one description, and its information matrix knows nothing of the
others. So it is compared here with alternatives: a straight line, cosines of several sizes, and a
ramp of any place and width or none. The squared differences are averaged with the alternatives'
posterior probabilities, as in Bayesian model averaging.

The differences are too local for the fit's own functions to express. Their principal components
become further terms, whose coefficients have the estimate 0 and the variance 1.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from ....core.arrays import BoolArray, FloatArray, IntArray
from .draft import Draft, Effect, Term
from .model import ONE, Tabulated
from .quadratic import Posterior, Quadratic, grid_derivatives

_WIDTHS = (0, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2)
"""Of the ramps, as shares of the grid. A ramp's height has the prior variance 1."""
_SMOOTH_VARIANCES = (1e-5, 0.01, 0.1)
_SUSPECT = 12.0
"""The chi-squared of the best step beside the straight part, from which a function is examined."""
_MATERIAL, _NEGLIGIBLE = 1.0, 0.1
"""Shares of the fit's own variance. Terms are added if together they reach the first somewhere,
and a term is left out if it stays below the second everywhere."""
_OUTER = 0.05
"""The share of the events at each end, where an error alone is no reason to add terms."""
_MOST_TERMS = 8
_IMPROBABLE = 1e-4


class _Function(NamedTuple):
    """A fitted curve, or change with time. The arrays go by coefficient."""

    columns: IntArray
    table: FloatArray
    """[coefficient, point]."""
    precisions: FloatArray
    """Of the alternatives' priors. Those of the `smooth` part are relative to its variance."""
    straight: BoolArray
    smooth: BoolArray
    steps: BoolArray
    dispersion: float

    @classmethod
    def of(
        cls,
        straight: Sequence[Effect],
        others: Sequence[Effect],
        values: Callable[[Term], FloatArray | None],
    ) -> "_Function":
        """`others` are the smooth part and then the corners. Terms with no `values` stay out."""
        smooth, rows = others[0], []
        for effect in (*straight, *others):
            precisions = np.ones(len(effect.terms)) if effect.matrix is None else effect.matrix
            roles = effect in straight, effect is smooth, effect.is_step
            for column, term, precision in zip(
                effect.columns, effect.terms, precisions, strict=True
            ):
                if (own := values(term)) is not None:
                    rows.append((column, own, precision, *roles))
        columns, table, precisions, *masks = map(np.array, zip(*rows, strict=True))
        return cls(columns, table, precisions, masks[0], masks[1], masks[2], smooth.dispersion)


class _Ramps(NamedTuple):
    """Functions that rise from 0 to 1 in a straight line, and are level on either side."""

    table: FloatArray
    """[ramp, point]."""
    squares: FloatArray
    """Times the bands of a tridiagonal G, they give f'Gf for each ramp f."""
    centres: FloatArray
    """In cells from the first point."""
    strides: IntArray
    """For how many cells each stands."""

    def beside(self, posterior: Posterior, quadratic: Quadratic) -> tuple[FloatArray, FloatArray]:
        """The score and the posterior precision of each ramp's height, were it added."""
        residual = quadratic.linear - quadratic.times_information(posterior.mean[None])[0]
        across = self.table @ posterior.weighted.T
        slopes = self.table @ quadratic.times_information(posterior.solved).T
        information = self.squares @ quadratic.bands - np.einsum("ij,ij->i", across, slopes)
        return self.table @ residual, np.maximum(information, 0.0) + 1


@functools.lru_cache(maxsize=16)
def _ramps(points: int, shares: tuple[float, ...]) -> _Ramps:
    """The wider a ramp, the fewer places need be tried. They are the same from either end."""
    cells = points - 1
    rows = [
        (cells / 2 + stride * (place - (count - 1) / 2), width, stride)
        for width in (max(share * cells, 1) for share in shares)
        for stride in [math.ceil(width / 4)]
        for count in [math.ceil(cells / stride)]
        for place in range(count)
    ]
    centres, widths, strides = map(np.array, zip(*rows, strict=True))
    table = np.clip((np.arange(points) - centres[:, None]) / widths[:, None] + 0.5, 0, 1)
    return _Ramps(table, np.hstack([table**2, 2 * table[:, :-1] * table[:, 1:]]), centres, strides)


def step_errors(draft: Draft, covariance: FloatArray) -> list[Term]:
    """The error terms. Their features and shapes are added to the `draft`."""
    groups: dict[tuple[str, int], list[Effect]] = {}
    for effect in draft.effects:
        if len(effect.covariates) == 1:
            groups.setdefault((effect.kind, effect.covariates[0]), []).append(effect)
    curves, changes = list(_curves(draft, groups)), list(_changes(draft, groups))
    grids = [(column, grid) for _, column, grid, _ in curves]
    derivatives = iter(grid_derivatives(draft, grids, [score for score, _ in changes]))

    def errors(function: _Function) -> FloatArray:
        return _errors(function, draft.fit.coefficients, covariance, next(derivatives))

    terms: list[Term] = []
    for k, column, grid, curve in curves:
        if len(table := errors(curve)):
            names = [f"e({draft.covariates[k].names[0]}).{j + 1}" for j in range(len(table))]
            features = draft.add_features(k, Tabulated(column, grid, table), names)
            terms += [(ONE, feature, ONE) for feature in features]
    for score, change in changes:
        table = errors(change)
        shapes = draft.add_shapes(table, [f"e(time).{j + 1}" for j in range(len(table))])
        terms += [(shape, score, ONE) for shape in shapes]
    return terms


def _curves(
    draft: Draft, groups: dict[tuple[str, int], list[Effect]]
) -> Iterator[tuple[int, int, FloatArray, _Function]]:
    """Each curve's covariate, design column, grid and values.

    The grid's cells are halved, because a true step lies somewhere inside one.
    """
    features = [row for source in draft.sources for row in source.table]
    for (kind, k), effects in groups.items():
        if kind == "curve" and isinstance(source := draft.sources[k], Tabulated):
            curve = _Function.of(groups["straight", k], effects, lambda term: features[term[1] - 1])
            yield k, source.column, _halved(source.grid), curve._replace(table=_halved(curve.table))


def _halved(values: FloatArray) -> FloatArray:
    doubled = values.repeat(2, axis=-1) / 2
    return doubled[..., :-1] + doubled[..., 1:]


def _changes(
    draft: Draft, groups: dict[tuple[str, int], list[Effect]]
) -> Iterator[tuple[int, _Function]]:
    """Each change with time, and the feature that it multiplies.

    A factor with three or more levels is left out, for its contrasts depend on its coding.
    """
    for (kind, k), effects in groups.items():
        if kind == "change" and len(scores := draft.covariates[k].scores) == 1:
            kept = [effect for effect in effects if effect.pool is None]
            terms = (term for effect in effects for term in effect.terms)
            values = {term: draft.shapes[term[0]] for term in terms if term[1] in scores}
            yield scores[0], _Function.of(kept, effects[len(kept) :], values.get)


def _errors(
    function: _Function, coefficients: FloatArray, covariance: FloatArray, derivatives: FloatArray
) -> FloatArray:
    """[term, point]: functions whose squares add up to the mean squared error, if that matters."""
    table, columns, steps = function.table, function.columns, np.flatnonzero(function.steps)
    fitted = coefficients[columns] @ table
    quadratic = Quadratic.around(fitted, derivatives, function.dispersion)
    if not len(steps) and not _is_suspect(quadratic, function):
        return table[:0]
    errors = np.vstack(
        [_differences(quadratic, function, fitted, step) for step in steps.tolist() or [-1]]
    )
    events = np.maximum(quadratic.events, 0.0)
    shares = events / events.sum()
    centred = table - (table @ shares)[:, None]
    variances = np.sum(covariance[np.ix_(columns, columns)] @ centred * centred, axis=0)
    scales = np.sqrt(variances + 1 / events.sum())
    errors /= scales
    below = np.cumsum(shares)
    inner = (below > _OUTER) & (below - shares < 1 - _OUTER)
    if not len(steps) and np.sum(errors[:, inner] ** 2, axis=0).max() < _MATERIAL:
        return table[:0]
    largest = max(len(fitted) - _MOST_TERMS, 0), len(fitted) - 1
    values, vectors = linalg.eigh(errors.T @ errors, subset_by_index=largest)
    components = (vectors * np.sqrt(np.maximum(values, 0.0))).T[::-1]
    return components[np.max(components**2, axis=1) > _NEGLIGIBLE] * scales


def _is_suspect(quadratic: Quadratic, function: _Function) -> bool:
    own = function.straight
    posterior = quadratic.posterior(function.table[own], function.precisions[own])
    scores, precisions = _ramps(len(posterior.mean), (0,)).beside(posterior, quadratic)
    return bool((scores**2 / precisions).max() > _SUSPECT)


def _differences(
    quadratic: Quadratic, function: _Function, fitted: FloatArray, step: int
) -> FloatArray:
    """Each alternative less the fit, times the root of its probability.

    A ramp replaces the fit's `step`, if that is not -1, and the other corners stay. Half of the
    prior is on no ramp, and the rest is spread over the places as the events are.
    """
    ramps, events = _ramps(len(fitted), _WIDTHS), np.maximum(quadratic.events, 1e-300)
    priors = np.interp(ramps.centres, np.arange(len(events)), events) * ramps.strides
    log_priors = np.log(priors) - np.log(priors.sum())
    used = np.arange(len(function.table)) != step
    models, evidence = [], []
    for variance in _SMOOTH_VARIANCES:
        precisions = function.precisions / np.where(function.smooth, variance, 1.0)
        posterior = quadratic.posterior(function.table[used], precisions[used])
        scores, precisions = ramps.beside(posterior, quadratic)
        gains = log_priors + (scores**2 / precisions - np.log(precisions)) / 2
        models.append((posterior, scores / precisions))
        evidence.append(posterior.evidence / 2 + np.append(0.0, gains))
    parts = []
    for (posterior, heights), chances in zip(models, special.softmax(evidence), strict=True):
        likely = np.flatnonzero(chances[1:] > _IMPROBABLE)
        added = posterior.residuals(ramps.table[likely]) * heights[likely, None]
        differences = posterior.mean - fitted + np.vstack([np.zeros(len(fitted)), added])
        parts.append(differences * np.sqrt(chances[np.append(0, likely + 1), None]))
    return np.vstack(parts)
