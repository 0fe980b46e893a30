"""Smooth HARE against known truths, and its speed. See docs/benchmarks/smooth.md."""

import functools
import json
import sys
import time
import warnings
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import pandas as pd
from harness import ROOT, chosen, in_process, peak_megabytes, publish, seconds
from scipy.special import log_ndtr, ndtr
from simulation import simulate

import hazreg
from hazreg.rbridge.session import run_r

sys.path.insert(0, str(ROOT / "tests"))
from hare_cases import GBSG, plus
from smooth_cases import FORMULA, TREATMENT_EFFECTS, TRUTHS, Truth, trial

FIRST_SEED = 1000
"""The settings were chosen on lower seeds."""
QUIET = {"n_jobs": 1, "progress": False}
smooth = functools.partial(hazreg.hare, method="smooth", **QUIET)
stepwise = functools.partial(hazreg.hare, **QUIET)
TESTS = ["p_curvature", "p_time", "p_interaction"]


def seeds(count: int) -> range:
    return range(FIRST_SEED, FIRST_SEED + count)


def percent(hits: object) -> str:
    return f"{100 * np.nanmean(hits):.1f}"


def truth() -> None:
    sizes, rows = {500: 20, 2000: 10, 20_000: 3, 100_000: 1}, []
    for name, known in TRUTHS.items():
        cells = []
        for n, count in sizes.items():
            tables = (known.draw(n, seed) for seed in seeds(count))
            models = (smooth, stepwise, hazreg.coxph)
            errors = [[known.error(model(FORMULA, data)) for model in models] for data in tables]
            cells.append(" / ".join(f"{1000 * error:.1f}" for error in np.mean(errors, axis=0)))
        rows.append([name, *cells])
    publish("smooth", "truth", ["Truth", *(f"{n:,} rows" for n in sizes)], rows)


