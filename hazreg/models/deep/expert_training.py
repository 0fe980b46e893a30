"""Train Deep Survival Experts: fit the prior, and then the networks on its scale."""

from dataclasses import replace

import numpy as np

from .experts import ExpertSettings, loss_terms
from .network import Architecture, Member
from .prior import Prior, fit_prior, on_scale
from .settings import Settings
from .training_set import TrainingSet, with_margins_split


def train_experts(
    rows: TrainingSet,
    model: ExpertSettings,
    settings: Settings,
    n_jobs: int | None,
    progress: bool | None,
) -> tuple[Prior, Architecture, tuple[Member, ...]]:
    prior = fit_prior(model.distribution, rows.observed, rows.weights)
    count = model.experts
    outputs = 2 * count if model.scale_head else count
    architecture = settings.architecture(rows.inputs.shape[1], outputs, 3 * count - outputs)
    uses_inputs = model.scale_head and rows.inputs.any()
    if count == 1 and not uses_inputs and model.bias_weight == 0 and settings.network is None:
        return prior, *_the_prior_itself(architecture)

    from .losses import ExpertLoss
    from .training import Task, train

    rows = with_margins_split(rows)
    start = np.zeros((3, count))
    if model.scale_head and count > 1:
        start[1] = np.linspace(-1, 1, count)
    terms, unit = loss_terms(model, prior, float(rows.weights.sum()))
    y = rows.observed.y
    loss = ExpertLoss(
        model.distribution,
        delayed_entry=y.entry is not None and bool(y.entry.any()),
        intervals=bool(rows.observed.inexact.any()),
    )
    rows = replace(rows, observed=on_scale(rows.observed, prior.standardise))
    task = Task(architecture, rows, loss, terms, unit, count, start.ravel())
    return prior, architecture, train(task, settings, n_jobs, progress)


def _the_prior_itself(architecture: Architecture) -> tuple[Architecture, tuple[Member, ...]]:
    """One expert that no covariate moves has its exact optimum at the prior."""
    inputs, outputs = architecture.inputs, architecture.outputs
    zeros = (np.zeros((inputs, outputs)), np.zeros(outputs), np.zeros(architecture.constants))
    return replace(architecture, hidden=()), (Member(zeros, (), 0, np.empty(0), np.empty(0)),)
