"""Multi-state Cox and Fine-Gray models: known answers, invariances, bands and refusals."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from state_tables import competing, illness_death, mgus2, split

import hazreg
from hazreg import HazregError, coxph
from hazreg.curves.transitions import TransitionHazards
from hazreg.models.cox import finegray

RIGHT, DELAYED = "Surv(time, factor(status)) ~ x + z", "Surv(entry, time, factor(status)) ~ x + z"
PROFILES = pd.DataFrame({"x": [0.5, -1.0], "z": [1, 0], "site": [0, 1]})
TIMES = [0.0, 2.0, 5.0]
first_cause = partial(finegray, cause=1)
MODELS = {
    "cox": (coxph, illness_death),
    "efron": (partial(coxph, ties="efron"), illness_death),
    "finegray": (first_cause, competing),
}


def numbers(fit):
    bands = fit.predict(PROFILES).conf_int(1, TIMES)
    return np.concatenate([fit.coefficients, fit.covariance.ravel(), bands.to_numpy().ravel()])


def test_mgus2_has_the_published_estimates():
    data, formula = mgus2(), "Surv(time, factor(status)) ~ age + male"
    data["male"] = 1 * (data.sex == "M")
    fit = coxph(formula, data)
    assert fit.names == ("age_1:2", "male_1:2", "age_1:3", "male_1:3")
    assert_allclose(fit.params, [0.0130378, -0.0251370, 0.0645438, 0.3915762], atol=1e-7)
    fit = first_cause(formula, data)
    assert_allclose([fit.params.age, fit.bse.age], [-0.0173382, 0.0057371], atol=1e-7)
    assert "Censoring level" in fit.summary().as_text()


@pytest.mark.parametrize("ties", ["breslow", "efron"])
@pytest.mark.parametrize("robust", [True, False])
def test_a_single_cause_is_an_ordinary_cox_model(ties, robust):
    data = competing(ties=True).assign(status=lambda table: 1 * (table.status == 1))
    fit = coxph(RIGHT, data, ties=ties, robust=robust)
    plain = coxph("Surv(time, status) ~ x + z", data, ties=ties, robust=robust)
    assert_allclose(fit.coefficients, plain.coefficients)
    assert_allclose(fit.covariance, plain.covariance)
    assert_allclose(fit[1].zph().table, plain.zph().table)
    expected = plain.predict(PROFILES, robust=robust).conf_int(TIMES)
    found = fit.predict(PROFILES).event_free().conf_int(TIMES)
    assert_allclose(found["estimate"], expected["estimate"])
    if robust:
        assert_allclose(found, expected, atol=1e-12)
    if robust and ties == "breslow":
        assert_allclose(first_cause(RIGHT, data).covariance, plain.covariance)
        found = first_cause(RIGHT, data).predict(PROFILES).of_cause(1).conf_int(TIMES)
        assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("cluster", [None, "family", "site"])
@pytest.mark.parametrize("name", MODELS)
def test_weights_and_splitting_change_nothing(name, cluster):
    model, table = MODELS[name]
    data, fit = table(ties=True), partial(model, DELAYED + " + strata(site)", cluster=cluster)
    repeated = data.loc[data.index.repeat(data["count"])]
    repeated = repeated.assign(id=repeated.id * 10 + repeated.groupby(level=0).cumcount())
    counted = fit(data, id="id", weights="count", weight_type="frequency")
    assert_allclose(numbers(counted), numbers(fit(repeated, id="id")), atol=1e-9)
    expected = numbers(fit(data, id="id", weights="w"))
    assert_allclose(numbers(fit(data, id="id", weights="w * 1e4")), expected, atol=1e-9)
    assert_allclose(numbers(fit(split(data), id="id", weights="w")), expected, atol=1e-9)


def test_entry_at_zero_changes_nothing():
    data = competing(ties=True).assign(entry=0.0)
    assert_allclose(numbers(first_cause(DELAYED, data)), numbers(first_cause(RIGHT, data)))


def jackknife(model, data, estimates):
    """Standard errors from the derivatives by each cluster's weights."""
    at = [
        estimates(model(data, weights=data.w * (1 + 1e-6 * (data.family == g)))) for g in range(9)
    ]
    return np.linalg.norm((np.array(at[:-1]) - at[-1]) / 1e-6, axis=0)


@pytest.mark.parametrize("ties", ["breslow", "efron"])
def test_cox_errors_are_the_infinitesimal_jackknife(ties):
    data = illness_death(ties=True).assign(family=lambda table: table.family % 8)
    model = partial(coxph, DELAYED + " + strata(site)", id="id", cluster="family", ties=ties)

    def bands(fit, part="estimate"):
        curves, times = fit.predict(PROFILES), [2.0, 6.0, 12.0]
        tables = [each.conf_int(1, times) for each in (curves, curves.given(1))]
        tables += [curves.given(3, 1).conf_int(2, times), curves.of_cause(1).conf_int(times)]
        return np.concatenate([table[part] for table in tables])

    found = bands(model(data, weights="w"), "se")
    assert_allclose(found, jackknife(model, data, bands), rtol=1e-4, atol=1e-8)


def test_fine_gray_errors_allow_for_the_entry_curve_exactly():
    """Without censoring, whose term follows crr, they are the infinitesimal jackknife."""
    data = competing(ties=True).query("status > 0").assign(family=lambda table: table.family % 8)
    data["status"] = pd.Categorical(data.status, [0, 1, 2])
    formula = "Surv(entry, time, status) ~ x + z + strata(site)"
    model = partial(first_cause, formula, id="id", cluster="family")

    def estimates(fit):
        return np.append(fit.coefficients, fit.predict(PROFILES).incidence(1, TIMES))

    fit = model(data, weights="w")
    found = np.append(fit.bse, fit.predict(PROFILES).conf_int(1, TIMES)["se"])
    assert_allclose(found, jackknife(model, data, estimates), rtol=1e-4, atol=1e-8)


