"""Aalen-Johansen curves and Gray's test: against R, closed forms and invariances."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hazreg
from hazreg import HazregError, survdiff, survfit

MGUS = hazreg.datasets.load("mgus2")
MGUS["time"] = MGUS["ptime"].where(MGUS["pstat"] == 1, MGUS["futime"])
MGUS["cause"] = np.where(MGUS["pstat"] == 1, 1, 2 * MGUS["death"])
CAUSES = "Surv(time, factor(cause)) ~ "
MOVES = "Surv(start, stop, state) ~ arm"
NUMBERS = ["probability", "se", "lower", "upper"]
UNITS = {
    "plain": {},
    "sampling": {"weights": "w"},
    "frequency": {"weights": "count", "weight_type": "frequency"},
    "clusters": {"cluster": "centre", "weights": "w"},
}


def with_units(data, subject, rng):
    count = subject.max() + 1
    return data.assign(
        w=rng.uniform(0.3, 3, count)[subject],
        count=rng.integers(1, 4, count)[subject],
        centre=rng.integers(12, size=count)[subject],
        arm=rng.integers(2, size=count)[subject],
    )


def competing(seed, ties, n=120):
    rng = np.random.default_rng(seed)
    time = rng.exponential(5, n)
    data = pd.DataFrame({"time": np.ceil(time) if ties else time, "cause": rng.integers(4, size=n)})
    return with_units(data.assign(site=rng.integers(3, size=n)), np.arange(n), rng)


def illness(seed, ties, late=False, mixed=False, n=90):
    """Well, ill and dead, with recovery."""
    rng, rows = np.random.default_rng(seed), []
    for subject in range(n):
        now = float(rng.integers(3)) if late else 0.0
        state = "ill" if mixed and rng.random() < 0.3 else "well"
        while state not in ("dead", "none"):
            stay = rng.exponential(4)
            stop = now + (np.ceil(stay) if ties else stay)
            other = "ill" if state == "well" else "well"
            to = rng.choice([other, "dead", "none"], p=[0.5, 0.3, 0.2])
            rows.append((subject, now, stop, state, to))
            now, state = stop, to
    data = pd.DataFrame(rows, columns=["id", "start", "stop", "was", "state"])
    data["state"] = pd.Categorical(data["state"], ["none", "well", "ill", "dead"])
    return with_units(data, data["id"].to_numpy(), rng)


def agrees(fit):
    check = hazreg.crosscheck(fit)
    assert check.ok, check


def test_values_that_r_gives_on_mgus2():
    table = survfit(CAUSES + "1", MGUS).table([240])
    assert list(table) == ["time", "state", *NUMBERS]
    assert_allclose(table["probability"].iloc[1:], [0.0998137, 0.7240280], atol=6e-8)
    assert_allclose(table["se"].iloc[1], 0.0097848, atol=6e-8)
    assert_allclose(survdiff(CAUSES + "sex", MGUS, cause=1).statistic, 1.1945078, atol=6e-8)


@pytest.mark.live_r
@pytest.mark.parametrize("units", UNITS)
@pytest.mark.parametrize("ties", [False, True])
def test_competing_risks_equal_r(units, ties):
    agrees(survfit(CAUSES + "arm", competing(1, ties), **UNITS[units]))
    agrees(survfit(CAUSES + "1", competing(2, ties), **UNITS[units], start_time=2))


@pytest.mark.live_r
@pytest.mark.parametrize("units", UNITS)
@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize(("late", "mixed"), [(0, 0), (1, 0), (0, 1), (1, 1)])
def test_illness_and_death_equal_r(units, ties, late, mixed):
    data = illness(3, ties, late, mixed)
    fit = survfit(MOVES, data, id="id", istate="was", conf_type="log-log", **UNITS[units])
    agrees(fit)
    agrees(fit.refit(start_time=3))


@pytest.mark.live_r
@pytest.mark.parametrize(("late", "mixed"), [(0, 0), (1, 0), (0, 1), (1, 1)])
def test_curves_start_when_rs_do(late, mixed):
    from hazreg.rbridge.session import run_r

    data = illness(3, False, late, mixed)
    source = """function(id, start, stop, was, state) {
      state <- factor(state, 0:3, c("none", "well", "ill", "dead"))
      fit <- survfit(Surv(start, stop, state) ~ 1, id = id, istate = c("well", "ill")[was + 1])
      summary(fit, rmean = 10)$table[c("well", "ill", "dead"), "rmean"]
    }"""
    sent = data.assign(was=1 * (data["was"] == "ill"), state=data["state"].cat.codes.astype(int))
    expected = run_r(
        source, ["survival"], **{name: sent[name].to_numpy() for name in data.iloc[:, :5]}
    )
    fit = survfit("Surv(start, stop, state) ~ 1", data, id="id", istate="was")
    assert_allclose(fit.time_in_state(10)["estimate"], expected, rtol=1e-9)


@pytest.mark.live_r
@pytest.mark.parametrize("rho", [0, 1, -0.5])
@pytest.mark.parametrize("right", ["arm", "site", "site + strata(arm)"])
@pytest.mark.parametrize("ties", [False, True])
def test_grays_test_equals_cmprsk(rho, right, ties):
    for seed, units in enumerate(["plain", "frequency"]):
        agrees(survdiff(CAUSES + right, competing(seed, ties), cause=2, rho=rho, **UNITS[units]))


def test_a_single_cause_is_kaplan_meier_and_the_log_rank_test():
    data = competing(4, True).assign(cause=lambda d: d["cause"].clip(0, 1))
    ordinary = survfit("Surv(time, cause) ~ arm", data)
    table = survfit(CAUSES + "arm", data).table([1, 4, 9])
    assert_allclose(table[NUMBERS][::2], ordinary.table([1, 4, 9])[["survival", *NUMBERS[1:]]])
    states = survfit(CAUSES + "arm", data, cluster="centre")
    clustered = ordinary.refit(data, cluster="centre")
    assert_allclose(states.risk_contrasts(4), clustered.risk_contrasts(4))
    assert_allclose(states.time_in_state(6).iloc[::2, 1:], clustered.rmst(6))
    test = survdiff("Surv(time, cause) ~ arm", data)
    assert survdiff(CAUSES + "arm", data).statistic == test.statistic


def test_split_follow_up_changes_nothing():
    data = competing(5, True).assign(start=0.0, id=lambda d: d.index)
    long = data[data["time"] > 2.5]
    split = pd.concat(
        [data.drop(long.index), long.assign(time=2.5, cause=0), long.assign(start=2.5)]
    )
    formula = "Surv(start, time, factor(cause)) ~ arm"
    whole, parts = survfit(CAUSES + "arm", data), survfit(formula, split, id="id")
    assert_allclose(parts.table([2, 6])[NUMBERS], whole.table([2, 6])[NUMBERS])
    assert_allclose(parts.risk_table([1, 6]), whole.risk_table([1, 6]))
    expected = survdiff(CAUSES + "arm", data, cause=1).statistic
    assert_allclose(survdiff(formula, split, id="id", cause=1).statistic, expected)


def test_predictions_are_the_table_also_after_saving(tmp_path):
    fit = survfit(MOVES, illness(6, True, mixed=True), id="id", istate="was")
    fit.save(tmp_path / "model")
    loaded = hazreg.load(tmp_path / "model")
    assert str(loaded.summary()) == str(fit.summary())
    curves, table = loaded.predict({"arm": [0, 1]}), fit.table([0.5, 5])
    found = curves.conf_int("ill", [0.5, 5]).stack()[["estimate", *NUMBERS[1:]]]
    assert_allclose(found, table[table["state"] == "ill"][NUMBERS])
    spent = fit.time_in_state(7.5).query("state == 'ill'")["estimate"]
    assert_allclose(curves.time_in_state("ill", 7.5)[7.5], spent)
    assert (curves.incidence("ill", 8) > curves.probability("ill", 8)).all(axis=None)


def test_a_landmark_prediction_is_a_later_start():
    fit, new = survfit(CAUSES + "sex", MGUS), {"sex": ["F", "M"]}
    later = fit.refit(start_time=60.5).predict(new).incidence(1, [120])
    assert_allclose(fit.predict(new).given(60.5).incidence(1, [120]), later)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"cause": 1, "weights": "w"}, "sampling weights"),
        ({"cause": 1, "cluster": "centre"}, "clusters"),
        ({"cause": 0}, "means censored"),
        ({}, "which cause"),
    ],
)
def test_grays_test_says_what_it_refuses(keywords, message):
    with pytest.raises(HazregError, match=message):
        survdiff(CAUSES + "arm", competing(7, False), **keywords)


def test_grays_test_refuses_entry_times_and_several_states():
    data = competing(7, False).assign(entry=lambda d: d["time"] / 2)
    with pytest.raises(HazregError, match="delayed entry"):
        survdiff("Surv(entry, time, factor(cause)) ~ arm", data, id=False, cause=1)
    with pytest.raises(HazregError, match="several states"):
        survdiff(MOVES, illness(7, False), id="id", cause="dead")


def test_plots_show_the_estimates():
    fit = survfit(CAUSES + "sex", MGUS)
    ax = fit.plot(1, pvalue=True)
    assert ax.get_ylabel() == "Cumulative incidence of 1"
    assert "Gray's test p = 0.27" in ax.get_legend().get_title().get_text()
    women = fit.table().loc["sex=F"].query("state == '1'")["probability"]
    assert_allclose(ax.lines[0].get_ydata()[1:], women)
    assert [len(panel.collections) for panel in fit.plot_states()] == [3, 3]
