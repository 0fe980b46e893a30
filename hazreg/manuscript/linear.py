"""The hazard ratios of a table's blocks under a model that is linear in its design's columns."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import orth

from ..core.arrays import BoolArray, FloatArray
from ..core.errors import HazregError
from ..effects.profiles import Profiles
from ..formula.terms import expand
from ..inference import CoefficientResults, HasProfileLikelihood
from ..inference.rubin import combine, joint_test
from ..results import Results
from .blocks import Block

_PROBES = 25


class Contrasts(NamedTuple):
    """Design rows and offsets less those of the reference, by level and setting of the others."""

    x: FloatArray
    offset: FloatArray


def contrasts(
    fit: CoefficientResults, block: Block, settings: Sequence[Mapping[str, Any]]
) -> Contrasts:
    shape = len(block.levels), len(settings)
    columns = {name: [each[name] for each in settings] * shape[0] for name in settings[0]}
    columns |= {name: own.array.repeat(shape[1]) for name, own in block.settings.items()}
    rows = Profiles.of(fit, pd.DataFrame(columns)).rows
    offset = np.zeros(shape) if rows.offset is None else rows.offset.reshape(shape)
    parts = rows.x.reshape(*shape, -1), offset
    scale = 1.0 if block.slope is None else block.slope
    return Contrasts(*((part - part[block.reference]) * scale for part in parts))


def wald_ratios(
    fit: Results | None, block: Block, held: Mapping[str, Any], alpha: float
) -> pd.DataFrame:
    """A row for each level: NaN if it has no estimate, or if there is no `fit`."""
    fits = () if fit is None else fit.imputed_fits
    logs, variances = np.full((2, len(fits) or 1, len(block.levels)), np.nan)
    for one, log, variance in zip(fits, logs, variances, strict=False):
        x, offset = (part[:, 0] for part in contrasts(one, block, [held]))
        known = determined(one, x)
        effect, covariance = effects_of(one, x[known])
        log[known], variance[known] = effect + offset[known], covariance.diagonal()
    found = combine(logs, variances, np.inf if fit is None else fit.complete_df)
    log, margin = found.estimate, found.margin(alpha)
    with np.errstate(all="ignore"):
        columns = (*np.exp([log, log - margin, log + margin]), found.pvalues)
        if isinstance(fit, HasProfileLikelihood):
            lower, upper, p = fit.profile(x * known[:, None], alpha).to_numpy().T
            columns = (columns[0], np.exp(lower + offset), np.exp(upper + offset), p)
    return pd.DataFrame(dict(zip(("estimate", "lower", "upper", "p"), columns, strict=True)))


def interaction_p(
    fit: Results, block: Block, held: Mapping[str, Any], modifiers: Sequence[str]
) -> float:
    """Wald's test that the block's hazard ratios are the same at all values of the `modifiers`."""
    if not modifiers:
        return np.nan
    seen = fit.model_frame().table[list(modifiers)].drop_duplicates()
    # A few settings span all the differences: some that cover each modifier's values, and a sample.
    pools = [seen, *(seen.drop_duplicates(name).sort_values(name) for name in modifiers)]
    count = _PROBES + 2 * len(fit.design.columns)
    probes = pd.concat(pool[:: max(1, len(pool) // count)] for pool in pools).drop_duplicates()
    settings, fits = [{**held, **probe} for probe in probes.to_dict("records")], fit.imputed_fits
    each = [contrasts(one, block, settings).x for one in fits]
    pairs = zip(fits, each, strict=True)
    known = np.all([[determined(one, level) for level in x] for one, x in pairs], axis=0)
    differences, scales = zip(*(_differences(x, known) for x in each), strict=True)
    if not differences[0].any():
        return np.nan
    # The same combinations of the same comparisons, in every imputation's own columns.
    combinations = orth(differences[0][:, differences[0].any(axis=0)], rcond=1e-9).T
    parts = zip(fits, differences, scales, strict=True)
    found = [effects_of(one, combinations @ own * scale) for one, own, scale in parts]
    effects, covariances = zip(*found, strict=True)
    return joint_test(effects, covariances, fit.complete_df).pvalue


def _differences(x: FloatArray, known: BoolArray) -> tuple[FloatArray, FloatArray]:
    """Between the `known` settings of each level, in units of the columns' sizes; and those."""
    usable = (level[own] for level, own in zip(x, known, strict=True))
    scale = np.abs(x).max(axis=(0, 1)) + ~x.any(axis=(0, 1))
    differences = np.concatenate([level - level[:1] for level in usable]) / scale
    return np.where(np.abs(differences) < 1e-10, 0.0, differences), scale


def unadjusted_fit(fit: Results, variables: set[str]) -> Results | None:
    """The model of these `variables` alone, for the same rows, strata, offset and clusters."""
    design, specials = fit.design, expand(fit.formula).specials
    allowed = variables | {call.text for call in specials["strata"]}
    terms = [term for term, own in design.term_variables.items() if allowed.issuperset(own)]
    if not any(variables.intersection(design.term_variables[term]) for term in terms):
        return None
    for label in set(terms).intersection(design.labels_of("ridge")):
        if len(design.variables[label].inputs) > 1:
            raise HazregError(
                f"The covariates of {label} are shrunk together, so none has an unadjusted hazard "
                "ratio. Take those from the model without ridge()."
            )
    terms += [call.text for calls in specials.values() for call in calls]
    return fit.refit(formula=f"{design.response} ~ {' + '.join(terms)}")


def determined(fit: CoefficientResults, x: FloatArray) -> BoolArray:
    return fit.estimable(x) & x.any(axis=1) & ~x[:, fit.unbounded].any(axis=1)


def effects_of(fit: CoefficientResults, x: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Those of rows that the data determine, and their covariance."""
    involved = x.any(axis=0) & ~np.isnan(fit.coefficients)
    usable, covariance = x[:, involved], fit.covariance[np.ix_(involved, involved)]
    return usable @ fit.coefficients[involved], usable @ covariance @ usable.T
