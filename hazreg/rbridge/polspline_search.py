"""Run polspline's search, and say why it chose differently from ours."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import FloatArray
from ..core.surv import Surv
from ..models.hare import HareResults
from ..models.hare.model import arrays_to_terms
from ..models.hare.names import Vocabulary
from ..models.hare.observed import observations
from ..models.hare.sample import Sample
from ..models.hare.settings import Settings
from ..models.hare.support import EventSupport
from ..models.hare.terms import LINEAR, TIME, Term
from .polspline import EVALUATE, read_terms
from .session import run_r

_SEARCH = f"""
function(time, event, x, options) {{
  arguments <- c(list(time, event), if (ncol(x)) list(x), options, silent = FALSE)
  trace <- capture.output(fit <- do.call(hare, arguments))
  at_exit <- function(f) ({EVALUATE})(f, time, x, fit)
  own <- sum(log(at_exit(hhare))[event == 1]) + sum(log1p(-at_exit(phare)))
  list(fields = unclass(fit)[names(fit) != "call"], trace = trace, own = own)
}}
"""
_STEP = re.compile(r"(added|removed): \(([T\d,]+)\)=\(([^)]*)\).*?= *(\S+)\).*logl= *(\S+)")
_SAME_LOGLIK = 0.03  # polspline prints two decimals, and stops once a step gains under 0.01.

CAUSES = {
    "keep": "polspline cannot keep terms in the model",
    "units": "polspline depends on the data's units, origin and rounding to single precision. "
    "Given the same data centred and rescaled, it takes hazreg's step",
    "wrong knot": "polspline scores a product of a hinge in an earlier column with a later column "
    "at the wrong knot",
    "knot order": "polspline looks for a covariate's new knot between its knots in their order of "
    "entry, and hazreg in order of value",
    "thin term": "a term with almost no events behind it has no finite estimate, and the two "
    "programs give up on it at different points",
    "near tie": "two candidates score almost the same, and how far each program converges decides",
    "untraced": "no known cause applies",
}


class Step(NamedTuple):
    adds: bool
    term: Term
    statistic: float
    loglik: float


@dataclass(frozen=True)
class PolsplineSearch:
    terms: list[Term]
    fields: dict[str, Any]
    reported_loglik: float
    own_loglik: float
    """That of its own predictions, which a fault can make differ from the reported one."""
    steps: list[Step]
    """Knots are as printed, to two decimals."""


def run_search(x: FloatArray, y: Surv, settings: Settings) -> PolsplineSearch:
    found = run_r(
        _SEARCH, ["polspline"], time=y.time, event=y.event * 1.0, x=x, options=_options(settings)
    )
    terms, _ = read_terms(found["fields"])
    steps = []
    for line in found["trace"]:
        if match := _STEP.match(line):
            variables = [TIME if v == "T" else int(v) - 1 for v in match[2].split(",")]
            knots = [LINEAR if "linear" in k else float(k) for k in match[3].split(",")]
            term = tuple(sorted(zip(variables, knots, strict=True)))
            steps.append(Step(match[1] == "added", term, float(match[4]), float(match[5])))
    reported = float(found["fields"]["logl"].reshape(-1, 2)[len(terms) - 1, 0])
    return PolsplineSearch(terms, found["fields"], reported, float(found["own"][0]), steps)


def same_terms(ours: list[Term], theirs: list[Term]) -> bool:
    """polspline holds covariates, and so knots, in single precision."""
    first, second = (
        {tuple((variable, np.float32(knot)) for variable, knot in term) for term in terms}
        for terms in (ours, theirs)
    )
    return first == second


def explain(
    fit: HareResults, theirs: PolsplineSearch, x: FloatArray, y: Surv, settings: Settings
) -> tuple[str, str]:
    """Why polspline and the paper's preset chose different terms: a key of `CAUSES`, and why."""
    if settings.keep:
        return "keep", f"The searches differ because {CAUSES['keep']}."
    assert fit.search is not None
    search = fit.search
    columns = search.actions, arrays_to_terms(search.variables, search.knots)
    ours = [
        Step(action == "add", term, statistic, loglik)
        for action, term, statistic, loglik in zip(
            *columns, search.statistics, search.logliks, strict=True
        )
        if action in ("add", "delete")
    ]
    parted = _agreeing_steps(ours, theirs.steps)
    choices = [steps[parted] for steps in (ours, theirs.steps) if parted < len(steps)]
    if _agreeing_steps(ours, run_search(*well_scaled(x, y), settings).steps) > parted:
        cause = "units"
    else:
        sample = Sample(observations(fit.rows(), exact_times=True), settings.grouping)
        cause = _likely_cause(ours[:parted], choices, sample, "set aside" in search.actions)

    def told(steps: list[Step]) -> str:
        if parted >= len(steps):
            return "stops"
        name = Vocabulary(fit.design).names([steps[parted].term], fit.log_hazard)[0]
        return f"{'adds' if steps[parted].adds else 'deletes'} {name}"

    where = f"at step {parted + 1}, where hazreg {told(ours)} and polspline {told(theirs.steps)}"
    return cause, f"The searches part {where}: {CAUSES[cause]}."


