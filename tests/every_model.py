"""Every model that hazreg exports, with settings that fit quickly, for tests that run over all."""

import inspect
import re
import sys

import hazreg
from hazreg.results import Results

QUICK = {
    "rsf": {"ntree": 30},
    "flexsurvreg": {"dist": "gompertz"},
    "flexsurvspline": {"k": 1},
    "dse": {"epochs": 3, "members": 1},
    "deepsurv": {"epochs": 3, "members": 1},
}
RIGHT_SIDES = {"survfit": "arm + I(x > 0)"}


def fits_a_model(function):
    function = inspect.unwrap(function)
    if not (inspect.isfunction(function) and function.__module__.startswith("hazreg.models.")):
        return False
    returned = inspect.signature(function).return_annotation
    names = re.findall(r"\w+", str(returned))
    kinds = [returned, *(getattr(sys.modules[function.__module__], name, None) for name in names)]
    return any(inspect.isclass(kind) and issubclass(kind, Results) for kind in kinds)


MODELS = [name for name in hazreg.__all__ if fits_a_model(getattr(hazreg, name))]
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
