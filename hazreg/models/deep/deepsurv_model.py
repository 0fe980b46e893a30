"""DeepSurv (Katzman et al., 2018): a network in place of Cox's linear predictor."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import special

from ...core import options
from ...core.arrays import FloatArray
from ...core.surv import Surv
from ...core.timefix import tie_close_times
from ...curves.proportional import ProportionalDistributions
from ...data.episodes import join_episodes
from ...data.ties import EventIntervals
from ...formula import ModelFrame, Rows
from ...numerics.risksets import Baseline, baseline_hazard
from ...report.summary import Summary
from ...results import per_row, shared_fields
from .forward import network_outputs
from .network import Architecture, Member
from .results import DeepResults
from .scaling import learn_scaling
from .settings import NetworkSpecification
from .training_set import training_set

_DEFAULTS = {"hidden": (32, 32), "l2": 10.0}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DeepSurvResults(DeepResults):
    """What `deepsurv` returns. Its risk is the log hazard ratio to the average training row.

    Examples:
        >>> import hazreg
        >>> data = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.deepsurv("Surv(time, event) ~ age + nodes + pgr", data, seed=0)
        >>> low, high = fit.risk({"age": [50, 50], "nodes": [1, 10], "pgr": [30, 30]})
        >>> high > low
        True
        >>> fit.gate(data.head(2)).shape
        (2, 1)
    """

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

    @property
    def n_experts(self) -> int:
        """The number of Cox experts, which is 1 for ordinary DeepSurv."""
        return max(self.architecture.outputs // 2, 1)

    def gate(self, newdata: Any = None, member: int = 0) -> pd.DataFrame:
        """Each expert's weight for each row of `newdata`, in one `member` of the ensemble.

        Members number their experts in no common order, so their gates are not averaged.

        Args:
            newdata: A table of covariates. By default the training rows.
            member: One network of the ensemble, counted from 0.

        Returns:
            A row for each subject and a column for each expert.
        """
        rows, (number,) = self.rows(newdata), self._member_numbers(member or 0)
        inputs, count = self.scaling.apply(rows.x), self.n_experts
        logits = network_outputs(self.architecture, self.members[number], inputs)[:, :count]
        names = [f"expert {k + 1}" for k in range(count)]
        return per_row(rows, special.softmax(logits, axis=1), names)

    def summary(self) -> Summary:
        facts = {
            **({"Cox experts": self.n_experts} if self.n_experts > 1 else {}),
            "Ties": "breslow",
            "SD of log risk": self.score_spread,
            **self._network_facts(),
        }
        tables = {"Training": self._training_table()}
        notes = [
            *self._network_notes(),
            "Losses compare each event with the rest of its batch, so they depend on its size.",
        ]
        return self._summary("DeepSurv", facts, tables, notes)

    def _combine_in_keras(self, ops: Any, outputs: list[Any], numbers: list[int]) -> Any:
        if self.n_experts > 1:
            halves = (ops.split(output, 2, axis=1) for output in outputs)
            outputs = [
                ops.logsumexp(ops.log_softmax(logits) + scores, axis=1, keepdims=True)
                for logits, scores in halves
            ]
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
    experts: int | None = None,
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
        experts: The number of Cox experts. Default 1. With more, the relative risk is the
            experts' mean, weighted by a softmax gate. With ``hidden=()`` as well, gate and experts
            are linear, which is the model of Rosen and Tanner.
        hidden: The widths of the hidden layers: (32, 32). With () the score is linear.
        l2: The ridge penalty. Half of it, times the sum of the network's squared weights, is added
            to the summed loss: 10, or less with fewer than 800 events.
        batch_size: The number of rows in each training step, among which its risk sets are formed:
            128, and at most 4,096.
        members: The number of networks whose scores are averaged: 5.
        activation, dropout, network, scaling: As for `dse`, and with the same defaults.
        learning_rate, epochs, patience, validation, averaging: Likewise.
        seed, n_jobs, progress: As for `dse`.

    Returns:
        A `DeepSurvResults`, whose risk is a log hazard ratio and whose curves are Breslow's.

    Examples:
        >>> import hazreg
        >>> data = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.deepsurv("Surv(time, event) ~ age + nodes + pgr", data, seed=0)
        >>> round(float(fit.predict().survival(1825)[1825].mean()), 1)
        0.5

    References:
        Katzman, Shaham, Cloninger, Bates, Jiang and Kluger (2018), DeepSurv.
        Rosen and Tanner (1999), Mixtures of proportional hazards regression models.
    """
    return DeepSurvSpecification.call(**locals())


def _mean_score(
    architecture: Architecture, members: Sequence[Member], inputs: FloatArray
) -> FloatArray:
    return np.mean([_score(network_outputs(architecture, m, inputs)) for m in members], axis=0)


def _score(outputs: FloatArray) -> FloatArray:
    """The log relative risk: the only output, or that of a gate's logits and its experts."""
    if outputs.shape[1] == 1:
        return outputs[:, 0]
    logits, scores = np.split(outputs, 2, axis=1)
    return special.logsumexp(special.log_softmax(logits, axis=1) + scores, axis=1)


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

    experts: int | None

    def fit(self, frame: ModelFrame) -> DeepSurvResults:
        design, rows = frame
        settings = self.settings_for(rows, _DEFAULTS, max_batch=4096)
        experts = 1 if self.experts is None else self.experts
        experts = options.whole_number("experts", experts, 1, 100)
        from .losses import PartialLikelihood
        from .training import Task, train

        rows = replace(rows, outcome=tie_close_times(rows.y))
        x, y, units, *_ = join_episodes(rows.x, rows.y, rows.units)
        weights = units.scaled_weights
        scaler = learn_scaling(x, weights, settings.scaling)
        inputs = scaler.apply(x)
        outputs = 1 if experts == 1 else 2 * experts
        architecture = settings.architecture(inputs.shape[1], outputs, constants=0)
        sample = training_set(inputs, EventIntervals(y, y.time), units)
        ranks = _as_ranks(sample.observed.y)
        sample = replace(sample, observed=EventIntervals(ranks, ranks.time))
        loss, random_outputs = PartialLikelihood(experts), 0 if experts == 1 else outputs
        task = Task(architecture, sample, loss, (), 1.0, random_outputs, np.zeros(outputs))
        trained = train(task, settings, self.n_jobs, self.progress)

        scores = _mean_score(architecture, trained, inputs)
        centre = float(np.average(scores, weights=weights))
        return DeepSurvResults(
            **shared_fields(
                design, rows, self.refit_options(vars(settings) | {"experts": experts})
            ),
            settings=settings,
            scaling=scaler,
            architecture=architecture,
            members=trained,
            baseline=baseline_hazard(y, scores - centre, units.weights, ties="breslow"),
            score_centre=centre,
            score_spread=float(np.sqrt(np.average((scores - centre) ** 2, weights=weights))),
        )
