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
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from ....core.arrays import FloatArray, IntArray
from .draft import Draft, Effect, Term
from .model import ONE, Tabulated, interpolate
from .quadratic import Contrast, Posterior, Quadratic, derivatives_within_times, grid_derivatives

_WIDTHS = (0, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2)
"""Of the ramps, as shares of the grid. A ramp's height has the prior variance 1."""
_SMOOTH_VARIANCES = (1e-5, 0.01, 0.1)
_SUSPECT = special.chdtrc(1, 12.0)
"""The P-value of the best step beside the straight part, below which a function is examined."""
_MATERIAL, _NEGLIGIBLE = 1.0, 0.1
"""Shares of the fit's own variance. Terms are added if together they reach the first somewhere,
and a term is left out if it stays below the second everywhere."""
_OUTER = 0.05
"""The share of the events at each end, where an error alone is no reason to add terms."""
_MOST_TERMS = 8
_IMPROBABLE = 1e-4
_STRAIGHT, _SMOOTH, _HINGE, _STEP = range(4)
"""The roles of base functions."""
_Groups = dict[tuple[str, int], list[Effect]]


class _Function(NamedTuple):
    """A fitted curve, or change with time, as a sum of base functions."""

    table: FloatArray
    """[base, point]."""
    coefficients: FloatArray
    covariance: FloatArray
    precisions: FloatArray
    """Of the alternatives' priors. Those of the smooth part are relative to its variance."""
    roles: IntArray
    dispersion: float

    @property
    def steps(self) -> list[int]:
        return np.flatnonzero(self.roles == _STEP).tolist()

    def quadratic(self, derivatives: FloatArray) -> Quadratic:
        return Quadratic.around(self.coefficients @ self.table, derivatives, self.dispersion)


class _Curve(NamedTuple):
    covariate: int
    column: int
    grid: FloatArray
    function: _Function


class _Change(NamedTuple):
    covariate: int
    contrast: Contrast
    function: _Function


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
    groups: _Groups = {}
    for effect in draft.effects:
        if len(effect.covariates) == 1:
            groups.setdefault((effect.kind, effect.covariates[0]), []).append(effect)
    curves = list(_curves(draft, groups, covariance))
    changes = list(_changes(draft, groups, covariance))
    grids = [(curve.column, curve.grid) for curve in curves]
    derivatives = iter(grid_derivatives(draft, grids, [change.contrast for change in changes]))
    terms: list[Term] = []
    for k, column, grid, curve in curves:
        own = next(derivatives)
        if _is_suspect(curve, own, 1) and len(table := _errors(curve, own)):
            names = [f"e({draft.covariates[k].names[0]}).{j + 1}" for j in range(len(table))]
            features = draft.add_features(k, Tabulated(column, grid, table), names)
            terms += [(ONE, feature, ONE) for feature in features]
    suspects = [
        change
        for change in changes
        if _is_suspect(change.function, next(derivatives), len(change.contrast.features))
    ]
    return terms + _errors_in_time(draft, suspects) if suspects else terms


def _errors_in_time(draft: Draft, changes: Sequence[_Change]) -> list[Term]:
    """The fit's breaks are too far apart to place an abrupt change, so the pieces are halved."""
    coarse = draft.time.breaks
    # The last piece is long, and holds few events.
    fine = np.append(_halved(coarse[:-1]), coarse[-1])
    draft.use_breaks(fine)
    derivatives = derivatives_within_times(draft, [change.contrast for change in changes])
    terms: list[Term] = []
    for (k, contrast, change), own in zip(changes, derivatives, strict=True):
        table = _errors(change._replace(table=interpolate(coarse, change.table, fine)), own)
        if len(table):
            shapes = draft.add_shapes(table, [f"e(time).{j + 1}" for j in range(len(table))])
            feature = _as_feature(draft, k, contrast)
            terms += [(shape, feature, ONE) for shape in shapes]
    return terms


def _as_feature(draft: Draft, k: int, contrast: Contrast) -> int:
    if len(contrast.features) == 1:
        return contrast.features[0]
    source, name = draft.sources[k], f"e({draft.covariates[k].label})"
    table = contrast.weights[None] @ source.table[-len(contrast.features) :]
    names = [f"{name}.{draft.source_owners.count(k)}"]
    return draft.add_features(k, replace(source, table=table), names)[0]


