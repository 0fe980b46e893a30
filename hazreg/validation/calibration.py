"""`calibrate`: do the predicted risks by a horizon come true?"""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..core import options
from ..core.arrays import FloatArray
from ..core.errors import HazregError, HazregWarning
from ..curves.bands import survival_interval
from ..data.continuation import may_continue
from ..formula import Rows
from ..metrics.censoring import CensoringWeights
from ..metrics.inputs import Scored
from ..metrics.scored_rows import flattery, scored_rows, take_scored, within_strata
from ..numerics.weighting import weighted_quantiles
from ..resampling import MAX_RESAMPLES, percentile_interval, resample
from ..results import Results, check_model
from ..results.refitting import Refitter
from .agreement import Agreement, cloglog_risk, distances, risk_of
from .evaluate import Scores, covariates_change

MEASURES = ("observed", "expected", "observed/expected", "slope", "horizon_slope")
DISTANCES = ("ici", "e50", "e90")
_CURVE_POINTS = 100
_QUANTILES = (np.arange(200) + 0.5) / 200


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """What `calibrate` returns. Print it, or call `plot`."""

    horizon: float
    table: pd.DataFrame
    """The `estimate`, `lower` and `upper` limit of each measure."""
    curve: pd.DataFrame
    """The smooth `observed` risk, `lower` and `upper`, over the middle 98% of `predicted` risks."""
    groups: pd.DataFrame
    """The same by Kaplan-Meier, in groups of equal size by predicted risk, with their `events`."""
    predicted: pd.Series
    """The predicted risk of each complete row."""

    def plot(self, ax: Any = None) -> Any:
        """Draw the curve, the groups and the spread of predictions. Returns the axes."""
        from ..plots.calibration import plot_calibration

        return plot_calibration(self.curve, self.groups, self.predicted, self.horizon, ax)

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()


