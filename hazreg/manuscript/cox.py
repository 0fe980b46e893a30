"""The hazard ratios of a table's blocks under a Cox model: Wald contrasts of its columns."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..core.arrays import FloatArray
from ..effects.profiles import Profiles
from ..formula.terms import expand
from ..models.cox import coxph
from ..models.cox.results import CoxResults
from ..numerics.significance import normal_pvalues, normal_quantile
from .blocks import Block


class Contrasts(NamedTuple):
    """Each level's design row and offset, less those of the reference."""

    x: FloatArray
    offset: FloatArray


def contrasts(fit: CoxResults, block: Block, held: dict[str, Any]) -> Contrasts:
    others = {name: value for name, value in held.items() if name not in block.settings}
    table = pd.DataFrame(others, index=range(len(block.settings)))
    rows = Profiles.of(fit, table.join(block.settings.reset_index(drop=True))).rows
    parts = rows.x, np.zeros(len(rows)) if rows.offset is None else rows.offset
    scale = 1.0 if block.slope is None else block.slope
    return Contrasts(*((part - part[block.reference]) * scale for part in parts))


def wald_ratios(fit: CoxResults, contrast: Contrasts, alpha: float) -> pd.DataFrame:
    """A row for each contrast: NaN if it has no finite estimate."""
    x, infinite = contrast.x, np.isin(fit.names, fit.infinite)
    involved = x.any(axis=0) & ~infinite & ~np.isnan(fit.coefficients)
    usable = x[:, involved]
    log = usable @ fit.coefficients[involved] + contrast.offset
    log[x[:, infinite].any(axis=1) | ~fit.estimable(x) | ~x.any(axis=1)] = np.nan
    se = np.sqrt(((usable @ fit.covariance[np.ix_(involved, involved)]) * usable).sum(axis=1))
    margin = normal_quantile(alpha) * se
    with np.errstate(all="ignore"):
        ratios = np.exp([log, log - margin, log + margin])
        p = normal_pvalues(log / se)
    return pd.DataFrame(dict(zip(("estimate", "lower", "upper", "p"), (*ratios, p), strict=True)))


def unadjusted_ratios(
    fit: CoxResults, block: Block, contrast: Contrasts, alpha: float
) -> pd.DataFrame:
    """From a fit of the block's own columns alone, to the same rows and in the same strata."""
    design, rows = fit.design, fit.rows()
    allowed = {*block.variables, *(call.text for call in expand(fit.formula).specials["strata"])}
    own = [
        column
        for term, columns in design.terms.items()
        if set(design.term_variables[term]) <= allowed
        for column in columns
    ]
    if not own:
        return wald_ratios(fit, contrast._replace(x=np.zeros_like(contrast.x)), alpha)
    data: dict[str, Any] = {f"x{column}": rows.x[:, column] for column in own}
    terms = list(data)
    for special, values in (("strata", rows.strata), ("offset", rows.offset)):
        if values is not None:
            data[f"{special}_"] = values
            terms.append(f"{special}({special}_)")
    data |= {"time": rows.y.time, "event": rows.y.event}
    if rows.y.entry is not None:
        data["entry"] = rows.y.entry
    alone = coxph(
        f"Surv({'entry, ' * ('entry' in data)}time, event) ~ {' + '.join(terms)}",
        data,
        weights=rows.weights,
        cluster=rows.labels.get("cluster"),
        ties=fit.options["ties"],
        robust=fit.robust,
    )
    return wald_ratios(alone, contrast._replace(x=contrast.x[:, own]), alpha)


def modifiers(fit: CoxResults, block: Block) -> list[str]:
    """The other data columns on which the block's hazard ratios depend."""
    design = fit.design
    partners = [
        name
        for variables in design.term_variables.values()
        if not set(variables).isdisjoint(block.variables)
        for variable in variables
        for name in design.variables[variable].inputs
    ]
    return [name for name in dict.fromkeys(partners) if name not in block.settings]
