"""A smooth log-hazard as plain arrays: a baseline, plus terms shape(t) feature(x) feature(x)."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from ....core.arrays import FloatArray, IntArray
from ....core.shapes import check_shapes
from .kernels import combine, look_up, place, row_products

ONE = 0
"""The number of the shape, and of the feature, that is 1 everywhere."""
_BLOCK_CELLS = 1 << 18


@dataclass(frozen=True, eq=False)
class Tabulated:
    """Features of one design column: linear between the points of a grid, and level beyond it."""

    column: int
    grid: FloatArray
    table: FloatArray
    """[feature, point]."""

    def __post_init__(self) -> None:
        check_shapes(self, {"grid": "g", "table": "fg"})

    def __call__(self, x: FloatArray) -> FloatArray:
        return interpolate(self.grid, self.table, x[:, self.column])


@dataclass(frozen=True, eq=False)
class Combined:
    """Features that are linear combinations of some design columns, measured from `centres`."""

    columns: IntArray
    centres: FloatArray
    table: FloatArray
    """[feature, column]."""

    def __post_init__(self) -> None:
        check_shapes(self, {"columns": "c", "centres": "c", "table": "fc"})

    def __call__(self, x: FloatArray) -> FloatArray:
        return combine(self.table, np.ascontiguousarray((x[:, self.columns] - self.centres).T))


@dataclass(frozen=True, eq=False)
class Basis:
    """The functions of time and covariates that the coefficients multiply, the baseline's first.

    Functions of time are linear between the breaks, and level outside them.
    """

    breaks: FloatArray
    baseline: FloatArray
    """[function, break]."""
    shapes: FloatArray
    """[shape, break]."""
    sources: tuple[Tabulated | Combined, ...]
    """Their features are numbered in turn from 1."""
    terms: IntArray
    """[term, 3]: the numbers of a shape and of two features. The shapes ascend."""

    def __post_init__(self) -> None:
        check_shapes(self, {"breaks": "k", "baseline": "bk", "shapes": "sk", "terms": "tw"}, w=3)

    def __len__(self) -> int:
        return len(self.baseline) + len(self.terms)

    @property
    def n_features(self) -> int:
        return 1 + sum(len(source.table) for source in self.sources)

    @cached_property
    def runs(self) -> list[tuple[int, slice]]:
        """Each shape that is in use, and its terms."""
        edges = np.searchsorted(self.terms[:, 0], np.arange(len(self.shapes) + 1)).tolist()
        spans = (slice(start, stop) for start, stop in pairwise(edges))
        return [(shape, span) for shape, span in enumerate(spans) if span.start < span.stop]

    def up_to(self, time: float) -> "Basis":
        """The same functions, with only the breaks that are needed up to `time`."""
        count = max(int(np.searchsorted(self.breaks, time)), 1) + 1
        if count >= len(self.breaks):
            return self
        baseline, shapes = self.baseline[:, :count].copy(), self.shapes[:, :count].copy()
        return Basis(self.breaks[:count], baseline, shapes, self.sources, self.terms)

    def features(self, x: FloatArray) -> FloatArray:
        """[feature, row]."""
        return np.vstack([np.ones(len(x)), *(source(x) for source in self.sources)])

    def products(self, features: FloatArray) -> FloatArray:
        """[term, row]: the part of each term that does not depend on time."""
        first, second = np.ascontiguousarray(self.terms[:, 1:].T)
        return row_products(features, first, features, second)

    def loadings(self, coefficients: FloatArray, products: FloatArray) -> FloatArray:
        """[shape, row]: what each shape is multiplied by."""
        own = coefficients[len(self.baseline) :]
        loadings = np.zeros((len(self.shapes), products.shape[1]))
        for shape, terms in self.runs:
            loadings[shape] = own[terms] @ products[terms]
        return loadings

    def level(self, coefficients: FloatArray) -> FloatArray:
        """The baseline's log-hazard at the breaks."""
        return coefficients[: len(self.baseline)] @ self.baseline

    def values(self, products: FloatArray, times: FloatArray) -> FloatArray:
        """[function, row]: every function, for each row at its own time."""
        return self.at(products, interpolate(self.breaks, np.eye(len(self.breaks)), times))

    def at(self, products: FloatArray, masses: FloatArray) -> FloatArray:
        """[function, row]: every function, summed over the breaks with each row's `masses`."""
        by_shape = (self.shapes @ masses)[self.terms[:, 0]]
        return np.vstack([self.baseline @ masses, by_shape * products])

    def blocks(self, rows: int) -> list[slice]:
        """Runs of rows whose products fit the cache, or are worth an information matrix each."""
        size = max(_BLOCK_CELLS // len(self), min(len(self), 1024))
        return [slice(start, start + size) for start in range(0, rows, size)]


def locate(grid: FloatArray, values: FloatArray) -> tuple[IntArray, FloatArray]:
    """The interval of `grid` that holds each value, and how far along it the value lies."""
    intervals, shares = place(grid, np.ascontiguousarray(values, dtype=np.float64).ravel())
    return intervals.reshape(values.shape), shares.reshape(values.shape)


def interpolate(grid: FloatArray, table: FloatArray, values: FloatArray) -> FloatArray:
    """Each row of `table` at the `values`."""
    found = look_up(np.ascontiguousarray(table), *locate(grid, values.ravel()))
    return found.reshape(len(table), *values.shape)


def spread_over(grid: FloatArray, values: FloatArray, weights: FloatArray) -> FloatArray:
    """The masses at the points of `grid` that give every tabulated function its weighted sum."""
    interval, share = locate(grid, values)
    upper = weights * share
    return np.bincount(interval, weights - upper, len(grid)) + np.bincount(
        interval + 1, upper, len(grid)
    )
