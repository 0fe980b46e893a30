"""Simulated subjects for the deep models' tests. Three columns, so that fits share compilations."""

import numpy as np
import pandas as pd

FORMULA = "Surv(time, event) ~ a + b + c"


def true_log_risk(data):
    return 1.2 * np.abs(data.a) - 0.7 * data.b - 1


def true_survival(data, times):
    return np.exp(-np.outer(np.exp(true_log_risk(data)), (np.asarray(times) / 10) ** 1.5))


def simulate(rows, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({name: rng.normal(size=rows) for name in "abc"})
    time = 10 * (rng.exponential(size=rows) / np.exp(true_log_risk(data))) ** (1 / 1.5)
    end = rng.uniform(5, 30, rows)
    return data.assign(time=np.minimum(time, end), event=(time <= end).astype(int))
