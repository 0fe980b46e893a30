"""Turnbull's estimate: against closed forms, its optimality condition and R."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import isotonic_regression

import hazreg
from hazreg import HazregError, survfit
from hazreg.models.kaplan_meier import turnbull

FORMULA = "Surv(low, high, type='interval2') ~ "


def visits(seed, n=80, exact=0.2, digits=1):
    rng = np.random.default_rng(seed)
    time = rng.weibull(1.5, n) * 3 + 0.1
    seen = np.cumsum(rng.uniform(0.3, 2, (n, 4)), axis=1).round(digits)
    low = np.where(seen < time[:, None], seen, -np.inf).max(axis=1)
    high = np.where(seen >= time[:, None], seen, np.inf).min(axis=1)
    known = rng.random(n) < exact
    low[known] = high[known] = time[known].round(digits)
    extra = {"arm": rng.integers(2, size=n), "count": rng.integers(1, 4, n)}
    return pd.DataFrame({"low": low, "high": high, **extra})


def test_right_censored_times_give_kaplan_meier():
    lung = hazreg.datasets.load("lung")
    data = lung.assign(low=lung["time"], high=lung["time"].where(lung["status"] == 2))
    expected = survfit("Surv(time, status) ~ sex", lung).table([100, 300, 700])["survival"]
    found = survfit(FORMULA + "sex", data).table([100, 300, 700])["survival"]
    assert_allclose(found, expected, atol=1e-6)


def test_current_status_data_give_the_isotonic_regression():
    rng = np.random.default_rng(0)
    visit = np.sort(rng.uniform(0, 3, 300))
    had = rng.exponential(size=300) < visit
    data = pd.DataFrame({"low": np.where(had, np.nan, visit), "high": np.where(had, visit, np.nan)})
    found = survfit(FORMULA + "1", data).predict(data[:1]).survival(visit).iloc[0]
    assert_allclose(1 - found, isotonic_regression(had).x, atol=1e-6)


@pytest.mark.parametrize("exact", [0, 0.3, 1])
@pytest.mark.parametrize("digits", [0, 6])
def test_no_time_could_raise_the_likelihood(exact, digits):
    data = visits(1, 300, exact, digits).query("high > 0")
    fit = survfit(FORMULA + "1", data)
    low, high, table = data[["low"]].to_numpy(), data[["high"]].to_numpy(), fit.table()

    def covers(times):
        return ((low < times) | (low == high) & (low == times)) & (times <= high)

    chance = covers(table["right"].to_numpy()) @ table["probability"].to_numpy()
    assert_allclose(np.log(chance).sum(), fit.llf)
    assert (covers(np.unique(high)).T @ (1 / chance)).max() <= len(data) * (1 + 1.01e-7)


def test_frequency_weights_are_repeated_rows_also_after_saving(tmp_path):
    data = visits(2)
    survfit(FORMULA + "arm", data, weights="count", weight_type="frequency").save(tmp_path / "m")
    loaded = hazreg.load(tmp_path / "m")
    repeated = survfit(FORMULA + "arm", data.loc[data.index.repeat(data["count"])])
    assert_allclose(loaded.table([1, 2, 4]), repeated.table([1, 2, 4]), atol=1e-6)
    assert_allclose(loaded.llf, repeated.llf)
    assert len(loaded.plot().lines) == 2


def test_failure_to_converge_is_an_error(monkeypatch):
    monkeypatch.setattr(turnbull, "MAX_ITERATIONS", 2)
    with pytest.raises(HazregError, match="did not converge"):
        survfit(FORMULA + "1", visits(3))


def test_bands_come_from_resampling():
    fit = survfit(FORMULA + "arm", visits(4))
    band = hazreg.confidence_bands(fit, {"arm": [1]}, [2.5], resamples=50, seed=1, n_jobs=1).iloc[0]
    assert 0 < band["lower"] < band["estimate"] < band["upper"] < 1


@pytest.mark.live_r
@pytest.mark.parametrize("exact", [0, 0.3])
def test_the_likelihood_reaches_rs(exact):
    fit = survfit(FORMULA + "arm", visits(5, exact=exact), weights="count / 2")
    (line,) = (c for c in hazreg.crosscheck(fit).comparisons if c.section == "Fit")
    assert line.ok
    assert line.difference < 0.1
