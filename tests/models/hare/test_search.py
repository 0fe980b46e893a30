"""What the search must find, and what must not change its answer."""

import re

import numpy as np
import pandas as pd
import pytest
from hare_cases import GBSG, censored, draw_times, mixed_data, plus, table_1_data
from numpy.testing import assert_allclose, assert_array_equal

from hazreg import HazregError, HazregWarning, datasets, hare
from hazreg.models.hare.terms import parents

EVERYTHING = "Surv(time, event) ~ ."
TIMES = np.array([100, 400, 1200, 2500.0])


@pytest.fixture(scope="module")
def gbsg():
    return datasets.load("gbsg")


def survival(fit, data, times=TIMES):
    return fit.predict(data).survival(times).to_numpy()


@pytest.mark.parametrize("degree", [1, 3])
@pytest.mark.parametrize("unit", [86400.0, 1 / 365.25, 1e-12, 1e12])
def test_the_unit_of_time_changes_nothing(gbsg, unit, degree):
    changed = hare(GBSG, gbsg.assign(time=gbsg.time * unit), degree=degree)
    expected = survival(hare(GBSG, gbsg, degree=degree), gbsg)
    assert_allclose(survival(changed, gbsg, TIMES * unit), expected, rtol=1e-7)


@pytest.mark.parametrize("degree", [1, 3])
@pytest.mark.parametrize(("origin", "unit"), [(1e6, 1), (-1e3, 0.1), (0, 1e12), (0, 1e-12)])
def test_origins_and_units_of_covariates_change_nothing(gbsg, origin, unit, degree):
    columns = ["age", "meno", "nodes", "pgr", "er", "hormon"]
    moved = gbsg.assign(**{name: gbsg[name] * unit + origin for name in columns})
    options = {"penalty": 3, "degree": degree}
    expected = survival(hare(GBSG, gbsg, **options), gbsg)
    assert_allclose(survival(hare(GBSG, moved, **options), moved), expected, rtol=1e-7)


@pytest.mark.parametrize("seed", range(6))
def test_the_order_of_rows_and_columns_changes_nothing(seed):
    rng = np.random.default_rng(seed)
    data = mixed_data(400, seed).round(1 + seed % 3)
    data["twin"] = 1 - data.x1
    shuffled = data.iloc[rng.permutation(400), rng.permutation(data.shape[1])]
    first, second = (hare(EVERYTHING, table, penalty=3) for table in (data, shuffled))
    assert set(map(sorted_factors, first.names)) == set(map(sorted_factors, second.names))
    assert_allclose(survival(first, data, [0.3, 1]), survival(second, data, [0.3, 1]), rtol=1e-7)


def sorted_factors(name):
    return tuple(sorted(name.split(":")))


@pytest.mark.parametrize("seed", range(3))
def test_whole_weights_are_repeated_rows(seed):
    data = mixed_data(300, seed)
    weights = np.random.default_rng(seed).integers(0, 4, 300)
    weighted = hare(EVERYTHING, data, weights=weights, weight_type="frequency")
    repeated = hare(EVERYTHING, data.loc[data.index.repeat(weights)])
    pd.testing.assert_series_equal(weighted.params, repeated.params, rtol=1e-7)
    assert_allclose(weighted.bse, repeated.bse, rtol=1e-6)
    assert weighted.bic == pytest.approx(repeated.bic)


@pytest.mark.parametrize("degree", [1, 3])
def test_splitting_follow_up_changes_nothing(gbsg, degree):
    cut = gbsg.time * np.random.default_rng(0).uniform(0.1, 0.9, len(gbsg))
    split = pd.concat([gbsg.assign(start=0.0, time=cut, event=0), gbsg.assign(start=cut)])
    whole = hare(GBSG, gbsg, degree=degree)
    parts = hare(
        GBSG.replace("(time", "(start, time"), split, id=split.index.to_numpy(), degree=degree
    )
    pd.testing.assert_series_equal(parts.params, whole.params, rtol=1e-7)
    assert parts.bic == pytest.approx(whole.bic)


