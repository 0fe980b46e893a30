"""`cross_validate` and `compare`: scores on rows that the models were not fitted to."""

import html
import math
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core import options
from ..core.arrays import FloatArray
from ..core.errors import HazregError, HazregWarning, listing, suggestion
from ..formula.table import Table
from ..metrics.scored_rows import are_training_rows, scored_rows, take_scored
from ..numerics.significance import difference_pvalue, normal_quantile
from ..resampling import Resamples, resample
from ..results import RegressionResults, Results, check_model
from .evaluate import Scores, scoring_times
from .folds import Folds
from .pairing import Marks, mark, shared_positions, take_rows

_UNBOUNDED = ("log_likelihood", "slope")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare` returns. Both tables are labelled by metric."""

    scores: pd.DataFrame
    """A row per metric, `time` and `model`, with its `estimate`, `se`, `lower` and `upper`."""
    differences: pd.DataFrame
    """The same for each model's score less that of `reference`, with a two-sided `pvalue`."""
    reference: str
    folds: pd.DataFrame | None
    """After cross-validation, the fold of each row, in a column for each repeat."""

    def __repr__(self) -> str:
        scores = Scores(self.scores.dropna(subset="estimate"))
        scores.attrs = {}
        differences = Scores(self.differences.dropna(subset="estimate"))
        differences.attrs = self.scores.attrs
        return f"{scores!r}\n\nDifferences from {self.reference}:\n{differences!r}"

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


def cross_validate(
    fit: Results,
    data: Any = None,
    *,
    folds: int = 10,
    repeats: int = 1,
    times: ArrayLike | None = None,
    id: Any = None,
    alpha: float = 0.05,
    seed: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Score a model on each fold of its data, after repeating the whole fit on the other folds.

    Args:
        fit: Any fitted model. Its selection of terms, knots and scaling are redone in each fold.
        data: The rows to use instead of the training rows, as a saved model needs. The fit's
            `subset` is taken of them.
        folds: How many. They hold whole subjects, and equal shares of those with an event.
        repeats: How often to deal the folds. More repeats make the seed matter less.
        times: As for `evaluate`.
        id: The subject of each row. By default the fit's own `cluster` or `id`.
        alpha: The intervals have level 1 - `alpha`.
        seed: Fixes the folds. By default a fresh one is drawn, and recorded in the result.
        n_jobs: The most cores to use; all by default. It does not change the result.
        progress: Whether to show a bar. By default it appears once the work has proved long.

    Returns:
        A table like that of `evaluate`, of the means over the folds. ``.attrs`` holds the `seed`
        and `n_failed`, the number of folds that could not be fitted or scored.
    """
    check_model(fit, "cross_validate")
    running = {"n_jobs": n_jobs, "progress": progress}
    found = _cross_validated({"": fit}, "", data, folds, repeats, times, id, alpha, seed, running)
    table = Scores(found.scores.drop(columns="model"))
    table.attrs = found.scores.attrs
    return table


def compare(
    fits: Mapping[str, Results] | Sequence[Results],
    data: Any = None,
    *,
    reference: str | None = None,
    folds: int | None = None,
    repeats: int = 1,
    times: ArrayLike | None = None,
    id: Any = None,
    weights: Any = None,
    alpha: float = 0.05,
    seed: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Score several models on the same rows, with the paired differences between them.

    ``compare(fits)`` cross-validates them all on the same folds of their training rows, and
    ``compare(fits, data, folds=10)`` on those of `data`. ``compare(fits, data)`` scores them as
    they are on new `data`. Only rows that are complete for every model are used.

    Args:
        fits: Fitted models of one outcome: a list, or a dict that names them.
        data: The rows to use.
        reference: The name of the model that the others are compared with. By default the first.
        folds, repeats, times, id, alpha, seed, n_jobs, progress: As for `cross_validate`.
        weights: For scoring on new data, as for `evaluate`.
    """
    named = _named(fits)
    reference = next(iter(named)) if reference is None else reference
    if reference not in named:
        raise HazregError(f"No model is named {reference!r}. {suggestion(reference, named)}")
    if data is None or folds is not None:
        if weights is not None:
            raise HazregError("Cross-validation uses the fits' own weights. Leave out weights=.")
        running = {"n_jobs": n_jobs, "progress": progress}
        count = 10 if folds is None else folds
        return _cross_validated(
            named, reference, data, count, repeats, times, id, alpha, seed, running
        )
    if repeats != 1 or seed is not None:
        raise HazregError(
            "Without folds=, the models are scored on data as they are, which involves no chance. "
            "Add folds=10 to cross-validate them on it, or leave out repeats and seed."
        )
    return _on_new_data(named, reference, data, times, id, weights, alpha)


def _named(fits: Any) -> dict[str, Results]:
    if not isinstance(fits, Mapping | list | tuple) or len(fits) < 2:
        raise HazregError(
            "compare needs two or more fitted models in a list or a dict, as in "
            "compare({'Cox': one, 'HARE': other})."
        )
    for fit in fits.values() if isinstance(fits, Mapping) else fits:
        check_model(fit, "compare")
    if isinstance(fits, Mapping):
        return dict(fits)
    kinds = Counter(fit.model_name for fit in fits)
    return {f.model_name + f" {k + 1}" * (kinds[f.model_name] > 1): f for k, f in enumerate(fits)}


def _on_new_data(
    fits: dict[str, Results],
    reference: str,
    data: Any,
    times: ArrayLike | None,
    id: Any,
    weights: Any,
    alpha: float,
) -> Comparison:
    models = list(fits.values())
    rows = [fit.rows(data, outcome=True) for fit in models]
    positions = shared_positions(rows)
    readings = [
        take_scored(scored_rows(fit, own, data, weights, id), shared)
        for fit, own, shared in zip(models, rows, positions, strict=True)
    ]
    if not all(np.array_equal(r.weights_or_ones, readings[0].weights_or_ones) for r in readings):
        raise HazregError("The models have different weights. Say which to score by in weights=.")
    scored = next((each for each in readings if each.cluster is not None), readings[0])
    grid = scoring_times(scored, times)
    marks = mark(models, list(map(take_rows, rows, positions)), scored, grid)
    about = _counts(scored.surv.event, len(rows[0].index) - len(scored))
    about["notes"] = [f"Scored on {_described(about)}. The intervals take the fits as given."]
    seen = [
        name
        for (name, fit), own in zip(fits.items(), rows, strict=True)
        if are_training_rows(fit, own)
    ]
    if seen:
        flattered = (
            f"These are the training rows of {listing(seen)}, which flatter a flexible model most. "
            "Add folds=10 to cross-validate."
        )
        about["notes"].append(flattered)
        warnings.warn(flattered, HazregWarning, stacklevel=3)
    return Comparison(*_tables(fits, reference, [marks], None, alpha, about), reference, None)


def _cross_validated(
    fits: dict[str, Results],
    reference: str,
    data: Any,
    folds: int,
    repeats: int,
    times: ArrayLike | None,
    id: Any,
    alpha: float,
    seed: int | None,
    running: dict[str, Any],
) -> Comparison:
    options.fraction("alpha", alpha)
    repeats = options.whole_number("repeats", repeats, 1, 1000)
    models = [fit if data is None else fit.refit(data) for fit in fits.values()]
    if data is not None and isinstance(id, str):
        id = Table(data).column(id)
    task = Folds.of(models, folds, id, times, options.seed(seed))
    total = task.folds * repeats
    found = resample(task, total, seed=task.seed, description="Cross-validating", **running)
    rows = models[0].rows()
    used = len(np.unique(task.positions[0]))
    about = _counts(task.scored.surv.event, len(rows.index) - used)
    about |= {"seed": task.seed, "n_failed": found.n_failed}
    about["notes"] = [
        f"{task.folds}-fold cross-validation by {task.refitters[0].unit[:-1]}"
        + f", dealt {repeats} times" * (repeats > 1)
        + f" (seed {task.seed}), of {_described(about)}. Each fold repeats the whole fit.",
        *troubles(found, "folds"),
    ]
    dealt = {repeat: task.of_rows(repeat) for repeat in range(repeats)}
    table = pd.DataFrame(dealt, rows.kept_index[task.positions[0]]).rename_axis(columns="repeat")
    tables = _tables(fits, reference, found.values, task.folds, alpha, about)
    return Comparison(*tables, reference, table)


def troubles(found: Resamples[Any], what: str) -> list[str]:
    """Sentences on the refits that failed or warned."""
    notes = [f"{found.n_failed} of the {what} failed, and are left out."] * bool(found.n_failed)
    return notes + found.notes_on_warnings()


def interval(metric: str | None, estimate: float, se: float, alpha: float) -> dict[str, float]:
    """The normal interval, cut to the values that the `metric` can take."""
    limits = estimate + normal_quantile(alpha) * se * np.array([-1, 1])
    lower, upper = limits if metric is None or metric in _UNBOUNDED else np.clip(limits, 0, 1)
    return {"estimate": estimate, "se": se, "lower": lower, "upper": upper}


def _tables(
    fits: dict[str, Results],
    reference: str,
    marks: list[Marks],
    folds: int | None,
    alpha: float,
    about: dict[str, Any],
) -> tuple[Scores, Scores]:
    estimates = np.array([each.estimates for each in marks])
    variances = np.array([each.variances for each in marks])
    base, scores, differences = list(fits).index(reference), [], []
    for k, (metric, time) in enumerate(marks[0].lines):
        for i, (name, fit) in enumerate(fits.items()):
            line = {"metric": metric, "time": time, "model": name}
            known = np.flatnonzero(~np.isnan(estimates[:, i, k]))
            mean, se, partly = _pooled(estimates[:, i, k], variances[:, i, i, k], folds)
            note = "; ".join(
                filter(None, [marks[known[0] if len(known) else 0].notes[i][k], partly])
            )
            scores.append(line | interval(metric, mean, se, alpha) | {"note": note})
            if i == base:
                continue
            gaps = estimates[:, i, k] - estimates[:, base, k]
            mean, se, note = _pooled(gaps, variances[:, i, base, k], folds)
            if "concordance" in metric and _strata(fit) != _strata(fits[reference]):
                mean, se, note = math.nan, math.nan, "pairs are compared within different strata"
            elif math.isnan(mean):
                note = "one of the models has no such score"
            p = difference_pvalue(mean, se)
            differences.append(line | interval(None, mean, se, alpha) | {"pvalue": p, "note": note})
    return labelled(scores, about), labelled(differences, about)


def labelled(records: list[dict[str, Any]], about: dict[str, Any]) -> Scores:
    table = Scores(pd.DataFrame(records).set_index("metric") if records else None)
    table.attrs = about
    return table


def _pooled(
    values: FloatArray, variances: FloatArray, folds: int | None
) -> tuple[float, float, str]:
    """The mean over the folds that have a value, its standard error, and a note if some lack it.

    One fold's variance is the larger of that between the folds, which stratifying them shrinks, and
    that within them, which leaves out the variation of the fit. The training sets overlap, for
    which Nadeau and Bengio (2003) add 1 / (folds - 1) to the usual 1 / folds. Repeats see no new
    subjects, so they do not narrow the interval.
    """
    known = ~np.isnan(values)
    if not known.any():
        return math.nan, math.nan, ""
    if folds is None:
        return float(values[0]), math.sqrt(variances[0]), ""
    between = values[known].var(ddof=1) if known.sum() > 1 else 0.0
    variance = max(between, variances[known].mean()) * (1 / folds + 1 / (folds - 1)) / known.mean()
    note = f"in {known.sum()} of {len(known)} folds" * (not known.all())
    return float(values[known].mean()), math.sqrt(variance), note


def _strata(fit: Results) -> tuple[str, ...]:
    return fit.design.strata_levels if isinstance(fit, RegressionResults) else ()


def _counts(event: Any, dropped: int) -> dict[str, Any]:
    return {"nobs": len(event), "n_events": int(event.sum()), "n_dropped": dropped}


def _described(about: dict[str, Any]) -> str:
    dropped = f" ({about['n_dropped']:,} incomplete left out)" * bool(about["n_dropped"])
    return f"{about['nobs']:,} rows with {about['n_events']:,} events{dropped}"
