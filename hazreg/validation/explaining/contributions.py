"""`explain`: each variable's Shapley value in each prediction.

A background subject is turned into the patient one variable at a time, and each variable is
credited with the change that it makes. Those changes add up to the difference between the two
predictions in any order. If the prediction is a sum of terms in at most two variables, the mean
over one order and its reverse is the mean over all orders. A variable that interacts with no other
needs no order at all, and just one prediction per subject.
"""

from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import numpy as np

from ...core import options
from ...core.arrays import FloatArray
from ...core.errors import HazregError
from ...core.progress import progress_bar
from ...curves import warn_if_late
from ...formula import Design, Rows
from ...numerics.weighting import quantile_positions
from ...results import RegressionResults, Results, check_model, per_row
from ...results.states import cause_of, is_linear_score
from ..predictions import risk_for
from .explanation import Explanation
from .inputs import inputs_of, population, survival_at
from .mixing import BLOCK_ROWS, Mixer

MAX_PREDICTIONS = 2_000_000_000


@runtime_checkable
class HasLogHazard(Protocol):
    """A fit whose log hazard adds up terms in one design column, or in `joined_columns`."""

    joined_columns: tuple[tuple[int, ...], ...]
    risk_times: FloatArray
    """The first entry, and then times that are typical of the follow-up."""


