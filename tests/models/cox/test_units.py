"""Weights, subjects and clusters in Cox models."""

import numpy as np
import pandas as pd
import pytest
from cox_data import COUNTS, simulated
from numpy.testing import assert_allclose

import hazreg
from hazreg import HazregError, coxph
from hazreg.datasets import load

FULL = "Surv(entry, time, event) ~ a + b + group + strata(site)"
TIMES = [1, 3, 5]


def inferences(fit, data):
    """Everything that a fit reports, other than residuals."""
    tests = [fit.zph(transform) for transform in ("km", "rank")]
    return {
        "coefficients": [fit.params, fit.bse],
        "likelihood": [fit.llf, fit.llnull, fit.aic, fit.bic, fit.n_events],
        "tests": fit.global_tests(),
        "anova": 0 if fit.robust else fit.anova(),
        "concordance": fit.concordance,
        "baseline": fit.basehaz()["cumhaz"],
        "bands": fit.predict(data[:9]).conf_int(TIMES),
        "means": fit.predict(data[:9]).rmst(3),
        "zph": [test.table for test in tests],
        "zph plot": tests[0].residual_variances,
    }


def assert_same(one, other, data, but=()):
    expected = inferences(other, data)
    for name, values in inferences(one, data).items():
        if name not in but:
            assert_allclose(values, expected[name], rtol=1e-8, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("keywords", [{}, {"robust": True, "id": False}, {"cluster": "family"}])
def test_frequency_weights_are_repeated_rows(ties, keywords):
    data = simulated(grid=0.25).assign(count=lambda d: d["count"] ** 3)
    copies = data.index.repeat(data["count"])
    fit = coxph(FULL, data, ties=ties, **COUNTS, **keywords)
    repeated = coxph(FULL, data.loc[copies], ties=ties, **keywords)
    assert_same(fit, repeated, data)
    for kind in ("martingale", "deviance", "score", "dfbeta", "dfbetas"):
        assert_allclose(fit.residuals(kind, False).loc[copies], repeated.residuals(kind), atol=1e-9)
    for kind in ("schoenfeld", "scaledsch"):
        distinct = repeated.residuals(kind).drop_duplicates()
        assert_allclose(fit.residuals(kind), distinct, atol=1e-8)


def test_the_plot_of_zph_counts_repeated_events():
    from matplotlib import pyplot

    data = simulated(grid=0.25)
    fits = coxph(FULL, data, **COUNTS), coxph(FULL, data.loc[data.index.repeat(data["count"])])
    one, other = (fit.zph().plot("a", residuals=False) for fit in fits)
    assert_allclose(*(ax.collections[0].get_paths()[0].vertices for ax in (one, other)), atol=1e-8)
    pyplot.close("all")


def test_frequency_weights_in_billions_are_not_expanded():
    # Efron's terms tend to an integral, so only the standard errors go on changing.
    data = simulated(grid=0.25)
    fits = [coxph(FULL, data, weights=data["count"] * k, robust=False) for k in (1e8, 1e10)]
    assert_allclose(fits[0].params, fits[1].params, rtol=1e-6)
    assert_allclose(fits[0].bse, fits[1].bse * 10, rtol=1e-6)


def test_zph_of_gbsg_collapsed_to_counts():
    data = load("gbsg").assign(years=lambda d: np.ceil(d.time / 365.25))
    counts = data.groupby(["years", "event", "grade"]).size().rename("count").reset_index()
    fit = coxph("Surv(years, event) ~ grade", counts, ties="breslow", **COUNTS)
    assert fit.zph().table["P>chi2"]["GLOBAL"] == pytest.approx(0.0095, abs=5e-5)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
@pytest.mark.parametrize("keywords", [{}, {"cluster": "family"}, {"robust": False}])
def test_the_scale_of_sampling_weights_changes_nothing(scale, keywords):
    data = simulated(grid=0.25)
    one, other = (
        coxph(FULL, data, weights=w, weight_type="sampling", id=False, **keywords)
        for w in (data.share, data.share * scale)
    )
    assert_same(one, other, data)
    assert_allclose(one.residuals("dfbeta"), other.residuals("dfbeta"), atol=1e-12)


@pytest.mark.parametrize(
    "keywords",
    [{}, COUNTS, {"weights": "share"}, {"cluster": "family"}, {**COUNTS, "robust": True}],
)
def test_splitting_follow_up_with_id_changes_nothing(keywords):
    data = simulated(grid=0.25).assign(id=range(200))
    long = data.time - data.entry > 1
    pieces = [data[~long], data[long].eval("time = entry + 1").assign(event=0)]
    split = pd.concat([*pieces, data[long].eval("entry = entry + 1")])
    one, other = (coxph(FULL, d, id="id", **keywords) for d in (data, split))
    assert_same(one, other, data, but=["baseline"])
    assert_allclose(one.basehaz(False)["cumhaz"], other.basehaz(False)["cumhaz"])


def test_whole_survey_weights_need_their_type():
    data, formula = load("gbsg"), "Surv(time, event) ~ hormon + nodes + age + size"
    data["w"] = np.random.default_rng(0).integers(20, 200, len(data))
    with pytest.raises(HazregError, match=r"frequency.*sampling"):
        coxph(formula, data, weights="w")
    fit = coxph(formula, data, weights="w", weight_type="sampling")
    assert fit.bse.iloc[0] == pytest.approx(0.138, abs=0.01)
    assert list(fit.global_tests().index) == ["Wald", "Robust score"]
    assert coxph(formula, data, weights="w", robust=True).bse.equals(fit.bse)
    counted = coxph(formula, data, weights="w", robust=False)
    assert counted.weight_type == "frequency"
    assert counted.bse.iloc[0] == pytest.approx(0.012, abs=0.001)


def test_rows_without_id_are_independent_only_for_model_based_errors():
    heart, formula = load("heart"), "Surv(start, stop, event) ~ age"
    for keywords in ({"robust": True}, {"weights": 1.5 + heart.surgery}):
        with pytest.raises(HazregError, match="Pass id"):
            coxph(formula, heart, **keywords)
    assert "Rows are taken as independent" in str(coxph(formula, heart).summary())
    assert "Rows are taken" not in str(coxph(formula, heart, id="id").summary())


def test_recurrent_events_make_the_fit_robust():
    cgd, formula = load("cgd"), "Surv(tstart, tstop, status) ~ treat"
    fit, clustered = coxph(formula, cgd, id="id"), coxph(formula, cgd, cluster="id")
    assert fit.bse.item() == pytest.approx(0.3119, abs=5e-5)  # R's.
    assert_allclose(*(f.predict(cgd[:1]).conf_int(300)["se"] for f in (fit, clustered)))


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("terms", ["a + b + strata(site) + offset(shift)", "a + I(2 * a)", "1"])
@pytest.mark.parametrize("grid", [None, 0.25])
def test_robust_bands_are_the_infinitesimal_jackknife(ties, terms, grid):
    data = simulated(90, grid=grid).assign(family=lambda d: d.family % 6)
    times, step = data.time.quantile([0.3, 0.6, 0.9]), 1e-5

    def curves(weights):
        formula = f"Surv(entry, time, event) ~ {terms}"
        return coxph(formula, data, weights=weights, cluster="family", ties=ties).predict(data[:7])

    def slope(moved):
        up, down = (curves(data.share * (1 + h * moved)).survival(times) for h in (step, -step))
        return (up - down) / (2 * step)

    expected = np.sqrt(sum(slope(data.family == family) ** 2 for family in range(6)))
    assert_allclose(curves(data.share).conf_int(times)["se"], expected, rtol=1e-6, atol=1e-9)


def test_bands_cover_with_centres_that_differ():
    rng, centre, covered = np.random.default_rng(0), np.repeat(range(16), 25), 0
    for _ in range(200):
        time = rng.exponential(10 / rng.gamma(2, 0.5, 16)[centre])
        fit = coxph("Surv(time) ~ a", {"time": time, "a": centre % 2}, cluster=centre)
        band = fit.predict({"a": [1]}).conf_int(5).iloc[0]
        covered += band["lower"].item() < 1.25**-2 < band["upper"].item()
    assert 182 <= covered <= 197


def test_a_stratum_that_is_one_cluster_keeps_the_error_of_its_baseline():
    data = simulated()
    fit = coxph("Surv(time, event) ~ a + strata(site)", data, cluster="site")
    assert_allclose(*(fit.predict(data, robust=r).conf_int(1)["se"] for r in (True, False)))


def test_robust_bands_need_a_robust_fit():
    with pytest.raises(HazregError, match="robust fit"):
        coxph(FULL, simulated()).predict(robust=True)


def test_a_new_stratum_has_a_risk_but_no_curve():
    lung = load("lung").dropna(subset="inst")
    fit = coxph("Surv(time, status) ~ age + sex + strata(inst)", lung[lung.inst != 1])
    new = lung[lung.inst == 1]
    assert_allclose(fit.risk(new), (new[["age", "sex"]] - fit.means) @ fit.params)
    with pytest.raises(HazregError, match="no baseline hazard for 'inst=1'"):
        fit.predict(new)


def test_requested_times_share_the_tolerance_for_ties():
    data = pd.DataFrame({"a": [60.1, 59.1, 0.3, 0], "b": [64.1, 64.1, 6.3, 7], "e": [1, 1, 1, 0]})
    data = pd.concat([data, data.assign(a=1.2, b=[1.2 + 2.1, 9, 9, 9])], ignore_index=True)
    exact = data.assign(b=(data.b - data.a).round(9), a=0)
    for model in (coxph, hazreg.survfit):
        one, other = (model("Surv(b - a, e) ~ 1", d).predict(d[:1]) for d in (data, exact))
        for times in ([2.1, 4, 5, 6], np.nextafter([2.1, 4, 5, 6], 0) - 1e-14):
            assert_allclose(one.conf_int(times), other.conf_int([2.1, 4, 5, 6]))
