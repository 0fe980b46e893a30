"""From the terms of a formula to their features, which have mean 0 over the subjects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import special

from ....core.arrays import FloatArray
from ....formula import Design
from ..observed import check_spreads
from .axes import Distribution, Score, cosines, growth, standardised, unit_range
from .findings import MOST_LEVELS, PERCENTILES
from .follow_up import FollowUp
from .model import Combined, Tabulated, spread_over
from .settings import Settings

_WAVES, _DECAY = 4, 2.0
FEW_VALUES = 25
_DRAWN_AS_POINTS = 6
_SPREAD_LIMIT = 1e100


@dataclass(frozen=True, eq=False)
class Covariate:
    """One term of the formula. Its features are given by their numbers in the model."""

    label: str
    kind: Literal["number", "levels", "matrix"]
    source: Tabulated | Combined
    columns: list[int]
    points: FloatArray
    """[point, column]: where the term is described. See `Finding`."""
    names: list[str]
    """Of the source's features."""
    straight: range
    """The design's own columns, in their own units."""
    penalty: FloatArray
    """On those, such that a variance of 1 is that of a log hazard ratio per standard deviation."""
    scores: range
    """What stands for it in products: features whose coefficients are alike a priori."""
    bend: range = range(0)
    """The score again, where it is not a straight line."""
    curve: range = range(0)
    details: Sequence[int] = ()
    """The broadest ways in which it departs from its score, for products that are curved."""
    levels: tuple[str, ...] = ()
    masses: FloatArray | None = None
    """A number's distribution over the grid of its source."""


def read_covariates(design: Design, follow_up: FollowUp, settings: Settings) -> list[Covariate]:
    """A covariate for each term that varies."""
    x, weights = follow_up.x, follow_up.presence / follow_up.presence.sum()
    spreads = x.max(axis=0) - x.min(axis=0)
    check_spreads(design.columns, spreads, _SPREAD_LIMIT, "smooth HARE")
    maker = _Maker(design, x, weights, round(_WAVES * growth(follow_up)), settings)
    return [maker.make(label) for label, own in design.terms.items() if spreads[list(own)].any()]


