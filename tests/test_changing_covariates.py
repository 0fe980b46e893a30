import pytest
from simulated_follow_up import follow_up, split_in_two

import hazreg
from hazreg import HazregError

DELAYED = "Surv(entry, time, event)"


def test_changing_covariates_are_found_across_gaps_and_saved(tmp_path):
    heart = hazreg.datasets.load("heart")
    gapped = heart.assign(start=heart.start + 0.25 * (heart.start > 0))
    for data in (heart, gapped):
        fit = hazreg.coxph("Surv(start, stop, event) ~ age + transplant", data, id="id")
        fit.save(tmp_path / "fit")
        assert hazreg.load(tmp_path / "fit").changing == ("transplant",)
        assert fit.time_periods == ()


@pytest.mark.parametrize("id", [None, "subject"])
def test_no_curve_holds_the_period_of_follow_up_fixed(id):
    data = split_in_two(follow_up(), 0.5).assign(period=lambda d: (d.time > 0.5) + 1)
    fit = hazreg.coxph(f"{DELAYED} ~ x:factor(period) + arm", data, id=id)
    with pytest.raises(HazregError, match="period marks periods of follow-up"):
        fit.predict({"x": 1, "period": 1, "arm": "a"})
    assert hazreg.coxph(f"{DELAYED} ~ x + arm", data, id=id).changing == ()


def test_partial_dependence_gives_no_mean_survival_if_covariates_change():
    formula, heart = "Surv(start, stop, event) ~ age + transplant", hazreg.datasets.load("heart")
    forest = hazreg.rsf(formula, heart, id="id", ntree=30, seed=1)
    with pytest.raises(HazregError, match="'transplant' changes"):
        forest.partial_dependence("age", times=100)
    with pytest.raises(HazregError, match="'transplant' changes"):
        hazreg.partial_dependence(hazreg.coxph(formula, heart, id="id"), "age", times=100)


def test_a_mean_over_subjects_needs_the_outcome_to_find_their_first_rows():
    data = split_in_two(follow_up(), 0.5).reset_index(drop=True)
    formula, gap = "Surv(entry, time, event) ~ x", data.assign(time=data.time.drop(3))
    forest = hazreg.rsf(formula, data, id="subject", ntree=5, seed=0)
    with pytest.raises(HazregError, match="is missing in row 3"):
        forest.partial_dependence("x", [0], data=gap)
    with pytest.raises(HazregError, match="is missing in row 3"):
        hazreg.explain(hazreg.coxph(formula, data, id="subject"), data.head(1), background=gap)


def test_rows_follow_each_other_despite_rounding_error():
    landmark = 0.1 + 0.2  # A little over 0.3, where the second rows start.
    data = {
        "id": [1, 1, 2, 2, 3],
        "start": [0, 0.3, 0, 0.3, 0],
        "stop": [landmark, 1, landmark, 2, 3],
        "event": [0, 1, 0, 0, 1],
        "dose": [0, 1, 0, 2, 1],
    }
    formula = "Surv(start, stop, event) ~ dose"
    fit = hazreg.survreg(formula, data, dist="exponential", id="id")
    assert fit.changing == ("dose",)
    assert fit.rows().units.continuations(fit.rows().y)[0].tolist() == [0, 2]
    assert fit.refit(data, id=None).unit_counts.n_subjects is None
