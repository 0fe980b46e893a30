"""Formulas, and data with a known hazard, for the tests and benchmarks of HARE."""

import numpy as np
import pandas as pd

VETERAN = "Surv(time, status) ~ trt + celltype + karno + diagtime + age + prior"
GBSG = "Surv(time, event) ~ age + meno + size + grade + nodes + pgr + er + hormon"


def plus(value):
    return np.maximum(value, 0)


def table_1_log_hazard(t, er, log_nodes, size, age, menopause):
    """The breast cancer model in Table 1 of Kooperberg, Stone and Truong's "Hazard regression"."""
    covariates = 1.060 * er + 0.688 * log_nodes + 0.159 * size - 0.065 * log_nodes * size
    covariates = covariates - 0.041 * age + 0.041 * plus(age - 43) + 0.404 * menopause
    early = -5.743 * plus(0.441 - t) + (0.105 * size - 0.966) * plus(1.889 - t)
    return -3.405 + covariates + early + (0.365 - 0.259 * er) * plus(7.948 - t)


def draw_times(log_hazard, covariates, end, rng, steps=600):
    """Event times from a hazard that is summed on a fine grid; infinite past `end`."""
    n, width = len(covariates), end / steps
    left, times = rng.exponential(size=n), np.full(n, np.inf)
    columns = {name: column.to_numpy() for name, column in covariates.items()}
    for step in range(steps):
        rate = np.exp(log_hazard((step + 0.5) * width, **columns))
        now = (left > 0) & (left <= rate * width)
        times[now] = step * width + left[now] / rate[now]
        left -= rate * width
    return times


def censored(covariates, times, limits):
    return covariates.assign(time=np.minimum(times, limits), event=times <= limits)


def table_1_data(n, seed):
    rng = np.random.default_rng(seed)
    age = rng.normal(52, 11, n).clip(22, 85).round()
    covariates = pd.DataFrame(
        {
            "er": rng.binomial(1, 0.6, n),
            "log_nodes": np.log(rng.geometric(0.2, n)),
            "size": rng.gamma(4, 0.8, n).round(1),
            "age": age,
            "menopause": (age + rng.normal(0, 4, n) > 50) * 1,
        }
    )
    times = draw_times(table_1_log_hazard, covariates, 12, rng)
    return censored(covariates, times, rng.uniform(5, 12, n))


def mixed_data(n, seed, columns=5):
    """Weibull times with a bend, an interaction and a non-proportional binary effect."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, columns))
    x[:, 1] = x[:, 1] > 0
    linear = 0.5 * x[:, 0] + 0.3 * x[:, 1] + 0.6 * plus(x[:, 2])
    linear += 0.3 * x[:, 3] - 0.3 * x[:, 4] - 0.4 * x[:, 3] * x[:, 4]
    times = (rng.exponential(size=n) / np.exp(linear)) ** (1 / (1.3 + 0.4 * x[:, 1]))
    covariates = pd.DataFrame(x, columns=[f"x{j}" for j in range(columns)])
    return censored(covariates, times, rng.uniform(0, 3, n))


def simulated(n, rng, rate=0.1, frailty=1.0):
    """Exponential times up to 10, with log hazard ratios 0.5 for x, -0.5 for a and 0 for z."""
    data = pd.DataFrame(
        {"x": rng.normal(size=n), "a": rng.integers(0, 2, n), "z": rng.normal(size=n)}
    )
    hazard = rate * frailty * np.exp(0.5 * data.x - 0.5 * data.a)
    return censored(data, rng.exponential(1 / hazard), 10)
