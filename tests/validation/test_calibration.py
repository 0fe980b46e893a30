import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from simulated_follow_up import follow_up, split_in_two

import hazreg
from hazreg import HazregError, calibrate, coxph, hare

GBSG = hazreg.datasets.load("gbsg")
TRAINING, NEW = GBSG[::2], GBSG[1::2]
FORMULA = "Surv(time, event) ~ age + grade + log(nodes) + log1p(pgr) + hormon"


@pytest.fixture(scope="module")
def fit():
    return coxph(FORMULA, TRAINING)


def estimates(*arguments, **keywords):
    return calibrate(*arguments, resamples=0, **keywords).table["estimate"]


def simulate(size, seed, slope=1.0, shift=0.0, shape=0.0):
    """The cumulative hazard by time 1 is exp(shift + slope * z), whatever the `shape`."""
    rng = np.random.default_rng(seed)
    z = rng.uniform(-1.5, 1.5, size)
    true = (rng.exponential(size=size) / np.exp(shift + slope * z)) ** np.exp(shape * z)
    lost = rng.uniform(0.3, 4, size)
    return pd.DataFrame({"z": z, "time": np.minimum(true, lost), "event": true <= lost})


def test_measures_and_groups_equal_r(fit, r_answers):
    r = r_answers("validation")
    found = calibrate(fit, NEW, 1500, resamples=0)
    expected = pd.Series(r["calibration"])
    assert_allclose(found.table["estimate"][expected.index], expected, rtol=1e-4)
    ratio = expected["observed"] / expected["expected"]
    assert found.table["estimate"]["observed/expected"] == pytest.approx(ratio)
    assert_allclose(found.groups[list(r["groups"])], pd.DataFrame(r["groups"]), rtol=1e-6)


def test_a_known_miscalibration_is_recovered():
    fit = coxph("Surv(time, event) ~ z", simulate(40_000, 0))
    new = simulate(20_000, 1, slope=0.6, shift=-0.4)
    gaps = np.abs(np.exp(-np.exp(new.z)) - np.exp(-np.exp(0.6 * new.z - 0.4)))
    found = estimates(fit, new, 1.0)
    assert_allclose(found[["slope", "horizon_slope"]], 0.6, atol=0.04)
    truth = [gaps.mean(), gaps.median(), gaps.quantile(0.9)]
    assert_allclose(found[["ici", "e50", "e90"]], truth, atol=0.015)


def test_only_the_horizon_slope_is_one_when_hazards_are_not_proportional():
    fit = coxph("Surv(time, event) ~ z", simulate(40_000, 0))
    found = estimates(fit, simulate(20_000, 2, shape=0.6), 1.0)
    assert found["horizon_slope"] == pytest.approx(1, abs=0.05)
    assert found["slope"] > 1.15
    assert found["ici"] < 0.02


def test_the_interval_of_a_distance_reaches_zero_only_if_it_might_be():
    fit = coxph("Surv(time, event) ~ z", simulate(40_000, 0))
    keywords = {"resamples": 60, "seed": 0, "n_jobs": 1}
    assert calibrate(fit, simulate(600, 3), 1.0, **keywords).table["lower"]["ici"] == 0
    table = calibrate(fit, simulate(600, 3, shift=-0.7), 1.0, **keywords).table
    assert table["lower"]["ici"] > 0.1
    assert (table["lower"] <= table["estimate"]).all()
    assert (table["estimate"] <= table["upper"]).all()


def test_order_later_follow_up_weights_and_splitting_change_nothing():
    data = follow_up(400, seed=1, ties=False).assign(entry=0.0)
    fit = coxph("Surv(entry, time, event) ~ x + arm", follow_up(300, seed=2).assign(entry=0.0))
    plain = estimates(fit, data, 0.5)
    assert_allclose(estimates(fit, data[::-1], 0.5), plain, rtol=1e-6)
    assert_allclose(estimates(fit, data.assign(event=data.event & (data.time <= 0.5)), 0.5), plain)
    split = split_in_two(data, 0.25)
    assert_allclose(estimates(fit, split, 0.5, id="subject"), plain, rtol=1e-6)
    repeated = estimates(fit, data.loc[data.index.repeat(data["count"])], 0.5)
    weighted = estimates(fit, data, 0.5, weights="count", weight_type="frequency")
    assert_allclose(weighted, repeated, rtol=1e-6)
    scaled = estimates(fit, data, 0.5, weights="share * 100")
    assert_allclose(scaled, estimates(fit, data, 0.5, weights="share"), rtol=1e-6)
    with pytest.raises(HazregError, match="no subject identifier"):
        calibrate(fit, split, 0.5)
    with pytest.raises(HazregError, match="covariates change"):
        calibrate(fit, split.assign(x=split.x + split.entry), 0.5, cluster="subject")


