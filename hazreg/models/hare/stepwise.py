"""Stepwise HARE: from a model frame and `hare`'s keywords to a fitted model or a bag of them."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from ...core import options
from ...core.errors import HazregWarning
from ...core.progress import progress_bar
from ...core.surv import tie_close_times, tie_sorted_in_proportion, with_positive_event_times
from ...formula import ModelFrame, Rows
from ...numerics.threads import Threads
from .assemble import assemble
from .bagging import BaggedHareResults, fit_bag
from .estimate import estimate
from .names import Vocabulary
from .results import HareResults, runaway_message
from .settings import read_settings

_FEW_AT_ZERO = 0.05


def _with_exposure(rows: Rows, unless_under: float = 0.0) -> tuple[Rows, float]:
    """The rows and the time at which their events at 0 are placed, unless that share is small.

    Such events add to the likelihood without ever being at risk. Where some lie together, a spike
    in the hazard over them raises it without bound. A few usually do no harm, and stay as they are
    in polspline.
    """
    y = rows.y
    at_zero = y.event & (y.time == 0)
    if not at_zero.any() or at_zero.sum() == y.event.sum():
        return rows, 0.0
    if np.average(at_zero, weights=rows.weights) <= unless_under:
        return rows, 0.0
    moved = with_positive_event_times(y)
    return replace(rows, outcome=moved), float(moved.time[at_zero][0])


def fit_stepwise(frame: ModelFrame, given: dict[str, Any]) -> HareResults | BaggedHareResults:
    design, rows = frame
    rows = replace(rows, outcome=tie_close_times(rows.y, tie_sorted_in_proportion))
    words = Vocabulary(design)
    settings, keywords = read_settings(given, words)
    if given["seed"] is not None:
        options.seed(given["seed"])
    if options.whole_number("bag", given["bag"], 0, 10_000):
        keywords |= {"bag": int(given["bag"]), "seed": options.seed(given["seed"])}
        rows, zero_time = _with_exposure(rows)
        bagged = fit_bag(design, rows, keywords, settings, given["n_jobs"], given["progress"])
        return replace(bagged, zero_time=zero_time)

    with (
        Threads(given["n_jobs"]) as threads,
        progress_bar(given["progress"], "HARE", None, " steps") as advance,
    ):
        rows, zero_time = _with_exposure(rows, unless_under=_FEW_AT_ZERO)
        found = estimate(rows, words.variables, settings, threads, advance)
        if found.runaway.any() and not zero_time:
            rows, zero_time = _with_exposure(rows)
            if zero_time:
                found = estimate(rows, words.variables, settings, threads, advance)
    fit = assemble(design, rows, keywords, words, found)
    if fit.runaway:
        warnings.warn(runaway_message(fit.runaway), HazregWarning, stacklevel=5)
    return replace(fit, zero_time=zero_time) if zero_time else fit