def _likely_cause(shared: list[Step], choices: list[Step], sample: Sample, gave_up: bool) -> str:
    def wrongly_scored(term: Term) -> bool:
        return len(term) == 2 and term[0][0] != TIME and term[0][1] != LINEAR

    def out_of_order(term: Term) -> bool:
        (variable, knot), *others = term
        entered = [s.term[0][1] for s in shared if len(s.term) == 1 and s.term[0][0] == variable]
        return not others and variable != TIME and knot != LINEAR and entered != sorted(entered)

    support = EventSupport(sample, 2)
    for steps in (choices, shared):
        if any(wrongly_scored(step.term) for step in steps):
            return "wrong knot"
        if any(step.adds and out_of_order(step.term) for step in choices):
            return "knot order"
        if any(not support.rests_on(step.term, 2) for step in steps):
            return "thin term"
    if len(choices) == 2 and abs(choices[0].loglik - choices[1].loglik) < 5 * _SAME_LOGLIK:
        return "near tie"
    return "thin term" if gave_up else "untraced"


def _agreeing_steps(ours: list[Step], theirs: list[Step]) -> int:
    """Knots are compared through the log-likelihood, which holds in any units."""
    for number, (a, b) in enumerate(zip(ours, theirs, strict=False)):
        shapes = [[(v, k == LINEAR) for v, k in step.term] for step in (a, b)]
        close = abs(a.loglik - b.loglik) < _SAME_LOGLIK
        # polspline's fits sometimes stop well short, after a step that was plainly ours.
        same_knots = shapes[0] == shapes[1] and abs(a.statistic - b.statistic) < 0.011
        if a.adds != b.adds or shapes[0] != shapes[1] or not (close or same_knots):
            return number
    return min(len(ours), len(theirs))


def well_scaled(x: FloatArray, y: Surv) -> tuple[FloatArray, Surv]:
    """Covariates centred and of about unit spread, and all values exact in single precision."""
    centred = x - np.quantile(x, 0.5, axis=0, method="lower")
    spread = np.where(centred.std(axis=0) > 0, centred.std(axis=0), 1.0)
    scaled = centred / 2 ** np.round(np.log2(spread))
    x, time = (values.astype(np.float32).astype(np.float64) for values in (scaled, y.time))
    return x, Surv(time, y.event)


def _options(settings: Settings) -> dict[str, Any]:
    options: dict[str, Any] = {"prophaz": settings.prophaz, "additive": settings.additive}
    if settings.penalty is not None:
        options["penalty"] = settings.penalty
    if settings.maxdim is not None:
        options["maxdim"] = settings.maxdim
    if settings.linear:
        options["linear"] = np.array(sorted(settings.linear)) + 1
    for name, pairs in (("include", settings.include), ("exclude", settings.exclude)):
        if distinct := [pair for pair in sorted(pairs or ()) if pair[0] != pair[1]]:
            options[name] = np.array(distinct) + 1
        elif name == "include" and pairs is not None:
            options["additive"] = True
    return options
