"""Forests of (start, stop] rows: delayed entry, changing covariates and recurrent events."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hazreg
from hazreg import HazregError, rsf

LEFT = "Surv(start, stop, event) ~ "


def gompertz(age):
    return np.exp(-9.5 + 0.085 * age) / 0.085


def cohort(seed, n=3000):
    """Entry at ages 40 to 80, and 5 to 10 years of follow-up. Only x matters."""
    rng = np.random.default_rng(seed)
    start, (x, z) = rng.uniform(40, 80, n), rng.normal(size=(2, n))
    cumhaz = gompertz(start) + rng.exponential(size=n) / np.exp(0.5 * x)
    death, end = (np.log(0.085 * cumhaz) + 9.5) / 0.085, start + rng.uniform(5, 10, n)
    data = pd.DataFrame({"start": start, "stop": np.minimum(death, end), "event": death < end})
    return data.assign(x=x, z=z, pressure=0.6 * start + rng.normal(0, 10, n))


def visits(seed, n=800):
    """A row each half year, with a dose that grows and has no effect on the hazard 0.3 e^(x/2)."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    death = rng.exponential(1 / (0.3 * np.exp(0.5 * x)))
    who, visit = np.nonzero(np.arange(8) / 2 < death[:, None])
    data = pd.DataFrame({"who": who, "x": x[who], "start": visit / 2})
    data["stop"] = np.minimum(death[who], data["start"] + 0.5)
    dose = data["start"] + rng.normal(0, 0.1, len(data))
    return data.assign(event=data["stop"] == death[who], dose=dose)


def recurrences(seed, n=300):
    """Subjects differ in their rates, but not by their covariates."""
    rng, rows = np.random.default_rng(seed), []
    for who in range(n):
        rate, (x, z), start = rng.gamma(1), rng.normal(size=2), 0.0
        while start < 4:
            stop = start + rng.exponential(1 / rate)
            rows.append((who, start, min(stop, 4), stop < 4, x, z))
            start = stop
    return pd.DataFrame(rows, columns=["who", "start", "stop", "event", "x", "z"])


@pytest.mark.parametrize("right", ["x + z", "x + z + pressure"])
def test_survival_on_the_scale_of_age_is_unbiased(right):
    def error(seed):
        data = cohort(seed)
        curves = rsf(LEFT + right, data, id=False, ntree=60, seed=seed).predict().given(70)
        truth = np.exp((gompertz(70) - gompertz(85)) * np.exp(0.5 * data["x"]))
        return (curves.survival(85)[85] - truth).mean()

    assert abs(np.mean([error(seed) for seed in range(12)])) < 0.03


def test_a_changing_covariate_without_effect_leaves_survival_as_it_is():
    def errors(seed):
        data = visits(seed)
        fit = rsf(LEFT + "x + dose", data, id="who", ntree=60, seed=seed)
        first = data.drop_duplicates("who")
        found = np.array([fit.predict(first.assign(dose=d)).survival(4)[4].mean() for d in (0, 2)])
        return found - np.exp(-1.2 * np.exp(0.5 * first["x"])).mean()

    assert_allclose(np.mean([errors(seed) for seed in range(12)], axis=0), 0, atol=0.03)


def test_splitting_the_follow_up_of_late_entrants_changes_no_tree():
    whole = cohort(0, 600).rename_axis("who").reset_index()
    middle = (whole["start"] + whole["stop"]) / 2
    halves = pd.concat([whole.assign(stop=middle, event=False), whole.assign(start=middle)])
    rules = {"id": "who", "ntree": 20, "seed": 0}
    a, b = (rsf(LEFT + "x + z", data, **rules).predict(whole) for data in (whole, halves))
    assert_allclose(a.survival([60, 70, 85]), b.survival([60, 70, 85]), atol=1e-12)


def test_entry_before_the_first_event_changes_nothing():
    data = cohort(0, 600).eval("stop = stop - start + 1").assign(start=np.linspace(0, 1, 600))
    rules = {"ntree": 1, "bootstrap": "none", "mtry": 2, "nsplit": 0, "id": False}
    a, b = (rsf(left + "x + z", data, **rules) for left in (LEFT, "Surv(stop, event) ~ "))
    assert_array_equal(a.predict().survival([3, 9]), b.predict().survival([3, 9]))


def test_inherited_hazards_are_in_mortality_and_are_saved(tmp_path):
    data = cohort(0, 600)
    fit = rsf(LEFT + "x + pressure", data, id=False, ntree=40, seed=0)
    for rows in (None, data):
        assert_allclose(fit.predict(rows).cumhaz(fit.trees.times).sum(axis=1), fit.risk(rows))
    fit.save(tmp_path / "forest.hazreg")
    loaded = hazreg.load(tmp_path / "forest.hazreg")
    assert_array_equal(loaded.predict(data).survival(80), fit.predict(data).survival(80))


def test_recurrent_events_need_an_id_and_are_then_out_of_bag():
    data = recurrences(0)
    with pytest.raises(HazregError, match="no subject identifier was given"):
        rsf(LEFT + "x + z", data, ntree=30, seed=0)
    fit = rsf(LEFT + "x + z", data, id="who", ntree=30, seed=0)
    assert abs(fit.oob_concordance - 0.5) < 3 * fit.oob_concordance_se


def test_different_subjects_who_meet_in_whole_years_are_all_counted():
    data = cohort(0, 1000).assign(start=lambda d: np.floor(d.start), stop=lambda d: np.ceil(d.stop))
    fit = rsf(LEFT + "I(x > 0)", data, id=data.index, ntree=50, seed=0)
    assert fit.unit_counts.n_subjects == 1000
    assert_array_equal(fit.risk(), fit.refit(data, id=False).risk())
