"""Where the search for a family's parameters starts."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from ...core.arrays import FloatArray
from ...data.outcomes import IntervalOutcome
from .families import Family, LocationScale, RoystonParmar

_FAR_OUTLIER = 7.0


def starting_values(
    family: Family,
    columns: FloatArray,
    clock: FloatArray,
    y: IntervalOutcome,
    weights: FloatArray,
    offset: FloatArray | None,
) -> Iterator[FloatArray]:
    """Parameters under which every row's z is moderate, by least squares on orthonormal columns."""
    shares, shift = weights / weights.sum(), 0.0 if offset is None else offset
    share_of_events = max(float(shares @ np.isfinite(y.upper)), 1e-6)
    law = family.split(np.zeros(family.n_bends + family.n_shapes))[2]
    typical_z = float(law.quantile(np.array(share_of_events / 2)))
    linear: Any
    bends: list[Any]
    if isinstance(family, LocationScale):
        target = family.sign * clock - shift
        fitted = columns @ ((shares * target) @ columns)
        residuals = target - fitted
        scale = max(np.sqrt(shares @ residuals**2), np.abs(residuals).max() / 6)
        if scale <= 1e-13 * np.abs(target).max():  # The fit is exact, and leaves only rounding.
            scale = np.ptp(target) or 1.0
        scale = scale if family.n_bends else np.exp(family.fixed_bend)
        if family.law_name in ("extreme", "loggamma"):  # The best intercept for this scale.
            lateness = family.sign * residuals / scale
            typical_z = np.log(share_of_events) - lateness.max()
            typical_z -= np.log(shares @ np.exp(lateness - lateness.max()))
        linear = fitted - family.sign * scale * typical_z
        bends = [np.log(scale)] * family.n_bends
    elif isinstance(family, RoystonParmar):
        centred = clock - shares @ clock
        scale = max(np.sqrt(shares @ centred**2), np.abs(centred).max() / 6) or 1.0
        linear, bends = centred / scale + typical_z - np.mean(shift), []
    else:
        # A far outlier would rule a fit that starts from a constant hazard.
        bend = -float(clock.max() - shares @ clock > _FAR_OUTLIER)
        rate = bend * np.exp(-shares @ clock)
        exposure = special.logsumexp(
            family.standardise(0 * clock + shift, rate, clock).value, b=shares
        )
        linear, bends = np.log(share_of_events) - exposure, [bend]
    coefficients = (shares * linear) @ columns
    # The generalised gamma's likelihood may have a maximum on each side of the log-normal.
    shapes = {"prentice": [[0.8], [-0.5]], "loggamma": [[0.0]]}.get(family.law_name, [[]])
    return (np.r_[coefficients, bends, shape] for shape in shapes)
