"""The scikit-learn adapter gives what the models and metrics give when called by hand."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from every_model import MODELS, QUICK, RIGHT_SIDES, fit_model, keywords_of
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import hazreg
from hazreg import HazregError, coxph, datasets, evaluate, metrics
from hazreg.sklearn import BrierScorer, Estimator

FORMULA = "Surv(time, event) ~ arm + x"


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(3)
    x, noise, treated = rng.normal(size=240), rng.normal(size=240), rng.random(240) < 0.5
    death, loss = rng.exponential(np.exp(-x - 0.5 * treated)), rng.exponential(3, 240)
    columns = {"time": np.minimum(death, loss), "event": death <= loss, "x": x, "noise": noise}
    return pd.DataFrame({**columns, "arm": np.where(treated, "b", "a")}, rng.permutation(240))


def structured(data):
    return np.rec.fromarrays([data.event, data.time], names=["dead?", "time in days"])


@pytest.mark.parametrize("model", MODELS)
def test_every_model_cross_validates_as_by_hand(model, data):
    seed = {"seed": 1} if "seed" in keywords_of(model) else {}
    formula = f"Surv(time, event) ~ {RIGHT_SIDES.get(model, 'arm + x')}"
    estimator = Estimator(model, formula, **QUICK.get(model, {}), **seed)
    assert clone(estimator).get_params() == estimator.get_params()
    by_hand = [
        evaluate(fit_model(model, data.iloc[train]), data.iloc[test]).loc["concordance", "estimate"]
        for train, test in KFold(2).split(data)
    ]
    scores = cross_val_score(estimator, data, cv=2, error_score="raise")
    np.testing.assert_allclose(scores, by_hand, rtol=1e-12)


def test_a_search_sets_the_formula_and_keywords_that_were_not_given(data):
    grid = {"formula": ["Surv(time, event) ~ noise", FORMULA], "nodesize": [10, 200]}
    search = GridSearchCV(Estimator("rsf", ntree=20, seed=1), grid, cv=3, error_score="raise")
    search.fit(data)
    assert search.best_params_ == {"formula": FORMULA, "nodesize": 10}
    assert search.best_estimator_.results_.options["nodesize"] == 10
    assert search.estimator.get_params() == {
        "model": "rsf",
        "formula": "~ .",
        "ntree": 20,
        "seed": 1,
    }
    assert BrierScorer(1)(search, data) == BrierScorer(1)(search.best_estimator_, data)


def test_a_search_sets_the_model(data):
    estimator = Estimator("survfit", "Surv(time, event) ~ I(x > 0) + arm")
    search = GridSearchCV(estimator, {"model": ["survfit", "coxph"]}, cv=2, error_score="raise")
    assert search.fit(data).best_estimator_.results_.model_name == search.best_params_["model"]


def test_every_way_to_give_the_outcome_agrees(data):
    expected = coxph(FORMULA, data).risk(data).to_numpy()
    X, before = data[["arm", "x"]], data.copy()
    for formula, features, y in [
        (FORMULA, data, None),
        (FORMULA, X, data[["time", "event"]].astype({"event": int}).reset_index(drop=True)),
        ("~ arm + x", X, structured(data)),
        ("~ .", X, data[["time", "event"]]),
        ("~ .", data.drop(columns="noise"), data[["event", "time"]]),
        ("~ .", pl.DataFrame(X.to_dict("list")), structured(data)),
    ]:
        fitted = Estimator("coxph", formula).fit(features, y)
        np.testing.assert_allclose(fitted.predict(features), expected, rtol=1e-10)
        concordance = metrics.concordance(data.time, data.event, expected).estimate
        assert fitted.score(features, y) == pytest.approx(concordance)
    pd.testing.assert_frame_equal(data, before)


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_a_pipeline_scales_the_covariates(data, output):
    X, y = data[["x", "noise"]], structured(data)
    pipeline = make_pipeline(StandardScaler().set_output(transform=output), Estimator("coxph"))
    plain = coxph("Surv(time, event) ~ x + noise", data)
    scaled = pipeline.fit(X, y)[-1].results_.params.to_numpy()
    np.testing.assert_allclose(scaled, plain.params * X.std(ddof=0), rtol=1e-7)
    survival = plain.predict(data).survival([1.0])
    brier = metrics.brier_score(data.time, data.event, survival.to_numpy()[:, 0], 1.0).estimate
    assert BrierScorer(1.0)(pipeline, X, y) == pytest.approx(-brier)
    grid = {"estimator__ties": ["breslow"]}
    search = GridSearchCV(pipeline, grid, scoring=BrierScorer(1.0, integrated=True), cv=2)
    assert -0.25 < search.fit(X, y).best_score_ < 0
    assert search.best_estimator_[-1].results_.options["ties"] == "breslow"


def test_weights_are_repeats_in_fit_and_score(data):
    weights = np.arange(len(data)) % 3 + 1
    repeated = data.iloc[np.repeat(np.arange(len(data)), weights)]
    estimator = Estimator("coxph", FORMULA, ties="breslow")
    expected = clone(estimator).fit(repeated).score(repeated)
    with pytest.raises(HazregError, match=r'weight_type="frequency".*weight_type="sampling"'):
        estimator.fit(data, sample_weight=weights)
    estimator.set_params(weight_type="frequency")
    assert estimator.fit(data, sample_weight=weights).score(data, None, weights) == pytest.approx(
        expected
    )
    named = data.assign(w=weights)
    assert estimator.set_params(weights="w").fit(named).score(named) == pytest.approx(expected)
    with pytest.raises(HazregError, match="not both"):
        estimator.fit(named, sample_weight=weights)


def test_strata_and_incomplete_rows(data):
    holed = data.assign(x=data.x.mask(np.arange(len(data)) < 5))
    estimator = Estimator("coxph", "Surv(time, event) ~ x + strata(arm)").fit(holed)
    assert estimator.score(holed) == pytest.approx(estimator.results_.concordance.estimate)
    assert np.isnan(cross_val_predict(estimator, holed, cv=3)).nonzero()[0].tolist() == [
        0,
        1,
        2,
        3,
        4,
    ]
    copy = pickle.loads(pickle.dumps(estimator))
    expected = estimator.results_.predict(holed).survival([1])
    pd.testing.assert_frame_equal(copy.predict_curves(holed).survival([1]), expected)


@pytest.mark.filterwarnings("ignore:The time .* is far beyond")
def test_mistakes_are_named(data):
    y = structured(data)
    for estimator, X, outcome, message in [
        (Estimator("cox", FORMULA), data, None, "Did you mean 'coxph'"),
        (Estimator(coxph, FORMULA), data, None, "model's name"),
        (Estimator("survdiff", FORMULA), data, None, "no predictions"),
        (Estimator("coxph", FORMULA, tie="efron"), data, None, "Did you mean 'ties'"),
        (Estimator("coxph"), data, None, "name the outcome"),
        (Estimator("coxph"), data, data[["time", "event"]].to_numpy(), "which column is the time"),
        (Estimator("coxph"), data[["x"]], y[:-1], "240 rows, but y has 239"),
        (Estimator("coxph", FORMULA), data, y, "Name the fields of y"),
        (Estimator("coxph", "Surv(time) ~ ."), data[["x"]], data[["time", "noise"]], "covariate"),
    ]:
        with pytest.raises(HazregError, match=message):
            estimator.fit(X, outcome)
    with pytest.raises(HazregError, match="Did you mean 'ntree'"):
        Estimator("rsf").set_params(ntrees=3).fit(data)
    with pytest.raises(NotFittedError):
        Estimator("coxph").predict(data)
    fitted = Estimator("coxph").fit(data[["x"]].to_numpy(), y)
    with pytest.raises(HazregError, match="2 features"):
        fitted.predict(data[["noise", "x"]].to_numpy())
    last_is_censored = structured(data.assign(event=data.event & (data.time < 1)))
    with pytest.raises(HazregError, match="no Brier score"):
        BrierScorer(1e6)(fitted, data[["x"]].to_numpy(), last_is_censored)


def test_nothing_else_needs_scikit_learn():
    code = "import sys; sys.modules['sklearn'] = None; from hazreg import *; import hazreg.sklearn"
    stderr = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "MissingDependencyError: hazreg.sklearn needs sklearn" in stderr


def test_the_dot_passes_over_weights_and_clusters(data):
    X = data[["x"]].assign(w=1.5 + data.event, who=np.arange(240) // 2)
    estimator = Estimator("coxph", weights="w", cluster="who").fit(X, structured(data))
    assert estimator.results_.names == ("x",)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("scoring", [BrierScorer(0.5), {"score": BrierScorer(0.5)}])
def test_a_search_weights_the_brier_score(routing, scoring, data):
    weights, (train, test) = np.exp(data.x.to_numpy()), next(KFold(2).split(data))
    fit = coxph(FORMULA, data.iloc[train], weights=weights[train])
    expected = evaluate(fit, data.iloc[test], times=0.5, weights=weights[test]).estimate["brier"]
    with config_context(enable_metadata_routing=routing):
        estimator = Estimator("coxph", FORMULA)
        estimator = estimator.set_fit_request(sample_weight=True) if routing else estimator
        search = GridSearchCV(estimator, {"ties": ["efron"]}, scoring=scoring, cv=2, refit=False)
        search.fit(data, sample_weight=weights)
    np.testing.assert_allclose(search.cv_results_["split0_test_score"], -expected)


def test_the_features_are_recorded(data):
    X, y = data[["x", "noise"]], structured(data)
    estimator = Estimator("coxph").fit(X, y)
    assert (estimator.n_features_in_, list(estimator.feature_names_in_)) == (2, ["x", "noise"])
    np.testing.assert_array_equal(estimator.predict(X.to_numpy()), estimator.predict(X))
    assert not hasattr(estimator.fit(X.to_numpy(), y), "feature_names_in_")


@pytest.mark.parametrize("keywords", [{"id": "id"}, {"id": False}, {"cluster": "id"}])
def test_subjects_may_travel_with_the_outcome(keywords):
    heart, formula = datasets.load("heart"), "Surv(start, stop, event) ~ ."
    X, y = heart[["age", "year"]], heart[["start", "stop", "event", "id"]]
    y = y if "id" in keywords.values() else y.drop(columns="id")
    estimator = Estimator("coxph", formula, robust=True, **keywords)
    pipeline = make_pipeline(StandardScaler(), estimator).fit(X, y)
    plain = coxph(formula.replace(".", "age + year"), heart, robust=True, **keywords)
    np.testing.assert_allclose(estimator.results_.tvalues, plain.tvalues, rtol=1e-6)
    assert pipeline.score(X, y) == pytest.approx(plain.concordance.estimate)


class FromNumbers(Estimator):
    """scikit-learn's checks pass plain numbers as y, which here become times of events."""

    def fit(self, X, y=None, sample_weight=None):
        return super().fit(X, self.outcome(y), sample_weight)

    def score(self, X, y=None, sample_weight=None):
        return super().score(X, self.outcome(y), sample_weight)

    @staticmethod
    def outcome(y):
        times = np.exp(np.asarray(y, dtype=float))
        return np.rec.fromarrays([times > 0, times], names=["event", "time"])


