"""Users' arrays, checked: the subjects who are scored, and what was predicted for them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ..core.arrays import BoolArray, FloatArray, IntArray
from ..core.errors import HazregError
from ..core.surv import Surv, make_surv
from ..core.timefix import tie_close_times, tie_sorted_in_proportion
from ..curves import StateCurves, SurvivalCurves
from ..curves.bands import effective_clusters
from ..data.episodes import join_episodes
from ..data.outcomes import IntervalOutcome, Outcome, StateOutcome, StateSpace, follow_up_of
from ..data.ties import EventIntervals, event_intervals
from ..data.units import Draw, SamplingUnits
from .causes import first_entry, has_causes, read_status

Curves = TypeVar("Curves", bound=SurvivalCurves | StateCurves)


@dataclass(frozen=True, eq=False)
class Scored:
    """The rows that a metric is computed on, and what they stand for."""

    surv: Surv
    """Under competing risks, its event is that of any cause."""
    units: SamplingUnits
    strata: IntArray | None = None
    """Codes from 0. Only rows with the same code are compared with each other."""
    competing: BoolArray | None = None
    """Which rows end in an event other than the `cause` that is scored."""
    cause: str | None = None
    superfluous: BoolArray | None = None
    """With several states, the rows that come after the subject's event. They weigh nothing."""
    outcome: Outcome | None = None
    """As it was observed, if that is more than `surv` tells."""
    intervals: EventIntervals | None = None
    """Where each event lies, for the likelihood."""
    limitation: str | None = None
    """Why no score but the likelihood has a meaning for this outcome."""

    @classmethod
    def of(
        cls,
        outcome: Outcome,
        units: SamplingUnits,
        cause: Any = None,
        space: StateSpace | None = None,
    ) -> "Scored":
        """Any outcome. Among states the event is the first entry into `cause`, or else any move."""
        y = follow_up_of(outcome)
        if isinstance(outcome, IntervalOutcome):
            if (y.event & ~outcome.is_exact).any():
                return cls(y, units, outcome=outcome, limitation="times are interval-censored")
            if (y.time < 0).any():
                return cls(y, units, outcome=outcome, limitation="some times are negative")
        if not isinstance(outcome, StateOutcome):
            return cls(y, units)
        if cause is None:
            return cls(y, units, outcome=outcome)
        space = space or outcome.space
        state = space.cause(cause)
        y, competing, superfluous = first_entry(outcome, units, state, space)
        return cls(y, units, None, competing, space.states[state], superfluous, outcome)

    def with_intervals(self) -> "Scored":
        """Decide, once for all folds, which events are so tied that they count as intervals."""
        y = follow_up_of(self.outcome or self.surv)
        if isinstance(self.outcome, IntervalOutcome):
            lower = self.outcome.lower
        elif not y.time.any():  # Only step curves are fitted to these, and they have no density.
            lower = y.time
        else:
            y = tie_close_times(y, tie_sorted_in_proportion)
            episodes = join_episodes(np.empty((len(y), 0)), y, self.units)
            joined, time = event_intervals(episodes.y, episodes.units), y.time.copy()
            time[episodes.last_row] = joined.y.time
            y, lower = replace(y, time=time), np.minimum(joined.lower[episodes.of_row], time)
        lower = lower if y.entry is None else np.maximum(lower, y.entry)
        return replace(self, intervals=EventIntervals(y, lower))

    def __len__(self) -> int:
        return len(self.surv)

    @property
    def cases(self) -> BoolArray:
        """Which rows end in the event that is scored."""
        return self.surv.event if self.competing is None else self.surv.event & ~self.competing

    @property
    def weights(self) -> FloatArray | None:
        if self.superfluous is None:
            return self.units.weights
        return self.units.weights_or_ones * ~self.superfluous

    @property
    def weights_or_ones(self) -> FloatArray:
        return np.ones(len(self)) if (weights := self.weights) is None else weights

    @property
    def subject_shares(self) -> FloatArray:
        """The weights that average over subjects, each on its first row. They sum to 1."""
        first, weights = self.units.first_rows(self.surv), np.zeros(len(self))
        weights[first] = self.weights_or_ones[first]
        return weights / weights.sum()

    @cached_property
    def clusters(self) -> float | None:
        """The effective number of clusters, on which the width of an interval depends."""
        if (cluster := self.units.cluster) is None:
            return None
        return float(effective_clusters(self.subject_shares, cluster, np.zeros_like(cluster))[0])

    def take(self, rows: Any) -> "Scored":
        """Some of the rows, given by a mask or by positions without repeats."""
        return self.drawn(Draw(rows, self.units.take(rows)))

    def drawn(self, draw: Draw) -> "Scored":
        """The rows of a resample or a fold."""
        taken: dict[str, Any] = {}
        for name in ("surv", "strata", "competing", "superfluous", "outcome", "intervals"):
            if (part := getattr(self, name)) is not None:
                is_array = isinstance(part, np.ndarray)
                taken[name] = part[draw.rows] if is_array else part.take(draw.rows)
        return replace(self, units=draw.units, **taken)

    def require_times(self, purpose: str) -> None:
        """Refuse an outcome that has only a likelihood. `purpose` starts the sentence."""
        if self.limitation:
            raise HazregError(
                f"{purpose} cannot be checked against this outcome, since {self.limitation}. "
                "Use the held-out log-likelihood of evaluate, cross_validate or compare."
            )

    def standard_error(self, influence: FloatArray) -> float:
        """The infinitesimal jackknife, from each row's derivative by its weight, times that."""
        if self.weights is not None:
            influence = influence / np.where(self.weights > 0, self.weights, np.inf)
        return float(np.sqrt(self.units.variance(influence)))

    def same_rows_as(self, other: "Scored") -> bool:
        def parts(rows: Scored) -> list[Any]:
            y, units = rows.surv, rows.units
            return [y.time, y.event, rows.cases, units.groups, units.repeats]

        return all(map(np.array_equal, parts(self), parts(other)))

    @property
    def origin(self) -> float:
        """The first entry. Scores are of subjects who were free of the event then."""
        entry = self.surv.entry
        return 0.0 if entry is None else float(entry[self.weights_or_ones > 0].min())

    @cached_property
    def has_late_entry(self) -> bool:
        """Whether some subject's follow-up starts after the first entry."""
        y = self.surv
        return y.entry is not None and bool(y.entry[self.units.first_rows(y)].max() > self.origin)

    def why_no_single_risk(self, prediction: Any, horizon: float) -> str | None:
        """Why a subject has no one outcome and predicted risk by `horizon`, or None if all do.

        A curve holds its row's covariates fixed from the start, so a later row's would use the
        future. `prediction` is curves, or an array with a row for each of these rows.
        """
        y, units = self.surv, self.units
        if y.entry is None:
            return None
        if units.identified:
            row, following = units.successions(y)
        else:  # Any two rows of a cluster might be one subject's.
            assert units.cluster is not None
            order = np.lexsort((y.time, units.cluster))
            alike = np.diff(units.cluster[order]) == 0
            row, following = order[:-1][alike], order[1:][alike]
        if self.superfluous is not None:
            counted = ~self.superfluous[following]
            row, following = row[counted], following[counted]
        if not len(row):
            return None
        if isinstance(prediction, SurvivalCurves):
            prediction = prediction.evaluate("cumhaz", np.array([[horizon]]))
        unless = "" if units.identified else ", unless a cluster holds several subjects: pass id"
        if not np.allclose(prediction[row], prediction[following], rtol=1e-6, atol=0):
            return f"covariates change during follow-up{unless}"
        if (y.event[row] & (y.time[row] <= y.entry[following])).any():
            return f"follow-up goes on after an event{unless}"
        return None

    def require_single_risk(self, prediction: Any, horizon: float) -> None:
        if reason := self.why_no_single_risk(prediction, horizon):
            raise HazregError(
                f"This needs one predicted risk and one outcome for each subject, but {reason}. "
                "Use the covariates known at the start, and follow-up to the first event."
            )


