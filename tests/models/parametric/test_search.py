"""The search for the maximum recovers from a poor step, and owns up to a local maximum."""

import numpy as np
import pandas as pd
import pytest

from hazreg import HazregWarning, survreg
from hazreg.data.outcomes import IntervalOutcome
from hazreg.models.parametric.families import LocationScale
from hazreg.models.parametric.frailty import MarginalLikelihood


def test_a_frailty_likelihood_does_not_depend_on_where_it_was_last_computed():
    times = np.exp(0.005 * np.random.default_rng(0).normal(size=30))
    likelihood = MarginalLikelihood(
        *(LocationScale(law_name="extreme", n_bends=1), np.ones((30, 1))),
        *(IntervalOutcome(times, times), np.ones(30), None, None, np.arange(30) % 3, "gaussian"),
    )
    near, far = np.array([0.0, np.log(0.005)]), np.array([2.0, -1.0])
    first = likelihood.at(near, 0.5).derivatives[0]
    assert likelihood.at(far, 0.5).means.max() < -1.5
    assert likelihood.at(near, 0.5).derivatives[0] == pytest.approx(first, abs=1e-8)


def test_a_fit_that_the_null_model_beats_has_not_converged():
    """With entry times a t distribution can tend to a Pareto one, far from its local maximum."""
    rng = np.random.default_rng(47)
    data = pd.DataFrame({"x": rng.normal(size=60), "entry": rng.uniform(0, 1, 60)})
    time = data.entry + rng.lognormal(0, 1.2, 60)
    data = data.assign(time=time.clip(upper=5), event=time < 5)
    with pytest.warns(HazregWarning, match="did not converge"):
        fit = survreg("Surv(entry, time, event) ~ x", data, dist="t", id=False)
    assert fit.llnull > fit.llf
    assert not fit.converged
