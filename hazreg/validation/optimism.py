"""`correct_optimism`: a model's training scores, less what they owe to the fitting."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..core import options
from ..core.arrays import FloatArray, IntArray
from ..core.errors import HazregError
from ..data.units import Draw
from ..formula import ModelFrame, Rows
from ..inference import CoefficientResults
from ..metrics import Scored
from ..metrics.at_times import Horizons, trapezoid_shares
from ..resampling import MAX_RESAMPLES, resample
from ..results import RegressionResults, Results, StateResults, TransitionResults, check_model
from ..results.matched import require_resampling_units
from ..results.specification import Specification
from .agreement import cox_slope
from .evaluate import integration_grid, scoring_times
from .pairing import mark, mark_refits, recoded
from .predictions import curves_for, has_own_score, risk_for, to_score, within_strata
from .tables import Scores, counts_of, interval, joined, labelled, troubles

_DRAWN = 1 - math.exp(-1)
"""The share of the subjects that a bootstrap resample holds: 0.632."""


def correct_optimism(
    fit: Results,
    *,
    cause: Any = None,
    method: str = "632+",
    resamples: int = 200,
    times: ArrayLike | None = None,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
    alpha: float = 0.05,
    seed: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Scores:
    """Estimate by the bootstrap how a fit will score on new subjects.

    The whole fit, with any selection of terms, is repeated on each resample.

    Args:
        fit: A regression with coefficients, such as `coxph`, or `hare` without `bag`, with
            its training rows.
        cause: The kind of event to score, for a fit to competing risks or several states.
        method: "632+" moves each training score towards the refits' score on the subjects that they
            did not draw. "harrell" subtracts the refits' score on their resample less that on the
            original rows, as R's ``rms::validate`` does. It corrects too little when there are few
            events for each coefficient, so it gives no intervals.
        resamples: How many bootstrap resamples.
        times: As for `evaluate`.
        weights, weight_type, id, cluster, alpha, seed, n_jobs, progress: As for `cross_validate`.

    Returns:
        A DataFrame with a row per metric: its `apparent` value, the `optimism`, and the corrected
        `estimate` with `se`, `lower` and `upper`. The row `slope` is Harrell's shrinkage factor
        under either method, and has no interval. ``.attrs`` holds `seed` and `n_failed`.

    Examples:
        >>> import hazreg
        >>> data = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.coxph("Surv(time, event) ~ age + size + log(nodes) + hormon", data)
        >>> table = hazreg.correct_optimism(fit, resamples=20, seed=1)
        >>> table.loc["concordance", ["apparent", "estimate"]].astype(float).round(2).tolist()
        [0.66, 0.65]

    References:
        Efron and Tibshirani (1997); Harrell, Lee and Mark (1996).
    """
    check_model(fit, "correct_optimism")
    options.alpha(alpha)
    out_of_bag = options.choice("method", method, ("632+", "harrell")) == "632+"
    if not _has_coefficients(fit):
        raise HazregError(
            "correct_optimism is for regressions with coefficients, such as coxph, and hare "
            "without bag=. It starts from the training scores, which say nothing of a model that "
            "can learn rows by heart. Use cross_validate."
        )
    count = options.whole_number("resamples", resamples, 2, MAX_RESAMPLES)
    frame = fit.model_frame(weights=weights, weight_type=weight_type, id=id, cluster=cluster)
    rows = frame.rows
    assert rows.outcome is not None
    scored = to_score([fit], rows.outcome, rows.units, cause)
    scored.require_times("A fit's optimism")
    require_resampling_units(fit.design, rows, "Resampling")
    if weights is not None or weight_type is not None:
        fit = fit.specification.fit(frame)
    grid = scoring_times(scored, times)
    apparent = mark([fit], [rows], scored, grid)
    # A resample holds the data's noise and its own, which doubles a useless term's chi-squared.
    task = _Bootstrap(fit.reselection(strictness=2), frame, scored, grid, out_of_bag)
    found = resample(task, count, rows=len(rows), seed=seed, n_jobs=n_jobs, progress=progress)
    values, variances, slopes, reasons, unscored = zip(*found.values, strict=True)

    records = []
    lines = [*apparent.lines, ("slope", math.nan)]
    training = [*apparent.estimates[0], _slope(fit, rows, scored)]
    notes = [*apparent.notes[0], "Harrell's shrinkage factor"]
    for k, column in enumerate(np.column_stack([values, slopes]).T):
        (metric, time), seen, known = lines[k], training[k], ~np.isnan(column)
        if metric == "log_likelihood":  # It is unbounded, so one wild refit would rule its mean.
            continue
        estimate, se, note = math.nan, math.nan, notes[k]
        if known.sum() > 1 and not math.isnan(seen):
            mean = column[known].mean()
            estimate = seen - mean
            if out_of_bag and metric != "slope":
                estimate = _rule_632_plus(seen, mean, _no_information(fit, scored, metric, time))
                sampling = max(np.array(variances)[known, k].mean(), apparent.variances[0, 0, k])
                se = math.sqrt(sampling + column[known].var(ddof=1) / known.sum())
        if not known.any():
            note = reasons[0][k]
        elif not known.all():
            note = joined(note, f"in {known.sum()} of {len(known)} resamples")
        records.append(
            {"metric": metric, "time": time, "apparent": seen, "optimism": seen - estimate}
            | interval(estimate, se, alpha, scored, bounded=True)
            | {"note": note}
        )
    about: dict[str, Any] = {"resamples": count, "n_failed": found.n_failed, "seed": found.seed}
    rule = "the .632+ rule" if out_of_bag else "Harrell's method"
    about["notes"] = [
        f"By {rule}, from {len(values)} bootstrap resamples of {scored.units.group_name} (seed "
        f"{found.seed}), each repeating the whole fit"
        f"{', with twice the penalty' * fit.selects_terms}.",
        *troubles(found, "resamples", rows.kept_index[np.unique(np.concatenate(unscored))]),
    ]
    about["notes"] += counts_of(scored, 0).get("notes", [])
    return labelled(records, about | {"alpha": alpha})


class _Replicate(NamedTuple):
    values: FloatArray
    """The refit's scores out of bag, or for Harrell's method its optimism."""
    variances: FloatArray
    """Of its scores, if it were given as many new subjects as the data hold."""
    slope_optimism: float
    notes: list[str]
    unscored: IntArray


@dataclass(frozen=True, eq=False)
class _Bootstrap:
    specification: Specification[Results]
    frame: ModelFrame
    scored: Scored
    times: FloatArray
    out_of_bag: bool

    def __call__(self, rng: np.random.Generator) -> _Replicate:
        units, table = self.scored.units, self.frame.table
        draw, tested = units.bootstrap_and_rest(rng)
        refit = self.specification.for_resample(rng).fit(self.frame.take(draw))
        if not self.out_of_bag:
            tested = Draw(np.arange(units.size), units)
        if not len(tested.rows):
            raise HazregError(f"A resample drew all the {units.group_name}, so few are there.")
        marks, unscored = mark_refits(
            [refit], [table.take(tested.rows)], self.scored, tested, self.times
        )
        values, own, drawn = marks.estimates[0], refit.rows(), self.scored.drawn(draw)
        if not self.out_of_bag:
            values = mark([refit], [own], drawn, self.times).estimates[0] - values
        original = recoded(refit, table)
        slope = _slope(refit, original, self.scored.take(original.complete))
        variances = marks.variances[0, 0] * tested.units.n_groups / units.n_groups
        optimism = _slope(refit, own, drawn) - slope
        notes = [*marks.notes[0], "the refits' risk scores have no slope"]
        return _Replicate(values, variances, optimism, notes, unscored)


def _has_coefficients(fit: Results) -> bool:
    if isinstance(fit, TransitionResults):
        return all(map(_has_coefficients, fit.fits))
    return isinstance(fit, CoefficientResults) and isinstance(fit, RegressionResults | StateResults)


def _slope(fit: Results, rows: Rows, scored: Scored) -> float:
    """NaN for a model of several hazards, whose incidence has no one linear predictor."""
    if isinstance(fit, TransitionResults) and len(fit.fits) == 1:
        fit = fit.fits[0]
    if not has_own_score(fit):
        return math.nan
    return cox_slope(risk_for(fit, rows, scored.cause)[0], within_strata(fit, rows, scored))


def _rule_632_plus(apparent: float, out_of_bag: float, no_information: float) -> float:
    """The weight on `out_of_bag` rises from 0.632 to 1 with the share of the gain that it loses."""
    gain = apparent - no_information
    if math.isclose(gain, 0, abs_tol=1e-12):  # Everyone has the same prediction.
        return apparent
    lost = max((apparent - out_of_bag) / gain, 0.0)
    if lost > 1:
        return _DRAWN * out_of_bag + (1 - _DRAWN) * no_information
    return apparent - gain * lost * _DRAWN / (1 - (1 - _DRAWN) * lost)


def _no_information(fit: Results, scored: Scored, metric: str, time: float) -> float:
    """The score of the fit's predictions if they were assigned to the subjects at random."""
    if "brier" not in metric:
        return 0.5
    horizons, times, shares = Horizons(scored), np.array([time]), np.ones(1)
    if metric == "integrated_brier":
        times = integration_grid(horizons.weights.origin, time)
        shares = trapezoid_shares(times)
    errors, curves = [], curves_for(fit, fit.rows(), scored)
    for horizon, survival in zip(times, horizons.survival(curves, times), strict=True):
        known = horizons.weights.at(horizon)
        assert known is not None, "the apparent score exists"
        risk, predicted = known.mass @ known.cases, survival[horizons.weights.line.order.rows]
        errors.append(known.mass @ (risk * predicted**2 + (1 - risk) * (1 - predicted) ** 2))
    return float(shares @ errors)
