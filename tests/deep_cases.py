"""Simulated subjects for the deep models' tests. Three columns, so that fits share compilations."""

import numpy as np
import pandas as pd

FORMULA = "Surv(time, event) ~ a + b + c"
SPLIT_FORMULA = "Surv(start, time, event) ~ a + b + c"


def true_log_risk(data):
    return 1.2 * np.abs(data.a) - 0.7 * data.b - 1


def true_survival(data, times):
    return np.exp(-np.outer(np.exp(true_log_risk(data)), (np.asarray(times) / 10) ** 1.5))


def simulate(rows, seed=0, censored=True):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({name: rng.normal(size=rows) for name in "abc"})
    time = 10 * (rng.exponential(size=rows) / np.exp(true_log_risk(data))) ** (1 / 1.5)
    end = rng.uniform(5, 30, rows) if censored else np.inf
    return data.assign(time=np.minimum(time, end), event=(time <= end).astype(int))


def mixed_log_risk(data):
    """Two Cox experts, between which `a` is the gate."""
    gate = 1 / (1 + np.exp(-3 * data.a))
    return np.log(gate * np.exp(data.b) + (1 - gate) * np.exp(data.c - data.b))


def simulate_mixture(rows, seed=0):
    data = simulate(rows, seed)
    time = np.random.default_rng([seed, 1]).exponential(np.exp(-mixed_log_risk(data)))
    return data.assign(time=time.clip(max=2), event=time < 2)


def split(data):
    """Each subject's follow-up in two rows, with the subject in `who`."""
    whole = data.assign(start=0.0, who=np.arange(len(data)))
    first = whole.assign(time=whole.time / 2, event=0)
    return pd.concat([whole.assign(start=first.time), first], ignore_index=True)


def case_cohort(seed):
    """A cohort of 8,000 with a rare event, and its cases with 4.7% of the rest, weighted by `w`."""
    rng = np.random.default_rng(seed)
    a, c = rng.normal(size=(2, 8000))
    cohort = pd.DataFrame({"a": a, "b": rng.integers(0, 2, 8000), "c": c})
    cohort["rate"] = 0.005 * np.exp(0.5 * cohort.a - 0.5 * cohort.b)
    time = rng.exponential(1 / cohort.rate)
    cohort = cohort.assign(time=time.clip(max=10), event=time < 10)
    sample = cohort[cohort.event | (rng.random(8000) < 0.047)]
    return cohort, sample.assign(w=np.where(sample.event, 1, 1 / 0.047))
