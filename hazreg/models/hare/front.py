"""`hare`: from a formula and a table to a fitted model."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core import options
from ...core.errors import HazregWarning
from ...core.progress import progress_bar
from ...core.surv import tie_close_times, tie_sorted_in_proportion, with_positive_event_times
from ...formula import ModelFrame, Rows
from ...numerics.threads import Threads
from ...results import Specification
from .assemble import assemble
from .bagging import BaggedHareResults, fit_bag
from .estimate import estimate
from .names import Vocabulary
from .results import HareResults, runaway_message
from .settings import read_settings

_FEW_AT_ZERO = 0.05


def hare(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
    subset: Any = None,
    missing: str = "drop",
    functions: Mapping[str, Callable[..., Any]] | None = None,
    penalty: float | None = None,
    maxdim: int | None = None,
    prophaz: bool = False,
    additive: bool = False,
    linear: Any = None,
    include: Any = None,
    exclude: Any = None,
    keep: Any = None,
    basis: Any = None,
    min_events: int = 5,
    degree: int = 1,
    bag: int = 0,
    seed: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> HareResults | BaggedHareResults:
    """Hazard regression that finds non-linear, interacting and non-proportional effects itself.

    The log-hazard is a sum of splines in time, splines in the covariates, and products of two of
    them (Kooperberg, Stone and Truong, 1995). Terms are added and deleted stepwise, and chosen by
    BIC. In the options, a name may be a data column, a term of the formula, a column of the design
    such as one dummy, or "time".

    Args:
        formula: Such as ``"Surv(time, event) ~ er + size + age"``: the covariates to choose from.
        data: A pandas or polars frame, or a dict of columns.
        weights: A column or an array. Whole numbers count repeated rows, and any others are
            sampling weights.
        subset: An expression or a mask that picks the rows to use.
        missing: "drop" leaves out and counts incomplete rows, and "raise" refuses them.
        functions: Your own functions for the formula, by name.
        id: A column or array that tells subjects apart, when a subject has several rows. Bagging
            and resampling then draw whole subjects. If some have several events, standard errors
            are robust.
        penalty: What a term must gain in twice the log-likelihood. The default, log n, is BIC.
        maxdim: The most terms that the search holds. By default 6 n^0.2, or fewer once adding
            stops paying.
        prophaz: Allow no products with time, so that hazards are proportional.
        additive: Allow no products at all.
        linear: Variables that get no knots, or True for every covariate.
        include: The only pairs of variables that may form products, such as ``[("er", "time")]``.
        exclude: Pairs of variables that may not form products.
        keep: Variables or terms that stay in the model, such as the treatment.
        basis: Fit these terms and do not search: another fit's `basis`, or a list of term names.
        min_events: The fewest events that a selected term may rest on. 0 turns the guard off.
        degree: 1 for linear splines, or 3 for smooth cubic ones.
        bag: Average the distributions of this many fits, each on 70% of the subjects.
        seed: Fixes the subsamples of `bag`. A single fit involves no chance.
        n_jobs: How many cores to use; all by default. It does not change the result.
        progress: Whether to show a progress bar. By default only a long fit does.
    """
    return HareSpecification.call(**locals())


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


@dataclass(frozen=True, eq=False, kw_only=True)
class HareSpecification(Specification[HareResults | BaggedHareResults]):
    model_name = "hare"

    penalty: float | None
    maxdim: int | None
    prophaz: bool
    additive: bool
    linear: Any
    include: Any
    exclude: Any
    keep: Any
    basis: Any
    min_events: int
    degree: int
    bag: int
    seed: int | None
    n_jobs: int | None
    progress: bool | None

    def fit(self, frame: ModelFrame) -> HareResults | BaggedHareResults:
        design, rows = frame
        rows = replace(rows, outcome=tie_close_times(rows.y, tie_sorted_in_proportion))
        words = Vocabulary(design)
        settings, keywords = read_settings(
            {
                "penalty": self.penalty,
                "maxdim": self.maxdim,
                "prophaz": self.prophaz,
                "additive": self.additive,
                "linear": self.linear,
                "include": self.include,
                "exclude": self.exclude,
                "keep": self.keep,
                "basis": self.basis,
                "min_events": self.min_events,
                "degree": self.degree,
            },
            words,
        )
        if self.seed is not None:
            options.seed(self.seed)
        if options.whole_number("bag", self.bag, 0, 10_000):
            keywords |= {"bag": int(self.bag), "seed": options.seed(self.seed)}
            rows, zero_time = _with_exposure(rows)
            bagged = fit_bag(design, rows, keywords, settings, self.n_jobs, self.progress)
            return replace(bagged, zero_time=zero_time)

        with (
            Threads(self.n_jobs) as threads,
            progress_bar(self.progress, "HARE", None, " steps") as advance,
        ):
            rows, zero_time = _with_exposure(rows, unless_under=_FEW_AT_ZERO)
            found = estimate(rows, words.variables, settings, threads, advance)
            if found.runaway.any() and not zero_time:
                rows, zero_time = _with_exposure(rows)
                if zero_time:
                    found = estimate(rows, words.variables, settings, threads, advance)
        fit = assemble(design, rows, keywords, words, found)
        if fit.runaway:
            warnings.warn(runaway_message(fit.runaway), HazregWarning, stacklevel=4)
        return replace(fit, zero_time=zero_time) if zero_time else fit
