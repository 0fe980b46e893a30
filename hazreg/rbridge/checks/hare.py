"""HARE against polspline, and against a Poisson regression where polspline cannot follow."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.arrays import FloatArray
from ...core.errors import HazregError
from ...core.quiet import collected_warnings
from ...core.surv import Surv
from ...curves import Distributions
from ...curves.mixture import Mixture
from ...data.ties import interval_loglik
from ...formula import Rows
from ...models.hare import BaggedHareResults, HareResults, SmoothHareResults
from ...models.hare.model import LogHazard
from ...models.hare.names import Vocabulary
from ...models.hare.observed import observations
from ...models.hare.settings import SEARCH_DEFAULTS, read_settings
from ...models.hare.terms import TIME, knots_of
from ..mgcv import check_smooth
from ..polspline import AS_HARE, EVALUATE, polspline_fields
from ..polspline_search import explain, run_search, same_terms
from ..report import Comparison, CrossCheck, compare_values, for_each_transition
from ..sending import evenly_spaced
from ..session import RError, run_r, versions

TOLERANCE = 1e-8
_SUBJECTS = 200
_MAX_TERMS, _MAX_KNOTS = 52, 20  # polspline's fixed limits
_MAX_POISSON_CELLS = 50_000_000
_TOO_MANY = "There are too many rows for R to refit. Cross-check a fit to a subset."
_SAFEGUARDS = (
    'polspline has none of hazreg\'s safeguards, so it was compared with a fit by preset="paper", '
    "which differs from this one. R refitted this model's own terms as a Poisson regression."
)

_PREDICT = f"""
function(members, x, times, probabilities) {{
  each <- function(f, at) lapply(members, function(fields) {{
    fit <- ({AS_HARE})(fields)
    sapply(at, function(a) ({EVALUATE})(f, rep(a, nrow(x)), x, fit))
  }})
  average <- function(f) Reduce(`+`, each(f, times)) / length(members)
  list(hazard = average(hhare), density = average(dhare), distribution = average(phare),
       quantile = each(qhare, probabilities)[[1]])
}}
"""
# Quadrature turns the integral of the hazard into a weighted sum, which is a Poisson likelihood.
_POISSON = """
function(x, y, exposure, start) {
  fit <- glm.fit(x, y, offset = log(exposure), start = start, family = quasipoisson(),
                 control = list(epsilon = 1e-14, maxit = 50))
  list(linear = drop(x %*% ifelse(is.na(fit$coefficients), 0, fit$coefficients)))
}
"""


@for_each_transition
def check(
    fit: HareResults | BaggedHareResults | SmoothHareResults, search: bool = True
) -> CrossCheck:
    """`search=False` leaves out polspline's own search, which takes minutes on 100,000 rows."""
    if isinstance(fit, SmoothHareResults):
        return check_smooth(fit)
    reference, rows = versions("polspline"), fit.rows()
    members = fit.members if isinstance(fit, BaggedHareResults) else (fit.log_hazard,)
    lines: list[Comparison] = []
    notes: list[str] = []
    if beyond := next(filter(None, map(_beyond_polspline, members)), None):
        notes.append(f"polspline cannot hold this model: {beyond}.")
    else:
        lines += _predictions(members, rows)
    if isinstance(fit, BaggedHareResults):
        if beyond:
            raise HazregError(f"{notes[0]} Cross-check a single fit, with bag=0.")
        notes.append("polspline has no bagging, so R averaged its predictions from our members.")
        return CrossCheck(fit.formula, reference, tuple(lines), tuple(notes))
    y = rows.outcome
    if beyond or not isinstance(y, Surv) or y.entry is not None or rows.units.needs_sandwich(y):
        notes.append(
            "polspline's search takes only linear splines, and no intervals, entry times, clusters "
            "or sampling weights. So R refitted our terms as a Poisson regression."
        )
        lines += _poisson_refit(fit, rows)
    elif search:
        paper: Any = fit
        if fit.options.get("preset") != "paper" or fit.options["min_events"]:
            with collected_warnings():
                paper = fit.refit(preset="paper", min_events=None)
        try:
            _compare_searches(paper, rows, lines, notes)
        except RError as error:
            notes.append(f"polspline's own search failed. {error} R refitted our terms instead.")
            paper = None
        if paper is None or paper.names != fit.names or fit.n_inexact:
            lines += _poisson_refit(fit, rows)
            notes += [_SAFEGUARDS] * (paper is not None)
    return CrossCheck(fit.formula, reference, tuple(lines), tuple(notes))


