"""By how much a fitted curve may have rounded off a corner.

Cosines cut a corner, and so does a hinge whose knot is a little off. The error has the same sign in
every sample, and the information matrix knows nothing of it. Its mean square is found here, and is
expressed by the functions that the fit already has.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from ....core.arrays import FloatArray, IntArray
from .covariates import FEW_VALUES
from .draft import Draft, Effect
from .model import Tabulated
from .sharp import SIMPLER

_BENT = 9.0
"""The fitted cosines' chi-squared from which their bend may be a corner.

They are shrunk, so a straight effect hardly ever reaches it, and its intervals stay as they are.
"""
_OUTER = 0.05
"""The share of the subjects at each end among whom no hinge is tried."""


class _Curve(NamedTuple):
    """The smooth part of a number's effect, on its grid."""

    grid: FloatArray
    masses: FloatArray
    columns: IntArray
    """Of the intercept, the straight effect, and last the cosines."""
    functions: FloatArray
    """[column, point]."""
    cosines: Effect

    def nearest(self, tables: FloatArray) -> FloatArray:
        """[table, column]: least squares on the functions."""
        root = np.sqrt(self.masses)
        return np.linalg.lstsq((self.functions * root).T, (tables * root).T)[0].T


def rounding_errors(draft: Draft) -> Iterator[FloatArray]:
    """Matrices E, [error, coefficient], each of which adds E'E to the covariance."""
    for k, each in enumerate(draft.covariates):
        source = draft.sources[k]
        # Between a few values there are no subjects, and so no corner to miss.
        if not each.curve or not isinstance(source, Tabulated) or len(source.grid) <= FEW_VALUES:
            continue
        assert each.masses is not None
        own = [effect for effect in draft.effects if effect.covariates == (k,)]
        cosines, *corners = (effect for effect in own if effect.kind == "curve")
        smooth = [*(effect for effect in own if effect.kind == "straight"), cosines]
        rows = [term[1] - each.straight[0] for effect in smooth for term in effect.terms]
        columns = np.concatenate([[0], *(effect.columns for effect in smooth)])
        functions = np.vstack([np.ones(len(source.grid)), source.table[rows]])
        curve = _Curve(source.grid, each.masses, columns, functions, cosines)
        if not corners:
            yield _missed_corner(draft, curve)
        _, *added = (s for s, j in zip(draft.sources, draft.source_owners, strict=True) if j == k)
        for corner, tabulated in zip(corners, added, strict=True):
            if not corner.is_step:
                yield _misplaced_corner(draft, curve, corner, tabulated.table)


def _misplaced_corner(draft: Draft, curve: _Curve, corner: Effect, table: FloatArray) -> FloatArray:
    """The error at the true corner, given to the part of the hinge that cosines cannot follow.

    The two fitted lines miss each other there by a gap, whose variance is that of an unshrunk step
    (Muggeo, 2003). Whichever its sign, the fit takes the line on the inside of the bend, which is
    half the gap from their mean. The grid cuts off more: on average a sixth of a cell's rise.
    """
    fit, (hinge, step), widths = draft.fit, corner.columns, np.diff(curve.grid)
    slopes = np.diff(table) / widths
    cell = int(np.argmax(slopes[1]))
    rise, jump = np.ptp(slopes, axis=1) * widths[cell]
    information = 1 / fit.covariance[step, step] - fit.penalty[step, step]
    gap = jump * np.sqrt(corner.dispersion / max(information, 1.0))
    cut = abs(fit.coefficients[hinge]) * rise / 6

    (smooth,) = curve.nearest(table[:1])
    cusp = table[0] - smooth @ curve.functions
    error = np.zeros((1, len(fit.coefficients)))
    error[0, curve.columns], error[0, hinge] = -smooth, 1.0
    # Where many subjects are tied at the knot, the cosines pass through it.
    height = max(np.abs(cusp[cell : cell + 2]).max(), np.sqrt(cusp**2 @ curve.masses), 1e-8)
    return error * np.hypot(gap / 2, cut) / height


def _missed_corner(draft: Draft, curve: _Curve) -> FloatArray:
    """The differences from a line with one hinge, at each place by its posterior probability."""
    fit, own, dispersion = draft.fit, curve.cosines.columns, curve.cosines.dispersion
    # With all else integrated out, the cosines' log-likelihood is b'score - b'(information)b / 2.
    block = np.ix_(own, own)
    precision, penalty = np.linalg.inv(fit.covariance[block]), fit.penalty[block]
    score, information = precision @ fit.coefficients[own], precision - penalty
    fitted = score @ fit.coefficients[own] / dispersion
    if fitted < _BENT:
        return np.zeros((0, len(fit.coefficients)))
    fitted -= np.linalg.slogdet(precision)[1] - np.linalg.slogdet(penalty)[1]

    up_to = np.cumsum(curve.masses)
    knots = np.flatnonzero(
        (np.minimum(up_to - curve.masses, 1 - up_to) > _OUTER) & (curve.masses > 0)
    )
    hinges = np.maximum(curve.grid - curve.grid[knots, None], 0.0) / np.ptp(curve.grid)
    nearest = curve.nearest(hinges)
    shapes = nearest[:, -len(own) :]
    informations = np.maximum(np.sum(shapes @ information * shapes, axis=1), 1e-8)
    slopes = shapes @ score / informations
    chi2 = slopes**2 * informations / dispersion
    price = np.log(draft.follow_up.n_events) - SIMPLER  # As where corners are admitted.
    priors = np.log(curve.masses[knots])
    chances = special.softmax(np.append(priors + (chi2 - price) / 2, fitted / 2))[:-1]

    # The other coefficients follow by their regression on those of the cosines.
    errors = (shapes * slopes[:, None] - fit.coefficients[own]) @ precision @ fit.covariance[own]
    # The cosines overshoot a hinge at its knot. That is taken off by their narrowest bump there.
    bumps = curve.nearest(np.eye(len(curve.grid))[knots])
    overshoots, heights = np.sum(np.array([nearest, bumps]) * curve.functions.T[knots], axis=2)
    errors[:, curve.columns] -= bumps * (slopes * overshoots / heights)[:, None]
    return np.sqrt(chances)[:, None] * errors
