"""What `coxnet` returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from ....core.arrays import FloatArray
from ....core.errors import HazregError
from ....core.shapes import check_shapes
from ....curves.proportional import ProportionalDistributions
from ....formula import Rows
from ....numerics.risksets import Baseline
from ....report.summary import Summary
from ....results import RegressionResults, Specification, TransitionResults
from ....results.specification import specification_of

_MOST_LISTED = 50


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CoxnetResults(RegressionResults):
    """A Cox model under the lasso or the elastic net, with its whole path.

    Attributes:
        params: The coefficients at the chosen lambda, in the units of the design's columns.
        path: The coefficients at every lambda: a row for each, and a column per coefficient.
        lambdas: The lambdas of the path, from the largest.
        chosen_lambda: The one that `params`, `predict` and `risk` use.

    Examples:
        >>> import hazreg
        >>> veteran = hazreg.datasets.load("veteran")
        >>> fit = hazreg.coxnet("Surv(time, status) ~ karno + age", veteran, seed=1)
        >>> fit.selected
        ['karno']
        >>> ax = fit.plot_path()
        >>> ax = fit.plot_cv()
    """

    model_name: ClassVar[str] = "coxnet"

    lambdas: FloatArray
    path_coefficients: FloatArray
    chosen: int
    explained: FloatArray
    """The share of the deviance that is explained at each lambda, beyond the unpenalised terms."""
    cv_deviance: FloatArray | None
    """The cross-validated deviance at each lambda."""
    cv_error: FloatArray | None
    """Its standard error."""
    baseline: Baseline

    def __post_init__(self) -> None:
        per_lambda = dict.fromkeys(("lambdas", "explained", "cv_deviance", "cv_error"), "k")
        check_shapes(self, per_lambda | {"path_coefficients": "kp"}, p=len(self.design.columns))

    @property
    def coefficients(self) -> FloatArray:
        """The values of `params`, as an array."""
        return self.path_coefficients[self.chosen]

    @property
    def params(self) -> pd.Series:
        """The coefficients at the chosen lambda, in the units of the data."""
        return pd.Series(self.coefficients, list(self.design.columns), name="coef", copy=True)

    @property
    def chosen_lambda(self) -> float:
        """The strength of the penalty at which `params` and predictions are given."""
        return float(self.lambdas[self.chosen])

    @property
    def path(self) -> pd.DataFrame:
        """The coefficients at every lambda: a row per lambda, and a column per coefficient."""
        lambdas = pd.Index(self.lambdas, name="lambda")
        return pd.DataFrame(self.path_coefficients, lambdas, list(self.design.columns), copy=True)

    @property
    def selected(self) -> list[str]:
        """The terms of the formula that are in the model at the chosen lambda."""
        used = self.coefficients != 0
        return [term for term, own in self.design.terms.items() if used[list(own)].any()]

    @property
    def table(self) -> pd.DataFrame:
        """By lambda: the number of coefficients, the deviance explained, and that held out."""
        columns = {
            "nonzero": (self.path_coefficients != 0).sum(axis=1),
            "explained": self.explained,
        }
        if self.cv_deviance is not None:
            columns |= {"cv_deviance": self.cv_deviance, "cv_se": self.cv_error}
        return pd.DataFrame(columns, pd.Index(self.lambdas, name="lambda"))

    @property
    def is_proportional(self) -> bool:
        return True

    @property
    def selects_terms(self) -> bool:
        return bool(self.options["alpha"] > 0)

    @property
    def is_shrunk(self) -> bool:
        return True

    def reselection(self, keep: Sequence[str] = (), strictness: float = 1.0) -> Specification[Self]:
        """Each term has the penalty that it had in this fit, or none if it is kept.

        Shrinkage would bias a kept term's interval. To choose lambda again would cost a hundred
        times as much, and such a term's estimate hardly depends on it.
        """
        terms, own = self.design.terms, self.options["penalty_factor"] or {}
        factors = _unpenalising(self, keep)
        before, after = (
            sum(each.get(term, 1.0) * len(columns) for term, columns in terms.items())
            for each in (own, factors)
        )
        strength = self.chosen_lambda * after / (before or 1.0)  # Factors have a mean of 1.
        changes = {"penalty_factor": factors, "lambdas": strength, "folds": 0}
        return specification_of(self.model_name, self.options | changes)

    @property
    def has_additive_score(self) -> bool:
        return True

    def risk_scores(self, rows: Rows) -> FloatArray:
        """The linear predictor."""
        used = np.flatnonzero(self.coefficients)
        linear = np.einsum("ij,j->i", rows.x[:, used], self.coefficients[used])
        return linear if rows.offset is None else linear + rows.offset

    def distributions(self, rows: Rows) -> ProportionalDistributions:
        return ProportionalDistributions(self.baseline, self.risk_scores(rows), rows.strata)

    def conf_int(self, alpha: float = 0.05) -> None:
        """Refuse, since Wald's intervals do not hold for coefficients that were shrunk."""
        raise HazregError(
            "Penalised coefficients have no Wald intervals. hazreg.hazard_ratio() gives an "
            "interval for one effect, by refitting with that term unpenalised."
        )

    def plot_path(self, labels: int = 8, ax: Any = None) -> Any:
        """Draw each coefficient against lambda, and name the first `labels` to enter.

        Args:
            labels: How many coefficients to name.
            ax: The matplotlib axes to draw on. By default those of a new figure.

        Returns:
            The matplotlib axes.
        """
        from ....plots.lasso import plot_path

        return plot_path(self.path, self.chosen_lambda, labels, ax)

    def plot_cv(self, ax: Any = None) -> Any:
        """Draw the cross-validated deviance against lambda, with one standard error each way.

        Args:
            ax: The matplotlib axes to draw on. By default those of a new figure.

        Returns:
            The matplotlib axes.
        """
        from ....plots.lasso import plot_deviance

        if self.cv_deviance is None:
            raise HazregError("This fit was not cross-validated. Fit it with folds=10.")
        return plot_deviance(self.table, self.chosen_lambda, ax)

    def summary(self) -> Summary:
        """The chosen penalty, and the coefficients that are not 0 there.

        Returns:
            A statsmodels `Summary`.
        """
        own, used = self.options, self.params[self.params != 0]
        facts = {
            "Ties": own["ties"],
            "Alpha": own["alpha"],
            "Lambda": self.chosen_lambda,
            "Nonzero coefficients": f"{len(used)} of {len(self.coefficients)}",
            "Deviance explained": float(self.explained[self.chosen]),
        }
        notes = ["Coefficients are shrunk towards 0, so they have no standard errors or P-values."]
        if self.cv_deviance is not None:
            rule = "has the least" if own["select"] == "min" else "is within one error of the least"
            source = f"{own['folds']}-fold cross-validation (seed {own['seed']})"
            notes.append(f"Lambda {rule} deviance in {source}.")
        elif len(self.lambdas) > 1:
            notes.append("Without cross-validation, lambda is the smallest of the path.")
        if len(used) > _MOST_LISTED:
            notes.append(f"The first {_MOST_LISTED} to enter are shown. See params for all.")
            entry = (self.path[used.index] != 0).to_numpy().argmax(axis=0)
            used = used.iloc[np.sort(np.argsort(entry, kind="stable")[:_MOST_LISTED])]
        with np.errstate(over="ignore"):
            table = pd.DataFrame({"coef": used, "HR": np.exp(used)})
        name = {1: "the lasso", 0: "a ridge penalty"}.get(own["alpha"], "the elastic net")
        return self._summary(f"Cox model with {name}", facts, {"": table}, notes)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CoxnetStateResults(TransitionResults):
    """What `coxnet` returns for competing risks or several states: a fit to each transition.

    Examples:
        >>> import hazreg
        >>> pbc = hazreg.datasets.load("pbc")
        >>> fit = hazreg.coxnet("Surv(time, factor(status)) ~ age", pbc, folds=0)
        >>> fit.predict({"age": 50}).incidence(2, [1825]).round(2)
        time  1825.0
        0       0.27
    """

    model_name: ClassVar[str] = "coxnet"

    fits: tuple[CoxnetResults, ...]

    def reselection(self, keep: Sequence[str] = (), strictness: float = 1.0) -> Specification[Any]:
        """The transitions have different lambdas, so each chooses its own again."""
        changes = {"penalty_factor": _unpenalising(self.fits[0], keep)}
        return specification_of(self.model_name, self.options | changes)


def _unpenalising(fit: CoxnetResults, keep: Sequence[str]) -> dict[str, float]:
    """The fit's penalty factors, with 0 for the terms that have a column in `keep`."""
    kept = {
        term: 0.0
        for term, own in fit.design.terms.items()
        if term in keep or any(fit.design.columns[j] in keep for j in own)
    }
    return (fit.options["penalty_factor"] or {}) | kept
