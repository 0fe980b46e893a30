"""HARE models to and from the objects of R's polspline package."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..core.errors import HazregError, listing, warn
from ..data.units import UnitCounts
from ..formula import Design, Rows, prepare
from ..models.hare import HareResults
from ..models.hare.base import risk_times
from ..models.hare.model import LogHazard, term_arrays
from ..models.hare.names import Vocabulary
from ..models.hare.settings import SEARCH_DEFAULTS
from ..models.hare.terms import LINEAR, TIME, Term, knots_of
from ..results import shared_fields
from .embedded import from_r, interface, to_r
from .session import run_r

AS_HARE = 'function(fields) structure(c(list(call = quote(hare())), fields), class = "hare")'
# polspline fits a model without covariates, but predicts only from one that has some.
EVALUATE = """function(f, at, x, fit) {
  if (fit$ncov) return(f(at, x, fit))
  fit$ncov <- 1
  fit$knots <- rbind(fit$knots, 0)
  f(at, matrix(0, length(at)), fit)
}"""
_FIELDS = ("ncov", "ndim", "fcts", "knots", "penalty", "max", "ranges", "logl", "sample")


def to_polspline(fit: HareResults, path: str | os.PathLike[str] | None = None) -> Any:
    """A fit as polspline's `hare` object, for `hhare`, `phare`, `qhare` and the like.

    The covariates that those take are the columns named in ``fit.design.columns``.

    The hazards are the same within the range of the training data. Beyond it polspline goes on in
    a straight line, and its curves always start at time 0.

    Args:
        fit: A single HARE model with linear splines.
        path: The file to write, if any.

    Returns:
        The object, or None with `path`.

    Examples:
        >>> import hazreg
        >>> fit = hazreg.hare("Surv(time, status) ~ karno", hazreg.datasets.load("veteran"))
        >>> list(to_polspline(fit).rclass)  # doctest: +SKIP
        ['hare']

    References:
        Kooperberg, Stone and Truong (1995). Hazard regression. JASA 90, 78-94.
    """
    if not isinstance(fit, HareResults) or fit.log_hazard.degree != 1:
        raise HazregError(
            "polspline holds one HARE model with linear splines: no bag, and degree=1."
        )
    if fit.first_entry > 0:
        warn(
            f"Follow-up began at {fit.first_entry:g}, but polspline's curves start at 0. Divide "
            "its survival by its survival at that time, or use its hazard alone."
        )
    penalty = math.log(fit.subjects) if fit.search is None else fit.search.penalty
    logl = np.full((len(fit.names), 2), np.nan)
    for step in () if fit.search is None else fit.path.sort_values("llf").itertuples():
        logl = np.vstack([logl, np.full((max(step.size - len(logl), 0), 2), np.nan)])
        logl[step.size - 1] = step.llf, step.action != "delete"
    logl[len(fit.names) - 1, 0] = fit.llf
    fields = polspline_fields(fit.log_hazard, fit.bse.to_numpy())
    fields |= {"penalty": penalty, "logl": logl, "sample": fit.nobs}
    fields |= {"formula": fit.formula, "covariates": np.array(fit.design.columns, dtype=object)}
    if path is None:
        r = interface()
        from rpy2.robjects import ListVector

        return ListVector(r.evalr(AS_HARE)(to_r(fields)))
    run_r(
        f"function(fields, path) saveRDS(({AS_HARE})(fields), path)",
        fields=fields,
        path=os.path.abspath(path),
    )
    return None


def from_polspline(
    model: Any, formula: str | None = None, data: Any = None, *, names: Sequence[str] | None = None
) -> HareResults:
    """polspline's `hare` object as a hazreg model, with the coefficients that R found.

    polspline keeps neither names nor a covariance matrix, so covariances are NaN. To get them,
    fit the terms again with ``hare(formula, data, basis=converted.basis)``.

    Args:
        model: The rpy2 object, or a dict of its fields.
        formula: With `data`, one whose design columns are polspline's covariates, in order.
        data: The training data, from which factors and splines in the formula are learnt.
        names: Without those, the names of the covariates. By default they are x1, x2, ..., or
            what they were if the object came from `to_polspline`.

    Returns:
        A model that predicts as polspline does.

    Examples:
        >>> import hazreg
        >>> fit = hazreg.hare("Surv(time, status) ~ karno", hazreg.datasets.load("veteran"))
        >>> from_polspline(to_polspline(fit)).names == fit.names  # doctest: +SKIP
        True

    References:
        Kooperberg, Stone and Truong (1995). Hazard regression. JASA 90, 78-94.
    """
    fields = model if isinstance(model, Mapping) else _read_rpy2(model)
    terms, table = read_terms(fields)
    count = int(np.ravel(fields["ncov"])[0])
    design, rows = _design(fields, count, formula, data, names)
    end = float(np.ravel(fields["max"])[0])
    ranges = np.reshape(np.asarray(fields["ranges"] if count else [], dtype=float), (2, count))
    lowest, highest = np.append(ranges[0], 0.0), np.append(ranges[1], end)
    coefficients = table[:, 4].copy()
    log_hazard = LogHazard(
        1,
        *term_arrays(terms),
        lowest,
        highest,
        np.zeros(count + 1),
        coefficients,
        straight_tails=True,
    )
    covariance = np.full((len(terms), len(terms)), np.nan)
    np.fill_diagonal(covariance, table[:, 5] ** 2)
    words = Vocabulary(design)
    keywords = {
        **SEARCH_DEFAULTS,
        "preset": "paper",
        "degree": 1,
        "basis": words.basis_columns(terms),
    }
    shared = shared_fields(design, rows, keywords)
    size = int(np.ravel(fields["sample"])[0])
    if data is None:
        shared |= {"nobs": size, "n_events": None, "max_time": end, "training": None}
        shared |= {"ranges": {}, "unit_counts": UnitCounts()}
    logliks = np.reshape(np.asarray(fields["logl"], dtype=float), (-1, 2))[:, 0]
    return HareResults(
        **shared,
        names=tuple(words.names(terms, log_hazard)),
        coefficients=coefficients,
        covariance=covariance,
        llf=float(logliks[len(terms) - 1]),
        llnull=float(logliks[0]),
        risk_times=np.linspace(0, end, 10) if data is None else risk_times(rows),
        log_hazard=log_hazard,
        subjects=float(size),
    )


def polspline_fields(model: LogHazard, errors: Sequence[float] | Any = np.nan) -> dict[str, Any]:
    """The fields from which polspline predicts. It numbers time 0, and knots from 1."""
    terms, count = model.terms, len(model.centres) - 1
    knots = {variable: knots_of(variable, terms) for variable in range(TIME, count)}
    table = np.full((len(terms), 6), np.nan)
    table[:, :2] = 0
    for row, term in zip(table, terms, strict=True):
        for place, (variable, knot) in enumerate(term):
            number = 0 if knot == LINEAR else 1 + knots[variable].index(knot)
            row[2 * place : 2 * place + 2] = variable + 1, number
    table[:, 4], table[:, 5] = model.to_user_units() @ model.coefficients, errors
    padded = np.full((count + 1, 1 + max(1, *map(len, knots.values()))), np.nan)
    for row, own in zip(padded, knots.values(), strict=True):
        row[: 1 + len(own)] = len(own), *own
    return {
        "ncov": count,
        "ndim": len(terms),
        "fcts": table,
        "knots": padded,
        "max": model.highest[TIME],
        "ranges": np.array([model.lowest[:TIME], model.highest[:TIME]]),
    }


def read_terms(fields: Mapping[str, Any]) -> tuple[list[Term], Any]:
    """The terms of a polspline object, and its table of them with coefficients and errors."""
    if absent := [name for name in _FIELDS if name not in fields]:
        raise HazregError(f"This is not a fit from polspline's hare(): it has no {absent[0]!r}.")
    try:
        count = int(np.ravel(fields["ncov"])[0])
        table = np.reshape(np.asarray(fields["fcts"], dtype=float), (-1, 6))
        knots = np.reshape(np.asarray(fields["knots"], dtype=float), (count + 1, -1))
        terms = [
            tuple(
                sorted(
                    (
                        int(variable) - 1,
                        float(knots[int(variable), int(number)]) if number else LINEAR,
                    )
                    for variable, number in (row[:2], row[2:4])
                    if variable > 0 or (variable == 0 and number > 0)
                )
            )
            for row in table
        ]
    except (ValueError, TypeError, IndexError) as error:
        raise HazregError(f"This polspline fit is damaged: {error}.") from None
    return terms, table


def _read_rpy2(model: Any) -> Mapping[str, Any]:
    fields = from_r(model) if hasattr(model, "typeof") else None
    if not isinstance(fields, dict):
        raise HazregError(f"Expected a fit from polspline's hare(), not {type(model).__name__}.")
    return fields


def _design(
    fields: Mapping[str, Any], count: int, formula: str | None, data: Any, names: Any
) -> tuple[Design, Rows]:
    if data is None and formula is None:
        names = fields.get("covariates", []) if names is None else names
        columns = {str(name): [0.0] for name in names} or {f"x{j + 1}": [0.0] for j in range(count)}
        time, event = (name if name not in columns else f"{name}." for name in ("time", "event"))
        # One stand-in row gives a design of plain numeric columns.
        formula, data = f"Surv({time}, {event}) ~ .", {time: [1.0], event: [1], **columns}
    elif data is None or names is not None or (formula is None and "formula" not in fields):
        raise HazregError("Pass a formula together with its data, or else just the names.")
    design, rows = prepare(formula or fields["formula"][0], data)
    if len(design.columns) != count:
        raise HazregError(
            f"polspline's model has {count} covariates, but {len(design.columns)} were given: "
            f"{listing(design.columns)}."
        )
    return design, rows