def _covered(fit, known: Truth, effect, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By time, whether the intervals hold rx's hazard ratio, and four subjects' survival."""
    profiles = pd.DataFrame({"rx": [0, 1, 0, 1], "x": [0, 0, 1, -1], "z": [0, 0, 0, 1], "noise": 0})
    curves, grid = fit.predict(profiles).distributions, times[None, :]
    treated, control = curves.take(slice(1, 2)), curves.take(slice(1))
    error = treated.log_hazard_ratio(control, grid) - effect(times)
    miss = curves.cumhaz(grid) + np.log(known.survival(profiles, times))
    return (
        np.abs(error[0]) < 1.96 * treated.log_hazard_ratio_se(control, grid)[0],
        np.mean(np.abs(miss) < 1.96 * curves.log_survival_se(grid), axis=0),
    )


def _coverage_cells(hits: list) -> list[str]:
    return [f"{percent(by)} ({percent(by.min())})" for by in np.mean(hits, axis=0)]


def coverage() -> None:
    rows = []
    for name, effect in TREATMENT_EFFECTS.items():
        known = trial(name)
        large = known.draw(20_000, 0)
        times = np.quantile(large["time"][large["event"]], [0.1, 0.25, 0.5, 0.75, 0.9])
        for n in (300, 2000):
            tables, cells = [known.draw(n, seed) for seed in seeds(200)], []
            for keep in (None, "rx:time"):
                fits = (smooth(FORMULA, data, keep=keep) for data in tables)
                cells += _coverage_cells([_covered(fit, known, effect, times) for fit in fits])
            rows.append([name, f"{n:,}", *cells])
    header = ["Hazard ratio", "Survival", 'Hazard ratio, `keep="rx:time"`', "Survival, likewise"]
    publish("smooth", "coverage", ["Effect", "Rows", *header], rows)


def _designs(seed: int) -> dict[str, tuple[pd.DataFrame, dict]]:
    """Studies in which rx has the log hazard ratio -0.5 over the population, and all is linear."""
    rng = np.random.default_rng(seed)
    cohort = Truth(lambda t, rx, x, **_: -4.2 - 0.5 * rx + 0.5 * x, trial("null").covariates)
    cases = cohort.draw(8000, seed)
    cases = cases[cases["event"] | (rng.random(8000) < 0.047)]
    survey = trial("proportional").draw(3000, seed)
    chance = np.where(survey["x"] > 0, 0.5, 0.1) * np.where(survey["event"], 1, 0.5)
    drawn = rng.random(3000) < chance

    # Correlated normal scores leave each member's own distribution as it is.
    centre = np.arange(1000) // 25
    centres = trial("null").covariates(1000, rng)
    centres[["rx", "noise"]] = centres.loc[centre * 25, ["rx", "noise"]].to_numpy()
    shared = np.sqrt(0.3) * rng.normal(size=40)[centre] + np.sqrt(0.7) * rng.normal(size=1000)
    latent = -log_ndtr(shared) / np.exp(-0.7 - 0.5 * centres["rx"] + 0.5 * centres["x"])
    centres = centres.assign(time=np.minimum(latent, 3), event=latent < 3)

    people = trial("null").covariates(300, rng)
    rates = rng.gamma(1.0, size=300) * np.exp(-0.5 * people["rx"] + 0.5 * people["x"])
    episodes = []
    for person, count in enumerate(rng.poisson(3 * rates)):
        ends = np.r_[0, np.sort(rng.uniform(0, 3, count)), 3]
        episodes += [(person, a, b, b < 3) for a, b in pairwise(ends)]
    recurrent = pd.DataFrame(episodes, columns=["id", "start", "time", "event"]).join(
        people, on="id"
    )
    return {
        "Case-cohort": (cases, {"weights": np.where(cases["event"], 1, 1 / 0.047)}),
        "Survey weights": (
            survey[drawn],
            {"weights": 1 / chance[drawn], "weight_type": "sampling"},
        ),
        "40 clusters of 25": (centres, {"cluster": centre}),
        "Recurrent events": (recurrent, {"id": "id"}),
    }


def designs() -> None:
    found: dict[str, list] = {}
    for seed in seeds(100):
        for name, (data, keywords) in _designs(seed).items():
            outcome = "Surv(start, time, event)" if "start" in data else "Surv(time, event)"
            fit = smooth(f"{outcome} ~ rx + x + z + noise", data, keep="rx", **keywords)
            effects = fit.effects()
            lower, upper = effects.loc["rx", ["lower", "upper"]]
            claims = (effects[TESTS] < 0.01).sum() / effects[TESTS].count()
            hits = [lower < np.exp(-0.5) < upper, effects.loc["x", "lower"] > 1, *claims]
            found.setdefault(name, []).append([*hits, fit.df_model / 100])
    rows = [[name, *map(percent, np.transpose(hits))] for name, hits in found.items()]
    header = ["Design", "Covers rx", "Finds x", "Curved", "Changes", "Interacts", "Effective df"]
    publish("smooth", "designs", header, rows)


def null() -> None:
    rows = []
    for name, known in {
        "No effects": Truth(lambda t, x0, **_: 0 * x0 - 1),
        "Linear": TRUTHS["linear"],
    }.items():
        for n, count in ((150, 100), (1000, 100), (10_000, 25)):
            fits = (smooth(FORMULA, known.draw(n, seed)) for seed in seeds(count))
            tests = pd.concat([fit.effects()[TESTS] for fit in fits])
            rates = [100 * (tests < level).sum() / tests.count() for level in (0.01, 0.05)]
            rows.append(
                [name, f"{n:,}", *(f"{rates[0][t]:.1f} ({rates[1][t]:.1f})" for t in TESTS)]
            )
    publish("smooth", "null", ["Truth", "Rows", "Curved", "Changes with time", "Interacts"], rows)


def visits() -> None:
    known = Truth(lambda t, x0, **_: -0.5 + np.log(t) + 1.2 * plus(x0))
    intervals, rows = "Surv(left, right, type='interval2') ~ x0 + x2", []
    values = np.array([-1.5, -0.75, 0.75, 1.5])
    profiles = pd.DataFrame({"x0": [*values, 0.0], "x2": 0.0})
    for n, count in ((500, 60), (2000, 60), (10_000, 30)):
        errors, hits, at = [], [], np.array([[known.end / 4]])
        for data in (known.visits(n, seed) for seed in seeds(count)):
            formulas = (intervals, "Surv(time, event) ~ x0 + x2")
            fits = [model(formula, data) for model in (smooth, stepwise) for formula in formulas]
            errors.append([known.effect_error(fit) for fit in fits])
            curves = fits[0].predict(profiles).distributions
            own, reference = curves.take(slice(-1)), curves.take(slice(-1, None))
            miss = own.log_hazard_ratio(reference, at)[:, 0] - 1.2 * plus(values)
            hits.append(np.abs(miss) < 1.96 * own.log_hazard_ratio_se(reference, at)[:, 0])
        rows.append([f"{n:,}", *(f"{e:.3f}" for e in np.mean(errors, axis=0)), percent(hits)])
    header = ["Smooth", "From midpoints", "Stepwise", "From midpoints", "Smooth: coverage"]
    publish("smooth", "visits", ["Rows", *header], rows)


def _rises() -> dict[str, tuple[Callable, Callable, float]]:
    """The log hazard ratio along x, that of rx along time, and where either is steepest."""

    def level(values: np.ndarray) -> np.ndarray:
        return 0.0 * values

    return {
        "Gentle rise in x": (lambda x: 1.6 * ndtr((x + 0.5) / 0.5), level, -0.5),
        "Steep rise in x": (lambda x: -1.3 * ndtr((x - 0.2) / 0.2), level, 0.2),
        "Step in x": (lambda x: 1.1 * (x > -0.6), level, -0.6),
        "Wave in x": (lambda x: 0.7 * np.sin(2.5 * x), level, 0.0),
        "Delayed effect of rx": (level, lambda t: -1.2 * ndtr((t - 0.6) / 0.1), 0.6),
    }


def rises() -> None:
    rows = []
    for name, (curve, effect, middle) in _rises().items():
        known = Truth(
            lambda t, rx, x, z, f=curve, g=effect, **_: -0.5 + f(x) + rx * g(t) - 0.3 * z,
            trial("null").covariates,
        )
        near = middle + np.linspace(-0.3, 0.3, 13)
        if name.endswith("rx"):
            profiles, times, true = {"rx": [1, 0], "x": 0.0}, near, effect(near)
        else:
            profiles = {"rx": 0, "x": [*near, middle - 1]}
            times, true = np.array([0.75]), curve(near) - curve(middle - 1)
        for n, count in ((500, 100), (2000, 50)):
            hits, errors, stepped = [], [], []
            for fit in (smooth(FORMULA, known.draw(n, seed)) for seed in seeds(count)):
                curves = fit.predict(pd.DataFrame(profiles).assign(z=0.0, noise=0.0)).distributions
                own, reference = curves.take(slice(-1)), curves.take(slice(-1, None))
                miss = own.log_hazard_ratio(reference, times[None]).ravel() - true
                errors.append(own.log_hazard_ratio_se(reference, times[None]).ravel())
                hits.append(np.abs(miss) < 1.96 * errors[-1])
                kinds = [term.split("(")[0] for term in fit.names]
                stepped.append(kinds.count("step") > kinds.count("h"))
            given = f"{percent(np.array(hits)[stepped])} ({sum(stepped)})" if any(stepped) else ""
            (cell,) = _coverage_cells([[each] for each in hits])
            rows.append([name, f"{n:,}", cell, given, f"{np.mean(errors):.2f}"])
    header = ["Coverage (worst point)", "In fits with a step (their number)", "Mean standard error"]
    publish("smooth", "rises", ["Truth", "Rows", *header], rows)


def splits() -> None:
    """Scored as in dse_paper.py."""
    rows = []
    for name in ("gbsg", "metabric", "support"):
        train, test = hazreg.datasets.load_split(name)
        times = np.linspace(*np.quantile(train["time"][train["event"] > 0], [0.05, 0.95]), 25)
        fit, outcome = smooth(FORMULA, train), (test["time"], test["event"])
        survival = fit.predict(test).survival(times).to_numpy()
        concordance = hazreg.metrics.concordance(*outcome, fit.risk(test)).estimate
        brier = hazreg.metrics.integrated_brier_score(*outcome, survival, times).estimate
        rows.append([name.upper(), f"{concordance:.4f}", f"{brier:.4f}"])
    publish("smooth", "splits", ["Split", "Concordance", "Integrated Brier score"], rows)


_GAM = """function(data) {
  data <- as.data.frame(data)
  terms <- sprintf("s(%s)", setdiff(names(data), c("time", "event")))
  start <- proc.time()
  gam(reformulate(terms, "time"), cox.ph, data, weights = event, select = TRUE)
  sum((proc.time() - start)[1:2])
}"""


def _cpu_seconds(model, formula: str, data: pd.DataFrame) -> float:
    times: list[float] = []
    while len(times) < 2 or (sum(times) < 1 and len(times) < 30):
        start = time.process_time()
        model(formula, data)
        times.append(time.process_time() - start)
    return min(times)


def speed() -> None:
    cases = {"gbsg, 686 x 8": (GBSG, hazreg.datasets.load("gbsg"))}
    for n, p in ((700, 10), (2000, 10), (10_000, 10), (100_000, 10), (2000, 200)):
        cases[f"{n:,} x {p}"] = simulate(n, p)
    for n in (700, 2000, 5000, 20_000):
        cases[f"hinges, {n:,} x 10"] = FORMULA, TRUTHS["hinges"].draw(n, FIRST_SEED)
    rows = []
    for name, case in cases.items():
        ours, theirs = _cpu_seconds(smooth, *case), _cpu_seconds(stepwise, *case)
        rows.append([name, seconds(ours), seconds(theirs), f"{ours / theirs:.2f}"])
    publish("smooth", "speed", ["Data", "Smooth", "Stepwise", "Ratio"], rows)


def mgcv() -> None:
    formula, data = simulate(2000, 10)
    ours = _cpu_seconds(smooth, formula, data)
    (theirs,) = run_r(_GAM, ["mgcv"], data={name: data[name].to_numpy(float) for name in data})
    row = ["2,000 x 10", seconds(ours), seconds(theirs), f"{theirs / ours:.0f}x"]
    publish("smooth", "mgcv", ["Data", "Smooth HARE", "mgcv", "Faster by"], [row])


def scale() -> None:
    rows = []
    for n in (100_000, 1_000_000):
        wall, cpu, megabytes = in_process(__file__, "--one", n, threads=2)
        rows.append([f"{n:,} x 10", seconds(wall), seconds(cpu), f"{megabytes:.0f} MB"])
    publish("smooth", "scale", ["Data", "Two threads", "CPU time", "Peak memory"], rows)


def _one(n: int) -> list[float]:
    smooth(*simulate(500, 10))
    case, starts = simulate(n, 10), (time.perf_counter(), time.process_time())
    smooth(*case, n_jobs=2)
    return [time.perf_counter() - starts[0], time.process_time() - starts[1], peak_megabytes()]


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "(?i).*(outside|beyond|ran from)", hazreg.HazregWarning)
    if sys.argv[1:2] == ["--one"]:
        print(json.dumps(_one(int(sys.argv[2]))))
    else:
        sections = (truth, coverage, designs, null, visits, rises, splits, speed, mgcv, scale)
        named = {section.__name__: section for section in sections}
        for name in chosen(list(named)):
            named[name]()
