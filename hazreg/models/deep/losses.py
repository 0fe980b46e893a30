"""The losses, in TensorFlow.

Each takes a network's outputs for a batch, the batch's `Targets`, and a vector of settings that
may change without compiling anything again. It returns the loss summed over the weighted rows.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...curves.parametric import FAMILIES
from .backend import tf
from .bins import RANKING_SCALE, smoothing_matrix
from .experts import MAX_LOG_SHAPE, ExpertTerms

_STEEPEST = 15.0
_NORMAL_TAIL = 10.0


class Targets(NamedTuple):
    """One value for each row of a batch. A row of weight 0 is padding."""

    weight: Any
    event: Any
    """0 for a censored row, and otherwise 1, or the number of the cause if there are several."""
    time: Any
    entry: Any
    late: Any
    """1 if the row has an entry time, and 0 if it is at risk from the start."""
    width: Any
    """An event lies in (time - width, time]. 0 for an exact time."""


@dataclass(frozen=True)
class PartialLikelihood:
    """Minus Cox's log partial likelihood within the batch, with Breslow's handling of ties."""

    experts: int = 1
    """With more than one, the outputs are the gate's logits and then the experts' scores."""

    def __call__(self, outputs: Any, targets: Targets, settings: Any) -> Any:
        weight, score, time = targets.weight, outputs[:, 0], targets.time[:, None]
        if self.experts > 1:
            logits, scores = tf.split(outputs, 2, axis=1)
            score = _log_sum_exp(logits + scores, 1) - _log_sum_exp(logits, 1)
        at_risk = _entered(targets) & (targets.time >= time)
        terms = score + tf.math.log(tf.maximum(weight, 1e-30))
        # Every row is in its own risk set, so no sum is empty.
        terms = tf.where(at_risk, terms, tf.constant(-np.inf, terms.dtype))
        return tf.reduce_sum(weight * targets.event * (_log_sum_exp(terms, 1) - score))


@dataclass(frozen=True)
class ExpertLoss:
    """The paper's total loss. Its settings are `ExpertTerms`; times are the prior's z."""

    distribution: str
    delayed_entry: bool
    intervals: bool = False

    def __call__(self, outputs: Any, targets: Targets, settings: Any) -> Any:
        terms = ExpertTerms(*tf.unstack(settings))
        # Experts go along the first axis, so that the arithmetic vectorises over rows.
        logits, location, log_shape = tf.split(tf.transpose(outputs), 3)
        log_gate = logits - _log_sum_exp(logits, 0)
        gate, event = tf.exp(log_gate), targets.event
        log_shape = tf.clip_by_value(log_shape, -MAX_LOG_SHAPE, MAX_LOG_SHAPE)
        shape = tf.exp(log_shape)

        log_density, log_survival = self._log_law(shape * (targets.time - location))
        jacobian = log_shape - tf.math.log(terms.spread) - terms.spread * targets.time
        by_expert = tf.where(event > 0, log_density + jacobian, log_survival)
        if self.intervals:  # log(S(lower) - S(upper))
            at_lower = self._log_law(shape * (targets.time - targets.width - location))[1]
            chance = -tf.math.expm1(tf.minimum(log_survival - at_lower, -1e-30))
            by_expert = tf.where(targets.width > 0, at_lower + tf.math.log(chance), by_expert)
        bound = tf.reduce_sum(gate * by_expert, 0)
        loglik = tf.where(terms.elbo > 0, bound, _log_sum_exp(log_gate + by_expert, 0))
        if self.delayed_entry:
            at_entry = self._log_law(shape * (targets.entry - location))[1]
            loglik -= targets.late * _log_sum_exp(log_gate + at_entry, 0)

        def relative_time(position: Any) -> Any:
            return _tempered_exp(terms.spread * position)

        median = float(FAMILIES[self.distribution].law.quantile(np.array(0.5)))
        predicted = tf.reduce_sum(gate * relative_time(location + median / shape), 0)
        bias = event * tf.square(predicted - relative_time(targets.time))
        prior = terms.prior_scale * tf.square(relative_time(location) - 1)
        prior += terms.prior_shape * tf.square(shape - 1)
        likelihood = event * terms.events + (1 - event) * terms.censored
        by_row = terms.bias * bias - likelihood * loglik + tf.reduce_sum(prior, 0)
        return tf.reduce_sum(targets.weight * by_row)

    def _log_law(self, z: Any) -> tuple[Any, Any]:
        """The log density and log survival function of the standardised log time."""
        if self.distribution == "weibull":
            cumhaz = _tempered_exp(z)
            return z - cumhaz, -cumhaz
        if self.distribution == "loglogistic":
            cumhaz = tf.math.softplus(z)
            return z - 2 * cumhaz, -cumhaz
        log_density = -0.5 * (z * z + math.log(2 * math.pi))
        near, far = tf.minimum(z, _NORMAL_TAIL), tf.maximum(z, _NORMAL_TAIL)
        # Where erfc would underflow, Mills' ratio is a continued fraction.
        inverse_mills = far + 1 / (far + 2 / (far + 3 / (far + 4 / far)))
        beyond = 0.5 * tf.math.erfc(tf.where(near < 0, -near, near) / math.sqrt(2))
        body = tf.where(near < 0, tf.math.log1p(-beyond), tf.math.log(tf.maximum(beyond, 1e-30)))
        tail = log_density - tf.math.log(inverse_mills)
        return log_density, tf.where(z < _NORMAL_TAIL, body, tail)


@dataclass(frozen=True)
class DeepHitLoss:
    """Minus the log-likelihood, plus the ranking loss times the only setting.

    Times are positions among the bins: 2.25 is a quarter of the way through the third.
    """

    causes: int
    bins: int
    ranking: bool

    def __call__(self, outputs: Any, targets: Targets, settings: Any) -> Any:
        head, constants = tf.split(outputs, 2, axis=1)
        smoothing = tf.constant(smoothing_matrix(self.bins), head.dtype)
        logits = tf.reshape(tf.reshape(head, (-1, self.bins)) @ smoothing, tf.shape(head))
        logits = tf.pad(logits + constants, [[0, 0], [0, 1]])  # The last is for no event at all.
        # Each column's bin and cause. No time reaches into the bin of the last.
        place = np.append(np.tile(np.arange(self.bins), self.causes), self.bins)
        cause = np.append(np.repeat(np.arange(self.causes) + 1, self.bins), -1)
        place, cause = (tf.constant(values, head.dtype) for values in (place, cause))

        def passed(position: Any) -> Any:
            return tf.clip_by_value(position[:, None] - place, 0, 1)

        def log_total(shares: Any) -> Any:
            terms = logits + tf.math.log(tf.maximum(shares, 1e-30))
            return _log_sum_exp(tf.where(shares > 0, terms, tf.constant(-np.inf, head.dtype)), 1)

        own_cause = tf.cast(targets.event[:, None] == cause, head.dtype)
        own_bin = tf.cast(tf.math.ceil(targets.time)[:, None] - 1 == place, head.dtype)
        seen = tf.where(targets.event[:, None] > 0, own_cause * own_bin, 1 - passed(targets.time))
        loglik = log_total(seen) - log_total(1 - passed(targets.late * targets.entry))
        loss = -tf.reduce_sum(targets.weight * loglik)
        if not self.ranking:
            return loss
        # Row j's incidence of row i's cause by row i's time is incidence[i, j].
        by_then, mass = own_cause * passed(targets.time), tf.nn.softmax(logits)
        incidence = tf.matmul(by_then, mass, transpose_b=True)
        lead = tf.reduce_sum(by_then * mass, 1, keepdims=True) - incidence
        time, has_event = targets.time[:, None], targets.event > 0
        outlived = (targets.time > time) | ((targets.time == time) & ~has_event)
        pairs = tf.cast(has_event[:, None] & outlived & _entered(targets), head.dtype)
        pairs *= targets.weight[:, None] * targets.weight / tf.reduce_sum(targets.weight)
        return loss + settings[0] * tf.reduce_sum(pairs * tf.exp(-lead / RANKING_SCALE))


def _entered(targets: Targets) -> Any:
    """Whether the row of each column had entered before the time of each row."""
    return (targets.late == 0) | (targets.entry < targets.time[:, None])


def _tempered_exp(x: Any) -> Any:
    """exp(x) up to three million, and its tangent beyond: an extreme row cannot overflow."""
    capped = tf.minimum(x, _STEEPEST)
    return tf.exp(capped) * (1 + (x - capped))


def _log_sum_exp(x: Any, axis: int) -> Any:
    largest = tf.stop_gradient(tf.reduce_max(x, axis))
    return largest + tf.math.log(tf.reduce_sum(tf.exp(x - tf.expand_dims(largest, axis)), axis))
