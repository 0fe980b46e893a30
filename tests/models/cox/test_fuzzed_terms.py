"""Penalised terms, frailties and tt() with any arguments give a usable fit or a HazregError."""

import random
import warnings

import numpy as np
import pandas as pd
import pytest

import hazreg

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"t": RNG.exponential(size=60), "e": np.arange(60) % 4 > 0}).assign(
    x=RNG.normal(size=60),
    k=np.arange(60) % 5,
    g=["a", "b", "c", None] * 15,
    huge=RNG.normal(size=60) * 1e12,
    one=1.0,
)
COLUMNS = ["x", "x", "k", "k", "g", "huge", "one", "e", "log(k)", "factor(k)", "ns(x, 2)", "3"]
VALUES = ["0", "1", "2", "4", "-1", "0.5", "1e308", "1e-320", "Inf", "NA", "NULL", "TRUE", "'a'"]
VALUES += ["'gaussian'", "'aic'", "'df'", "c(-1, 1)", "x"]
KEYWORDS = {
    "pspline": ["df", "theta", "nterm", "degree", "Boundary.knots", "method"],
    "ridge": ["df", "theta", "scale"],
    "frailty": ["df", "theta", "distribution", "method", "sparse"],
    "tt": [],
}
SHAPES = ["{}", "{}", "{} + x", "{} + strata(k)", "{}:x", "I({})", "{} + (1 | g)", "(x | {})"]


def term(draw):
    function = draw.choice(list(KEYWORDS))
    arguments = [draw.choice(COLUMNS) for _ in range(draw.choice([1, 1, 1, 2]))]
    chosen = draw.sample(KEYWORDS[function], draw.randint(0, min(2, len(KEYWORDS[function]))))
    arguments += [f"{keyword} = {draw.choice(VALUES)}" for keyword in chosen]
    return draw.choice(SHAPES).format(f"{function}({', '.join(arguments)})")


@pytest.mark.parametrize("model", [hazreg.coxph, hazreg.survreg])
def test_random_terms(model):
    draw, crashes, fitted = random.Random(model.__name__), [], 0
    for _ in range(400):
        formula = f"Surv(t, e) ~ {term(draw)}"
        own = {"tt": "x * t"} if "tt(" in formula and model is hazreg.coxph else {}
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            warnings.simplefilter("ignore", hazreg.HazregWarning)
            try:
                fit = model(formula, DATA, **own)
                fit.summary()
                survival = fit.predict().survival([0.5]).dropna().to_numpy()
                assert ((survival >= 0) & (survival <= 1)).all()
                fitted += 1
            except hazreg.HazregError:
                pass
            except Exception as error:
                crashes.append(f"{formula}: {error!r:.120}")
    assert not crashes, "\n".join(sorted(crashes, key=len)[:25])
    assert fitted > 10