def _curves(draft: Draft, groups: _Groups, covariance: FloatArray) -> Iterator[_Curve]:
    """The grid's cells are halved, because a true step lies somewhere inside one."""
    features = [row for source in draft.sources for row in source.table]
    for (kind, k), own in groups.items():
        if kind == "curve" and isinstance(source := draft.sources[k], Tabulated):
            straight = groups["straight", k]
            roles = [*[_STRAIGHT] * len(straight), _SMOOTH, *map(_corner_role, own[1:])]
            terms, columns, precisions, by_term = _flattened(straight + own, roles)
            function = _Function(
                _halved(np.array([features[feature - 1] for feature in terms[:, 1]])),
                draft.fit.coefficients[columns],
                covariance[np.ix_(columns, columns)],
                precisions,
                by_term,
                own[0].dispersion,
            )
            yield _Curve(k, source.column, _halved(source.grid), function)


def _changes(draft: Draft, groups: _Groups, covariance: FloatArray) -> Iterator[_Change]:
    """A kept trend counts as smooth, for it would hide a step that the data cannot tell from it.

    A factor's contrasts are the principal axes of its fitted change, which no coding alters.
    """
    for (kind, k), own in groups.items():
        if kind != "change":
            continue
        scores, smooth = draft.covariates[k].scores, 1 + (own[0].pool is None)
        roles = [*[_SMOOTH] * smooth, *map(_corner_role, own[smooth:])]
        parts = _flattened(own, roles)
        used = (parts[0][:, 1] >= scores.start) & (parts[0][:, 1] < scores.stop)
        terms, columns, precisions, by_term = (part[used] for part in parts)
        each = slice(None, None, len(scores))  # The terms go by shape, and then by score.
        table, columns = draft.shapes[terms[each, 0]], columns.reshape(-1, len(scores))
        coefficients = draft.fit.coefficients[columns]
        among = covariance[columns[:, :, None, None], columns].transpose(0, 2, 1, 3)
        axes = np.ones((1, 1))
        if len(scores) > 1:
            fitted = coefficients.T @ table * np.sqrt(draft.time.masses)
            axes = np.linalg.svd(fitted.T, full_matrices=False).Vh[: len(table)]
        for weights in axes:
            function = _Function(
                table,
                coefficients @ weights,
                among @ weights @ weights,
                precisions[each],
                by_term[each],
                own[smooth - 1].dispersion,
            )
            yield _Change(k, Contrast(scores, weights), function)


def _corner_role(effect: Effect) -> int:
    return _STEP if effect.is_step else _HINGE


def _flattened(
    effects: Sequence[Effect], roles: Sequence[int]
) -> tuple[IntArray, IntArray, FloatArray, IntArray]:
    """The term, column, prior precision and role of each coefficient."""
    return (
        np.array([term for effect in effects for term in effect.terms]),
        np.concatenate([effect.columns for effect in effects]),
        np.concatenate([np.ones(len(e.terms)) if e.matrix is None else e.matrix for e in effects]),
        np.repeat(roles, [len(effect.terms) for effect in effects]),
    )


def _halved(values: FloatArray) -> FloatArray:
    doubled = values.repeat(2, axis=-1) / 2
    return doubled[..., :-1] + doubled[..., 1:]


def _errors(function: _Function, derivatives: FloatArray) -> FloatArray:
    """[term, point]: functions whose squares add up to the mean squared error, if that matters."""
    table, steps, quadratic = function.table, function.steps, function.quadratic(derivatives)
    fitted = function.coefficients @ table
    errors = np.vstack([_differences(quadratic, function, fitted, step) for step in steps or [-1]])
    events = np.maximum(quadratic.events, 0.0)
    shares = events / events.sum()
    centred = table - (table @ shares)[:, None]
    variances = np.sum(function.covariance @ centred * centred, axis=0)
    scales = np.sqrt(variances + 1 / events.sum())
    errors /= scales
    below = np.cumsum(shares)
    inner = (below > _OUTER) & (below - shares < 1 - _OUTER)
    if not steps and np.sum(errors[:, inner] ** 2, axis=0).max() < _MATERIAL:
        return table[:0]
    largest = max(len(fitted) - _MOST_TERMS, 0), len(fitted) - 1
    values, vectors = linalg.eigh(errors.T @ errors, subset_by_index=largest)
    components = (vectors * np.sqrt(np.maximum(values, 0.0))).T[::-1]
    return components[np.max(components**2, axis=1) > _NEGLIGIBLE] * scales


def _is_suspect(function: _Function, derivatives: FloatArray, df: int) -> bool:
    """The function is the most prominent in a space of `df` dimensions."""
    if function.steps:
        return True
    own, quadratic = function.roles == _STRAIGHT, function.quadratic(derivatives)
    posterior = quadratic.posterior(function.table[own], function.precisions[own])
    scores, precisions = _ramps(len(posterior.mean), (0,)).beside(posterior, quadratic)
    return bool(special.chdtrc(df, (scores**2 / precisions).max()) < _SUSPECT)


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
        precisions = function.precisions / np.where(function.roles == _SMOOTH, variance, 1.0)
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