def read_scored(
    time: Any,
    event: Any,
    prediction: Any = None,
    *,
    cause: Any = None,
    strata: Any = None,
    **about_rows: Any,
) -> Scored:
    """Check the arguments that all metrics share, and that `prediction` is in their order."""
    _check_order(time, strata=strata)
    outcome, units, space = read_outcome(time, event, prediction, cause is not None, **about_rows)
    if space is not None:
        cause = space.states[space.cause(cause)]
    strata = _read_labels("strata", strata, len(outcome))
    codes = None if strata is None else pd.factorize(strata)[0]
    return replace(Scored.of(outcome, units, cause, space), strata=codes)


def read_outcome(
    time: Any,
    event: Any,
    prediction: Any = None,
    by_cause: bool = False,
    *,
    entry: Any = None,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
) -> tuple[Surv | StateOutcome, SamplingUnits, StateSpace | None]:
    """The outcome, what its rows stand for, and any causes that it may have."""
    _check_order(
        time, event=event, prediction=prediction, entry=entry, weights=weights, id=id,
        cluster=cluster,
    )  # fmt: skip
    space = prediction.distributions.space if isinstance(prediction, StateCurves) else None
    by_cause = by_cause or space is not None or has_causes(event)
    times = in_days("time", time, time), in_days("entry", entry, time)
    surv = make_surv(times[0], None if by_cause else event, times[1])
    if (size := len(surv)) == 0:
        raise HazregError("There are no rows to score.")
    units = SamplingUnits.declare(
        size,
        surv,
        weights=_read_weights(weights, size),
        weight_type=weight_type,
        id=False if id is False else _read_labels("id", id, size),
        cluster=_read_labels("cluster", cluster, size),
    )
    units.require_groups("A score's standard error")
    outcome, space = read_status(surv, event, space) if by_cause else (surv, None)
    return outcome, units, space


