"""Coverage and speed of multiple imputation, pooling, propensity weights and subgroups.

    python benchmarks/study_weights.py [imputation] [strong] [unusual] [propensity] [speed]
        [--publish]

Each section takes one or two minutes.
"""

import warnings
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from harness import chosen, cpu_time, publish, seconds
from scipy.optimize import brentq
from scipy.special import expit
from threadpoolctl import threadpool_limits

import hazreg
from hazreg.rbridge.session import run_r

PAGE = "study_weights"
FORMULA = "Surv(time, event) ~ x + b + g + z"
TRUTH = pd.Series({"x": 0.5, "b": 0.5, "gB": -0.4, "gC": 0.4, "z": -0.3})
PATIENT = pd.DataFrame({"x": [0.5], "b": [1], "g": ["A"], "z": [0.0]})
HORIZON = 1.0
HARD = {
    "Normal": {"x": 0.7, "w": 0.7, "z": 0.5},
    "Log-normal": {"x": 0.7, "w": 0.7, "z": 0.5},
    "Binary": {"x": 1.5, "w": -1.0, "z": 0.5},
    "Interaction": {"x": 0.5, "w": 0.5, "z": 0.5, "x:w": 0.4},
    "Quadratic": {"x": 0.5, "I(x^2)": 0.25, "w": 0.7, "z": 0.5},
}
UNUSUAL = (
    *("Curve not stated", "Interaction not stated", "Effect that reverses"),
    *("Competing cause as censoring", "Delayed entry", "Pairs", "Strata of 10"),
    *("Frailty in families of 4", "Two related, missing together", "Ratio of two columns"),
)


def incomplete_cohort(n: int, rng: np.random.Generator) -> pd.DataFrame:
    """x, b and g are missing at random, more often with a high z and after an event."""
    z = rng.normal(size=n)
    x = 0.5 * z + rng.normal(size=n)
    b = 1.0 * (rng.random(n) < expit(0.5 * x))
    g = (np.outer(0.4 * z, [0, 1, -1]) + rng.gumbel(size=(n, 3))).argmax(axis=1)
    rate = 0.3 * np.exp(np.column_stack([x, b, g == 1, g == 2, z]) @ TRUTH)
    event, censored = rng.exponential(1 / rate), rng.uniform(0, 4, n)
    data = pd.DataFrame({"time": np.minimum(event, censored), "event": event < censored, "z": z})
    columns = {"x": x, "b": b, "g": pd.Categorical.from_codes(g, ["A", "B", "C"])}
    for (name, values), base in zip(columns.items(), (-1.3, -1.8, -2.2), strict=True):
        data[name] = pd.Series(values).mask(rng.random(n) < expit(base + 0.7 * z + data.event))
    return data


def imputation(replicates: int = 300) -> None:
    survival = np.exp(-0.3 * HORIZON * np.exp(0.5 * TRUTH["x"] + TRUTH["b"]))
    truth, found = np.append(TRUTH, survival), []
    for replicate in range(replicates):
        data = incomplete_cohort(500, np.random.default_rng([1, replicate]))
        imputed = hazreg.impute(FORMULA, data, m=5, seed=replicate, n_jobs=1)
        each = []
        for fit in (imputed.fit(hazreg.coxph), hazreg.coxph(FORMULA, data)):
            band = fit.predict(PATIENT).conf_int([HORIZON])[["estimate", "lower", "upper"]]
            each.append(np.vstack([pd.concat([fit.params, fit.conf_int()], axis=1), band]))
        found.append(each)
    estimate, lower, upper = np.moveaxis(found, -1, 0)
    covered = 100 * ((lower <= truth) & (truth <= upper)).mean(axis=0)
    mean = estimate.mean(axis=0)
    rows = [
        [
            name,
            f"{truth[k]:.3f}",
            f"{mean[0, k]:.3f}",
            f"**{covered[0, k]:.1f}**",
            f"{mean[1, k]:.3f}",
            f"{covered[1, k]:.1f}",
        ]
        for k, name in enumerate([*TRUTH.index, "Survival of one patient"])
    ]
    header = ["Quantity", "Truth", "Pooled mean", "Coverage", "Complete-case mean", "Coverage"]
    publish(PAGE, "imputation", header, rows)


class Study(NamedTuple):
    whole: pd.DataFrame
    incomplete: pd.DataFrame
    truth: dict[str, float]
    imputed_with: str
    analysis: Callable[[pd.DataFrame], Any]


