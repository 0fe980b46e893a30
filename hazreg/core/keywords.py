"""Answer a keyword or an attribute that hazreg lacks, often R's, with the way to do it here."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar, cast

from .errors import HazregError, suggestion

Function = TypeVar("Function", bound=Callable[..., Any])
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
    "Name the outcome in the formula, as in 'Surv(time, event) ~ age'.": (
        *("duration_col", "event_col", "entry_col"),
    ),
    "Put strata() in the formula.": ("strata", "cengroup"),
    "Put offset() in the formula.": ("offset",),
    "Write C(variable, sum) or the like in the formula.": ("contrasts",),
    "The first level of a factor status means censored. Use relevel() to choose it.": ("cencode",),
    "Call fit.importance() on the result.": ("importance",),
    "Use stype and ctype for the estimator, or Surv(type=) for the kind of censoring.": ("type",),
}
_ADVICE_ON_METHODS = {
    ("predict", "times"): "Ask the curves, as in fit.predict(newdata).survival(times).",
    ("predict", "type"): (
        "It returns curves: call their survival(times), cumhaz(times) or quantile(p). For a "
        "linear predictor or a risk score, use fit.risk(newdata)."
    ),
    ("summary", "times"): "Use fit.predict(newdata).survival(times), or survfit's table(times).",
}
_ATTRIBUTES_HERE = {
    "params": ("coef", "coef_", "coefs", "params_"),
    "cov_params": ("vcov", "variance_matrix_"),
    "conf_int": ("confint", "confidence_intervals_"),
    "bse": ("se", "standard_errors_"),
    "llf": ("loglik", "log_likelihood_"),
    "summary": ("print_summary",),
    "zph": ("cox_zph", "check_assumptions"),
    "predict": ("predict_survival_function", "survfit"),
    "refit": ("update", "fit"),
}
_ADVICE_ON_ATTRIBUTES = {
    "hazard_ratios": "Use hazreg.hazard_ratio_table(fit), or hazreg.hazard_ratio.",
    "zph": "It is a method of a Cox model of one event. With several, use fit[cause].zph().",
    "survival": (
        "It is a method of fit.predict(newdata). With several causes, use that result's "
        "incidence(cause, times), or event_free().survival(times)."
    ),
}


def refuse_unknown(function: str, given: Iterable[str], known: Collection[str]) -> None:
    for keyword in (name for name in given if name not in known):
        name = keyword.replace(".", "_").lower()
        ours = [own for own in known if own == name or name in _SPELT_HERE.get(own, ())]
        advice = [text for text, names in _ADVICE.items() if name in names]
        cure = f"Here it is spelt {ours[0]}." if ours else next(iter(advice), None)
        cure = _ADVICE_ON_METHODS.get((function, name), cure)
        raise HazregError(
            f"{function}() has no keyword {keyword!r}. {cure or suggestion(keyword, known)}"
        )


def explain_attribute(owner: object, name: str) -> Any:
    """A `__getattr__` that finds nothing, and says what to use instead."""
    if name.startswith("_") or hasattr(type(owner), name):  # A property's own error must show.
        return object.__getattribute__(owner, name)
    known = [each for each in dir(owner) if not each.startswith("_")]
    ours = [own for own in known if name.lower() in _ATTRIBUTES_HERE.get(own, ())]
    cure = f"Here it is spelt {ours[0]}." if ours else _ADVICE_ON_ATTRIBUTES.get(name, "")
    raise AttributeError(f"{type(owner).__name__} has no attribute {name!r}. {cure}".strip())


def with_checked_keywords(function: Function) -> Function:
    """`function`, which now refuses an unknown keyword with advice."""
    parameters = inspect.signature(function).parameters
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return function
    known = [name for name in parameters if name != "self"]

    @functools.wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        refuse_unknown(function.__name__, keywords, known)
        return function(*arguments, **keywords)

    return cast(Function, checked)
