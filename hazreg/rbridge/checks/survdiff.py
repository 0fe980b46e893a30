"""A log-rank test beside R's survival::survdiff, and Gray's test beside cmprsk::cuminc."""

import numpy as np

from ...core.errors import HazregError
from ...data.outcomes import StateOutcome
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

_GRAY = """
function(time, event, group, layer, rho, of_cause) {
  tests <- cuminc(time, ifelse(of_cause, 1, 2 * event), group, layer, rho = rho)$Tests
  list(statistic = tests[1, "stat"], df = tests[1, "df"])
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
    rows, group = test.training, test.group
    assert rows is not None
    assert group is not None
    repeated, weights, unit = repeat_rows(rows.units)
    if test.cause is not None:  # cuminc takes one row for each subject: the last.
        repeated = repeated[~np.isin(repeated, rows.units.continuations(rows.follow_up)[0])]
    y = rows.follow_up.take(repeated)
    layer = np.zeros(len(y)) if rows.strata is None else rows.strata[repeated]
    shared = {"time": y.time, "event": y.event, "group": group[repeated], "layer": layer}
    notes, package = [], "survival" if test.cause is None else "cmprsk"
    if test.cause is not None:
        assert isinstance(rows.outcome, StateOutcome)
        of_cause = rows.outcome.destination[repeated] == rows.outcome.states.index(test.cause)
        theirs = run_r(_GRAY, [package], **shared, rho=test.rho, of_cause=of_cause)
    elif y.entry is None and weights is None and not test.robust:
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
    return CrossCheck(test.formula, versions(package), tuple(lines), tuple(notes))
