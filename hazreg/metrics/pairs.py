"""Harrell's and Uno's concordance, as R's survival::concordance defines them.

Under competing risks a case is also paired with those who had another event no later (Wolbers and
others, 2014). With G the chance of being uncensored, Uno's weights are then those of R's
pec::cindex: 1 / [G(Ti-) G(Tj-)] for such a pair, and 1 / [G(Ti-) G(Ti)] for the others.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core import options
from ..core.arrays import FloatArray, IntArray
from ..core.errors import HazregError, warn
from ..curves import StateCurves, SurvivalCurves
from ..curves.step import latest_tied
from ..numerics.product_limit import Timeline
from ..numerics.risksets import sort_by_time
from ..numerics.sorting import sort_times
from .censoring import chance_observed, chance_of_staying, read_censoring
from .inputs import Scored, in_days, read_numbers, read_scored
from .pair_kernel import count_pairs, rank_sorted, sum_passed, tree_levels
from .score import PROBABILITY, Score

EMPTIED = "the Kaplan-Meier curve falls to 0 before all subjects have entered"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Concordance(Score):
    """A concordance and its weighted counts of pairs. It is NaN if no pair can be compared.

    Examples:
        >>> import hazreg
        >>> gbsg = hazreg.datasets.load("gbsg")
        >>> c = hazreg.metrics.concordance(gbsg.time, gbsg.event, gbsg.nodes)
        >>> round(c.estimate, 3), c.concordant, c.discordant
        (0.645, 78870.0, 40214.0)
    """

    concordant: float
    """Pairs in which the higher risk score had the earlier event."""
    discordant: float
    """Pairs in which it had the later time."""
    tied: float
    """The pairs with equal risk scores, which count as half concordant."""


class Pairs:
    """The comparable pairs of some rows, sorted once to score many predictions.

    ``Pairs(Scored(surv, units, strata)).estimate(risk)`` checks nothing and skips the standard
    error, for loops such as permutation importance.
    """

    def __init__(
        self,
        scored: Scored,
        *,
        tau: float | None = None,
        uno: bool = False,
        censoring: Timeline | None = None,
        rounding: float = 0.0,
    ) -> None:
        self._scored, self._name = scored, "Uno's concordance" if uno else "concordance"
        self._tau, self._own_censoring, self._rounding = tau, censoring is None, rounding
        self._line = line = Timeline(scored.surv, scored.weights, scored.strata)
        self._cases = line.event if scored.competing is None else scored.cases[line.order.rows]
        if uno:
            inverse = _inverse(chance_observed(line, censoring))
        else:
            inverse = np.ones(len(line.order.tie_starts) - 1)
        as_case = inverse if scored.competing is None else inverse.copy()
        if tau is not None:
            last = latest_tied(options.number("tau", tau, 0))
            as_case[line.order.time.take(line.order.tie_starts[:-1]) > last] = 0.0
        if scored.competing is None:
            self._time_weights = np.square(as_case, out=as_case)
        else:
            partner = inverse * _inverse(chance_of_staying(line, censoring)) if uno else inverse
            self._inverse, self._case_weights = inverse, as_case
            self._time_weights = np.where(as_case == 0, 0.0, as_case * partner)
        if uno:
            del line.steps  # The trees take over their memory, which is quicker than new.

    def estimate(self, risk: FloatArray) -> float:
        """The concordance of `risk`, a score for each row with none missing."""
        return _share(*self._count(risk, np.empty(0), np.empty(0)))

    def score(self, risk: FloatArray) -> Concordance:
        """The concordance of `risk`, with its standard error."""
        won, met = np.zeros((2, len(self._line.event)))
        concordant, tied, comparable = self._count(risk, won, met)
        estimate = _share(concordant, tied, comparable)
        won -= np.multiply(met, estimate, out=met)
        won *= np.divide(self._line.weights, comparable or math.nan, out=met)
        return Concordance(
            self._name,
            estimate,
            self._line.unsorted(won),
            self._scored,
            PROBABILITY,
            (risk, self._tau) if self._own_censoring else None,
            concordant=concordant,
            discordant=max(comparable - concordant - tied, 0.0),
            tied=tied,
        )

    def _count(
        self, risk: FloatArray, won: FloatArray, met: FloatArray
    ) -> tuple[float, float, float]:
        line = self._line
        ranks, distinct = dense_ranks(risk[line.order.rows], line.strata, self._rounding)
        levels = tree_levels(distinct)
        counts = count_pairs(self._cases, *line.layout, self._time_weights, ranks, levels, won, met)
        if self._scored.competing is None:
            return counts
        cases, others, step = self._cases, line.event & ~self._cases, line.last_step
        as_case = np.where(cases, self._case_weights[step], 0.0)
        as_other = np.where(others, self._inverse[step], 0.0)
        order = line.order.tie_starts, line.order.stratum_ties, ranks, levels
        earlier = sum_passed(as_other * line.weights, as_case != 0, *order, True) * as_case
        if len(won):
            later = sum_passed(as_case * line.weights, others, *order, False)
            later *= np.where(later[2] == 0, 0.0, as_other)
            won += earlier[0] + earlier[1] / 2 + later[2] - later[0] - later[1] / 2
            met += earlier[2] + later[2]
        concordant, tied, comparable = (earlier @ line.weights + counts).tolist()
        return concordant, tied, comparable


def _inverse(chance: FloatArray) -> FloatArray:
    """In place, and 0 for a chance of 0."""
    chance[chance == 0] = np.inf
    return np.reciprocal(chance, out=chance)


def dense_ranks(
    values: FloatArray, strata: IntArray | None = None, rounding: float = 0.0
) -> tuple[IntArray, int]:
    """Ranks from 0 by stratum and then by value, and their number.

    Values share a rank if they are equal, or differ by no more than the share `rounding`.
    """
    if strata is None:
        rows, ascending = sort_times(values)
        return rank_sorted(ascending, rows, np.empty(0, np.int64), rounding)
    order = sort_by_time(values, strata)
    return rank_sorted(order.time, order.rows, strata, rounding)


def concordance(
    time: Any,
    event: Any,
    risk: Any,
    *,
    cause: Any = None,
    entry: Any = None,
    strata: Any = None,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
    tau: float | None = None,
) -> Concordance:
    """Harrell's C: the share of comparable pairs in which the higher risk has the earlier event.

    Args:
        time: The end of each row's follow-up. Durations count in days.
        event: Whether it ended in an event: 0/1, 1/2 or False/True. With `cause` it is the
            status: codes in which 0 means censored, or a Categorical whose first category does.
        risk: A score for each row, higher meaning an earlier event, such as ``fit.risk(data)``.
        cause: The kind of event to score, under competing risks. A subject with another kind stays
            at risk for ever (Wolbers and others, 2009). `uno_concordance` allows for censoring.
        entry: The start of each row's follow-up, for delayed entry or (start, stop] data.
        strata: Labels. Only rows with the same label are compared.
        weights: A weight for each row.
        weight_type: "frequency" if a row stands for that many observed subjects, or "sampling" for
            survey, case-cohort or inverse-probability weights. Whole numbers need it.
        id: The subject of each row, or False if every row is a different subject. With `entry`,
            this or `cluster` is needed if one row could continue another.
        cluster: Labels of independent groups of subjects, for the standard error.
        tau: Only events up to this time count.

    Returns:
        A `Score` with `estimate` and `se`. Both are NaN if no pair can be compared.

    Examples:
        >>> import hazreg
        >>> data = hazreg.datasets.load("gbsg")
        >>> score = hazreg.metrics.concordance(data.time, data.event, data.nodes)
        >>> round(score.estimate, 3), round(score.se, 3)
        (0.645, 0.016)

    References:
        Harrell, Califf, Pryor, Lee and Rosati (1982).
    """
    scored = read_scored(
        time, event, risk, cause=cause, entry=entry, strata=strata,
        weights=weights, weight_type=weight_type, id=id, cluster=cluster,
    )  # fmt: skip
    tau = in_days("tau", tau, time)
    return Pairs(scored, tau=tau).score(_read_risk(risk, len(scored)))


def uno_concordance(
    time: Any,
    event: Any,
    risk: Any,
    *,
    cause: Any = None,
    entry: Any = None,
    strata: Any = None,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
    tau: float | None = None,
    censoring: Any = None,
) -> Concordance:
    """Uno's C, which weights pairs so that the result does not depend on the censoring.

    Args:
        time, event, risk, entry, strata, weights, weight_type, id, cluster: As for `concordance`.
        cause: The kind of event to score, under competing risks. That gives Wolbers' concordance,
            as in R's ``pec::cindex``.
        tau: Only events up to this time count. Choose one at which many are still at risk.
        censoring: ``(time, event)`` or ``(time, event, weights)`` of other rows, such as the
            training rows, from which to estimate censoring. Events after all of those have been
            censored do not count. By default it is estimated from the scored rows, by stratum.

    Returns:
        As `concordance`.

    Examples:
        >>> import hazreg
        >>> data = hazreg.datasets.load("gbsg")
        >>> score = hazreg.metrics.uno_concordance(data.time, data.event, data.nodes, tau=1825)
        >>> round(score.estimate, 3)
        0.63

    References:
        Uno, Cai, Pencina, D'Agostino and Wei (2011); Wolbers, Blanche, Koller, Witteman and
        Gerds (2014).
    """
    scored = read_scored(
        time, event, risk, cause=cause, entry=entry, strata=strata,
        weights=weights, weight_type=weight_type, id=id, cluster=cluster,
    )  # fmt: skip
    tau = in_days("tau", tau, time)
    pairs = Pairs(scored, tau=tau, uno=True, censoring=read_censoring(censoring, scored))
    score = pairs.score(_read_risk(risk, len(scored)))
    if math.isnan(score.concordant):
        warn(f"Uno's concordance is NaN: {EMPTIED}.")
    return score


def _read_risk(risk: Any, size: int) -> FloatArray:
    if isinstance(risk, SurvivalCurves | StateCurves):
        raise HazregError(
            "Concordance needs one risk score per row, not curves. Pass fit.risk(data), or "
            "the risk by a time t: 1 - curves.survival(t), or curves.incidence(cause, t)."
        )
    return read_numbers("risk", risk, size)


def _share(concordant: float, tied: float, comparable: float) -> float:
    return min(max((concordant + tied / 2) / comparable, 0.0), 1.0) if comparable > 0 else math.nan