@pytest.mark.filterwarnings("ignore::hazreg.HazregWarning")
@pytest.mark.parametrize(
    "check",
    [
        "estimator_cloneable",
        "estimator_repr",
        "no_attributes_set_in_init",
        "get_params_invariance",
        "set_params",
        "do_not_raise_errors_in_init_or_set_params",
        "estimators_unfitted",
        "estimators_fit_returns_self",
        "estimators_overwrite_params",
        "dont_overwrite_parameters",
        "dict_unchanged",
        "fit_check_is_fitted",
        "fit_idempotent",
        "n_features_in",
        "n_features_in_after_fitting",
        "estimators_pickle",
        "pipeline_consistency",
        "methods_subset_invariance",
        "methods_sample_order_invariance",
        "fit2d_predict1d",
        "fit1d",
        "readonly_memmap_input",
        "f_contiguous_array_estimator",
        "estimators_dtypes",
        "sample_weights_list",
        "sample_weights_pandas_series",
        "sample_weights_shape",
    ],
)
def test_scikit_learns_own_checks(check):
    keywords = {"weight_type": "frequency"} if check == "sample_weights_list" else {}
    getattr(estimator_checks, f"check_{check}")("Estimator", FromNumbers("coxph", **keywords))


def test_competing_risks_are_predicted_and_scored_by_cause():
    data = hazreg.datasets.load("pbc")
    estimator = Estimator("survreg", "Surv(time, factor(status)) ~ age + bili", cause=2).fit(data)
    fit, y = estimator.results_, (data.time, data.status)
    risk = fit.risk(data, cause=2)
    assert estimator.predict(data) == pytest.approx(risk.to_numpy())
    expected = hazreg.metrics.concordance(*y, risk, cause=2).estimate
    assert estimator.score(data) == pytest.approx(expected)
    brier = hazreg.metrics.brier_score(*y, estimator.predict_curves(data), 1800, cause=2)
    assert BrierScorer(1800)(estimator, data) == pytest.approx(-brier.estimate)
    with pytest.raises(hazreg.HazregError, match="which cause"):
        estimator.set_params(cause=None).fit(data)