def cox(formula: str) -> Callable[[pd.DataFrame], Any]:
    return lambda table: hazreg.coxph(formula, table, id=False if "entry" in formula else None)


def covariates(n: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    z = rng.normal(size=n)
    x = 0.4 * z + rng.normal(size=n)
    return x, 0.3 * x + rng.normal(size=n), z


def followed_up(event: np.ndarray, rng: np.random.Generator, **columns: Any) -> pd.DataFrame:
    censored = rng.uniform(0, 3, len(event))
    return pd.DataFrame({"time": np.minimum(event, censored), "event": event < censored, **columns})


def absent(whole: pd.DataFrame, rng: np.random.Generator) -> pd.Series:
    """About four in ten."""
    return rng.random(len(whole)) < expit(0.8 * whole.event + 0.5 * whole.z - 0.9)


def hard_study(design: str, n: int, rng: np.random.Generator) -> Study:
    x, w, z = covariates(n, rng)
    if design == "Log-normal":
        x, w = np.exp(x / 2) - 1, np.exp(w / 2) - 1
    elif design == "Binary":
        x, w = 1.0 * (x > 0), 1.0 * (w > 0)
    columns, truth = {"x": x, "w": w, "z": z, "x:w": x * w, "I(x^2)": x * x}, HARD[design]
    risk = sum(effect * columns[term] for term, effect in truth.items())
    whole = followed_up(rng.exponential(np.exp(-risk)), rng, x=x, w=w, z=z)
    data = whole.assign(x=whole.x.mask(absent(whole, rng)), w=whole.w.mask(absent(whole, rng)))
    formula = f"Surv(time, event) ~ {' + '.join(truth)}"
    return Study(whole, data, truth, formula, cox(formula))


def by_period(table: pd.DataFrame) -> Any:
    rows = hazreg.surv_split("Surv(time, event) ~ x + z", table, cut=[0.4])
    rows = rows.assign(early=rows.x * (rows.tstart == 0), late=rows.x * (rows.tstart > 0))
    return hazreg.coxph("Surv(tstart, time, event) ~ early + late + z", rows)


def unusual_study(design: str, n: int, rng: np.random.Generator) -> Study:
    (x, w, z), truth, stated, analysed = covariates(n, rng), {"x": 0.7}, "x + z", None
    group = np.arange(n) // {"Pairs": 2, "Strata of 10": 10}.get(design, 4)
    risk, response = 0.7 * x + 0.5 * z, "Surv(time, event)"
    if design == "Curve not stated":
        risk, truth, analysed = risk + 0.3 * x * x, {"I(x^2)": 0.3}, "x + I(x^2) + z"
    elif design == "Interaction not stated":
        risk, truth, analysed = risk + 0.4 * x * z, {"x:z": 0.4}, "x * z"
    elif design in ("Pairs", "Strata of 10"):
        shared, stated = rng.normal(size=n)[group], "x + z + strata(group)"
        x, risk = x + shared, risk - shared
    elif design == "Frailty in families of 4":
        risk, stated = risk + np.log(rng.gamma(1, size=n))[group], "x + z + frailty(group)"
    elif design == "Two related, missing together":
        w, stated, analysed = x + 0.25 * rng.normal(size=n), "x + w + z", "I(x + w) + z"
        risk, truth = 0.5 * (x + w + z), {"I(x + w)": 0.5}
    elif design == "Ratio of two columns":
        x, w, stated = np.exp(x / 3), np.exp(w / 4), "I(x/w^2) + z"
        risk, truth = x / w**2 + 0.5 * z - 1, {"I(x/w^2)": 1.0}
    event = rng.exponential(np.exp(-risk))
    if design == "Effect that reverses":
        late = 0.4 + rng.exponential(np.exp(0.5 * x - 0.5 * z))
        event, truth = np.where(event < 0.4, event, late), {"early": 0.7, "late": -0.5}
    whole = followed_up(event, rng, x=x, w=w, z=z, group=group)
    if design == "Competing cause as censoring":
        other = rng.exponential(np.exp(x))
        whole = whole.assign(time=whole.time.clip(upper=other), event=whole.event & (event < other))
    elif design == "Delayed entry":
        whole = whole.assign(entry=rng.random(n)).query("entry < time")
        response = "Surv(entry, time, event)"
    lacking, formula = absent(whole, rng), f"{response} ~ {stated}"
    data = whole.assign(x=whole.x.mask(lacking), w=whole.w.mask(lacking))
    analysis = by_period if "late" in truth else cox(f"{response} ~ {analysed or stated}")
    return Study(whole, data, truth, formula, analysis)


def bias_and_coverage(
    section: str, designs: Iterable[str], simulate: Callable[..., Study], seed: int
) -> None:
    rows = []
    for number, design in enumerate(designs):
        found = []
        for replicate in range(100):
            study = simulate(design, 1000, np.random.default_rng([seed, number, replicate]))
            tables = hazreg.impute(
                study.imputed_with, study.incomplete, m=5, seed=replicate, id=False, n_jobs=1
            )
            fit, truth = hazreg.pool(map(study.analysis, tables)), pd.Series(study.truth)
            lower, upper = fit.conf_int().loc[truth.index].to_numpy().T
            complete = study.analysis(study.whole).params[truth.index]
            covered = 100 * ((lower <= truth) & (truth <= upper))
            found.append([complete, fit.params[truth.index], covered])
        rows += [
            [design, f"`{term}`", f"{truth[term]:.2f}", f"{full:.3f}", f"{own:.3f}", f"{share:.0f}"]
            for term, full, own, share in zip(truth.index, *np.mean(found, axis=0), strict=True)
        ]
    header = ["Design", "Term", "Truth", "Mean with nothing missing", "Pooled mean", "Coverage"]
    publish(PAGE, section, header, rows)


def strong() -> None:
    bias_and_coverage("strong", HARD, hard_study, 4)


def unusual() -> None:
    bias_and_coverage("unusual", UNUSUAL, unusual_study, 5)


def chance(x: np.ndarray, z: np.ndarray) -> np.ndarray:
    return expit(-0.5 + 0.6 * x + 0.5 * z)


def hazard(x: np.ndarray, z: np.ndarray, treated: np.ndarray | int) -> np.ndarray:
    return 0.4 * np.exp(0.9 * x + 0.5 * z - 0.5 * treated)


def treated_cohort(n: int, rng: np.random.Generator) -> pd.DataFrame:
    x, z = rng.normal(size=n), rng.integers(2, size=n)
    a = 1 * (rng.random(n) < chance(x, z))
    event, censored = rng.exponential(1 / hazard(x, z, a)), rng.uniform(0, 4, n)
    return pd.DataFrame(
        {"time": np.minimum(event, censored), "event": event < censored, "a": a, "x": x, "z": z}
    )


def true_effects(estimand: str) -> tuple[float, float]:
    """The limit of the weighted Cox estimate, and the difference in survival, by quadrature."""
    nodes, mass = np.polynomial.hermite_e.hermegauss(60)
    x, z, mass = np.tile(nodes, 2), np.repeat([0, 1], 60), np.tile(mass, 2)
    p = chance(x, z)
    mass = mass * {"ATE": 1, "ATT": p, "ATO": p * (1 - p)}[estimand]
    mass, times = mass / mass.sum(), (np.arange(4000) + 0.5) / 1000
    rates = np.array([hazard(x, z, a) for a in (0, 1)])[:, :, None]
    alive, dying = (mass @ (k * np.exp(-rates * times)) * (1 - times / 4) for k in (1, rates))

    def score(log_ratio: float) -> float:
        share = expit(log_ratio + np.log(alive[1] / alive[0]))
        return float(np.sum(dying[1] - share * dying.sum(axis=0)))

    return np.exp(brentq(score, -2, 2)), np.diff(np.exp(-rates[..., 0] * HORIZON) @ mass)[0]


def propensity(replicates: int = 1000, resampled: int = 150, resamples: int = 79) -> None:
    formula, rows = "Surv(time, event) ~ a", []
    for estimand in ("ATE", "ATT", "ATO"):
        (ratio, difference), covered = true_effects(estimand), [[], [], []]
        for replicate in range(replicates):
            data = treated_cohort(500, np.random.default_rng([2, replicate]))
            weights = hazreg.propensity_weights("a ~ x + z", data, estimand=estimand)
            for own, given in zip(covered, (weights, weights.to_numpy()), strict=False):
                lower, upper = np.exp(hazreg.coxph(formula, data, weights=given).conf_int().iloc[0])
                own.append(lower <= ratio <= upper)
            if replicate < resampled:
                curves = hazreg.survfit(formula, data, weights=weights)
                found = hazreg.standardize(
                    curves,
                    by="a",
                    times=[HORIZON],
                    resamples=resamples,
                    seed=replicate,
                    n_jobs=1,
                    progress=False,
                ).difference
                covered[2].append(found.lower.item() <= difference <= found.upper.item())
        allowing, known, of_difference = (100 * np.mean(own) for own in covered)
        rows.append(
            [
                estimand,
                f"{ratio:.3f}",
                f"**{allowing:.1f}**",
                f"{known:.1f}",
                f"{difference:.3f}",
                f"**{of_difference:.1f}**",
            ]
        )
    header = ["Estimand", "Hazard ratio", "Coverage", "With weights taken as known"]
    publish(PAGE, "propensity", [*header, "Survival difference", "Coverage"], rows)


MICE = """function(time, event, x, b, g, z) {
  d <- data.frame(event, x, b = factor(b, 0:1), g = factor(g, 0:2), z, time)
  clock <- function(call) system.time(call)[["user.self"]]
  imputing <- clock({
    d$hazard <- nelsonaalen(d, time, event)
    imputed <- mice(d[names(d) != "time"], m = 5, maxit = 10, printFlag = FALSE)
  })
  fits <- lapply(complete(imputed, "all"), function(t) coxph(Surv(time, event) ~ x + b + g + z, t))
  c(imputing, min(replicate(5, clock(summary(pool(fits))))))
}"""
GLM = """function(a, x, z) min(replicate(if (length(a) > 1e5) 1 else 5, system.time({
  p <- fitted(glm(a ~ x + z, binomial))
  a / p + (1 - a) / (1 - p)
})[["user.self"]]))"""


SUBGROUPS = """function(time, event, a, x, z) {
  d <- data.frame(time, event, a, x, z, high = x > 0)
  min(replicate(if (length(a) > 1e5) 1 else 5, system.time({
    coxph(Surv(time, event) ~ a + x, d)
    for (g in d[c("z", "high")]) {
      coxph(Surv(time, event) ~ a * g + x, d)
      lapply(split(d, g), function(part) coxph(Surv(time, event) ~ a + x, part))
    }
  })[["user.self"]]))
}"""


@threadpool_limits.wrap(limits=1)
def timings(n: int) -> list[tuple[float, float | None]]:
    """Of `impute`, `pool`, `propensity_weights` and `subgroups`, each with R's if that is run."""
    rng, repeats = np.random.default_rng(3), 3 if n < 10**5 else 1
    data, treated, imputed = incomplete_cohort(n, rng), treated_cohort(n, rng), []
    m = 5 if n < 10**5 else 1
    imputing = cpu_time(
        lambda: imputed.append(hazreg.impute(FORMULA, data, m=m, n_jobs=1, progress=False)), repeats
    )
    fits = [hazreg.coxph(FORMULA, table) for table in imputed[0]] * (5 // m)
    pooling = cpu_time(lambda: hazreg.pool(fits).summary(), 3)
    weighting = cpu_time(lambda: hazreg.propensity_weights("a ~ x + z", treated), 3)
    grouping = cpu_time(
        lambda: hazreg.subgroups(
            hazreg.coxph("Surv(time, event) ~ a + x", treated), "a", ["z", "x > 0"]
        ),
        repeats,
    )
    in_r: list[float | None] = [None, None]
    if n <= 20_000:
        numbers = data.assign(g=data.g.cat.codes.replace(-1, np.nan)).astype(float)
        in_r = list(
            run_r(MICE, ["survival", "mice"], **{k: v.to_numpy() for k, v in numbers.items()})
        )
    in_r += list(run_r(GLM, [], **{k: treated[k].to_numpy(float) for k in "axz"}))
    if n <= 20_000:
        columns = {name: column.to_numpy(float) for name, column in treated.items()}
        in_r += list(run_r(SUBGROUPS, ["survival"], **columns))
    else:
        in_r.append(None)
    return list(zip((imputing, pooling, weighting, grouping), in_r, strict=True))


def speed() -> None:
    sizes = (2000, 20_000, 1_000_000)
    names = (
        "`impute` against `mice`",
        "`pool` against mice's",
        "`propensity_weights` against `glm`",
        "`subgroups` against a loop of `coxph`",
    )
    rows = [
        [
            name,
            *(
                seconds(ours) + (f" (R {seconds(r)}, {r / ours:.1f}x)" if r else "")
                for ours, r in cells
            ),
        ]
        for name, *cells in zip(names, *map(timings, sizes), strict=True)
    ]
    publish(PAGE, "speed", ["Job", *(f"{n:,} rows" for n in sizes)], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", hazreg.HazregWarning)
    for section in chosen(["imputation", "strong", "unusual", "propensity", "speed"]):
        globals()[section]()
