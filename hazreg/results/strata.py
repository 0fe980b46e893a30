"""The least size of the strata whose survival curves may be averaged."""

import numpy as np

from ..core.arrays import FloatArray, IntArray
from ..core.errors import HazregError
from ..curves import SurvivalCurves
from .dependence import opening_rows
from .fitted import Results

_LARGE_STRATUM = 100
"""The bias of survival is then 0.003, which matters little however small the standard error."""


def require_large_strata(
    fit: Results, curves: SurvivalCurves, strata: IntArray, weights: FloatArray
) -> None:
    """Refuse to average baselines whose common bias would rival the standard error.

    `curves` and `strata` are those of a population with these `weights`, once for each mean.
    A curve from m subjects is too high by about 0.3 / m, which no number of strata averages
    away. With d events behind the mean, that is about sqrt(d) / 2m standard errors.
    """
    if curves.distributions.jump_times is None:
        return
    subjects, count = fit.unit_counts.n_subjects or fit.nobs, len(fit.design.strata_levels)
    for own in strata.reshape(-1, len(weights)):
        shares = np.bincount(own, weights / weights.sum(), count)
        used = np.flatnonzero(shares)
        if fit.training is None:  # A saved model: take the population to be like its subjects.
            sizes = shares * subjects * len(used) / count
        else:
            first = opening_rows(fit.training)
            repeats = fit.training.units.repeats[first]
            sizes = np.bincount(fit.training.stratum_codes[first], repeats, count).clip(1)
        per_subject = shares[used] / sizes[used]
        size, behind = 1 / per_subject.sum(), 1 / (shares[used] @ per_subject)
        needed = min(float(np.sqrt(behind * fit.n_events / subjects)), _LARGE_STRATUM)
        if round(size, 6) < round(needed, 6):
            raise HazregError(
                f"The {len(used):,} strata hold {size:.3g} subjects on average, and an average "
                f"over them needs {np.ceil(needed):.0f}: curves from so few overstate survival "
                "and understate differences. In place of strata(), fit cluster() for matched "
                "sets, with the matching variables as covariates, or frailty() or factor() for "
                "centres. Or merge the smallest strata."
            )
