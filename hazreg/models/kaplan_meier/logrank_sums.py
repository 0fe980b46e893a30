"""The G-rho tests on arrays: observed and expected events, their covariance, and the statistic."""

import numpy as np

from ...core.arrays import BoolArray, FloatArray, IntArray
from ...core.errors import HazregError
from ...numerics.compiled import interruptible, kernel
from ...numerics.product_limit import Timeline
from ...numerics.significance import wald_statistic


def moments(
    line: Timeline, group: IntArray, groups: int, rho: float
) -> tuple[FloatArray, FloatArray, FloatArray]:
    steps = line.steps
    n, d = steps.at_risk, steps.events
    stress = np.ones(len(n))
    if rho:
        before = steps.before(steps.survival, 1.0)
        if not before.all():
            raise HazregError(
                "The pooled curve falls to 0 before all subjects have entered, so it cannot weight "
                "the later events. Use rho=0, or start at a later time."
            )
        stress = before**rho
    hypergeometric = stress**2 * d * (n - d) / (n**2 * np.maximum(n - 1, 1))
    observed, expected, products = _sweep(
        *line.layout, group, groups, stress, d / n, hypergeometric
    )
    # Each row of the covariance sums to 0, which gives its diagonal without cancellation.
    np.fill_diagonal(products, 0.0)
    products = (products + products.T) / 2
    return observed, expected, np.diag(products.sum(axis=1)) - products


def chi_squared(gap: FloatArray, covariance: FloatArray) -> tuple[float, int]:
    informative = np.diag(covariance) > 0
    if not informative.any():
        raise HazregError(
            "There is nothing to test: no event occurs while two groups of one stratum are at risk "
            "and someone survives it."
        )
    return wald_statistic(gap[informative], covariance[np.ix_(informative, informative)], 1e-10)


@interruptible
@kernel
def _sweep(
    event: BoolArray,
    weights: FloatArray,
    tie_starts: IntArray,
    stratum_ties: IntArray,
    by_entry: IntArray,
    entered: IntArray,
    group: IntArray,
    groups: int,
    stress: FloatArray,
    hazard: FloatArray,
    spread: FloatArray,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Observed and expected events, and the sums over steps of `spread` * n_j * n_k.

    A row of group j adds to the last what the running sum of `spread` * n_k gains while it is at
    risk. That takes time in proportion to the groups, and not to their square.
    """
    observed, expected, products = np.zeros(groups), np.zeros(groups), np.zeros((groups, groups))
    at_risk, running, delayed = np.zeros(groups), np.empty(groups), len(entered) > 0
    for s in range(len(stratum_ties) - 1):
        for k in range(groups):
            running[k] = 0.0
        waiting, stop = tie_starts[stratum_ties[s]], tie_starts[stratum_ties[s + 1]]
        exposure = 0.0
        for g in range(stratum_ties[s], stratum_ties[s + 1]):
            while waiting < (entered[g] if delayed else stop):
                i = by_entry[waiting] if delayed else waiting
                j, weight = group[i], weights[i]
                waiting += 1
                at_risk[j] += weight
                expected[j] -= weight * exposure
                for k in range(groups if delayed else 0):
                    products[j, k] -= weight * running[k]
            exposure += stress[g] * hazard[g]
            term = spread[g]
            for k in range(groups):
                running[k] += term * at_risk[k]
            for i in range(tie_starts[g], tie_starts[g + 1]):
                j, weight = group[i], weights[i]
                at_risk[j] -= weight
                observed[j] += weight * stress[g] * event[i]
                expected[j] += weight * exposure
                for k in range(groups):
                    products[j, k] += weight * running[k]
    return observed, expected, products
