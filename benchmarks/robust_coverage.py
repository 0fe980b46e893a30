"""Coverage of the default intervals of coxph and survfit, and the size of survdiff.

python benchmarks/robust_coverage.py [--publish]
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from harness import publish

import hazreg

STUDIES, POPULATION = 2000, 1_000_000
TIMES = [2, 5, 9]
PROFILES = pd.DataFrame({"a": [0, 1], "x": [0.0, 1.0]})
Sample = tuple[pd.DataFrame, dict[str, Any]]


def cohort(rng, a, x, effect, rate=0.1) -> pd.DataFrame:
    """Exponential times with log hazard ratios `effect` and 0.5, followed for up to 10."""
    latent = rng.exponential(1 / (rate * np.exp(effect * a + 0.5 * x)))
    lost = np.minimum(rng.uniform(0, 30, len(x)), 10)
    return pd.DataFrame({"time": np.minimum(latent, lost), "event": latent <= lost, "a": a, "x": x})


def randomised(rng, n, effect, rate=0.1) -> pd.DataFrame:
    return cohort(rng, rng.integers(2, size=n), rng.normal(size=n), effect, rate)


def centres(rng, effect, count, size) -> Sample:
    """A gamma frailty of variance 0.5. Whole centres are treated, which is the hardest case."""
    centre = np.repeat(np.arange(count), size)
    rate = 0.1 * rng.gamma(2, 0.5, count)[centre]
    data = cohort(rng, centre % 2, rng.normal(size=len(centre)), effect, rate)
    return data.assign(centre=centre), {"cluster": "centre"}


def survey(rng, effect) -> Sample:
    """Whole weights from 20 to 199, which are smaller for those with an event or a high x."""
    data = randomised(rng, 4000, effect)
    share = (data.event + (data.x > 0) * 1.0 + rng.random(len(data))) / 3
    data["w"] = np.floor(200 * 0.1**share)
    return data[rng.random(len(data)) < 20 / data.w], {"weights": "w", "weight_type": "sampling"}


def inverse_probability(rng, effect, confounding) -> Sample:
    x = rng.normal(size=1000)
    chance = 1 / (1 + np.exp(-confounding * x))
    a = (rng.random(len(x)) < chance).astype(int)
    return cohort(rng, a, x, effect).assign(w=1 / np.where(a, chance, 1 - chance)), {"weights": "w"}


def case_cohort(rng, effect) -> Sample:
    """All the cases among 8,000, and 4.7% of the rest."""
    data = randomised(rng, 8000, effect, 0.005)
    data["w"] = np.where(data.event, 1, 1 / 0.047)
    return data[rng.random(len(data)) < 1 / data.w], {"weights": "w"}


class Design(NamedTuple):
    draw: Callable[..., Sample]
    population: Callable[..., pd.DataFrame] = partial(randomised, n=POPULATION)
    terms: str = "a + x"


def frail(rng, effect) -> pd.DataFrame:
    return centres(rng, effect, POPULATION, 1)[0]


DESIGNS = {
    "40 centres of 25": Design(partial(centres, count=40, size=25), frail),
    "12 centres of 80": Design(partial(centres, count=12, size=80), frail),
    "Survey weights": Design(survey),
    "Inverse-probability weights": Design(partial(inverse_probability, confounding=1), terms="a"),
    "The same, extreme": Design(partial(inverse_probability, confounding=2), terms="a"),
    "Case-cohort weights": Design(case_cohort, partial(randomised, n=POPULATION, rate=0.005)),
}


def intervals(terms: str, data: pd.DataFrame, keywords: dict[str, Any]) -> list[np.ndarray]:
    """The estimates, lower and upper limits of the coefficients, Cox curves and KM curves."""
    cox = hazreg.coxph(f"Surv(time, event) ~ {terms}", data, **keywords)
    bands = cox.predict(PROFILES).conf_int(TIMES)
    curves = hazreg.survfit("Surv(time, event) ~ a", data, **keywords).table(TIMES)
    return [
        cox.hazard_ratios().to_numpy().T,
        np.array([bands[part].to_numpy().ravel() for part in ("estimate", "lower", "upper")]),
        curves[["survival", "lower", "upper"]].to_numpy().T,
    ]


def measure(design: Design, rng: np.random.Generator) -> list[str]:
    truths = [
        found[0] for found in intervals(design.terms, design.population(rng, effect=-0.5), {})
    ]
    covered, rejected = [0, 0, 0], 0
    for _ in range(STUDIES):
        for k, (_, lower, upper) in enumerate(intervals(design.terms, *design.draw(rng, -0.5))):
            covered[k] += (lower <= truths[k]) & (truths[k] <= upper)
        data, keywords = design.draw(rng, 0.0)
        rejected += hazreg.survdiff("Surv(time, event) ~ a", data, **keywords).pvalue < 0.05
    ranges = [
        dict.fromkeys(f"{c / STUDIES:.1%}" for c in (min(each), max(each))) for each in covered
    ]
    return [*map(" to ".join, ranges), f"{rejected / STUDIES:.1%}"]


if __name__ == "__main__":
    header = ["Design", "Hazard ratios", "Cox bands", "Kaplan-Meier bands", "survdiff rejects"]
    rows = [
        [name, *measure(design, np.random.default_rng(seed))]
        for seed, (name, design) in enumerate(DESIGNS.items())
    ]
    publish("cox", "coverage", header, rows)