def calibrate(
    fit: Results,
    newdata: Any,
    horizon: float,
    *,
    groups: int = 5,
    weights: Any = None,
    cluster: Any = None,
    resamples: int = 200,
    alpha: float = 0.05,
    seed: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Calibration:
    """Compare the predicted risks of the event by `horizon` with what happened in `newdata`.

    The smooth curve is HARE on the complementary log-log of the predicted risk (Austin, Harrell and
    van Klaveren, 2020). Its mean, median and 90th percentile distance from the predictions are
    `ici`, `e50` and `e90`. A calibrated model has those near 0, and `observed/expected` and the
    slopes near 1.

    Args:
        fit: Any fitted model.
        newdata: Rows with the formula's variables and outcome. Incomplete rows are left out. None
            stands for the training rows, which flatter the model.
        horizon: The time by which the event is predicted, in the unit of the data.
        groups: How many groups get a Kaplan-Meier estimate of their own, to check the curve by.
        weights, cluster: As for `evaluate`. Clusters are resampled whole.
        resamples: How many half-samples of `newdata` give the intervals; 0 gives none. Each
            repeats the smoothing. `fit` stays as it is.
        alpha: The intervals have level 1 - `alpha`.
        seed: Fixes the resamples. By default a fresh one is drawn, and recorded in the result.
        n_jobs: The most cores to use; all by default. It does not change the result.
        progress: Whether to show a bar. By default it appears once the work has proved long.
    """
    check_model(fit, "calibrate")
    options.fraction("alpha", alpha)
    horizon = options.number("horizon", horizon, 0)
    count = options.whole_number("resamples", resamples, 0, MAX_RESAMPLES)
    groups = options.whole_number("groups", groups, 1, 100)
    rows = fit.rows(newdata, outcome=True)
    scored = scored_rows(fit, rows, newdata, weights, cluster)
    if scored.weights is not None and fit.options.get("robust"):  # Whole numbers are not repeats.
        scored = replace(scored, units=replace(scored.units, weights=scored.units.scaled_weights))
    x, moved = _predictions(fit, rows, scored, horizon, count > 0)
    predicted = pd.Series(risk_of(x), rows.kept_index, name="predicted")
    whole = Agreement.of_informative(x, within_strata(fit, rows, scored), horizon)
    x = whole.x

    low, high = risk_of(weighted_quantiles(x, whole.shares, np.array([0.01, 0.99])))
    grid = np.unique(np.linspace(low, high, _CURVE_POINTS))
    spread = weighted_quantiles(x, whole.shares, _QUANTILES)
    points = np.concatenate([np.log(-np.log1p(-np.clip(grid, 1e-300, 1 - 1e-16))), spread])
    estimate = _measure(whole, points)
    lower, upper = np.full((2, len(estimate)), np.nan)
    size = len(MEASURES) + len(DISTANCES)
    about: dict[str, Any] = {"nobs": len(rows), "n_events": int(whole.cases.sum())}
    about["n_dropped"] = rows.n_dropped
    notes = [
        f"Risk by time {horizon:g} in {len(rows):,} {'training ' * (newdata is None)}rows, with "
        f"{about['n_events']:,} events by then"
        + f"; {about['n_dropped']:,} incomplete left out" * bool(about["n_dropped"])
        + "."
    ]
    if count:
        task = partial(_replicate, whole, Refitter(whole.smooth, whole.scored.cluster), points)
        found = resample(task, count, seed=seed, n_jobs=n_jobs, progress=progress)
        replicates = np.array(found.values)
        lower, upper = percentile_interval(replicates, alpha)
        on_spread = slice(size + len(grid), None)
        gaps, noise = estimate[on_spread] - risk_of(spread), (replicates - estimate)[:, on_spread]
        apart = slice(len(MEASURES), size)
        lower[apart] = estimate[apart] * _least_shares(gaps, noise, alpha)
        upper[apart] = np.maximum(upper[apart], estimate[apart])
        about |= {"resamples": count, "n_failed": found.n_failed, "seed": found.seed}
        notes.append(
            f"{100 * (1 - alpha):g}% intervals from {len(replicates)} half-samples of them "
            f"(seed {found.seed}){f'; {found.n_failed} more failed' * bool(found.n_failed)}."
        )
        if (len(replicates) + 1) * alpha < 2:
            notes.append("That is too few for this level, so the intervals are too narrow.")
        if whole.varies and np.isnan(lower).any():
            notes.append("With so few events, a slope is infinite in some, so has no interval.")
    notes += flattery(fit, rows)
    notes += [f"Risks run from the first entry, at {whole.origin:g}."] * (whole.origin > 0)
    notes += [f"Predictions of 0 or 1, moved to the nearest other: {moved:,}."] * bool(moved)
    notes += ["The predictions do not vary, so have no slope."] * (not whole.varies)

    columns = {"estimate": estimate, "lower": lower, "upper": upper}
    index = pd.Index([*MEASURES, *DISTANCES], name="metric")
    table = Scores({name: values[:size] for name, values in columns.items()}, index)
    table.attrs = {**about, "notes": notes}
    curve = pd.DataFrame({name: v[size : size + len(grid)] for name, v in columns.items()})
    curve = curve.rename(columns={"estimate": "observed"})
    curve.insert(0, "predicted", grid)
    return Calibration(horizon, table, curve, _grouped(whole, groups, alpha), predicted)


def _predictions(
    fit: Results, rows: Rows, scored: Scored, horizon: float, resampled: bool
) -> tuple[FloatArray, int]:
    if not len(rows):
        raise HazregError("newdata has no complete rows.")
    if resampled and scored.cluster is None and may_continue(rows.y):
        raise HazregError(
            "These (start, stop] rows do not say whose they are. Pass cluster= with the column "
            "that tells subjects apart, or cluster=newdata.index if each row is another subject."
        )
    curves = fit.complete_curves(rows)
    if covariates_change(scored, curves, horizon):
        raise HazregError(
            "Covariates change during follow-up, so a subject has no one predicted risk. Give each "
            "subject one row, with the covariates known at the start and the whole follow-up. If "
            "each row is another subject already, pass cluster=newdata.index."
        )
    if fit.max_time < horizon <= rows.y.time.max():
        warnings.warn(
            f"The horizon {horizon:g} is beyond the training follow-up, which ends at "
            f"{fit.max_time:g}, so the predictions extrapolate.",
            HazregWarning,
            stacklevel=3,
        )
    return cloglog_risk(curves, scored, horizon)


def _measure(rows: Agreement, points: FloatArray) -> FloatArray:
    """`MEASURES`, `DISTANCES`, and the curve at `points`."""
    size = len(rows.x)
    curve = rows.observed_at(np.concatenate([rows.x, points]))
    observed, expected = rows.observed, rows.expected
    measures = [observed, expected, observed / expected, rows.slope(), rows.horizon_slope()]
    apart = distances(curve[:size] - risk_of(rows.x), rows.shares)
    return np.concatenate([measures, apart, curve[size:]])


def _replicate(
    whole: Agreement, refitter: Refitter[Results], points: FloatArray, rng: np.random.Generator
) -> FloatArray:
    # The search would take a bootstrap's repeated rows for structure, and put knots around them.
    draw, weights = refitter.half(rng)
    drawn = Scored(whole.scored.take(draw.rows).surv, weights=weights)
    try:
        half = Agreement(whole.x[draw.rows], drawn, whole.horizon)
    except HazregError:
        raise HazregError(
            f"Too few subjects have the event by {whole.horizon:g}, or are followed that long, for "
            "half of them to show both. Choose another horizon, or pass resamples=0."
        ) from None
    return _measure(half, points)


def _least_shares(gaps: FloatArray, noise: FloatArray, alpha: float) -> FloatArray:
    """For each of `DISTANCES`, the least share of the curve's `gaps` that the data allow.

    Noise alone makes a distance positive, so its percentiles never reach 0, even for a perfect
    model. Instead the gaps are shrunk for as long as they, with the resamples' `noise` added, could
    have given the distance seen.
    """

    def summarised(values: FloatArray) -> FloatArray:
        sizes = np.sort(np.abs(values), axis=-1)
        return np.stack([sizes.mean(axis=-1), *(sizes[..., k] for k in (99, 179))], axis=-1)

    shares = np.linspace(0, 1, 51)
    reach = np.array([percentile_interval(summarised(s * gaps + noise), alpha)[1] for s in shares])
    reach = np.maximum.accumulate(reach)
    return np.array(
        [np.interp(seen, reach[:, k], shares) for k, seen in enumerate(summarised(gaps))]
    )


def _grouped(whole: Agreement, count: int, alpha: float) -> pd.DataFrame:
    cuts = weighted_quantiles(whole.x, whole.shares, np.arange(1, count) / count)
    group, lines = np.searchsorted(np.unique(cuts), whole.x), []
    for code in np.unique(group[whole.shares > 0]):
        members = np.flatnonzero(group == code)
        scored = take_scored(whole.scored, members)
        censoring = CensoringWeights(scored)
        risk = se = np.nan
        if (known := censoring.at(whole.horizon)) is not None:
            direct = known.mass * known.cases
            risk = min(direct.sum(), 1.0)
            se = scored.standard_error(censoring.line.unsorted(censoring.influence(known, direct)))
        survival = np.array([1 - risk])
        with np.errstate(all="ignore"):
            least, most = survival_interval(survival, se / survival, alpha, "log-log")
        predicted = np.average(risk_of(whole.x[members]), weights=whole.shares[members])
        counts = len(members), int(whole.cases[members].sum())
        lines.append((predicted, risk, 1 - most[0], 1 - least[0], *counts))
    return pd.DataFrame(
        lines, columns=["predicted", "observed", "lower", "upper", "rows", "events"]
    )
