"""A fitted HARE model, and its summary."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError, listing
from ...curves.spline import SplineHazards
from ...formula import Rows
from ...inference import CoefficientResults
from ...results.specification import Specification
from .base import HazardResults
from .findings import Comparisons, comparisons, findings, hazard_ratios
from .model import LogHazard, arrays_to_terms
from .names import Vocabulary, knot_labels
from .settings import read_settings
from .terms import TIME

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
    costs: FloatArray
    """The total penalty of each step's model."""
    chosen: int
    penalty: float
    thin: tuple[str, ...]
    """The terms that were worth their cost, but had too few events behind them."""
    whole_factors: bool
    """Whether a step's dummy stands for its whole factor."""

    @staticmethod
    def upgrade(fields: dict[str, Any], version: int) -> None:
        if version < 3:
            fields |= {"costs": fields["penalty"] * fields["sizes"], "whole_factors": False}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HareResults(HazardResults, CoefficientResults):
    """The result of `hare`. Coefficients are in the units of the data.

    Examples:
        >>> import hazreg
        >>> gbsg = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.hare("Surv(time, event) ~ nodes + hormon", gbsg)
        >>> list(fit.params.index)
        ['Intercept', 'nodes', 'h(nodes-12)', 'hormon', 'h(360-t)']
        >>> fit.compare_classes()["bic"].round()
        class
        linear          5203.0
        additive        5180.0
        proportional    5180.0
        time-varying    5180.0
        unrestricted    5180.0
        Name: bic, dtype: float64
    """

    n_events: int | None  # type: ignore[assignment]
    """None for a model from polspline, which does not keep it."""
    log_hazard: LogHazard
    subjects: float
    """The n of BIC: the subjects who were observed."""
    weight_scale: float = 1.0
    """What sampling weights were multiplied by, to put the log-likelihood on its usual scale."""
    recurrent: bool = False
    """Whether some subject has several events."""
    search: SearchPath | None = None
    runaway: tuple[str, ...] = ()
    """Terms whose coefficients have no finite estimate."""
    saved_comparisons: Comparisons | None = None
    """What the summary compares, for a model without its training rows."""

    @staticmethod
    def upgrade(fields: dict[str, Any], version: int) -> None:
        if version < 2:
            fields["recurrent"] = False
        if version < 3:
            fields["saved_comparisons"] = None

    def for_saving(self) -> Self:
        return replace(self, saved_comparisons=self._comparisons())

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
        return int(super().df_model) - 1

    @property
    def aic(self) -> float:
        """Akaike's information criterion, in which the intercept counts as a coefficient."""
        return self._criterion(self.llf, 2 * (self.df_model + 1))

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, with the number of subjects as the sample size."""
        return self._criterion(self.llf, math.log(self.subjects) * (self.df_model + 1))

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
    def joined_columns(self) -> tuple[tuple[int, ...], ...]:
        """The pairs of design columns that share a term. The log-hazard is otherwise additive."""
        columns = (tuple(v for v, _ in term if v != TIME) for term in self.log_hazard.terms)
        return tuple(pair for pair in columns if len(pair) == 2)

    @property
    def time_varying(self) -> list[str]:
        """The design columns whose effect changes with time."""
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
                "term": self._words.names(terms, self.log_hazard, search.whole_factors),
                "statistic": search.statistics,
                "size": search.sizes,
                "llf": search.logliks,
                "criterion": self._criterion(search.logliks, search.costs),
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
        """Search each class of model, from linear to unrestricted, and give a row for each.

        Returns:
            Each class's number of terms, log-likelihood and BIC.
        """
        *columns, time = self._words.variables
        free = dict.fromkeys(["linear", "include", "exclude", "basis"])
        free |= {"prophaz": False, "additive": False}
        classes: dict[str, dict[str, Any]] = {
            "linear": {"additive": True, "linear": True},
            "additive": {"additive": True},
            "proportional": {"prophaz": True},
            "time-varying": {"include": [(time, column) for column in columns]},
            "unrestricted": {},
        }
        fits = {name: self.refit(**free | own) for name, own in classes.items()}
        table = pd.DataFrame(
            [(len(f.names), f.llf, f.aic, f.bic) for f in fits.values()],
            index=pd.Index(fits, name="class"),
            columns=["terms", "llf", "aic", "bic"],
        )
        table["bic_above_best"] = table["bic"] - table["bic"].min()
        table["time_varying"] = [", ".join(f.time_varying) for f in fits.values()]
        return table

    def summary(self, alpha: float = 0.05) -> "Summary":
        """What was found for each variable, then the terms. Intervals have level 1 - `alpha`.

        Args:
            alpha: The confidence level is 1 - `alpha`.

        Returns:
            A statsmodels `Summary`.
        """
        facts: dict[str, object] = {
            "No. terms": len(self.names),
            "Log-likelihood": self.llf,
            "LL-Null": self.llnull,
            "AIC": self.aic,
            "BIC": self.bic,
        }
        if self.search is not None:
            facts["Penalty per term"] = self.search.penalty
        model, compared = self.log_hazard, self._comparisons()
        tables = {"What was found": findings(self.design, model.terms, self.selects_terms)}
        notes = [*self._shape_notes(), *self._inference_notes()]
        diverges = np.isin(self.names, self.runaway)
        if compared is not None and compared.labels:
            estimates = self.coefficients, self.covariance, diverges
            tables["Hazard ratios"] = hazard_ratios(compared, model, *estimates, alpha)
            notes.insert(0, compared.note)
        tables["Terms of the log-hazard"] = terms = self._coefficient_table(alpha)
        terms.iloc[diverges, -2:] = -np.inf, np.inf
        splines = "linear" if self.log_hazard.degree == 1 else "cubic"
        title = f"Hazard regression (HARE) with {splines} splines"
        return self._summary(title, facts, tables, notes)

    def _comparisons(self) -> Comparisons | None:
        if self.training is None:
            return self.saved_comparisons
        return comparisons(self.design, self.training, self.log_hazard.terms)

    @property
    def _words(self) -> Vocabulary:
        return Vocabulary(self.design)

    def _criterion(self, loglik: Any, cost: Any) -> Any:
        return -2 * self.weight_scale * loglik + cost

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
        if not self.time_varying and self.design.columns:
            notes.append(self._why_constant_in_time())
        if self.first_entry > 0:
            notes.append(f"Curves are for subjects alive at the first entry, {self.first_entry:g}.")
        elif model.lowest[TIME] > 0:  # A model saved before curves ran from the first entry.
            notes.append(f"Curves start at 0, and extrapolate up to {model.lowest[TIME]:g}.")
        return notes

    def _why_constant_in_time(self) -> str:
        if self.search is None:
            return "The given terms assume that no effect changes with time."
        settings = read_settings({"basis": None, **self.options}, self._words)[0]
        variables = set(map(settings.grouping.variable, range(len(self.design.columns))))
        allowed = [
            TIME not in settings.linear and settings.may_interact(TIME, v) for v in variables
        ]
        if not any(allowed):
            return "The search was restricted to effects that do not change with time."
        among = "" if all(allowed) else ", among those allowed"
        return (
            f"No change of an effect with time was selected{among}. That does not show that there "
            'is none: keep="x:time" estimates and tests it for a variable x.'
        )

    def _inference_notes(self) -> list[str]:
        notes = self._notes_on_times()
        if aliased := self.aliased:
            notes.append(f"Collinear with earlier terms, so not estimated: {', '.join(aliased)}.")
        if self.runaway:
            notes.append(divergence_message(self.runaway))
        reasons = {
            "sampling weights": self.weight_scale != 1 or self.weight_type == "sampling",
            "clusters": self.unit_counts.n_clusters is not None,
            "recurrent events": self.recurrent,
        }
        if robust := " and ".join(reason for reason, holds in reasons.items() if holds):
            also = "" if self.search is None else ", and so does each term's penalty"
            notes.append(f"Standard errors are robust: they allow for {robust}{also}.")
        if self.search is not None:
            if self.search.thin:
                notes.append(
                    "Left out because too few events support them (see min_events): "
                    f"{listing(self.search.thin, 5)}."
                )
            notes.append(
                "Standard errors, p-values and intervals take the selected terms as given. They "
                "do not allow for the search, and so overstate the certainty."
            )
        else:
            notes.append("Standard errors take the terms as given, however they were chosen.")
        return notes


def divergence_message(names: Iterable[str]) -> str:
    return (
        f"No finite estimate exists for {', '.join(names)}: the likelihood keeps rising as the "
        "coefficient grows, usually because some group or period has no events."
    )
