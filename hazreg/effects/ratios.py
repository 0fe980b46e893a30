"""`hazard_ratio`: the hazard of one profile over that of another, over time."""

from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from ..core.errors import HazregError, listing
from ..results import Results
from .causes import HazardModel
from .intervals import Request
from .profiles import check_covariate, described, read_profile, time_grid
from .ratio_estimates import ratios_to_last
from .subjects import declared
from .table import EffectTable, effect_table

_POINTS = 100


def hazard_ratio(
    fit: Results,
    exposed: Any,
    reference: Any,
    times: ArrayLike | None = None,
    *,
    cause: Any = None,
    at: Any = None,
    given: float | None = None,
    interval: str | None = None,
    resamples: int | None = None,
    seed: int | None = None,
    alpha: float = 0.05,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> EffectTable:
    """The hazard of one profile over that of another, over time.

    Args:
        fit: Any model that has hazard ratios, which a forest does not.
        exposed: The numerator's covariates, such as ``{"hormon": 1}``.
        reference: The denominator's values of the same covariates.
        times: By default 100 that span the follow-up.
        cause: With competing risks or several states, the cause or transition whose hazards are
            compared. The ratio is cause-specific, or for `finegray` of subdistribution hazards.
        at: Values for the other covariates, or a table from which to take typical ones. Those
            left out are held at their training median, or their commonest level.
        given: A time that the subjects are known to have survived, from which the default `times`
            start. It changes no later hazard.
        interval: "subsample" repeats the whole fit on halves of the subjects, and is the default
            for a model that selects its terms. "wald" takes the terms as given, and is the
            default for any other model with coefficients. Otherwise it is "bootstrap".
        resamples: How many refits; 200 by default. It asks for resampling, or with 0 for no
            interval.
        seed: Fixes the resamples. By default a fresh one is drawn, and recorded in the result.
        alpha: The intervals have level 1 - `alpha`.
        weights, weight_type: Weights for the training rows, and whether they are "frequency" or
            "sampling" weights. By default the fit's own. With others, the model is fitted again.
        id, cluster: The subject and the independent group of each training row, for the
            intervals. By default the fit's own. ``id=False`` says that each row is a subject.
        n_jobs: The most cores to use; all by default. It does not change the result.
        progress: Whether to show a bar. By default it appears once the work has proved long.

    Returns:
        A DataFrame of `estimate`, `lower` and `upper` by time. It prints how it was made, and has
        a `plot` method.

    Examples:
        >>> import hazreg
        >>> fit = hazreg.coxph("Surv(time, event) ~ hormon", hazreg.datasets.load("gbsg"))
        >>> ratio = hazreg.hazard_ratio(fit, {"hormon": 1}, {"hormon": 0}, [365])
        >>> ratio.round(2).to_numpy().tolist()
        [[0.69, 0.54, 0.89]]

    References:
        Politis and Romano (1994), Large sample confidence regions based on subsamples under
        minimal assumptions. Annals of Statistics 22.
    """
    units = {"weights": weights, "weight_type": weight_type, "id": id, "cluster": cluster}
    model = HazardModel.of(declared(fit, "hazard_ratio", interval, **units), cause)
    first, second = _compared(model.fit, exposed, reference)
    grid, start = time_grid(model.fit, times, given, _POINTS)
    request = Request(interval, resamples, seed, alpha, n_jobs, progress)
    found, _ = ratios_to_last(model, [first, second], at, grid, start, request)
    differing = [name for name in first if _differ(first[name], second[name])] or list(first)
    title = " against ".join(described({n: p[n] for n in differing}) for p in (first, second))
    found.about["notes"].insert(0, f"{model.title}: {title}.")
    index = pd.Index(grid, name="time")
    plot = {"x": "time", "ylabel": model.title, "title": title, "null": 1.0, "log": True}
    return effect_table(found.columns(), index, found.about, **plot)


def _compared(fit: Results, exposed: Any, reference: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The covariates of the two profiles. Whole rows of the data may have other columns too."""
    first, second = read_profile(exposed, "exposed"), read_profile(reference, "reference")
    inputs = fit.design.inputs
    whole = first.keys() == second.keys() and set(inputs) <= set(first)
    if whole and any(_differ(first[name], second[name]) for name in inputs):
        return {name: first[name] for name in inputs}, {name: second[name] for name in inputs}
    for argument, profile in (("exposed", first), ("reference", second)):
        for name in profile:
            check_covariate(fit, name, argument)
    if lopsided := sorted(first.keys() ^ second.keys()):
        raise HazregError(
            f"Only one of exposed and reference names {listing(lopsided)}. Name it in both, or "
            "hold it fixed with at=."
        )
    if not first:
        raise HazregError("exposed and reference are empty. Name the covariates to compare.")
    return first, second


def _differ(one: Any, other: Any) -> bool:
    return bool(pd.isna(one) or pd.isna(other) or one != other)
