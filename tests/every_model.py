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


def keywords_of(kind):
    return inspect.signature(getattr(hazreg, kind.partition("-")[0])).parameters


def fit_model(kind, data, right=None, left="Surv(time, event)", **keywords):
    name = kind.partition("-")[0]
    seed = {"seed": 1} if "seed" in keywords_of(kind) else {}
    formula = f"{left} ~ {right or RIGHT_SIDES.get(name, 'arm + x')}"
    settings = QUICK.get(name, {}) | VARIANTS.get(kind, {}) | seed | keywords
    return getattr(hazreg, name)(formula, data, **settings)
