"""What a fit says about each term of the formula, and the hazard ratios that describe it.

Every feature and every changing shape has mean 0. So a term's effect with all other features at 0
is its average over the other covariates, and without the shapes it is the average over the times of
the events.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from ....core.arrays import FloatArray, IntArray
from ....core.shapes import check_shapes
from ....numerics.significance import normal_quantile
from .model import ONE, Basis

EVIDENCE = 0.01
"""The P-value below which a finding is claimed. It is strict because each term has three tests."""
MOST_LEVELS = 12
"""A factor with more levels is a random effect alone, unless its products are asked for."""
PERCENTILES = (0, 1, 5, 10, 25, 50, 75, 90, 95, 99, 100)
MEDIAN = PERCENTILES.index(50)


class Comparison(NamedTuple):
    """Two of a term's points."""

    text: str
    point: int
    reference: int


@dataclass(frozen=True, eq=False)
class Finding:
    """A term is described at points. A factor's are its levels.

    A number's are its `PERCENTILES`, and then the values at which it is drawn. Those of any other
    term are its columns all at 0, and then each in turn at 1.
    """

    label: str
    kind: Literal["number", "levels", "matrix"]
    column: int
    """Of the design, for a number."""
    numbers: FloatArray | None
    """A number's value at each point."""
    levels: tuple[str, ...]
    features: IntArray
    values: FloatArray
    """[feature, point]."""
    kept: bool
    kept_with: tuple[str, ...]
    """The terms whose products with this one are kept. Time is the empty string."""
    share: float
    curvature: float
    """This and the next two are P-values, or NaN if the model allows no such effect."""
    change: float
    interaction: float
    partner: str | None

    def __post_init__(self) -> None:
        check_shapes(self, {"features": "f", "values": "fp", "numbers": "p"})

    @property
    def evidence(self) -> list[str]:
        tests = {
            "curved": self.curvature,
            "changes with time": self.change,
            f"interacts with {self.partner}": self.interaction,
        }
        return [text for text, pvalue in tests.items() if pvalue < EVIDENCE]


@dataclass(frozen=True)
class Contrasts:
    """Hazard ratios between the points of terms, with Wald limits."""

    basis: Basis
    coefficients: FloatArray
    covariance: FloatArray
    alpha: float

    def comparisons(self, term: Finding) -> list[Comparison]:
        """Quartiles of a number, or of many levels' effects; else each level with the first."""
        if (at := term.numbers) is not None:
            widening = ((MEDIAN + step, MEDIAN - step) for step in range(1, MEDIAN + 1))
            high, low = next((high, low) for high, low in widening if at[low] < at[high])
            texts = (short(at[k], at[high] - at[low]) for k in (high, low))
            return [Comparison(" vs ".join(texts), high, low)]
        names = term.levels
        if term.kind == "matrix":
            return [
                Comparison("per unit" + f" of {name}" * (name != term.label), k + 1, 0)
                for k, name in enumerate(names)
            ]
        pairs = [(k, 0) for k in range(1, len(names))]
        if len(names) > MOST_LEVELS:
            order = np.argsort(self.coefficients @ self.rows([(term, range(len(names)))]))
            pairs = [(order[-1 - len(names) // 4], order[len(names) // 4])]
        return [Comparison(f"{names[k]} vs {names[base]}", k, base) for k, base in pairs]

    def rows(
        self, settings: Sequence[tuple[Finding, Sequence[int]]], times: FloatArray | None = None
    ) -> FloatArray:
        """[coefficient, case]: the log-hazard less its baseline, with terms at these points."""
        basis = self.basis
        features = np.zeros((basis.n_features, len(settings[0][1])))
        features[ONE] = 1.0
        for term, points in settings:
            features[term.features] = term.values[:, points]
        products = basis.products(features)
        if times is None:
            products[basis.terms[:, 0] != ONE] = 0.0
        else:
            products = basis.values(products, times)[len(basis.baseline) :]
        return np.pad(products, ((len(basis.baseline), 0), (0, 0)))

    def ratios(self, rows: FloatArray) -> pd.DataFrame:
        """The exponential of each combination of the coefficients, with its limits."""
        log, used = self.coefficients @ rows, np.flatnonzero(rows.any(axis=1))
        variance = np.sum(self.covariance[np.ix_(used, used)] @ rows[used] * rows[used], axis=0)
        margin = normal_quantile(self.alpha) * np.sqrt(np.maximum(variance, 0.0))
        with np.errstate(over="ignore"):
            return np.exp(
                pd.DataFrame({"estimate": log, "lower": log - margin, "upper": log + margin})
            )

    def between(
        self, term: Finding, points: Sequence[int], references: Sequence[int]
    ) -> pd.DataFrame:
        return self.ratios(self.rows([(term, points)]) - self.rows([(term, references)]))

    def over_time(self, term: Finding, compared: Comparison, times: FloatArray) -> pd.DataFrame:
        first, second = (self.rows([(term, [point])], times) for point in compared[1:])
        return self.ratios(first - second)

    def along(
        self, term: Finding, compared: Comparison, other: Finding, points: Sequence[int]
    ) -> pd.DataFrame:
        """The comparison at each of the `points` of the `other` term."""
        first, second = (
            self.rows([(other, points), (term, [point] * len(points))]) for point in compared[1:]
        )
        return self.ratios(first - second)

    def hazard(self, times: FloatArray) -> pd.DataFrame:
        """The hazard at the average of the log-hazards."""
        return self.ratios(self.basis.values(np.zeros((len(self.basis.terms), 1)), times))


def short(value: float, span: float) -> str:
    """With three digits, or as many as place it to within a hundredth of `span`."""
    texts = (f"{value:.{digits}g}" for digits in range(max(3, len(f"{abs(value):.0f}") % 10), 18))
    return next(text for text in texts if abs(float(text) - value) <= span / 100)
