"""Users' arrays, checked: the subjects who are scored, and what was predicted for them."""

from dataclasses import dataclass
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

    def __init__(self, surv: Surv, units: Any = None, strata: Any = None, **old: Any) -> None:
        if units is None:  # TRANSITION
            weights, cluster = old.get("weights"), old.get("cluster")
            kind = None if weights is None else "sampling"
            units = SamplingUnits.declare(len(surv), weights=weights, weight_type=kind, id=cluster)
        vars(self).update(surv=surv, units=units, strata=strata)

    @property
    def cluster(self) -> IntArray | None:  # TRANSITION
        return self.units.groups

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
            return [rows.surv.time, rows.surv.event, rows.units.groups]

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
    return Scored(surv, None, codes[0], weights=read_weights(weights, len(surv)), cluster=codes[1])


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
