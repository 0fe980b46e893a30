"""What every fitted model offers. A family supplies its distributions and its summary."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
import patsy

from ..core.arrays import BoolArray, FloatArray
from ..core.errors import HazregError, listing
from ..core.keywords import explain_attribute, with_checked_keywords
from ..curves import Distributions, SurvivalCurves
from ..curves.conditional import conditional
from ..curves.step import StepDistributions
from ..data.units import UnitCounts
from ..formula import Design, ModelFrame, Rows
from ..formula.at_risk import find_at_risk
from ..formula.model_frame import DATA_KEYWORDS, own_keywords, prepare_again
from ..formula.observed import has_outcome, require_restated, with_units, without_declined
from ..report.summary import Summary
from .changing import changing_covariates, time_periods
from .ranges import Ranges, input_ranges, warn_if_far
from .specification import Specification, specification_of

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

    Examples:
        >>> import hazreg
        >>> lung = hazreg.datasets.load("lung")
        >>> fit = hazreg.coxph("Surv(time, status) ~ age + sex", lung)
        >>> fit.nobs, fit.n_events
        (228, 165)
        >>> text = str(fit.summary())
        >>> fit.predict({"age": 60, "sex": [1, 2]}).median().tolist()
        [286.0, 428.0]
        >>> fit.refit(lung[lung.age > 60]).nobs
        134
        >>> fit.save("lung.hazreg")
    """

    model_name: ClassVar[str]
    """The name of the function that fits this model, as exported by `hazreg`."""

    design: Design
    """How the formula turns a table into columns. `design_info` describes it."""
    options: dict[str, Any]
    """The model's own keywords, with which `refit` repeats the fit."""
    nobs: int
    """The number of rows used."""
    n_events: int
    """The number of events. Frequency weights count, and sampling weights do not."""
    n_dropped: int
    """The number of rows left out for missing values."""
    max_time: float
    """The end of follow-up in the training rows."""
    first_entry: float
    """The start of follow-up in the training rows. Curves are those of subjects alive then."""
    ranges: Ranges
    """The minimum and maximum training value of each numeric covariate."""
    changing: tuple[str, ...]
    """The covariates that changed during some subject's follow-up."""
    time_periods: tuple[str, ...]
    """Those of them that only number periods of follow-up, and so cannot be held constant."""
    unit_counts: UnitCounts
    """The type of the weights, and the numbers of subjects and clusters."""
    training: Rows | None = field(default=None, metadata=PATIENT_ROWS)
    """The rows that were fitted, or None in a saved model."""

    def __init_subclass__(cls) -> None:
        for name in ("predict", "summary"):  # R's have keywords that these lack.
            if name in vars(cls):
                setattr(cls, name, with_checked_keywords(vars(cls)[name]))

    if not TYPE_CHECKING:  # To a type checker, `__getattr__` would make every name valid.
        __getattr__ = explain_attribute

    @abstractmethod
    def distributions(self, rows: Rows) -> Distributions:
        """The survival distributions of complete rows."""

    @abstractmethod
    def summary(self) -> Summary:
        """The model's main results, as tables.

        Returns:
            A statsmodels `Summary`: print it, or use `as_html`, `as_latex` or `as_csv`.
        """

    @property
    def formula(self) -> str:
        """The model's formula, as text."""
        return self.design.formula

    @property
    def design_info(self) -> patsy.DesignInfo:
        """The design, as patsy's: ``patsy.dmatrix(fit.design_info, newdata)`` is its matrix."""
        return self.design.info

    @property
    def follow_up(self) -> tuple[float, float]:
        """The first entry and the last time in the training rows."""
        return self.first_entry, self.max_time

    @property
    def imputed_fits(self) -> tuple[Any, ...]:
        """The fit to each completed table, if this one is pooled; and otherwise itself alone."""
        return (self,)

    @property
    def complete_df(self) -> float:
        """The degrees of freedom that Rubin's rules take each of the `imputed_fits` to have."""
        return np.inf

    @property
    def selects_terms(self) -> bool:
        """Whether the terms were chosen from the data, so that Wald intervals are too narrow."""
        return False

    @property
    def is_shrunk(self) -> bool:
        """Whether a penalty shrinks every effect, so that `reselection` lifts it from some."""
        return any(fit is not self and fit.is_shrunk for fit in self.imputed_fits)

    @property
    def is_proportional(self) -> bool:
        """Whether hazard ratios are constant in time in any refit, and not just in this fit."""
        return False

    @property
    def is_linear(self) -> bool:
        """Whether the log hazard ratio is the design's columns times `coefficients`."""
        return False

    @property
    def only_cause(self) -> str | None:
        """The one cause among several that it models, as a Fine-Gray model does, or else None."""
        return None

    def reselection(self, keep: Sequence[str] = (), strictness: float = 1.0) -> Specification[Self]:
        """The specification for resamples, in which any selection of terms is repeated.

        The design columns in `keep` stay in, and a term must gain `strictness` times what it had
        to gain in this fit.
        """
        return self.specification

    @property
    def weight_type(self) -> str | None:
        """Either "frequency" or "sampling", or None if the fit has no weights."""
        return self.unit_counts.weight_type

    @property
    def n_clusters(self) -> int | None:
        """The number of clusters, or None if the fit has none."""
        return self.unit_counts.n_clusters

    @property
    def specification(self) -> Specification[Self]:
        """The model's own keywords, which fit it again to any model frame."""
        return specification_of(self.model_name, self.options)

    @staticmethod
    def upgrade(fields: dict[str, Any], version: int) -> None:
        if version < 3:  # The type of the weights was not recorded, so a refit asks for it.
            fields |= {"unit_counts": UnitCounts(), "first_entry": 0.0, "ranges": {}}
            fields |= {"changing": (), "time_periods": ()}

    @with_checked_keywords
    def predict(self, newdata: Any = None) -> SurvivalCurves:
        """The survival distribution of each row of `newdata`, or of each training row.

        Args:
            newdata: A table of covariates. By default the training rows.

        Returns:
            A curve for each row, in the order of the data.
        """
        rows = self._rows_to_predict(newdata)
        return SurvivalCurves(
            self.from_first_entry(rows), rows.index, rows.complete, self.follow_up
        )

    def complete_curves(self, rows: Rows) -> SurvivalCurves:
        """The curves of the complete `rows` alone, numbered from 0."""
        return SurvivalCurves.of(self.from_first_entry(rows))

    def from_first_entry(self, rows: Rows) -> Distributions:
        """Nobody was observed before the first entry, so a smooth hazard counts only from then."""
        self._require_baselines(rows)
        distributions = self.distributions(rows)
        if self.first_entry == 0 or distributions.jump_times is not None:
            return distributions
        return conditional(distributions, np.full((len(rows), 1), self.first_entry))

    def rows(
        self, newdata: Any = None, *, outcome: bool = False, asked: BoolArray | None = None
    ) -> Rows:
        """`newdata` (or its `asked` rows) under this design, or for None the training rows."""
        if newdata is not None:
            rows = self.design.rows(newdata, outcome=outcome, asked=asked)
            warn_if_far(self.ranges, input_ranges(self.design, rows, newdata))
            return rows
        if self.training is None:
            raise HazregError(
                "This needs the training rows, and a saved model holds none. "
                "Pass the data, or fit the model to them again with fit.refit(data)."
            )
        return self.training

    def rows_at_risk(self, newdata: Any = None, *, outcome: bool = True, id: Any = None) -> Rows:
        """As `rows`, but a fit to one transition takes only those in the state that it leaves.

        A table without the outcome's columns holds profiles of covariates, which are all taken.
        """
        if newdata is None or not has_outcome(self.design, newdata):
            return self.rows(newdata, outcome=outcome)
        asked, competing = find_at_risk(self.design, newdata, id, outcome)
        rows = self.rows(newdata, outcome=outcome, asked=asked)
        return rows if competing is None else replace(rows, competing=competing[rows.in_table])

    def model_frame(self, **about_units: Any) -> ModelFrame:
        """The design and the training rows, with any `weights`, `weight_type`, `id` or `cluster`.

        Those that are None stay as they were fitted.
        """
        frame = ModelFrame(self.design, self.rows())
        given = {name: value for name, value in about_units.items() if value is not None}
        if not given:
            return frame
        own, source = frame.rows.units, frame.table
        keywords = own_keywords(own) | {
            name: value if name == "weight_type" else frame.aligned(name, value)
            for name, value in given.items()
        }
        if "weights" in given and "weight_type" not in given:
            keywords["weight_type"] = None
        everyone = replace(frame.rows, complete=np.ones(len(source), dtype=bool))
        read = with_units(self.design, everyone, source, keywords, own.weight_type)
        return frame.with_units(read.units)

    def observed(self, newdata: Any = None, *, outcome: bool = True, **about_units: Any) -> Rows:
        """The rows of `newdata`, or the training rows, with their outcome and their units.

        `about_units` are an analysis's `weights`, `weight_type`, `id` and `cluster`. Those that are
        None are read as the fit read its own, if `newdata` has the columns. Those that the fit took
        as arrays must be given for rows with an outcome, if only as False.
        """
        if newdata is None:
            return self.model_frame(**about_units).rows
        rows = self.rows_at_risk(newdata, outcome=outcome, id=about_units.get("id"))
        if outcome:
            require_restated(self, about_units, ("weights", "id", "cluster"))
        elif has_outcome(self.design, newdata):  # A mean over subjects needs no clusters.
            require_restated(self, about_units, ("weights", "id"))
        return with_units(self.design, rows, newdata, about_units, self.unit_counts.weight_type)

    def refit(self, data: Any = None, **changes: Any) -> Self:
        """Repeat the whole fit on `data` (or the training rows), with any keyword changed.

        The fit's `subset` is taken of `data` too, unless you pass ``subset=None``. On the training
        rows, the formula keeps its knots, centres and cut points.

        Args:
            data: Another table. By default the training rows.
            **changes: The model's keywords that should differ from this fit's.

        Returns:
            A new fit. This one is not changed.
        """
        formula = changes.pop("formula", None)
        about_data = {name: changes.pop(name) for name in DATA_KEYWORDS if name in changes}
        about_data = without_declined(about_data)
        specification = specification_of(self.model_name, self.options | changes)
        if data is None:
            frame = self.model_frame()
            if formula is not None or about_data:
                frame = frame.revised(formula, **about_data)
            return specification.fit(frame)
        repeated: dict[str, Any] = dict(self.design.arguments)
        for keyword, text in repeated.items():
            if text is None and keyword not in about_data:
                none = False if keyword in ("weights", "id", "cluster") else None
                raise HazregError(
                    f"The model's {keyword} came as an array, which belongs to the original data. "
                    f"Pass {keyword}= again, as in fit.refit(data, {keyword}=...), or "
                    f"{keyword}={none} if there is none."
                )
        weights = about_data.get("weights", repeated.get("weights"))
        if isinstance(weights, str) and weights == repeated.get("weights"):
            repeated["weight_type"] = self.weight_type
        repeated["functions"] = self.options.get("functions") or self.design.functions
        read, keywords = partial(specification.prepare, data=data), repeated | about_data
        return specification.fit(
            prepare_again(self.design, formula or self.formula, read, keywords)
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to the file `path`, without its training rows, for `hazreg.load`.

        If that fails, a file that is already there stays as it was.

        Args:
            path: Where to write. By convention the name ends in .hazreg.
        """
        from ..storage import write_model

        write_model(self, path)

    def for_saving(self) -> Self:
        """This fit, with whatever it computes lazily from its training rows filled in."""
        return self

    def _rows_to_predict(self, newdata: Any) -> Rows:
        if self.time_periods:
            raise HazregError(
                f"{self.time_periods[0]} marks periods of follow-up, so it cannot stay constant, "
                "as a predicted curve would assume. For effects that change with time and "
                "their curves, fit hare() to the follow-up as it was before it was split."
            )
        return self.rows(newdata)

    def _require_baselines(self, rows: Rows) -> None:
        if rows.new_strata:
            raise HazregError(
                f"The model has no baseline hazard for {listing(rows.new_strata)}, so it cannot "
                f"predict curves there. Its strata are {listing(self.design.strata_levels, 20)}."
            )

    def _summary(
        self,
        title: str,
        facts: Mapping[str, object],
        tables: Mapping[str, pd.DataFrame],
        notes: Sequence[str] = (),
    ) -> Summary:
        shared: dict[str, object] = {
            "Formula": self.formula,
            "No. observations": self.nobs,
            "No. events": self.n_events,
            "Dropped (missing)": self.n_dropped,
        }
        shared |= unit_facts(self.design, self.unit_counts, self.nobs)
        return Summary(title, {**shared, **facts}, tables, notes)

    def __repr__(self) -> str:
        return f"<{self.model_name}: {self.formula}; {self.nobs} rows, {self.n_events} events>"

    def _repr_html_(self) -> str:
        return self.summary().as_html()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RegressionResults(Results):
    """A fitted model that ranks subjects by their covariates.

    Examples:
        >>> import hazreg
        >>> lung = hazreg.datasets.load("lung")
        >>> fit = hazreg.coxph("Surv(time, status) ~ age + sex", lung)
        >>> patients = {"age": [50, 70], "sex": 1}
        >>> fit.risk(patients).round(2).tolist()
        [-0.01, 0.33]
        >>> ax = fit.plot({"woman of 60": {"age": 60, "sex": 2}})
    """

    @property
    def has_additive_score(self) -> bool:
        """Whether the risk score is a sum over the terms of the formula."""
        return self.is_linear

    @abstractmethod
    def risk_scores(self, rows: Rows) -> FloatArray:
        """One score per complete row."""

    def risk(self, newdata: Any = None) -> pd.Series:
        """A score for each row of `newdata`, higher meaning an earlier event.

        Args:
            newdata: A table of covariates. By default the training rows.

        Returns:
            A Series with the index of the data.
        """
        rows = self.rows(newdata)
        return per_row(rows, self.risk_scores(rows), "risk")

    def plot(self, profiles: Any, times: Any = None, ax: Any = None) -> Any:
        """Draw the survival curve of each profile, beside its hazard unless the curves are steps.

        Args:
            profiles: A table with a row per profile, whose index labels the curves, or a dict from
                labels to dicts of covariates. It may also be curves that were already predicted,
                such as those along a covariate path or from `SurvivalCurves.given`.
            times: The times at which the curves are drawn. By default the span of follow-up.
            ax: The axes to draw on: a pair, or one for step curves. By default new ones.

        Returns:
            The matplotlib axes.
        """
        from ..plots.curves import plot_curves

        profiles = profile_table(profiles)
        curves = profiles if isinstance(profiles, SurvivalCurves) else self.predict(profiles)
        jumps = curves.distributions.jump_times
        if times is None:
            times = np.linspace(self._plot_start, self.max_time, _PLOT_POINTS)
            if jumps is not None and len(jumps) <= _MOST_JUMPS:
                steps = jumps
                if isinstance(curves.distributions, StepDistributions):
                    # A curve along a covariate path is NaN after its end, so its line stops there.
                    steps = np.append(jumps, curves.distributions.follow_up_end * (1 + 1e-6))
                times = np.union1d(times[[0, -1]], steps[steps <= self.max_time])
        quantities = ("hazard", "survival") if jumps is None else ("survival",)
        return plot_curves(curves, times, quantities, ax)

    @property
    def _plot_start(self) -> float:
        return self.first_entry


def profile_table(profiles: Any) -> Any:
    """A dict from labels to dicts of covariates becomes a table. Anything else stays as it is."""
    if isinstance(profiles, dict) and all(isinstance(p, dict) for p in profiles.values()):
        return pd.DataFrame.from_dict(profiles, orient="index")
    return profiles


def unit_facts(design: Design, counts: UnitCounts, n_rows: int) -> dict[str, object]:
    """The lines of a summary that say what the rows stand for."""
    facts: dict[str, object] = {}
    if counts.n_subjects not in (None, n_rows):
        facts["No. subjects"] = counts.n_subjects
    if counts.n_clusters is not None:
        facts["No. clusters"] = counts.n_clusters
    if "weights" in design.arguments:
        unnamed = "estimated" if counts.weights_estimated else "given as values"
        facts["Weights"] = design.arguments["weights"] or unnamed
    if counts.weight_type is not None:
        facts["Weight type"] = counts.weight_type
    return facts


def check_model(fit: object, function: str) -> None:
    if not isinstance(fit, Results):
        raise HazregError(f"{function} needs a fitted hazreg model, not {type(fit).__name__}.")


def shared_fields(design: Design, rows: Rows, options: dict[str, Any]) -> dict[str, Any]:
    """The fields of `Results`, from what `prepare` returned."""
    periods = time_periods(design, rows)
    return {
        "design": design,
        "options": options,
        "nobs": len(rows),
        "n_events": int(rows.units.repeats @ rows.follow_up.event),
        "n_dropped": rows.n_dropped,
        "max_time": float(rows.follow_up.time.max()),
        "first_entry": 0.0 if rows.follow_up.entry is None else float(rows.follow_up.entry.min()),
        "ranges": input_ranges(design, rows),
        "changing": tuple(dict.fromkeys((*changing_covariates(design, rows), *periods))),
        "time_periods": periods,
        "unit_counts": rows.units.counts(),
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