def _beyond_polspline(model: LogHazard) -> str | None:
    if model.degree != 1:
        return "its splines are cubic"
    terms = model.terms
    most_knots = max(len(knots_of(v, terms)) for v in {TIME, *(v for t in terms for v, _ in t)})
    if len(terms) > _MAX_TERMS or most_knots > _MAX_KNOTS:
        return f"it has more than {_MAX_TERMS} terms, or {_MAX_KNOTS} knots in a variable"
    return None


def _predictions(members: tuple[LogHazard, ...], rows: Rows) -> list[Comparison]:
    """As polspline predicts: from time 0, with straight tails and knots in single precision."""
    members = tuple(
        replace(m, knots=np.where(m.variables == TIME, m.knots, np.float32(m.knots)))
        for m in members
    )
    chosen = evenly_spaced(len(rows), _SUBJECTS)
    each = [replace(m, straight_tails=True).distributions(rows.x[chosen]) for m in members]
    ours: Distributions = each[0] if len(each) == 1 else Mixture(tuple(each))
    ends = rows.follow_up.time
    times = np.unique(np.quantile(ends[ends > 0], [0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 1]))
    probabilities = np.array([0.05, 0.25, 0.5, 0.9])
    theirs = run_r(
        _PREDICT,
        ["polspline"],
        members=[polspline_fields(member) for member in members],
        x=rows.x[chosen],
        times=times,
        probabilities=probabilities,
    )
    grid = times[None, :]
    # R gives 1 - S, so it cannot resolve values of S, or densities, near rounding error.
    pairs = {
        "survival": (ours.survival(grid), 1 - theirs["distribution"], 1e-6),
        "density": (ours.density(grid), theirs["density"], 1e-6 * theirs["density"].max()),
    }
    if len(members) == 1:
        pairs["hazard"] = ours.hazard(grid), theirs["hazard"], 0.0
        pairs["quantiles"] = ours.quantile(probabilities[None, :]), theirs["quantile"], 0.0
    section = "R's predictions from our model"
    return [
        compare_values(section, name, a, b, TOLERANCE, low) for name, (a, b, low) in pairs.items()
    ]


def _compare_searches(
    fit: HareResults, rows: Rows, lines: list[Comparison], notes: list[str]
) -> None:
    repeats = np.repeat(np.arange(len(rows)), rows.weights_or_ones.astype(np.int64))
    x, y = rows.x[repeats], rows.y.take(repeats)
    words = Vocabulary(fit.design)
    settings, _ = read_settings({"basis": None, **fit.options}, words)
    theirs = run_search(x, y, settings)
    with collected_warnings():
        refitted: Any = fit.refit(**SEARCH_DEFAULTS, basis=words.basis_columns(theirs.terms))
    section = "Our refit of R's terms"
    # Single precision can inflate polspline's log-likelihood by this much.
    slack = 1e-7 * abs(refitted.llf)
    attained = theirs.own_loglik if math.isfinite(theirs.own_loglik) else theirs.reported_loglik
    gain = refitted.llf - attained
    reached: bool | None = gain >= -slack
    if refitted.runaway and not reached:
        reached = None
        notes.append(
            f"On polspline's terms the likelihood has no maximum to reach: the coefficients of "
            f"{', '.join(refitted.runaway)} diverge, and each program stops at an arbitrary value."
        )
    quantity = "log-likelihood, at least R's"
    lines.append(Comparison(section, quantity, refitted.llf, attained, gain, reached))
    if abs(theirs.reported_loglik - attained) > 0.01:
        notes.append(
            f"polspline reports a log-likelihood of {theirs.reported_loglik:.3f}, but its own "
            f"predictions give {attained:.3f}. It is known to fit a product of a hinge in an "
            "earlier column and a later column with the wrong knot."
        )
    if fit.search is None:
        notes.append("Our terms were given, so there is no search to compare.")
        return

    section = "The two searches"
    same = same_terms(fit.log_hazard.terms, theirs.terms)
    their_bic = -2 * attained + math.log(fit.subjects) * len(theirs.terms)
    lines += [
        Comparison(section, "number of terms", len(fit.names), len(theirs.terms)),
        Comparison(section, "log-likelihood", fit.llf, attained),
        Comparison(section, "BIC", fit.bic, their_bic),
    ]
    if same:
        notes.append("Both searches chose the same terms.")
        return
    for name in dict.fromkeys([*fit.names, *refitted.names]):
        if (name in fit.names) != (name in refitted.names):
            here, there = [
                "in" if name in names else "out" for names in (fit.names, refitted.names)
            ]
            lines.append(Comparison(section, name, here, there))
    with collected_warnings():
        notes.append(explain(fit, theirs, x, y, settings)[1])


