"""The paper's rule for choosing the settings of Deep Survival Experts."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...core import options
from ...core.errors import HazregError, listing
from ...core.progress import progress_bar
from ...formula import prepare
from ...formula.model_frame import DATA_KEYWORDS
from ...metrics import Pairs, Scored
from ...metrics.averages import root_mean_square
from ...results.specification import specification_of
from .dse_results import DSEResults
from .training_set import hold_out

_FINALISTS = 5
_GRID: dict[str, Sequence[Any]] = {
    "hidden": [(7,), ()],
    "elbo": [True, False],
    "bias_weight": [0.001, 0.0001],
    "learning_rate": [0.001, 0.01],
}


@dataclass(frozen=True, eq=False, repr=False)
class DSETuning:
    """What `tune_dse` returns."""

    fit: DSEResults
    """The chosen settings, fitted to all the rows."""
    best: dict[str, Any]
    """The chosen settings."""
    table: pd.DataFrame
    """Each candidate's settings, its held-out `concordance` and `rmse`, and how far it got."""

    def __repr__(self) -> str:
        return f"Chosen: {self.best}\n{self.table.to_string()}"


def tune_dse(
    formula: str,
    data: Any,
    grid: Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Any]] | None = None,
    *,
    preset: str = "paper",
    seed: int | None = None,
    progress: bool | None = None,
    **keywords: Any,
) -> DSETuning:
    """Of the five candidates with the best concordance, choose the one with the lowest RMSE.

    Both are measured on a tenth of the subjects or clusters, stratified by event, that no
    candidate trains on.

    Args:
        formula, data, preset, seed, progress: As for `dse`, except that the preset is the paper's
            unless another is given.
        grid: Keywords of `dse`: a dict of lists, whose every combination is tried, or a list of
            dicts. The default crosses the values in the paper's Table 4 with two learning rates.
        **keywords: Keywords of `dse` that all candidates share, such as `weights`, `weight_type`,
            `id` and `cluster`.

    Returns:
        A `DSETuning`, with the chosen settings, their fit to all rows, and each one's scores.

    Examples:
        >>> import hazreg
        >>> data = hazreg.datasets.load("gbsg").eval("time = time / 30.4")
        >>> grid = {"bias_weight": [0.0001, 0.001]}
        >>> tuned = hazreg.tune_dse("Surv(time, event) ~ nodes + pgr", data, grid, seed=0)
        >>> tuned.table.columns.tolist()
        ['bias_weight', 'concordance', 'rmse', 'finalist', 'chosen']

    References:
        Those of `dse`. The rule is that of its paper.
    """
    if grid is None:
        grid = {name: values for name, values in _GRID.items() if name not in keywords}
        if keywords.get("dropout") and "hidden" in grid:  # It needs units to drop.
            grid["hidden"] = [layers for layers in grid["hidden"] if layers]
    candidates, seed = _candidates(grid), options.seed(seed)
    fixed = {*keywords, *DATA_KEYWORDS, "preset", "seed", "progress"}
    if clash := sorted(fixed & {name for candidate in candidates for name in candidate}):
        raise HazregError(f"grid cannot vary {listing(clash)}, which all candidates share.")
    about_data = {name: keywords.pop(name) for name in DATA_KEYWORDS if name in keywords}
    frame = prepare(formula, data, **about_data)
    rows = frame.rows
    rows.units.require_groups("Holding rows out for tuning")
    folds = hold_out(rows.units, rows.y.event, 0.1, np.random.default_rng(seed))
    if folds is None:
        raise HazregError(
            "Too few subjects or clusters have events to hold a tenth of them out for tuning."
        )
    training, held = frame.take(folds.training(0)), folds.held_out(0)
    test, scored = frame.table.take(held.rows), Scored(rows.y, rows.units).drawn(held)
    shared = {**keywords, "preset": preset, "seed": seed}

    scores = []
    with progress_bar(progress, "Tuning", len(candidates), "fit") as advance:
        for candidate in candidates:
            fit = specification_of("dse", {**shared, **candidate, "progress": False}).fit(training)
            new = fit.design.rows(test)
            concordance = Pairs(scored).estimate(fit.risk_scores(new))
            error = root_mean_square(scored, fit.expert_medians(new))
            scores.append({"concordance": concordance, "rmse": error.estimate})
            advance(1)
    table = pd.concat([pd.DataFrame(candidates), pd.DataFrame(scores)], axis=1)
    finalists = table.nlargest(_FINALISTS, "concordance")
    chosen = int(finalists["rmse"].idxmin())
    table = table.assign(finalist=table.index.isin(finalists.index), chosen=table.index == chosen)
    best = candidates[chosen]
    fit = specification_of("dse", {**shared, **best, "progress": progress}).fit(frame)
    return DSETuning(fit, best, table)


def _candidates(grid: Any) -> list[dict[str, Any]]:
    if isinstance(grid, Mapping) and all(map(pd.api.types.is_list_like, grid.values())):
        grid = [dict(zip(grid, row, strict=True)) for row in itertools.product(*grid.values())]
    if not (isinstance(grid, Sequence) and grid and all(isinstance(c, Mapping) for c in grid)):
        raise HazregError(
            'grid must be a dict of lists, such as {"experts": [2, 3]}, or a list of dicts, '
            "with at least one candidate."
        )
    return [dict(candidate) for candidate in grid]
