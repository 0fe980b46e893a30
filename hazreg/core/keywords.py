"""Answer a keyword that a function lacks, which is often R's, with the way to do it here."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterable
from typing import Any

from .errors import HazregError, suggestion

_SPELT_HERE = {
    "missing": ("na_action",),
    "weights": ("weight", "case_wt", "casewt", "sample_weight", "weights_col"),
    "ties": ("method", "cox_ties"),
    "cause": ("failcode", "etype", "event_of_interest"),
    "dist": ("distribution", "family"),
    "distribution": ("dist",),
    "seed": ("random_state",),
    "resamples": ("b", "nboot", "n_boot"),
    "folds": ("nfolds", "cv", "k"),
    "lambdas": ("lambda", "lambda_"),
    "tvc": ("anc",),
    "k": ("df",),
    "ntree": ("n_estimators", "num_trees"),
    "bootstrap": ("samptype",),
    "progress": ("silent", "verbose", "do_trace", "trace"),
    "n_jobs": ("parallel", "ncores", "num_threads"),
    "cluster": ("cluster_col",),
}
_ADVICE = {
    "The fit converges tightly by itself, and says so if it cannot.": (
        *("control", "init", "inits", "iter_max", "maxiter", "maxit", "eps", "gtol", "thresh"),
        *("outer_max", "toler_chol", "rel_tolerance"),
    ),
    "A fit always keeps its rows: see fit.rows() and fit.design_info.": ("x", "y", "model"),
    "Pass alpha to the method that gives the interval, as in conf_int(alpha=0.1).": (
        *("conf_int", "conf_level", "cl"),
    ),
    "Standard errors are always available, from bse or conf_int().": ("se_fit", "variance"),
    "Times that differ only by rounding error are always tied.": ("timefix",),
    "A collinear column always gets the coefficient NaN.": ("singular_ok",),
    "Put strata() in the formula.": ("strata", "cengroup"),
    "Put offset() in the formula.": ("offset",),
    "Write C(variable, sum) or the like in the formula.": ("contrasts",),
    "The first level of a factor status means censored. Use relevel() to choose it.": ("cencode",),
    "Call fit.importance() on the result.": ("importance",),
    "Use stype and ctype for the estimator, or Surv(type=) for the kind of censoring.": ("type",),
}


def refuse_unknown(function: str, given: Iterable[str], known: Collection[str]) -> None:
    for keyword in (name for name in given if name not in known):
        name = keyword.replace(".", "_").lower()
        ours = [own for own in known if own == name or name in _SPELT_HERE.get(own, ())]
        advice = [text for text, names in _ADVICE.items() if name in names]
        cure = f"Here it is spelt {ours[0]}." if ours else next(iter(advice), None)
        raise HazregError(
            f"{function}() has no keyword {keyword!r}. {cure or suggestion(keyword, known)}"
        )


def with_checked_keywords(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, as the package exports it."""
    parameters = inspect.signature(function).parameters
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return function

    @functools.wraps(function)
    def exported(*arguments: Any, **keywords: Any) -> Any:
        refuse_unknown(function.__name__, keywords, parameters)
        return function(*arguments, **keywords)

    exported.__module__ = "hazreg"  # Where pickle will look for it.
    return exported
