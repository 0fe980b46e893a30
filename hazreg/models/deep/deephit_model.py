"""DeepHit (Lee et al., 2018): a network gives the joint distribution of time and cause."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ...core import options
from ...core.arrays import IntArray
from ...core.errors import HazregError, listing
from ...core.timefix import tie_close_times, tie_sorted_in_proportion
from ...data.episodes import join_episodes
from ...data.outcomes import StateOutcome
from ...data.ties import EventIntervals
from ...formula import Accepts, ModelFrame, Rows
from ...results import shared_fields
from ...results.states import state_fields
from .bins import bin_edges, in_bins, life_table_start
from .deephit_results import DeepHitResults, DeepHitStateResults
from .scaling import learn_scaling
from .settings import NetworkSpecification, with_defaults
from .training_set import training_set

MAX_BINS = 500
_DEFAULTS = {"hidden": (32,), "l2": 5.0, "bins": 20, "ranking_weight": 0.0}


def deephit(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
    subset: Any = None,
    missing: str = "drop",
    functions: Mapping[str, Callable[..., Any]] | None = None,
    bins: int | None = None,
    ranking_weight: float | None = None,
    hidden: Sequence[int] | int | None = None,
    activation: str | None = None,
    dropout: float | None = None,
    network: Any = None,
    scaling: str | None = None,
    l2: float | None = None,
    learning_rate: float | None = None,
    batch_size: int | None = None,
    epochs: int | None = None,
    patience: int | None = None,
    validation: float | None = None,
    averaging: int | None = None,
    members: int | None = None,
    seed: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> DeepHitResults | DeepHitStateResults:
    """DeepHit: a network gives the probability of each cause of event in each bin of time.

    It assumes neither proportional hazards nor a family of distributions.

    Args:
        formula: Such as ``"Surv(time, event) ~ age + grade"``, or with ``Surv(entry, time,
            event)``. A factor as the status gives competing risks.
        data: The table that the formula reads.
        weights: Case weights, or their column's name.
        weight_type: "frequency" if a row stands for that many observed subjects, or "sampling" for
            survey, case-cohort and inverse-probability weights. Whole-number weights need it.
        id: The subject of each row, or its column's name. A subject's rows are held out together.
            (start, stop] rows need it: pass False if every row is a different subject.
        cluster: Independent groups of subjects, such as centres. Each is held out whole.
        subset, missing, functions: As for every model: the rows to use, ``"drop"`` or ``"raise"``,
            and functions for the formula.
        bins: The largest number of bins into which the event times are divided, by their quantiles.
            Default 20. The follow-up after the last event is one more.
        ranking_weight: The paper's alpha, the weight of its ranking loss beside the likelihood.
            Default 0, because the ranking loss biases the predicted probabilities.
        hidden: The widths of the hidden layers: (32,). With () the logits are linear.
        l2: The ridge penalty. Half of it, times the sum of the network's squared weights, is added
            to the summed loss: 5, or less with fewer than 800 events.
        batch_size: The number of rows in each training step, among which the ranking loss forms its
            pairs: 128, and at most 4,096.
        members: The number of networks whose probabilities are averaged: 5.
        activation, dropout, network, scaling: As for `dse`, and with the same defaults.
        learning_rate, epochs, patience, validation, averaging: Likewise.
        seed, n_jobs, progress: As for `dse`.

    Returns:
        A `DeepHitResults`, whose survival curves are straight within each bin. For competing
        risks, a `DeepHitStateResults`, which predicts `StateCurves`.

    Examples:
        >>> import hazreg
        >>> data = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.deephit("Surv(time, event) ~ age + nodes + pgr", data, seed=0)
        >>> round(float(fit.predict().survival(1825)[1825].mean()), 1)
        0.5

    References:
        Lee, Zame, Yoon and van der Schaar (2018), DeepHit: a deep learning approach to survival
        analysis with competing risks.
    """
    return DeepHitSpecification.call(**locals())


def _with_causes(rows: Rows) -> tuple[Rows, IntArray]:
    """The rows at risk, with any event as their outcome, and its cause's number from 1, or 0."""
    outcome = rows.outcome
    if not isinstance(outcome, StateOutcome):
        return rows, rows.y.event.astype(np.int64)
    space = outcome.space
    if not space.is_competing_risks:
        raise HazregError(
            "deephit models the time and cause of a single event, but these data have the "
            f"transitions {listing(space.labels, 20)}. Keep each subject's first event, or fit "
            "dse(), hare() or coxph(), which take several states."
        )
    cause = np.searchsorted(space.destinations, outcome.destination, "right")
    at_risk = outcome.origin == space.origins[0]
    return replace(rows, outcome=outcome.follow_up).among(at_risk), cause[at_risk]


@dataclass(frozen=True, eq=False, kw_only=True)
class DeepHitSpecification(NetworkSpecification[DeepHitResults | DeepHitStateResults]):
    model_name = "deephit"
    accepts = Accepts(outcomes=("right", "states"))

    bins: int | None
    ranking_weight: float | None

    def fit(self, frame: ModelFrame) -> DeepHitResults | DeepHitStateResults:
        rows, cause = _with_causes(frame.rows)
        settings = self.settings_for(rows, _DEFAULTS, max_batch=4096)
        given = with_defaults(self.keywords, _DEFAULTS)
        most = options.whole_number("bins", given["bins"], 1, MAX_BINS)
        ranking = options.number("ranking_weight", given["ranking_weight"], 0, 1e3)
        tied = tie_close_times(rows.y, tie_sorted_in_proportion)
        x, y, units, last_row, _ = join_episodes(rows.x, tied, rows.units)
        edges = bin_edges(y, units.weights_or_ones, most)
        from .losses import DeepHitLoss
        from .training import Task, train

        scaler = learn_scaling(x, units.scaled_weights, settings.scaling)
        sample = training_set(scaler.apply(x), EventIntervals(y, y.time), units, cause[last_row])
        y, causes, bins = in_bins(sample.observed.y, edges), int(cause.max()), len(edges) - 1
        sample = replace(sample, observed=EventIntervals(y, y.time))
        cells = causes * bins
        architecture = settings.architecture(sample.inputs.shape[1], cells, constants=cells)
        start, loss = (
            partial(life_table_start, causes, bins),
            DeepHitLoss(causes, bins, ranking > 0),
        )
        task = Task(architecture, sample, loss, (ranking,), 1.0, 0, start)
        own: dict[str, Any] = {
            "settings": settings,
            "scaling": scaler,
            "architecture": architecture,
            "members": train(task, settings, self.n_jobs, self.progress),
            "edges": edges,
            "ranking_weight": ranking,
        }
        keywords = self.refit_options(vars(settings) | {"bins": most, "ranking_weight": ranking})
        if isinstance(frame.rows.outcome, StateOutcome):
            return DeepHitStateResults(**state_fields(frame, keywords), **own)
        return DeepHitResults(**shared_fields(*frame, keywords), **own)
