"""A path beside R's glmnet, on the same design matrix and at the same lambdas."""

import numpy as np

from ...core.errors import HazregError
from ...models.cox.net.results import CoxnetResults
from ..report import CrossCheck, compare_values, for_each_transition
from ..sending import offset_and_strata, outcome_arguments
from ..session import run_r, versions
from .repeated import repeat_rows

_SOURCE = """
function(time, event, entry, x, weights, offset, strata, alpha, lambdas, factors, standardize,
         ties) {
  y <- if (is.null(entry)) Surv(time, event) else Surv(entry, time, event)
  if (!is.null(strata)) y <- stratifySurv(y, strata)
  fit <- glmnet(
    x, y, family = "cox", weights = weights, offset = offset, alpha = alpha, lambda = lambdas,
    penalty.factor = factors, standardize = standardize, cox.ties = ties,
    control = list(thresh = 1e-20, maxit = 1e7, epsnr = 1e-14, mxitnr = 1000, fdev = 0)
  )
  t(as.matrix(fit$beta))
}
"""


@for_each_transition
def check(fit: CoxnetResults, tolerance: float = 1e-5) -> CrossCheck:
    """At the chosen lambda, coefficients times their column's spread must agree to `tolerance`."""
    rows, design, own = fit.rows(), fit.design, fit.options
    factors = np.ones(len(design.columns))
    for term, columns in design.terms.items():
        factors[list(columns)] = own["penalty_factor"].get(term, 1.0)
        if len(columns) > 1 and factors[columns[0]] > 0:
            raise HazregError(
                f"coxnet keeps the columns of {term} together, and glmnet has no such penalty."
            )
    if len(factors) < 2 or rows.units.subject is not None:
        raise HazregError("glmnet needs two columns, and takes each row for a subject.")
    sent, weights, _ = repeat_rows(rows.units)
    theirs = run_r(
        _SOURCE,
        ["survival", "glmnet"],
        **outcome_arguments(rows.y.take(sent)),
        x=rows.x[sent],
        weights=weights,
        **offset_and_strata(rows, sent),
        lambdas=fit.lambdas[: fit.chosen + 1],
        factors=factors,
        **{name: own[name] for name in ("alpha", "standardize", "ties")},
    )
    if len(theirs) <= fit.chosen:
        raise HazregError("glmnet ended its path before the chosen lambda.")
    spread = rows.x.std(axis=0)
    ours, theirs = fit.path_coefficients[: fit.chosen + 1] * spread, theirs * spread
    used = np.flatnonzero((ours[-1] != 0) | (theirs[-1] != 0))[:50].tolist()
    section = "Standardised coefficients at the chosen lambda"
    lines = [
        compare_values(section, design.columns[j], ours[-1, j], theirs[-1, j], tolerance, 1.0)
        for j in used
    ]
    lines.append(compare_values("The path down to it", "coefficients", ours, theirs, 1e-3, 1.0))
    note = "R is given hazreg's design matrix and lambdas, and iterates further than by default."
    return CrossCheck(fit.formula, versions("glmnet"), tuple(lines), (note,))
