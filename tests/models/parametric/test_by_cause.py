"""Parametric models of several causes, where constant hazards give a closed form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from state_tables import competing

import hazreg

TIMES = np.array([1.0, 5.0, 20.0])


@pytest.mark.parametrize(("name", "dist"), [("survreg", "exponential"), ("flexsurvreg", "exp")])
def test_incidence_and_its_band(name, dist):
    data = competing()
    fit = getattr(hazreg, name)("Surv(time, factor(status)) ~ z", data, dist=dist)
    group = data[data.z == 1]
    events = np.bincount(group.status)[1:]
    own, other = events / group.time.sum()
    total = own + other
    staying = np.exp(-total * TIMES)
    incidence = own / total * (1 - staying)
    # The slopes of log(incidence) in the two log rates, whose variances are 1 / events.
    shared = TIMES * staying / (1 - staying) - 1 / total
    se = np.sqrt((1 + own * shared) ** 2 / events[0] + (other * shared) ** 2 / events[1])
    bands = hazreg.confidence_bands(fit, {"z": [1]}, TIMES, cause=1)
    assert_allclose(bands["estimate"], incidence, rtol=1e-6)
    assert_allclose(bands["lower"], incidence * np.exp(norm.ppf(0.025) * se), rtol=1e-5)
