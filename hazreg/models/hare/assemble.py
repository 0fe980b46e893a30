"""From an estimate on arrays to the results that users see."""

from typing import Any

import numpy as np

from ...formula import Design, Rows
from ...results import shared_fields
from .base import risk_times
from .estimate import Estimate
from .model import term_arrays
from .names import Vocabulary
from .results import HareResults, SearchPath


def assemble(
    design: Design, rows: Rows, keywords: dict[str, Any], words: Vocabulary, found: Estimate
) -> HareResults:
    model = found.model
    names = words.names(model.terms, model)
    to_user_units = model.to_user_units()
    coefficients = to_user_units @ model.coefficients
    covariance = to_user_units @ found.covariance @ to_user_units.T
    unknown = found.aliased & (covariance.diagonal() == 0)
    # A coefficient that ran away until its information vanished has no bound on its error.
    unbounded = np.flatnonzero(found.runaway & (found.covariance.diagonal() == 0))
    covariance[unbounded, unbounded] = np.inf
    coefficients[unknown] = covariance[unknown] = covariance[:, unknown] = np.nan
    return HareResults(
        **shared_fields(design, rows, keywords),
        names=tuple(names),
        coefficients=coefficients,
        covariance=covariance,
        llf=found.loglik,
        llnull=found.null_loglik,
        risk_times=risk_times(rows),
        log_hazard=model,
        subjects=found.subjects,
        weight_scale=found.weight_scale,
        recurrent=rows.has_recurrences,
        search=_search_path(found, words),
        runaway=tuple(name for name, ran in zip(names, found.runaway, strict=True) if ran),
    )


def _search_path(found: Estimate, words: Vocabulary) -> SearchPath | None:
    if found.path is None:
        return None
    steps = found.path.steps
    variables, knots = term_arrays([step.term for step in steps])
    return SearchPath(
        actions=tuple(step.action for step in steps),
        variables=variables,
        knots=knots,
        statistics=np.array([step.statistic for step in steps]),
        sizes=np.array([len(step.terms) for step in steps]),
        logliks=np.array([step.loglik for step in steps]) / found.weight_scale,
        chosen=found.path.chosen,
        penalty=found.penalty,
        thin=tuple(words.names(found.path.thin, found.model)),
    )
