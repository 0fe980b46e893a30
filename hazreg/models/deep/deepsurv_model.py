"""DeepSurv (Katzman et al., 2018): a network in place of Cox's linear predictor."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ...core.arrays import FloatArray
from ...core.surv import Surv, tie_close_times
from ...curves.proportional import ProportionalDistributions
from ...formula import ModelFrame, Rows
from ...numerics.risksets import Baseline, baseline_hazard
from ...results import Specification, shared_fields
from .network import Architecture, Member, network_outputs
from .results import DeepResults
from .sample import canonical_sample
from .scaling import learn_scaling
from .settings import check_settings, penalty_for_size, repeat_options, with_defaults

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
        weights, subset, missing, functions: As for every model: case weights, the rows to use,
            ``"drop"`` or ``"raise"``, and functions for the formula.
        hidden: The widths of the hidden layers: (32, 32). With () the score is linear.
        l2: Half of this times the squared kernel weights is added to the summed loss: 10, or
            less with fewer than 800 events.
        batch_size: The rows in a step, among which its risk sets are formed: 128, and at most
            4,096.
        members: The number of networks whose scores are averaged: 5.
        activation, dropout, network, scaling, learning_rate, epochs, patience, validation,
            averaging: As for `dse`, and with the same defaults.
        seed, n_jobs, progress: As for `dse`.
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
class DeepSurvSpecification(Specification[DeepSurvResults]):
    model_name = "deepsurv"

    hidden: Sequence[int] | int | None
    activation: str | None
    dropout: float | None
    network: Any
    scaling: str | None
    l2: float | None
    learning_rate: float | None
    batch_size: int | None
    epochs: int | None
    patience: int | None
    validation: float | None
    averaging: int | None
    members: int | None
    seed: int | None
    n_jobs: int | None
    progress: bool | None

    def fit(self, frame: ModelFrame) -> DeepSurvResults:
        design, rows = frame
        given = {
            "hidden": self.hidden,
            "activation": self.activation,
            "dropout": self.dropout,
            "network": self.network,
            "scaling": self.scaling,
            "l2": self.l2,
            "learning_rate": self.learning_rate,
            "batch_size": self.batch_size,
            "epochs": self.epochs,
            "patience": self.patience,
            "validation": self.validation,
            "averaging": self.averaging,
            "members": self.members,
            "seed": self.seed,
        }
        settings = check_settings(with_defaults(given, _DEFAULTS), max_batch=4096)
        from .losses import PartialLikelihood
        from .training import Task, train

        rows = replace(rows, outcome=tie_close_times(rows.y))
        case_weights = rows.counts
        if self.l2 is None:
            settings = penalty_for_size(settings, rows.y.event, case_weights)
        scaler = learn_scaling(rows.x, case_weights, settings.scaling)
        inputs = scaler.apply(rows.x)
        architecture = settings.architecture(inputs.shape[1], outputs=1, constants=0)
        sample = canonical_sample(inputs, rows.y, case_weights)
        sample = replace(sample, outcome=_as_ranks(sample.outcome))
        task = Task(architecture, sample, PartialLikelihood(), (), 1.0, 0, np.zeros(1))
        trained = train(task, settings, self.n_jobs, self.progress)

        scores = _mean_score(architecture, trained, inputs)
        centre = float(np.average(scores, weights=case_weights))
        passed_on = {"n_jobs": self.n_jobs, "progress": self.progress}
        return DeepSurvResults(
            **shared_fields(design, rows, repeat_options(given, vars(settings), **passed_on)),
            settings=settings,
            scaling=scaler,
            architecture=architecture,
            members=trained,
            baseline=baseline_hazard(rows.y, scores - centre, rows.weights, ties="breslow"),
            score_centre=centre,
            score_spread=float(np.sqrt(np.average((scores - centre) ** 2, weights=case_weights))),
        )
