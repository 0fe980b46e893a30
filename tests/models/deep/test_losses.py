"""Each loss against an independent computation with scipy.stats, in double precision."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from hazreg.core.surv import Surv
from hazreg.models.deep.backend import tf
from hazreg.models.deep.deepsurv_model import _as_ranks
from hazreg.models.deep.experts import ExpertSettings, loss_terms
from hazreg.models.deep.losses import ExpertLoss, PartialLikelihood, Targets
from hazreg.models.deep.prior import Prior

LAWS = {
    "weibull": lambda shape, scale: stats.weibull_min(shape, scale=scale),
    "lognormal": lambda shape, scale: stats.lognorm(1 / shape, scale=scale),
    "loglogistic": lambda shape, scale: stats.fisk(shape, scale=scale),
}
PRIOR = Prior(shape=1.3, log_scale=np.log(40.0))


def targets(weight, event, time, entry=None, dtype=tf.float64, width=0.0):
    late = np.zeros(len(time)) if entry is None else np.isfinite(entry)
    columns = (weight, event, time, 0 * time if entry is None else np.where(late, entry, 0), late)
    columns += (width + 0 * time,)
    return Targets(*(tf.constant(np.asarray(column, float), dtype) for column in columns))


@pytest.mark.parametrize("delayed", [False, True])
@pytest.mark.parametrize(("alpha", "strength"), [(0.0, 0.0), (0.001, 0.01), (0.3, 2.0)])
@pytest.mark.parametrize("elbo", [False, True])
@pytest.mark.parametrize("family", LAWS)
def test_the_papers_loss(family, elbo, alpha, strength, delayed):
    rng = np.random.default_rng(0)
    time, event, weight = rng.gamma(2, 20, 30), rng.random(30) < 0.6, rng.uniform(0.5, 2, 30)
    entry = time * rng.random(30) * (rng.random(30) < 0.5) * delayed
    logits, shape, scale = rng.normal(size=(30, 3)), np.array([0.7, 1.5, 3]), np.array([15, 40, 90])

    gate, law = special.softmax(logits, axis=1), LAWS[family](shape, scale)
    # Densities are per unit of the prior's scale, so that the loss has no unit of time.
    density = law.logpdf(time[:, None]) + PRIOR.log_scale
    by_expert = np.where(event[:, None], density, law.logsf(time[:, None]))
    loglik = (gate * by_expert).sum(1) if elbo else special.logsumexp(by_expert, 1, gate)
    loglik -= np.log((gate * law.sf(entry[:, None])).sum(1))
    bias = (gate @ law.median() - time) ** 2
    prior = strength * (np.sum((scale - 40.0) ** 2) + np.sum((shape - 1.3) ** 2))
    expected = weight @ np.where(event, alpha * bias - (1 - alpha) * loglik, -loglik) + prior

    model = ExpertSettings(3, family, False, elbo, alpha, strength)
    terms, unit = loss_terms(model, PRIOR, weight.sum())
    shared = np.r_[PRIOR.standardise(scale), np.log(shape / PRIOR.shape)]
    outputs = tf.constant(np.hstack([logits, np.tile(shared, (30, 1))]))
    rows = targets(weight, event, PRIOR.standardise(time), PRIOR.standardise(entry))
    ours = ExpertLoss(family, delayed)(outputs, rows, tf.constant(np.array(terms, float)))
    assert unit * float(ours) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("family", LAWS)
@pytest.mark.parametrize("width", [0, 1e-9, 1, 1e4])
def test_wild_rows_have_finite_losses_and_gradients(family, width):
    terms, _ = loss_terms(ExpertSettings(1, family, True, True, 0.001, 0.01), PRIOR, 10)
    z = np.array([-700.0, -30.0, 30.0, 700.0] * 2)
    outputs = tf.constant(np.tile([0.0, 0.0, 3.0], (8, 1)), tf.float32)
    rows = targets(np.ones(8), np.repeat([0, 1], 4), z, z - 1, tf.float32, width)
    with tf.GradientTape() as tape:
        tape.watch(outputs)
        loss = ExpertLoss(family, True, True)(
            outputs, rows, tf.constant(np.array(terms, np.float32))
        )
    assert np.isfinite(float(loss))
    assert np.isfinite(tape.gradient(loss, outputs)).all()


@pytest.mark.parametrize("family", LAWS)
def test_an_event_in_an_interval_has_the_probability_of_that_interval(family):
    lower, upper = np.array([0, 0, 1, 39.9, 100]), np.array([0.01, 30, 2, 40, 150])
    gate, shape, scale = np.array([0.3, 0.7]), np.array([0.7, 3]), np.array([15, 90])
    law = LAWS[family](shape, scale)
    expected = -np.log((law.cdf(upper[:, None]) - law.cdf(lower[:, None])) @ gate).sum()
    terms, _ = loss_terms(ExpertSettings(2, family, False, False, 0, 0), PRIOR, 5)
    outputs = np.r_[np.log(gate), PRIOR.standardise(scale), np.log(shape / PRIOR.shape)]
    time = PRIOR.standardise(upper)
    width = np.minimum(time - PRIOR.standardise(lower), 1e4)
    rows, settings = targets(np.ones(5), np.ones(5), time, width=width), np.array(terms, float)
    ours = ExpertLoss(family, False, True)(np.tile(outputs, (5, 1)), rows, tf.constant(settings))
    assert float(ours) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("z", [9.9, 10.1, 60.0])
def test_the_normal_tail(z):
    terms, _ = loss_terms(ExpertSettings(1, "lognormal", True, False, 0, 0), PRIOR, 1)
    rows, settings = targets([1], [0], np.array([z])), tf.constant(np.array(terms, float))
    ours = ExpertLoss("lognormal", False)(tf.zeros((1, 3), tf.float64), rows, settings)
    assert float(ours) == pytest.approx(-stats.norm.logsf(z), rel=1e-9)


def partial_loss(score, outcome, weight):
    ranks = _as_ranks(outcome)
    rows = targets(weight, ranks.event, ranks.time, ranks.entry)
    return float(PartialLikelihood()(tf.constant(score[:, None]), rows, None))


@pytest.mark.parametrize("delayed", [False, True])
@pytest.mark.parametrize("spread", [1.0, 500.0])
def test_partial_likelihood_with_ties(delayed, spread):
    rng = np.random.default_rng(1)
    time, event = rng.integers(1, 9, 40).astype(float), rng.random(40) < 0.3
    entry = rng.integers(0, time).astype(float) if delayed else np.zeros(40)
    score, weight = rng.normal(0, spread, 40), rng.uniform(0.5, 2, 40)
    expected = 0.0
    for i in np.flatnonzero(event):
        at_risk = (entry < time[i]) & (time[i] <= time)
        expected += weight[i] * (special.logsumexp(score[at_risk], b=weight[at_risk]) - score[i])
    outcome = Surv(time, event, entry if delayed else None)
    assert partial_loss(score, outcome, weight) == pytest.approx(expected, rel=1e-12)


def test_partial_likelihood_is_rs(r_answers):
    answers = r_answers("deep")
    cases = pd.DataFrame(answers["cases"], dtype=float)
    outcome = Surv(cases.time.to_numpy(), cases.event.to_numpy() > 0, cases.entry.to_numpy())
    loss = partial_loss(np.array(answers["cox"]["linear"]), outcome, cases.w)
    assert -loss == pytest.approx(answers["cox"]["loglik"], rel=1e-12)


def test_a_batch_without_events_costs_nothing():
    assert partial_loss(np.arange(4.0), Surv(np.arange(4.0), np.zeros(4, bool)), np.ones(4)) == 0
