"""Coverage and speed of multiple imputation, pooling, propensity weights and subgroups.

    python benchmarks/study_weights.py [imputation] [strong] [propensity] [speed] [--publish]

Each section takes one or two minutes.
"""

import warnings

import numpy as np
import pandas as pd
from harness import chosen, cpu_time, publish, seconds
from scipy.optimize import brentq
from scipy.special import expit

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


def hard_cohort(design: str, n: int, rng: np.random.Generator) -> tuple[pd.DataFrame, ...]:
    """The whole data, and those in which x and w are each missing for about four in ten."""
    z = rng.normal(size=n)
    x = 0.4 * z + rng.normal(size=n)
    w = 0.3 * x + rng.normal(size=n)
    if design == "Log-normal":
        x, w = np.exp(x / 2) - 1, np.exp(w / 2) - 1
    elif design == "Binary":
        x, w = 1.0 * (x > 0), 1.0 * (w > 0)
    columns = {"x": x, "w": w, "z": z, "x:w": x * w, "I(x^2)": x * x}
    risk = sum(effect * columns[term] for term, effect in HARD[design].items())
    event, censored = rng.exponential(np.exp(-risk)), rng.uniform(0, 3, n)
    whole = pd.DataFrame({"time": np.minimum(event, censored), "event": event < censored})
    whole = whole.assign(x=x, w=w, z=z)
    absent = rng.random((2, n)) < expit(0.8 * (event < censored) + 0.5 * z - 0.9)
    return whole, whole.assign(x=whole.x.mask(absent[0]), w=whole.w.mask(absent[1]))


def strong(replicates: int = 100) -> None:
    rows = []
    for number, (design, effects) in enumerate(HARD.items()):
        formula, truth = f"Surv(time, event) ~ {' + '.join(effects)}", pd.Series(effects)
        complete, pooled, covered = [], [], []
        for replicate in range(replicates):
            whole, data = hard_cohort(design, 1000, np.random.default_rng([4, number, replicate]))
            fit = hazreg.impute(formula, data, m=5, seed=replicate, n_jobs=1).fit(hazreg.coxph)
            lower, upper = fit.conf_int().loc[truth.index].to_numpy().T
            complete.append(hazreg.coxph(formula, whole).params[truth.index])
            pooled.append(fit.params[truth.index])
            covered.append(100 * ((lower <= truth) & (truth <= upper)))
        means = (np.mean(each, axis=0) for each in (complete, pooled, covered))
        rows += [
            [design, f"`{term}`", f"{truth[term]:.2f}", f"{full:.3f}", f"{own:.3f}", f"{share:.0f}"]
            for term, full, own, share in zip(effects, *means, strict=True)
        ]
    header = ["Design", "Term", "Truth", "Mean with nothing missing", "Pooled mean", "Coverage"]
    publish(PAGE, "strong", header, rows)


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
    for section in chosen(["imputation", "strong", "propensity", "speed"]):
        globals()[section]()
