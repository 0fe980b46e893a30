"""Corners and steps, which cosines describe only wastefully.

Each curve, and each change with time, is examined by itself with the rest of the model held fixed.
On its grid, the log-likelihood is then a quadratic in the function's values. Hinges and steps are
added to it stepwise, as in HARE: once to the smooth function, and once to its straight part alone.
The description with the highest marginal likelihood is used.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....core.arrays import FloatArray
from ....numerics.penalised import Pool
from .draft import Draft, Effect
from .likelihood import Block, Local, shape_information
from .model import ONE, Tabulated, locate

MANY_EVENTS = 2000
"""From so many, a curve may also give way to a straight line with no corner."""
_MOST_CORNERS = 6
_LEAST_EVENTS = 30
"""On each side of a corner."""
_SEARCH_COST = 9.0
"""What a corner must gain beyond BIC's price, because its place is the best of over a hundred."""
SIMPLER = 8.0
"""What the smooth description must gain, since its variance has been fitted to these data."""
_FLAT = 1e-6
_CORNER_VARIANCE = 0.1


class Corners(NamedTuple):
    evidence: float
    """Twice the log of the marginal likelihood, but for a constant."""
    chosen: list[int]
    """With c cells in the grid, k < c is a hinge in cell k, and c + k a step across it."""


class Quadratic(NamedTuple):
    """The log-likelihood of a function with the values f on a grid: f'b - f'Gf / 2."""

    linear: FloatArray
    gram: FloatArray

    @classmethod
    def around(cls, values: FloatArray, sums: FloatArray, dispersion: float) -> "Quadratic":
        """`sums` are the score at `values`, and the information's diagonal and the one beside."""
        score, diagonal, beside = np.split(sums / dispersion, [len(values), 2 * len(values)])
        gram = np.diag(diagonal) + np.diag(beside, 1) + np.diag(beside, -1)
        return cls(score + gram @ values, gram)

    def corners(self, base: FloatArray, precisions: FloatArray, tried: FloatArray) -> Corners:
        """Choose among `tried`, beside a constant and the functions `base` with those priors."""
        base, precisions = (
            np.vstack([np.ones(len(self.linear)), base]),
            np.append(_FLAT, precisions),
        )
        posterior = base @ self.gram @ base.T + np.diag(precisions)
        solved = np.linalg.solve(posterior, base)
        explained = base.T @ solved
        evidence = self.linear @ explained @ self.linear
        evidence -= np.linalg.slogdet(posterior)[1] - np.log(precisions).sum()
        left = tried - tried @ self.gram @ explained
        scores, information = left @ self.linear, left @ self.gram @ tried.T
        floor = 1e-7 * np.einsum("ij,ij->i", tried @ self.gram, tried) + 1e-300
        cost = np.log(self.gram.sum()) + _SEARCH_COST

        def best_beside(others: Sequence[int]) -> tuple[int, float]:
            """The best addition to the `others`, and the chi-squared of them all."""
            across = information[others]
            slopes = np.linalg.solve(across[:, others], across)
            rest = information.diagonal() - np.einsum("ij,ij->j", slopes, across)
            gains = (scores - scores[others] @ slopes) ** 2 / np.where(rest > floor, rest, np.inf)
            best = int(np.argmax(gains >= gains.max() - 1e-6))  # Rounding must not settle a tie.
            held = scores[others] @ np.linalg.solve(across[:, others], scores[others])
            return best, float(held + gains[best])

        found = Corners(float(evidence), [])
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
    if not curves and not changes:
        return
    sources = [_source(draft, effect) for effect in curves]
    scores = [draft.covariates[effect.covariates[0]].scores[0] for effect in changes]

    def sums(block: Block, local: Local) -> FloatArray:
        residuals = local.score.sum(axis=0)
        weights = shape_information(block.basis.shapes[:1], block, local)[ONE, ONE]
        parts = []
        for source in sources:
            cell, share = locate(source.grid, block.follow_up.x[:, source.column])
            size, rest = len(source.grid), 1 - share
            for lower, upper in (
                (rest * residuals, share * residuals),
                (rest**2 * weights, share**2 * weights),
            ):
                parts.append(np.bincount(cell, lower, size) + np.bincount(cell + 1, upper, size))
            parts.append(np.bincount(cell, rest * share * weights, size - 1))
        values = block.features[scores]
        bands = values**2 @ local.bands.T
        # An interval's information is put on the two diagonals, as if its event were exact.
        spread = local.outer * local.outer.sum(axis=0)
        bands[:, : len(spread)] += values[:, block.vague] ** 2 @ spread.T
        in_time, reach = np.zeros((len(scores), 3, len(draft.time.breaks))), len(spread)
        in_time[:, 0, :reach], in_time[:, 1, :reach] = values @ local.score.T, bands[:, :reach]
        in_time[:, 2, : reach - 1] = bands[:, reach:]
        return np.concatenate([*parts, *(each.ravel()[:-1] for each in in_time)])

    sizes = [len(source.grid) for source in sources] + [len(draft.time.breaks)] * len(changes)
    totals = draft.likelihood.total(draft.fit.coefficients, sums)
    parts = np.split(totals, np.cumsum([3 * size - 1 for size in sizes])[:-1])
    for effect, part in zip(curves + changes, parts, strict=True):
        (_sharpen_curve if effect.kind == "curve" else _sharpen_change)(draft, effect, part)


def _source(draft: Draft, curve: Effect) -> Tabulated:
    source = draft.sources[curve.covariates[0]]
    assert isinstance(source, Tabulated)
    return source


def _sharpen_curve(draft: Draft, curve: Effect, sums: FloatArray) -> None:
    (k,), source = curve.covariates, _source(draft, curve)
    each, fit = draft.covariates[k], draft.fit
    assert each.masses is not None
    effects = [e for e in draft.effects if e.covariates == (k,) and e.kind != "change"]
    columns = np.concatenate([effect.columns for effect in effects])
    base = source.table[[term[1] - each.straight[0] for e in effects for term in e.terms]]
    precisions = fit.penalty.diagonal()[columns] / curve.dispersion
    quadratic = Quadratic.around(fit.coefficients[columns] @ base, sums, curve.dispersion)
    tried = _dictionary(source.grid, each.masses, quadratic)
    smooth = quadratic.corners(base, precisions, tried)
    straight = quadratic.corners(base[:1], each.penalty / _CORNER_VARIANCE, tried)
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
        terms = [(ONE, feature, ONE) for feature in draft.add_features(k, table, names)]
        draft.effects.append(
            Effect("curve", (k,), terms, _CORNER_VARIANCE, Pool(_CORNER_VARIANCE, 0.5), precisions)
        )


def _sharpen_change(draft: Draft, change: Effect, sums: FloatArray) -> None:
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
    smooth = quadratic.corners(base, precisions, tried)
    level = quadratic.corners(base[~shrunk], precisions[~shrunk], tried)
    found = level if level.chosen and level.evidence + SIMPLER > smooth.evidence else smooth
    if found is level:
        _hold_down(draft, change)
    for number in found.chosen:
        table, precisions, knot, letters = _corner(time.breaks, time.masses, tried, number)
        names = [f"{letter}(time, {knot:.6g})" for letter in letters]
        terms = [(shape, score, ONE) for shape in draft.add_shapes(table, names)]
        draft.effects.append(
            Effect("change", (k,), terms, _CORNER_VARIANCE, Pool(_CORNER_VARIANCE, 0.5), precisions)
        )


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
    below = np.cumsum(quadratic.gram.sum(axis=0))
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