@pytest.mark.parametrize("ties", [False, True])
def test_tiles_of_subjects_take_the_general_steps(ties):
    fit = coxph(DELAYED + " + strata(site)", illness_death(ties=ties), id="id")
    new = competing(600, seed=3)
    new.loc[:3, "x"] = [20, -20, 300, -300]
    process = fit.state_distributions(fit.design.rows(new))
    own_times = np.random.default_rng(0).uniform(0, 30, (len(new), 2))
    for each in (process, process.absorbed_in([1]), process.given(3, 1)):
        for times in (np.array([[0.0, 3.0, 9.0, 40.0]]), own_times):
            expected = TransitionHazards.occupancy(each, times)
            assert_allclose(each.occupancy(times), expected, atol=1e-9)


def test_small_steps_of_one_transition_are_exact():
    """With no extreme risk in a tile, most steps take one of the two closed forms."""
    data = competing(4000, seed=3)
    fit = coxph("Surv(time, factor(status)) ~ x", data)
    process = fit.state_distributions(fit.design.rows(data[:20]))
    times = np.quantile(data["time"], [[0.1, 0.5, 1.0]])
    expected = TransitionHazards.occupancy(process, times)
    assert_allclose(process.occupancy(times), expected, atol=1e-10, rtol=0)


def test_equality_tests_are_contrasts():
    fit = coxph(DELAYED, illness_death(), id="id")
    contrasts = np.array([[1, 0, -1, 0, 0, 0], [1, 0, 0, 0, -1, 0]])
    assert_allclose(fit.equality_tests().chi2.x, fit.wald_test(contrasts).statistic)
    assert_allclose(fit.equality_tests(["1:2", "1:3"]).chi2.x, fit.t_test(contrasts[0]).tvalue ** 2)
    assert_allclose(fit.wald_test_terms().chi2.z, fit.wald_test(np.eye(6)[1::2]).statistic)
    with pytest.raises(HazregError, match="two or more"):
        fit.equality_tests("1:2")


@pytest.mark.parametrize("name", MODELS)
def test_saving_and_refitting(name, tmp_path):
    model, table = MODELS[name]
    fit = model(DELAYED + " + strata(site)", table(), id="id")
    fit.save(tmp_path / "fit.hazreg")
    loaded = hazreg.load(tmp_path / "fit.hazreg")
    assert loaded.summary().as_text() == fit.summary().as_text()
    curves = loaded.predict(PROFILES)
    assert curves.incidence(1, TIMES).equals(fit.predict(PROFILES).incidence(1, TIMES))
    with pytest.raises(HazregError, match="saved model has no confidence bands"):
        curves.conf_int(1, TIMES)
    assert_allclose(numbers(loaded.refit(table())), numbers(fit))


@pytest.mark.parametrize("model", [coxph, first_cause])
def test_collinear_columns_and_no_columns(model):
    data = competing()
    fit, expected = model(RIGHT + " + I(2 * x)", data), model(RIGHT, data)
    assert_allclose(fit.bse.dropna(), expected.bse)
    assert_allclose(*(each.predict(PROFILES).conf_int(1, TIMES) for each in (fit, expected)))
    assert "Not estimable" in fit.summary().as_text()
    empty = model("Surv(time, factor(status)) ~ 1", data)
    assert "Censoring level" in empty.summary().as_text()
    bands = empty.predict(PROFILES).conf_int(1, [5.0])
    assert (bands["lower"] < bands["upper"]).all(axis=None)


def test_a_stratum_in_which_nobody_falls_ill():
    data = illness_death()
    data = data[(data.site == 0) | ~data.id.isin(data.id[data.status == 1])]
    curves = coxph(DELAYED + " + strata(site)", data, id="id").predict(PROFILES)
    bands = curves.conf_int(1, [5.0]).to_numpy()
    assert bands[0].all()
    assert not bands[1].any()


def test_fine_gray_refuses_what_it_does_not_model():
    fit = first_cause(RIGHT, competing())
    curves = fit.predict(PROFILES)
    for call in (
        lambda: curves.incidence(2, 1),
        lambda: curves.probability("(s0)", 1),
        lambda: curves.time_in_state(2, 1),
        lambda: curves.conf_int(2, 1),
        lambda: curves.cumhaz(1, 1),
        lambda: curves.given(1),
        lambda: curves.of_cause(2),
        curves.event_free,
        lambda: fit.risk(cause=2),
    ):
        with pytest.raises(HazregError, match="describes only the"):
            call()
    with pytest.raises(HazregError, match="Say which cause"):
        finegray(RIGHT, competing())
    with pytest.raises(HazregError, match="needs competing risks"):
        first_cause(DELAYED, illness_death(), id="id")
    gap = pd.DataFrame({"entry": [0, 0, 5, 5], "time": [1, 2, 6, 7], "status": [1, 2, 1, 0]})
    with pytest.raises(HazregError, match="nobody is under observation"):
        first_cause("Surv(entry, time, factor(status)) ~ 1", gap, id=False)


def test_plots_have_a_panel_for_each_modelled_state():
    axes = coxph(RIGHT, competing()).plot(PROFILES)
    assert [(panel.get_title(), len(panel.lines)) for panel in axes] == [("1", 2), ("2", 2)]
    assert first_cause(RIGHT, competing()).plot(PROFILES).get_title() == "1"
