"""`correct_optimism`: a model's training scores, less what they owe to the fitting."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core import options
from ..core.arrays import FloatArray
from ..core.errors import HazregError
from ..formula import Rows
from ..inference import CoefficientResults
from ..metrics.inputs import Scored
from ..metrics.scored_rows import within_strata
from ..models.hare.results import HareResults
from ..resampling import MAX_RESAMPLES, resample
from ..results import Results, check_model
from ..results.refitting import Refitter
from .agreement import Agreement, cloglog_risk
from .comparison import interval, labelled, troubles
from .evaluate import Line, Scores, covariates_change, scoring_times
from .folds import recoded
from .pairing import comparable_lines


def correct_optimism(
    fit: Results,
    *,
    resamples: int = 200,
    times: ArrayLike | None = None,
    id: Any = None,
    alpha: float = 0.05,
    seed: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Scores:
    """Efron's bootstrap correction of the training scores, as in R's ``rms::validate``.

    The whole fit, with any selection of terms, is repeated on each resample. Its optimism is its
    score on that resample less its score on the original rows.

    Args:
        fit: A `coxph` fit, or a `hare` fit without `bag`, with its training rows.
        resamples: How many bootstrap resamples.
        times: As for `evaluate`. The calibration slope is that at the last.
        id, alpha, seed, n_jobs, progress: As for `cross_validate`.

    Returns:
        A row per metric, with its `apparent` value, the mean `optimism`, and the corrected
        `estimate` with `se`, `lower` and `upper`. ``.attrs`` holds `seed` and `n_failed`.
    """
    check_model(fit, "correct_optimism")
    options.fraction("alpha", alpha)
    if not isinstance(fit, CoefficientResults):
        raise HazregError(
            "correct_optimism is for coxph, and for hare without bag=. It scores each refit "
            "on rows of which it has seen 63%, which leaves a model that can learn rows by heart "
            "looking far too good. Use cross_validate."
        )
    count = options.whole_number("resamples", resamples, 2, MAX_RESAMPLES)
    refitter: Refitter[Results] = Refitter(fit, id)
    rows = refitter.rows
    scored = Scored(rows.y, weights=rows.weights, cluster=refitter.groups)
    grid = scoring_times(scored, times)
    lines = [(name, time, note) for name, time, _, note in _lines(fit, rows, scored, grid)]
    lines.append(("slope", float(grid[-1]), "of calibration"))
    apparent = _estimates(fit, rows, scored, grid)
    task = partial(_optimism, refitter, scored, grid)
    found = resample(task, count, seed=seed, n_jobs=n_jobs, progress=progress)

    records = []
    for (metric, time, note), seen, gaps in zip(
        lines, apparent, np.transpose(found.values), strict=True
    ):
        known = gaps[~np.isnan(gaps)]
        mean = se = math.nan
        if len(known) > 1 and not math.isnan(seen):
            # A resample stands to the data as the data to the population, so the optimism varies
            # between resamples as the corrected score does about the truth.
            mean, se = known.mean(), known.std(ddof=1)
            if len(known) < len(gaps):
                note = "; ".join(filter(None, [note, f"in {len(known)} of {len(gaps)} resamples"]))
        records.append(
            {"metric": metric, "time": time, "apparent": seen, "optimism": mean}
            | interval(metric, seen - mean, se, alpha)
            | {"note": note}
        )
    notes = [
        f"From {len(found.values)} bootstrap resamples of {refitter.unit} (seed {found.seed}), "
        f"each repeating the whole fit{', with twice the penalty' * fit.selects_terms}.",
        *troubles(found, "resamples"),
    ]
    about = {"resamples": count, "n_failed": found.n_failed, "seed": found.seed, "notes": notes}
    return labelled(records, about)


def _lines(fit: Results, rows: Rows, scored: Scored, times: FloatArray) -> list[Line]:
    """Without the log-likelihood. It is unbounded, so one wild refit would rule its mean."""
    lines = comparable_lines(fit, rows, scored, times)
    return [line for line in lines if line[0] != "log_likelihood"]


def _estimates(fit: Results, rows: Rows, scored: Scored, times: FloatArray) -> FloatArray:
    scores = [line[2] for line in _lines(fit, rows, scored, times)]
    values = np.array([math.nan if score is None else score.estimate for score in scores])
    return np.append(values, _slope(fit, rows, scored, times[-1]))


def _slope(fit: Results, rows: Rows, scored: Scored, horizon: float) -> float:
    curves = fit.complete_curves(rows)
    if covariates_change(scored, curves, horizon):
        return math.nan
    try:
        x = cloglog_risk(curves, scored, horizon)[0]
        return Agreement.of_informative(x, within_strata(fit, rows, scored), horizon).slope()
    except HazregError:  # No event by then, or nobody followed so long. Other scores may remain.
        return math.nan


def _search_keywords(fit: Results) -> dict[str, float]:
    """Twice the penalty, so that a search admits noise as often in a resample as in the data.

    A resample holds the data's noise and its own, which doubles a useless term's chi-squared.
    """
    if isinstance(fit, HareResults) and fit.search is not None:
        return {"penalty": 2 * fit.search.penalty}
    return {}


def _optimism(
    refitter: Refitter[Results], scored: Scored, times: FloatArray, rng: np.random.Generator
) -> FloatArray:
    draw, weights = refitter.bootstrap(rng)
    refit = refitter.refit(draw, rng, weights, **_search_keywords(refitter.fit))
    own = refit.rows()
    seen = Scored(own.y, own.units)
    original = recoded(refit, refitter.table)
    return _estimates(refit, own, seen, times) - _estimates(refit, original, scored, times)
