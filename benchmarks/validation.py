"""Bias and coverage of the validation functions, in simulations with known truth.

python benchmarks/validation.py [SECTION ...] [--publish]

The sections are calibration, late_entry, folds, optimism and case_cohort.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from harness import publish
from joblib import Parallel, delayed
from scipy import special

import hazreg

SETS = 100
ALONE = {"n_jobs": 1, "progress": False}
EFFECTS = {"none": 0.0, "weak": 0.2, "strong": 0.8}
RATIOS = ["observed/expected", "slope", "horizon_slope"]
FORMULA = "Surv(time, event) ~ x0 + x1 + x2 + x3 + x4 + x5"


def censored(rng, true, columns):
    lost = rng.uniform(0.2, 4, len(true))
    return pd.DataFrame({**columns, "time": np.minimum(true, lost), "event": true <= lost})


def over_data_sets(function, *arguments, sets=SETS):
    return np.array(Parallel(-1)(delayed(function)(seed, *arguments) for seed in range(sets)))


def share(covered):
    return f"{100 * np.mean(covered):.0f}%"


def covers(table, truth):
    return (table["lower"].to_numpy() <= truth) & (truth <= table["upper"].to_numpy())


def calibration_once(seed, shift, slope, bend):
    """The truth distorts the model's own cumulative hazard by time 1."""
    warnings.simplefilter("ignore", hazreg.HazregWarning)
    rng = np.random.default_rng(0)
    z = rng.normal(size=2000)
    training = censored(rng, rng.exponential(np.exp(0.7 - 0.8 * z)), {"z": z})
    fit = hazreg.coxph("Surv(time, event) ~ z", training)

    def rates(z):
        x = np.log(fit.predict({"z": z}).cumhaz([1.0]).to_numpy()[:, 0])
        return np.exp(x), np.exp(shift + x + (slope - 1) * (x + 0.7) + bend * (x + 0.7) ** 2)

    predicted, real = (
        -np.expm1(-rate) for rate in rates(special.ndtri((np.arange(4000) + 0.5) / 4000))
    )
    gaps = np.abs(real - predicted)
    truth = np.array([real.mean() / predicted.mean(), slope, gaps.mean(), np.quantile(gaps, 0.9)])
    rng = np.random.default_rng([1, seed])
    z = rng.normal(size=600)
    data = censored(rng, rng.exponential(1 / rates(z)[1]), {"z": z})
    found = hazreg.calibrate(fit, data, 1.0, resamples=39, seed=seed, **ALONE)
    table = found.table.loc[["observed/expected", "slope", "ici", "e90"]]
    x = np.log(-np.log1p(-found.curve["predicted"].to_numpy()))
    curve = -np.expm1(-np.exp(shift + x + (slope - 1) * (x + 0.7) + bend * (x + 0.7) ** 2))
    return [
        truth[2],
        table["estimate"]["ici"],
        *covers(table, truth),
        covers(found.curve, curve).mean(),
    ]


def calibration():
    rows = []
    cases = {"none": (0, 1, 0), "risks too low": (0.3, 1, 0), "too extreme": (0, 0.6, 0)}
    for name, case in (cases | {"curved": (0, 1, -0.25)}).items():
        found = over_data_sets(calibration_once, *case)
        shares = [share(column) for column in found.T[2:]]
        shares[1] = "no true slope" if case[2] else shares[1]
        rows.append([name, *(f"{v:.3f}" for v in found[:, :2].mean(axis=0)), *shares])
    header = ["Miscalibration", "True ICI", "Mean estimate", "O/E", "Slope", "ICI", "E90", "Curve"]
    publish("validation", "calibration", header, rows)


def late_entry_once(seed):
    """The model is the true one, and subjects at higher risk enter later."""
    warnings.simplefilter("ignore", hazreg.HazregWarning)

    def sample(rng, size, spread):
        z = rng.normal(size=size)
        entry = spread * np.maximum(rng.normal(0.2 + 0.15 * z, 0.2), 0)
        data = censored(rng, rng.exponential(np.exp(0.7 - 0.8 * z)), {"z": z, "entry": entry})
        return data[data["entry"] < data["time"]]

    fit = hazreg.coxph("Surv(entry, time, event) ~ z", sample(np.random.default_rng(0), 100_000, 0))
    data = sample(np.random.default_rng([5, seed]), 800, 1)
    table = hazreg.calibrate(fit, data, 1.0, id=False, resamples=39, seed=seed, **ALONE).table
    return [table["estimate"][RATIOS], covers(table.loc[RATIOS], 1)]


def late_entry():
    means, covered = over_data_sets(late_entry_once, sets=4 * SETS).transpose(1, 2, 0)
    columns = zip(RATIOS, means, covered, strict=True)
    rows = [[name, f"{values.mean():.3f}", share(hit)] for name, values, hit in columns]
    publish("validation", "late_entry", ["Measure", "Mean estimate", "Coverage"], rows)