def test_a_score_that_is_not_defined_is_refused(data):
    visits = data.assign(left=np.floor(data["time"]), right=np.floor(data["time"]) + 1)
    turnbull = Estimator("survfit", 'Surv(left, right, type="interval2") ~ arm').fit(visits)
    with pytest.raises(HazregError, match="no log-likelihood"):
        turnbull.score(visits)


def test_a_score_does_not_ask_for_clusters_that_the_fit_took_as_an_array():
    data, formula = hazreg.datasets.load("gbsg"), "Surv(time, event) ~ nodes + pgr"
    plain = Estimator("coxph", formula).fit(data)
    clustered = Estimator("coxph", formula, cluster=np.arange(len(data)) // 5).fit(data)
    for scorer in (Estimator.score, BrierScorer(1825)):
        assert scorer(clustered, data[::2]) == pytest.approx(scorer(plain, data[::2]))


def test_a_score_asks_for_the_column_of_an_id_that_was_an_array():
    heart = hazreg.datasets.load("heart")
    fitted = Estimator("coxph", "Surv(start, stop, event) ~ age", id=heart["id"]).fit(heart)
    for scorer in (Estimator.score, BrierScorer(100)):
        with pytest.raises(HazregError, match="Give id as the name of a column"):
            scorer(fitted, heart)
    expected = fitted.results_.concordance.estimate
    assert fitted.set_params(id="id").fit(heart).score(heart) == pytest.approx(expected)
