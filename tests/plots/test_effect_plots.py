import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import hazreg

GBSG = hazreg.datasets.load("gbsg")
FIT = hazreg.coxph("Surv(time, event) ~ hormon + log(nodes) + factor(grade)", GBSG)


@pytest.fixture
def ax():
    figure, axes = pyplot.subplots()
    yield axes
    figure.canvas.draw()
    pyplot.close(figure)


def test_a_curve_has_a_band_on_a_log_axis(ax):
    table = hazreg.effect_curve(FIT, "nodes")
    assert table.plot(ax) is ax
    assert ax.get_yscale() == "log"
    curve, rug = ax.lines[-2:]
    assert_allclose(curve.get_xydata(), table[["nodes", "estimate"]])
    assert np.median(rug.get_xdata()) == FIT.model_frame().table["nodes"].median()
    heights = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose([heights.min(), heights.max()], [table["lower"].min(), table["upper"].max()])


def test_levels_have_bars(ax):
    table = hazreg.effect_curve(FIT, "grade")
    table.plot(ax)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["1", "2", "3"]
    assert_allclose(ax.lines[1].get_ydata().reshape(-1, 3)[:, :2], table[["lower", "upper"]])


def test_standardised_curves_are_drawn_in_full(ax):
    found = hazreg.standardize(FIT, by="hormon", times=[365, 1825], resamples=0)
    line = found.plot(ax).lines[0]
    assert line.get_drawstyle() == "steps-post"
    assert len(line.get_xdata()) > 200
    assert_allclose(line.get_ydata()[[0, -1]], [1, found.survival["estimate"][1]])


def test_two_rows_with_one_label_are_two_curves(ax):
    rows = GBSG[:2].set_axis(["same", "same"])
    hazreg.confidence_bands(FIT, rows).plot(ax)
    times = ax.lines[0].get_xdata()
    assert_allclose([line.get_ydata() for line in ax.lines], FIT.predict(rows).survival(times))
