"""Deep Survival Experts on arrays: the terms of its loss, and what a trained network means.

A member's outputs and constants are, for each of K experts: the gate's logit, the location, and
the log of the shape. Location and shape are relative to the prior: they act on its z. So the
network never sees a unit of time, and all zeros stand for the prior itself.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from ...core.arrays import FloatArray, IntArray
from ...curves.mixture import Mixture
from ...curves.parametric import FAMILIES, Parametric
from .forward import network_outputs
from .network import Architecture, Member
from .prior import Prior

MAX_LOG_SHAPE = 3.0
"""An expert could otherwise gain without limit by collapsing onto one tied time."""

GatedExperts = tuple[FloatArray, list[Parametric]]
"""One member's gate, with a row per subject, and the experts that it weighs."""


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


def member_experts(
    distribution: str, prior: Prior, architecture: Architecture, member: Member, inputs: FloatArray
) -> GatedExperts:
    outputs = network_outputs(architecture, member, inputs)
    constants = member.parameters[-1].astype(np.float64)
    count = (architecture.outputs + architecture.constants) // 3
    location = outputs[:, count:] if architecture.outputs > count else constants[:count]
    log_scale = np.broadcast_to(prior.log_scale + location / prior.shape, (len(inputs), count))
    shapes = prior.shape * np.exp(np.clip(constants[-count:], -MAX_LOG_SHAPE, MAX_LOG_SHAPE))
    family = FAMILIES[distribution]
    experts = [family(float(shape), log_scale[:, k]) for k, shape in enumerate(shapes)]
    return special.softmax(outputs[:, :count], axis=1), experts


def mixture_of(members: Sequence[GatedExperts], start: float) -> Mixture:
    """The ensemble. Given survival to `start`, it is the mean of the members' curves."""
    odds = np.ones((1, len(members)))
    if start > 0:
        at = np.array([[start]])
        cumhaz = np.hstack([Mixture(tuple(own), gate).cumhaz(at) for gate, own in members])
        odds = np.exp(cumhaz - cumhaz.max(axis=1, keepdims=True))
    gates = np.hstack([gate * odds[:, [k]] for k, (gate, _) in enumerate(members)])
    experts = tuple(expert for _, own in members for expert in own)
    return Mixture(experts, gates / odds.sum(axis=1, keepdims=True))


def gate_at(member: GatedExperts, start: float) -> FloatArray:
    """The experts' weights among those alive at `start`. No data bear on their weights before."""
    gate, experts = member
    return Mixture(tuple(experts), gate).weights_among_survivors(np.array([[start]]))


@dataclass(frozen=True, eq=False)
class ExpertProfiles:
    """The experts on the training rows: a row per member, and columns by increasing median."""

    order: IntArray
    """Which of the network's experts each column is."""
    shape: FloatArray
    log_scale: FloatArray
    share: FloatArray


def profile_experts(
    members: Sequence[GatedExperts], weights: FloatArray, start: float
) -> ExpertProfiles:
    orders, tables = [], []
    for gate, experts in members:
        masses = np.maximum(gate_at((gate, experts), start).T, 1e-300) * (weights / weights.sum())
        shape = np.array([expert.shape for expert in experts])
        log_scale = np.average([expert.log_scale for expert in experts], axis=1, weights=masses)
        order = np.argsort(log_scale + experts[0].law.quantile(np.array(0.5)) / shape)
        orders.append(order)
        tables.append(np.array([shape, log_scale, masses.sum(axis=1)])[:, order])
    return ExpertProfiles(np.array(orders), *np.stack(tables, axis=1))
