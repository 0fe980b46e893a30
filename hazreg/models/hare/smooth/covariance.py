"""The covariance from which intervals are made.

The inverse of the penalised information is the Bayesian covariance. It allows for the bias of
shrinkage, if the variances are right. A change with time that the data only hint at gets a variance
near 0, however, and intervals early and late in follow-up would then claim to know that hazards are
proportional. So the estimates are compared with those under a second prior, in which every effect
may well have a trend, and the difference is taken as a further bias. An interval thereby widens
where the data hint at a change, and only there. Corners that the fit may have rounded off are a
third source of error (see `rounding`).

The constants were chosen for the coverage of hazard ratios in simulated trials.
"""

from typing import NamedTuple

import numpy as np

from ....core.arrays import FloatArray
from .draft import Draft
from .rounding import rounding_errors

_TREND = 1
_LOOSE_TREND, _LOOSE_CURVE = 50.0, 25.0
"""The second prior's least variances, as multiples of a coefficient's own sampling variance."""
_BIAS_WEIGHT = 2.0
"""Of the squared difference. It exceeds 1 because intervals miss when the hint is too faint."""


class Covariances(NamedTuple):
    fitted: FloatArray
    """Under the fitted prior."""
    widened: FloatArray


def covariances(draft: Draft) -> Covariances:
    fit = draft.fit
    fitted = _sandwich(draft) if draft.robust else fit.covariance
    loosened = fit.penalty.diagonal() - _greatest_penalties(draft)
    changes = np.flatnonzero(loosened > 0)
    # Woodbury's identity, for a penalty that is lower by `loosened` on those columns.
    root = np.sqrt(loosened[changes])
    across = fit.covariance[changes] * root[:, None]
    inner = np.eye(len(root)) - across[:, changes] * root
    shift = np.linalg.solve(inner, root * fit.coefficients[changes]) @ across
    errors = np.vstack([np.sqrt(_BIAS_WEIGHT) * shift, *rounding_errors(draft)])
    return Covariances(fitted, fitted + errors.T @ errors)


def _sandwich(draft: Draft) -> FloatArray:
    """The penalty's part in it is the expected square of the bias."""
    fit, groups = draft.fit, draft.follow_up.n_groups
    dispersions = np.ones(len(fit.coefficients))
    for effect in draft.effects:
        dispersions[effect.columns] = effect.dispersion
    score_variance = draft.likelihood.score_variance(fit.coefficients) * groups / (groups - 1)
    return fit.covariance @ (score_variance + fit.penalty * dispersions) @ fit.covariance


def _greatest_penalties(draft: Draft) -> FloatArray:
    """Of the second prior. Where a trend is kept, it is the departures from it that are loose."""
    changes = [effect for effect in draft.effects if effect.kind == "change"]
    kept = {effect.covariates for effect in changes if effect.pool is None}
    greatest, events = np.full(len(draft.fit.coefficients), np.inf), draft.follow_up.n_events
    for effect in changes:
        scores = draft.covariates[effect.covariates[0]].scores
        for column, (shape, feature, _) in zip(effect.columns, effect.terms, strict=True):
            if feature in scores and (shape == _TREND or effect.covariates in kept):
                greatest[column] = events / (_LOOSE_TREND if shape == _TREND else _LOOSE_CURVE)
    return greatest
