"""Corners and steps, which cosines describe only wastefully.

Each curve, and each change with time, is examined by itself (see `quadratic`). Hinges and steps are
added to it stepwise, as in HARE: once to the smooth function, and once to its straight part alone.
The description with the highest marginal likelihood is used.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....core.arrays import FloatArray
from ....numerics.penalised import Pool
from .draft import Draft, Effect, Kind, Term
from .model import ONE, Tabulated
from .quadratic import Contrast, Quadratic, Sums, grid_derivatives

MANY_EVENTS = 2000
"""From so many, a curve may also give way to a straight line with no corner."""
_MOST_CORNERS = 6
_LEAST_EVENTS = 30
"""On each side of a corner."""
_SEARCH_COST = 9.0
"""What a corner must gain beyond BIC's price, because its place is the best of over a hundred."""
SIMPLER = 8.0
"""What the smooth description must gain, since its variance has been fitted to these data."""
_CORNER_VARIANCE = 0.1


class Corners(NamedTuple):
    evidence: float
    """Twice the log of the marginal likelihood, but for a constant."""
    chosen: list[int]
    """With c cells in the grid, k < c is a hinge in cell k, and c + k a step across it."""


def _best_corners(
    quadratic: Quadratic, base: FloatArray, precisions: FloatArray, tried: FloatArray
) -> Corners:
    """Choose among `tried`, beside a constant and the functions `base` with those priors."""
    posterior, weighted = quadratic.posterior(base, precisions), tried @ quadratic.information
    evidence, left = posterior.evidence, posterior.residuals(tried)
    scores, information = left @ quadratic.linear, left @ weighted.T
    floor = 1e-7 * np.einsum("ij,ij->i", weighted, tried) + 1e-300
    cost = np.log(quadratic.events.sum()) + _SEARCH_COST

    def best_beside(others: Sequence[int]) -> tuple[int, float]:
        """The best addition to the `others`, and the chi-squared of them all."""
        across = information[others]
        slopes = np.linalg.solve(across[:, others], across)
        rest = information.diagonal() - np.einsum("ij,ij->j", slopes, across)
        gains = (scores - scores[others] @ slopes) ** 2 / np.where(rest > floor, rest, np.inf)
        best = int(np.argmax(gains >= gains.max() - 1e-6))  # Rounding must not settle a tie.
        held = scores[others] @ np.linalg.solve(across[:, others], scores[others])
        return best, float(held + gains[best])

    found = Corners(evidence, [])
    while len(found.chosen) < _MOST_CORNERS:
        best, gain = best_beside(found.chosen)
        if evidence + gain - cost * len(found.chosen) < found.evidence + cost / 2:
            break
        chosen = [*found.chosen, best]
        for _ in range(2 * len(chosen) - 2):  # Each in turn moves to its best place.
            best, gain = best_beside(chosen[1:])
            chosen = [*chosen[1:], best]
        if (total := evidence + gain - cost * len(chosen)) <= found.evidence:
            break
        found = Corners(total, chosen)
    return found


def sharpen(draft: Draft, effects: Sequence[Effect]) -> None:
    """Add corners to those `effects` that ask for them, and hold down the parts they replace."""
    edf = draft.fit.edf
    curves = [effect for effect in effects if effect.kind == "curve"]
    changes = [
        effect
        for effect in effects
        if effect.kind == "change"
        and effect.pool is not None
        and edf[effect.columns].sum() > 1
        and len(draft.covariates[effect.covariates[0]].scores) == 1
    ]
    sources = [_source(draft, effect) for effect in curves]
    scores = [Contrast(draft.covariates[e.covariates[0]].scores, np.ones(1)) for e in changes]
    parts = grid_derivatives(draft, [(source.column, source.grid) for source in sources], scores)
    for effect, part in zip(curves + changes, parts, strict=True):
        (_sharpen_curve if effect.kind == "curve" else _sharpen_change)(draft, effect, part)


def _source(draft: Draft, curve: Effect) -> Tabulated:
    source = draft.sources[curve.covariates[0]]
    assert isinstance(source, Tabulated)
    return source


