"""Users' arrays, checked: the subjects who are scored, and what was predicted for them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import FloatArray, IntArray
from ..core.errors import HazregError
from ..core.surv import Surv, make_surv
from ..curves import SurvivalCurves


@dataclass(frozen=True, eq=False)
class Scored:
    """The rows that a metric is computed on. Strata and clusters are codes from 0."""

    surv: Surv
    weights: FloatArray | None = None
    strata: IntArray | None = None
    cluster: IntArray | None = None

    def __len__(self) -> int:
        return len(self.surv)

    @property
    def weights_or_ones(self) -> FloatArray:
        return np.ones(len(self)) if self.weights is None else self.weights

    def standard_error(self, influence: FloatArray) -> float:
        """The infinitesimal jackknife: the root sum of squares of the clusters' influences."""
        totals = influence if self.cluster is None else np.bincount(self.cluster, influence)
        return float(np.sqrt(totals @ totals))

    def same_rows_as(self, other: "Scored") -> bool:
        def parts(rows: Scored) -> list[Any]:
            return [rows.surv.time, rows.surv.event, rows.cluster]

        return all(map(np.array_equal, parts(self), parts(other)))


def read_scored(
    time: Any,
    event: Any,
    prediction: Any = None,
    *,
    entry: Any = None,
    weights: Any = None,
    strata: Any = None,
    cluster: Any = None,
) -> Scored:
    """Check the arguments that all metrics share, and that `prediction` is in their order."""
    _check_order(
        time, event=event, prediction=prediction, entry=entry, weights=weights, strata=strata,
        cluster=cluster,
    )  # fmt: skip
    surv = make_surv(time, event, entry)
    if len(surv) == 0:
        raise HazregError("There are no rows to score.")
    codes = [read_codes(*named, len(surv)) for named in [("strata", strata), ("cluster", cluster)]]
    return Scored(surv, read_weights(weights, len(surv)), *codes)


def read_weights(values: Any, size: int) -> FloatArray | None:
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


def read_codes(name: str, values: Any, size: int) -> IntArray | None:
    if values is None:
        return None
    if np.shape(values) != (size,):
        raise HazregError(f"{name} must have a label for each of the {size} rows.")
    codes = pd.factorize(pd.Series(values, copy=False))[0].astype(np.int64, copy=False)
    _refuse_missing(name, codes < 0)
    return codes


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