def _poisson_refit(fit: HareResults, rows: Rows) -> list[Comparison]:
    """An event is a count on an exposure too short to add to the integral.

    One in an interval is spread over it, as the score equations of that likelihood spread it.
    """
    x, outcome, units = observations(rows, exact_times=not fit.n_inexact)
    model, y, weights = fit.log_hazard, outcome.y, units.weights_or_ones
    breaks = np.append(model.distributions(x[:1]).breaks, np.inf)
    entry = np.zeros(len(y)) if y.entry is None else y.entry
    exact = np.flatnonzero(y.event & ~outcome.inexact)
    parts = [
        _quadrature_points(breaks, entry, outcome.lower),
        _quadrature_points(breaks, outcome.lower, y.time),
        (exact, y.time[exact], np.ones(len(exact))),
    ]
    row, times, share = map(np.concatenate, zip(*parts, strict=True))
    if len(row) * len(model.coefficients) > _MAX_POISSON_CELLS:
        raise HazregError(_TOO_MANY)
    at_risk, within, at_event = np.repeat(np.eye(3), [len(part[0]) for part in parts], axis=1)
    design = model.term_values(x[row], times)
    linear = design @ model.coefficients

    def in_intervals(log_hazard: FloatArray) -> Any:
        return interval_loglik(np.bincount(row, within * share * np.exp(log_hazard), len(y)))

    spread = within * share * np.exp(linear) * in_intervals(linear)[1][row]
    counts, exposure = weights[row] * (at_event + spread), weights[row] * at_risk * share
    exposure += 1e-14 * np.maximum(exposure.mean(), 1e-100) * (1 - at_risk)
    theirs = run_r(_POISSON, x=design, y=counts, exposure=exposure, start=model.coefficients * 0.99)
    loglik = (counts * at_event) @ theirs["linear"] - exposure @ np.exp(theirs["linear"])
    loglik += weights @ (outcome.inexact * in_intervals(theirs["linear"])[0])
    section = "R's Poisson regression on our terms"
    lines = [compare_values(section, "log-likelihood", fit.llf, loglik, TOLERANCE, 1.0)]
    if not fit.runaway:
        lines.append(
            compare_values(section, "hazard", np.exp(linear), np.exp(theirs["linear"]), 1e-6)
        )
    return lines


def _quadrature_points(
    breaks: FloatArray, first: FloatArray, last: FloatArray
) -> tuple[Any, FloatArray, FloatArray]:
    """Each point's row, time and share of that row's time from `first` to `last`."""
    starts = np.maximum(first[:, None], breaks[:-1])
    widths = np.minimum(last[:, None], breaks[1:]) - starts
    subject, piece = np.nonzero(widths > 0)
    nodes, shares = np.polynomial.legendre.leggauss(16)
    if len(subject) * len(nodes) > _MAX_POISSON_CELLS / 4:
        raise HazregError(_TOO_MANY)
    start, width = starts[subject, piece, None], widths[subject, piece, None]
    times, exposure = start + width * (nodes + 1) / 2, width * shares / 2
    return np.repeat(subject, len(nodes)), times.ravel(), exposure.ravel()
