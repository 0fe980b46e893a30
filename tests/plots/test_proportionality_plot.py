import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

from hazreg import HazregError, coxph
from hazreg.datasets import load


@pytest.fixture
def test():
    yield coxph("Surv(time, status) ~ karno + celltype", load("veteran")).zph()
    pyplot.close("all")


def test_a_panel_for_each_term(test):
    first, second = test.plot()
    assert first.get_title() == "karno  (p < 0.001)"
    assert (first.get_ylabel(), second.get_ylabel()) == (
        "Coefficient",
        "Multiple of the fitted effect",
    )
    assert len(first.collections[0].get_offsets()) == 128
    ticks = [float(label.get_text()) for label in first.get_xticklabels()]
    time = test.scaled_residuals.index
    assert_allclose(first.get_xticks(), np.interp(ticks, time, test.transformed_time))


def test_two_degrees_of_freedom_give_the_least_squares_line(test):
    _, ax = pyplot.subplots()
    assert test.plot("karno", df=2, ax=ax) is ax
    line = np.polyfit(test.transformed_time, test.scaled_residuals["karno"], 1)
    assert_allclose(ax.lines[0].get_ydata(), np.polyval(line, ax.lines[0].get_xdata()))


def test_refusals(test):
    with pytest.raises(HazregError, match="Did you mean 'karno'"):
        test.plot("karn")
    with pytest.raises(HazregError, match="must hold 2 axes"):
        test.plot(ax=pyplot.subplots()[1])
