"""The residuals of a location-scale model, as in R's survreg (Escobar and Meeker, 1992)."""

from dataclasses import replace

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ...data.outcomes import IntervalOutcome
from .families import LocationScale
from .likelihood import Likelihood

DERIVATIVES = ("g", "dg", "ddg", "ds", "dds", "dsg")


class RowDerivatives:
    """Each row's log-likelihood and its derivatives, at any locations and log scales."""

    def __init__(self, family: LocationScale, y: IntervalOutcome, strata: IntArray) -> None:
        self._family, self._strata, ones = family, strata, np.ones(len(y))
        self._parts = Likelihood.of(family, np.empty((len(y), 0)), y, ones).parts

    @np.errstate(all="ignore")
    def at(self, location: FloatArray, bends: FloatArray) -> FloatArray:
        """A row for each of `DERIVATIVES`, and a column for each row of the data.

        They are the log-likelihood on the scale of the clock, its first and second derivatives by
        the location, the same by the log scale, and the mixed one.
        """
        family, found = self._family, np.zeros((len(DERIVATIVES), len(location)))
        law = family.split(bends)[2]
        for part in self._parts:
            bend = bends[0] if len(bends) == 1 else bends[self._strata[part.rows]]
            points = [family.standardise(location[part.rows], bend, p.clock) for p in part.points]
            value, first, second = part.term(law, [at.value for at in points])
            own = np.zeros((len(DERIVATIVES), len(part.rows)))
            own[0] = value
            for at, slope, bends_of in zip(points, first, second, strict=True):
                for k, by in ((1, at.by_l), (3, at.by_b), (4, at.by_bb), (5, at.by_lb)):
                    own[k] += slope * by
                for other, curvature in zip(points, bends_of, strict=True):
                    own[2] += curvature * at.by_l * other.by_l
                    own[4] += curvature * at.by_b * other.by_b
                    own[5] += curvature * at.by_l * other.by_b
            if part.slope is not None:
                own[0] -= bend
                own[3] -= 1
            found[:, part.rows] += part.sign * own
        return found


@np.errstate(all="ignore")
def best_location(
    family: LocationScale, y: IntervalOutcome, scale: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The linear predictor that suits each row best, and its log-likelihood there.

    A row that is censored on one side has no such finite value, and takes its limit.
    """
    law = replace(family, n_bends=0).split(np.empty(0))[2]
    lower, upper = (
        np.nan_to_num(family.clock(end), nan=-np.inf, posinf=np.inf, neginf=-np.inf)
        for end in (y.lower, y.upper)
    )
    width = (upper - lower) / scale
    # The density is the same at both ends of the best interval.
    start = np.log(width / np.expm1(width)) if family.law_name == "extreme" else -width / 2
    bounded = np.isfinite(width) & ~y.is_exact
    inside = np.log(np.exp(law.log_survival(start)) - np.exp(law.log_survival(start + width)))
    at_mode = law.log_density(np.zeros(1))[0] - np.log(scale)
    location = np.where(bounded, lower - scale * start, np.where(np.isinf(lower), upper, lower))
    return location, np.where(y.is_exact, at_mode, np.where(bounded, inside, 0.0))
