"""`hazard_ratio_table`: every covariate's hazard ratios, with reference rows and counts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core import options
from ..core.arrays import FloatArray, IntArray
from ..core.errors import HazregError, listing, suggestion
from ..data.continuation import may_continue
from ..effects import effect_curve
from ..effects.profiles import described, label
from ..effects.ratios import checked_times
from ..effects.typical import held_values
from ..formula import Rows
from ..formula.terms import expand
from ..models.cox.results import CoxResults
from ..models.hare.results import HareResults
from ..numerics.weighting import weighted_quantiles
from ..results import Results, check_model
from ..results.refitting import subject_codes
from . import cox
from .blocks import Block, find_blocks, rounded
from .table import NOT_ESTIMABLE, NOT_IN_MODEL, NOT_SELECTED, REFERENCE, HazardRatioTable

_RESAMPLES = {"bootstrap": "bootstrap resamples", "subsample": "half-samples"}
Columns = dict[str, pd.DataFrame]
"""For one block, the estimates under each heading."""


def hazard_ratio_table(
    fit: Results,
    *,
    labels: Mapping[str, str] | None = None,
    levels: Mapping[str, Mapping[Any, str]] | None = None,
    per: Mapping[str, float] | None = None,
    values: Mapping[str, Any] | None = None,
    at: Any = None,
    unadjusted: bool = False,
    times: ArrayLike | None = None,
    alpha: float = 0.05,
    digits: int = 2,
    id: Any = None,
    interval: str | None = None,
    resamples: int | None = None,
    seed: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> HazardRatioTable:
    """The table of hazard ratios for a paper, as a DataFrame, Markdown, HTML, LaTeX or a plot.

    For `coxph` the intervals are Wald's. For `hare`, whose coefficients are not hazard ratios, each
    line compares two values of a covariate at stated times, as `effect_curve` does.

    Args:
        fit: A model with hazards, and with its training rows.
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
        id: The subject of each training row, to count and resample subjects with several rows.
        interval, resamples, seed, n_jobs, progress: As for `hazard_ratio`; not for `coxph`.
    """
    check_model(fit, "hazard_ratio_table")
    if fit.training is None:
        raise HazregError(
            "The table counts the training rows, and a saved model holds none. "
            "Use hazard_ratio_table(fit.refit(data))."
        )
    options.fraction("alpha", alpha)
    digits = options.whole_number("digits", digits, 1, 10)
    named = {"labels": labels, "levels": levels, "per": per, "values": values}
    labels, levels, per, values = (_mapping(*item) for item in named.items())
    _check_names("values", values, fit.design.inputs)
    blocks = find_blocks(fit, values, per, isinstance(fit, CoxResults))
    names = [block.name for block in blocks]
    for keyword, given in (("labels", labels), ("levels", levels), ("values", values)):
        _check_names(keyword, given, names)
    _check_steps(per, blocks)
    held = held_values(fit, [], at, id)
    titles = [str(labels.get(name, name)) for name in names]
    resampling: dict[str, Any] = {"interval": interval, "resamples": resamples, "seed": seed}
    resampling |= {"n_jobs": n_jobs, "progress": progress}

    if isinstance(fit, CoxResults):
        if unused := [k for k, v in {"times": times, **resampling}.items() if v is not None]:
            raise HazregError(
                f"A Cox table has Wald intervals that hold at all times, so {listing(unused)} "
                "does not apply. For a bootstrap interval, use hazard_ratio."
            )
        both = options.flag("unadjusted", unadjusted)
        columns = [_cox_columns(fit, block, held, both, alpha) for block in blocks]
        for k, block in enumerate(blocks):
            if others := cox.modifiers(fit, block):
                shown = {str(labels.get(n, n)): _level_name(levels, n, held[n]) for n in others}
                titles[k] += f" (at {', '.join(f'{n} = {v}' for n, v in shown.items())})"
        notes = _cox_notes(fit, both)
    elif options.flag("unadjusted", unadjusted):
        raise HazregError(f"unadjusted is for coxph, not {fit.model_name}.")
    else:
        resampling |= {"seed": options.seed(seed), "alpha": alpha}
        if interval != "wald":
            resampling["id"] = id
        columns, notes = _compared_over_time(fit, blocks, held, times, resampling)

    counter = _Counter(fit, id)
    parts = [
        _lines(block, title, levels, counter, found)
        for block, title, found in zip(blocks, titles, columns, strict=True)
    ]
    estimates = pd.concat(parts, keys=range(len(parts)), names=["block", None]).reset_index(0)
    notes = [counter.note(fit.n_dropped), *notes]
    return HazardRatioTable(
        estimates.reset_index(drop=True), tuple(notes), counter.unit, alpha, digits
    )


def _cox_columns(
    fit: CoxResults, block: Block, held: dict[str, Any], both: bool, alpha: float
) -> Columns:
    contrast = cox.contrasts(fit, block, held)
    adjusted = cox.wald_ratios(fit, contrast, alpha)
    if not both:
        return {"HR": adjusted}
    alone = cox.unadjusted_ratios(fit, block, contrast, alpha)
    return {"Unadjusted HR": alone, "Adjusted HR": adjusted}


def _cox_notes(fit: CoxResults, both: bool) -> list[str]:
    specials = expand(fit.formula).specials
    shared = [call.text for kind in ("strata", "offset") for call in specials[kind]]
    note = "Cox model" + f" with {' and '.join(shared)}" * bool(shared)
    note += "; Wald intervals and p-values" + " from robust standard errors" * fit.robust + "."
    if both:
        return [note, "Unadjusted: each variable alone. Adjusted: all of them in one model."]
    return [note, "Each hazard ratio is adjusted for any other variables in the table."]


def _compared_over_time(
    fit: Results, blocks: list[Block], held: dict[str, Any], times: Any, keywords: dict[str, Any]
) -> tuple[list[Columns], list[str]]:
    if times is None and _always_proportional(fit):
        headings = {"HR": fit.max_time / 2}
    else:
        grid = _event_quartiles(fit.rows()) if times is None else checked_times(times)
        headings = {f"HR at {label(float(time))}": float(time) for time in grid}
    columns, failed = [], 0
    for block in blocks:
        (name,) = block.settings.columns
        shown = block.settings[name].tolist()
        others = {other: value for other, value in held.items() if other != name}
        found = effect_curve(
            fit, name, shown, shown[block.reference], list(headings.values()), at=others, **keywords
        )
        failed = max(failed, found.attrs.get("n_failed", 0))
        table = pd.DataFrame(found)[["estimate", "lower", "upper"]]
        count = len(headings)
        absent = np.isclose(table["estimate"], 1, 0, 1e-14).reshape(-1, count).all(axis=1)
        reason = NOT_SELECTED if fit.selects_terms else NOT_IN_MODEL
        table["note"] = np.where(absent.repeat(count), reason, "")
        columns.append({heading: table[k::count] for k, heading in enumerate(headings)})

    notes = [f"{'HARE' if fit.model_name == 'hare' else fit.model_name} model."]
    if "HR" not in headings:
        notes.append("Each hazard ratio compares the hazards at that time, not up to it.")
    if len(held) > 1:
        notes.append(f"As one variable changes, the others are held at {described(held)}.")
    if found.attrs["interval"] in _RESAMPLES:
        selection = " and the selection of terms, with that variable kept" * fit.selects_terms
        notes.append(
            f"Percentile intervals from {found.attrs['resamples']} "
            f"{_RESAMPLES[found.attrs['interval']]} (seed "
            f"{found.attrs['seed']}{f'; up to {failed} failed' * bool(failed)}), each repeating "
            f"the fit{selection}."
        )
    elif found.attrs["interval"] == "wald":
        narrow = ", which ignore that the terms were selected, so are too narrow"
        notes.append(f"Wald intervals{narrow * fit.selects_terms}.")
    if max(headings.values()) > fit.max_time:
        notes.append(f"Times after {fit.max_time:g} are beyond the follow-up.")
    return columns, notes


def _always_proportional(fit: Results) -> bool:
    """Whether hazards are proportional in any refit too, not just as this fit turned out."""
    if isinstance(fit, HareResults):
        restricted = fit.options["prophaz"] or fit.options["additive"] or not fit.selects_terms
        return restricted and not fit.time_varying
    return fit.model_name == "deepsurv"


def _event_quartiles(rows: Rows) -> FloatArray:
    time, weights = rows.y.time[rows.y.event], rows.weights_or_ones[rows.y.event]
    quartiles = weighted_quantiles(time, weights, [0.25, 0.5, 0.75])
    return np.array(rounded(quartiles, quartiles[0]))


class _Counter:
    """Counts subjects and events. Weights count as repeats, unless they are sampling weights."""

    def __init__(self, fit: Results, id: Any) -> None:
        rows = fit.rows()
        self.subject = rows.labels.get("id") if id is None else subject_codes(rows, id)
        self.unit = "Rows" if self.subject is None and may_continue(rows.y) else "Subjects"
        weights = rows.weights_or_ones
        self.unweighted = fit.has_sampling_weights
        self.copies = (weights > 0).astype(float) if self.unweighted else weights
        self.event = rows.y.event

    def count(self, codes: IntArray | None, size: int) -> tuple[FloatArray, FloatArray]:
        """For each of `size` levels. A subject counts in every level that they pass through."""
        codes = np.zeros(len(self.event), dtype=np.int64) if codes is None else codes
        kept = codes >= 0
        codes, copies = codes[kept], self.copies[kept]
        events = np.bincount(codes, copies * self.event[kept], size)
        if self.subject is not None:
            most = pd.Series(copies).groupby([codes, self.subject[kept]]).max()
            codes, copies = most.index.get_level_values(0), most.to_numpy()
        return np.bincount(codes, copies, size), events

    def note(self, dropped: int) -> str:
        (subjects,), (events,) = self.count(None, 1)
        return (
            f"{subjects:,.0f} {self.unit.lower()} with {events:,.0f} events"
            + ", counted without their weights" * self.unweighted
            + f"; {dropped:,} incomplete row{'s' * (dropped > 1)} left out" * bool(dropped)
            + "."
        )


def _lines(
    block: Block, title: str, levels: Mapping[str, Any], counter: _Counter, columns: Columns
) -> pd.DataFrame:
    size = len(block.levels)
    if block.codes is not None:
        subjects, events = counter.count(block.codes, size)
    elif block.slope is not None:
        subjects, events = (np.repeat(count, size) for count in counter.count(None, 1))
    else:
        subjects = events = np.full(size, np.nan)
    own = _mapping(f"levels[{block.name!r}]", levels.get(block.name))
    _check_names(f"levels[{block.name!r}]", [_level_text(key) for key in own], block.levels)
    names = [_level_name(levels, block.name, level) for level in block.levels]
    is_reference = np.arange(size) == block.reference
    parts = []
    for heading, found in columns.items():
        found = found.reset_index(drop=True)
        status = np.where(found["estimate"].isna(), NOT_ESTIMABLE, found.get("note", ""))
        status = np.where(is_reference, REFERENCE, status)
        numbers = found.reindex(columns=["estimate", "lower", "upper", "p"])
        numbers.loc[is_reference | (status == NOT_IN_MODEL)] = [1.0, np.nan, np.nan, np.nan]
        about = {"variable": title, "level": names, "subjects": subjects, "events": events}
        parts.append(pd.DataFrame({**about, "column": heading}).join(numbers).assign(note=status))
    table = pd.concat(parts).sort_index(kind="stable")
    return table if block.slope is None else table.drop(index=0)


def _level_text(value: Any) -> str:
    return str(value).upper() if isinstance(value, bool | np.bool_) else label(value)


def _level_name(levels: Mapping[str, Any], name: str, level: Any) -> str:
    own = {_level_text(key): str(text) for key, text in (levels.get(name) or {}).items()}
    return own.get(_level_text(level), _level_text(level))


def _mapping(keyword: str, given: Any) -> Mapping[Any, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise HazregError(f"{keyword} must be a dict, not {type(given).__name__}.")
    return given or {}


def _check_names(keyword: str, given: Any, known: Any) -> None:
    for name in given:
        if name not in known:
            raise HazregError(
                f"{keyword} names {name!r}, which the table does not list. "
                + suggestion(name, known)
            )


def _check_steps(per: Mapping[str, Any], blocks: list[Block]) -> None:
    straight = [block.name for block in blocks if block.slope is not None]
    for name in per:
        if name not in straight:
            raise HazregError(
                f"per names {name!r}, which is not a straight-line term of a Cox model, so has no "
                f"single hazard ratio per step. List the values to compare, as in "
                f"values={{'age': [50, 60]}}. {suggestion(name, straight) * bool(straight)}"
            )
