"""Every model that hazreg exports, with settings that fit quickly, for tests that run over all."""

import inspect

import hazreg
from hazreg.core.catalogue import model_names, result_classes
from hazreg.results import Results, StateResults

QUICK = {
    "rsf": {"ntree": 30},
    "flexsurvreg": {"dist": "gompertz"},
    "flexsurvspline": {"k": 1},
    "coxnet": {"nlambda": 8, "lambda_min_ratio": 0.05, "folds": 2},
    "finegray": {"cause": "a"},
    "deephit": {"epochs": 3, "members": 1},
    "dse": {"epochs": 3, "members": 1},
    "deepsurv": {"epochs": 3, "members": 1},
}
RIGHT_SIDES = {"survfit": "arm + I(x > 0)"}


def models_with(wanted):
    return [name for name in model_names() if any(map(wanted, result_classes(name)))]


MODELS = models_with(lambda kind: issubclass(kind, Results) and not issubclass(kind, StateResults))
STATE_MODELS = models_with(lambda kind: issubclass(kind, StateResults))
VARIANTS = {
    "hare-cubic": {"degree": 3},
    "hare-bagged": {"bag": 4},
    "hare-smooth": {"method": "smooth"},
}
"""Keywords that make another kind of fit. Each name starts with its model's."""
KINDS = [*MODELS, *VARIANTS]
EXTENSIONS = {
    "coxph-pspline": ("arm + pspline(x, df=2)", {}),
    "coxph-ridge": ("arm + ridge(x, theta=2)", {}),
    "coxph-frailty": ("frailty(arm, theta=0.5) + x", {}),
    "coxph-tt": ("arm + x + tt(x)", {"tt": "x * log(t)"}),
    "coxph-exact": ("arm + x", {"ties": "exact"}),
    "coxph-firth": ("arm + x", {"firth": True}),
    "survreg-pspline": ("arm + pspline(x, df=2)", {}),
    "survreg-frailty": ("frailty.gaussian(arm, theta=0.5) + x", {}),
    "deepsurv-experts": ("arm + x", {"experts": 2}),
}
"""Right sides and keywords that change the likelihood. They need `arm` and `x` as they stand."""
INDEPENDENT_ROWS = ("coxph-frailty", "coxph-exact", "coxph-firth", "survreg-frailty")
"""Those that take neither clusters nor sampling weights."""


def right_side(kind):
    return EXTENSIONS[kind][0] if kind in EXTENSIONS else RIGHT_SIDES.get(kind, "arm + x")


def keywords_of(kind):
    return inspect.signature(getattr(hazreg, kind.partition("-")[0])).parameters


def fit_model(kind, data, right=None, left="Surv(time, event)", **keywords):
    name = kind.partition("-")[0]
    seed = {"seed": 1} if "seed" in keywords_of(kind) else {}
    formula = f"{left} ~ {right or right_side(kind)}"
    own = EXTENSIONS[kind][1] if kind in EXTENSIONS else VARIANTS.get(kind, {})
    settings = QUICK.get(name, {}) | own | seed | keywords
    return getattr(hazreg, name)(formula, data, **settings)
