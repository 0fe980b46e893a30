"""A fitted smooth HARE model, and its summary."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ....core import options
from ....core.arrays import BoolArray, FloatArray
from ....core.errors import HazregError, suggestion
from ....core.shapes import check_shapes
from ....formula import Rows
from ....inference import CoefficientResults
from ....report.numbers import format_pvalue
from ..base import HazardResults
from ..keywords import as_list
from .curves import SmoothHazards
from .findings import EVIDENCE, MOST_LEVELS, Contrasts, Finding
from .model import ONE, Basis, Tabulated
from .panels import effect_panels

if TYPE_CHECKING:
    from ....report.summary import Summary

_COLUMNS = ["comparison", "estimate", "lower", "upper", "share"]
_TESTS = ["p_curvature", "p_time", "p_interaction"]
_MATTERS = 0.03
HELD_AT_ZERO = 1e12
"""The penalty that marks an error term (see `steps`). A refit of the basis leaves it at 0."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SmoothHareResults(HazardResults, CoefficientResults):
    """The result of ``hare(..., method="smooth")``.

    In `params`, a design column's name stands for its straight effect, in the units of the data.
    s(x) are the parts of a curve, z(x) is a standardised score, h() is a hinge, and g(time) are the
    shapes in which effects change. The covariance is the Bayesian one, or if `robust` the sandwich,
    and either allows for the bias of shrinkage. Near a steep rise, the intervals of predictions and
    effects also allow for its place and steepness.

    Examples:
        >>> import hazreg
        >>> gbsg = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.hare("Surv(time, event) ~ nodes", gbsg, method="smooth")
        >>> fit.predict({"nodes": [1, 10]}).survival([1825]).round(1)
        time  1825.0
        0        0.7
        1        0.3
    """

    splines: Basis
    penalty: FloatArray
    """The matrix P: the fit maximises `weight_scale` times the log-likelihood, less b'Pb / 2."""
    edf: FloatArray
    """The effective degrees of freedom of each of `names`. ``edf[reported]`` matches `params`."""
    findings: tuple[Finding, ...]
    weight_scale: float
    effective_events: float
    robust: bool
    """Whether the covariance is the robust (sandwich) one."""

    def __post_init__(self) -> None:
        shapes = {
            "names": "p",
            "coefficients": "p",
            "edf": "p",
            "penalty": "pp",
            "covariance": "pp",
        }
        check_shapes(self, shapes, p=len(self.splines))

    @property
    def effective_df(self) -> FloatArray:
        return self.edf

    @property
    def reported(self) -> BoolArray:
        return self.penalty.diagonal() != HELD_AT_ZERO

    @property
    def df_model(self) -> float:
        """The effective number of coefficients besides the intercept."""
        return super().df_model - 1

    @property
    def aic(self) -> float:
        """The conditional AIC, which counts effective degrees of freedom."""
        return -2 * self.weight_scale * self.llf + 2 * (self.df_model + 1)

    @property
    def bic(self) -> float:
        """As `aic`, with the log of the number of events for each degree of freedom."""
        return self.aic + (math.log(self.effective_events) - 2) * (self.df_model + 1)

    @property
    def is_proportional(self) -> bool:
        return bool((self.splines.terms[:, 0] == ONE).all())

    @property
    def joined_columns(self) -> tuple[tuple[int, ...], ...]:
        """The pairs of design columns that share a term. The log-hazard is otherwise additive."""
        reads: list[list[int]] = [[]]
        for source in self.splines.sources:
            own = [source.column] if isinstance(source, Tabulated) else source.columns.tolist()
            reads += [own] * len(source.table)
        pairs = {p for _, a, b in self.splines.terms.tolist() for p in product(reads[a], reads[b])}
        return tuple(sorted(pairs))

    @property
    def time_varying(self) -> list[str]:
        """The terms with evidence that their effect changes with time."""
        return [term.label for term in self.findings if term.change < EVIDENCE]

    def curvature_pvalue(self, variable: str) -> float:
        return next((term.curvature for term in self.findings if term.label == variable), np.nan)

    def distributions(self, rows: Rows) -> SmoothHazards:
        return SmoothHazards.of(self.splines, self.coefficients, self.covariance, rows.x)

    def effects(self, alpha: float = 0.05) -> pd.DataFrame:
        """The summary's table of variables, as numbers.

        Args:
            alpha: The intervals have level 1 - `alpha`.

        Returns:
            A row per term of the formula, or per level of a factor with a few. `estimate`, `lower`
            and `upper` are the hazard ratio of the `comparison`, averaged on the log scale over the
            times of the events and the other covariates. `share` is the term's part of the
            explained variation. `p_curvature`, `p_time` and `p_interaction` test for a bend, a
            change with time and a product, of which that with `partner` is the strongest. They
            are NaN where the model allows none.

        Examples:
            >>> import hazreg
            >>> data = hazreg.datasets.load("gbsg")
            >>> formula = "Surv(time, event) ~ hormon + nodes + pgr"
            >>> fit = hazreg.hare(formula, data, method="smooth", keep="hormon")
            >>> fit.effects()["comparison"].to_dict()
            {'hormon': '1 vs 0', 'nodes': '7 vs 1', 'pgr': '132 vs 7'}
        """
        contrasts, labels, lines = self._contrasts(alpha), [], []
        for term in self.findings:
            texts, points, references = zip(*contrasts.comparisons(term), strict=True)
            ratios = contrasts.between(term, points, references).to_numpy().tolist()
            tests = [term.share, term.curvature, term.change, term.interaction, term.partner]
            lines += [[text, *ratio, *tests] for text, ratio in zip(texts, ratios, strict=True)]
            labels += [term.label] * len(texts)
        return pd.DataFrame(
            lines, pd.Index(labels, name="variable"), [*_COLUMNS, *_TESTS, "partner"]
        )

    def plot_effects(
        self, variables: Any = None, alpha: float = 0.05, labels: Mapping[str, str] | None = None
    ) -> Any:
        """Draw each effect that matters as a hazard ratio, with its band and a rug.

        A variable matters if it is kept, has 3% of the explained variation, or shows curvature, a
        change with time or an interaction. The last two get panels of their own. The main
        effects share one scale. A model with no covariates shows its hazard.

        Args:
            variables: The terms of the formula to draw, in place of those that matter.
            alpha: The pointwise bands have level 1 - `alpha`.
            labels: What to call terms, and "time", such as ``{"age": "Age, years"}``.

        Returns:
            The axes, as a flat array.

        Examples:
            >>> import hazreg
            >>> data = hazreg.datasets.load("gbsg")
            >>> fit = hazreg.hare("Surv(time, event) ~ nodes", data, method="smooth", prophaz=True)
            >>> [ax.get_xlabel() for ax in fit.plot_effects()]
            ['nodes']
        """
        from ....plots.panels import plot_panels

        known = {term.label: term for term in self.findings}
        if not isinstance(labels, Mapping | None):
            raise HazregError(f"labels must be a dict, not {type(labels).__name__}.")
        names = [] if variables is None else as_list(variables, "variables")
        for name in [*names, *(name for name in labels or {} if name != "time")]:
            if name not in known:
                raise HazregError(f"The model has no term {name!r}. {suggestion(name, known)}")
        shown = [known[name] for name in names]
        if variables is None:
            shown = [t for t in self.findings if t.kept or t.evidence or t.share >= _MATTERS]
            shown.sort(key=lambda term: (not term.kept, -term.share))
        contrasts = self._contrasts(alpha)
        return plot_panels(effect_panels(contrasts, shown, known, self.training, labels or {}))

    def summary(self, alpha: float = 0.05, coefficients: bool = False) -> "Summary":
        """A line per variable: its hazard ratio, its share, and what shape there is evidence of.

        Args:
            alpha: The intervals have level 1 - `alpha`.
            coefficients: Whether to add a table of all the coefficients.

        Returns:
            A statsmodels `Summary`.
        """
        effects = self.effects(alpha)
        first = ~effects.index.duplicated()
        evidence = {term.label: ", ".join(term.evidence) for term in self.findings}
        limits = {"lower": f"[{alpha / 2:g}", "upper": f"{1 - alpha / 2:g}]"}
        ratios = effects[_COLUMNS[1:]].rename(columns={"estimate": "HR", **limits})
        ratios.index = pd.Index(
            [f"{label}: {text}" for label, text in effects["comparison"].items()]
        )
        ratios["share"] = np.where(first, effects["share"].map("{:5.0%}".format), "")
        if any(evidence.values()):
            ratios["evidence"] = np.where(first, effects.index.map(evidence), "")
        tests = effects.loc[first, _TESTS].astype(object)
        tests = tests.where(tests.notna(), None).dropna(axis=1, how="all")
        headings = ["P (curvature)", "P (change with time)", "P (interaction)"]
        tables = {
            "Hazard ratios, averaged over time and the other covariates": ratios,
            "Tests of shape": tests.rename(columns=dict(zip(_TESTS, headings, strict=True))),
        }
        if options.flag("coefficients", coefficients):
            tables["Coefficients"] = self._coefficient_table(alpha).assign(
                edf=self.edf[self.reported]
            )
        facts = {
            "Effective df": float(self.edf.sum()),
            "Log-likelihood": self.llf,
            "LL-Null": self.llnull,
            "AIC": self.aic,
        }
        return self._summary("Smooth hazard regression (HARE)", facts, tables, self._notes())

    def _contrasts(self, alpha: float) -> Contrasts:
        return Contrasts(self.splines, self.coefficients, self.covariance, alpha)

    def _notes(self) -> list[str]:
        if not self.findings:
            notes = ["There are no covariates. plot_effects() draws the hazard with its band."]
        else:
            kept = ", ".join(term.label for term in self.findings if term.kept)
            notes = [
                "Numeric variables are compared at their quartiles. Share is the variable's part "
                f"of the explained variation in the log-hazard. Evidence means P < {EVIDENCE:g}.",
                f"Not shrunk: {kept}. The other effects are shrunk towards zero."
                if kept
                else "Effects are shrunk towards zero. Name a treatment in keep= to exempt it.",
            ]
        for term in self.findings:
            if "" in term.kept_with:
                pvalue = format_pvalue(term.change)
                stated = f"P {pvalue}" if pvalue.startswith("<") else f"P = {pvalue}"
                notes.append(f"Test of proportional hazards for {term.label}: {stated}.")
            if term.kind == "levels" and len(term.levels) > MOST_LEVELS:
                notes.append(
                    f"The {len(term.levels)} levels of {term.label} are compared at the quartiles "
                    "of their effects."
                )
        used = {term.label for term in self.findings}
        if constant := [label for label in self.design.terms if label not in used]:
            notes.append(f"Constant, so not in the model: {', '.join(constant)}.")
        if self.robust:
            notes.append(
                "Intervals and tests are robust, and each effect's shrinkage allows for its design "
                "effect."
            )
        return notes + self._notes_on_times()