def test_delayed_entry_recovers_the_hazard_that_ignoring_it_misses():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"time": rng.exponential(2, 20000), "entry": rng.uniform(0, 3, 20000)})
    seen = data[data.entry < data.time].assign(event=1)
    hazard = (
        hare("Surv(entry, time, event) ~ 1", seen, id=False)
        .predict(seen.head(1))
        .hazard([0.5, 2, 5])
    )
    assert_allclose(hazard, 0.5, rtol=0.05)
    assert hare("Surv(time) ~ 1", seen).predict(seen.head(1)).hazard(0.5).iloc[0, 0] < 0.2


def test_threads_do_not_change_a_bit():
    data = mixed_data(9000, 0)
    one, three = (hare(EVERYTHING, data, n_jobs=jobs) for jobs in (1, 3))
    assert_array_equal(one.params, three.params)
    assert_array_equal(one.path.llf, three.path.llf)


@pytest.mark.parametrize("seed", range(4))
def test_the_model_respects_the_hierarchy_and_is_the_best_on_its_path(seed):
    fit = hare(EVERYTHING, mixed_data(500, seed), penalty=2)
    terms = fit.log_hazard.terms
    assert all(parent in terms for term in terms for parent in parents(term))
    chosen = fit.path[fit.path.chosen].iloc[0]
    assert chosen.criterion == pytest.approx(fit.path.criterion.min(), abs=1e-3)
    assert (chosen["size"], chosen.llf) == (len(terms), pytest.approx(fit.llf, abs=1e-3))


@pytest.mark.parametrize("seed", range(3))
def test_the_papers_model_gives_back_crossing_hazards(seed):
    fit = hare(EVERYTHING, table_1_data(10_000, seed))
    assert "er" in fit.time_varying
    woman = {"er": [0, 1], "log_nodes": np.log(4), "size": 3, "age": 50, "menopause": 0}
    times = np.linspace(0.5, 8, 301)
    negative, positive = fit.predict(woman).hazard(times).to_numpy()
    assert (positive < negative)[times < 2.8].all()
    assert (positive > negative)[times > 5].all()
    truth = 1.060 - 0.259 * plus(7.948 - times)  # Zero at 3.86.
    assert np.abs(np.log(positive / negative) - truth).mean() < 0.12


@pytest.mark.parametrize("order", ["a + b", "b + a"])
def test_a_hinge_times_another_column_is_found_in_either_order(order):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.uniform(0, 4, 4000), "b": rng.normal(size=4000)})
    data["time"] = rng.exponential(np.exp(-0.3 * data.a - plus(data.a - 2) * (data.b + 1)))
    fit = hare(f"Surv(time) ~ {order}", data)
    profiles = pd.DataFrame({"a": [1, 1, 3.5, 3.5], "b": [0, 1, 0, 1]})
    log_hazard = np.log(fit.predict(profiles).hazard(0.1).iloc[:, 0])
    assert_allclose(log_hazard, [0.3, 0.3, 2.55, 4.05], atol=0.2)
    own = np.log(fit.predict().at(data.time, "density")).sum()
    assert fit.llf == pytest.approx(own, rel=1e-10)


@pytest.mark.parametrize("seed", range(3))
def test_a_product_is_found_whose_variables_have_no_effect_alone(seed):
    rng = np.random.default_rng(seed)
    data = mixed_data(15_000, seed, columns=8)
    data["x6"], data["x7"] = rng.choice([-1.0, 1.0], (2, len(data)))
    data["time"] *= np.exp(0.1 * data.x6 * data.x7)
    assert "x6:x7" in hare(EVERYTHING, data).names


