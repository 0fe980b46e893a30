"""`rsf` as users call it."""

import dataclasses
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hazreg
from hazreg import HazregError, HazregWarning, rsf
from hazreg.metrics import concordance

FORMULA = "Surv(time, event) ~ x + group + noise"
ONE_TREE = {"ntree": 1, "bootstrap": "none", "mtry": 3, "nsplit": 0, "ntime": 0}
TIMES = [0.2, 0.5, 1.0]


def simulate(n, seed=0):
    """The hazard is exp(x), and e times that in groups b and d."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.uniform(-1, 1, n), "noise": rng.normal(size=n)})
    data["group"] = rng.choice(list("abcde"), n)
    data["rate"] = np.exp(data["x"] + data["group"].isin(["b", "d"]))
    failure, end = rng.exponential(1 / data["rate"]), rng.uniform(0, 4, n)
    return data.assign(time=np.minimum(failure, end), event=failure < end)


@pytest.fixture(scope="module")
def data():
    return simulate(600)


@pytest.fixture(scope="module")
def fit(data):
    return rsf(FORMULA, data, ntree=100, seed=1)


def assert_same_curves(a, b, rows):
    assert_allclose(a.predict(rows).survival(TIMES), b.predict(rows).survival(TIMES), atol=1e-12)


def test_curves_approach_the_truth():
    new = simulate(300, 1)
    forest = rsf(FORMULA, simulate(8000), ntree=100, nodesize=100, seed=0)
    error = forest.predict(new).survival(TIMES) - np.exp(-np.outer(new["rate"], TIMES))
    assert np.abs(error.to_numpy()).mean() < 0.03


def test_delayed_entry_removes_the_bias_of_truncation():
    cohort, new = simulate(30000), simulate(300, 1)
    cohort["entry"] = np.random.default_rng(2).uniform(-0.3, 1, len(cohort)).clip(0)
    seen = cohort[cohort["entry"] < cohort["time"]]

    def bias(response):
        forest = rsf(f"{response} ~ x + group", seen, id=False, ntree=50, nodesize=100, seed=0)
        return (forest.predict(new).survival(0.5)[0.5] - np.exp(-0.5 * new["rate"])).mean()

    assert abs(bias("Surv(entry, time, event)")) < 0.015
    assert bias("Surv(time, event)") > 0.1


def test_a_factor_is_split_by_sets_of_levels():
    tree = rsf("Surv(time, event) ~ group", simulate(2000), **ONE_TREE | {"mtry": 1}, nodedepth=1)
    a, b, c, d, e = tree.risk(pd.DataFrame({"group": list("abcde")}))
    assert a == c == e < b == d


def test_a_factor_of_many_levels():
    data = simulate(6000)
    data["site"] = data["group"] + (np.arange(len(data)) % 20).astype(str)
    forest = rsf("Surv(time, event) ~ site", data, ntree=30, seed=0)
    risk = forest.risk(data).groupby(data["site"]).mean()
    high = risk.index.str[0].isin(["b", "d"])
    assert risk[high].quantile(0.05) > risk[~high].quantile(0.95)


def test_defaults(data):
    forest = rsf(FORMULA, data)
    assert (len(forest.trees), forest.mtry, len(forest.trees.times)) == (500, 2, 150)
    assert_array_equal(forest.refit().risk(), forest.risk())
    assert not rsf(FORMULA, data).risk().equals(forest.risk())


def test_mortality_is_the_sum_of_the_cumulative_hazard(fit, data):
    for rows in (None, data):
        assert_allclose(fit.predict(rows).cumhaz(fit.trees.times).sum(axis=1), fit.risk(rows))


@pytest.mark.filterwarnings("ignore:The time 99 is far beyond")
def test_a_few_times_get_the_values_that_they_have_among_many(fit, data):
    grid = fit.trees.times
    few = [grid[40], 0.0, 99.0, grid[0], grid[40], 0.3, grid[-1]]
    for rows in (None, data):
        among_many = fit.predict(rows).survival([*few, *grid]).to_numpy()[:, :7]
        assert_allclose(fit.predict(rows).survival(few), among_many, atol=1e-14)


def test_without_data_predictions_are_out_of_bag(data):
    forest = rsf("Surv(time, event) ~ noise", data, ntree=100, seed=0)
    honest = concordance(data["time"], data["event"], forest.risk())
    assert (forest.oob_concordance, forest.oob_concordance_se) == (honest.estimate, honest.se)
    assert abs(honest.estimate - 0.5) < 0.05
    assert concordance(data["time"], data["event"], forest.risk(data)).estimate > 0.6
    some = [7, 3, 500]
    assert_array_equal(forest.predict()[some].median(), forest.predict().median().iloc[some])


def test_rows_in_every_bag_are_nan_with_a_warning(data):
    forest = rsf(FORMULA, data, ntree=1, seed=0)
    with pytest.warns(HazregWarning, match="379 of the training rows"):
        risk, curves = forest.risk(), forest.predict()
    assert risk.isna().sum() == 379
    assert_array_equal(curves.survival(1.0)[1.0].isna(), risk.isna())
    assert curves.median()[risk.isna()].isna().all()
    assert 0.5 < forest.oob_concordance < 1


def test_without_sampling_nothing_is_out_of_bag(data):
    tree = rsf(FORMULA, data, **ONE_TREE)
    assert_array_equal(tree.risk(), tree.risk(data))
    assert "no concordance" in str(tree.summary())
    assert tree.leaves()[0].nunique() == tree.trees.mean_leaves
    for method in (tree.importance, tree.error_by_trees):
        with pytest.raises(HazregError, match="no row is out of bag"):
            method()


@pytest.mark.parametrize("bootstrap", ["swor", "swr"])
def test_one_seed_gives_one_forest_on_any_threads(bootstrap):
    data = simulate(3000)

    def outputs(n_jobs):
        forest = rsf(FORMULA, data, ntree=40, seed=3, n_jobs=n_jobs, bootstrap=bootstrap)
        return forest.risk(), forest.predict(data).survival(TIMES), forest.importance()

    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(outputs, [1, 2, 7])
    for other in others:
        assert all(a.equals(b) for a, b in zip(first, other, strict=True))


def test_row_order_and_units_change_nothing(data):
    tied = data.assign(time=np.ceil(data["time"] * 10) / 10)
    changed = tied.sample(frac=1, random_state=0).eval("x = x * 1e12").eval("noise = noise / 1e12")
    a, b = (rsf(FORMULA, each, ntree=40, seed=0) for each in (tied, changed))
    assert_array_equal(a.risk(), b.risk().sort_index())


def test_times_that_differ_by_rounding_are_tied(data):
    tied = data.assign(time=np.ceil(data["time"] * 10) / 10)
    jittered = tied.assign(time=tied["time"] * (1 + 1e-15 * (np.arange(len(data)) % 3)))
    assert_allclose(
        rsf(FORMULA, tied, **ONE_TREE).risk(), rsf(FORMULA, jittered, **ONE_TREE).risk()
    )


def test_a_time_that_differs_from_a_jump_by_rounding_is_that_jump(data):
    tree = rsf(FORMULA, data.assign(time=np.ceil(data["time"]) + 7e-15), **ONE_TREE)
    assert_array_equal(tree.predict().survival(2), tree.predict().survival(2.5))


def test_missing_rows_keep_their_place(data):
    holed = data.assign(x=data["x"].mask(data.index == 2)).set_axis(data.index[::-1])
    forest = rsf(FORMULA, holed, ntree=50, seed=0)
    for values in (forest.risk(), forest.predict(holed).rmst(1), forest.leaves()[0]):
        assert values.index.equals(holed.index)
        assert np.flatnonzero(values.isna()).tolist() == [2]
    assert len(forest.predict(data.head(0)).survival(1)) == len(forest.risk(data.head(0))) == 0


def test_a_forest_without_its_patients_predicts_and_summarises_alike(fit, data):
    private = [f.name for f in dataclasses.fields(fit) if f.metadata.get("patient_rows")]
    bare = pickle.loads(pickle.dumps(dataclasses.replace(fit, **dict.fromkeys(private))))
    assert str(bare.summary()) == str(fit.summary())
    assert_same_curves(bare, fit, data)
    assert bare.importance(data).equals(fit.importance(data))
    assert bare.partial_dependence("x", data=data).equals(fit.partial_dependence("x", data=data))
    for method in (bare.risk, bare.importance, bare.error_by_trees):
        with pytest.raises(HazregError, match="training rows"):
            method()


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.assign(event=d.index == 5),
        lambda d: d.assign(time=1.0),
        lambda d: d.assign(time=1.0, event=True),
        lambda d: d.assign(time=d["time"].mask(d.index < 50, 0.0)),
        lambda d: d.assign(x=1.0, noise=1.0),
        lambda d: d.assign(noise=d["x"]),
        lambda d: d.assign(x=d["x"].mask(d.index == 0, 1e300), time=d["time"] * 1e12),
        lambda d: d.head(3).assign(event=True, group=list("aba")),
    ],
)
def test_degenerate_data_gives_proper_curves(data, change):
    changed = change(data)
    forest = rsf(FORMULA, changed, ntree=60, seed=0)
    survival = forest.predict().survival(forest.trees.times).to_numpy()
    assert ((survival >= 0) & (survival <= 1)).all()
    assert (np.diff(survival) <= 0).all()
    assert np.isfinite(forest.risk(changed)).all()
    assert "No. trees" in str(forest.summary())


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"ntree": 0}, "ntree"),
        ({"ntree": 1e9}, "ntree"),
        ({"mtry": 4}, "only 3 variables"),
        ({"nodesize": 0}, "nodesize"),
        ({"nodedepth": -1}, "nodedepth"),
        ({"nsplit": 2.5}, "nsplit"),
        ({"ntime": 1}, "ntime"),
        ({"bootstrap": "by.root"}, "swor"),
        ({"seed": -1}, "seed"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"progress": "yes"}, "progress"),
    ],
)
def test_bad_options_are_refused(data, keywords, message):
    with pytest.raises(HazregError, match=message):
        rsf(FORMULA, data, **keywords)


@pytest.mark.parametrize(
    ("terms", "message"),
    [("1", "survfit"), ("name", "2,001 levels"), ("x + strata(group)", "strata")],
)
def test_bad_formulas_are_refused(terms, message):
    with pytest.raises(HazregError, match=message):
        rsf(
            f"Surv(time, event) ~ {terms}",
            simulate(2001).assign(name=[f"n{i}" for i in range(2001)]),
        )


def test_progress_bar(data, capsys):
    rsf(FORMULA, data, ntree=5, progress=True)
    assert "Growing trees" in capsys.readouterr().err


def test_importance_finds_what_matters():
    fit = rsf(FORMULA, simulate(3000), ntree=100, seed=1)
    for table in (fit.importance(), fit.importance(simulate(3000, 1))):
        assert table.index[-1] == "noise"
        assert (table.loc[["x", "group"], "lower"] > 0.02).all()
        assert abs(table.loc["noise", "importance"]) < 0.01


def test_importance_is_the_loss_of_concordance_when_shuffled():
    """A tree on one variable, once that is shuffled, is no better than chance."""
    test = simulate(20000, 1)
    tree = rsf("Surv(time, event) ~ x + I(0 * noise)", simulate(600), **ONE_TREE | {"mtry": 2})
    intact = concordance(test["time"], test["event"], tree.risk(test)).estimate
    table = tree.importance(test, seed=0)
    assert table.loc["x", "importance"] == pytest.approx(intact - 0.5, abs=0.008)
    assert (table.iloc[1] == 0).all()


def test_importance_has_the_standard_error_of_new_test_sets(fit):
    tables = [fit.importance(simulate(200, seed), seed=seed).sort_index() for seed in range(1, 151)]
    spread = np.std([table["importance"] for table in tables], axis=0)
    assert_allclose(np.mean([table["se"] for table in tables], axis=0), spread, rtol=0.2)


def test_columns_of_one_variable_are_shuffled_together(data):
    table = rsf("Surv(time, event) ~ poly(x, 3) + noise", data, ntree=50, seed=0).importance()
    assert table.index.tolist() == ["poly(x, 3)", "noise"]


def test_partial_dependence_is_the_mean_prediction(fit, data):
    table = fit.partial_dependence("x", [-0.5, 0.5], times=TIMES, data=data)
    for value, row in table.iterrows():
        assert_allclose(row, fit.predict(data.assign(x=value)).survival(TIMES).mean())
    by_group = fit.partial_dependence("group")["mortality"]
    assert by_group.index.tolist() == list("abcde")
    assert by_group[["b", "d"]].min() > 1.3 * by_group[["a", "c", "e"]].max()
    assert len(fit.partial_dependence("x")) == 25


def test_partial_dependence_on_an_unused_value_is_the_out_of_bag_mean(data):
    weights = np.random.default_rng(0).uniform(0.5, 2, len(data))
    forest = rsf(FORMULA, data.assign(noise=1.0), weights=weights, ntree=50, seed=0)
    table = forest.partial_dependence("noise", [3])
    assert_allclose(table["mortality"], np.average(forest.risk(), weights=weights))


@pytest.mark.parametrize(
    ("variable", "values", "message"),
    [("grop", None, "group"), ("group", ["z"], "z"), ("x", [np.nan], "missing"), ("x", [], "one")],
)
def test_bad_partial_dependence_is_refused(fit, variable, values, message):
    with pytest.raises(HazregError, match=message):
        fit.partial_dependence(variable, values)


def test_error_by_trees_is_that_of_smaller_forests(fit):
    error = fit.error_by_trees()
    assert error[100] == pytest.approx(1 - fit.oob_concordance)
    assert error[7] == pytest.approx(1 - fit.refit(ntree=7).oob_concordance)


def test_plots_show_the_tables(fit):
    from matplotlib import pyplot

    axes = fit.plot_importance(top=2)
    assert_array_equal(axes.lines[-1].get_xdata(), fit.importance()["importance"][:2])
    assert [label.get_text() for label in axes.get_yticklabels()] == [*fit.importance().index[:2]]
    axes = fit.plot_partial_dependence("group", times=TIMES)
    assert_allclose(axes.lines[2].get_ydata(), fit.partial_dependence("group", times=1.0)[1.0])
    assert fit.plot_error(ax=axes) is axes
    assert_array_equal(axes.lines[-1].get_ydata(), fit.error_by_trees())
    pyplot.close("all")


def test_the_summary_of_a_real_forest():
    forest = rsf("Surv(time, event) ~ age + nodes + factor(grade)", hazreg.datasets.load("gbsg"))
    text = str(forest.summary())
    for expected in ("686", "299", "2 of 3", "factor, 3 levels", f"{forest.oob_concordance:.4f}"):
        assert expected in text


def test_data_that_are_passed_bring_their_weights_and_subjects():
    data = hazreg.datasets.load("gbsg").assign(w=lambda d: 1.0 + d.nodes, who=np.arange(686))
    formula, test = "Surv(time, event) ~ age + nodes", data[400:]
    fit = hazreg.rsf(
        formula, data[:400], weights="w", weight_type="sampling", id="who", ntree=20, seed=1
    )
    expected = np.average(fit.risk(test.assign(age=50)), weights=test.w)
    assert fit.partial_dependence("age", [50], data=test).iloc[0, 0] == pytest.approx(expected)
    plain = fit.importance(test)
    assert not np.allclose(plain.importance, fit.importance(test.assign(w=1)).importance)
    copies = test.loc[test.index.repeat(4)]
    as_strangers = fit.importance(copies, id=False)
    assert fit.importance(copies).se["nodes"] > 1.5 * as_strangers.se["nodes"]
    with pytest.raises(HazregError, match="those that the trees were drawn with"):
        fit.importance(cluster="who")


def test_test_rows_of_weight_zero_have_no_importance(fit):
    test = simulate(90, 1).assign(count=np.arange(90) % 3)
    counts = {"weights": "count", "weight_type": "frequency"}
    assert fit.importance(test, **counts).equals(fit.importance(test[test["count"] > 0], **counts))


def test_intervals_of_importance_allow_for_few_clusters(fit):
    table = fit.importance(simulate(200, 1), cluster=np.arange(200) % 5)
    student = 2.776445 * np.sqrt(5 / 4)  # R's qt(0.975, 4).
    assert_allclose(table["upper"] - table["importance"], student * table["se"], rtol=1e-6)