def in_days(name: str, values: Any, time: Any) -> Any:
    """Durations as days, which is how a formula reads them. Anything else stays as it is."""
    if not _are_durations(values):
        return values
    if not _are_durations(time):
        raise HazregError(
            f"{name} holds durations, but time holds numbers, whose unit is not known. "
            f"Give {name} as numbers in that unit."
        )
    days = pd.to_timedelta(np.ravel(values)).to_numpy() / np.timedelta64(1, "D")
    return days.reshape(np.shape(values))[()]


def _are_durations(values: Any) -> bool:
    return pd.api.types.infer_dtype(np.ravel(values)).startswith("timedelta")


def _read_weights(values: Any, size: int) -> FloatArray | None:
    if values is None:
        return None
    weights = read_numbers("weights", values, size)
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise HazregError("weights must be finite and not negative, and not all 0.")
    return weights


def read_numbers(name: str, values: Any, size: int, columns: int | None = None) -> FloatArray:
    """A number for each of `size` rows, or `columns` of them, with none missing."""
    try:
        given = np.asarray(values)
        if given.dtype.kind in "mMUSc":
            raise TypeError
        if given.dtype.kind == "O":
            given = np.where(pd.isna(given), np.nan, given)
        numbers = given.astype(np.float64, copy=False)
    except (TypeError, ValueError):
        raise HazregError(f"{name} must be numbers, not {values!r:.80}.") from None
    shape = (size,) if columns is None else (size, columns)
    if numbers.shape != shape:
        if columns not in (None, 1) or numbers.shape not in ((size,), (size, 1)):
            each = "a value" if columns is None else f"a value for each of {columns} times and"
            raise HazregError(
                f"{name} must have {each} for each of the {size} rows, but has shape "
                f"{numbers.shape}."
            )
        numbers = numbers.reshape(shape)
    _refuse_missing(name, np.isnan(numbers) if columns is None else np.isnan(numbers).any(axis=1))
    return numbers


def _read_labels(name: str, values: Any, size: int) -> pd.Series | None:
    if values is None:
        return None
    if np.shape(values) != (size,):
        raise HazregError(f"{name} must have a label for each of the {size} rows.")
    labels = pd.Series(values, copy=False)
    _refuse_missing(name, labels.isna().to_numpy())
    return labels


def of_scored_cause(prediction: Any, scored: Scored) -> Any:
    """`StateCurves` as one minus the incidence of the cause. Anything else stays as it is."""
    if not isinstance(prediction, StateCurves):
        return prediction
    origin = scored.origin
    return (prediction.given(origin) if origin > 0 else prediction).of_cause(scored.cause)


def read_curves(curves: Curves, size: int) -> Curves:
    if not isinstance(curves, SurvivalCurves | StateCurves):
        raise HazregError(
            f"This needs the curves that fit.predict(data) returns, not {type(curves).__name__}."
        )
    if len(curves) != size:
        raise HazregError(f"There are {len(curves)} curves for {size} rows. Predict for each row.")
    _refuse_missing("The prediction", ~curves.complete)
    return curves


def _refuse_missing(name: str, missing: Any) -> None:
    if missing.any():
        raise HazregError(
            f"{name} is missing for {missing.sum()} of {len(missing)} rows, first at position "
            f"{missing.argmax()}. Drop those rows, or use hazreg.evaluate, which does."
        )


def _check_order(time: Any, **others: Any) -> None:
    """Rows go by position, so the same labels in another order are surely a mistake."""
    if not isinstance(time, pd.Series):
        return
    for name, values in others.items():
        if isinstance(values, pd.Series | pd.DataFrame | SurvivalCurves | StateCurves):
            index = values.index
            differs = len(index) == len(time) and not index.equals(time.index)
            if differs and index.isin(time.index).all() and time.index.isin(index).all():
                raise HazregError(
                    f"time and {name} have the same row labels in different orders. Put them in "
                    "one order, or pass plain arrays to match them by position."
                )
