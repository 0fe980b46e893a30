"""The hazard ratios of a table's blocks under a model that is linear in its design's columns."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import orth
from scipy.special import chdtrc

from ..core.arrays import BoolArray, FloatArray
from ..effects.profiles import Profiles
from ..formula.terms import expand
from ..inference import CoefficientResults
from ..numerics.significance import normal_pvalues, normal_quantile, wald_statistic
from .blocks import Block

_PROBES = 25


class Contrasts(NamedTuple):
    """Design rows and offsets less those of the reference, by level and setting of the others."""

    x: FloatArray
    offset: FloatArray


def contrasts(
    fit: CoefficientResults, block: Block, settings: Sequence[Mapping[str, Any]]
) -> Contrasts:
    others = pd.DataFrame(settings).drop(columns=block.settings.columns)
    rows = Profiles.of(fit, block.settings.merge(others, how="cross")).rows
    shape = len(block.levels), len(settings)
    offset = np.zeros(shape) if rows.offset is None else rows.offset.reshape(shape)
    parts = rows.x.reshape(*shape, -1), offset
    scale = 1.0 if block.slope is None else block.slope
    return Contrasts(*((part - part[block.reference]) * scale for part in parts))


def wald_ratios(
    fit: CoefficientResults | None, block: Block, held: Mapping[str, Any], alpha: float
) -> pd.DataFrame:
    """A row for each level: NaN if it has no estimate, or if there is no `fit`."""
    log, se = np.full((2, len(block.levels)), np.nan)
    if fit is not None:
        x, offset = (part[:, 0] for part in contrasts(fit, block, [held]))
        known = _determined(fit, x)
        effect, covariance = _effects(fit, x[known])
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
    seen = fit.model_frame().table[list(modifiers)].drop_duplicates()
    # A few settings span all the differences: some that cover each modifier's values, and a sample.
    pools = [seen, *(seen.drop_duplicates(name).sort_values(name) for name in modifiers)]
    count = _PROBES + 2 * len(fit.names)
    probes = pd.concat(pool[:: max(1, len(pool) // count)] for pool in pools).drop_duplicates()
    x = contrasts(fit, block, [{**held, **probe} for probe in probes.to_dict("records")]).x
    determined = (level[_determined(fit, level)] for level in x)
    scale = np.abs(x).max(axis=(0, 1)) + ~x.any(axis=(0, 1))
    differences = np.concatenate([level - level[:1] for level in determined]) / scale
    differences[np.abs(differences) < 1e-10] = 0.0
    if not (varying := differences.any(axis=0)).any():
        return np.nan
    span = orth(differences[:, varying].T, rcond=1e-9).T
    basis = np.zeros((len(span), len(scale)))
    basis[:, varying] = span * scale[varying]
    statistic, df = wald_statistic(*_effects(fit, basis))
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


def _determined(fit: CoefficientResults, x: FloatArray) -> BoolArray:
    return fit.estimable(x) & x.any(axis=1) & ~x[:, fit.unbounded].any(axis=1)


def _effects(fit: CoefficientResults, x: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Those of rows that the data determine, and their covariance."""
    involved = x.any(axis=0) & ~np.isnan(fit.coefficients)
    usable, covariance = x[:, involved], fit.covariance[np.ix_(involved, involved)]
    return usable @ fit.coefficients[involved], usable @ covariance @ usable.T
