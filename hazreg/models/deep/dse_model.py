"""The formula front end of Deep Survival Experts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core import options
from ...core.errors import HazregError
from ...core.timefix import tie_close_times, tie_sorted_in_proportion
from ...curves.parametric import FAMILIES
from ...data.episodes import join_episodes
from ...data.outcomes import IntervalOutcome, StateOutcome
from ...data.ties import cause_intervals, stated_and_tied_intervals
from ...formula import Accepts, ModelFrame
from ...numerics.weighting import weighted_quantiles
from ...results import shared_fields
from .dse_results import DSEResults, DSEStateResults
from .expert_training import train_experts
from .experts import ExpertSettings, member_experts, mixture_of, profile_experts
from .prior import log_likelihood_of
from .scaling import learn_scaling
from .settings import NetworkSpecification, with_defaults
from .training_set import training_set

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
    istate: Any = None,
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
) -> DSEResults | DSEStateResults:
    """Deep Survival Experts (Li, Nagpal and Dubrawski): a network gates parametric experts.

    A keyword left at None takes its value from the preset.

    Args:
        formula: Such as ``"Surv(time, event) ~ age + grade"``, or with ``Surv(entry, time,
            event)``. A factor as the status gives competing risks or several states. Left- and
            interval-censored times are ``Surv(lower, upper, type="interval2")``, as in R.
        data: The table that the formula reads.
        weights: Case weights, or their column's name.
        weight_type: "frequency" if a row stands for that many observed subjects, or "sampling" for
            survey, case-cohort and inverse-probability weights. Whole-number weights need it.
        id: The subject of each row, or its column's name. A subject's rows are held out together.
            (start, stop] rows need it: pass False if every row is a different subject.
        cluster: Independent groups of subjects, such as centres. Each is held out whole.
        istate: For several states, the state that each row is in, or its column's name.
        subset, missing, functions: As for every model: the rows to use, ``"drop"`` or ``"raise"``,
            and functions for the formula.
        preset: ``"calibrated"``, the default, or ``"paper"`` for the paper's model with its GBSG
            settings.
        experts: The number of experts. Default 3.
        distribution: The experts' family: ``"weibull"``, ``"lognormal"`` or ``"loglogistic"``.
        scale_head: Whether the experts' scales depend on the covariates, as the gate does.
            Default True, or False with ``preset="paper"``.
        elbo: Whether to maximise the evidence lower bound in place of the likelihood. Default
            False, or True in the paper.
        bias_weight: The paper's alpha, the weight of the squared error in the data's unit of time.
            Default 0, or 0.001 in the paper.
        prior_weight: The paper's lambda, which pulls shapes and scales towards the prior's.
            Default 0, or 0.01 in the paper.
        hidden: The widths of the hidden layers. Default (32,), or (7,) in the paper. With () the
            gate is linear.
        activation: ``"relu"``, ``"selu"`` or ``"tanh"``.
        dropout: The share of hidden units dropped in each step. Default 0.
        network: A Keras model to use in place of the hidden layers. It is copied, and never
            changed.
        scaling: ``"rank"`` maps each column to the normal scores of its ranks. ``"standard"``, the
            paper's, only standardises.
        l2: The ridge penalty. Half of it, times the sum of the network's squared weights, is added
            to the summed loss. Default 20, or less with fewer than 800 events, or 0 in the paper.
        learning_rate: Adam's step size. Default 0.003, or 0.001 in the paper.
        batch_size: The number of rows in each training step. Default 128.
        epochs: The largest number of passes over the rows. Default 500.
        patience: Training stops after this many epochs without a better validation loss. Default
            25, or 500 in the paper.
        validation: The share of subjects or clusters that each member holds out to choose its
            epoch. Default 0.1.
        averaging: The weights kept are a running mean over about this many steps. Default 100, or
            1 in the paper.
        members: The number of networks whose curves are averaged. Default 5, or 1 in the paper.
        seed: The same seed gives the same fit. None draws one, which the summary shows.
        n_jobs: The threads that train members side by side. None means one per core.
        progress: Whether to show a progress bar. None shows one if training proves long.

    Returns:
        A `DSEResults`, which predicts smooth curves and describes its experts. For a factor
        status, a `DSEStateResults`, which holds one for each cause and predicts `StateCurves`.

    Examples:
        >>> import hazreg
        >>> data = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.dse("Surv(time, event) ~ age + nodes + pgr", data, seed=0)
        >>> round(float(fit.predict().survival(1825)[1825].mean()), 1)
        0.5

    References:
        Li, Nagpal and Dubrawski, Deep Survival Experts.
    """
    return DSESpecification.call(**locals())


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
class DSESpecification(NetworkSpecification[DSEResults | DSEStateResults]):
    model_name = "dse"
    accepts = Accepts(outcomes=("right", "states", "interval"))

    preset: str | None
    experts: int | None
    distribution: str | None
    scale_head: bool | None
    elbo: bool | None
    bias_weight: float | None
    prior_weight: float | None

    def fit(self, frame: ModelFrame) -> DSEResults | DSEStateResults:
        if isinstance(frame.rows.outcome, StateOutcome):
            # All transitions share one seed, so that it repeats the whole fit.
            return DSEStateResults.of(replace(self, seed=options.seed(self.seed)), frame)
        design, rows = frame
        preset = "calibrated" if self.preset is None else self.preset
        defaults = PRESETS[options.choice("preset", preset, PRESETS)]
        settings = self.settings_for(rows, defaults, max_batch=65536)
        model = _check_experts(with_defaults(self.keywords, defaults))
        if isinstance(rows.outcome, IntervalOutcome):
            if model.bias_weight:
                raise HazregError(
                    "The bias loss compares predicted with exact event times, which an "
                    "interval-censored outcome lacks. Pass bias_weight=0."
                )
            x, y, units, last_row = rows.x, rows.follow_up, rows.units, np.arange(len(rows))
            observed = stated_and_tied_intervals(rows.outcome, units)
            tied = observed.inexact & rows.outcome.is_exact
        else:
            rows = replace(rows, outcome=tie_close_times(rows.y, tie_sorted_in_proportion))
            x, y, units, last_row, _ = join_episodes(rows.x, rows.y, rows.units)
            competing = None if rows.competing is None else rows.competing[last_row]
            observed = cause_intervals(y, competing, units)
            tied = observed.inexact
        weights = units.scaled_weights
        scaler = learn_scaling(x, weights, settings.scaling)
        inputs = scaler.apply(x)
        followed = observed.y.time > 0
        sample = training_set(inputs[followed], observed.take(followed), units.take(followed))
        prior, architecture, trained = train_experts(
            sample, model, settings, self.n_jobs, self.progress
        )

        shared = shared_fields(design, rows, self.refit_options(vars(settings) | vars(model)))
        fitted = [
            member_experts(model.distribution, prior, architecture, m, inputs) for m in trained
        ]
        mixture = mixture_of(fitted, shared["first_entry"])
        start, end = weighted_quantiles(y.time[y.event], weights[y.event], [0.05, 0.95])
        return DSEResults(
            **shared,
            settings=settings,
            scaling=scaler,
            architecture=architecture,
            members=trained,
            expert_settings=model,
            prior=prior,
            profiles=profile_experts(fitted, weights, shared["first_entry"]),
            risk_window=(float(start), float(end)),
            loglik=log_likelihood_of(observed, units.weights_or_ones)(mixture),
            episodes=(last_row, observed),
            n_intervals=int(units.repeats[tied].sum()),
        )
