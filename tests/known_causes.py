"""Two competing causes whose incidences are known, with hazards that are not proportional."""

import numpy as np
import pandas as pd

CAUSES = "Surv(time, factor(status, 0:2, c('censored', 'a', 'b'))) ~ x1 + x2 + x3 + x4"


def cumulative_hazards(data, times):
    """Of each cause. The first is curved in x1, and the second's curves cross by x3."""
    x1, x2, x3 = (data[name].to_numpy()[:, None] for name in ("x1", "x2", "x3"))
    first = 0.15 * np.exp(0.8 * np.abs(x1) - 0.6 + 0.5 * x2) * times**1.3
    return first, 0.2 * np.exp(-0.5 * x2) * times ** np.where(x3 > 0, 1.5, 0.8)


def true_incidences(data, time):
    first, second = cumulative_hazards(data, time * np.linspace(0, 1, 401) ** 2)
    leaving = -np.diff(np.exp(-first - second)) / np.diff(first + second)
    return {"a": (leaving * np.diff(first)).sum(1), "b": (leaving * np.diff(second)).sum(1)}


def simulate_causes(size, seed):
    """Follow-up is uniform from 1 to 8. x4 has no effect."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(size, 4)), columns=["x1", "x2", "x3", "x4"])
    data["x3"] = 1 * (data.x3 > 0)
    at_one, at_e = np.hstack(cumulative_hazards(data, 1)), np.hstack(cumulative_hazards(data, np.e))
    latent = (rng.exponential(size=(size, 2)) / at_one) ** (1 / np.log(at_e / at_one))
    times = np.column_stack([rng.uniform(1, 8, size), latent])
    return data.assign(time=times.min(axis=1), status=times.argmin(axis=1))


def errors(found, truth):
    """Of predicted probabilities against the true ones, each with a row per subject.

    These are the root mean squared error, the largest error of a column's mean, and the slope of
    the truth on the prediction, which is below 1 if predictions are too extreme.
    """
    found = np.asarray(found)
    error, centred = found - truth, found - found.mean(axis=0)
    slope = (centred * truth).sum() / (centred**2).sum()
    return np.sqrt((error**2).mean()), np.abs(error.mean(axis=0)).max(), slope


def calibration(fit, new, times=(0.5, 1.5, 4.0)):
    """The `errors` of the incidences of both causes."""
    curves, truths = fit.predict(new), [true_incidences(new, time) for time in times]
    found = np.hstack([curves.incidence(cause, times) for cause in "ab"])
    return errors(found, np.column_stack([each[cause] for cause in "ab" for each in truths]))


def with_visits(data, gap, seed):
    """Events seen only at three visits, each about `gap` after the last. `data` has true times."""
    visits = np.cumsum(np.random.default_rng(seed).uniform(0.2, 1.8, (len(data), 3)) * gap, axis=1)
    limits = np.pad(visits, [(0, 0), (1, 1)], constant_values=np.nan)
    passed = (visits < data.time.to_numpy()[:, None]).sum(axis=1)
    lower, upper = (limits[np.arange(len(data)), passed + step] for step in (0, 1))
    seen = passed < 3
    middle = np.where(seen, (np.nan_to_num(lower) + upper) / 2, lower)
    return data.assign(lower=lower, upper=upper, seen=seen, middle=middle)