def cohort(rng, size, effect, width=6):
    x = rng.normal(size=(size, width))
    true = rng.exponential(np.exp(0.5 - effect * (x[:, 0] + 0.5 * x[:, 1])))
    return censored(rng, true, {f"x{j}": x[:, j] for j in range(width)})


def true_scores(fit, population):
    outcome = population["time"], population["event"]
    concordance = hazreg.metrics.concordance(*outcome, fit.risk(population))
    brier = hazreg.metrics.brier_score(*outcome, fit.predict(population), 1.0)
    return np.array([concordance.estimate, brier.estimate])


def folds_once(seed, effect):
    rng = np.random.default_rng([2, seed])
    data, population = cohort(rng, 250, effect), cohort(rng, 10_000, effect)
    fits = [hazreg.coxph(f, data) for f in (FORMULA, "Surv(time, event) ~ x0 + x1")]
    found = hazreg.compare(fits, times=1.0, seed=seed, **ALONE)
    large, small = (true_scores(fit, population) for fit in fits)
    scores = found.scores[found.scores["model"] == "coxph 1"].loc[["concordance", "brier"]]
    gaps = found.differences.loc[["concordance", "brier"]]
    bias = scores["estimate"].iloc[0] - large[0]
    return [bias, *covers(scores, large), *covers(gaps, small - large)]


def folds():
    rows = []
    for name, effect in EFFECTS.items():
        bias, *covered = over_data_sets(folds_once, effect).T
        rows.append([name, f"{bias.mean():+.3f}", *map(share, covered)])
    header = ["Effects", "Bias of C", "C", "Brier", "Difference in C", "Difference in Brier"]
    publish("validation", "folds", header, rows)


OPTIMISM = [
    ("coxph", 150, 20, "none"),
    ("coxph", 150, 20, "strong"),
    ("coxph", 250, 6, "weak"),
    ("hare", 250, 6, "weak"),
    ("hare", 250, 6, "strong"),
]


def optimism_once(seed, model, size, width, effects):
    warnings.simplefilter("ignore", hazreg.HazregWarning)
    rng, effect = np.random.default_rng([3, seed]), EFFECTS[effects]
    fit = getattr(hazreg, model)("Surv(time, event) ~ .", cohort(rng, size, effect, width))
    truth = true_scores(fit, cohort(rng, 10_000, effect, width))
    table = hazreg.correct_optimism(fit, resamples=20, times=1.0, seed=seed, **ALONE)
    table = table.loc[["concordance", "brier"]]
    return [*(table[["apparent", "estimate"]].iloc[0] - truth[0]), *covers(table, truth)]


def optimism():
    rows = []
    for case in OPTIMISM:
        before, after, *covered = over_data_sets(optimism_once, *case, sets=2 * SETS).T
        biases = (f"{bias.mean():+.3f}" for bias in (before, after))
        rows.append([*map(str, case), *biases, *map(share, covered)])
    header = ["Model", "Subjects", "Covariates", "Effects", "Bias of apparent C"]
    publish("validation", "optimism", [*header, "Bias of corrected C", "C", "Brier"], rows)


def rare_events(rng, size):
    x, a = rng.normal(size=size), rng.random(size) < 0.5
    true, lost = rng.exponential(200 * np.exp(0.5 * (a - x))), rng.uniform(8, 12, size)
    return pd.DataFrame({"x": x, "a": a, "time": np.minimum(true, lost), "event": true <= lost})


def case_cohort():
    rng, metrics = np.random.default_rng(4), ["concordance", "uno_concordance", "auc", "brier"]
    fit = hazreg.coxph("Surv(time, event) ~ x + a", rare_events(rng, 8000))
    truth = hazreg.evaluate(fit, rare_events(rng, 1_000_000), times=9)["estimate"][metrics]
    errors, covered = [], []
    for _ in range(10 * SETS):
        whole = rare_events(rng, 8000)
        kept = whole[whole["event"] | (rng.random(8000) < 0.047)]
        weights = np.where(kept["event"], 1, 1 / 0.047)
        table = hazreg.evaluate(fit, kept, times=9, weights=weights).loc[metrics]
        errors.append(table["estimate"] - truth)
        covered.append(covers(table, truth.to_numpy()))
    columns = zip(metrics, truth, np.mean(errors, axis=0), np.transpose(covered), strict=True)
    rows = [[name, f"{true:.4f}", f"{bias:+.4f}", share(hit)] for name, true, bias, hit in columns]
    publish("validation", "case_cohort", ["Score", "Truth", "Bias", "Coverage"], rows)


if __name__ == "__main__":
    sections = {
        each.__name__: each for each in (calibration, late_entry, folds, optimism, case_cohort)
    }
    for section in [name for name in sys.argv[1:] if name in sections] or sections:
        sections[section]()
