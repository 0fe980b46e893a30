"""`cross_validate` and `compare`: scores on rows that the models were not fitted to."""

import html
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core import options
from ..core.arrays import FloatArray
from ..core.errors import HazregError, suggestion
from ..metrics import Scored
from ..numerics.significance import difference_pvalue
from ..resampling import resample
from ..results import Results, check_model
from .evaluate import scoring_times
from .folds import CrossValidation, cross_validation
from .formatting import Formattable
from .pairing import Marks, mark, named_fits, shared_rows
from .predictions import has_own_score, take_rows
from .tables import Scores, counts_of, interval, joined, labelled, troubles


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Formattable):
    """What `compare` returns. Both tables are labelled by metric."""

    scores: pd.DataFrame
    """A row per metric, `time` and `model`, with its `estimate`, `se`, `lower` and `upper`."""
    differences: pd.DataFrame
    """The same for each model's score less that of `reference`, with a two-sided `pvalue`."""
    reference: str
    folds: pd.DataFrame | None
    """After cross-validation, the fold of each row, in a column for each repeat."""

    def _for_paper(self) -> pd.DataFrame:
        keys, names = (
            ["metric", "time", "model"],
            {"estimate": "difference", "lower": "low", "upper": "high"},
        )
        scores = self.scores.dropna(subset="estimate").reset_index()
        differences = self.differences.reset_index().reindex(columns=[*keys, *names, "pvalue"])
        table = scores.merge(differences.rename(columns=names), "left", keys).set_index("metric")
        table["note"] = table.pop("note")
        notes = [*self.scores.attrs["notes"], f"Differences are from {self.reference}."]
        table.attrs = self.scores.attrs | {
            "notes": notes,
            "intervals": {"difference": ("low", "high")},
        }
        return table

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
    cause: Any = None,
    folds: int = 10,
    repeats: int = 1,
    times: ArrayLike | None = None,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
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
        cause: The kind of event to score, for a fit to competing risks or several states.
        folds: How many. They hold whole clusters or subjects, and equal shares of the events.
        repeats: How often to draw the folds. More repeats make the seed matter less.
        times: As for `evaluate`.
        weights, weight_type, id, cluster: As for `evaluate`. They replace the fit's own, in the
            refits as well as in the scores.
        alpha: The intervals have level 1 - `alpha`.
        seed: Fixes the folds. By default a fresh one is drawn, and recorded in the result.
        n_jobs: The most cores to use; all by default. It does not change the result.
        progress: Whether to show a bar. By default it appears once the work has proved long.

    Returns:
        A table like that of `evaluate`, of the means over the folds. ``.attrs`` holds the `seed`
        and `n_failed`, the number of folds that could not be fitted or scored.

    Examples:
        >>> import hazreg
        >>> data = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.coxph("Surv(time, event) ~ log(nodes)", data)
        >>> round(float(hazreg.cross_validate(fit, seed=1).estimate["concordance"]), 2)
        0.64

    References:
        Nadeau and Bengio (2003).
    """
    check_model(fit, "cross_validate")
    about_units = {"weights": weights, "weight_type": weight_type, "id": id, "cluster": cluster}
    running = {"n_jobs": n_jobs, "progress": progress}
    task = cross_validation([fit], data, folds, times, about_units, seed, cause)
    scores = _cross_validated({"": fit}, "", task, repeats, alpha, running)[0]
    return labelled(scores.drop(columns="model").reset_index().to_dict("records"), scores.attrs)


def compare(
    fits: Mapping[str, Results] | Sequence[Results],
    data: Any = None,
    *,
    cause: Any = None,
    reference: str | None = None,
    folds: int | None = None,
    repeats: int = 1,
    times: ArrayLike | None = None,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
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
        cause: The kind of event to score. By default that of a Fine-Gray model among the `fits`.
        reference: The name of the model that the others are compared with. By default the first.
        folds, repeats, times, alpha, seed, n_jobs, progress: As for `cross_validate`.
        weights, weight_type, id, cluster: As for `cross_validate`, or on new data as for
            `evaluate`. The subjects or clusters that one model declares serve for all.

    Returns:
        A `Comparison`, with the `scores`, their `differences` and any `folds`.

    Examples:
        >>> import hazreg
        >>> data = hazreg.datasets.load("gbsg")
        >>> fit = hazreg.coxph("Surv(time, event) ~ log(nodes)", data)
        >>> larger = fit.refit(data, formula=fit.formula + " + log1p(pgr)")
        >>> found = hazreg.compare({"nodes": fit, "with pgr": larger}, seed=1)
        >>> round(float(found.differences.estimate["concordance"]), 2)
        0.04

    References:
        Nadeau and Bengio (2003).
    """
    named = named_fits(fits, "compare", 2)
    reference = next(iter(named)) if reference is None else reference
    if reference not in named:
        raise HazregError(f"No model is named {reference!r}. {suggestion(reference, named)}")
    about_units = {"weights": weights, "weight_type": weight_type, "id": id, "cluster": cluster}
    if data is None or folds is not None:
        running, count = {"n_jobs": n_jobs, "progress": progress}, 10 if folds is None else folds
        task = cross_validation(list(named.values()), data, count, times, about_units, seed, cause)
        tables = _cross_validated(named, reference, task, repeats, alpha, running)
        assigned = pd.DataFrame({repeat: task.assignments(repeat) for repeat in range(repeats)})
        return Comparison(*tables, reference, assigned.rename_axis(columns="repeat"))
    if repeats != 1 or seed is not None:
        raise HazregError(
            "Without folds=, the models are scored on data as they are, which involves no chance. "
            "Add folds=10 to cross-validate them on it, or leave out repeats and seed."
        )
    return _on_new_data(named, reference, data, times, about_units, alpha, cause)


