"""Users' arrays, checked: the subjects who are scored, and what was predicted for them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import FloatArray, IntArray
from ..core.errors import HazregError
from ..core.surv import Surv, make_surv
from ..curves import SurvivalCurves
from ..data.units import Draw, SamplingUnits


@dataclass(frozen=True, eq=False)
class Scored:
    """The rows that a metric is computed on, and what they stand for."""

    surv: Surv
    units: SamplingUnits
    strata: IntArray | None = None
    """Codes from 0. Only rows with the same code are compared with each other."""

    def __len__(self) -> int:
        return len(self.surv)

    @property
    def weights(self) -> FloatArray | None:
        return self.units.weights

    @property
    def weights_or_ones(self) -> FloatArray:
        return self.units.weights_or_ones

    def take(self, rows: Any) -> "Scored":
        """Some of the rows, given by a mask or by positions without repeats."""
        return self.drawn(Draw(rows, self.units.take(rows)))

    def drawn(self, draw: Draw) -> "Scored":
        """The rows of a resample or a fold."""
        strata = None if self.strata is None else self.strata[draw.rows]
        return Scored(self.surv.take(draw.rows), draw.units, strata)

    def standard_error(self, influence: FloatArray) -> float:
        """The infinitesimal jackknife, from each row's derivative by its weight, times that."""
        if self.weights is not None:
            influence = influence / np.where(self.weights > 0, self.weights, np.inf)
        return float(np.sqrt(self.units.variance(influence)))

    def same_rows_as(self, other: "Scored") -> bool:
        def parts(rows: Scored) -> list[Any]:
            return [rows.surv.time, rows.surv.event, rows.units.groups, rows.units.repeats]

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
    entry: Any = None,
    strata: Any = None,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
) -> Scored:
    """Check the arguments that all metrics share, and that `prediction` is in their order."""
    _check_order(
        time, event=event, prediction=prediction, entry=entry, strata=strata, weights=weights,
        id=id, cluster=cluster,
    )  # fmt: skip
    surv = make_surv(in_days("time", time, time), event, in_days("entry", entry, time))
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
    strata = _read_labels("strata", strata, size)
    return Scored(surv, units, None if strata is None else pd.factorize(strata)[0])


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


def read_curves(curves: Any, size: int) -> SurvivalCurves:
    if not isinstance(curves, SurvivalCurves):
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
        if isinstance(values, pd.Series | pd.DataFrame | SurvivalCurves):
            index = values.index
            differs = len(index) == len(time) and not index.equals(time.index)
            if differs and index.isin(time.index).all() and time.index.isin(index).all():
                raise HazregError(
                    f"time and {name} have the same row labels in different orders. Put them in "
                    "one order, or pass plain arrays to match them by position."
                )