def test_cubic_splines_come_closer_to_a_smooth_hazard():
    def log_hazard(t, x):
        return np.sin(1.5 * t) - 1 + 0.4 * x**2 + 0.3 * x

    times, profiles = np.linspace(0.1, 3.5, 30), pd.DataFrame({"x": np.linspace(-1.4, 1.4, 15)})
    truth = log_hazard(times, profiles.to_numpy())
    errors = {1: 0.0, 3: 0.0}
    for seed in range(4):
        rng = np.random.default_rng(seed)
        covariates = pd.DataFrame({"x": rng.uniform(-1.5, 1.5, 3000)})
        data = censored(covariates, draw_times(log_hazard, covariates, 4, rng), 4)
        for degree in errors:
            fitted = np.log(hare(EVERYTHING, data, degree=degree).predict(profiles).hazard(times))
            errors[degree] += np.mean((fitted.to_numpy() - truth) ** 2)
    assert errors[3] < errors[1]


def test_there_is_no_limit_of_52_terms():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(2000, 60))).add_prefix("x")
    data["time"] = rng.exponential(np.exp(-0.3 * data.sum(axis=1)))
    fit = hare("Surv(time) ~ .", data, maxdim=80, additive=True, linear=True)
    assert_allclose(fit.params.filter(like="x"), np.full(60, 0.3), atol=0.1)


def test_a_large_group_without_events_is_a_finding():
    data = mixed_data(600, 0).assign(cured=np.arange(600) < 80)
    data.loc[data.cured, "event"] = False
    with pytest.warns(HazregWarning, match="No finite estimate exists for curedTRUE"):
        fit = hare(EVERYTHING, data)
    assert fit.predict(data[data.cured]).survival([1]).min(axis=None) > 0.999
    assert re.search(r"cured True vs False .*not estimable", str(fit.summary()))


def test_a_group_of_three_is_left_out_and_named():
    data = mixed_data(600, 0).assign(rare=np.arange(600) < 3)
    data.loc[data.rare, ["time", "event"]] = [[0.01, True], [0.02, True], [0.03, True]]
    assert "rareTRUE" in hare(EVERYTHING, data, min_events=0, prophaz=True).names
    guarded = hare(EVERYTHING, data)
    assert "rareTRUE" not in guarded.names
    assert any("too few events" in note and "rareTRUE" in note for note in guarded.summary().notes)


@pytest.mark.parametrize("seed", range(3))
def test_twenty_events_lie_between_neighbouring_knots(seed):
    data = mixed_data(600, seed)
    fit, events = hare(EVERYTHING, data, penalty=1), data[data.event]
    assert max(map(len, fit.knots.values())) > 1
    for name, knots in fit.knots.items():
        counts = np.bincount(np.searchsorted(knots, events[name]), minlength=len(knots) + 1)
        assert counts[: len(knots) + (name != "time")].min() >= 20


def test_a_laboratory_value_above_the_training_range_does_not_collapse_the_curve():
    """The true effect is that of the logarithm, so it is nearly flat out there."""
    rng = np.random.default_rng(0)
    lab = rng.lognormal(1, 1, 500)
    data = censored(pd.DataFrame({"lab": lab}), rng.exponential(10 / lab**0.25), 10)
    beyond = 1.4 * lab.max()
    predicted = survival(hare(EVERYTHING, data), {"lab": beyond}, [1]).item()
    assert predicted == pytest.approx(np.exp(-0.1 * beyond**0.25), abs=0.2)


def test_no_effect_rests_on_a_handful_of_early_deaths():
    data = datasets.load("rotterdam")
    formula = "Surv(dtime, death) ~ age + meno + size + grade + nodes + pgr + er + hormon + chemo"
    for seed in range(3):
        part = data.sample(2000, random_state=seed)
        fit = hare(formula, part)
        assert ((part.dtime <= fit.knots["time"][0]) & (part.death == 1)).sum() >= 20
        older, younger = (
            fit.predict(part.head(1).assign(age=age)).hazard([18]).iloc[0, 0] for age in (65, 45)
        )
        assert 0.1 < older / younger < 20