def _sharpen_curve(draft: Draft, curve: Effect, sums: Sums) -> None:
    (k,), source = curve.covariates, _source(draft, curve)
    each, fit = draft.covariates[k], draft.fit
    assert each.masses is not None
    effects = [e for e in draft.effects if e.covariates == (k,) and e.kind != "change"]
    columns = np.concatenate([effect.columns for effect in effects])
    base = source.table[[term[1] - each.straight[0] for e in effects for term in e.terms]]
    precisions = fit.penalty.diagonal()[columns] / curve.dispersion
    quadratic = Quadratic.around(fit.coefficients[columns] @ base, sums, curve.dispersion)
    tried = _dictionary(source.grid, each.masses, quadratic)
    smooth = _best_corners(quadratic, base, precisions, tried)
    straight = _best_corners(quadratic, base[:1], each.penalty / _CORNER_VARIANCE, tried)
    found = straight if straight.evidence + SIMPLER > smooth.evidence else smooth
    if not found.chosen and draft.follow_up.n_events < MANY_EVENTS:
        return
    if found is straight:
        _hold_down(draft, curve)
        if each.bend:
            bent = effects[-2]
            assert bent.matrix is not None
            bent.variance = max(bent.variance, _CORNER_VARIANCE)
            bent.matrix = np.append(bent.matrix[:-1], max(bent.variance / curve.variance, 1.0))
    raw = base[0] / np.sqrt(base[0] ** 2 @ each.masses)
    for number in found.chosen:
        table, precisions, knot, letters = _corner(source.grid, each.masses, tried, number)
        table -= np.outer(table @ (raw * each.masses), raw)
        names = [f"{letter}({each.names[0]}, {knot:.6g})" for letter in letters]
        features = draft.add_features(k, Tabulated(source.column, source.grid, table), names)
        terms = [(ONE, feature, ONE) for feature in features]
        draft.effects.append(_corner_effect("curve", k, terms, precisions))


def _sharpen_change(draft: Draft, change: Effect, sums: Sums) -> None:
    (k,), fit, time = change.covariates, draft.fit, draft.time
    (score,) = draft.covariates[k].scores
    effects = [e for e in draft.effects if e.covariates == (k,) and e.kind == "change"]
    own = [
        (column, term[0], effect is change)
        for effect in effects
        for column, term in zip(effect.columns.tolist(), effect.terms, strict=True)
        if term[1] == score
    ]
    columns, shapes, shrunk = map(np.array, zip(*own, strict=True))
    base, precisions = draft.shapes[shapes], fit.penalty.diagonal()[columns] / change.dispersion
    quadratic = Quadratic.around(fit.coefficients[columns] @ base, sums, change.dispersion)
    # As in HARE, a hinge in time is level after its knot.
    tried = _dictionary(-time.breaks, time.masses, quadratic)
    smooth = _best_corners(quadratic, base, precisions, tried)
    level = _best_corners(quadratic, base[~shrunk], precisions[~shrunk], tried)
    found = level if level.chosen and level.evidence + SIMPLER > smooth.evidence else smooth
    if found is level:
        _hold_down(draft, change)
    for number in found.chosen:
        table, precisions, knot, letters = _corner(time.breaks, time.masses, tried, number)
        names = [f"{letter}(time, {knot:.6g})" for letter in letters]
        terms = [(shape, score, ONE) for shape in draft.add_shapes(table, names)]
        draft.effects.append(_corner_effect("change", k, terms, precisions))


def _corner_effect(kind: Kind, k: int, terms: list[Term], precisions: FloatArray) -> Effect:
    pool = Pool(_CORNER_VARIANCE, 0.5)
    return Effect(kind, (k,), terms, _CORNER_VARIANCE, pool, precisions, is_step=len(terms) == 1)


def _hold_down(draft: Draft, effect: Effect) -> None:
    """Start its variance again near 0, from where the data can still raise it."""
    effect.variance = 0.1 / draft.follow_up.n_events
    effect.pool = Pool(effect.variance, 1)


def _dictionary(grid: FloatArray, masses: FloatArray, quadratic: Quadratic) -> FloatArray:
    """[candidate, point]: a hinge in the middle of each cell, then a step across each.

    Those with too few events on one side are 0.
    """
    span = np.abs(grid[-1] - grid[0])
    hinges = np.maximum(grid - (grid[:-1, None] + grid[1:, None]) / 2, 0.0) / span
    steps = np.triu(np.ones((len(grid) - 1, len(grid))), 1)
    below = np.cumsum(quadratic.events)
    supported = np.minimum(below[:-1], below[-1] - below[:-1]) >= _LEAST_EVENTS
    return np.vstack([hinges, steps]) * np.tile(supported, 2)[:, None]


def _corner(
    grid: FloatArray, masses: FloatArray, tried: FloatArray, number: int
) -> tuple[FloatArray, FloatArray, float, list[str]]:
    """A candidate's centred functions, their prior precisions, its place, and their names.

    A hinge comes with the step that moves its knot, so that the intervals allow for its place.
    """
    cells = len(grid) - 1
    cell = number % cells
    table = tried[[number, cells + cell] if number < cells else [number]]
    table -= (table @ masses)[:, None]
    sizes = np.sqrt(table**2 @ masses)
    reach = 2 * np.abs((grid[cell + 1] - grid[cell]) / (grid[-1] - grid[0]))
    precisions = np.array([1.0, (sizes[0] / sizes[-1] / reach) ** 2])[: len(table)]
    knot = float(grid[cell] + grid[cell + 1]) / 2
    return table / sizes[:, None], precisions, knot, ["h", "step"][-len(table) :]
