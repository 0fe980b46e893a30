"""DeepSurv against R: survival's Breslow curves for the network's scores."""

from typing import Any

import numpy as np

from ..report import Comparison, CrossCheck, compare_values
from ..sending import evenly_spaced, spread_event_times
from ..session import run_r, versions

_SUBJECTS = 20

_SOURCE = """
function(time, event, entry, weights, score, subjects, times) {
  y <- if (is.null(entry)) Surv(time, event) else Surv(entry, time, event)
  fit <- function(steps) {
    coxph(y ~ score, weights = weights, ties = "breslow", init = 1, robust = FALSE,
          control = coxph.control(iter.max = steps, timefix = FALSE))
  }
  curves <- survfit(fit(0), data.frame(score = score[subjects]), se.fit = FALSE, ctype = 1)
  steps <- findInterval(times, curves$time)
  list(
    survival = t(as.matrix(curves$surv)[steps, , drop = FALSE]),
    cumhaz = t(as.matrix(curves$cumhaz)[steps, , drop = FALSE]),
    slope = coef(fit(20))
  )
}
"""


def check(fit: Any) -> CrossCheck:
    """Give R the training rows' scores with a coefficient held at 1, and compare the curves."""
    rows = fit.rows()
    outcome = rows.y
    times = spread_event_times(outcome, 21)
    subjects = evenly_spaced(len(rows), _SUBJECTS)
    # Only the order matters, and survfit miscounts risk sets when two times are a hair apart.
    known = np.union1d(outcome.time, () if outcome.entry is None else outcome.entry)
    r = run_r(
        _SOURCE,
        ["survival"],
        time=np.searchsorted(known, outcome.time),
        event=outcome.event,
        entry=None if outcome.entry is None else np.searchsorted(known, outcome.entry),
        weights=rows.weights_or_ones,
        score=fit.risk_scores(rows),
        subjects=subjects + 1,
        times=np.searchsorted(known, times),
    )
    curves, section = fit.predict()[np.flatnonzero(rows.complete)[subjects]], "Breslow curves"
    comparisons = (
        compare_values(section, "survival", curves.survival(times), r["survival"], 1e-8, 1e-12),
        compare_values(section, "cumulative hazard", curves.cumhaz(times), r["cumhaz"], 1e-8),
        Comparison("For information", "Cox coefficient of the score", 1.0, float(r["slope"][0])),
    )
    note = (
        "R has no DeepSurv, so the training is not repeated. R is given the network's scores. "
        "The penalty and early stopping shrink them, so R's coefficient is usually above 1."
    )
    return CrossCheck(fit.formula, versions("survival"), comparisons, (note,))
