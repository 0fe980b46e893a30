"""DeepSurv (Katzman et al., 2018): a network in place of Cox's linear predictor."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ...core.arrays import FloatArray
from ...core.surv import Surv, tie_close_times
from ...curves.proportional import ProportionalDistributions
from ...data.episodes import join_episodes
from ...data.ties import EventIntervals
from ...formula import ModelFrame, Rows
from ...numerics.risksets import Baseline, baseline_hazard
from ...results import shared_fields
from .forward import network_outputs
from .network import Architecture, Member
from .results import DeepResults
from .scaling import learn_scaling
from .settings import NetworkSpecification
from .training_set import training_set

if TYPE_CHECKING:
    from ...report.summary import Summary

_DEFAULTS = {"hidden": (32, 32), "l2": 10.0}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DeepSurvResults(DeepResults):
    """What `deepsurv` returns. Its risk is the log hazard ratio to the average training row."""

    model_name: ClassVar[str] = "deepsurv"

    baseline: Baseline
    score_centre: float
    score_spread: float
    """The mean and the standard deviation of the networks' score on the training rows."""

    @property
    def is_proportional(self) -> bool:
        return True

    def distributions(self, rows: Rows) -> ProportionalDistributions:
        return ProportionalDistributions(self.baseline, self.risk_scores(rows))

    def risk_scores(self, rows: Rows) -> FloatArray:
        inputs = self.scaling.apply(rows.x)
        return _mean_score(self.architecture, self.members, inputs) - self.score_centre

    def summary(self) -> "Summary":
        facts = {"Ties": "breslow", "SD of log risk": self.score_spread, **self._network_facts()}
        tables = {"Training": self._training_table()}
        notes = [
            *self._network_notes(),
            "Losses compare each event with the rest of its batch, so they depend on its size.",
        ]
        return self._summary("DeepSurv", facts, tables, notes)

    def _combine_in_keras(self, ops: Any, outputs: list[Any], numbers: list[int]) -> Any:
        return ops.mean(ops.concatenate(outputs, axis=1), axis=1) - self.score_centre


def deepsurv(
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
) -> DeepSurvResults:
    """DeepSurv: proportional hazards, with a network's output as the log relative risk.

    Args:
        formula: Such as ``"Surv(time, event) ~ age + grade"``, or with ``Surv(entry, time,
            event)``.
        data: The table that the formula reads.
        weights: Case weights, or their column's name.
        weight_type: "frequency" if a row stands for that many observed subjects, or "sampling" for
            survey, case-cohort and inverse-probability weights. Whole-number weights need it.
        id: The subject of each row, or its column's name. A subject's rows are held out together.
            (start, stop] rows need it: pass False if every row is a different subject.
        cluster: Independent groups of subjects, such as centres. Each is held out whole.
        subset, missing, functions: As for every model: the rows to use, ``"drop"`` or ``"raise"``,
            and functions for the formula.
        hidden: The widths of the hidden layers: (32, 32). With () the score is linear.
        l2: Half of this times the squared kernel weights is added to the summed loss: 10, or
            less with fewer than 800 events.
        batch_size: The rows in a step, among which its risk sets are formed: 128, and at most
            4,096.
        members: The number of networks whose scores are averaged: 5.
        activation, dropout, network, scaling, learning_rate, epochs, patience, validation,
            averaging: As for `dse`, and with the same defaults.
        seed, n_jobs, progress: As for `dse`.

    Returns:
        A `DeepSurvResults`, whose risk is a log hazard ratio and whose curves are Breslow's.

    Example:
        >>> import hazreg
        >>> data = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.deepsurv("Surv(time, event) ~ age + nodes + pgr", data, seed=0)
        >>> round(float(fit.predict().survival(1825)[1825].mean()), 1)
        0.5

    References:
        Katzman, Shaham, Cloninger, Bates, Jiang and Kluger (2018), DeepSurv.
    """
    return DeepSurvSpecification.call(**locals())


def _mean_score(
    architecture: Architecture, members: Sequence[Member], inputs: FloatArray
) -> FloatArray:
    return np.mean([network_outputs(architecture, m, inputs)[:, 0] for m in members], axis=0)


def _as_ranks(outcome: Surv) -> Surv:
    """Only the order of times matters, and single precision keeps that of whole numbers.

    They count the event times so far, so entry at the time of an event is still too late for it.
    """
    event_times = np.unique(outcome.time[outcome.event])
    time = np.searchsorted(event_times, outcome.time, "right").astype(float)
    if outcome.entry is None:
        return Surv(time, outcome.event)
    # Half a step keeps a row that spans no event in its own, unused, risk set.
    entry = np.searchsorted(event_times, outcome.entry, "right").astype(float)
    return Surv(np.where(time > entry, time, time + 0.5), outcome.event, entry)


@dataclass(frozen=True, eq=False, kw_only=True)
class DeepSurvSpecification(NetworkSpecification[DeepSurvResults]):
    model_name = "deepsurv"

    def fit(self, frame: ModelFrame) -> DeepSurvResults:
        design, rows = frame
        settings = self.settings_for(rows, _DEFAULTS, max_batch=4096)
        from .losses import PartialLikelihood
        from .training import Task, train

        rows = replace(rows, outcome=tie_close_times(rows.y))
        x, y, units, *_ = join_episodes(rows.x, rows.y, rows.units)
        weights = units.scaled_weights
        scaler = learn_scaling(x, weights, settings.scaling)
        inputs = scaler.apply(x)
        architecture = settings.architecture(inputs.shape[1], outputs=1, constants=0)
        sample = training_set(inputs, EventIntervals(y, y.time), units)
        ranks = _as_ranks(sample.observed.y)
        sample = replace(sample, observed=EventIntervals(ranks, ranks.time))
        task = Task(architecture, sample, PartialLikelihood(), (), 1.0, 0, np.zeros(1))
        trained = train(task, settings, self.n_jobs, self.progress)

        scores = _mean_score(architecture, trained, inputs)
        centre = float(np.average(scores, weights=weights))
        return DeepSurvResults(
            **shared_fields(design, rows, self.refit_options(vars(settings))),
            settings=settings,
            scaling=scaler,
            architecture=architecture,
            members=trained,
            baseline=baseline_hazard(y, scores - centre, units.weights, ties="breslow"),
            score_centre=centre,
            score_spread=float(np.sqrt(np.average((scores - centre) ** 2, weights=weights))),
        )
