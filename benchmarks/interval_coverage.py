"""How often intervals hold the truth: python benchmarks/interval_coverage.py [--publish]

It makes 120,000 refits, which takes about a quarter of an hour on one core.
"""

import warnings
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from harness import publish
from joblib import Parallel, delayed

import hazreg
from hazreg.results.refitting import Refitter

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
    refit, done = Refitter.refit, {}

    def refit_once(self: Any, draw: Any, *arguments: Any, **keywords: Any) -> Any:
        """One seed gives both functions the same refits, so each is made once."""
        if (key := draw.rows.tobytes()) not in done:
            done[key] = refit(self, draw, *arguments, **keywords)
        return done[key]

    limits = {}
    with mock.patch.object(Refitter, "refit", refit_once), warnings.catch_warnings(action="ignore"):
        for method, (model, how) in methods.items():
            ratio = hazreg.hazard_ratio(model, {"treated": 1}, {"treated": 0}, TIMES, **how)
            difference = hazreg.standardize(model, data, "treated", TIMES, **how).difference
            for quantity, table in zip(truth(effect), (ratio, difference), strict=True):
                limits[quantity, method] = table[["lower", "upper"]].to_numpy()
    return limits


def main() -> None:
    rows = []
    for effect in EFFECTS:
        found = Parallel(n_jobs=-1)(delayed(intervals)(effect, n) for n in range(DATA_SETS))
        for quantity, true in truth(effect).items():
            row = [effect, quantity]
            for method in ("Default", "Wald", "Wald, with keep"):
                lower, upper = np.moveaxis([each[quantity, method] for each in found], -1, 0)
                by_time = 100 * np.mean((lower <= true + 1e-12) & (true - 1e-12 <= upper), axis=0)
                row.append(f"**{by_time.mean():.1f}** ({', '.join(f'{p:g}' for p in by_time)})")
            rows.append(row)
            print(row, flush=True)
    header = ["Effect", "Quantity", "Default", "Wald", "Wald, with `keep=`"]
    publish("effects", "coverage", header, rows)


if __name__ == "__main__":
    main()
