"""Functions from a column to a few numbers. The evaluator keeps their training values.

They use the rows where their input is present, as if ``na.rm = TRUE`` were always given.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.arrays import FloatArray
from ...core.errors import HazregError
from ..values import Value, constant, flag
from .observations import Observations
from .registry import Site, function, refuse_keywords


def _present(site: Site, x: Value, na_rm: Value | None = None) -> Observations:
    if x.undefined is not None and site.observed(x, x.undefined).size:
        raise HazregError(f"{x.name} is undefined in some rows.")
    present = site.observed(x, ~x.missing())
    if not present.size or (not flag(na_rm, True) and site.observed(x, x.missing()).size):
        raise HazregError(f"{x.name} has missing values, so the result would be missing.")
    return present


def _of_one(summarise: Callable[[Observations], Any], *names: str) -> None:
    @function(*names)
    def summary(site: Site, *values: Value, na_rm: Value | None = None) -> Value:
        refuse_keywords(site)
        if len(values) > 1:
            raise HazregError("it summarises one column, and takes no other argument but na.rm.")
        return constant(summarise(_present(site, values[0], na_rm)))


def _of_all(summarise: Callable[[FloatArray], Any], *names: str) -> None:
    @function(*names)
    def summary(site: Site, *values: Value, na_rm: Value | None = None) -> Value:
        refuse_keywords(site)
        parts = [_present(site, value, na_rm).numbers for value in values]
        return constant(summarise(np.concatenate(parts)))


@function("sum")
def _sum(site: Site, *values: Value, na_rm: Value | None = None) -> Value:
    refuse_keywords(site)
    parts = [_present(site, value, na_rm) for value in values]
    return constant(sum(part.total(part.numbers) for part in parts))


def _median_deviation(x: Observations) -> float:
    return 1.4826 * Observations(np.abs(x.numbers - x.median()), x.counts).median()


_of_one(Observations.mean, "mean", "np.mean", "np.nanmean")
_of_one(Observations.median, "median", "np.median", "np.nanmedian")
_of_one(Observations.variance, "var")
_of_one(lambda x: np.sqrt(x.variance()), "sd")
_of_one(lambda x: x.variance(0), "np.var", "np.nanvar")
_of_one(lambda x: np.sqrt(x.variance(0)), "np.std", "np.nanstd")
_of_one(lambda x: np.diff(x.quantiles([0.25, 0.75])), "IQR")
_of_one(_median_deviation, "mad")
_of_one(lambda x: x.numbers.min(), "np.min", "np.nanmin")
_of_one(lambda x: x.numbers.max(), "np.max", "np.nanmax")
_of_all(np.min, "min")
_of_all(np.max, "max")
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
    kind = 7 if type is None else type.whole(1, 9)
    return constant(_present(site, x, na_rm).quantiles(probabilities, kind))


@function("np.percentile", "np.nanpercentile")
def _percentile(site: Site, a: Value, q: Value) -> Value:
    return _quantile(site, a, constant(q.vector() / 100))
