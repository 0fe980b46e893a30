"""Error terms, which widen the intervals near a step or a steep rise.

The errors of a curve or a change with time (see `ramps`) are too local for the fit's own functions
to express. So they become further terms, whose coefficients have the estimate 0 and the variance 1.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ....core.arrays import FloatArray, IntArray
from .draft import Draft, Effect, Groups, Term
from .model import ONE, Tabulated, interpolate
from .quadratic import Contrast, derivatives_within_times, grid_derivatives
from .ramps import HINGE, SMOOTH, STEP, STRAIGHT, Function, error_functions, is_suspect


class _Curve(NamedTuple):
    covariate: int
    column: int
    grid: FloatArray
    function: Function


class _Change(NamedTuple):
    covariate: int
    contrast: Contrast
    function: Function


def step_errors(draft: Draft, covariance: FloatArray) -> list[Term]:
    """The error terms. Their features and shapes are added to the `draft`."""
    groups = draft.grouped_effects()
    curves = list(_curves(draft, groups, covariance))
    changes = list(_changes(draft, groups, covariance))
    grids = [(curve.column, curve.grid) for curve in curves]
    derivatives = grid_derivatives(draft, grids, [change.contrast for change in changes])
    terms: list[Term] = []
    for k, column, grid, curve in curves:
        own = next(derivatives)
        if is_suspect(curve, own, 1) and len(table := error_functions(curve, own)):
            names = [f"e({draft.covariates[k].names[0]}).{j + 1}" for j in range(len(table))]
            features = draft.add_features(k, Tabulated(column, grid, table), names)
            terms += [(ONE, feature, ONE) for feature in features]
    suspects = [
        change
        for change in changes
        if is_suspect(change.function, next(derivatives), len(change.contrast.features))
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
        table = error_functions(change._replace(table=interpolate(coarse, change.table, fine)), own)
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


def _curves(draft: Draft, groups: Groups, covariance: FloatArray) -> Iterator[_Curve]:
    """The grid's cells are halved, because a true step lies somewhere inside one."""
    features = [row for source in draft.sources for row in source.table]
    for (kind, covariates), own in groups.items():
        if kind == "curve" and isinstance(source := draft.sources[covariates[0]], Tabulated):
            straight = groups["straight", covariates]
            roles = [*[STRAIGHT] * len(straight), SMOOTH, *map(_corner_role, own[1:])]
            terms, columns, precisions, by_term = _flattened(straight + own, roles)
            function = Function(
                _halved(np.array([features[feature - 1] for feature in terms[:, 1]])),
                draft.fit.coefficients[columns],
                covariance[np.ix_(columns, columns)],
                precisions,
                by_term,
                own[0].dispersion,
            )
            yield _Curve(covariates[0], source.column, _halved(source.grid), function)


def _changes(draft: Draft, groups: Groups, covariance: FloatArray) -> Iterator[_Change]:
    """A kept trend counts as smooth, for it would hide a step that the data cannot tell from it.

    A factor's contrasts are the principal axes of its fitted change, which no coding alters.
    """
    for (kind, covariates), own in groups.items():
        if kind != "change":
            continue
        (k,) = covariates
        scores, smooth = draft.covariates[k].scores, 1 + (own[0].pool is None)
        roles = [*[SMOOTH] * smooth, *map(_corner_role, own[smooth:])]
        terms, columns, precisions, by_term = _flattened(own, roles)
        first = terms[:, 1] == scores[0]  # The terms go by shape, and then by score.
        table = draft.shapes[terms[first, 0]]
        columns = columns[np.flatnonzero(first)[:, None] + np.arange(len(scores))]
        coefficients = draft.fit.coefficients[columns]
        among = covariance[columns[:, :, None, None], columns].transpose(0, 2, 1, 3)
        axes = np.ones((1, 1))
        if len(scores) > 1:
            fitted = (table * np.sqrt(draft.time.masses)).T @ coefficients
            axes = np.linalg.svd(fitted, full_matrices=False).Vh[: len(table)]
        for weights in axes:
            function = Function(
                table,
                coefficients @ weights,
                among @ weights @ weights,
                precisions[first],
                by_term[first],
                own[smooth - 1].dispersion,
            )
            yield _Change(k, Contrast(scores, weights), function)


def _corner_role(effect: Effect) -> int:
    return STEP if effect.is_step else HINGE


def _flattened(
    effects: Sequence[Effect], roles: Sequence[int]
) -> tuple[IntArray, IntArray, FloatArray, IntArray]:
    """The term, column, prior precision and role of each coefficient."""
    return (
        np.array([term for effect in effects for term in effect.terms]),
        np.concatenate([effect.columns for effect in effects]),
        np.concatenate([effect.precisions for effect in effects]),
        np.repeat(roles, [len(effect.terms) for effect in effects]),
    )


def _halved(values: FloatArray) -> FloatArray:
    doubled = values.repeat(2, axis=-1) / 2
    return doubled[..., :-1] + doubled[..., 1:]
