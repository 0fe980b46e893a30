"""Data with a known hazard, for the tests and benchmarks of smooth HARE."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from hare_cases import censored, draw_times, plus, table_1_data, table_1_log_hazard

FORMULA = "Surv(time, event) ~ ."


def ten_columns(n, rng):
    """Normal, but for a binary x1, a uniform x8 and a log-normal x9."""
    x = rng.normal(size=(n, 10))
    x[:, 1], x[:, 8], x[:, 9] = x[:, 1] > 0, rng.uniform(-2, 2, n), np.exp(0.7 * x[:, 9])
    return pd.DataFrame(x, columns=[f"x{j}" for j in range(10)])


@dataclass(frozen=True)
class Truth:
    """`log_hazard` takes a time and the covariates by name. Follow-up lasts up to `end`."""

    log_hazard: Callable
    covariates: Callable = ten_columns
    end: float = 3.0

    def draw(self, n, seed):
        rng = np.random.default_rng([n, seed])
        covariates = self.covariates(n, rng)
        times = draw_times(self.log_hazard, covariates, self.end, rng, steps=240)
        return censored(covariates, times, rng.uniform(self.end / 3, self.end, n))

    def visits(self, n, seed):
        """Events are found at four irregular visits. `time` is the middle of (`left`, `right`]."""
        rng = np.random.default_rng([n, seed])
        covariates = self.covariates(n, rng)
        times = draw_times(self.log_hazard, covariates, self.end, rng, steps=240)
        visits = np.cumsum(rng.uniform(0.05, 0.25, (4, n)), axis=0) * self.end
        left = np.where(visits < times, visits, 0.0).max(axis=0)
        right = np.where(visits < times, np.inf, visits).min(axis=0)
        event = np.isfinite(right)
        middle, right = np.where(event, (left + right) / 2, left), np.where(event, right, np.nan)
        return covariates.assign(left=left, right=right, time=middle, event=event)

    def survival(self, covariates, times):
        """On the grid that `draw` uses, so exactly."""
        edges = np.linspace(0, self.end, 241)
        columns = {name: column.to_numpy() for name, column in covariates.items()}
        zero = np.zeros(len(covariates))
        rates = np.exp([self.log_hazard(t, **columns) + zero for t in edges[1:] - edges[1] / 2])
        return np.exp(-rates.T @ np.clip(np.asarray(times) - edges[:-1, None], 0, edges[1]))

    def effect_error(self, fit, rows=1000):
        """The root mean squared error of log hazard ratios, at a quarter of the follow-up."""
        covariates, time = self.covariates(rows, np.random.default_rng(0)), self.end / 4
        hazard = fit.complete_curves(fit.design.rows(covariates)).hazard([time]).to_numpy()[:, 0]
        return float(np.std(np.log(hazard) - self.log_hazard(time, **covariates)))

    def error(self, fit, rows=1000):
        """The root mean squared error of predicted survival, for new subjects at eight times."""
        covariates = self.covariates(rows, np.random.default_rng(0))
        times = np.linspace(0.1, 0.8, 8) * self.end
        predicted = fit.complete_curves(fit.design.rows(covariates)).survival(times).to_numpy()
        return float(np.sqrt(np.mean((predicted - self.survival(covariates, times)) ** 2)))


def _linear(t, x0, x1, x2, x3, x4, x8, x9, **_):
    effects = 0.5 * x0 - 0.5 * x1 + 0.3 * x2 - 0.2 * x3 + 0.1 * x4 + 0.3 * x8 + 0.25 * x9
    return -1 + 0.3 * np.log(t) + effects


def _smooth(t, x0, x1, x2, x3, x4, x5, x9, **_):
    curves = 0.6 * np.sin(1.5 * x0) + 0.2 * x2**2 + 0.5 * np.log(x9)
    return -1 + 0.3 * np.log(t) + curves - x1 * np.exp(-t) + 0.3 * x3 + 0.3 * x4 * x5


def _mixed(t, x0, x1, x2, x3, x4, x5, **_):
    """A hinge, a kink, crossing hazards, and a product whose second variable does nothing alone."""
    bends = 0.8 * plus(x0 - 0.3) + 0.5 * np.abs(x2)
    return -1.5 + bends + 0.6 * x1 * (t - 1) + 0.4 * x3 + 0.4 * x3 * x4 - 0.2 * x5


def _hinges(t, x0, x1, x2, x3, x8, **_):
    """Exactly a stepwise model: hinges, and products whose parents are all present."""
    bends = 0.2 * x0 + 0.8 * plus(x0 - 0.5) - 0.6 * x2 + 0.9 * plus(x2 + 0.4) + 0.3 * x8
    early = (0.5 - 0.9 * x1) * plus(1 - t)
    return -1.7 + bends + early + 0.3 * x1 + 0.3 * x3 - 0.3 * x3 * x8


def _paper_covariates(n, rng):
    return table_1_data(n, rng).drop(columns=["time", "event"])


TRUTHS = {
    "linear": Truth(_linear),
    "smooth": Truth(_smooth),
    "mixed": Truth(_mixed),
    "hinges": Truth(_hinges),
    "paper": Truth(table_1_log_hazard, _paper_covariates, 12.0),
}


TREATMENT_EFFECTS = {
    "null": lambda t: 0.0 * t,
    "proportional": lambda t: -0.5 + 0.0 * t,
    "fading": lambda t: -np.exp(-t),
    "crossing": lambda t: 0.6 * (t - 1),
}


def _trial_covariates(n, rng):
    x = rng.normal(size=(3, n))
    return pd.DataFrame({"rx": rng.integers(2, size=n), "x": x[0], "z": x[1], "noise": x[2]})


def trial(effect):
    """A randomised `rx`, whose log hazard ratio is one of the `TREATMENT_EFFECTS`."""

    def log_hazard(t, rx, x, z, **_):
        return -0.7 + 0.2 * np.log(t) + 0.5 * x - 0.3 * z + rx * TREATMENT_EFFECTS[effect](t)

    return Truth(log_hazard, _trial_covariates)
