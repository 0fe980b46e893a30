"""`hazard_ratio_table`: every covariate's hazard ratios, with reference rows and counts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core import options
from ..core.arrays import FloatArray
from ..core.errors import HazregError, listing, suggestion
from ..effects.causes import HazardModel
from ..effects.subjects import declared, require_stated_modifiers
from ..effects.typical import held_values, modifiers
from ..report.numbers import NOT_ESTIMABLE, uninformative_ratio
from ..results import Results
from . import counts, linear
from .blocks import Block, Subgroup, check_length, find_blocks, subgroups
from .names import as_mapping, check_names, level_name, level_names
from .notes import linear_notes
from .over_time import compared_over_time
from .table import NOT_IN_MODEL, REFERENCE, HazardRatioTable


def hazard_ratio_table(
    fit: Results,
    *,
    cause: Any = None,
    labels: Mapping[str, str] | None = None,
    levels: Mapping[str, Mapping[Any, str]] | None = None,
    per: Mapping[str, float] | None = None,
    values: Mapping[str, Any] | None = None,
    at: Any = None,
    unadjusted: bool = False,
    times: ArrayLike | None = None,
    alpha: float = 0.05,
    digits: int = 2,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
    interval: str | None = None,
    resamples: int | None = None,
    seed: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> HazardRatioTable:
    """The table of hazard ratios for a paper, as a DataFrame, Markdown, HTML, LaTeX or a plot.

    For `coxph` the intervals are Wald's, and a variable that interacts with a factor is listed at
    each of its levels. For `hare`, whose coefficients are not hazard ratios, each line compares
    two values of a covariate at stated times, as `effect_curve` does.

    Args:
        fit: A model with hazards, and with its training rows.
        cause: With competing risks or several states, the cause or transition of the table.
        labels: What to call variables, such as ``{"age": "Age, years"}``.
        levels: What to call levels, such as ``{"hormon": {0: "No", 1: "Yes"}}``.
        per: For a straight-line term of `coxph`, the step, such as ``{"age": 10}``.
        values: The values of a data column to compare, the reference first, such as
            ``{"age": [50, 40, 70]}``. By default every level, or for a curve the 10th and 90th
            percentiles against the median.
        at: Values of the covariates on which others' effects depend, as for `hazard_ratio`.
        unadjusted: For `coxph`, add each covariate's hazard ratios from a model of it alone.
        times: When hazards are compared, if they need not be proportional. By default the
            quartiles of the event times.
        alpha: The intervals have level 1 - `alpha`.
        digits: The decimals shown. A ratio that would lose its meaning gets more.
        weights, weight_type, id, cluster: As for `hazard_ratio`.
        interval, resamples, seed, n_jobs, progress: As for `hazard_ratio`; not for `coxph`.

    Returns:
        A `HazardRatioTable`, whose `estimates` hold the numbers unrounded.

    Examples:
        >>> import hazreg
        >>> fit = hazreg.coxph("Surv(time, event) ~ hormon", hazreg.datasets.load("gbsg"))
        >>> hazreg.hazard_ratio_table(fit).to_frame().loc[("hormon", "1")].tolist()
        ['246', '94', '0.69 (0.54 to 0.89)', '0.004']

    References:
        Westreich and Greenland (2013), The Table 2 fallacy. American Journal of Epidemiology 177.
    """
    units = {"weights": weights, "weight_type": weight_type, "id": id, "cluster": cluster}
    model = HazardModel.of(declared(fit, "hazard_ratio_table", interval, **units), cause)
    fit = model.fit
    if fit.training is None:
        raise HazregError(
            "The table counts the training rows, and a saved model holds none. "
            "Use hazard_ratio_table(fit.refit(data))."
        )
    options.alpha(alpha)
    digits = options.whole_number("digits", digits, 1, 10)
    named = {"labels": labels, "levels": levels, "per": per, "values": values}
    labels, levels, per, values = (as_mapping(*item) for item in named.items())
    check_names("values", values, fit.design.inputs)
    blocks = find_blocks(fit, values, per, fit.is_linear)
    names = [block.name for block in blocks]
    for keyword, given in (("labels", labels), ("levels", levels), ("values", values)):
        check_names(keyword, given, names)
    _check_steps(per, blocks)
    held, rows = held_values(fit, [], at), fit.rows()
    tally = counts.Tally(
        fit, blocks, lambda one: find_blocks(one, values, per, fit.is_linear), held, model.cause
    )
    resampling: dict[str, Any] = {"interval": interval, "resamples": resamples, "seed": seed}
    resampling |= {"n_jobs": n_jobs, "progress": progress}

    parts = []
    if fit.is_linear:
        if unused := [k for k, v in {"times": times, **resampling}.items() if v is not None]:
            raise HazregError(
                f"This model's table has Wald intervals that hold at all times, so "
                f"{listing(unused)} does not apply. For a bootstrap interval, use hazard_ratio."
            )
        both = options.flag("unadjusted", unadjusted)
        stated = at if isinstance(at, Mapping | pd.Series) else ()
        for block in blocks:
            others = modifiers(fit.design, list(block.settings))
            groups = subgroups(fit, block, blocks, held, stated)
            models: dict[str, Results | None] = {"HR": fit}
            if both:
                alone = linear.unadjusted_fit(fit, {*block.variables, *groups[0].variables})
                models = {"Unadjusted HR": alone, "Adjusted HR": fit}
            if set(block.settings).isdisjoint(fit.time_periods):
                p = linear.interaction_p(fit, block, held, others)
            else:  # The baseline hazard absorbs any difference between periods.
                models, p = dict.fromkeys(models), np.nan
            for group in groups:
                values_at = held | group.values
                found = {
                    k: linear.wald_ratios(m, block, values_at, alpha) for k, m in models.items()
                }
                lines = _lines(block, group, labels, levels, tally.of(block, group, stated), found)
                parts.append(lines.assign(p_interaction=p, name=block.name))
        notes = linear_notes(fit, both)
    elif options.flag("unadjusted", unadjusted):
        raise HazregError(f"unadjusted is for coxph, not {fit.model_name}.")
    else:
        resampling |= {"seed": options.seed(seed), "alpha": alpha}
        for block in blocks:
            require_stated_modifiers(fit, modifiers(fit.design, list(block.settings)), at)
        columns, notes = compared_over_time(model, blocks, held, times, resampling)
        everyone = Subgroup({}, {}, set(), np.ones(len(rows), dtype=bool))
        for block, found in zip(blocks, columns, strict=True):
            lines = _lines(block, everyone, labels, levels, tally.of(block), found)
            parts.append(lines.assign(p_interaction=np.nan, name=block.name))

    estimates = pd.concat(parts, keys=range(len(parts)), names=["block", None]).reset_index(0)
    check_length(len(estimates) // estimates["column"].nunique())
    notes = [counts.totals_note(rows, fit.n_dropped, model.cause), *notes]
    if model.title != "Hazard ratio":
        notes.insert(0, f"HR: {model.title[0].lower()}{model.title[1:]}.")
    if (m := len(fit.imputed_fits)) > 1:
        notes.append(f"Pooled over {m} imputations by Rubin's rules. Counts are their averages.")
    return HazardRatioTable(
        estimates.reset_index(drop=True),
        tuple(notes),
        counts.counted(rows),
        alpha,
        digits,
        model.title,
    )


def _lines(
    block: Block,
    group: Subgroup,
    labels: Mapping[str, str],
    levels: Mapping[str, Any],
    counted: FloatArray,
    columns: dict[str, pd.DataFrame],
) -> pd.DataFrame:
    size, title = len(block.levels), str(labels.get(block.name, block.name))
    if group.levels:
        at = (f"{labels.get(n, n)} = {level_name(levels, n, v)}" for n, v in group.levels.items())
        title += f" (at {', '.join(at)})"
    subjects, events = counted
    names = level_names(levels, block.name, block.levels)
    about = {"variable": title, "level": names, "subjects": subjects, "events": events}
    is_reference = np.arange(size) == block.reference
    parts = []
    for heading, found in columns.items():
        numbers = found.reset_index(drop=True).reindex(columns=["estimate", "lower", "upper", "p"])
        unknown = numbers["estimate"].isna() | uninformative_ratio(numbers.lower, numbers.upper)
        status = np.where(unknown, NOT_ESTIMABLE, found.get("note", ""))
        status = np.where(is_reference, REFERENCE, status)
        numbers.loc[status == NOT_ESTIMABLE] = np.nan
        numbers.loc[is_reference | (status == NOT_IN_MODEL)] = [1.0, np.nan, np.nan, np.nan]
        parts.append(pd.DataFrame({**about, "column": heading}).join(numbers).assign(note=status))
    table = pd.concat(parts).sort_index(kind="stable")
    return table if block.slope is None else table.drop(index=0)


def _check_steps(per: Mapping[str, Any], blocks: list[Block]) -> None:
    straight = [block.name for block in blocks if block.slope is not None]
    for name in per:
        if name not in straight:
            raise HazregError(
                f"per names {name!r}, which is not a straight-line term of a Cox model, so has no "
                f"single hazard ratio per step. List the values to compare, as in "
                f"values={{'age': [50, 60]}}. {suggestion(name, straight) * bool(straight)}"
            )
