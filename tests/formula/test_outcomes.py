import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from hazreg import HazregError
from hazreg.formula import prepare

ANY = {"outcomes": ("right", "states", "interval")}
INF = np.inf
HISTORY = pd.DataFrame(
    {
        "id": ["p", "q", "p", "r", "r", "r"],
        "start": [1, 0, 0, 0, 2, 5],
        "stop": [3, 2, 1, 2, 4, 6],
        "state": pd.Categorical(
            ["dead", "none", "ill", "ill", "none", "dead"], ["none", "ill", "dead"]
        ),
        "was": ["ill", "well", "well", "well", "ill", "ill"],
        "x": [1, 2, 3, np.nan, 5, 6],
    }
)
STATES = "Surv(start, stop, state) ~ "


def test_a_row_is_in_the_state_that_its_subject_last_entered():
    outcome = prepare(STATES + "1", HISTORY, id="id", **ANY).rows.outcome
    assert outcome.states == ("(s0)", "ill", "dead")
    assert_array_equal(outcome.origin, [1, 0, 0, 0, 1, 1])
    assert outcome.space.labels == ("(s0) -> ill", "ill -> dead")
    named = prepare(STATES + "1", HISTORY, id="id", istate="was", **ANY).rows.outcome
    assert named.states == ("well", "ill", "dead")
    assert_array_equal(named.origin, outcome.origin)


@pytest.mark.parametrize(("right", "subset"), [("x", None), ("1", "!is.na(x)")])
def test_a_row_that_is_left_out_still_moves_its_subject(right, subset):
    frame = prepare(STATES + right, HISTORY, id="id", subset=subset, **ANY)
    assert_array_equal(frame.rows.outcome.origin, [1, 0, 0, 1, 1])
    draw = frame.rows.units.bootstrap(np.random.default_rng(0))
    again = frame.take(draw).rows.outcome
    assert again.states == frame.rows.outcome.states
    assert_array_equal(again.origin, frame.rows.outcome.origin[draw.rows])


def test_a_transition_is_an_ordinary_frame():
    frame = prepare(STATES + "x", HISTORY, id="id", **ANY)
    part = frame.of_transition(frame.rows.outcome.space.transitions[1])
    assert part.design.formula == 'Surv(start, stop, state == "dead") ~ x'
    for rows in (part.rows, part.revised().rows):
        assert (rows.y.event.tolist(), rows.x[:, 0].tolist()) == ([1, 0, 1], [1, 5, 6])


@pytest.mark.parametrize(
    ("changes", "keywords", "message"),
    [
        ({}, {}, "no subject identifier"),
        ({"start": [0.5, 0, 0, 0, 2, 5]}, {"id": "id"}, "id 'p' has overlapping rows"),
        ({"was": "well"}, {"id": "id", "istate": "was"}, "id 'p' is in the state 'well'"),
        ({"state": HISTORY.state.astype(str)}, {"id": "id"}, "which means censored"),
    ],
)
def test_histories_that_cannot_be_read(changes, keywords, message):
    with pytest.raises(HazregError, match=message):
        prepare(STATES + "1", HISTORY.assign(**changes), **keywords, **ANY)


def test_the_censoring_level_must_be_chosen():
    data = pd.DataFrame({"t": [1, 2, 3], "why": ["Cancer", "Censored", "Other"], "k": [0, 1, 2]})
    with pytest.raises(HazregError, match="which means censored"):
        prepare("Surv(t, factor(why)) ~ 1", data, **ANY)
    with pytest.raises(HazregError, match=r"factor\(k\).*k == 2"):
        prepare("Surv(t, k) ~ 1", data, **ANY)
    with pytest.raises(HazregError, match="which means censored"):
        prepare("Surv(t, why) ~ 1", data.astype({"why": "category"}), **ANY)
    with pytest.raises(HazregError, match="'Other', would mean censored"):
        prepare('Surv(t, relevel(factor(why), "Other")) ~ 1', data, **ANY)
    design, rows = prepare('Surv(t, relevel(factor(why), "Censored")) ~ 1', data, **ANY)
    assert rows.outcome.destination.tolist() == [1, -1, 2]
    assert design.rows(data[1:], outcome=True).outcome.destination.tolist() == [-1, 2]
    design, _ = prepare("Surv(t, factor(k)) ~ 1", data, **ANY)
    assert design.rows(data[1:], outcome=True).outcome.destination.tolist() == [1, 2]
    with pytest.raises(HazregError, match="does not take those"):
        prepare("Surv(t, factor(k)) ~ 1", data)


@pytest.mark.parametrize("status", ["vital", "factor(vital)", "ordered(vital)"])
def test_the_alphabet_does_not_choose_the_censoring_level(status):
    def events(*words, levels=None):
        data = pd.DataFrame({"t": [1, 2, 3], "vital": pd.Categorical(words, levels)})
        return prepare(f"Surv(t, {status}) ~ 1", data, **ANY).rows.follow_up.event.tolist()

    with pytest.raises(HazregError, match=r'vital.* == "LEVEL"'):
        events("Died", "Died", "Living")
    assert events("Died", "Died", "Living", levels=["Living", "Died"]) == [True, True, False]
    assert events("Dead", "Dead", "Alive") == [True, True, False]


def test_a_status_of_words_gets_every_level_and_no_suggestion():
    with pytest.raises(HazregError, match=r"'Alive', 'Dead'.*vital == \"LEVEL\""):
        prepare("Surv(t, vital) ~ 1", {"t": [1, 2], "vital": ["Alive", "Dead"]}, **ANY)


VISITS = pd.DataFrame(
    {
        "a": [1, 2, 3, 4, np.nan],
        "b": [np.nan, np.nan, np.nan, 5, np.nan],
        "status": [0, 1, 2, 3, 1],
        "low": [1, 2, np.nan, 4, np.nan],
        "high": [INF, 2, 3, 5, np.nan],
    }
)


@pytest.mark.parametrize(
    "left", ["Surv(a, b, status, type='interval')", "Surv(low, high, type='interval2')"]
)
def test_intervals_as_in_r(left):
    rows = prepare(f"{left} ~ 1", VISITS, **ANY).rows
    assert_array_equal([rows.outcome.lower, rows.outcome.upper], [[1, 2, -INF, 4], [INF, 2, 3, 5]])
    assert rows.n_dropped == 1
    with pytest.raises(HazregError, match="needs right-censored times"):
        _ = rows.y
    with pytest.raises(HazregError, match="prophaz=True"):
        prepare(f"{left} ~ 1", VISITS)


def test_left_censoring_and_the_real_line():
    data, left = {"y": [-1, 2], "seen": [0, 1]}, "Surv(y, seen, type='left') ~ 1"
    outcome = prepare(left, data, real_line=True, **ANY).rows.outcome
    assert_array_equal([outcome.lower, outcome.upper], [[-INF, 2], [-1, 2]])
    outcome = prepare("Surv(y, seen) ~ 1", data, real_line=True, **ANY).rows.outcome
    assert_array_equal([outcome.lower, outcome.upper], [[-1, 2], [INF, 2]])
    with pytest.raises(HazregError, match="negative in row 0"):
        prepare(left, data, **ANY)
    with pytest.raises(HazregError, match="high is later than low in row 3"):
        prepare("Surv(high, low, type='interval2') ~ 1", VISITS[1:], **ANY)
