"""DeepHit against R: the curves that follow from the network's probabilities."""

from typing import Any

import numpy as np

from ...results import StateResults
from ..report import CrossCheck, compare_values
from ..sending import evenly_spaced
from ..session import run_r, versions

_SUBJECTS = 20

_SOURCE = """
function(edges, probabilities, times) {
  each <- function(f) t(apply(probabilities, 1, function(p) f(approxfun(edges, cumsum(c(0, p))))))
  area <- function(incidence, horizon) {
    corners <- c(edges[edges < horizon], horizon)
    sum(mapply(function(a, b) integrate(incidence, a, b)$value, head(corners, -1), corners[-1]))
  }
  list(
    incidence = each(function(incidence) incidence(times)),
    lost = each(function(incidence) sapply(times, area, incidence = incidence))
  )
}
"""


def check(fit: Any) -> CrossCheck:
    """Give R some training rows' probability of each cause in each bin, and compare the curves."""
    rows = fit.rows()
    subjects = np.flatnonzero(rows.complete)[evenly_spaced(len(rows), _SUBJECTS)]
    probabilities, curves = fit.bin_probabilities().iloc[subjects], fit.predict()[subjects]
    times, comparisons = np.linspace(fit.edges[0], fit.edges[-1], 12)[1:], []
    for cause in probabilities.columns.unique("cause"):
        own = probabilities[cause].to_numpy()
        r = run_r(_SOURCE, [], edges=fit.edges, probabilities=own, times=times)
        if isinstance(fit, StateResults):
            incidence, lost = curves.incidence(cause, times), curves.time_in_state(cause, times)
        else:
            incidence = 1 - curves.survival(times)
            lost = np.column_stack([time - curves.rmst(time) for time in times])
        comparisons += [
            compare_values(cause, "cumulative incidence", incidence, r["incidence"], 1e-8, 1e-6),
            compare_values(cause, "mean time lost", lost, r["lost"], 1e-5, times[-1]),
        ]
    note = (
        "R has no DeepHit, so the training is not repeated. R is given the network's probability "
        "of each bin, and interpolates and integrates the curves."
    )
    return CrossCheck(fit.formula, versions("stats"), tuple(comparisons), (note,))