class _Maker:
    def __init__(
        self, design: Design, x: FloatArray, weights: FloatArray, n_waves: int, settings: Settings
    ) -> None:
        self._design, self._x, self._weights, self._settings = design, x, weights, settings
        self._n_waves = n_waves
        self._first = 1

    def make(self, label: str) -> Covariate:
        design = self._design
        columns, variables = list(design.terms[label]), design.term_variables[label]
        levels = design.variables[variables[0]].levels
        if len(variables) == 1 and levels is not None:
            made = self._levels(label, levels, _codings(design, label))
        elif len(variables) > 1 or len(columns) > 1:
            made = self._matrix(label)
        elif len((found := Distribution.of(self._x[:, columns[0]], self._weights)).values) == 2:
            names = tuple(f"{value:.15g}" for value in found.values)
            made = self._levels(label, names, found.values[:, None])
        else:
            straight = label in self._settings.linear
            made = self._number(label, found if straight else found.winsorised())
        self._first += len(made.names)
        return made

    def _number(self, label: str, distribution: Distribution) -> Covariate:
        (column,), values = self._design.terms[label], distribution.values
        is_linear, first = label in self._settings.linear, self._first
        score = Score.nearest_normal(distribution, values[-1] - values[0])
        grid = values if len(values) <= FEW_VALUES else score.grid(values[0], values[-1])
        masses = spread_over(grid, values, distribution.shares)
        straight = grid - grid[0]
        straight -= straight @ masses
        variance = straight**2 @ masses
        raw = straight / np.sqrt(variance)
        bent = score.bent and not is_linear
        z = standardised(score(grid), masses) if bent else raw
        count = 0 if is_linear else min(len(grid) - 2, self._n_waves)
        position = 0.75 * unit_range(z) + 0.25 * unit_range(special.ndtr(z))
        # A kept variable's coefficient is to be its slope, so its curves leave that alone.
        kept = label in self._settings.keep
        waves = cosines(position, range(1, count + 1), _DECAY, masses, raw if kept else z)
        bends = [z - kept * (z @ (raw * masses)) * raw] if bent else []
        skews = [standardised(raw - (z @ (raw * masses)) * z, masses)] if bent else []
        percentiles = values[distribution.positions(np.divide(PERCENTILES, 100))]
        ends = percentiles[[1, -2]] if percentiles[1] < percentiles[-2] else percentiles[[0, -1]]
        drawn = values if len(values) <= _DRAWN_AS_POINTS else score.grid(*ends)
        name = self._design.columns[column]
        curves = [f"s({name}).{k}" for k in range(1 - len(bends), count + 1)]
        after = first + 2 + len(bends)
        return Covariate(
            label,
            "number",
            Tabulated(column, grid, np.vstack([straight, z, *bends, waves, *skews])),
            [column],
            np.append(percentiles, drawn)[:, None],
            [name, f"z({name})", *curves, *[f"r({name})"] * bent],
            straight=range(first, first + 1),
            penalty=np.array([variance]),
            scores=range(first + 1, first + 2),
            bend=range(first + 2, after),
            curve=range(after, after + count),
            details=[*range(after, after + min(count, 3)), *[after + count] * bent],
            masses=masses,
        )

    def _levels(self, label: str, levels: tuple[str, ...], codings: FloatArray) -> Covariate:
        """The levels' effects are independent and alike, so no coding or reference matters."""
        columns = list(self._design.terms[label])
        even = codings - codings.mean(axis=0)
        centres = np.array([self._weights @ self._x[:, column] for column in columns])
        multiplied = len(levels) <= MOST_LEVELS or label in self._settings.paired
        penalty = even.T @ even / 2
        source = Combined(np.array(columns), centres, np.eye(len(columns)))
        return self._combined(label, "levels", source, penalty, multiplied, codings, levels)

    def _matrix(self, label: str) -> Covariate:
        """A product or a basis that the user wrote, less what its margins explain."""
        design, weights = self._design, self._weights
        variables, own = set(design.term_variables[label]), design.terms[label]
        within = (name for name in design.terms if set(design.term_variables[name]) < variables)
        margins = [column for name in within for column in design.terms[name]]
        columns, count = [*margins, *own], len(margins)
        centres = weights @ self._x[:, columns]
        centred = self._x[:, columns] - centres
        scales = np.where(np.ptp(centred, axis=0) > 0, np.sqrt(weights @ centred**2), 1.0)
        centred *= np.sqrt(weights)[:, None] / scales
        slopes = np.linalg.lstsq(centred[:, :count], centred[:, count:], rcond=1e-10)[0]
        table = np.hstack([-slopes.T, np.eye(len(own))])
        left = centred @ table.T
        table *= scales[count:, None] / scales
        # The ridge gives a prior to columns that the data cannot tell apart, such as empty cells.
        penalty = left.T @ left
        null = np.linalg.eigh(penalty)
        unseen = null.eigenvectors[:, null.eigenvalues < 1e-12]
        penalty = (penalty + unseen @ unseen.T) * np.outer(scales[count:], scales[count:])
        source, names = (
            Combined(np.array(columns), centres, table),
            tuple(design.columns[c] for c in own),
        )
        points = np.vstack([np.zeros(len(columns)), np.eye(len(columns))[count:]])
        return self._combined(
            label, "matrix", source, penalty, len(own) < MOST_LEVELS, points, names
        )

    def _combined(
        self,
        label: str,
        kind: Literal["levels", "matrix"],
        source: Combined,
        penalty: FloatArray,
        multiplied: bool,
        points: FloatArray,
        levels: tuple[str, ...],
    ) -> Covariate:
        names = [self._design.columns[column] for column in self._design.terms[label]]
        straight = range(self._first, self._first + len(names))
        if multiplied:
            scores = np.linalg.solve(np.linalg.cholesky(penalty), source.table)
            source = replace(source, table=np.vstack([source.table, scores]))
            names += [f"z({name})" for name in names]
        return Covariate(
            label,
            kind,
            source,
            source.columns.tolist(),
            points,
            names,
            straight,
            penalty[0] if len(penalty) == 1 else penalty,
            scores=range(straight.stop, self._first + len(names)),
            levels=levels,
        )


def _codings(design: Design, label: str) -> FloatArray:
    """[level, column] for a term that is one factor."""
    (subterm,) = list(design.info.term_codings.values())[list(design.terms).index(label)]
    (contrast,) = subterm.contrast_matrices.values()
    return np.array(contrast.matrix)