@pytest.mark.parametrize("keywords", [{}, {"degree": 3}, {"bag": 2, "seed": 0}, {"basis": ["x0"]}])
def test_a_covariate_is_held_at_the_edge_of_its_range(keywords):
    data = mixed_data(500, 0)
    rows = pd.DataFrame({"x0": [data.x0.max() + step for step in (0, 1)]})
    held, straight = (
        survival(hare("Surv(time, event) ~ x0", data, preset=preset, **keywords), rows, [0.3])
        for preset in (None, "paper")
    )
    assert held[1] == held[0]
    assert straight[1] < straight[0] - 0.01


@pytest.mark.parametrize("seed", range(5))
def test_a_few_events_do_not_carry_many_coefficients(seed):
    data = mixed_data(600, seed).assign(rare=np.arange(600) < 12, event=True)
    data.loc[data.rare, "time"] = np.exp(2 * data.x0 - 2 * data.x2 + 2 * data.x3 - 3)
    free, guarded = (hare(EVERYTHING, data, keep="rare", penalty=4, min_events=k) for k in (1, 5))
    assert sum("rare" in name for name in free.names) > 2
    assert sum("rare" in name for name in guarded.names) <= 12 // 5


@pytest.mark.parametrize("seed", range(5))
def test_a_small_wide_table_gets_five_events_for_each_term(seed):
    fit = hare(EVERYTHING, mixed_data(20, seed, columns=40))
    assert fit.df_model <= fit.n_events / 5


@pytest.mark.parametrize("min_events", [0, 5])
def test_heavily_tied_times_keep_the_search_going_and_the_likelihood_finite(min_events):
    data = mixed_data(3000, 0)
    data["time"] = np.ceil(data.time * 4)
    train, test = data[:2000], data[2000:]
    fit = hare(EVERYTHING, train, min_events=min_events)
    assert {"x0", "x3:x4"} <= set(fit.names)
    curves = fit.predict(test)
    assert np.isfinite(np.log(curves.at(test.time, "density"))).all()


DEGENERATE = {
    "one event": lambda d: d.assign(event=np.arange(len(d)) == 3),
    "one row": lambda d: d.head(1).assign(event=True),
    "equal times": lambda d: d.assign(time=5.0),
    "times of zero": lambda d: d.assign(time=d.time.where(d.index % 7 > 0, 0.0)),
    "wide": lambda d: mixed_data(30, 0, columns=80),
    "constant and twin columns": lambda d: d.assign(one=1.0, twin=d.x0),
    "outlier": lambda d: d.assign(x0=d.x0.where(d.index > 0, 1e4)),
    "outlying time": lambda d: d.assign(time=d.time.where(d.index > 0, 1e12)),
    "time as a covariate": lambda d: d.assign(x0=d.time),
}


@pytest.mark.filterwarnings("ignore:No finite estimate", "ignore:The time . is far beyond")
@pytest.mark.parametrize("degree", [1, 3])
@pytest.mark.parametrize("name", DEGENERATE)
def test_degenerate_data_give_finite_curves(name, degree):
    data = DEGENERATE[name](mixed_data(200, 0))
    fit = hare(EVERYTHING, data, degree=degree)
    curves = fit.predict(data)
    assert np.isfinite(fit.params).all()
    assert fit.llf >= fit.llnull - 1e-9
    assert curves.survival([0, 1, 5]).stack().between(0, 1).all()
    assert curves.rmst(2).between(0, 2 + 1e-9).all()
    assert not fit.risk().isna().any()
    assert "Log-likelihood" in str(fit.summary())


def test_no_follow_up_and_absurd_scales_are_refused():
    data = mixed_data(50, 0)
    with pytest.raises(HazregError, match="Every time is 0"):
        hare(EVERYTHING, data.assign(time=0.0))
    with pytest.raises(HazregError, match=r"'x0' .* extreme value 1e\+12"):
        hare(EVERYTHING, data.assign(x0=data.x0.where(data.index > 0, 1e12)))
    with pytest.raises(HazregError, match=r"'x0' spread over .* Change its unit"):
        hare(EVERYTHING, data.assign(x0=data.x0 * 1e200))
