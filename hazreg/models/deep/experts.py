"""Deep Survival Experts on arrays: how it is trained, and what a trained network means.

A member's outputs and constants are, for each of K experts: the gate's logit, the location, and
the log of the shape. Location and shape are relative to the prior: they act on its z. So the
network never sees a unit of time, and all zeros stand for the prior itself.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from ...core.arrays import FloatArray, IntArray
from ...core.surv import Surv, with_positive_event_times
from ...curves.mixture import Mixture
from ...curves.parametric import FAMILIES, Parametric
from .network import Architecture, Member, network_outputs
from .prior import Prior, fit_prior
from .sample import Sample, canonical_sample
from .settings import Settings

MAX_LOG_SHAPE = 3.0
"""An expert could otherwise gain without limit by collapsing onto one tied time."""


@dataclass(frozen=True)
class ExpertSettings:
    experts: int
    distribution: str
    scale_head: bool
    elbo: bool
    bias_weight: float
    prior_weight: float


class ExpertTerms(NamedTuple):
    """The settings of the loss. All but the first two are the weights of its terms."""

    elbo: float
    spread: float
    """The log time that one unit of z stands for."""
    events: float
    censored: float
    bias: float
    prior_scale: float
    prior_shape: float


def loss_terms(model: ExpertSettings, prior: Prior, size: float) -> tuple[ExpertTerms, float]:
    """The paper's loss per row, in the data's unit of time, and what it is divided by."""
    alpha, strength = model.bias_weight, model.prior_weight / size
    squared_scale = math.exp(min(2 * prior.log_scale, 600))
    weights = [
        1 - alpha,
        1,
        alpha * squared_scale,
        strength * squared_scale,
        strength * prior.shape**2,
    ]
    unit = max(weights)
    return ExpertTerms(model.elbo, 1 / prior.shape, *(w / unit for w in weights)), unit


def train_experts(
    inputs: FloatArray,
    outcome: Surv,
    weights: FloatArray,
    model: ExpertSettings,
    settings: Settings,
    n_jobs: int | None,
    progress: bool | None,
) -> tuple[Prior, Architecture, tuple[Member, ...]]:
    informative = outcome.event | (outcome.time > 0)
    outcome = with_positive_event_times(outcome).take(informative)
    sample = canonical_sample(inputs[informative], outcome, weights[informative])
    prior = fit_prior(model.distribution, sample.outcome, sample.weights)
    count = model.experts
    outputs = 2 * count if model.scale_head else count
    architecture = settings.architecture(inputs.shape[1], outputs, 3 * count - outputs)
    uses_inputs = model.scale_head and inputs.any()
    if count == 1 and not uses_inputs and model.bias_weight == 0 and settings.network is None:
        return prior, *_the_prior_itself(architecture)

    from .losses import ExpertLoss
    from .training import Task, train

    start = np.zeros((3, count))
    if model.scale_head and count > 1:
        start[1] = np.linspace(-1, 1, count)
    terms, unit = loss_terms(model, prior, sample.size)
    loss = ExpertLoss(model.distribution, delayed_entry=outcome.entry is not None)
    task = Task(architecture, standardised(sample, prior), loss, terms, unit, count, start.ravel())
    return prior, architecture, train(task, settings, n_jobs, progress)


def standardised(sample: Sample, prior: Prior) -> Sample:
    outcome = sample.outcome
    entry = None if outcome.entry is None else prior.standardise(outcome.entry)
    return replace(sample, outcome=Surv(prior.standardise(outcome.time), outcome.event, entry))


def _the_prior_itself(architecture: Architecture) -> tuple[Architecture, tuple[Member, ...]]:
    """One expert that no covariate moves has its exact optimum at the prior."""
    inputs, outputs = architecture.inputs, architecture.outputs
    zeros = (np.zeros((inputs, outputs)), np.zeros(outputs), np.zeros(architecture.constants))
    return replace(architecture, hidden=()), (Member(zeros, (), 0, np.empty(0), np.empty(0)),)


def member_experts(
    distribution: str, prior: Prior, architecture: Architecture, member: Member, inputs: FloatArray
) -> tuple[FloatArray, list[Parametric]]:
    """Each subject's gate weights, and the experts that they weigh."""
    outputs = network_outputs(architecture, member, inputs)
    constants = member.parameters[-1].astype(np.float64)
    count = (architecture.outputs + architecture.constants) // 3
    location = outputs[:, count:] if architecture.outputs > count else constants[:count]
    log_scale = np.broadcast_to(prior.log_scale + location / prior.shape, (len(inputs), count))
    shapes = prior.shape * np.exp(np.clip(constants[-count:], -MAX_LOG_SHAPE, MAX_LOG_SHAPE))
    family = FAMILIES[distribution]
    experts = [family(float(shape), log_scale[:, k]) for k, shape in enumerate(shapes)]
    return special.softmax(outputs[:, :count], axis=1), experts


def mixture_of(members: Sequence[tuple[FloatArray, list[Parametric]]]) -> Mixture:
    """The ensemble's prediction: the mean of the members' survival curves."""
    gates = np.hstack([gate for gate, _ in members]) / len(members)
    return Mixture(tuple(expert for _, experts in members for expert in experts), gates)


@dataclass(frozen=True, eq=False)
class ExpertProfiles:
    """The experts on the training rows: a row per member, and columns by increasing median."""

    order: IntArray
    """Which of the network's experts each column is."""
    shape: FloatArray
    log_scale: FloatArray
    share: FloatArray


def profile_experts(
    members: Sequence[tuple[FloatArray, list[Parametric]]], weights: FloatArray
) -> ExpertProfiles:
    orders, tables = [], []
    for gate, experts in members:
        masses = np.maximum(gate.T, 1e-300) * (weights / weights.sum())
        shape = np.array([expert.shape for expert in experts])
        log_scale = np.average([expert.log_scale for expert in experts], axis=1, weights=masses)
        order = np.argsort(log_scale + experts[0].standard_quantile(np.array(0.5)) / shape)
        orders.append(order)
        tables.append(np.array([shape, log_scale, masses.sum(axis=1)])[:, order])
    return ExpertProfiles(np.array(orders), *np.stack(tables, axis=1))
