"""`calibrate`: do the predicted risks by a horizon come true?"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..core import options
from ..core.arrays import FloatArray
from ..core.errors import HazregError
from ..curves.bands import survival_interval
from ..metrics.censoring import CensoringWeights
from ..numerics.weighting import weighted_quantiles
from ..resampling import MAX_RESAMPLES, percentile_interval, resample
from ..results import Results, check_model
from .agreement import Agreement, cloglog_risk, cox_slope, distances, risk_of, varies
from .formatting import Formattable
from .held_out import predict_risks
from .tables import Scores, counts_of

MEASURES = ("observed", "expected", "observed/expected", "slope", "horizon_slope")
DISTANCES = ("ici", "e50", "e90")
_LATE_ENTRY = "Since subjects enter late, observed and horizon_slope come from the smooth curve."
_CURVE_POINTS = 100
_QUANTILES = (np.arange(200) + 0.5) / 200


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Formattable):
    """What `calibrate` returns. Print it, or call `plot`.

    Examples:
        >>> import hazreg
        >>> gbsg = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.coxph("Surv(time, event) ~ nodes + hormon", gbsg[::2])
        >>> found = hazreg.calibrate(fit, gbsg[1::2], 1500, resamples=0)
        >>> found.table.loc[["observed", "expected"], "estimate"].round(2).tolist()
        [0.49, 0.41]
        >>> ax = found.plot()
    """

    horizon: float
    """The time by which risks are compared."""
    table: pd.DataFrame
    """The `estimate`, `lower` and `upper` limit of each measure."""
    curve: pd.DataFrame
    """The smooth `observed` risk, `lower` and `upper`, over the middle 98% of `predicted` risks."""
    groups: pd.DataFrame
    """The same by Kaplan-Meier, in groups of equal size by predicted risk, with their `events`."""
    predicted: pd.Series
    """The predicted risk of each complete row."""
    cause: str | None = None
    """The event, under competing risks."""

    def plot(self, ax: Any = None) -> Any:
        """Draw the curve, the groups and the spread of predictions.

        Args:
            ax: The matplotlib axes to draw on. By default those of a new figure.

        Returns:
            The matplotlib axes.
        """
        from ..plots.calibration import plot_calibration

        return plot_calibration(
            self.curve, self.groups, self.predicted, self.horizon, self.cause, ax
        )

    def _for_paper(self) -> pd.DataFrame:
        return self.table

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()


def calibrate(
    fit: Results,
    newdata: Any,
    horizon: float,
    *,
    cause: Any = None,
    folds: int | None = None,
    groups: int = 5,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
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
            stands for the training rows, on which a model looks better than it is.
        horizon: The time by which the event is predicted, in the unit of the data.
        cause: The kind of event, for a fit to competing risks or several states. Observed risks
            are then Aalen-Johansen estimates, and `slope` is that of a Fine-Gray model.
        folds: Cross-validate: predict each row from a fit to the other folds of `newdata`, or of
            the training rows, and calibrate all those predictions together.
        groups: How many groups get a Kaplan-Meier estimate of their own, to check the curve by.
        weights, weight_type, id, cluster: As for `evaluate`, except that `cluster` does not stand
            in for `id`. Clusters, or else subjects, are resampled whole.
        resamples: How many half-samples of `newdata` give the intervals; 0 gives none. Each
            repeats the smoothing. `fit` stays as it is.
        alpha: The intervals have level 1 - `alpha`.
        seed: Fixes the folds and the resamples. By default a fresh one is drawn, and recorded.
        n_jobs: The most cores to use; all by default. It does not change the result.
        progress: Whether to show a bar. By default it appears once the work has proved long.

    Returns:
        A `Calibration`, with the `table` of measures, the `curve`, the `groups` and `plot`.

    Examples:
        >>> import hazreg
        >>> data = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.coxph("Surv(time, event) ~ log(nodes) + hormon", data[::2])
        >>> found = hazreg.calibrate(fit, data[1::2], 1825, resamples=0)
        >>> found.table.estimate[["observed/expected", "slope"]].round(2).tolist()
        [1.22, 0.92]

    References:
        Austin, Harrell and van Klaveren (2020).
    """
    check_model(fit, "calibrate")
    options.alpha(alpha)
    horizon = options.number("horizon", horizon, 0)
    count = options.whole_number("resamples", resamples, 0, MAX_RESAMPLES)
    groups = options.whole_number("groups", groups, 1, 100)
    about_units = {"weights": weights, "weight_type": weight_type, "id": id, "cluster": cluster}
    seed = options.seed(seed)
    running: dict[str, Any] = {"seed": seed, "n_jobs": n_jobs, "progress": progress}
    (risks,) = predict_risks([fit], newdata, horizon, about_units, cause, folds, running)
    scored = risks.scored
    entry = scored.surv.entry
    kept = np.flatnonzero((scored.weights_or_ones > 0) & (entry is None or entry < horizon))
    if not len(kept):
        raise HazregError(
            f"None of the {len(scored):,} complete rows of newdata is followed before {horizon:g}."
        )
    scored.units.require_subjects("Calibration")
    x, moved = cloglog_risk(risks.survival(scored.origin, horizon), horizon)
    predicted = pd.Series(risk_of(x), risks.index, name="predicted")
    x = x[kept]
    whole = Agreement(x, scored.take(kept), horizon, scored.origin)

    low, high = risk_of(weighted_quantiles(x, whole.shares, np.array([0.01, 0.99])))
    grid = np.unique(np.linspace(low, high, _CURVE_POINTS))
    spread = weighted_quantiles(x, whole.shares, _QUANTILES)
    points = np.concatenate([np.log(-np.log1p(-np.clip(grid, 1e-300, 1 - 1e-16))), spread])
    estimate = _measure(whole, points)
    lower, upper = np.full((2, len(estimate)), np.nan)
    size = len(MEASURES) + len(DISTANCES)
    about = counts_of(whole.cut, risks.n_dropped) | {"nobs": len(scored)}
    notes = [
        f"Risk{f' of {scored.cause!r}' * (scored.cause is not None)} by time {horizon:g} in "
        f"{risks.described}, with {about['n_events']:,} events by then"
        + f"; {about['n_dropped']:,} incomplete left out" * bool(about["n_dropped"])
        + ".",
        *risks.notes,
    ]
    if count:
        task = partial(_replicate, whole, points)
        found = resample(task, count, rows=len(x) // 2, **running)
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
        if varies(x) and np.isnan(lower).any():
            notes.append("With so few events, a slope is infinite in some, so has no interval.")
    notes += [f"Risks run from the first entry, at {whole.origin:g}."] * (whole.origin > 0)
    notes += [_LATE_ENTRY] * whole.scored.has_late_entry
    notes += [f"Predictions of 0 or 1, moved to the nearest other: {moved:,}."] * bool(moved)
    notes += ["The predictions do not vary, so have no slope."] * (not varies(x))

    columns = {"estimate": estimate, "lower": lower, "upper": upper}
    index = pd.Index([*MEASURES, *DISTANCES], name="metric")
    table = Scores({name: values[:size] for name, values in columns.items()}, index)
    table.attrs = {**about, "alpha": alpha, "notes": notes}
    curve = pd.DataFrame({name: v[size : size + len(grid)] for name, v in columns.items()})
    curve = curve.rename(columns={"estimate": "observed"})
    curve.insert(0, "predicted", grid)
    by_group = _grouped(whole, lambda since: risks.survival(since, horizon)[kept], groups, alpha)
    return Calibration(horizon, table, curve, by_group, predicted, scored.cause)


def _measure(rows: Agreement, points: FloatArray) -> FloatArray:
    """`MEASURES`, `DISTANCES`, and the curve at `points`."""
    observed, expected = rows.observed, rows.expected
    slopes = [cox_slope(rows.x, rows.cut), rows.horizon_slope()]
    apart = distances(rows.smoothed - risk_of(rows.x), rows.shares)
    curve = rows.observed_at(points)
    return np.concatenate([[observed, expected, observed / expected], slopes, apart, curve])


def _replicate(whole: Agreement, points: FloatArray, rng: np.random.Generator) -> FloatArray:
    # Subsamples of half the subjects have the bootstrap's variance, without the duplicates around
    # which the search would put knots.
    draw = whole.scored.units.subsample(rng, 0.5)
    try:
        half = Agreement(whole.x[draw.rows], whole.scored.drawn(draw), whole.horizon, whole.origin)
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


def _grouped(
    whole: Agreement, survival_since: Callable[[float], FloatArray], count: int, alpha: float
) -> pd.DataFrame:
    cuts = weighted_quantiles(whole.x, whole.shares, np.arange(1, count) / count)
    group, lines = np.searchsorted(np.unique(cuts), whole.x), []
    for code in np.unique(group[whole.shares > 0]):
        members = np.flatnonzero(group == code)
        scored = whole.scored.take(members)
        censoring = CensoringWeights(scored)
        risk = se = np.nan
        if (known := censoring.at(whole.horizon)) is not None:
            risk, influence = censoring.mean(known, known.cases)
            risk, se = min(risk, 1.0), scored.standard_error(influence)
        survival = np.array([1 - risk])
        with np.errstate(all="ignore"):
            least, most = survival_interval(survival, se / survival, alpha, "log-log")
        risks = risk_of(whole.x[members])
        if scored.origin > whole.origin:  # The group's own curve starts only then.
            risks = 1 - survival_since(scored.origin)[members]
        predicted = np.average(risks, weights=whole.shares[members])
        counts = len(members), int(whole.cases[members] @ scored.units.repeats)
        lines.append((predicted, risk, 1 - most[0], 1 - least[0], *counts))
    return pd.DataFrame(
        lines, columns=["predicted", "observed", "lower", "upper", "rows", "events"]
    )
