"""`importance`: how much a model's score suffers when a variable is shuffled among the subjects."""

import math
from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from ...core import options
from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError
from ...core.progress import progress_bar
from ...formula import Rows
from ...metrics import Pairs, Score, Scored
from ...metrics.at_times import Horizons
from ...metrics.score import loss_table
from ...numerics.weighting import quantile_positions
from ...plots.forest import plot_importance
from ...results import Results, check_model
from ..evaluate import likelihood_line
from ..predictions import (
    ROUNDING,
    curves_for,
    observed_rows,
    require_risks,
    risk_for,
    within_strata,
)
from ..tables import Scores, counts_of
from .inputs import inputs_of
from .mixing import mixed_rows

_LOSSES = {
    "concordance": "Loss of concordance",
    "auc": "Loss of AUC",
    "brier": "Rise in the Brier score",
    "log_likelihood": "Loss of log-likelihood",
}


@runtime_checkable
class OutOfBag(Protocol):
    """A fit that can shuffle among the training rows that each of its parts has not seen."""

    def importance(self, **keywords: Any) -> pd.DataFrame: ...


class Importance(Scores):
    """What `importance` returns: a DataFrame with a plot of its own.

    Examples:
        >>> import hazreg
        >>> gbsg = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.coxph("Surv(time, event) ~ nodes + hormon", gbsg[::2])
        >>> found = hazreg.importance(fit, gbsg[1::2], seed=1)
        >>> found.index.tolist()
        ['nodes', 'hormon']
        >>> table, ax = found.formatted(digits=2), found.plot()
    """

    def plot(self, ax: Any = None, *, top: int = 20) -> Any:
        """Draw the `top` variables with their intervals.

        Args:
            ax: The matplotlib axes to draw on. By default those of a new figure.
            top: How many variables to draw, from the most important.

        Returns:
            The matplotlib axes.
        """
        shown = self.head(options.whole_number("top", top, 1))
        return plot_importance(shown, ax, _LOSSES[self.attrs["metric"]])


def importance(
    fit: Results,
    newdata: Any = None,
    *,
    cause: Any = None,
    metric: str | None = None,
    horizon: float | None = None,
    repeats: int = 5,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
    alpha: float = 0.05,
    seed: int | None = None,
    progress: bool | None = None,
) -> Importance:
    """How much worse a model predicts when each column is shuffled, largest first.

    Args:
        fit: Any fitted model.
        newdata: Test rows with their outcome. By default the training rows, on which a flexible
            model gets credit for noise. A forest then gives its out-of-bag importance instead, if
            the metric is the concordance.
        cause: The kind of event, for a fit to competing risks or several states.
        metric: "concordance", "auc", "brier" or "log_likelihood". By default the Brier score if
            there is a `horizon`, the likelihood for interval-censored times, and else concordance.
        horizon: The time of the AUC or the Brier score, or up to which pairs are compared.
        repeats: How often each column is shuffled.
        weights, weight_type, id, cluster: As for `evaluate`. All rows of a subject get the same
            other subject's value, unless the column changes during follow-up.
        alpha: The intervals have level 1 - `alpha`. They are for the sampling of the scored
            subjects and of the shuffles, given this fit.
        seed: Fixes the shuffles. By default a fresh one is drawn, and recorded in the result.
        progress: Whether to show a bar. By default it appears once the work has proved long.

    Returns:
        A DataFrame with a row per column that the formula reads, and its `importance`, `se`,
        `lower` and `upper`. It has a `plot` method.

    Examples:
        >>> import hazreg
        >>> data = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.coxph("Surv(time, event) ~ size + log(nodes)", data[::2])
        >>> hazreg.importance(fit, data[1::2], seed=1).index.tolist()
        ['nodes', 'size']

    References:
        Breiman (2001); Fisher, Rudin and Dominici (2019).
    """
    check_model(fit, "importance")
    options.alpha(alpha)
    repeats, seed = options.whole_number("repeats", repeats, 1, 1000), options.seed(seed)
    horizon = None if horizon is None else options.number("horizon", horizon, 0)
    about_units = {"weights": weights, "weight_type": weight_type, "id": id, "cluster": cluster}
    rows, scored = observed_rows(fit, newdata, about_units, cause)
    scored.units.require_groups("Importance")
    if metric is None:
        metric = "concordance" if horizon is None else "brier"
        metric = "log_likelihood" if scored.limitation else metric
    options.choice("metric", metric, tuple(_LOSSES))
    if newdata is None and isinstance(fit, OutOfBag) and (metric, horizon) == ("concordance", None):
        own = about_units | ({} if scored.cause is None else {"cause": scored.cause})
        found = Importance(fit.importance(alpha=alpha, seed=seed, progress=progress, **own))
        described = "out of bag, in each tree afresh"
    else:
        table, score = inputs_of(fit, rows, newdata), _scorer(fit, rows, scored, metric, horizon)
        losses = _losses(fit, table, scored, score, repeats, seed, progress)
        losses[:, 0] *= -1 if metric == "brier" else 1
        found = Importance(loss_table(losses, table.columns, alpha, scored.clusters))
        described = f"{repeats} times in {len(rows):,} {'training ' * (newdata is None)}rows"
    about, when = counts_of(scored, rows.n_dropped), "" if horizon is None else f" at {horizon:g}"
    note = f"{_LOSSES[metric]}{when} when a column is shuffled, {described} (seed {seed})."
    notes = [note, *about.get("notes", ())]
    found.attrs = about | {"metric": metric, "seed": seed, "alpha": alpha, "notes": notes}
    return found


