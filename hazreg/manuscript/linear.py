"""The hazard ratios of a table's blocks under a model that is linear in its design's columns."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from ..core.arrays import FloatArray
from ..effects.profiles import Profiles
from ..formula.terms import expand
from ..inference import CoefficientResults
from ..numerics.significance import normal_pvalues, normal_quantile, wald_statistic
from .blocks import Block

_PROBES = 25


class Contrasts(NamedTuple):
    """Each level's design row and offset, less those of the reference."""

    x: FloatArray
    offset: FloatArray


def contrasts(fit: CoefficientResults, block: Block, held: Mapping[str, Any]) -> Contrasts:
    others = {name: value for name, value in held.items() if name not in block.settings}
    table = pd.DataFrame(others, index=range(len(block.settings)))
    rows = Profiles.of(fit, table.join(block.settings.reset_index(drop=True))).rows
    parts = rows.x, np.zeros(len(rows)) if rows.offset is None else rows.offset
    scale = 1.0 if block.slope is None else block.slope
    return Contrasts(*((part - part[block.reference]) * scale for part in parts))


def wald_ratios(
    fit: CoefficientResults | None, block: Block, held: Mapping[str, Any], alpha: float
) -> pd.DataFrame:
    """A row for each level: NaN if it has no estimate, or if there is no `fit`."""
    log, se = np.full((2, len(block.levels)), np.nan)
    if fit is not None:
        x, offset = contrasts(fit, block, held)
        known, effect, covariance = _effects(fit, x)
        log[known], se[known] = effect + offset[known], np.sqrt(covariance.diagonal())
    margin = normal_quantile(alpha) * se
    with np.errstate(all="ignore"):
        ratios = np.exp([log, log - margin, log + margin])
        p = normal_pvalues(log / se)
    return pd.DataFrame(dict(zip(("estimate", "lower", "upper", "p"), (*ratios, p), strict=True)))


def interaction_p(
    fit: CoefficientResults, block: Block, held: Mapping[str, Any], modifiers: Sequence[str]
) -> float:
    """Wald's test that the block's hazard ratios are the same at all values of the `modifiers`."""
    if not modifiers:
        return np.nan
    seen = fit.model_frame().table[list(modifiers)].drop_duplicates().sort_values(list(modifiers))
    # These differences span those between any values, once there are enough of them.
    count = min(len(seen), _PROBES + 2 * len(fit.names))
    probes = seen.take(np.linspace(0, len(seen) - 1, count).astype(int)).to_dict("records")
    x = np.stack([contrasts(fit, block, {**held, **probe}).x for probe in probes], axis=1)
    known = _effects(fit, x.reshape(-1, x.shape[2]))[0].reshape(x.shape[:2])
    differences = [(own := level[ok]) - own[:1] for level, ok in zip(x, known, strict=True)]
    stacked = np.concatenate(differences)
    stacked[np.abs(stacked) <= 1e-10 * np.abs(x).max(axis=(0, 1))] = 0.0
    _, effect, covariance = _effects(fit, stacked)
    if not len(effect):
        return np.nan
    statistic, df = wald_statistic(effect, covariance)
    return float(chdtrc(df, statistic))


def unadjusted_fit(fit: CoefficientResults, variables: set[str]) -> CoefficientResults | None:
    """The model of these `variables` alone, for the same rows, strata, offset and clusters."""
    design, specials = fit.design, expand(fit.formula).specials
    allowed = variables | {call.text for call in specials["strata"]}
    terms = [term for term, own in design.term_variables.items() if allowed.issuperset(own)]
    if not any(variables.intersection(design.term_variables[term]) for term in terms):
        return None
    terms += [call.text for calls in specials.values() for call in calls]
    frame = fit.model_frame().revised(f"{design.response} ~ {' + '.join(terms)}")
    return fit.specification.fit(frame)


def _effects(fit: CoefficientResults, x: FloatArray) -> tuple[Any, FloatArray, FloatArray]:
    """Which rows of `x` the data determine, with their effects and the covariance of those."""
    known = fit.estimable(x) & x.any(axis=1) & ~x[:, fit.unbounded].any(axis=1)
    involved = x[known].any(axis=0) & ~np.isnan(fit.coefficients)
    usable = x[np.ix_(known, involved)]
    covariance = usable @ fit.covariance[np.ix_(involved, involved)] @ usable.T
    return known, usable @ fit.coefficients[involved], covariance
