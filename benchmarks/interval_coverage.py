"""How often intervals hold the truth.

    python benchmarks/interval_coverage.py [selection] [designs] [strata] [--publish]

On one core, "selection" takes about half an hour and each of the others a few minutes.
"""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from harness import chosen, publish
from joblib import Parallel, delayed

import hazreg

ROWS, DATA_SETS, SEED = 300, 200, 2026
TIMES = np.array([0.5, 1.5, 3.0])
# The log hazard ratio of treatment is a + b t.
EFFECTS = {"Null": (0.0, 0.0), "Proportional": (-0.5, 0.0), "Crossing": (-1.2, 0.8)}


def gompertz(effect: str, treated: Any, x: Any) -> tuple[Any, Any]:
    """The hazard is rate * exp(growth * t)."""
    a, b = EFFECTS[effect]
    return 0.25 * np.exp(a * treated + 0.5 * x), 0.1 + b * treated


def simulate(effect: str, rng: np.random.Generator) -> pd.DataFrame:
    x, noise = rng.standard_normal((2, ROWS))
    treated = (rng.random(ROWS) < 1 / (1 + np.exp(-0.5 * x))).astype(int)
    rate, growth = gompertz(effect, treated, x)
    time = np.log1p(growth * rng.exponential(size=ROWS) / rate) / growth
    end = np.minimum(rng.exponential(12, ROWS), 4)
    outcome = {"time": np.minimum(time, end), "event": time <= end}
    return pd.DataFrame({**outcome, "treated": treated, "x": x, "noise": noise})


def truth(effect: str) -> dict[str, Any]:
    x, mass = np.polynomial.hermite_e.hermegauss(60)
    curves = []
    for treated in (0, 1):
        rate, growth = gompertz(effect, treated, x[:, None])
        curves.append(mass @ np.exp(-rate * np.expm1(growth * TIMES) / growth) / mass.sum())
    a, b = EFFECTS[effect]
    return {"Hazard ratio": np.exp(a + b * TIMES), "Standardised difference": curves[1] - curves[0]}


def intervals(effect: str, number: int) -> dict[tuple[str, str], Any]:
    """The limits by quantity and method, each of shape (time, 2), for one data set."""
    data = simulate(effect, np.random.default_rng([SEED, list(EFFECTS).index(effect), number]))
    fit = hazreg.hare("Surv(time, event) ~ treated + x + noise", data, n_jobs=1)
    methods = {
        "Default": (fit, {"seed": number, "n_jobs": 1, "progress": False}),
        "Wald": (fit, {"interval": "wald"}),
        "Wald, with keep": (fit.refit(keep="treated"), {"interval": "wald"}),
    }
    limits = {}
    with warnings.catch_warnings(action="ignore"):
        for method, (model, how) in methods.items():
            ratio = hazreg.hazard_ratio(model, {"treated": 1}, {"treated": 0}, TIMES, **how)
            difference = hazreg.standardize(model, None, "treated", TIMES, **how).difference
            for quantity, table in zip(truth(effect), (ratio, difference), strict=True):
                limits[quantity, method] = table[["lower", "upper"]].to_numpy()
    return limits


def covered(limits: Any, true: Any) -> str:
    """From limits by data set and time: the mean percentage, and then that at each time."""
    lower, upper = np.moveaxis(limits, -1, 0)
    by_time = 100 * np.mean((lower <= true + 1e-12) & (true - 1e-12 <= upper), axis=0)
    return f"**{by_time.mean():.1f}** ({', '.join(f'{p:g}' for p in by_time)})"


def selection() -> None:
    rows = []
    for effect in EFFECTS:
        found = Parallel(n_jobs=-1)(delayed(intervals)(effect, n) for n in range(DATA_SETS))
        for quantity, true in truth(effect).items():
            row = [effect, quantity]
            for method in ("Default", "Wald", "Wald, with keep"):
                row.append(covered([each[quantity, method] for each in found], true))
            rows.append(row)
            print(row, flush=True)
    header = ["Effect", "Quantity", "Default", "Wald", "Wald, with `keep=`"]
    publish("effects", "coverage", header, rows)


# Each design has its baseline rate, the terms of its Cox model, and what its rows stand for.
WEIGHTED, PAIRED = {"weights": "w", "weight_type": "sampling"}, {"cluster": "pair"}
DESIGNS = {
    "Survey weights": (0.1, "a + x", WEIGHTED),
    "Inverse-probability weights": (0.1, "a + x", WEIGHTED),
    "Case-cohort weights": (0.005, "a + x", WEIGHTED),
    "Matched pairs": (0.1, "a + x", PAIRED),
}
HORIZONS = np.array([2.0, 5.0, 8.0])
RESAMPLES = 79  # The limits are then exactly the second and the second last replicate.


