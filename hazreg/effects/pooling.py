"""Any effect of a pooled fit: that of each imputation's fit, combined by Rubin's rules."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np

from ..core import options
from ..core.arrays import FloatArray
from ..inference.rubin import combine
from ..numerics.significance import normal_quantile
from ..results import Results
from .intervals import RESAMPLE_NAMES, Estimates, Request, wald_limits

Scale = Literal["plain", "log", "log-log", "ratio"]
"""Intervals are symmetric on the first three. A ratio is also averaged on the log scale."""


def across_imputations(
    fit: Results,
    request: Request,
    analyse: Callable[[Results, Request], Estimates],
    scale: Scale,
    centre: Callable[[Results], FloatArray] | None = None,
) -> Estimates:
    """What `analyse` gives for `fit`, or if that is pooled, for its fits together.

    `centre` gives the pooled fit's own estimates, where they are not the mean of its fits'.
    """
    fits = fit.imputed_fits
    if len(fits) == 1:
        return analyse(fit, request)
    seed = options.seed(request.seed)
    seeds = np.random.SeedSequence(seed).generate_state(len(fits)).tolist()
    estimates, variances, abouts = [], [], []
    with np.errstate(all="ignore"):
        for each, own in zip(fits, seeds, strict=True):
            found = analyse(each, replace(request, seed=own, imputations=len(fits)))
            estimates.append(np.log(found.estimate) if scale == "ratio" else found.estimate)
            variances.append(_variance(found, scale))
            abouts.append(found.about)
        pooled = combine(estimates, variances, fit.complete_df)
        margin = pooled.margin(request.alpha)
        if scale == "ratio":
            estimate, lower, upper = (np.exp(pooled.estimate + d) for d in (0, -margin, margin))
        else:
            estimate = pooled.estimate if centre is None else centre(fit)
            as_normal = (margin / normal_quantile(request.alpha)) ** 2
            lower, upper = wald_limits(estimate, as_normal, request.alpha, scale)

    about, method = dict(abouts[0]), abouts[0]["interval"]
    note = f"Pooled over {len(fits)} imputations"
    if method != "none":
        about["df"] = pooled.df.ravel().tolist()
        note += f", with pointwise {100 * (1 - request.alpha):g}% intervals by Rubin's rules from "
        if method == "wald":
            note += (
                "Wald variances" + ", which ignore that the terms were selected" * fit.selects_terms
            )
        else:
            about |= {"seed": seed, "n_failed": sum(each["n_failed"] for each in abouts)}
            note += f"{about['resamples']} {RESAMPLE_NAMES[method]} of each table (seed {seed})"
    further = _further_notes([each["notes"][1:] for each in abouts])
    return Estimates(estimate, lower, upper, about | {"notes": [f"{note}.", *further]})


def _further_notes(each: list[list[str]]) -> list[str]:
    """Those that all the fits have, and one example of each other kind, such as failed refits."""
    kinds = {note.strip("0123456789 ")[:12]: note for notes in each for note in notes}
    return [
        note if all(note in notes for notes in each) else f"In one of the tables: {note}"
        for note in kinds.values()
    ]


def _variance(found: Estimates, scale: Scale) -> FloatArray:
    """Within one imputation, on the scale of the average."""
    estimate, lower, upper = found.estimate, found.lower, found.upper
    if found.replicates is not None:
        replicates = np.log(found.replicates) if scale == "ratio" else found.replicates
        variance = np.ma.masked_invalid(replicates).var(axis=0, ddof=1).filled(np.nan)
        return np.where(np.isfinite(upper), variance, upper)
    # One of Wald's limits may have been cut short at a bound, so the further one is read.
    if scale == "plain":
        margin = np.maximum(estimate - lower, upper - estimate)
    elif scale == "log-log":  # These are never cut short, but one may have rounded to 0 or 1.
        log = np.log(estimate)
        ratio = np.fmin(np.log(lower) / log, np.abs(log / np.log(upper)))
        margin = np.where(lower == upper, 0.0, -estimate * log * np.log(ratio))
    else:
        margin = np.where(
            lower == upper, 0.0, np.log(np.maximum(estimate / lower, upper / estimate))
        )
        margin *= estimate if scale == "log" else 1.0
    return (margin / normal_quantile(found.about["alpha"])) ** 2
