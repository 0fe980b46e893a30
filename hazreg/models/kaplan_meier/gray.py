"""Gray's (1988) test that groups share the cumulative incidence of one cause, on arrays.

In his notation, group r has Y at risk, survival S and incidence F. Then h = Y / S(t-) is its size
as censoring alone would leave it, and h (1 - F(t-)) is its risk set for the subdistribution hazard.
"""

import numpy as np

from ...core.arrays import BoolArray, FloatArray, IntArray
from ...core.errors import HazregError
from ...data.outcomes import StateOutcome
from ...formula import Rows
from ...numerics.product_limit import Timeline

_MAX_CELLS = 50_000_000
_MAX_GROUPS = 50


def check_design(rows: Rows, group: IntArray) -> None:
    """Refuse the data for which Gray's variance does not hold."""
    outcome, units, y = rows.outcome, rows.units, rows.follow_up
    assert isinstance(outcome, StateOutcome)
    late = np.zeros(len(y), dtype=bool) if y.entry is None else y.entry > y.entry.min()
    row, following = units.continuations(y)
    cell = group if rows.strata is None else group + rows.strata * (group.max() + 1)
    late[following] = cell[row] != cell[following]
    refused = {
        "moves between several states": not outcome.space.is_competing_risks
        or np.ptp(outcome.origin) > 0,
        "delayed entry, gaps or changes of group": late.any(),
        "sampling weights": units.is_sampling,
        "clusters": units.cluster is not None,
    }
    for name, present in refused.items():
        if present:
            raise HazregError(
                f"Gray's test is not valid with {name}. Compare the groups at a chosen time with "
                "survfit(...).risk_contrasts(time, cause=...), or fit a model with finegray() or "
                "coxph()."
            )


def moments(
    line: Timeline, of_cause: BoolArray, group: IntArray, groups: int, rho: float
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Observed and expected events of the cause, and the covariance of their difference."""
    steps, rows = line.steps, line.order.rows
    if groups > _MAX_GROUPS or groups * len(steps.time) > _MAX_CELLS:
        raise HazregError(
            f"Gray's test takes at most {_MAX_GROUPS} groups, and {_MAX_CELLS:,} groups times "
            f"distinct times. There are {groups:,} and {len(steps.time):,}. Merge some groups."
        )
    group, of_cause = group[rows], of_cause[rows]
    at_risk = line.at_risk_by(group, groups)
    kind = np.where(of_cause, group, np.where(line.event, groups + group, 2 * groups))
    cause, other = np.split(line.ending_by(kind, 2 * groups + 1)[:-1], 2)
    with np.errstate(divide="ignore"):
        logs = np.log1p(-np.minimum(_ratio(cause + other, at_risk), 1.0))
    survival = np.exp([steps.running_sum(row) for row in logs])
    before = np.array([steps.before(row, 1.0) for row in survival])
    size = _ratio(at_risk, before)
    incidence = [steps.before(steps.running_sum(row), 0.0) for row in _ratio(cause, size)]
    risk_set = size * (1 - np.array(incidence))
    events, total = cause.sum(axis=0), size.sum(axis=0)
    jump = events / total
    free = 1 - steps.running_sum(jump)
    free_before = steps.before(free, 1.0)
    if rho and (free_before[events > 0] <= 0).any():
        raise HazregError("The pooled incidence reaches 1, so it cannot weight events. Use rho=0.")
    stress = np.where(events > 0, free_before, 1.0) ** rho
    expected = risk_set @ (stress * _ratio(events, risk_set.sum(axis=0)))
    hazard = np.divide(jump, free_before, out=np.zeros(len(jump)), where=free_before != 0)
    covariance = np.zeros((groups, groups))
    for r in range(groups):
        direct = -size * (stress * size[r] / total)
        direct[r] = 0.0
        direct[r] = -direct.sum(axis=0)
        later = np.array([steps.remaining_sum(row) - row for row in direct * hazard])
        odds = _ratio(free, survival[r])
        by_cause = direct + (1 - odds) * later
        spread = _ratio(jump, size[r]) * _tie_correction(events, total * before[r])
        covariance += (by_cause * spread) @ by_cause.T
        spread = _ratio(other[r], size[r] ** 2) * _tie_correction(other[r], at_risk[r])
        covariance += (later * (spread * odds**2)) @ later.T
    return cause @ stress, expected, covariance


def _ratio(top: FloatArray, bottom: FloatArray) -> FloatArray:
    """0 where a group has nobody left."""
    return top / np.where(bottom > 0, bottom, np.inf)


def _tie_correction(events: FloatArray, at_risk: FloatArray) -> FloatArray:
    return 1 - _ratio(np.maximum(events - 1, 0.0), at_risk - 1)