def _on_new_data(
    fits: dict[str, Results],
    reference: str,
    data: Any,
    times: ArrayLike | None,
    about_units: dict[str, Any],
    alpha: float,
    cause: Any,
) -> Comparison:
    options.alpha(alpha)
    models = list(fits.values())
    rows = [fit.observed(data, **about_units) for fit in models]
    masks, scored = shared_rows(models, rows, cause)
    scored.units.require_groups("Scoring")
    marks = mark(models, list(map(take_rows, rows, masks)), scored, scoring_times(scored, times))
    about = counts_of(scored, len(rows[0].index) - len(scored))
    about["notes"] = [
        f"Scored on {_described(scored, about)}. The intervals take the fits as given, and these "
        "rows as new to them."
    ]
    return Comparison(
        *_tables(fits, reference, [marks], scored, None, alpha, about), reference, None
    )


def _cross_validated(
    fits: dict[str, Results],
    reference: str,
    task: CrossValidation,
    repeats: int,
    alpha: float,
    running: dict[str, Any],
) -> tuple[Scores, Scores]:
    options.alpha(alpha)
    total = task.folds * options.whole_number("repeats", repeats, 1, 1000)
    scored, label = task.scored, "Cross-validating"
    found = resample(task, total, rows=len(scored), seed=task.seed, description=label, **running)
    marks, unscored = zip(*found.values, strict=True)
    about = counts_of(scored, len(task.frames[0].rows.index) - len(scored))
    about |= {"seed": task.seed, "n_failed": found.n_failed}
    about["notes"] = [
        f"{task.folds}-fold cross-validation by {scored.units.group_name[:-1]}"
        + f", repeated {repeats} times" * (repeats > 1)
        + f" (seed {task.seed}), of {_described(scored, about)}. Each fold repeats the whole fit.",
        *troubles(found, "folds", task.index[np.unique(np.concatenate(unscored))]),
    ]
    return _tables(fits, reference, marks, scored, task.folds, alpha, about)


def _tables(
    fits: dict[str, Results],
    reference: str,
    marks: Sequence[Marks],
    scored: Scored,
    folds: int | None,
    alpha: float,
    about: dict[str, Any],
) -> tuple[Scores, Scores]:
    estimates = np.array([each.estimates for each in marks])
    variances = np.array([each.variances for each in marks])
    if scored.clusters == 1:
        variances[:] = np.nan
    base, scores, differences = list(fits).index(reference), [], []
    for k, (metric, time) in enumerate(marks[0].lines):
        for i, (name, fit) in enumerate(fits.items()):
            line = {"metric": metric, "time": time, "model": name}
            known = np.flatnonzero(~np.isnan(estimates[:, i, k])).tolist()
            mean, se, partly = _pooled(estimates[:, i, k], variances[:, i, i, k], folds)
            note = max((marks[b].notes[i][k] for b in known or [0]), key=len)
            limits = interval(mean, se, alpha, scored, bounded=metric != "log_likelihood")
            scores.append(line | limits | {"note": joined(note, partly)})
            if i == base:
                continue
            gaps = estimates[:, i, k] - estimates[:, base, k]
            mean, se, note = _pooled(gaps, variances[:, i, base, k], folds)
            if "concordance" in metric and _strata(fit) != _strata(fits[reference]):
                mean, se, note = math.nan, math.nan, "pairs are compared within different strata"
            elif math.isnan(mean):
                note = "one of the models has no such score"
            test = {"pvalue": difference_pvalue(mean, se, scored.clusters), "note": note}
            differences.append(line | interval(mean, se, alpha, scored, bounded=False) | test)
    about = about | {"alpha": alpha}
    return labelled(scores, about), labelled(differences, about)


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
    return fit.design.strata_levels if has_own_score(fit) else ()


def _described(scored: Scored, about: dict[str, Any]) -> str:
    units = scored.units
    counted = units.identified and units.n_subjects != len(scored)
    subjects = f", for {units.n_subjects:,} subjects" * counted
    dropped = f" ({about['n_dropped']:,} incomplete left out)" * bool(about["n_dropped"])
    kind = "" if scored.cause is None else f" of the cause {scored.cause!r}"
    return f"{about['nobs']:,} rows with {about['n_events']:,} events{kind}{subjects}{dropped}"