def explain(
    fit: Results,
    newdata: Any,
    *,
    horizon: float | None = None,
    cause: Any = None,
    background: Any = None,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    samples: int = 100,
    seed: int | None = None,
    progress: bool | None = None,
) -> Explanation:
    """How much each variable moves each row's prediction away from the mean prediction.

    The contributions are Shapley values, and add up to that difference. They are exact where the
    model is additive or pairwise on the scale that is explained, and are sampled elsewhere.

    Args:
        fit: Any fitted model.
        newdata: The rows to explain. They need no outcome.
        horizon: Explain the risk of the event by this time. By default the linear predictor is
            explained, for HARE the log hazard averaged over time, and otherwise the risk score.
        cause: The kind of event, for a fit to competing risks or several states.
        background: The subjects to compare with. By default the training rows, with their weights.
        weights, weight_type, id: Of the background, as for `partial_dependence`.
        samples: Unless the model is additive, at most this many background subjects are used,
            evenly spread over their predictions. Time grows in proportion.
        seed: Fixes the sampled orders. By default a fresh one is drawn, and recorded in the notes.
        progress: Whether to show a bar. By default it appears once the work has proved long.

    Returns:
        An `Explanation`, with the `contributions`, the `baseline`, the `prediction` and `plot`.

    Examples:
        >>> import hazreg
        >>> data = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.coxph("Surv(time, event) ~ log(nodes) + hormon", data)
        >>> hazreg.explain(fit, {"nodes": [10], "hormon": [1]}).contributions.round(2)
           nodes  hormon
        0   0.63   -0.26

    References:
        Strumbelj and Kononenko (2014); Lundberg and Lee (2017).
    """
    check_model(fit, "explain")
    samples, seed = options.whole_number("samples", samples, 1, 1_000_000), options.seed(seed)
    scale, predict_rows, joined = _quantity(fit, cause_of([fit], cause), horizon)
    rows = fit.rows(newdata)
    about_units = {"weights": weights, "weight_type": weight_type, "id": id}
    own, (others, shares) = inputs_of(fit, rows, newdata), population(fit, background, about_units)
    mixer, names = Mixer(fit, predict_rows, own, others), list(own.columns)
    groups = [set(names)] if joined is None else _interacting(fit.design, joined)
    players = np.flatnonzero([any(name in g and len(g) > 1 for g in groups) for name in names])
    exact = all(len(group) <= 2 for group in groups)
    patients, reference = np.arange(len(own)), len(own) + np.arange(len(others))
    predicted, compared = mixer.whole(patients), mixer.whole(reference)
    if len(players) and (len(others) > samples or not exact):
        order = np.argsort(compared, kind="stable")
        if len(others) > samples:
            chosen = order[quantile_positions(shares[order], (np.arange(samples) + 0.5) / samples)]
            shares = np.full(samples, 1 / samples)
        else:  # Each subject serves for several orders.
            chosen = np.repeat(np.arange(len(others)), copies := samples // len(others))
            shares = shares[chosen] / copies
        reference, compared = reference[chosen], compared[chosen]
    if (work := 2 * len(own) * len(reference) * len(players)) > MAX_PREDICTIONS:
        raise HazregError(
            f"Explaining {len(own):,} rows would take {work:,} predictions, and the limit is "
            f"{MAX_PREDICTIONS:,}. Explain fewer rows, or lower samples."
        )

    values = np.zeros((len(own), len(names)))
    for column in np.setdiff1d(np.arange(len(names)), players).tolist():
        alone = mixer.alone(column, np.append(patients, reference), reference[0])
        values[:, column] = alone[: len(own)] - shares @ alone[len(own) :]
    if len(players):
        places = np.tile(np.arange(len(players)), (len(reference), 1))
        places = places if exact else np.random.default_rng(seed).permuted(places, axis=1)
        step = max(1, BLOCK_ROWS // len(reference))
        with progress_bar(progress, "Explaining", len(own), "row") as advance:
            for some in (patients[first : first + step] for first in range(0, len(own), step)):
                values[some[:, None], players] = shares @ mixer.walk(
                    some, reference, players, places
                )
                advance(len(some))

    baseline = float(shares @ compared)
    how = "are exact" if exact else f"are sampled from {2 * len(reference)} orders (seed {seed})"
    people = len(others) // (len(fit.imputed_fits) if background is None else 1)
    note = (
        f"Contributions to the {scale}, whose mean is {baseline:.4g} in "
        f"{min(len(reference), people):,} background subjects. They {how}."
    )
    contributions, prediction = per_row(rows, values, names), per_row(rows, predicted, "prediction")
    own = own.set_axis(rows.kept_index)
    return Explanation(contributions, baseline, prediction, own, scale, exact, (note,))


def _quantity(
    fit: Results, cause: str | None, horizon: float | None
) -> tuple[str, Callable[[Rows], FloatArray], tuple[tuple[int, ...], ...] | None]:
    """Its name, its values, and the design columns that it joins, or None if it may join any."""
    kind = "" if cause is None else f" of {cause}"
    if horizon is not None:
        times = np.array([options.number("horizon", horizon, 0)])
        warn_if_late(times, fit.follow_up)
        name = f"risk{kind} by time {times[0]:g}"
        return name, lambda rows: 1 - survival_at(fit, rows, cause, times)[:, 0], None
    if isinstance(fit, HasLogHazard):
        typical = fit.risk_times[None, 1:]

        def log_hazard(rows: Rows) -> FloatArray:
            return np.log(fit.complete_curves(rows).evaluate("hazard", typical)).mean(axis=1)

        return "log hazard, averaged over time", log_hazard, fit.joined_columns
    is_linear = is_linear_score(fit)
    name = f"{'linear predictor' if is_linear else 'risk score'}{kind}"
    additive = is_linear or all(
        isinstance(one, RegressionResults) and one.has_additive_score for one in fit.imputed_fits
    )
    return name, lambda rows: risk_for(fit, rows, cause)[0], () if additive else None


def _interacting(design: Design, joined: tuple[tuple[int, ...], ...]) -> list[set[str]]:
    """The raw columns of each variable, of each term, and of each group of `joined` columns."""
    groups = [set(each.inputs) for each in design.variables.values()]
    of_column: dict[int, set[str]] = {}
    for term, variables in design.term_variables.items():
        groups.append({name for each in variables for name in design.variables[each].inputs})
        of_column |= dict.fromkeys(design.terms[term], groups[-1])
    return groups + [{name for column in group for name in of_column[column]} for group in joined]
