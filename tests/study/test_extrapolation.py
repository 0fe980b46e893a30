"""`compare_distributions`: its extrapolations beside R's, and beside a known truth."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import hazreg


def test_averages_over_subjects_equal_flexsurvs():
    lung = hazreg.datasets.load("lung").dropna(subset="ph.ecog")
    found = hazreg.compare_distributions(
        "Surv(time, status) ~ sex + ph.ecog", lung, dists=["weibull", "llogis"], k=(), horizon=2000
    )
    # AIC, BIC, and the means of summary(fit, newdata = lung, t = 2000) of both types.
    in_r = [[2274.122, 2287.821, 0.003224285, 404.5683], [2284.169, 2297.868, 0.03693989, 471.9352]]
    assert_allclose(found.table[["aic", "bic", "survival", "rmst"]], in_r, rtol=1e-4)


def test_with_delayed_entry_the_horizon_counts_from_the_first_entry():
    rng = np.random.default_rng(0)
    entry = np.append(3, rng.uniform(3, 6, 499))
    data = pd.DataFrame({"entry": entry, "time": entry + rng.exponential(10, 500), "event": 1})
    found = hazreg.compare_distributions(
        "Surv(entry, time, event) ~ 1", data, dists="exp", k=(), horizon=23, id=False
    )
    mean = (data.time - data.entry).mean()
    survival = np.exp(-20 / mean)
    assert_allclose(found.table[["survival", "rmst"]], [[survival, mean * (1 - survival)]], 1e-6)
    assert "before time 3," in " ".join(found.notes)
