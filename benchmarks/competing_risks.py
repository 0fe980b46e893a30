"""Every model of competing risks: calibration, the coverage of bands, and held-out Brier scores.

python benchmarks/competing_risks.py [calibration] [coverage] [brier] [--publish]
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from harness import chosen, publish
from scipy.integrate import cumulative_trapezoid

import hazreg
from hazreg.rbridge.session import run_r

PAGE = "competing_risks"
LEFT = "Surv(time, factor(status)) ~ "
TIMES = np.array([0.4, 0.8, 1.5])
GRID = np.linspace(0, 4, 801)
PROFILES = pd.DataFrame({"x": [-0.5, 1.0], "z": [0, 1], "noise": [0.0, 0.0]})
FOLDS = 5

MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "Cox": ("coxph", {}),
    "Fine-Gray": ("finegray", {}),
    "Stepwise HARE": ("hare", {}),
    "Smooth HARE": ("hare", {"method": "smooth"}),
    "Weibull": ("flexsurvreg", {"dist": "weibull"}),
    "Spline": ("flexsurvspline", {"k": 1}),
    "Forest": ("rsf", {"seed": 1}),
    "DSE": ("dse", {"seed": 1}),
    "DeepHit": ("deephit", {"seed": 1}),
}

Hazards = Callable[[pd.DataFrame], np.ndarray]


def proportional(table: pd.DataFrame) -> np.ndarray:
    """Cumulative hazards by cause, subject and time of the grid."""
    x, z = table[["x"]].to_numpy(), table[["z"]].to_numpy()
    return np.array([0.5 * GRID**1.3 * np.exp(0.5 * x), 0.4 * GRID * np.exp(0.6 * z - 0.3 * x)])


def curved(table: pd.DataFrame) -> np.ndarray:
    """The first cause is U-shaped in x, and the effect of z on the second fades."""
    x, z = table[["x"]].to_numpy(), table[["z"]].to_numpy()
    second = cumulative_trapezoid(0.3 * np.exp(1.5 * z * np.exp(-GRID) - 0.3 * x), GRID, initial=0)
    return np.array([0.2 * GRID**1.3 * np.exp(0.9 * np.abs(x)), second])


def incidences(cumhaz: np.ndarray) -> np.ndarray:
    """Exact for hazards that are constant between the times of the grid."""
    steps, leaving = np.diff(cumhaz), -np.diff(np.exp(-cumhaz.sum(axis=0)))
    return np.pad(np.cumsum(leaving * steps / steps.sum(axis=0), axis=2), ((0, 0), (0, 0), (1, 0)))


def truth(hazards: Hazards, table: pd.DataFrame) -> np.ndarray:
    return incidences(hazards(table))[:, :, np.searchsorted(GRID, TIMES - 1e-9)]


def sample(hazards: Hazards, n: int, rng: np.random.Generator) -> pd.DataFrame:
    x, noise = rng.normal(size=(2, n))
    table = pd.DataFrame({"x": x, "z": rng.integers(2, size=n), "noise": noise})
    latent = [rng.uniform(0, GRID[-1], n)]
    for cause in hazards(table):
        draws = zip(rng.exponential(size=n), cause, strict=True)
        latent.append(np.array([np.interp(e, own, GRID, right=np.inf) for e, own in draws]))
    return table.assign(time=np.min(latent, axis=0), status=np.argmin(latent, axis=0))


def predicted(model: str, formula: str, train: Any, test: Any, times: Any) -> np.ndarray:
    """Incidences by cause, subject and time."""
    name, keywords = MODELS[model]
    fit = partial(getattr(hazreg, name), formula, train, **keywords)
    fits = [fit(cause=1), fit(cause=2)] if name == "finegray" else [fit()] * 2
    return np.array([each.predict(test).incidence(k, times) for k, each in enumerate(fits, 1)])


def calibration() -> None:
    cells: dict[str, list[str]] = {model: [] for model in MODELS}
    for seed, hazards in enumerate([proportional, curved]):
        rng = np.random.default_rng(seed)
        train, test = sample(hazards, 4000, rng), sample(hazards, 2000, rng)
        true = truth(hazards, test)
        for model, own in cells.items():
            found = predicted(model, LEFT + "x + z + noise", train, test, TIMES)
            errors = found - true
            ranked = np.take_along_axis(errors, found.argsort(axis=1), axis=1)
            gaps = np.abs(ranked.reshape(2, 10, -1, len(TIMES)).mean(axis=2))
            figures = np.abs(errors.mean(axis=1)).max(), gaps.mean(), np.abs(errors).mean()
            own += [f"{100 * figure:.1f}" for figure in figures]
    measures = "overall", "by tenths", "by subject"
    header = [f"{design}, {each}" for design in ("Proportional", "Curved") for each in measures]
    publish(PAGE, "calibration", ["Model", *header], [[k, *own] for k, own in cells.items()])


def coverage() -> None:
    cases = [("Weibull", proportional, 200), ("Spline", proportional, 200)]
    cases += [("Smooth HARE", proportional, 100), ("Smooth HARE", curved, 100)]
    rows = []
    for seed, (model, hazards, replicates) in enumerate(cases):
        rng, true = np.random.default_rng(seed), truth(hazards, PROFILES)
        (name, keywords), covered = MODELS[model], []
        for _ in range(replicates):
            fit = getattr(hazreg, name)(LEFT + "x + z", sample(hazards, 500, rng), **keywords)
            for cause in (1, 2):
                bands = hazreg.confidence_bands(fit, PROFILES, TIMES, cause=cause)
                own = true[cause - 1].ravel()
                covered.append((bands["lower"] <= own) & (own <= bands["upper"]))
        shares = np.reshape(covered, (replicates, -1)).mean(axis=0)
        spread = f"{shares.min():.0%} to {shares.max():.0%}"
        rows.append([model, hazards.__name__, replicates, f"{shares.mean():.1%}", spread])
    publish(PAGE, "coverage", ["Model", "Design", "Samples", "Coverage", "Range"], rows)


def public_tables() -> dict[str, pd.DataFrame]:
    """The complete rows, with `time`, `status` and covariates as they were recorded."""
    mgus2, pbc = hazreg.datasets.load("mgus2"), hazreg.datasets.load("pbc")
    status = np.where(mgus2.pstat == 1, 1, 2 * mgus2.death)
    tables = {
        "mgus2": mgus2[["age", "sex", "hgb", "creat", "mspike"]].assign(
            time=mgus2.ptime, status=status
        ),
        "pbc": pbc[["age", "sex", "edema", "bili", "albumin", "protime", "time", "status"]],
    }
    source = """function(name) {
      table <- get(data(list = name, package = "randomForestSRC", envir = environment()))
      table$rt <- NULL
      as.list(as.data.frame(model.matrix(~ ., table)[, -1]))
    }"""
    tables |= {name: pd.DataFrame(run_r(source, name=name)) for name in ("follic", "hd", "wihs")}
    return {
        name: table.dropna().astype({"status": int}).reset_index(drop=True)
        for name, table in tables.items()
    }


def held_out_brier(model: str, right: str, data: pd.DataFrame) -> float:
    times = np.unique(data.time[data.status > 0].quantile(np.arange(1, 10) / 10))
    shuffled = data.sample(frac=1, random_state=0).sort_values("status", kind="stable")
    fold = pd.Series(np.arange(len(data)) % FOLDS, shuffled.index).sort_index().to_numpy()
    found = np.empty((2, len(data), len(times)))
    for k in range(FOLDS):
        found[:, fold == k] = predicted(
            model, LEFT + right, data[fold != k], data[fold == k], times
        )
    score = partial(hazreg.metrics.brier_score, data.time, data.status, times=times)
    return float(np.mean([score(1 - found[k - 1], cause=k)["estimate"] for k in (1, 2)]))


def brier() -> None:
    models = ["Smooth HARE", "Cox", "Fine-Gray", "Forest", "Stepwise HARE"]
    labels, scores = [], []
    for name, data in public_tables().items():
        right = " + ".join(data.columns.drop(["time", "status"]))
        labels.append([name, f"{len(data):,}"])
        scores.append([held_out_brier(model, right, data) for model in models])
        scores[-1].append(held_out_brier("Cox", "1", data))
    pairs = zip([*labels, ["Mean", ""]], [*scores, np.mean(scores, axis=0)], strict=True)
    rows = [
        [*label, *(f"**{s:.4f}**" if s == min(own) else f"{s:.4f}" for s in own)]
        for label, own in pairs
    ]
    publish(PAGE, "brier", ["Table", "Rows", *models, "No covariates"], rows)


if __name__ == "__main__":
    sections = {"calibration": calibration, "coverage": coverage, "brier": brier}
    for section in chosen(list(sections)):
        sections[section]()
