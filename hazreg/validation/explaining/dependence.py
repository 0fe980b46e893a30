"""`partial_dependence`, for any model."""

from collections.abc import Iterable
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from ...curves import as_times, warn_if_late
from ...formula import Rows
from ...plots.forest import plot_partial_dependence
from ...results import Results, check_model
from ...results.changing import require_fixed_covariates
from ...results.dependence import mean_by_value
from ...results.states import cause_curves, cause_of
from ...results.strata import require_large_strata
from ..predictions import risk_for
from ..tables import Scores
from .inputs import population, survival_at


class PartialDependence(Scores):
    """What `partial_dependence` returns: a DataFrame with a plot of its own.

    Examples:
        >>> import hazreg
        >>> gbsg = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.coxph("Surv(time, event) ~ nodes + hormon", gbsg[::2])
        >>> found = hazreg.partial_dependence(fit, "nodes", [1, 10], times=[1500])
        >>> table, ax = found.formatted(digits=2), found.plot()
    """

    def plot(self, ax: Any = None) -> Any:
        """Draw the mean prediction against the variable.

        Args:
            ax: The matplotlib axes to draw on. By default those of a new figure.

        Returns:
            The matplotlib axes.
        """
        return plot_partial_dependence(self, ax, self.attrs["quantity"])


def partial_dependence(
    fit: Results,
    variable: str,
    values: Iterable[Any] | None = None,
    *,
    times: ArrayLike | None = None,
    cause: Any = None,
    data: Any = None,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    progress: bool | None = None,
) -> PartialDependence:
    """The mean prediction when everyone is given each value of one variable.

    Args:
        fit: Any fitted model.
        variable: A column of the data that the formula reads.
        values: By default a factor's levels, or up to 25 quantiles of a number.
        times: Times at which to give mean survival, or with a `cause` its mean cumulative
            incidence. By default the mean risk score is given. As in `standardize`, small strata
            are refused.
        cause: The kind of event, for a fit to competing risks or several states.
        data: The rows to average over. By default the training rows. A subject with several rows
            is represented by the first.
        weights, weight_type, id: As for `evaluate`.
        progress: Whether to show a bar. By default it appears once the work has proved long.

    Returns:
        A DataFrame with a row per value, and a column per time or the column "risk". It has a
        `plot` method. For confidence intervals, use `standardize`.

    Examples:
        >>> import hazreg
        >>> data = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.coxph("Surv(time, event) ~ log(nodes) + size", data)
        >>> hazreg.partial_dependence(fit, "nodes", [1, 10], times=1825)[1825].round(2).tolist()
        [0.68, 0.29]

    References:
        Friedman (2001).
    """
    check_model(fit, "partial_dependence")
    label, grid = cause_of([fit], cause), None if times is None else as_times(times)
    about_units = {"weights": weights, "weight_type": weight_type, "id": id}
    table, shares = population(fit, data, about_units)
    quantity = "risk score"
    if grid is not None:
        require_fixed_covariates("A mean survival probability", fit.changing, None)
        warn_if_late(grid, fit.follow_up)
        quantity = "survival probability" if label is None else "cumulative incidence"

    def mean_prediction(rows: Rows) -> pd.Series:
        if grid is None:
            return pd.Series({"risk": shares @ risk_for(fit, rows, label)[0]})
        mean = shares @ survival_at(fit, rows, label, grid)
        if rows.strata is not None:
            curves = cause_curves(fit, rows, label)
            require_large_strata(fit.imputed_fits[0], curves, rows.strata, shares)
        return pd.Series(mean if label is None else 1 - mean, pd.Index(grid, name="time"))

    means = mean_by_value(fit.design, table, variable, values, mean_prediction, progress)
    quantity += "" if label is None else f" of {label}"
    found = PartialDependence(means)
    found.attrs = {"quantity": quantity, "notes": [f"The mean {quantity}, if all had that value."]}
    return found
