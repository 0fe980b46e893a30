"""Effects under a model that selects its terms: what refits keep, and what readers must know."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.errors import HazregWarning, listing
from ..models.hare.results import HareResults
from ..results import Results

if TYPE_CHECKING:
    from .intervals import Estimates


def with_whole_factors(fit: Results, columns: Sequence[str]) -> list[str]:
    """A level whose column is dropped joins the reference, which changes what is compared."""
    design, whole = fit.design, dict[str, str]()
    for term, own in design.terms.items():
        variable, *others = design.term_variables[term]
        if len(own) > 1 and not others and design.variables[variable].levels is not None:
            whole |= {design.columns[j]: term for j in own}
    return list(dict.fromkeys(whole.get(column, column) for column in columns))


def search_keywords(fit: Results, keep: list[str]) -> dict[str, Any]:
    """How the refits search: as strictly as the fit did, and never dropping the effect asked for.

    Dropping it would put a spike at "no effect" among the replicates. Percentiles would then cover
    a null effect always, and a weak one too seldom.
    """
    keywords: dict[str, Any] = {"keep": [*(fit.options.get("keep") or ()), *keep] or None}
    if isinstance(fit, HareResults) and fit.search is not None:
        keywords["penalty"] = fit.search.penalty
    return keywords


def note_if_dropped(fit: Results, found: "Estimates", none: float, part: Any = ...) -> None:
    """Explain an estimate that is exactly `none` because the search left the variable out."""
    if not fit.selects_terms or not np.allclose(found.estimate[part], none, rtol=0, atol=1e-14):
        return
    note = (
        f"The selected model has no such effect, so the estimate is exactly {none:g}. To estimate "
        "it however small it is, fit the model with the variable in keep=."
    )
    found.about["notes"].append(note)
    if (found.lower[part] > none + 1e-12).any() or (found.upper[part] < none - 1e-12).any():
        warnings.warn(f"The interval excludes the estimate. {note}", HazregWarning, stacklevel=4)


def note_if_merged(fit: Results, found: "Estimates", columns: Sequence[str]) -> None:
    """Say so if the search kept only some levels of a factor that is compared."""
    if isinstance(fit, HareResults) and fit.selects_terms:
        used = {variable for term in fit.log_hazard.terms for variable, _ in term}
        for term in with_whole_factors(fit, columns):
            own = fit.design.terms.get(term, ())
            gone = [fit.design.columns[j] for j in own if j not in used]
            if 0 < len(gone) < len(own) and term not in columns:
                found.about["notes"].append(
                    f"The search left out {listing(gone)}, so the estimates pool that with the "
                    f"reference. To keep the levels apart, fit the model with keep={term!r}."
                )
