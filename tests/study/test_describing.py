"""table_one and rates."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats

import hazreg
from hazreg import HazregError, HazregWarning
from hazreg.rbridge.session import run_r

load = hazreg.datasets.load
LUNG = load("lung").assign(k=lambda d: 1 + d.index % 3)
SHOWN = {"variables": ["age", "wt.loss", "ph.ecog"], "categorical": ["ph.ecog"]}
RATES = ["events", "time", "rate", "se", "lower", "upper"]


def test_table_one_equals_pandas():
    table = hazreg.table_one(LUNG, "sex", **SHOWN, median=["wt.loss"], labels={"age": "Age"})
    found = table.estimates.query("variable == 'wt.loss'")
    columns = [*(part for _, part in LUNG.groupby("sex")["wt.loss"]), LUNG["wt.loss"]]
    expected = pd.DataFrame([column.describe() for column in columns])
    ours, theirs = "n mean sd q1 median q3", "count mean std 25% 50% 75%"
    assert_allclose(found[ours.split()], expected[theirs.split()])
    assert list(found.missing) == [column.isna().sum() for column in columns]
    cells = table.to_frame()
    assert list(cells) == ["1 (n = 138)", "2 (n = 90)", "Overall (n = 228)", "SMD"]
    assert cells.loc[("Age", "mean (SD)")].iloc[2] == "62.4 (9.1)"
    assert cells.loc[("ph.ecog", "0")].iloc[0] == f"36 ({3600 / 137:.1f})"


def test_standardised_differences_follow_their_definitions():
    colon = load("colon").query("etype == 2")
    found = hazreg.table_one(colon, "rx", ["age", "factor(extent)"]).smd
    shares = pd.crosstab(colon.rx, colon.extent, normalize="index").to_numpy()[:, 1:]
    mean, variance = colon.groupby("rx").age.agg(["mean", "var"]).to_numpy().T
    expected = []
    for a, b in [(0, 1), (0, 2), (1, 2)]:
        p, q = shares[a], shares[b]
        pooled = (np.diag(p + q) - np.outer(p, p) - np.outer(q, q)) / 2
        of_age = abs(mean[a] - mean[b]) / np.sqrt((variance[a] + variance[b]) / 2)
        expected.append([of_age, np.sqrt((p - q) @ np.linalg.solve(pooled, p - q))])
    assert_allclose(found, np.mean(expected, axis=0))


def test_table_one_counts_subjects():
    def table(data, **keywords):
        return hazreg.table_one(data, "sex", **SHOWN, **keywords).estimates

    same = pd.testing.assert_frame_equal
    repeated = table(LUNG.loc[LUNG.index.repeat(LUNG.k)])
    same(table(LUNG, weights="k", weight_type="frequency"), repeated)
    sampled = table(LUNG, weights="k", weight_type="sampling")
    same(table(LUNG, weights="k / 7"), sampled)
    assert_allclose(sampled[["mean", "percent"]], repeated[["mean", "percent"]])
    assert sampled.n.equals(table(LUNG).n)
    rows = hazreg.surv_split("Surv(time, status) ~ .", LUNG, [100, 300])
    same(table(rows, id="id"), table(LUNG))
    rows = rows.assign(age=rows.age + rows.tstart)[::-1]
    same(table(rows, id="id", time="tstart"), table(LUNG))
    with pytest.raises(HazregError, match="several values of age"):
        table(rows, id="id")


def test_odd_columns_and_users_text():
    data = pl.DataFrame(
        {
            "arm": ["<b>", "<b>", "=1", None],
            "none": [np.nan] * 4,
            "same": [0.1] * 4,
            "flag": [True, False, None, True],
            "on": pd.date_range("2020-01-01", periods=4).date.tolist(),
        }
    )
    table = hazreg.table_one(data, "arm")
    assert "(missing) (n = 1)" in table.to_frame()
    assert table.smd["same"] == 0
    assert "2020-01-03 (2020-01-03 to 2020-01-03)" in repr(table)
    assert "<b>" not in table.to_html()
    assert ",=1" not in table.to_csv()
    assert r"\begin{tabular}{lrrrrr}" in table.to_latex()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"variables": ["agee"]}, "Did you mean 'age'"),
        ({"variables": ["age"], "median": ["sex"]}, "not among the variables"),
        ({"by": "time"}, "186 different values"),
        ({"weights": "k"}, "weight_type"),
        ({"weights": "meal.cal / 7"}, "is missing in rows"),
        ({"subset": "age > 200"}, "no rows"),
    ],
)
def test_table_one_refuses(keywords, message):
    with pytest.raises(HazregError, match=message):
        hazreg.table_one(LUNG, **keywords)


@pytest.mark.live_r
@pytest.mark.filterwarnings("ignore:.*outside the breaks")
@pytest.mark.parametrize("outcome", ["Surv(futime, death)", "Surv(start, futime, death)"])
@pytest.mark.parametrize("weighted", [False, True])
def test_rates_equal_pyears_on_three_time_scales(outcome, weighted):
    data = load("flchain").query("futime > 0")
    data = data.assign(start=data.futime // 3, zero=0, w=data.kappa if weighted else 1)
    formula = (
        f"{outcome} ~ sex + tcut(age, c(55, 65, 80, 120), scale = 365.25) + "
        "tcut(sample.yr, c(1995, 2000, 2004, 2020), scale = 365.25) + tcut(zero, c(0, 365, 4000))"
    )
    theirs = run_r(
        f"""function(d) {{ p <- pyears({formula}, d, weights = w)
          lapply(p[c("pyears", "event", "n")], function(x) as.vector(aperm(x))) }}""",
        ["survival"],
        d=data,
    )
    ours = hazreg.rates(formula, data, scale=365.25, weights="w", id=False)
    seen = theirs["pyears"] > 0
    assert_allclose(ours.time, theirs["pyears"][seen], rtol=1e-10)
    assert_allclose(ours.events, theirs["event"][seen], rtol=1e-10)
    assert_allclose(ours.n, theirs["n"][seen])


def test_intervals_are_exact():
    table = hazreg.rates("Surv(time, status) ~ tcut(0, c(0, 10, 900, Inf))", LUNG, 1000)
    assert list(table["follow-up"]) == ["0 to 10", "10 to 900", "900+"]
    assert list(table.events) == [1, 164, 0]
    lower, upper = table.lower * table.time / 1000, table.upper * table.time / 1000
    assert_allclose(stats.poisson.cdf(table.events, upper), 0.025)
    assert_allclose(stats.poisson.sf(table.events - 1, lower), [0.025, 0.025, 1])


def test_recurrent_events_get_the_sandwich_of_poisson_regression():
    cgd = load("cgd")
    table = hazreg.rates("Surv(tstart, tstop, status) ~ treat", cgd, id="id")
    design = pd.get_dummies(cgd.treat, dtype=float)
    model = sm.GLM(cgd.status, design, sm.families.Poisson(), exposure=cgd.tstop - cgd.tstart)
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": cgd.id, "use_correction": False})
    assert_allclose(table[["lower", "upper"]], np.exp(fit.conf_int()), rtol=1e-6)
    assert list(table.n) == list(cgd.groupby("treat").id.nunique())
    with pytest.raises(HazregError, match="no subject identifier"):
        hazreg.rates("Surv(tstart, tstop, status) ~ treat", cgd)


@pytest.mark.parametrize("cluster", [None, "k"])
def test_rates_of_repeated_rescaled_and_split_rows(cluster):
    def table(data, outcome="Surv(time, status)", **keywords):
        formula = f"{outcome} ~ sex + tcut(age, c(30, 42, 60, 90), scale=365.25)"
        return hazreg.rates(formula, data, cluster=cluster, **keywords)[["n", *RATES]]

    counted = {"weights": "k", "weight_type": "frequency"}
    repeated = table(LUNG.loc[LUNG.index.repeat(LUNG.k)])
    assert_allclose(table(LUNG, **counted), repeated)
    rows = hazreg.surv_split("Surv(time, status) ~ .", LUNG, [100, 300])
    assert_allclose(table(rows, "Surv(tstart, time, status)", id="id", **counted), repeated)
    assert_allclose(
        table(LUNG, weights="k / 7")[RATES[2:]], table(LUNG, weights="k * 1.1")[RATES[2:]]
    )


def test_a_rate_for_each_transition():
    state = pd.Categorical(["ill", "dead", "dead", "none"], ["none", "ill", "dead"])
    rows = pd.DataFrame({"id": [1, 1, 2, 3], "a": [0, 2, 0, 0], "b": [2, 9, 5, 3], "s": state})
    table = hazreg.rates("Surv(a, b, s) ~ 1", rows, id="id").set_index("transition")
    assert table.rate.to_dict() == {"(s0) -> ill": 0.1, "(s0) -> dead": 0.1, "ill -> dead": 1 / 7}
    causes = hazreg.rates("Surv(b, s) ~ 1", rows)
    assert list(zip(causes.cause, causes.events, strict=True)) == [("ill", 1), ("dead", 2)]


def test_calendar_bands_and_what_is_left_out():
    entry = pd.to_datetime(["2019-12-22", "2020-12-27", None])
    data = pd.DataFrame({"entry": entry, "exit": entry + pd.Timedelta(days=30), "s": 1})
    formula = "Surv(exit - entry, s) ~ tcut(entry, c('2019-01-01', '2020-01-01', '2021-01-01'))"
    with pytest.warns(HazregWarning) as caught:
        table = hazreg.rates(formula, data)
    assert "leave out row 2, for missing values" in str(caught[0].message)
    assert "41.7% of the follow-up time, with 1 events" in str(caught[1].message)
    assert table[["events", "time"]].to_numpy().tolist() == [[0, 10], [1, 25]]


def test_the_plot_draws_the_rates():
    table = hazreg.rates("Surv(time, status) ~ sex + tcut(0, c(0, 200, 400, Inf))", LUNG)
    ax = table.plot()
    drawn = {line.get_label(): line.get_ydata() for line in ax.lines}
    assert_allclose(drawn["sex = 2"], table.rate[table.sex == 2])
    pyplot.close(ax.figure)
