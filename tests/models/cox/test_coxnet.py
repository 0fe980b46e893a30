import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from simulated_follow_up import follow_up

import hazreg
from hazreg import HazregError, coxnet, coxph
from hazreg.rbridge.session import run_r

NOISE = pd.DataFrame(np.random.default_rng(1).normal(size=(300, 8)).cumsum(axis=1)).add_prefix("z")
DATA = follow_up(300, seed=1).join(NOISE)
RIGHT = " + ".join(["x", *NOISE])
FORMULA = f"Surv(time, event) ~ {RIGHT}"
VETERAN = hazreg.datasets.load("veteran")


@pytest.mark.live_r
@pytest.mark.parametrize("ties", ["breslow", "efron"])
@pytest.mark.parametrize(
    ("formula", "keywords"),
    [
        (FORMULA, {}),
        (FORMULA, {"alpha": 0.3}),
        (FORMULA, {"alpha": 0, "lambdas": [1, 0.1]}),
        (FORMULA, {"standardize": False}),
        (FORMULA, {"weights": "share"}),
        (FORMULA, {"weights": "count", "weight_type": "frequency"}),
        (FORMULA + " + arm", {"penalty_factor": {"arm": 0, "z1": 3}, "alpha": 0.8}),
        (FORMULA + " + strata(site) + offset(share / 9)", {}),
        (f"Surv(entry, time, event) ~ {RIGHT}", {"id": False}),
    ],
)
def test_equal_to_glmnet(formula, keywords, ties):
    check = hazreg.crosscheck(coxnet(formula, DATA, ties=ties, folds=3, seed=1, **keywords))
    assert check.ok, check


@pytest.mark.live_r
def test_the_default_path_and_its_held_out_deviance_are_glmnets():
    data = follow_up(300, ties=False).join(NOISE).sort_values("time")  # The order of the folds.
    fit = coxnet(FORMULA, data, ties="breslow", folds=4, seed=3)
    folds = fit.rows().units.folds(fit.rows().y.event, 4, np.random.default_rng(3)).fold
    source = """function(x, time, event, folds) {
      y <- Surv(time, event)
      lambdas <- glmnet(x, y, family = "cox", cox.ties = "breslow")$lambda[1:25]
      cv <- cv.glmnet(x, y, family = "cox", foldid = folds, cox.ties = "breslow", lambda = lambdas,
                      control = list(thresh = 1e-14))
      list(lambdas = lambdas, deviance = cv$cvm)
    }"""
    arrays = {"x": fit.rows().x, "time": fit.rows().y.time, "event": fit.rows().y.event}
    theirs = run_r(source, ["survival", "glmnet"], **arrays, folds=folds + 1)
    assert_allclose(fit.lambdas[:25], theirs["lambdas"], rtol=1e-8)
    # The two differ by the saturated likelihood, and in whether they count events or rows.
    assert np.corrcoef(fit.cv_deviance[:25], theirs["deviance"])[0, 1] > 1 - 1e-6


def test_no_penalty_is_coxs_model():
    formula = "Surv(time, status) ~ karno + celltype + ns(age, 3) + strata(trt)"
    fit, plain = coxnet(formula, VETERAN, lambdas=0), coxph(formula, VETERAN)
    assert_allclose(fit.params, plain.params, rtol=1e-7)
    assert_allclose(*(f.predict(VETERAN).survival([30, 200]) for f in (fit, plain)), atol=1e-8)


def test_a_factor_is_whole_whatever_its_reference():
    def fitted(level):
        return coxnet(
            f"Surv(time, status) ~ karno + age + relevel(celltype, '{level}')", VETERAN, seed=1
        )

    first, second = fitted("squamous"), fitted("large")
    assert set((first.path.iloc[:, 2:] != 0).sum(axis=1)) == {0, 3}
    assert_allclose(*(f.predict(VETERAN).survival([90]) for f in (first, second)), atol=1e-7)


@pytest.mark.parametrize("alpha", [1, 0.5])
def test_the_solution_is_optimal_with_more_columns_than_rows(alpha):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 400)) + rng.normal(size=(60, 1))
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    time = rng.exponential(np.exp(x[:, 0] - x[:, 1]))
    data = pd.DataFrame(x).add_prefix("v").assign(time=time)
    fit = coxnet("Surv(time) ~ .", data, alpha=alpha, lambdas=[0.2, 0.05, 0.01], folds=0)
    for strength, b in fit.path.iterrows():
        risk = np.exp(x @ b.to_numpy()) * (time >= time[:, None])
        score = (x - risk @ x / risk.sum(axis=1, keepdims=True)).mean(axis=0)
        pull = (score - strength * (1 - alpha) * b) / (strength * alpha)
        assert_allclose(pull[b != 0], np.sign(b[b != 0]), atol=1e-5)
        assert (abs(pull) < 1 + 1e-5).all()


def test_cross_validation_finds_the_signal_whatever_the_threads():
    fit = coxnet(FORMULA, DATA, seed=1, select="1se", n_jobs=1)
    assert fit.selected == ["x"]
    assert fit.chosen < fit.refit(select="min").chosen
    assert_array_equal(fit.cv_deviance, fit.refit(n_jobs=2).cv_deviance)
    assert not fit.path.iloc[0].any()
    assert fit.path.iloc[1].any()


def test_an_unpenalised_term_starts_at_its_own_estimate():
    fit = coxnet(FORMULA + " + arm", DATA, penalty_factor={"arm": 0}, folds=0)
    assert_allclose(fit.path.iloc[0, -2:], coxph("Surv(time, event) ~ arm", DATA).params, rtol=1e-6)


def test_plots():
    fit = coxnet(FORMULA, DATA, seed=1)
    assert [text.get_text() for text in fit.plot_path(labels=1).get_legend().get_texts()] == ["x"]
    assert_array_equal(fit.plot_cv().lines[0].get_ydata(), fit.cv_deviance)


def test_refusals():
    with pytest.raises(HazregError, match="no Wald intervals"):
        coxnet(FORMULA, DATA, lambdas=0.1).conf_int()
    with pytest.raises(HazregError, match="Did you mean 'z1'"):
        coxnet(FORMULA, DATA, penalty_factor={"z11": 0})
    with pytest.raises(HazregError, match="needs an event"):
        coxnet(FORMULA, DATA[:12], folds=12)
    with pytest.raises(HazregError, match="does not converge"):
        coxnet(FORMULA + " + rank", DATA.assign(rank=-DATA.time), lambdas=0)


def test_rounding_selects_no_term_at_the_first_lambda():
    mgus = hazreg.datasets.load("mgus2")[::2]
    keywords = {"folds": 3, "seed": 1, "select": "1se", "nlambda": 5, "penalty_factor": {"age": 0}}
    fit = coxnet("Surv(ptime, pstat) ~ age + sex", mgus, **keywords)
    assert (fit.chosen, fit.selected) == (0, ["age"])
