"""The covariance from which intervals are made.

The inverse of the penalised information is the Bayesian covariance. It allows for the bias of
shrinkage, if the variances are right. A change with time that the data only hint at gets a variance
near 0, however, and intervals early and late in follow-up would then claim to know that hazards are
proportional. So the covariance is widened towards the mean squared error that our estimates have
under a second prior, in which every effect may well change.
"""

from typing import NamedTuple

import numpy as np

from ....core.arrays import FloatArray
from .draft import Draft

_LOOSE = 50.0
"""In the second prior, a trend in time has at least this many times its own sampling variance."""
_LOOSE_SHARE = 0.3
"""How much of that prior's added variance counts. The square of its shift counts in full."""


class Covariances(NamedTuple):
    fitted: FloatArray
    """Under the fitted prior."""
    widened: FloatArray


def covariances(draft: Draft) -> Covariances:
    fit, follow_up = draft.fit, draft.follow_up
    dispersions = np.ones(len(fit.coefficients))
    for effect in draft.effects:
        dispersions[effect.columns] = effect.dispersion
    score_variance = None
    if draft.robust:
        groups = follow_up.n_groups
        score_variance = draft.likelihood.score_variance(fit.coefficients) * groups / (groups - 1)

    def under(penalty: FloatArray, inverse: FloatArray) -> FloatArray:
        """With a sandwich, the second term is the expected square of the bias."""
        if score_variance is None:
            return inverse
        return inverse @ (score_variance + penalty * dispersions) @ inverse

    fitted, scores = (
        under(fit.penalty, fit.covariance),
        {f for c in draft.covariates for f in c.scores},
    )
    changes = np.flatnonzero([shape > 0 and f in scores for shape, f, _ in draft.coefficients])
    loosened = np.maximum(fit.penalty[changes, changes] - follow_up.n_events / _LOOSE, 0.0)
    changes, root = changes[loosened > 0], np.sqrt(loosened[loosened > 0])
    if not len(changes):
        return Covariances(fitted, fitted)
    # Woodbury's identity, for a penalty that is lower by `loosened` on those columns.
    across = fit.covariance[changes] * root[:, None]
    gains = np.linalg.solve(np.eye(len(root)) - across[:, changes] * root, across)
    shift, penalty = (root * fit.coefficients[changes]) @ gains, fit.penalty.copy()
    penalty[changes, changes] -= root**2
    loose = under(penalty, fit.covariance + across.T @ gains)
    return Covariances(fitted, fitted + _LOOSE_SHARE * (loose - fitted) + np.outer(shift, shift))
