"""Intervals for anything computed from a fit: by repeating the fit, or by Wald's method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from ..core import options
from ..core.arrays import FloatArray
from ..core.errors import HazregError, listing
from ..curves.bands import survival_interval
from ..formula import ModelFrame
from ..numerics.significance import critical_value
from ..resampling import MAX_RESAMPLES, percentile_interval, resample
from ..results import Results, Specification
from ..results.matched import require_resampling_units
from .delta import Statistic
from .selection import with_whole_factors
from .subjects import is_nonparametric_regression

Limits = tuple[FloatArray, FloatArray]

RESAMPLES = 200
RESAMPLE_NAMES = {"bootstrap": "bootstrap resamples", "subsample": "half-samples"}
_LEAST_PER_IMPUTATION = 20
MAX_REPLICATES = 250_000_000


@dataclass(frozen=True)
class Request:
    """The keywords that every effect shares."""

    interval: str | None
    resamples: int | None
    seed: int | None
    alpha: float
    n_jobs: int | None
    progress: bool | None
    imputations: int = 1
    """How many fits share the resamples. Each needs only a variance, and those are averaged."""

    def method(self, fit: Results, has_wald: bool) -> str:
        """Whether the interval is "subsample", "bootstrap", "wald" or "none"."""
        options.alpha(self.alpha)
        if self.interval is not None:
            options.choice("interval", self.interval, ("subsample", "bootstrap", "wald"))
        if self.resamples is not None:
            count = options.whole_number("resamples", self.resamples, 0, MAX_RESAMPLES)
            if count == 0 and self.interval is None:
                return "none"
        if self.interval == "wald":
            if not has_wald:
                raise HazregError(
                    f"This {fit.model_name} fit has no Wald interval for that. "
                    "Leave out interval= to get one by resampling."
                )
            if self.resamples:
                raise HazregError("A Wald interval needs no resamples. Leave out one of the two.")
            return "wald"
        asked = self.interval is not None or self.resamples is not None
        if has_wald and not asked and not fit.selects_terms:
            return "wald"
        if fit.training is None:
            wald = ", interval='wald' for intervals that take the terms as given" * has_wald
            raise HazregError(
                "This interval comes from resampling the training rows, and a saved model holds "
                f"none. Pass resamples=0 for the estimates alone{wald}, or use fit.refit(data)."
            )
        # A search takes the bootstrap's repeated rows for evidence, and admits far more spurious
        # terms than it did in the data. Subsamples of half the subjects have the bootstrap's
        # variance, without duplicates.
        return self.interval or ("subsample" if fit.selects_terms else "bootstrap")


@dataclass(frozen=True, eq=False)
class Estimates:
    estimate: FloatArray
    lower: FloatArray
    upper: FloatArray
    about: dict[str, Any]
    """How the limits were found, with `notes` in words."""
    replicates: FloatArray | None = None

    def columns(self, part: Any = ...) -> dict[str, FloatArray]:
        return {name: getattr(self, name)[part].ravel() for name in ("estimate", "lower", "upper")}

    def with_more_variance(self, variance: FloatArray | float) -> "Estimates":
        """The replicates and their limits, spread out by an independent source of `variance`."""
        assert self.replicates is not None
        known = np.ma.masked_invalid(self.replicates)
        centre, own = known.mean(axis=0).filled(np.nan), known.var(axis=0).filled(np.nan)
        stretch = np.sqrt(1 + variance / np.where(own > 0, own, np.inf)) - 1
        lower, upper, replicates = (
            values + stretch * (values - centre)
            for values in (self.lower, self.upper, self.replicates)
        )
        return replace(self, lower=lower, upper=upper, replicates=replicates)

    def blank(self, unknown: Any) -> None:
        """Put NaN wherever `unknown` is true."""
        for values in (self.estimate, self.lower, self.upper):
            np.copyto(values, np.nan, where=unknown)


def with_intervals(
    fit: Results,
    statistic: Statistic,
    request: Request,
    wald: Callable[[FloatArray], Limits] | None,
    keep: Sequence[str] = (),
) -> Estimates:
    """The `statistic` of `fit`, with limits.

    `wald` gives Wald's limits from the estimates, where there are any. `keep` names the design
    columns whose effect is asked for.
    """
    estimate = statistic(fit, None)
    method = request.method(fit, wald is not None)
    about: dict[str, Any] = {"interval": method, "alpha": request.alpha}
    level = f"Pointwise {100 * (1 - request.alpha):g}%"
    if method == "none":
        unknown = np.full(estimate.shape, np.nan)
        return Estimates(estimate, unknown, unknown, about | {"notes": ["No intervals."]})
    if method == "wald":
        assert wald is not None
        caveat = " They ignore that the terms were selected, so are too narrow." * fit.selects_terms
        return Estimates(
            estimate, *wald(estimate), about | {"notes": [f"{level} Wald intervals.{caveat}"]}
        )

    count = RESAMPLES if request.resamples is None else int(request.resamples)
    count = min(count, max(count // request.imputations, _LEAST_PER_IMPUTATION))
    if count * estimate.size > MAX_REPLICATES:
        raise HazregError(
            f"{count:,} resamples of {estimate.size:,} estimates is more than the limit of "
            f"{MAX_REPLICATES:,} values. Ask for fewer rows or times."
        )
    # Dropping the effect asked for would put a spike at "no effect" among the replicates.
    # Percentiles would then cover a null effect always, and a weak one too seldom.
    kept = with_whole_factors(fit.design, keep) if fit.selects_terms or fit.is_shrunk else []
    frame = fit.model_frame()
    require_resampling_units(fit.design, fit.rows(), "Resampling")
    found = resample(
        partial(_replicate, frame, fit.reselection(kept), fit.first_entry, method, statistic),
        count,
        rows=len(frame.rows),
        seed=request.seed,
        n_jobs=request.n_jobs,
        progress=request.progress,
    )
    replicates = np.array(found.values)
    lower, upper = _percentiles(replicates, request.alpha)
    used, treated = len(found.values), "unpenalised" if fit.is_shrunk else "kept in the model"
    notes = [
        f"{level} percentile intervals from {used} {RESAMPLE_NAMES[method]} of "
        f"{frame.rows.units.group_name} (seed {found.seed}), each repeating the whole fit"
        + " and the estimation of the weights" * fit.unit_counts.weights_estimated
        + " and the selection of terms" * fit.selects_terms
        + " at the chosen lambda" * fit.is_shrunk
        + f", with {listing(kept)} {treated}" * bool(kept)
        + "."
    ]
    if is_nonparametric_regression(fit):
        notes.append("They leave out bias, and such a model tends to understate effects.")
    if found.n_failed:
        notes.append(f"{found.n_failed} more resamples failed.")
    if (np.isnan(lower) & ~np.isnan(estimate)).any():
        notes.append("An interval is NaN where more than a tenth of the refits had no estimate.")
    notes += found.notes_on_warnings()
    if (used + 1) * request.alpha < 2 and request.imputations == 1:
        notes.append("That is too few resamples for this level, so the intervals are too narrow.")
    about |= {"resamples": count, "n_failed": found.n_failed, "seed": found.seed, "notes": notes}
    return Estimates(estimate, lower, upper, about, replicates)


def note_if_beyond_follow_up(fit: Results, found: Estimates, times: FloatArray) -> None:
    if times.max() > fit.max_time:
        found.about["notes"].append(f"Times after {fit.max_time:g} are beyond the follow-up.")


def wald_limits(
    estimate: FloatArray,
    variance: FloatArray,
    alpha: float,
    scale: Literal["plain", "log", "log-log"],
    clusters: FloatArray | None = None,
) -> Limits:
    """Limits that are symmetric on the `scale`, and wider if a sandwich has few `clusters`."""
    margin = critical_value(alpha, clusters) * np.sqrt(variance)
    if scale == "plain":
        return estimate - margin, estimate + margin
    with np.errstate(all="ignore"):
        if scale == "log-log":
            ends = survival_interval(estimate, np.sqrt(variance) / estimate, alpha, scale, clusters)
            lower, upper = np.where(margin == 0, estimate, ends)
            return lower, upper
        factor = np.where(margin == 0, 1.0, np.exp(margin / estimate))
        return estimate / factor, estimate * factor


def _replicate(
    frame: ModelFrame,
    specification: Specification[Results],
    first_entry: float,
    method: str,
    statistic: Statistic,
    rng: np.random.Generator,
) -> FloatArray:
    units = frame.rows.units
    draw = units.subsample(rng, 0.5) if method == "subsample" else units.bootstrap(rng)
    refit = specification.for_resample(rng).fit(frame.take(draw))
    if refit.first_entry != first_entry:  # Every refit's curves start at the same time.
        refit = replace(refit, first_entry=first_entry)
    return statistic(refit, draw)


def _percentiles(replicates: FloatArray, alpha: float) -> Limits:
    """Up to a tenth of an estimate's replicates may be NaN, as that many refits may fail."""
    lower, upper = percentile_interval(replicates, alpha)
    lacking = np.isnan(replicates).mean(axis=0)
    for place in zip(*np.nonzero((lacking > 0) & (lacking <= 0.1)), strict=True):
        own = replicates[(slice(None), *place)]
        lower[place], upper[place] = percentile_interval(own[~np.isnan(own)], alpha)
    return lower, upper
