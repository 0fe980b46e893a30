"""The score test of proportional hazards (Grambsch and Therneau), as in survival 3's cox.zph.

The alternative adds x * g(t) to the model. The score for it is the sum of g times the Schoenfeld
residuals, and its variance is what the information leaves once the fitted terms are allowed for.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...core import options
from ...core.arrays import FloatArray
from ...core.errors import HazregError, suggestion
from ...formula import Design, Rows
from ...inference.anova import chi2_table
from ...numerics.newton import newton_step
from ...numerics.product_limit import Timeline
from ...report.summary import Summary
from .likelihood import PartialLikelihood

Transform = str | Callable[[FloatArray], Any]
TRANSFORMS = ("km", "rank", "identity", "log")
_NO_INFORMATION = 1e-10


class Scale(NamedTuple):
    label: str
    factor: float = 1.0


def scale_of(design: Design, columns: Sequence[int], combined: bool) -> Scale:
    """Whatever its contrasts, a factor of two levels is shown as their log hazard ratio."""
    if combined:
        return Scale("Multiple of the fitted effect")
    for own, (coding,) in zip(
        design.terms.values(), design.info.term_codings.values(), strict=True
    ):
        if own == tuple(columns) and len(coding.factors) == 1 and coding.contrast_matrices:
            ((factor, contrast),) = coding.contrast_matrices.items()
            if len(levels := factor.variable.levels) == 2:
                step = float(contrast.matrix[1, 0] - contrast.matrix[0, 0])
                return Scale(f"Log hazard ratio, {levels[1]} against {levels[0]}", step)
    return Scale("Coefficient")


@dataclass(frozen=True, eq=False, repr=False)
class ProportionalityTest:
    """A small p-value says that a term's hazard ratio changes with time.

    Examples:
        >>> import hazreg
        >>> lung = hazreg.datasets.load("lung")
        >>> fit = hazreg.coxph("Surv(time, status) ~ age + sex", lung)
        >>> test = fit.zph()
        >>> test.table.round(2)
                chi2  df  P>chi2
        age     0.21   1    0.65
        sex     2.61   1    0.11
        GLOBAL  2.77   2    0.25
        >>> text = str(test.summary())
        >>> axes = test.plot()
    """

    table: pd.DataFrame
    """The test of each term, and then of all together as "GLOBAL"."""
    transform: str
    """The name of the scale of time."""
    scaled_residuals: pd.DataFrame
    """Scaled Schoenfeld residuals plus the estimate, by event time: their mean at t is beta(t).

    For a term of several columns they are of the multiplier of its linear predictor, fitted as 1.
    They are NaN in a stratum in which the term does not vary.
    """
    transformed_time: FloatArray
    repeats: FloatArray
    """How many events each of those rows stands for."""
    estimates: pd.Series
    residual_variances: pd.Series
    robust: bool
    """Whether the tests use a robust variance."""
    scales: Mapping[str, Scale]
    """How the plot shows each term."""

    def summary(self) -> Summary:
        """The tests as a statsmodels `Summary`.

        Returns:
            A statsmodels `Summary`.
        """
        facts = {"Time scale": self.transform, "No. events": int(self.repeats.sum())}
        notes = [
            "The variance is robust. R's cox.zph has no robust test. For R's test, pass "
            "robust=False."
        ]
        return Summary("Test of proportional hazards", facts, {"": self.table}, notes * self.robust)

    def plot(
        self,
        terms: str | Sequence[str] | None = None,
        *,
        df: int = 4,
        alpha: float = 0.05,
        residuals: bool = True,
        ax: Any = None,
    ) -> Any:
        """Draw each term's coefficient over time, which is flat if hazards are proportional.

        Args:
            terms: One term or several; by default all.
            df: The degrees of freedom of the natural spline. 2 gives a straight line.
            alpha: The pointwise band has level 1 - alpha.
            residuals: Whether to show the residuals that the spline is fitted to.
            ax: Axes to draw on, one for each term.

        Returns:
            The matplotlib axes of each panel.
        """
        from ...plots.proportionality import Panel, plot_coefficients_over_time

        known = list(self.estimates.index)
        chosen = known if terms is None else [terms] if isinstance(terms, str) else list(terms)
        for term in chosen:
            if term not in known:
                raise HazregError(f"There is no term {term!r}. {suggestion(term, known)}")
        panels = [
            Panel(
                term,
                self.scaled_residuals[term].to_numpy() * self.scales[term].factor,
                self.residual_variances[term] * self.scales[term].factor ** 2,
                self.estimates[term] * self.scales[term].factor,
                self.table["P>chi2"].iloc[known.index(term)],
                self.scales[term].label,
            )
            for term in chosen
        ]
        time = self.scaled_residuals.index.to_numpy()
        return plot_coefficients_over_time(
            time,
            self.transformed_time,
            self.repeats,
            panels,
            df=df,
            alpha=alpha,
            residuals=residuals,
            ax=ax,
        )

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def tested_covariates(
    design: Design, coefficients: FloatArray, by_term: bool, splines: Sequence[str]
) -> tuple[FloatArray, FloatArray, dict[str, list[int]], dict[str, Scale]]:
    """The covariates to test: estimable columns, and the fitted curve of each of the `splines`.

    Returns:
        The matrix that turns the design's columns into them, their coefficients, the positions
        that each named test takes together, and the scale on which each is plotted.
    """
    singles = {name: (j,) for j, name in enumerate(design.columns)}
    tested = design.terms if by_term else singles
    curves = {design.terms[label]: label for label in splines}
    inside, unit = {j for columns in curves for j in columns}, np.eye(len(design.columns))
    columns, values, zeroed = list[FloatArray](), list[float](), np.nan_to_num(coefficients)
    groups, scales = dict[str, list[int]](), {}
    for name, own in tested.items():
        known = [j for j in own if j not in inside and not np.isnan(coefficients[j])]
        curve = next((each for each in curves if each[0] == own[0]), ())
        if known or curve:
            name = curves.get(curve, name)
            groups[name] = list(range(len(columns), len(columns) + max(len(known), 1)))
            columns += [unit[j] for j in known] or [unit[list(curve)].sum(0) * zeroed]
            values += coefficients[known].tolist() or [1.0]
            scales[name] = scale_of(design, known, len(known) != 1)
    if not groups:
        raise HazregError("This model has no coefficients whose hazards could be tested.")
    return np.transpose(columns), np.array(values), groups, scales


def check_proportionality(
    likelihood: PartialLikelihood,
    rows: Rows,
    coefficients: FloatArray,
    groups: Mapping[str, list[int]],
    transform: Transform,
    robust: bool,
    scales: Mapping[str, Scale],
) -> ProportionalityTest:
    """`likelihood` has only estimable columns, and `groups` says which are tested together.

    A `robust` variance is estimated from the scores of the independent units.
    """
    sets, state = likelihood.sets, likelihood.at(coefficients)
    events, units = sets.order.rows[sets.event_rows], likelihood.units
    weights, repeats = units.weights_or_ones[events], units.repeats[events]
    transformed = _transformed(rows, sets.event_times, transform)
    if np.ptp(transformed) == 0:
        raise HazregError("The test of proportional hazards needs events at different times.")
    g = (transformed - transformed.min()) / np.ptp(transformed)  # The test ignores scale and shift.
    residuals = likelihood.schoenfeld(state)
    score = np.dot(sets.for_events(g) * weights, residuals)
    information, cross, square = (likelihood.information(state, f) for f in (None, g, g * g))

    p = len(coefficients)
    whitener = newton_step(information, np.zeros(p), 0.0)[0]
    explained = whitener @ cross
    variance = square - explained.T @ explained
    score -= explained.T @ (whitener @ (weights @ residuals))  # Under a penalty this is not 0.
    # A column that varies at one event time only leaves rounding error for its variance.
    testable = np.diag(variance) > _NO_INFORMATION * np.diag(information)
    if robust:
        own = likelihood.group_scores(state, g)
        own -= likelihood.group_scores(state) @ whitener.T @ explained
        variance = own.T @ own
    variance *= np.outer(testable, testable)

    def test(columns: list[int]) -> tuple[float, int]:
        factor, _, gain = newton_step(
            variance[np.ix_(columns, columns)], score[columns], _NO_INFORMATION
        )
        return 2 * gain, int(np.count_nonzero(np.diag(factor)))

    table = pd.concat(
        [
            chi2_table({name: test(columns) for name, columns in groups.items()}),
            chi2_table({"GLOBAL": test(list(range(p)))}),
        ]
    )

    # A term of several columns is drawn as one covariate: its part of the linear predictor.
    combine, estimates = np.zeros((p, len(groups))), np.ones(len(groups))
    for k, columns in enumerate(groups.values()):
        combine[columns, k] = coefficients[columns] if len(columns) > 1 else 1.0
        estimates[k] = 1.0 if len(columns) > 1 else coefficients[columns[0]]
    whitener = newton_step(combine.T @ information @ combine, np.zeros(len(groups)), 0.0)[0]
    covariance = whitener.T @ whitener
    varies = np.logical_or.reduceat(likelihood.x != 0, sets.order.stratum_starts[:-1], axis=0)
    used = (varies @ (combine != 0)).repeat(np.diff(sets.event_starts[sets.stratum_times]), 0)
    residuals = residuals @ (combine @ covariance * (weights @ used))
    if units.is_sampling:  # The plot's smoother counts each event once, so residuals carry weights.
        residuals *= (weights / weights.mean())[:, None]
    scaled = np.where(used, residuals + estimates, np.nan)
    spread = np.diag(covariance) * (repeats @ used)
    if robust:
        spread = repeats @ (residuals**2 * used) / np.maximum(repeats @ used, 1)
    time = rows.y.time[events]
    order = np.lexsort((events, time))
    return ProportionalityTest(
        table,
        transform if isinstance(transform, str) else getattr(transform, "__name__", "function"),
        pd.DataFrame(scaled[order], pd.Index(time[order], name="time"), list(groups), copy=False),
        sets.for_events(transformed)[order],
        repeats[order],
        pd.Series(estimates, list(groups)),
        pd.Series(spread, list(groups)),
        robust,
        scales,
    )


def _transformed(rows: Rows, time: FloatArray, transform: Transform) -> FloatArray:
    """g(t) at the event times. As in R, "km" and "rank" ignore strata and sampling weights."""
    if callable(transform):
        values = np.asarray(transform(time.copy()), dtype=np.float64)
    elif options.choice("transform", transform, TRANSFORMS) == "identity":
        values = time
    elif transform == "log":
        with np.errstate(divide="ignore"):
            values = np.log(time)
    elif transform == "rank":
        ends = rows.units.repeats.copy()
        ends[rows.units.continuations(rows.y)[0]] = 0.0
        order = np.argsort(rows.y.time)
        ranks = np.append(0.0, np.cumsum(ends[order]))
        low, high = (np.searchsorted(rows.y.time[order], time, side) for side in ("left", "right"))
        values = (ranks[low] + ranks[high] + 1) / 2
    else:
        pooled = Timeline(rows.y, rows.units.repeats).steps
        values = (
            1 - np.append(1.0, pooled.survival)[np.searchsorted(pooled.time, time, "right") - 1]
        )
    if values.shape != time.shape or not np.isfinite(values).all():
        raise HazregError(
            f"The transform must give a finite number for each event time, from {time.min():g} to "
            f"{time.max():g}. Try transform='km'."
        )
    return values