def sample(design: str, rng: np.random.Generator, pairs: int = 200) -> pd.DataFrame:
    kind = design.split()[0]
    size = {"Survey": 2000, "Case-cohort": 8000}.get(kind, 2 * pairs)
    x, share = rng.standard_normal(size), np.full(size, 0.5)
    if kind == "Inverse-probability":
        share = 1 / (1 + np.exp(-0.8 * x))
    a = (rng.random(size) < share).astype(int)
    if kind == "Matched":
        x, a = x[::2].repeat(2), np.arange(size) % 2
    time = rng.exponential(size=size) / (DESIGNS[design][0] * np.exp(0.5 * x - 0.5 * a))
    event = time <= 10
    chance = {
        "Survey": 0.1 + 0.15 * (x > 0) + 0.1 * event,
        "Case-cohort": np.where(event, 1, 0.047),
    }.get(kind, np.ones(size))
    w = 1 / (chance * np.where(a, share, 1 - share))
    columns = {"time": time.clip(max=10), "event": event, "a": a, "x": x, "w": w}
    return pd.DataFrame(columns).assign(pair=np.arange(size) // 2)[rng.random(size) < chance]


def standardised(fit: Any, columns: Any, **how: Any) -> Any:
    """The untreated survival, the difference in survival and that in restricted mean, by time."""
    found = hazreg.standardize(fit, by="a", times=HORIZONS, n_jobs=1, progress=False, **how)
    tables = found.survival[: len(HORIZONS)], found.difference, found.rmst_difference
    return np.array([table[columns] for table in tables])


def design_limits(design: str, number: int) -> dict[str, Any]:
    _, terms, units = DESIGNS[design]
    data = sample(design, np.random.default_rng([SEED, list(DESIGNS).index(design), number]))
    formula, limits = f"Surv(time, event) ~ {terms}", ["lower", "upper"]
    cox = hazreg.coxph(formula, data, **units)
    hare = hazreg.hare(formula, data, basis=["a", "x"], **units)
    return {
        "Cox, bootstrap": standardised(cox, limits, resamples=RESAMPLES, seed=number),
        "HARE with a basis, Wald": standardised(hare, limits),
    }


def design_truth(design: str) -> Any:
    rate = DESIGNS[design][0]
    x, mass = np.polynomial.hermite_e.hermegauss(60)
    hazard = rate * np.exp(0.5 * x[:, None] - 0.5 * np.arange(2)[:, None, None])
    each = np.exp(-hazard * HORIZONS)
    survival, rmst = (mass @ values / mass.sum() for values in (each, (1 - each) / hazard))
    return np.array([survival[0], survival[1] - survival[0], rmst[1] - rmst[0]])


def designs() -> None:
    rows = []
    for design in DESIGNS:
        found = Parallel(n_jobs=-1)(delayed(design_limits)(design, n) for n in range(DATA_SETS))
        for method in found[0]:
            limits = np.stack([each[method] for each in found], axis=1)
            rows.append([design, method, *map(covered, limits, design_truth(design))])
            print(rows[-1], flush=True)
    header = ["Design", "Interval", "Survival", "Difference", "Difference in restricted mean"]
    publish("effects", "designs", header, rows)


def strata_limits(count: int, size: int, number: int) -> Any:
    """The limits less the truth, in a trial with `count` centres of that `size`."""
    rng = np.random.default_rng([SEED, count, size, number])
    stratum, a = np.arange(count).repeat(size), np.arange(count * size) % 2
    rate = 0.1 * np.exp(0.5 * rng.standard_normal(count)[stratum] - 0.5 * a)
    time = rng.exponential(1 / rate)
    data = pd.DataFrame({"time": time.clip(max=10), "event": time <= 10, "a": a, "s": stratum})
    cox = hazreg.coxph("Surv(time, event) ~ a + strata(s)", data)
    # The subjects are resampled, so the intervals are about the strata that were drawn.
    hazard = rate[a == 0, None] * np.exp(-0.5 * np.arange(2))[:, None, None]
    each = np.exp(-hazard * HORIZONS)
    survival, rmst = each.mean(axis=1), ((1 - each) / hazard).mean(axis=1)
    truth = np.array([survival[0], survival[1] - survival[0], rmst[1] - rmst[0]])
    return (
        standardised(cox, ["lower", "upper"], resamples=RESAMPLES, seed=number) - truth[..., None]
    )


def strata() -> None:
    rows = []
    for count, size in [(10, 8), (25, 16), (20, 30)]:
        found = Parallel(n_jobs=-1)(
            delayed(strata_limits)(count, size, n) for n in range(DATA_SETS)
        )
        rows.append([count, size, *(covered(limits, 0) for limits in np.stack(found, axis=1))])
    header = [
        "Strata",
        "Subjects in each",
        "Survival",
        "Difference",
        "Difference in restricted mean",
    ]
    publish("effects", "strata", header, rows)


if __name__ == "__main__":
    for section in chosen(["selection", "designs", "strata"]):
        {"selection": selection, "designs": designs, "strata": strata}[section]()
