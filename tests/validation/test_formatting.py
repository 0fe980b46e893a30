"""Scores in the forms of a paper."""

import pytest

import hazreg

DATA = hazreg.datasets.load("gbsg")
NEW, NAME = DATA[1::2], "=<b>50% & more"
FIT = hazreg.coxph("Surv(time, event) ~ log(nodes) + hormon", DATA[::2])
SMALL = hazreg.coxph("Surv(time, event) ~ hormon", DATA[::2])


def test_an_estimate_stands_with_its_interval_and_level():
    scores = hazreg.evaluate(FIT, NEW, times=1825, alpha=0.1)
    cell = "{estimate:.2f} ({lower:.2f} to {upper:.2f})".format(**scores.loc["auc"])
    frame = scores.formatted("auc", digits=2).to_frame()
    assert frame.to_dict("index") == {"AUC": {"Time": "1825", "Estimate (90% CI)": cell}}
    with pytest.raises(hazreg.HazregError, match="brier"):
        scores.formatted(["brie"])


def test_a_comparison_has_each_difference_beside_its_model():
    found = hazreg.compare({"full": FIT, "small": SMALL}, NEW, times=[730, 1825])
    cells = found.formatted("brier").to_frame()["Difference (95% CI)"].tolist()
    first, second = found.differences.estimate["brier"]
    assert [cell[:5] for cell in cells] == ["", f"{first:.3f}", "", f"{second:.3f}"]


@pytest.mark.parametrize(
    "analysis",
    [
        lambda: hazreg.compare({NAME: FIT, "small": SMALL}, NEW),
        lambda: hazreg.decision_curve({NAME: FIT}, NEW, 1825, thresholds=[0.4, 0.5]),
        lambda: hazreg.explain(FIT, NEW[:1].set_axis([NAME])),
    ],
)
def test_users_text_stays_text(analysis):
    found = analysis()
    assert "<b>" not in found.to_html()
    assert r"50\% \& more" in found.to_latex()
    assert "'=<b>" in found.to_csv()


def test_the_other_tables_have_their_rows_and_notes():
    calibration = hazreg.calibrate(FIT, NEW, 1825, resamples=0)
    assert calibration.to_frame().iloc[0, 0] == f"{calibration.table.estimate['observed']:.3f}"
    assert "when a column is shuffled" in hazreg.importance(FIT, NEW).formatted().to_markdown()
    frame = hazreg.partial_dependence(FIT, "nodes", [1, 9], times=365).formatted().to_frame()
    assert (frame.index.tolist(), frame.columns.tolist()) == (["1", "9"], ["365"])
