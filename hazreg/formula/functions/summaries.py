"""Functions from a column to a few numbers. The evaluator keeps their training values.

They use the rows where their input is present, as if ``na.rm = TRUE`` were always given.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.arrays import FloatArray
from ...core.errors import HazregError
from ..values import Value, constant, flag
from .registry import Site, function, refuse_keywords

_QUANTILE_TYPES = (
    "inverted_cdf",
    "averaged_inverted_cdf",
    "closest_observation",
    "interpolated_inverted_cdf",
    "hazen",
    "weibull",
    "linear",
    "median_unbiased",
    "normal_unbiased",
)


def _present(x: Value, na_rm: Value | None = None) -> FloatArray:
    numbers, absent = x.numbers(), x.missing()
    if x.undefined is not None and x.undefined.any():
        raise HazregError(f"{x.name} is undefined in some rows.")
    if absent.all() or (absent.any() and not flag(na_rm, True)):
        raise HazregError(f"{x.name} has missing values, so the result would be missing.")
    return numbers[~absent]


def quantiles(numbers: FloatArray, probabilities: Any) -> FloatArray:
    """R's default quantiles, rounded as R rounds them, since rows are compared with them."""
    ascending = np.sort(numbers)
    place = 1 + (len(numbers) - 1) * np.asarray(probabilities)
    low, high = (ascending[side(place).astype(int) - 1] for side in (np.floor, np.ceil))
    share = place - np.floor(place)
    return np.where(low == high, low, (1 - share) * low + share * high)


def _of_one(summarise: Callable[[FloatArray], Any], *names: str) -> None:
    @function(*names)
    def summary(site: Site, *values: Value, na_rm: Value | None = None) -> Value:
        refuse_keywords(site)
        if len(values) > 1:
            raise HazregError("it summarises one column, and takes no other argument but na.rm.")
        return constant(summarise(_present(values[0], na_rm)))


def _of_all(summarise: Callable[[FloatArray], Any], *names: str) -> None:
    @function(*names)
    def summary(site: Site, *values: Value, na_rm: Value | None = None) -> Value:
        refuse_keywords(site)
        return constant(summarise(np.concatenate([_present(value, na_rm) for value in values])))


def variance(numbers: FloatArray, ddof: int = 1) -> float:
    return float(np.sum((numbers - numbers.mean()) ** 2) / np.float64(len(numbers) - ddof))


_of_one(np.mean, "mean", "np.mean", "np.nanmean")
_of_one(np.median, "median", "np.median", "np.nanmedian")
_of_one(variance, "var")
_of_one(lambda x: np.sqrt(variance(x)), "sd")
_of_one(np.var, "np.var", "np.nanvar")
_of_one(np.std, "np.std", "np.nanstd")
_of_one(lambda x: np.diff(quantiles(x, [0.25, 0.75])), "IQR")
_of_one(lambda x: 1.4826 * np.median(np.abs(x - np.median(x))), "mad")
_of_one(np.min, "np.min", "np.nanmin")
_of_one(np.max, "np.max", "np.nanmax")
_of_all(np.min, "min")
_of_all(np.max, "max")
_of_all(np.sum, "sum")
_of_all(lambda x: [x.min(), x.max()], "range")


@function("quantile", "np.quantile", "np.nanquantile")
def _quantile(
    site: Site,
    x: Value,
    probs: Value | None = None,
    na_rm: Value | None = None,
    names: Value | None = None,
    type: Value | None = None,
) -> Value:
    probabilities = np.linspace(0, 1, 5) if probs is None else probs.vector()
    if not ((probabilities >= 0) & (probabilities <= 1)).all():
        raise HazregError("probabilities must be from 0 to 1.")
    method: Any = _QUANTILE_TYPES[6 if type is None else type.whole(1, 9) - 1]
    if method == "linear":
        return constant(quantiles(_present(x, na_rm), probabilities))
    return constant(np.quantile(_present(x, na_rm), probabilities, method=method))


@function("np.percentile", "np.nanpercentile")
def _percentile(site: Site, a: Value, q: Value) -> Value:
    return _quantile(site, a, constant(q.vector() / 100))
