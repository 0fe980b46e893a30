"""A fitted HARE model, and its summary."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError
from ...curves.spline import SplineHazards
from ...formula import Rows
from ...inference import CoefficientResults
from ...results.specification import Specification
from .base import HazardResults
from .classes import compare_classes
from .model import LogHazard, arrays_to_terms
from .names import Vocabulary, knot_labels
from .settings import read_settings
from .terms import TIME, Term

if TYPE_CHECKING:
    from ...report.summary import Summary


@dataclass(frozen=True, eq=False)
class SearchPath:
    """The steps of a search, as columns."""

    actions: tuple[str, ...]
    variables: IntArray
    knots: FloatArray
    """With `variables`, the term that each step added or deleted, laid out as in `LogHazard`."""
    statistics: FloatArray
    sizes: IntArray
    logliks: FloatArray
    chosen: int
    penalty: float
    thin: tuple[str, ...]
    """The terms with too few events for which a first search was given up."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HareResults(HazardResults, CoefficientResults):
    """The result of `hare`. Coefficients are in the units of the data."""

    n_events: int | None  # type: ignore[assignment]
    """None for a model from polspline, which does not keep it."""
    log_hazard: LogHazard
    subjects: float
    """The n of BIC: rows, counted by their weights, with split follow-up counted once."""
    weight_scale: float = 1.0
    """What sampling weights were multiplied by, to sum to the effective sample size."""
    recurrent: bool = False
    """Whether some subject has several events."""
    search: SearchPath | None = None
    runaway: tuple[str, ...] = ()
    """Terms whose coefficients have no finite estimate."""

    @staticmethod
    def upgrade(fields: dict[str, Any], version: int) -> None:
        if version < 2:
            fields["recurrent"] = False

    @property
    def is_proportional(self) -> bool:
        restricted = self.options["prophaz"] or self.options["additive"] or not self.selects_terms
        return restricted and not self.time_varying

    def reselection(self, keep: Sequence[str] = (), strictness: float = 1.0) -> Specification[Self]:
        if self.search is None:
            return self.specification
        return self._specification_with(keep, penalty=strictness * self.search.penalty)

    @property
    def selects_terms(self) -> bool:
        return self.search is not None

    @property
    def df_model(self) -> int:
        """The number of estimated coefficients besides the intercept, as in statsmodels."""
        return super().df_model - 1

    @property
    def aic(self) -> float:
        return self._criterion(self.llf, self.df_model + 1, 2.0)

    @property
    def bic(self) -> float:
        return self._criterion(self.llf, self.df_model + 1, math.log(self.subjects))

    @property
    def basis(self) -> pd.DataFrame:
        """A row per term, in the order of `params`: the variable and exact knot of each factor.

        A factor without a knot is linear. `hare(..., basis=fit.basis)` fits these terms again.
        """
        columns = self._words.basis_columns(self.log_hazard.terms)
        return pd.DataFrame(columns, index=list(self.names)).astype(
            {"knot1": float, "knot2": float}
        )

    @property
    def knots(self) -> dict[str, list[float]]:
        """The knots of each variable that has any."""
        return {name: list(labels) for name, labels in self._knot_labels().items()}

    @property
    def time_varying(self) -> list[str]:
        """The design columns whose effect changes with time. Empty under proportional hazards."""
        varying = {t[1][0] for t in self.log_hazard.terms if len(t) == 2 and t[0][0] == TIME}
        return [self.design.columns[column] for column in sorted(varying)]

    @property
    def path(self) -> pd.DataFrame:
        """A row per step of the search: the term, its Rao or Wald statistic, and the result."""
        search = self.search
        if search is None:
            raise HazregError("The terms of this model were given, so there was no search.")
        terms = arrays_to_terms(search.variables, search.knots)
        return pd.DataFrame(
            {
                "action": search.actions,
                "term": self._words.names(terms, self.log_hazard),
                "statistic": search.statistics,
                "size": search.sizes,
                "llf": search.logliks,
                "criterion": self._criterion(search.logliks, search.sizes, search.penalty),
                "chosen": np.arange(len(search.sizes)) == search.chosen,
            }
        ).rename_axis("step")

    def distributions(self, rows: Rows) -> SplineHazards:
        return self.log_hazard.distributions(rows.x)

    def with_coefficients(self, coefficients: FloatArray) -> Self:
        """The same terms with other `coefficients`, given in the order and units of `params`."""
        centred = self.log_hazard.coefficients + np.linalg.solve(
            self.log_hazard.to_user_units(), np.nan_to_num(coefficients - self.coefficients)
        )
        model = replace(self.log_hazard, coefficients=centred)
        return replace(self, coefficients=coefficients, log_hazard=model)

    def compare_classes(self) -> pd.DataFrame:
        """Search each class of model, from linear to unrestricted, and give a row for each."""
        return compare_classes(self)

    def summary(self, alpha: float = 0.05) -> "Summary":
        """The terms with intervals of level 1 - `alpha`, the knots, and what they imply."""
        facts: dict[str, object] = {
            "No. terms": len(self.names),
            "Log-likelihood": self.llf,
            "LL-Null": self.llnull,
            "AIC": self.aic,
            "BIC": self.bic,
        }
        if self.search is not None:
            facts["Penalty per term"] = self.search.penalty
        tables = {"Terms of the log-hazard": self._coefficient_table(alpha)}
        splines = "linear" if self.log_hazard.degree == 1 else "cubic"
        title = f"Hazard regression (HARE) with {splines} splines"
        return self._summary(title, facts, tables, [*self._shape_notes(), *self._inference_notes()])

    @property
    def _words(self) -> Vocabulary:
        return Vocabulary(self.design)

    def _criterion(self, loglik: Any, size: Any, penalty: float) -> Any:
        return -2 * self.weight_scale * loglik + penalty * size

    def _knot_labels(self) -> dict[str, dict[float, str]]:
        model, names = self.log_hazard, self._words.variables
        used = sorted({variable for term in model.terms for variable, _ in term})
        labels = {names[v]: knot_labels(v, model.terms, model) for v in used}
        return {name: texts for name, texts in labels.items() if texts}

    def _shape_notes(self) -> list[str]:
        model = self.log_hazard
        notes = []
        if knots := self._knot_labels():
            listed = "; ".join(f"{name} at {', '.join(k.values())}" for name, k in knots.items())
            hinge = "h(u) is max(u, 0)"
            if model.degree == 3:
                hinge = "c(u) is max(u, 0) with its corner rounded by a cubic spline"
            notes.append(f"Knots: {listed}. {hinge}, and t is time.")
        notes.append(self._proportionality())
        if unused := unused_terms(self, model.terms):
            notes.append(f"Not in the model: {', '.join(unused)}.")
        if model.lowest[TIME] > 0:
            notes.append(
                f"No one was at risk before time {model.lowest[TIME]:g}. Curves start at 0, so "
                "up to then they extrapolate."
            )
        return notes

    def _proportionality(self) -> str:
        if self.time_varying:
            return f"Hazards are not proportional for {', '.join(self.time_varying)}."
        if self.search is None:
            return "Hazards are proportional under the given terms."
        settings = read_settings({"basis": None, **self.options}, self._words)[0]
        columns = range(len(self.design.columns))
        allowed = [TIME not in settings.linear and settings.may_interact(TIME, c) for c in columns]
        if allowed and not any(allowed):
            return "Hazards are proportional, because the search was restricted to that."
        among = "" if all(allowed) else ", among those allowed"
        return f"Hazards are proportional: no effect that changes with time was selected{among}."

    def _inference_notes(self) -> list[str]:
        notes = self._notes_on_times()
        if aliased := self.aliased:
            notes.append(f"Collinear with earlier terms, so not estimated: {', '.join(aliased)}.")
        if self.runaway:
            notes.append(runaway_message(self.runaway))
        if self.weight_scale != 1:
            notes.append(
                "The weights are not whole numbers, so they count as sampling weights: standard "
                f"errors are robust, and AIC and BIC use an effective size of {self.subjects:.1f}."
            )
        if self.recurrent:
            notes.append(
                "Subjects have several events, so standard errors are robust, and the default "
                "penalty allows for them too."
            )
        if self.search is not None:
            if self.search.thin:
                notes.append(
                    f"A first search chose {', '.join(self.search.thin)}, with too few events "
                    f"behind it (min_events={self.options['min_events']}), and was repeated "
                    "without such terms."
                )
            notes.append(
                "Standard errors, p-values and intervals take the selected terms as given. They "
                "do not allow for the search, and so overstate the certainty."
            )
        else:
            notes.append("Standard errors take the terms as given, however they were chosen.")
        return notes


def unused_terms(fit: HazardResults, terms: Iterable[Term]) -> list[str]:
    """The formula's terms of which no column appears."""
    used = {variable for term in terms for variable, _ in term}
    return [label for label, columns in fit.design.terms.items() if used.isdisjoint(columns)]


def runaway_message(names: Iterable[str]) -> str:
    return (
        f"No finite estimate exists for {', '.join(names)}: the likelihood keeps rising as the "
        "coefficient grows, usually because some group or period has no events."
    )