def test_delayed_entry_does_not_pass_for_miscalibration():
    fit = coxph("Surv(entry, time, event) ~ z", simulate(40_000, 0).assign(entry=0.0))
    new = simulate(40_000, 4)
    new["entry"] = np.maximum(np.random.default_rng(5).uniform(-0.2, 0.9, len(new)), 0)
    found = estimates(fit, new[new.entry < new.time], 1.0, id=False)
    assert_allclose(found[["observed/expected", "slope", "horizon_slope"]], 1, atol=0.04)


def test_any_model_is_calibrated_on_its_own_predictions():
    new = NEW.assign(age=NEW.age.mask(NEW.index < 10))
    forest = hazreg.rsf(FORMULA, TRAINING, ntree=3, seed=1)
    for model in (
        hare(FORMULA, TRAINING),
        forest,
        hazreg.survfit("Surv(time, event) ~ 1", TRAINING),
    ):
        found = calibrate(model, new, 700, resamples=10, seed=1, n_jobs=1)
        risk = 1 - model.predict(new).survival([700]).iloc[:, 0].dropna()
        assert_allclose(found.predicted[risk > 0], risk[risk > 0])
        assert found.table.drop(["slope", "horizon_slope"]).notna().all(axis=None)
    assert found.table["estimate"]["ici"] == pytest.approx(
        abs(found.groups.observed[0] - risk.mean())
    )


def test_the_seed_fixes_the_result_and_the_plot_shows_it(fit):
    one, other = (calibrate(fit, NEW, 1500, resamples=12, seed=4, n_jobs=n) for n in (1, 2))
    pd.testing.assert_frame_equal(one.curve, other.curve)
    ax = one.plot()
    drawn = {line.get_label(): line.get_xydata() for line in ax.lines}
    assert_allclose(drawn["Smooth curve"], one.curve[["predicted", "observed"]])
    assert_allclose(drawn["Kaplan-Meier by group"], one.groups[["predicted", "observed"]])
    pyplot.close(ax.figure)


@pytest.mark.parametrize(
    ("horizon", "message"),
    [(9000, "Nobody is still followed"), (0, "0 or 1"), (-1, "horizon must"), ([1, 2], "horizon")],
)
def test_a_horizon_outside_the_follow_up_is_refused(fit, horizon, message):
    with pytest.raises(HazregError, match=message):
        calibrate(fit, NEW, horizon)


def test_extrapolation_warns_and_no_events_is_refused(fit):
    with pytest.warns(hazreg.HazregWarning, match="beyond the training"):
        estimates(coxph(FORMULA, TRAINING[TRAINING.time < 1000]), NEW, 1500)
    with pytest.raises(HazregError, match="no event by"):
        calibrate(fit, NEW.assign(event=0), 1500)


def test_the_true_model_is_calibrated_when_a_covariate_depends_on_the_age_at_entry():
    fit = coxph("Surv(entry, time, event) ~ z", simulate(40_000, 0).assign(entry=0.0))
    new = simulate(30_000, 4)
    new["entry"] = np.maximum(np.random.default_rng(5).normal(0.3 + 0.2 * new.z, 0.15), 0)
    found = calibrate(fit, new[new.entry < new.time], 1.0, id=False, resamples=0)
    measures = found.table.estimate[["observed/expected", "slope", "horizon_slope"]]
    assert_allclose(measures, 1, atol=0.04)
    assert_allclose(found.groups.observed, found.groups.predicted, atol=0.05)


def test_intervals_from_frequency_weights_are_those_of_repeated_rows():
    data = split_in_two(follow_up(200, ties=False).assign(entry=0.0), 0.25).sort_values("subject")
    copies = data.loc[data.index.repeat(data["count"])]
    copies = copies.assign(subject=4 * copies.subject + copies.groupby(level=0).cumcount())
    fit = coxph("Surv(entry, time, event) ~ x", data)
    settings = {"id": "subject", "resamples": 5, "seed": 0, "n_jobs": 1}
    counted = calibrate(fit, data, 0.5, weights="count", weight_type="frequency", **settings)
    repeated = calibrate(fit, copies, 0.5, **settings)
    assert_allclose(counted.table, repeated.table, rtol=1e-5)
    assert_allclose(counted.groups.drop(columns="rows"), repeated.groups.drop(columns="rows"))


def test_a_stratified_model_has_a_slope_of_one_in_its_own_rows():
    data = follow_up(600, ties=False).assign(time=lambda d: d.time ** (1 + 2 * d.site))
    fit = coxph("Surv(pmin(time, 1), event & time < 1) ~ x + strata(site)", data)
    assert_allclose(estimates(fit, None, 1)["slope"], 1, rtol=1e-6)
    table = hazreg.correct_optimism(fit, times=1, resamples=2, seed=0)
    assert_allclose(table.apparent["slope"], 1, rtol=1e-6)
