"""Write the jumps of a node's curves on the time grid.

With late entrants a node may have nobody at risk at times when its parent has. The hazard at each
time is then that of the deepest node on the path with enough at risk. A child stores what it
inherits from its parent once, for all its leaves. Splits like to set an event apart among few at
risk, where it is then passed over, so a tree's hazards are scaled to expect the events of its bag.
"""

import numpy as np

from ...core.arrays import FloatArray
from ...numerics.compiled import helper_with
from .growing_arrays import ByCause, InBag, Records, Risk
from .walk_kernels import Indices

_helper = helper_with(forceinline=True)


@_helper
def corrected_hazard(risk: Risk, record: int, excess: float) -> float:
    return float(risk.hazard[record] / (1.0 + excess / max(risk.at_risk[record], 1e-100)))


@_helper
def write_leaf(
    moment: Indices, hazard: FloatArray, cell: Indices, cells: Indices, jumps: FloatArray
) -> tuple[int, float]:
    """Write a leaf's jumps, at most two for each time of the grid. Return count and mortality."""
    count = 0
    for i in range(len(moment) - 1, -1, -1):
        cells[np.uint32(count)], jumps[np.uint32(count)] = cell[moment[i] >> 1], hazard[i]
        count += hazard[i] > 0
    mortality = 0.0
    for i in range(count):
        mortality += jumps[i] * (cell[-1] + 1 - cells[i])
    kept = i = 0
    while i < count:
        here, total, fall, first = cells[i], 0.0, 0.0, i
        while i < count and cells[i] == here:
            total += jumps[i]
            fall += (1.0 - fall) * jumps[i]
            i += 1
        cells[kept], jumps[kept] = here, min(fall, 1.0)
        kept += 1
        if i - first > 1:
            cells[kept], jumps[kept] = here, min(fall - total, 0.0)
            kept += 1
    return kept, mortality


@_helper
def _share_out(data: Records, node: InBag, last: int, shares: FloatArray) -> None:
    """Each cause's share of the events at the time whose last record is `last`."""
    if len(shares) == 1:
        shares[0] = 1.0
        return
    for cause in range(len(shares)):
        shares[cause] = 0.0
    i, events = last, 0.0
    while i >= 0 and node.moment[i] >> 1 == node.moment[last] >> 1:
        event = node.weight[i] * (node.moment[i] & 1)
        shares[data.cause[node.record[i]]] += event
        i, events = i - 1, events + event
    for cause in range(len(shares)):
        shares[cause] /= events


@_helper
def write_incidences(
    data: Records, node: InBag, hazard: FloatArray, room: ByCause, cells: Indices, jumps: FloatArray
) -> int:
    """Write a leaf's Aalen-Johansen jumps, at most two for each cause and cell. Return count."""
    causes, count, i = len(room.shares), 0, len(node.moment) - 1
    while i >= 0:
        cell, alive = data.cell[node.moment[i] >> 1], 1.0
        for cause in range(causes):
            room.falls[cause] = room.totals[cause] = 0.0
        while i >= 0 and data.cell[node.moment[i] >> 1] == cell:
            if hazard[i] > 0:
                _share_out(data, node, i, room.shares)
                for cause in range(causes):
                    room.falls[cause] += alive * (hazard[i] * room.shares[cause])
                    room.totals[cause] += hazard[i] * room.shares[cause]
                alive *= 1.0 - hazard[i]
            i -= 1
        for cause in range(causes):
            fall, total = room.falls[cause], room.totals[cause]
            if total > 0:
                cells[count], jumps[count] = cell * causes + cause, min(fall, 1.0)
                count += 1
            if total > fall:
                cells[count], jumps[count] = cell * causes + cause, fall - total
                count += 1
    return count


@_helper
def write_hazards(
    data: Records,
    node: InBag,
    risk: Risk,
    needed: float,
    child_at_risk: FloatArray,
    least: float,
    excess: float,
    shares: FloatArray,
    cells: Indices,
    jumps: FloatArray,
) -> tuple[int, float, float]:
    """Write a node's hazard in each cell, from the times when it has `needed` at risk and its
    child has fewer than `least`. Return count, mortality, and the events expected of the child.
    """
    count, mortality, expected, causes = 0, 0.0, 0.0, len(shares)
    for i in range(len(node.moment) - 1, -1, -1):
        if risk.hazard[i] > 0 and risk.at_risk[i] >= needed and child_at_risk[i] < least:
            cell, hazard = data.cell[node.moment[i] >> 1], corrected_hazard(risk, i, excess)
            _share_out(data, node, i, shares)
            for cause in range(causes):
                if shares[cause] == 0:
                    continue
                slot, entry = cell * causes + cause, max(count - causes, 0)
                while entry < count and cells[entry] != slot:
                    entry += 1
                if entry == count:
                    cells[count], jumps[count] = slot, 0.0
                    count += 1
                jumps[entry] += hazard * shares[cause]
            mortality += hazard * (data.cell[-1] + 1 - cell)
            expected += risk.hazard[i] * child_at_risk[i]
    return count, mortality, expected
