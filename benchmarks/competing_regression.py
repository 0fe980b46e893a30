"""Fine-Gray and multi-state Cox models: speed, memory, calibration and the coverage of bands.

python benchmarks/competing_regression.py [finegray] [prediction] [coverage] [--publish]
"""

import json
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from harness import chosen, cpu_time, in_process, peak_megabytes, publish, seconds
from scipy.linalg import expm

PAGE = "competing_regression"
COLUMNS = [f"x{j}" for j in range(10)]
REPLICATES, SUBJECTS = 500, 400
PROFILES = pd.DataFrame({"x": [-0.5, 1.0], "z": [0, 1]})
TIMES = np.array([0.4, 0.8, 1.5])


def wide_table(n: int) -> pd.DataFrame:
    rng = np.random.default_rng(n)
    x = rng.normal(size=(n, len(COLUMNS)))
    rates = [np.full(n, 0.8), np.exp(x[:, :5].sum(axis=1) / 4), np.exp(x[:, 3:].sum(axis=1) / -5)]
    latent = rng.exponential(size=(3, n)) / rates
    return pd.DataFrame(x, columns=COLUMNS).assign(time=latent.min(0), status=latent.argmin(0))


def measure(job: str, n: int) -> list[float]:
    """Seconds and peak megabytes, in this process."""
    formula = "Surv(time, factor(status)) ~ " + " + ".join(COLUMNS)

    def prepared(data: pd.DataFrame, subjects: int) -> Callable[[], Any]:
        if job == "comprisk":
            from comprisk import FineGrayRegression

            arrays = {"time": data.time.to_numpy(), "event": data.status.to_numpy()}
            return partial(FineGrayRegression(robust_se=True).fit, data[COLUMNS].values, **arrays)
        import hazreg

        if job == "finegray":
            return partial(hazreg.finegray, formula, data, cause=1)
        if job == "coxph":
            return partial(hazreg.coxph, formula, data)
        fit, new = hazreg.coxph(formula, data), wide_table(subjects)
        return lambda: fit.predict(new).incidence(1, [0.1, 0.3, 1.0])

    prepared(wide_table(500), 10)()
    repeats = 7 if n <= 20_000 and job != "predict" else 1
    return [cpu_time(prepared(wide_table(n), 100_000), repeats), peak_megabytes()]


def cell(job: str, n: int) -> tuple[float, str]:
    took, memory = in_process(__file__, "--measure", job, n, peers=job == "comprisk")
    return took, f"{seconds(took)}, {memory:.0f} MB"


def finegray() -> None:
    rows = []
    for n in (20_000, 200_000, 1_000_000):
        ours, theirs = cell("finegray", n), cell("comprisk", n)
        rows.append([f"{n:,}", ours[1], theirs[1], f"{theirs[0] / ours[0]:.1f}x"])
    publish(PAGE, "finegray", ["Rows", "hazreg", "comprisk", "comprisk / hazreg"], rows)


def prediction() -> None:
    rows = [[f"{n:,}", cell("coxph", n)[1], cell("predict", n)[1]] for n in (2_000, 20_000)]
    rows.append(["1,000,000", cell("coxph", 1_000_000)[1], "not run"])
    publish(PAGE, "prediction", ["Rows", "Fit", "Predicting 100,000 subjects"], rows)


def rates_of(table: pd.DataFrame) -> np.ndarray:
    """The constant hazards of illness, of death, and of death after illness."""
    x, z = table.x.to_numpy(), table.z.to_numpy()
    return np.array([0.5 * np.exp(0.5 * x), 0.4 * np.exp(0.6 * z - 0.3 * x), np.exp(0.4 * z)])


def markov_truth(onward: bool) -> np.ndarray:
    generators = [
        np.array([[-a - b, a, b], [0, -c * onward, c * onward], [0, 0, 0]])
        for a, b, c in rates_of(PROFILES).T
    ]
    return np.array([[expm(generator * t)[0, 1] for t in TIMES] for generator in generators])


def subdistribution_risk(table: pd.DataFrame) -> np.ndarray:
    return np.exp(0.5 * table.x - 0.4 * table.z).to_numpy()


def histories(model: str, design: str, rng: np.random.Generator) -> pd.DataFrame:
    n = SUBJECTS
    data = pd.DataFrame({"x": rng.normal(size=n), "z": rng.integers(2, size=n), "id": range(n)})
    if model == "finegray":  # The design of Fine and Gray (1999), with p = 0.5.
        risk, u = subdistribution_risk(data), rng.random(n)
        share = 2 * (1 - (1 - u) ** (1 / risk))
        own = share < 1
        event = np.where(own, -np.log1p(-share * own), rng.exponential(size=n))
        status = 2 - own
    else:
        latent = rng.exponential(size=(2, n)) / rates_of(data)[:2]
        event, status = latent.min(axis=0), latent.argmin(axis=0) + 1
    entry = rng.random(n) * (rng.random(n) < 0.5) * (design == "entry times")
    end = entry + rng.uniform(0, 4, n)
    data = data.assign(entry=entry, time=np.minimum(event, end), status=status * (event < end))
    data = data.assign(w=1.0, end=end)[data.entry < data.time]
    if design == "sampling weights":  # Half of those without the cause are left out.
        data = data.assign(w=np.where(data.status == 1, 0.5, 1.0))
        data = data[(data.status == 1) | (rng.random(len(data)) < 0.5)]
    if design == "illness-death":
        ill = data[data.status == 1]
        death = ill.time + rng.exponential(size=len(ill)) / rates_of(ill)[2]
        ill = ill.assign(
            entry=ill.time, time=death.clip(upper=ill.end), status=2 * (death < ill.end)
        )
        data = pd.concat([data, ill], ignore_index=True)
    return data


def coverage() -> None:
    import hazreg

    designs = ["censoring", "entry times", "sampling weights"]
    cases = [("coxph", d) for d in (*designs, "illness-death")] + [("finegray", d) for d in designs]
    rows = []
    for seed, (model, design) in enumerate(cases):
        rng, formula = np.random.default_rng(seed), "Surv(entry, time, factor(status)) ~ x + z"
        fit, truth = partial(hazreg.coxph), markov_truth(design == "illness-death")
        if model == "finegray":
            fit = partial(hazreg.finegray, cause=1)
            truth = 1 - (1 + np.expm1(-TIMES) / 2) ** subdistribution_risk(PROFILES)[:, None]
        errors, covered = [], []
        for _ in range(REPLICATES):
            fitted = fit(formula, histories(model, design, rng), id="id", weights="w")
            bands = fitted.predict(PROFILES).conf_int(1, TIMES)
            errors.append(bands["estimate"] - truth)
            covered.append((bands["lower"] <= truth) & (truth <= bands["upper"]))
        shares, bias = np.mean(covered, axis=0), np.abs(np.mean(errors, axis=0)).max()
        spread = f"{shares.min():.1%} to {shares.max():.1%}"
        rows.append([model, design, f"{bias:.4f}", f"{shares.mean():.1%}", spread])
    publish(PAGE, "coverage", ["Model", "Design", "Largest bias", "Coverage", "Range"], rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(measure(sys.argv[2], int(sys.argv[3]))))
    else:
        sections = {"finegray": finegray, "prediction": prediction, "coverage": coverage}
        for name in chosen(list(sections)):
            sections[name]()
