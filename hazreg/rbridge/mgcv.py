"""Smooth HARE against mgcv, which refits our basis at our penalties as a Poisson regression."""

import numpy as np

from ..core.arrays import FloatArray, IntArray
from ..core.errors import HazregError
from ..data.ties import interval_loglik
from ..models.hare import SmoothHareResults
from ..models.hare.observed import observations
from ..models.hare.smooth.follow_up import FollowUp
from .report import CrossCheck, compare_values
from .session import run_r, versions

TOLERANCE = 1e-4
_MAX_CELLS = 50_000_000
# Lobatto's rule has a node at the end of each piece, which is where an event is counted.
_NODES = (1 + np.array([-1, -np.sqrt(3 / 7), 0, np.sqrt(3 / 7), 1])) / 2
_WEIGHTS = np.array([9, 49, 64, 49, 9]) / 180

_GAM = """
function(x, y, exposure, penalty, start) {
  fit <- gam(y ~ x - 1 + offset(log(exposure)), family = quasipoisson(), scale = 1, start = start,
             paraPen = list(x = list(penalty, sp = 1)), control = list(epsilon = 1e-12))
  list(coefficients = unname(coef(fit)), edf = unname(fit$edf))
}
"""


def check_smooth(fit: SmoothHareResults) -> CrossCheck:
    """Quadrature turns the integral of the hazard into a sum, which is a Poisson likelihood."""
    own, basis = FollowUp.of(observations(fit.rows(), exact_times=False)), fit.splines
    row, times, exposure = _quadrature(basis.breaks, own.entry, own.upper, own.lower)
    if len(row) * len(basis) > _MAX_CELLS:
        raise HazregError(
            f"mgcv would need a table of {len(row):,} by {len(basis):,}, and the limit is "
            f"{_MAX_CELLS:,} cells. Cross-check a fit to a subset of the rows."
        )
    x = basis.values(basis.products(basis.features(own.x))[:, row], times).T
    vague = own.event & (own.lower < own.upper)
    # The nodes of a piece are consecutive, and its middle one tells where it lies.
    within = (times[2::5] > own.lower[row[2::5]]).repeat(5)
    last = np.flatnonzero(np.diff(row, append=-1))
    counts = np.zeros(len(row))
    counts[last] = (own.event & ~vague)[row[last]]
    expected = exposure * np.exp(x @ fit.coefficients)
    slopes = interval_loglik(np.bincount(row, expected * within, len(own)))[1]
    counts[within] = (expected * (1 + slopes[row]))[within]

    weights, scales = own.weights[row], np.maximum(np.abs(x).max(axis=0), 1e-100)
    fitted = fit.reported
    theirs = run_r(
        _GAM,
        ["mgcv"],
        x=(x / scales)[:, fitted],
        y=counts * weights,
        exposure=exposure * weights,
        penalty=(fit.penalty / scales / scales[:, None])[np.ix_(fitted, fitted)],
        start=(np.append(fit.coefficients[0], 0.5 * fit.coefficients[1:]) * scales)[fitted],
    )
    coefficients, edf = np.zeros((2, len(basis)))
    coefficients[fitted], edf[fitted] = theirs["coefficients"] / scales[fitted], theirs["edf"]
    linear = x @ coefficients
    expected = exposure * np.exp(linear)
    loglik = weights[~within] @ (counts * linear - expected)[~within]
    loglik += own.weights[vague] @ interval_loglik(np.bincount(row, expected * within))[0][vague]

    section, errors = "mgcv's fit of our basis, at our penalties", fit.bse.to_numpy()
    lines = [
        compare_values(section, "log-likelihood", fit.llf, loglik / fit.weight_scale, 1e-6, 1.0),
        compare_values(
            section,
            "coefficient / error",
            fit.tvalues,
            coefficients[fitted] / errors,
            TOLERANCE,
            1.0,
        ),
        compare_values(section, "hazard", np.exp(x @ fit.coefficients), np.exp(linear), TOLERANCE),
    ]
    notes = ["The penalties are ours: mgcv has no priors that pool the variances of effects."]
    if vague.any():
        notes.append(
            "Events that lie in an interval were spread over it by their expected counts, so mgcv "
            "took one step of the EM algorithm, which leaves only a maximum where it is."
        )
    else:
        lines.append(compare_values(section, "effective df", fit.edf, edf, 1e-2, 1.0))
    return CrossCheck(fit.formula, versions("mgcv"), tuple(lines), tuple(notes))


def _quadrature(
    breaks: FloatArray, starts: FloatArray, stops: FloatArray, cuts: FloatArray
) -> tuple[IntArray, FloatArray, FloatArray]:
    """The row, time and weight of each node, on pieces that also end at the row's own cut."""
    edges = np.column_stack([np.broadcast_to(breaks, (len(cuts), len(breaks))), cuts])
    edges = np.sort(edges.clip(starts[:, None], stops[:, None]), axis=1)
    row, piece = np.nonzero(np.diff(edges))
    left, width = edges[row, piece, None], np.diff(edges)[row, piece, None]
    return row.repeat(len(_NODES)), (left + width * _NODES).ravel(), (width * _WEIGHTS).ravel()
