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
from .experts import MAX_LOG_SHAPE, ExpertTerms

_STEEPEST = 15.0
_NORMAL_TAIL = 10.0


class Targets(NamedTuple):
    """One value for each row of a batch. A row of weight 0 is padding."""

    weight: Any
    event: Any
    time: Any
    entry: Any
    late: Any
    """1 if the row has an entry time, and 0 if it is at risk from the start."""
    width: Any
    """An event lies in (time - width, time]. 0 for an exact time."""


@dataclass(frozen=True)
class PartialLikelihood:
    """Minus Cox's log partial likelihood within the batch, with Breslow's handling of ties."""

    def __call__(self, outputs: Any, targets: Targets, settings: Any) -> Any:
        weight, score, time = targets.weight, outputs[:, 0], targets.time[:, None]
        entry = tf.where(targets.late > 0, targets.entry, tf.constant(-np.inf, time.dtype))
        at_risk = (targets.time >= time) & (entry < time)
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


def _tempered_exp(x: Any) -> Any:
    """exp(x) up to three million, and its tangent beyond: a wild row cannot overflow."""
    capped = tf.minimum(x, _STEEPEST)
    return tf.exp(capped) * (1 + (x - capped))


def _log_sum_exp(x: Any, axis: int) -> Any:
    largest = tf.stop_gradient(tf.reduce_max(x, axis))
    return largest + tf.math.log(tf.reduce_sum(tf.exp(x - tf.expand_dims(largest, axis)), axis))
