"""The G-rho tests on arrays: observed and expected events, their covariance, and the statistic."""

from collections.abc import Sized

import numpy as np

from ...core.arrays import BoolArray, FloatArray, IntArray
from ...core.errors import HazregError
from ...core.surv import Surv
from ...data.units import SamplingUnits
from ...numerics.compiled import count_for_kernel, interruptible, kernel
from ...numerics.product_limit import Counts, ProductLimit, Timeline
from ...numerics.risksets import RiskSets
from ...numerics.risksets.sweeps import two_sum

_MAX_ROBUST_CELLS = 100_000_000


def moments(
    line: Timeline, group: IntArray, groups: int, rho: float
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Observed and expected events, and the hypergeometric covariance of their difference."""
    stresses = _stress(line.steps, rho) if rho else np.empty(0)
    observed, expected, products, compared = _sweep(
        *line.layout, group[line.order.rows], count_for_kernel(groups, 2), stresses
    )
    # Rounding must leave no trace of a variance to a group that is never compared with another.
    products[~compared], products[:, ~compared] = 0.0, 0.0
    expected[~compared] = observed[~compared]
    # Each row of the covariance sums to 0, which gives its diagonal without cancellation.
    np.fill_diagonal(products, 0.0)
    products = (products + products.T) / 2
    return observed, expected, np.diag(products.sum(axis=1)) - products


def robust_covariance(
    line: Timeline, group: IntArray, groups: int, rho: float, units: SamplingUnits
) -> FloatArray:
    """That of observed less expected, which is a Cox model's score for the groups' indicators."""
    if len(group) * groups > _MAX_ROBUST_CELLS:
        raise HazregError(
            f"The robust test takes at most {_MAX_ROBUST_CELLS:,} rows times groups, and there are "
            f"{len(group):,} rows in {groups:,} groups. Merge some of the groups."
        )
    sets = RiskSets(
        Surv(line.order.time, line.event, line.entry), line.weights, line.strata, "breslow"
    )
    rows = line.order.rows
    indicators = np.eye(groups)[group[rows][sets.order.rows]]
    totals, shares = sets.totals_and_means(sets.weighted(np.ones(len(rows))), indicators)
    increments = sets.term_weights / totals
    scores = sets.score_sums(
        indicators,
        np.ones(len(rows)),
        sets.while_at_risk(increments),
        increments,
        shares,
        units.influence_weights[rows],
        None if units.groups is None else units.groups[rows],
        _stress(line.steps, rho)[sets.event_ties],
    )
    return scores.T @ scores


def _stress(steps: ProductLimit, rho: float) -> FloatArray:
    """The weight of the events at each step: the pooled survival just before, to the power rho."""
    if not rho:
        return np.ones(len(steps.time))
    before = steps.before(steps.survival, 1.0)
    if not before.all():
        raise HazregError(
            "The pooled curve falls to 0 before all subjects have entered, so it cannot weight "
            "the later events. Use rho=0, or start at a later time."
        )
    return before**rho


def informative_groups(covariance: FloatArray) -> BoolArray:
    """The groups that are ever compared, by the hypergeometric `covariance`, whose 0 is exact."""
    informative = np.diag(covariance) > 0
    if not informative.any():
        raise HazregError(
            "There is nothing to test: no event occurs while two groups of one stratum are at risk "
            "and someone survives it."
        )
    return informative


@interruptible
@kernel
def _sweep(
    event: Counts,
    weights: FloatArray,
    tie_starts: IntArray,
    stratum_ties: IntArray,
    by_entry: IntArray,
    entered: IntArray,
    group: IntArray,
    each_group: Sized,
    stresses: FloatArray,
) -> tuple[FloatArray, FloatArray, FloatArray, BoolArray]:
    """Observed and expected events, the sums over steps of spread * n_j * n_k, and who is compared.

    A row of group j adds to those sums what the running sum of spread * n_k gains while it is at
    risk. That takes time in proportion to the groups, and not to their square. A comparison is a
    step with a spread and with several groups at risk. Those are counted in whole numbers.
    """
    groups, delayed = len(each_group), len(entered) > 0
    observed, expected, products = np.zeros(groups), np.zeros(groups), np.zeros((groups, groups))
    at_risk, running, count = np.zeros(groups), np.empty(groups), 0
    rows, compared = np.zeros(groups, np.int64), np.zeros(groups, np.int64)
    present = comparisons = 0
    for s in range(len(stratum_ties) - 1):
        for k in range(groups):
            running[k] = 0.0
        waiting, stop = tie_starts[stratum_ties[s]], tie_starts[stratum_ties[s + 1]]
        exposure = n = lost = 0.0
        for g in range(np.uint64(stratum_ties[s]), np.uint64(stratum_ties[s + 1])):
            arrived = entered[g] if delayed else stop
            count += arrived - waiting
            for place in range(np.uint64(waiting), np.uint64(arrived)):
                i = np.uint64(by_entry[place]) if delayed else place
                j, weight = np.uint64(group[i]), weights[i]
                at_risk[j] += weight
                present += rows[j] == 0
                rows[j] += 1
                compared[j] -= comparisons
                n, lost = two_sum(n, lost, weight)
                expected[j] -= weight * exposure
                for k in range(groups if delayed else 0):
                    products[j, k] -= weight * running[k]
            waiting, events, censored = arrived, 0.0, 0.0
            first, last = np.uint64(tie_starts[g]), np.uint64(tie_starts[g + np.uint64(1)])
            for i in range(first, last):
                events += weights[i] * event[i]
                censored += weights[i] - weights[i] * event[i]
                n, lost = two_sum(n, lost, -weights[i])
            count -= np.int64(last - first)
            if count == 0:  # An empty risk set weighs exactly 0, whatever rounding has left.
                n = lost = 0.0
            survivors = n + lost + censored
            total, stress = survivors + events, stresses[g] if len(stresses) else 1.0
            hazard = events / total
            exposure += stress * hazard
            spread = stress**2 * hazard * survivors / (total * max(total - 1, 1.0))
            comparisons += (spread > 0) & (present > 1)
            for k in range(groups):
                running[k] += spread * at_risk[k]
            for i in range(first, last):
                j, weight = np.uint64(group[i]), weights[i]
                at_risk[j] -= weight
                rows[j] -= 1
                present -= rows[j] == 0
                compared[j] += comparisons
                observed[j] += weight * stress * event[i]
                expected[j] += weight * exposure
                for k in range(groups):
                    products[j, k] += weight * running[k]
    return observed, expected, products, compared > 0
