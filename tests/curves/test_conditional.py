import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad

import hazreg
from hazreg import HazregError

GBSG = hazreg.datasets.load("gbsg")
NEW = pd.DataFrame({"nodes": [1, np.nan, 20]}, index=list("abc"))

pytestmark = pytest.mark.filterwarnings("ignore:The time .* is far beyond")


@pytest.mark.parametrize("start", [0, 500, 50_000])
def test_the_exponential_has_no_memory(start):
    fit = hazreg.hare("Surv(time, event) ~ nodes", GBSG, basis=["nodes"])
    rate = np.exp(fit.params.iloc[0] + fit.params["nodes"] * NEW["nodes"])
    curves = fit.predict(NEW).given(start)
    assert_allclose(curves.survival(start + 700).iloc[:, 0], np.exp(-700 * rate))
    assert_allclose(curves.density(start + 700).iloc[:, 0], rate * np.exp(-700 * rate))
    assert_allclose(curves.median() - start, np.log(2) / rate)
    assert_allclose(curves.mean() - start, 1 / rate)
    assert_allclose(curves.rmst(start + 700) - start, -np.expm1(-700 * rate) / rate)
    assert_allclose(curves.rmst(start / 2), start / 2 + 0 * rate)
    assert_allclose(curves.quantile(0), start + 0 * rate)
    assert_allclose(curves.survival(start / 2).iloc[:, 0], 1 + 0 * rate)


def test_each_subject_may_have_its_own_time():
    plain = hazreg.hare("Surv(time, event) ~ nodes", GBSG).predict({"nodes": [1, 5, 20]})
    curves = plain.given([100, np.nan, 900])
    assert_allclose(curves.at(curves.quantile(0.3)), [0.7, np.nan, 0.7])
    area = quad(lambda t: plain.survival(t).iloc[2, 0], 900, 2000)[0]
    assert_allclose(curves.rmst(2000)[2], 900 + area / plain.survival(900).iloc[2, 0], rtol=1e-7)
    with pytest.raises(HazregError, match="each of the 3"):
        plain.given([1, 2])


def test_kaplan_meier_given_a_time_is_that_of_the_survivors():
    formula, new, times = "Surv(time, event) ~ hormon", {"hormon": [0, 1]}, [0, 730, 731, 2000]
    curves = hazreg.survfit(formula, GBSG).predict(new).given(730)
    landmark = hazreg.survfit(formula, GBSG.query("time > 730")).predict(new)
    for method, argument in [("survival", times), ("cumhaz", times), ("rmst", times)]:
        assert_allclose(getattr(curves, method)(argument), getattr(landmark, method)(argument))
    assert_allclose(curves.quantile([0.1, 0.3, 0.99]), landmark.quantile([0.1, 0.3, 0.99]))


def test_cox_curves_and_a_time_that_nobody_outlives():
    plain = hazreg.coxph("Surv(time, event) ~ nodes", GBSG).predict(NEW)
    survival = plain.survival([365, 1000])
    assert_allclose(plain.given(365).survival(1000)[1000], survival[1000] / survival[365])
    ended = hazreg.survfit("Surv(t, e) ~ 1", {"t": [1, 2], "e": [1, 1]}).predict().given([1, 2])
    assert_allclose(ended.survival(1.5)[1.5], [1, np.nan])
