"""Effects under a model that selects its terms: what refits keep, and what readers must know."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..core.arrays import FloatArray
from ..core.errors import listing, warn
from ..formula import Design, Rows
from ..results import RegressionResults, Results


def with_whole_factors(design: Design, columns: Sequence[str]) -> list[str]:
    """A level whose column is dropped joins the reference, which changes what is compared."""
    whole = dict[str, str]()
    for term, own in design.terms.items():
        variable, *others = design.term_variables[term]
        if len(own) > 1 and not others and design.variables[variable].levels is not None:
            whole |= {design.columns[j]: term for j in own}
    return list(dict.fromkeys(whole.get(column, column) for column in columns))


def selection_notes(fit: Results, columns: Sequence[str], effects: FloatArray) -> list[str]:
    """On what the search left out of the design `columns` that are compared.

    `effects` stacks the estimates and their two limits, on a scale on which 0 is no effect.
    """
    if not (fit.selects_terms and isinstance(fit, RegressionResults) and columns and effects.size):
        return []
    estimate, lower, upper = effects
    if not np.allclose(estimate, 0, rtol=0, atol=1e-14):
        return [
            f"The search left out {listing(gone)}, so the estimates pool that with the reference. "
            f"To keep the levels apart, fit the model with keep={term!r}."
            for term in with_whole_factors(fit.design, columns)
            if term not in columns and (gone := _unused_by_all(fit, term))
        ]
    cure = "a penalty_factor of 0 for it" if fit.is_shrunk else "the variable in keep="
    note = (
        "The selected model has no such effect, so the estimate is exactly that of no effect. To "
        f"estimate it however small it is, fit the model with {cure}."
    )
    if (lower > 1e-12).any() or (upper < -1e-12).any():
        warn(f"The interval excludes the estimate. {note}")
    return [note]


def _unused_by_all(fit: Results, term: str) -> list[str]:
    each = [_unused_columns(one, one.design.terms.get(term, ())) for one in fit.imputed_fits]
    return [column for column in each[0] if all(column in own for own in each)]


def _unused_columns(fit: RegressionResults, columns: Sequence[int]) -> list[str]:
    """A factor's columns that move no prediction, where a search takes them one by one."""
    size = len(columns) + 1
    x = np.zeros((size, len(fit.design.columns)), order="F")
    x[np.arange(1, size), list(columns)] = 1.0
    first, *scores = fit.risk_scores(Rows(x, pd.RangeIndex(size), np.ones(size, dtype=bool)))
    unused = [fit.design.columns[j] for j, s in zip(columns, scores, strict=True) if s == first]
    return unused if len(unused) < len(columns) else []
