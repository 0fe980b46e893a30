"""What a single HARE model and a bag of them share: a risk score and residuals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from ...core import options
from ...core.arrays import FloatArray
from ...data.outcomes import IntervalOutcome
from ...data.ties import cause_intervals, interval_loglik, interval_note, stated_intervals
from ...formula import Design, Rows
from ...results import RegressionResults, per_row, shared_fields
from ...results.specification import Specification, specification_of
from .observed import Observations

_LARGEST = 1e300


def hazard_fields(
    design: Design, rows: Rows, keywords: dict[str, Any], observed: Observations
) -> dict[str, Any]:
    """The fields of `HazardResults`."""
    inexact = int(observed.units.repeats[observed.outcome.inexact].sum())
    return shared_fields(design, rows, keywords) | {
        "risk_times": risk_times(rows),
        "n_inexact": 0 if isinstance(rows.outcome, IntervalOutcome) else inexact,
    }


def risk_times(rows: Rows) -> FloatArray:
    """The first entry time, then nine times that divide the follow-up up to the events evenly."""
    y = rows.follow_up
    events = y.time[y.event]
    start = 0.0 if y.entry is None else float(y.entry.min())
    middle = float(
        np.average(events, weights=None if rows.weights is None else rows.weights[y.event])
    )
    end = min(2 * middle - start, events.max()) if middle > start else y.time.max()
    return start + (end - start) * np.arange(10) / 9


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HazardResults(RegressionResults):
    """What stepwise, bagged and smooth HARE fits have in common.

    Examples:
        >>> import hazreg
        >>> gbsg = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.hare("Surv(time, event) ~ nodes", gbsg)
        >>> fit.residuals("cox-snell").sum().round().item(), fit.n_events
        (299.0, 299)
    """

    model_name: ClassVar[str] = "hare"

    risk_times: FloatArray
    n_inexact: int = 0
    """How many events were taken to lie in an interval, because times are heavily tied."""

    @staticmethod
    def upgrade(fields: dict[str, Any], version: int) -> None:
        if version < 3:
            fields.pop("zero_time", None)
            fields["n_inexact"] = 0
            if fields["options"].get("min_events") == 5:  # It was the default.
                fields["options"]["min_events"] = None

    def reselection(self, keep: Sequence[str] = (), strictness: float = 1.0) -> Specification[Self]:
        return self._specification_with(keep)

    def _specification_with(self, keep: Sequence[str], **changes: Any) -> Specification[Self]:
        kept = [*(self.options.get("keep") or ()), *keep] or None
        return specification_of(self.model_name, self.options | {"keep": kept, **changes})

    def risk_scores(self, rows: Rows) -> FloatArray:
        """The log of the mean cumulative hazard over `risk_times`.

        Under proportional hazards that is the linear predictor, plus a constant.
        """
        curves, start = self.complete_curves(rows), self.risk_times[0]
        if start > self.first_entry:  # A model saved before curves ran from the first entry.
            curves = curves.given(start)
        # Far from the data a hazard leaves the range of floats. Such a row ranks first or last.
        cumhaz = np.minimum(curves.evaluate("cumhaz", self.risk_times[None, 1:]), _LARGEST)
        mean = np.maximum(cumhaz.mean(axis=1), 1 / _LARGEST)
        return np.log(np.where(cumhaz[:, -1] == _LARGEST, _LARGEST, mean))

    def residuals(self, type: str = "martingale", newdata: Any = None) -> pd.Series:
        """A residual for each training row, or for each row of `newdata`.

        `type` is "cox-snell", the cumulative hazard over the row's time at risk, which under a
        good model is a censored unit exponential; or "martingale", the event indicator less that.
        For an event that lies in an interval, each is its expected value over that interval.

        Args:
            type: "martingale" or "cox-snell".
            newdata: A table of outcomes and covariates. By default the training rows.

        Returns:
            A Series with the index of the data.
        """
        options.choice("type", type, ("martingale", "cox-snell"))
        rows = self.rows_at_risk(newdata)
        y, curves = rows.follow_up, self.complete_curves(rows)
        stated = (
            stated_intervals(rows.outcome) if isinstance(rows.outcome, IntervalOutcome) else None
        )
        if stated or self.n_inexact:
            outcome = stated or cause_intervals(y, rows.competing, rows.units)
            expected = curves.cumhaz_at_risk(replace(y, time=outcome.lower))
            within = np.clip(curves.cumhaz_at_risk(outcome.y) - expected, 0, _LARGEST)
            expected += outcome.inexact * (1 - within * interval_loglik(within)[1])
        else:
            expected = curves.cumhaz_at_risk(y)
        return per_row(rows, y.event - expected if type == "martingale" else expected, type)

    def _notes_on_times(self) -> list[str]:
        return interval_note(self.n_inexact)

    @property
    def _plot_start(self) -> float:
        return float(self.risk_times[0])
