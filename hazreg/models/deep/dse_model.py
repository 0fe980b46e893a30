"""The formula front end of Deep Survival Experts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core import options
from ...core.surv import tie_close_times, tie_sorted_in_proportion, with_positive_event_times
from ...curves import SurvivalCurves
from ...curves.mixture import Mixture
from ...curves.parametric import FAMILIES
from ...formula import ModelFrame, Rows
from ...metrics import log_likelihood
from ...numerics.weighting import weighted_quantiles
from ...results import Specification, shared_fields
from .dse_results import DSEResults
from .experts import (
    ExpertSettings,
    member_experts,
    mixture_of,
    profile_experts,
    train_experts,
)
from .scaling import learn_scaling
from .settings import check_settings, penalty_for_size, repeat_options, with_defaults

_BOTH = {"experts": 3, "distribution": "weibull"}
PRESETS: dict[str, dict[str, Any]] = {
    "calibrated": {
        **_BOTH,
        "scale_head": True,
        "elbo": False,
        "bias_weight": 0.0,
        "prior_weight": 0.0,
        "hidden": (32,),
        "l2": 20.0,
    },
    "paper": {
        **_BOTH,
        "scale_head": False,
        "elbo": True,
        "bias_weight": 0.001,
        "prior_weight": 0.01,
        "hidden": (7,),
        "l2": 0.0,
        "scaling": "standard",
        "learning_rate": 0.001,
        "patience": 500,
        "averaging": 1,
        "members": 1,
    },
}


def dse(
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
    preset: str | None = None,
    experts: int | None = None,
    distribution: str | None = None,
    scale_head: bool | None = None,
    elbo: bool | None = None,
    bias_weight: float | None = None,
    prior_weight: float | None = None,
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
) -> DSEResults:
    """Deep Survival Experts (Li, Nagpal and Dubrawski): a network gates parametric experts.

    A keyword left at None takes its value from the preset. Where two values are given below,
    they are the default's and the paper's.

    Args:
        formula: Such as ``"Surv(time, event) ~ age + grade"``, or with ``Surv(entry, time,
            event)``.
        data: The table that the formula reads.
        weights, subset, missing, functions: As for every model: case weights, the rows to use,
            ``"drop"`` or ``"raise"``, and functions for the formula.
        preset: ``"calibrated"``, the default, or ``"paper"`` for the paper's model with its GBSG
            settings.
        experts: The number of experts: 3.
        distribution: The experts' family: ``"weibull"``, ``"lognormal"`` or ``"loglogistic"``.
        scale_head: Whether the experts' scales depend on the covariates, as the gate does: True,
            False.
        elbo: Whether to maximise the evidence lower bound in place of the likelihood: False, True.
        bias_weight: The paper's alpha, the weight of the squared error in the data's unit of time:
            0, 0.001.
        prior_weight: The paper's lambda, which pulls shapes and scales towards the prior's: 0,
            0.01.
        hidden: The widths of the hidden layers: (32,), (7,). With () the gate is linear.
        activation: ``"relu"``, ``"selu"`` or ``"tanh"``.
        dropout: The share of hidden units dropped in each step: 0.
        network: A Keras model to use in place of the hidden layers. It is copied, and never
            changed.
        scaling: ``"rank"`` maps each column to the normal scores of its ranks. ``"standard"``, the
            paper's, only standardises.
        l2: Half of this times the squared kernel weights is added to the summed loss: 20, 0.
            The default is lower with fewer than 800 events.
        learning_rate: Adam's step size: 0.003, 0.001.
        batch_size: The rows in a step: 128.
        epochs: The most passes over the rows: 500.
        patience: Training stops after this many epochs without a better validation loss: 25, 500.
        validation: The share of rows that each member holds out to choose its epoch: 0.1.
        averaging: The weights kept are a running mean over about this many steps: 100, 1.
        members: The number of networks whose curves are averaged: 5, 1.
        seed: The same seed gives the same fit. None draws one, which the summary shows.
        n_jobs: The threads that train members side by side. None means one per core.
        progress: Whether to show a progress bar. None shows one if training proves long.
    """
    return DSESpecification.call(**locals())


def _total_log_likelihood(mixture: Mixture, rows: Rows) -> float:
    curves = SurvivalCurves.of(mixture)
    y = with_positive_event_times(rows.y)
    mean = log_likelihood(y.time, y.event, curves, entry=y.entry, weights=rows.weights)
    return mean.estimate * float(rows.weights_or_ones.sum())


def _check_experts(values: Mapping[str, Any]) -> ExpertSettings:
    return ExpertSettings(
        experts=options.whole_number("experts", values["experts"], 1, 100),
        distribution=options.choice("distribution", values["distribution"], FAMILIES),
        scale_head=options.flag("scale_head", values["scale_head"]),
        elbo=options.flag("elbo", values["elbo"]),
        bias_weight=options.number("bias_weight", values["bias_weight"], 0, 1),
        prior_weight=options.number("prior_weight", values["prior_weight"], 0, 1e6),
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class DSESpecification(Specification[DSEResults]):
    model_name = "dse"

    preset: str | None
    experts: int | None
    distribution: str | None
    scale_head: bool | None
    elbo: bool | None
    bias_weight: float | None
    prior_weight: float | None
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

    def fit(self, frame: ModelFrame) -> DSEResults:
        design, rows = frame
        given = {
            "experts": self.experts,
            "distribution": self.distribution,
            "scale_head": self.scale_head,
            "elbo": self.elbo,
            "bias_weight": self.bias_weight,
            "prior_weight": self.prior_weight,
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
        defaults = PRESETS[
            "calibrated" if self.preset is None else options.choice("preset", self.preset, PRESETS)
        ]
        values = with_defaults(given, defaults)
        settings, model = check_settings(values, max_batch=65536), _check_experts(values)
        rows = replace(rows, outcome=tie_close_times(rows.y, tie_sorted_in_proportion))
        outcome, case_weights = rows.y, rows.counts
        if self.l2 is None:
            settings = penalty_for_size(settings, rows.y.event, case_weights)
        scaler = learn_scaling(rows.x, case_weights, settings.scaling)
        inputs = scaler.apply(rows.x)
        prior, architecture, trained = train_experts(
            inputs, outcome, case_weights, model, settings, self.n_jobs, self.progress
        )
        fitted = [
            member_experts(model.distribution, prior, architecture, m, inputs) for m in trained
        ]
        event_times, event_weights = outcome.time[outcome.event], case_weights[outcome.event]
        start, end = weighted_quantiles(event_times, event_weights, [0.05, 0.95])
        passed_on = {"preset": self.preset, "n_jobs": self.n_jobs, "progress": self.progress}
        repeat = repeat_options(given, vars(settings) | vars(model), **passed_on)
        return DSEResults(
            **shared_fields(design, rows, repeat),
            settings=settings,
            scaling=scaler,
            architecture=architecture,
            members=trained,
            expert_settings=model,
            prior=prior,
            profiles=profile_experts(fitted, case_weights),
            risk_window=(float(start), float(end)),
            loglik=_total_log_likelihood(mixture_of(fitted), rows),
            n_zero_times=int(np.count_nonzero(event_times == 0)),
        )
