"""The mistakes of a new user, often habits from R, are answered with what to write instead."""

import pytest

import hazreg
from hazreg import HazregError, coxph

LUNG = hazreg.datasets.load("lung")
FORMULA = "Surv(time, status) ~ age + sex"


@pytest.fixture(scope="module")
def fit():
    return coxph(FORMULA, LUNG)


@pytest.fixture(scope="module")
def causes():
    return coxph("Surv(time, factor(status)) ~ age", hazreg.datasets.load("pbc"))


@pytest.mark.parametrize(
    ("mistake", "cure"),
    [
        (lambda fit: coxph(FORMULA, "lung.csv"), "Read 'lung.csv' first"),
        (lambda fit: coxph("surv(time, status) ~ age", LUNG), "capital S"),
        (lambda fit: coxph("Surv(time, status) ~ s(age)", LUNG), "use pspline"),
        (lambda fit: coxph(FORMULA, LUNG, duration_col="time"), "outcome in the formula"),
        (lambda fit: hazreg.survfit(fit, LUNG), r"fit.predict\(newdata\)"),
        (lambda fit: fit.predict(LUNG, times=[365]), r"survival\(times\)"),
        (lambda fit: fit.predict(LUNG, type="lp"), "fit.risk"),
        (lambda fit: hazreg.survreg(FORMULA, LUNG).predict(LUNG, type="lp"), "fit.risk"),
        (lambda fit: hazreg.survfit("Surv(time, status) ~ 1", LUNG).summary(times=1), "table"),
        (lambda fit: fit.predict({"age": 60}), "no column 'sex'. Add it"),
        (lambda fit: fit.predict([60, 1]), "Name each column"),
        (lambda fit: fit.predict({"age": [6, 7], "sex": [1, 2, 1]}), "age has length 2, and sex 3"),
        (lambda fit: fit.predict({"age": 60, "sex": "male"}), "'male'. Code it as"),
        (lambda fit: hazreg.standardize(fit, "sex"), "with by="),
    ],
)
def test_the_error_gives_the_cure(fit, mistake, cure):
    with pytest.raises(HazregError, match=cure):
        mistake(fit)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda fit: fit.conf_int(0.95),
        lambda fit: fit.hazard_ratios(0.95),
        lambda fit: fit.predict(LUNG).conf_int([365], 0.95),
        lambda fit: hazreg.survfit("Surv(time, status) ~ 1", LUNG).median(0.95),
        lambda fit: hazreg.effect_curve(fit, "age", alpha=0.95),
        lambda fit: hazreg.evaluate(fit, alpha=0.95),
    ],
)
def test_a_confidence_level_is_not_taken_for_alpha(fit, mistake):
    with pytest.raises(HazregError, match=r"alpha=0\.05 gives 95%"):
        mistake(fit)


def test_a_missing_attribute_names_its_counterpart(fit, causes):
    with pytest.raises(AttributeError, match="spelt params"):
        _ = fit.coef
    with pytest.raises(AttributeError, match=r"fit\[cause\]\.zph"):
        causes.zph()
    with pytest.raises(AttributeError, match="incidence"):
        causes.predict().survival(365)


def test_only_causes_are_offered_as_a_cause(causes):
    with pytest.raises(HazregError, match="Choose from '1', '2'"):
        causes.predict().incidence("death", 365)
