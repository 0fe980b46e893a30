"""What the checks of parametric models share."""

from typing import Any

import numpy as np

from ...models.parametric.estimate import intervals_of
from ...models.parametric.results import ParametricResults
from ..report import Comparison, compare_values
from ..sending import evenly_spaced
from .repeated import Repeated, repeat_rows

_SUBJECTS = 3
SHARES = np.array([0.1, 0.3, 0.5])
NOTE = (
    "R is given hazreg's design matrix without its collinear columns, frequency weights as "
    "repeated rows, and sampling weights with a mean of 1."
)


def rows_to_send(fit: ParametricResults) -> Repeated:
    """Rows censored at time 0 add nothing to a likelihood of log time, and R refuses them."""
    rows = fit.rows()
    repeated = repeat_rows(rows.units)
    if not fit.family.log_time or fit.design.frailty_term:
        return repeated
    sent, weights, groups = repeated
    seen = rows.follow_up.time[sent] > 0
    return Repeated(sent[seen], None if weights is None else weights[seen], groups[seen])


def arguments(fit: ParametricResults) -> tuple[dict[str, Any], Any]:
    """The data as R's function takes them, and the training rows at which to compare curves."""
    rows = fit.rows()
    sent, weights, groups = rows_to_send(fit)
    y = intervals_of(rows, fit.family.log_time).take(sent)
    unbounded = (y.lower <= 0) if fit.family.log_time else np.isinf(y.lower)
    subjects = evenly_spaced(len(sent), _SUBJECTS)
    data = {
        "lower": np.where(unbounded & np.isfinite(y.upper), np.nan, y.lower),
        "upper": np.where(np.isinf(y.upper), np.nan, y.upper),
        "entry": y.entry,
        "x": rows.x[sent][:, ~np.isin(fit.design.columns, fit.aliased)],
        "weights": weights,
        "offset": None if rows.offset is None else rows.offset[sent],
        "strata": rows.strata[sent] if rows.strata is not None and fit.family.n_bends > 1 else None,
        "cluster": groups if fit.robust else None,
        "subjects": subjects + 1,
    }
    return data, np.flatnonzero(rows.complete)[sent[subjects]]


def compare_parameters(
    fit: ParametricResults, coefficients: Any, errors: Any, ours: Any, tolerance: float
) -> list[Comparison]:
    """`ours` are the standard errors that correspond to R's `errors`."""
    known = np.flatnonzero(~np.isnan(fit.coefficients)).tolist()
    pairs = [("Parameters", fit.coefficients, coefficients), ("Standard errors", ours, errors)]
    return [
        compare_values(section, fit.names[j], values[j], theirs[k], tolerance, ours[j])
        for section, values, theirs in pairs
        for k, j in enumerate(known)
    ]
