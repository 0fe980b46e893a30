"""Effects on one cause among several, against closed forms for constant hazards."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hazreg
from hazreg import HazregError, confidence_bands, hazard_ratio, standardize

FORMULA = "Surv(time, factor(status)) ~ arm + x"
TIMES = np.array([0.5, 1.5])


def hazards(arm, x):
    return 0.4 * np.exp(-0.7 * arm + 0.5 * x), 0.3 * np.exp(0.4 * arm)


def incidence(arm, x, times):
    first, second = (np.reshape(hazard, (-1, 1)) for hazard in hazards(arm, x))
    total = first + second
    risk = first / total * -np.expm1(-total * times)
    return risk, first / total * times - risk / total


def simulate(size, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=size)
    arm = (rng.random(size) < 1 / (1 + np.exp(-x))).astype(int)
    latent = rng.exponential(1 / np.stack([np.full(size, 0.2), *hazards(arm, x)]))
    return pd.DataFrame({"arm": arm, "x": x, "time": latent.min(0), "status": latent.argmin(0)})


DATA = simulate(4000, 1)
MODELS = {
    "cox": lambda data: hazreg.coxph(FORMULA, data),
    "weibull": lambda data: hazreg.flexsurvreg(FORMULA, data, dist="weibull"),
    "smooth": lambda data: hazreg.hare(FORMULA, data, method="smooth", keep="arm"),
}


@pytest.mark.parametrize("model", MODELS)
def test_effects_recover_the_truth(model):
    fit = MODELS[model](DATA)
    for cause, truth in ((1, np.exp(-0.7)), (2, np.exp(0.4))):
        ratio = hazard_ratio(fit, {"arm": 1}, {"arm": 0}, TIMES, cause=cause, alpha=0.002)
        assert ((ratio.lower < truth) & (truth < ratio.upper)).all()
        assert ((ratio.upper < 1) | (ratio.lower > 1)).all()

    resampled = {"resamples": 30, "seed": 1, "n_jobs": 1} if model == "cox" else {}
    found = standardize(fit, by="arm", times=TIMES, cause=1, **resampled)
    risks, lost = np.mean([incidence(arm, DATA.x, TIMES) for arm in (0, 1)], axis=2).swapaxes(0, 1)
    truths = {"incidence": risks, "time_lost": lost, "risk_ratio": risks[1] / risks[0]}
    truths |= {"difference": np.diff(risks, axis=0), "time_lost_difference": np.diff(lost, axis=0)}
    for name, truth in truths.items():
        table = getattr(found, name)
        assert (abs(table.estimate - truth.ravel()) < 0.8 * (table.upper - table.lower)).all(), name
        assert ((table.lower < table.estimate) & (table.estimate < table.upper)).all(), name
    assert_allclose(found.nnt[["estimate", "lower"]], -1 / found.difference[["estimate", "lower"]])


def test_delta_bands_over_transitions_have_the_closed_form():
    fit = hazreg.flexsurvreg("Surv(time, factor(status)) ~ 1", DATA, dist="exp")
    counts = np.bincount(DATA.status)[1:]
    rates = counts / DATA.time.sum()
    risk = lambda r: r[0] / r.sum() * -np.expm1(-r.sum() * TIMES)  # noqa: E731
    slopes = np.array([(risk(rates * np.exp(1e-6 * e)) - risk(rates)) / 1e-6 for e in np.eye(2)])
    bands = confidence_bands(fit, DATA[:1], TIMES, cause=1)
    assert_allclose(bands.estimate, risk(rates), rtol=1e-6)
    margin = np.log(bands.upper / bands.estimate) * bands.estimate
    assert_allclose(margin, 1.959964 * np.sqrt(1 / counts @ slopes**2), rtol=1e-4)


@pytest.mark.parametrize(
    ("asked", "method", "about"),
    [
        ({"cause": 2}, "incidence", 2),
        ({"cause": 2, "quantity": "time_lost"}, "time_in_state", 2),
        ({"cause": 1, "quantity": "cumhaz"}, "cumhaz", 1),
        ({"state": "(s0)"}, "probability", "(s0)"),
        ({"state": "(s0)", "quantity": "time_in_state"}, "time_in_state", "(s0)"),
    ],
)
def test_bands_surround_the_predictions(asked, method, about):
    fit = MODELS["weibull"](DATA[:500])
    bands = confidence_bands(fit, DATA[:2], TIMES, **asked)
    expected = getattr(fit.predict(DATA[:2]), method)(about, TIMES).to_numpy().ravel()
    assert_allclose(bands.estimate, expected)
    assert ((bands.lower < expected) & (expected < bands.upper)).all()


@pytest.mark.parametrize("model", [hazreg.coxph, lambda *given: hazreg.finegray(*given, cause=1)])
def test_bands_by_formula_agree_with_the_bootstrap(model):
    fit = model(FORMULA, DATA[:600])
    wald = confidence_bands(fit, DATA[:1], TIMES, cause=1)
    drawn = confidence_bands(fit, DATA[:1], TIMES, cause=1, resamples=150, seed=1, n_jobs=1)
    assert wald.attrs["interval"] == "wald"
    assert_allclose(wald.upper - wald.lower, drawn.upper - drawn.lower, rtol=0.25)


def test_tables_are_those_of_the_cause():
    alone = hazreg.coxph("Surv(time, status == 2) ~ arm + x", DATA, robust=True)
    tables = [
        hazreg.hazard_ratio_table(fit, unadjusted=True, **cause).estimates
        for fit, cause in ((MODELS["cox"](DATA), {"cause": 2}), (alone, {}))
    ]
    pd.testing.assert_frame_equal(*tables)
    gray = hazreg.finegray(FORMULA, DATA, cause=2)
    table = hazreg.hazard_ratio_table(gray, unadjusted=True)
    adjusted = table.estimates.query("column == 'Adjusted HR' and note == ''")
    assert_allclose(adjusted[["estimate", "lower", "upper"]], gray.hazard_ratios())
    assert adjusted.events.iloc[-1] == (DATA.status == 2).sum()
    assert "subdistribution" in table.notes[0]
    ratio = hazard_ratio(gray, {"arm": 1}, {"arm": 0}, [1])
    assert_allclose(ratio, gray.hazard_ratios()[:1], rtol=1e-6)


def test_a_cause_must_be_named_and_must_exist():
    fit, single = MODELS["cox"](DATA[:300]), hazreg.coxph("Surv(time, status == 1) ~ arm", DATA)
    for effect in (
        lambda fit, **cause: hazard_ratio(fit, {"arm": 1}, {"arm": 0}, **cause),
        lambda fit, **cause: hazreg.effect_curve(fit, "arm", **cause),
        lambda fit, **cause: standardize(fit, by="arm", **cause),
        lambda fit, **cause: confidence_bands(fit, DATA[:1], **cause),
        hazreg.hazard_ratio_table,
    ):
        with pytest.raises(HazregError, match="Say which"):
            effect(fit)
        with pytest.raises(HazregError, match="one kind of event"):
            effect(single, cause=1)


def test_the_risk_ratio_of_an_exponential_model_has_the_closed_form():
    fit = hazreg.flexsurvreg("Surv(time, status == 1) ~ arm", DATA, dist="exp")
    counts = DATA.groupby("arm").status.agg(lambda status: (status == 1).sum()).to_numpy()
    cumhaz = counts / DATA.groupby("arm").time.sum().to_numpy()
    risk = -np.expm1(-cumhaz)
    se = np.sqrt(np.sum((cumhaz * (1 - risk) / risk) ** 2 / counts))
    found = standardize(fit, by="arm", times=[1]).risk_ratio[["estimate", "lower", "upper"]]
    assert_allclose(
        found.iloc[0], risk[1] / risk[0] * np.exp(1.959964 * se * np.array([0, -1, 1])), rtol=1e-5
    )
