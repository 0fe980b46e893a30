"""`plot(profiles)` of models whose curves are steps."""

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import hazreg

VETERAN = hazreg.datasets.load("veteran")


@pytest.mark.parametrize(("model", "keywords"), [("coxph", {}), ("rsf", {"ntree": 5, "seed": 1})])
def test_steps_are_drawn_where_they_are(model, keywords):
    fit = getattr(hazreg, model)("Surv(time, status) ~ karno", VETERAN, **keywords)
    ax = fit.plot({"frail": {"karno": 30}, "fit": {"karno": 90}})
    assert [line.get_label() for line in ax.lines] == ["frail", "fit"]
    times = np.arange(0.5, fit.max_time)
    expected = fit.predict({"karno": [30, 90]}).survival(times).to_numpy()
    for line, curve in zip(ax.lines, expected, strict=True):
        assert line.get_drawstyle() == "steps-post"
        assert_allclose(line.get_ydata()[np.searchsorted(line.get_xdata(), times) - 1], curve)
    pyplot.close(ax.figure)
