"""What every fitted model offers. A family supplies its distributions and its summary."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np
import pandas as pd

from ..core.arrays import FloatArray
from ..core.catalogue import model_function
from ..core.errors import HazregError
from ..curves import Distributions, SurvivalCurves
from ..formula import Design, Rows
from ..formula.rows import LEARNT
from ..numerics.weighting import are_counts
from ..report.columns import Columns
from ..report.layout import Layout, is_text_only

if TYPE_CHECKING:
    from ..report.summary import Summary

PATIENT_ROWS = {"patient_rows": True}
_PLOT_POINTS = 601
_MOST_JUMPS = 5000
"""Up to this many, a plot shows each step at its own time."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Results(ABC):
    """A fitted model.

    Subclasses are frozen dataclasses of plain data (numbers, strings, arrays, tuples, dicts and
    other such dataclasses), so that they pickle and save. Whatever describes single patients goes
    in a field with ``metadata=PATIENT_ROWS``, which is left out of a saved model.
    """

    model_name: ClassVar[str]
    """The name of the function that fits this model, as exported by `hazreg`."""

    design: Design
    options: dict[str, Any]
    """The model's own keywords, with which `refit` repeats the fit."""
    nobs: int
    """The number of rows used."""
    n_events: int
    n_dropped: int
    """The number of rows left out for missing values."""
    max_time: float
    """The end of follow-up in the training rows."""
    training: Rows | None = field(default=None, metadata=PATIENT_ROWS)

    @abstractmethod
    def distributions(self, rows: Rows) -> Distributions:
        """The survival distributions of complete rows."""

    @abstractmethod
    def summary(self) -> "Summary":
        """A statsmodels `Summary`: print it, or use `as_html`, `as_latex` or `as_csv`."""

    @property
    def formula(self) -> str:
        return self.design.formula

    @property
    def selects_terms(self) -> bool:
        """Whether the terms were chosen from the data, so that Wald intervals are too narrow."""
        return False

    @property
    def has_sampling_weights(self) -> bool:
        """Whether the weights are other than counts of repeated rows, as `robust=True` declares."""
        weights = self.rows().weights
        return weights is not None and bool(self.options.get("robust") or not are_counts(weights))

    def predict(self, newdata: Any = None) -> SurvivalCurves:
        """The survival distribution of each row of `newdata`, or of each training row."""
        rows = self.rows(newdata)
        return SurvivalCurves(self.distributions(rows), rows.index, rows.complete)

    def complete_curves(self, rows: Rows) -> SurvivalCurves:
        """The curves of the complete `rows` alone, numbered from 0."""
        return SurvivalCurves.of(self.distributions(rows))

    def rows(self, newdata: Any = None, *, outcome: bool = False) -> Rows:
        """`newdata` under this model's design, or for None the training rows."""
        if newdata is not None:
            return self.design.rows(newdata, outcome=outcome)
        if self.training is None:
            raise HazregError(
                "This needs the training rows, and a saved model holds none. "
                "Pass the data, or fit the model to them again with fit.refit(data)."
            )
        return self.training

    def refit(self, data: Any = None, **changes: Any) -> Self:
        """Repeat the whole fit on `data` (or the training rows), with any keyword changed.

        The fit's `subset` is taken of `data` too, unless you pass ``subset=None``. On the training
        rows, the formula keeps its knots, centres and cut points.
        """
        supplied = {"functions": self.design.functions} if self.design.functions else {}
        keywords = {**supplied, **self.options, **self.design.argument_columns, **changes}
        formula = keywords.pop("formula", self.formula)
        if data is None and (source := self.rows().source) is not None:
            data = source.copy(deep=False)
            data.attrs = source.attrs | {LEARNT: self.design.learnt}
        return model_function(self.model_name)(formula, data, **keywords)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to the file `path`, without its training rows, for `hazreg.load`.

        If that fails, a file that is already there stays as it was.
        """
        from ..storage import write_model

        write_model(self, path)

    def for_saving(self) -> Self:
        """This fit, with whatever it computes lazily from its training rows filled in."""
        return self

    def _summary(
        self,
        title: str,
        facts: Mapping[str, object],
        tables: Mapping[str, pd.DataFrame | Columns],
        notes: Sequence[str] = (),
    ) -> "Summary":
        shared: dict[str, object] = {
            "Formula": self.formula,
            "No. observations": self.nobs,
            "No. events": self.n_events,
            "Dropped (missing)": self.n_dropped,
        }
        if "weights" in self.design.argument_columns:
            shared["Weights"] = self.design.argument_columns["weights"]
        if is_text_only():
            return cast("Summary", Layout(title, {**shared, **facts}, tables, notes))
        from ..report.summary import Summary

        return Summary(title, {**shared, **facts}, tables, notes)

    def __repr__(self) -> str:
        return f"<{self.model_name}: {self.formula}; {self.nobs} rows, {self.n_events} events>"

    def _repr_html_(self) -> str:
        return self.summary().as_html()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RegressionResults(Results):
    """A fitted model that ranks subjects by their covariates."""

    @abstractmethod
    def risk_scores(self, rows: Rows) -> FloatArray:
        """One score per complete row."""

    def risk(self, newdata: Any = None) -> pd.Series:
        """A score for each row of `newdata`, higher meaning an earlier event."""
        rows = self.rows(newdata)
        return per_row(rows, self.risk_scores(rows), "risk")

    def plot(self, profiles: Any, times: Any = None, ax: Any = None) -> Any:
        """Draw the survival curve of each profile, beside its hazard unless the curves are steps.

        `profiles` is a table with a row per profile, whose index labels the curves, or a dict from
        labels to dicts of covariates. `times` defaults to the span of follow-up, and `ax` to new
        axes: a pair, or one for steps. Returns the axes.
        """
        from ..plots.curves import plot_curves

        if isinstance(profiles, dict) and all(isinstance(p, dict) for p in profiles.values()):
            profiles = pd.DataFrame.from_dict(profiles, orient="index")
        curves = self.predict(profiles)
        jumps = curves.distributions.jump_times
        if times is None:
            times = np.linspace(self._plot_start, self.max_time, _PLOT_POINTS)
            if jumps is not None and len(jumps) <= _MOST_JUMPS:
                times = np.union1d(times[[0, -1]], jumps[jumps <= self.max_time])
        quantities = ("hazard", "survival") if jumps is None else ("survival",)
        return plot_curves(curves, times, quantities, ax)

    @property
    def _plot_start(self) -> float:
        return 0.0


def check_model(fit: object, function: str) -> None:
    if not isinstance(fit, Results):
        raise HazregError(f"{function} needs a fitted hazreg model, not {type(fit).__name__}.")


def shared_fields(design: Design, rows: Rows, options: dict[str, Any]) -> dict[str, Any]:
    """The fields of `Results`, from what `prepare` returned."""
    return {
        "design": design,
        "options": options,
        "nobs": len(rows),
        "n_events": int(np.count_nonzero(rows.y.event)),
        "n_dropped": rows.n_dropped,
        "max_time": float(rows.y.time.max()),
        "training": rows,
    }


def per_row(rows: Rows, values: FloatArray, names: str | Sequence[str]) -> Any:
    """Label values of the complete rows, with NaN for the others: a Series for one name."""
    if len(rows) < len(rows.index):
        padded = np.full((len(rows.index), *values.shape[1:]), np.nan)
        padded[rows.complete] = values
        values = padded
    if isinstance(names, str):
        return pd.Series(values, index=rows.index, name=names)
    return pd.DataFrame(values, index=rows.index, columns=list(names))