def _scorer(
    fit: Results, rows: Rows, scored: Scored, metric: str, horizon: float | None
) -> Callable[[Rows], Score]:
    """The `metric` of any covariates in place of those of `rows`."""
    if metric == "log_likelihood":

        def likelihood(changed: Rows) -> Score:
            line = likelihood_line(fit, changed, scored)
            if line.score is None:
                raise HazregError(f"There is no log-likelihood, since {line.note}.")
            return line.score

        return likelihood
    scored.require_times(f"The {metric}")
    if metric == "concordance":
        pairs = Pairs(within_strata(fit, rows, scored), tau=horizon, rounding=ROUNDING)
        return lambda changed: pairs.score(risk_for(fit, changed, scored.cause)[0])
    if horizon is None:
        raise HazregError(f'metric="{metric}" needs the time at which to score, as horizon=.')
    require_risks(fit, rows, scored, horizon)
    horizons = Horizons(scored, rounding=ROUNDING)

    def at_horizon(changed: Rows) -> Score:
        survival = next(horizons.survival(curves_for(fit, changed, scored), np.array([horizon])))
        if metric == "auc":
            return horizons.auc(horizon, -survival)
        return horizons.brier(horizon, survival)

    return at_horizon


def _losses(
    fit: Results,
    table: pd.DataFrame,
    scored: Scored,
    score: Callable[[Rows], Score],
    repeats: int,
    seed: int,
    progress: bool | None,
) -> FloatArray:
    """For each column, the mean fall in the `score` and its standard error."""
    intact, losses = score(mixed_rows(fit, table)), []
    if not math.isfinite(intact.estimate):
        raise HazregError(
            f"These rows have no {intact.name} to lose. That takes events, and subjects who are "
            "still followed after them and at any horizon."
        )
    units, rng = scored.units, np.random.default_rng(seed)
    first, weights = units.first_rows(scored.surv), units.weights_or_ones
    subject = units.subject_codes
    with progress_bar(progress, "Shuffling", repeats * table.shape[1], "shuffle") as advance:
        for name, column in table.items():
            values, influence, falls = column.array, intact.influence.copy(), np.empty(repeats)
            is_constant = units.subject is None or (values[first][subject] == values).all()
            for repeat in range(repeats):
                if is_constant:
                    donors = first[_donors(weights[first], rng)][subject]
                else:
                    donors = _donors(weights, rng)
                shuffled = score(mixed_rows(fit, table.assign(**{name: values[donors]})))
                falls[repeat] = intact.estimate - shuffled.estimate
                influence -= shuffled.influence / repeats
                advance(1)
            between = falls.var(ddof=1) / repeats if repeats > 1 else 0.0
            losses.append(
                (falls.mean(), math.sqrt(intact.scored.standard_error(influence) ** 2 + between))
            )
    return np.array(losses)


def _donors(weights: FloatArray, rng: np.random.Generator) -> IntArray:
    """A permutation, or with unequal `weights` a sample that has the weighted distribution."""
    if not np.ptp(weights):
        return rng.permutation(len(weights))
    shares = (np.arange(len(weights)) + rng.uniform(0.01, 0.99)) / len(weights)
    return rng.permutation(quantile_positions(weights, shares))
