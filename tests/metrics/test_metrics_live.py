"""The scores beside R's, over ties, weights, strata, clusters and entry times."""

import numpy as np
import pytest
from simulated_follow_up import follow_up

import hazreg
from hazreg import metrics

pytestmark = [pytest.mark.live_r, pytest.mark.parametrize("ties", [False, True])]


def weighted(data, name):
    return {"weights": data.get(name), "weight_type": "frequency" if name == "count" else None}


def assert_agrees(score):
    report = hazreg.crosscheck(score)
    assert report.ok, report


@pytest.mark.parametrize("weights", [None, "count", "share"])
@pytest.mark.parametrize("extras", [(), ("strata",), ("cluster",), ("strata", "cluster")])
@pytest.mark.parametrize("kind", ["harrell", "entry", "uno"])
@pytest.mark.parametrize("tau", [None, 1.0])
def test_concordance(ties, weights, extras, kind, tau):
    d = follow_up(ties=ties)
    keywords = {name: d[{"strata": "site", "cluster": "family"}[name]] for name in extras}
    keywords |= weighted(d, weights) | {"entry": d.entry if kind == "entry" else None, "id": False}
    metric = metrics.uno_concordance if kind == "uno" else metrics.concordance
    assert_agrees(metric(d.time, d.event, d.x, tau=tau, **keywords))


@pytest.mark.parametrize("weights", [None, "count", "share"])
@pytest.mark.parametrize("time", [0.3, 1.0, 2.0])
def test_brier_and_auc(ties, weights, time):
    d = follow_up(ties=ties)
    survival = np.exp(-time * np.exp(d.x))
    assert_agrees(metrics.brier_score(d.time, d.event, survival, time, **weighted(d, weights)))
    assert_agrees(metrics.auc(d.time, d.event, d.x, time, **weighted(d, weights)))
