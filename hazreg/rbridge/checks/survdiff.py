"""A log-rank test beside R's survival::survdiff."""

import numpy as np

from ...core import options
from ...core.errors import HazregError
from ...models.kaplan_meier import LogRankResults
from ..report import CrossCheck, compare_values
from ..session import run_r, versions
from .repeated import repeat_rows

_SURVDIFF = """
function(time, event, group, layer, rho) {
  test <- survdiff(Surv(time, event) ~ group + strata(layer), rho = rho)
  list(
    statistic = test$chisq, pvalue = test$pvalue, covariance = test$var,
    observed = rowSums(cbind(test$obs)), expected = rowSums(cbind(test$exp))
  )
}
"""

_MANTEL_HAENSZEL = """
function(time, event, entry, group, layer) {
  y <- aeqSurv(Surv(entry, time, event))
  group <- factor(group)
  sets <- unique(cbind(y[, 2], layer)[event, , drop = FALSE])
  tables <- apply(sets, 1, simplify = FALSE, function(set) {
    at_risk <- layer == set[2] & y[, 1] < set[1] & y[, 2] >= set[1]
    table(group[at_risk], factor((event & y[, 2] == set[1])[at_risk], c(FALSE, TRUE)))
  })
  tables <- simplify2array(Filter(function(each) sum(each) > 1, tables))
  test <- mantelhaen.test(tables + 0, correct = FALSE)
  list(statistic = test$statistic, pvalue = test$p.value)
}
"""

_ROBUST_SCORE = """
function(time, event, entry, group, layer, weights, unit) {
  y <- if (is.null(entry)) Surv(time, event) else Surv(entry, time, event)
  formula <- y ~ factor(group) + strata(layer)
  fit <- coxph(formula, weights = weights, cluster = unit, ties = "breslow")
  list(statistic = c(fit$rscore))
}
"""


def check(test: LogRankResults, tolerance: float = 1e-7) -> CrossCheck:
    """Run the test in R, and require every number to agree to a relative `tolerance`."""
    tolerance = options.fraction("tolerance", tolerance)
    rows, group = test.training, test.group
    assert rows is not None
    assert group is not None
    repeated, weights, unit = repeat_rows(rows.units)
    y = rows.y.take(repeated)
    layer = np.zeros(len(y)) if rows.strata is None else rows.strata[repeated]
    shared = {"time": y.time, "event": y.event, "group": group[repeated], "layer": layer}
    notes = []
    if y.entry is None and weights is None and not test.robust:
        theirs = run_r(_SURVDIFF, ["survival"], **shared, rho=test.rho)
    elif test.rho == 0 and test.robust:
        theirs = run_r(
            _ROBUST_SCORE, ["survival"], **shared, entry=y.entry, weights=weights, unit=unit
        )
        notes = ["R's survdiff has no robust test, so this is coxph's robust score test."]
    elif test.rho == 0 and weights is None:
        theirs = run_r(_MANTEL_HAENSZEL, ["survival"], **shared, entry=y.entry)
        notes = ["R's survdiff takes no entry times, so this is mantelhaen.test on the risk sets."]
    else:
        raise HazregError(
            "R has no counterpart of this test. With entry times or a robust variance it has one "
            "for rho=0, and with sampling weights only a robust one."
        )
    lines = [
        compare_values(
            "Test", name, getattr(test, name), other, tolerance, 1e-6 * (name != "pvalue")
        )
        for name, other in theirs.items()
    ]
    return CrossCheck(test.formula, versions("survival"), tuple(lines), tuple(notes))
