"""Grow log-rank trees.

A tree works on records, sorted once by descending time. Splits partition them stably, so every
node stays sorted, and a running sum of weights is the number at risk. A row that enters late has
a second record, of negative weight, which takes it out of the risk set again.

With Y at risk, d events and L at risk on the left at each event time, the log-rank statistic is
U^2 / V. U sums, over the left child, each record's weight times (its event - the node's
Nelson-Aalen estimate at its time). V sums c L (Y - L), where c = d (Y - d) / (Y^2 (Y - 1)). Only
L depends on the split, so one pass without branches scores `LANES` candidates at once.

With late entrants a node may have nobody at risk at times when its parent has. The hazard at each
time is then that of the deepest node on the path with enough at risk. A child stores what it
inherits from its parent once, for all its leaves. Splits like to set an event apart among few at
risk, where it is then passed over, so a tree's hazards are scaled to expect the events of its bag.

Under competing risks each cause has such a table of numbers at risk and events, and the statistic
is the sum of w U^2 / V, with the causes' weights w. Ishwaran et al. (2014) pool the tables instead,
as (sum of w U)^2 / (sum of w^2 V), in which opposite effects cancel. In their modified Gray
statistic, a subject who fails from another cause stays at risk to the end.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import FloatArray, IntArray
from ...numerics.compiled import helper_with, kernel_with
from .lanes import LANES, at_most, load, spread, store
from .walk_kernels import Indices

MOST_SUBSETS = 1023
"""The most splits of a factor that are tried with nsplit=0: all those of 11 levels."""
_SWEEP_PASSES = 32  # A sweep costs as much as this many passes, and a step for each value.
_TIE = 1e-11  # Statistics this close, relatively, differ by rounding alone.
_NO_VARIANCE = 1e-10

# Nothing here allocates, and counting references to arrays would cost more than a small node does.
_kernel = kernel_with(_nrt=False)
_helper = helper_with(forceinline=True)


class Records(NamedTuple):
    """The training data. The first seven have an entry for each record."""

    ranks: Indices
    """Flat, for each column too: a level, or a number's place among its column's values."""
    moment: Indices
    """Twice the number of event times up to the record's time, plus 1 for an event."""
    weight: FloatArray
    unit: Indices
    """The independent unit that the record enters a bag with: its row, subject or cluster."""
    share: FloatArray
    """What a unit of weight adds to a node's size. Empty for all 1."""
    row: Indices
    cause: NDArray[np.uint8]
    """The position of an event's cause. Empty if there is only one."""
    rank_steps: tuple[int, int]
    """How far apart in `ranks` records are, and columns."""
    x: FloatArray
    """Columns by rows."""
    levels: IntArray
    """The number of levels of each column, or 0 for numbers."""
    untied: NDArray[np.bool_]
    """Whether all records differ in each column."""
    cell: Indices
    """For each number of event times, the first time of the grid at or after the last of them."""
    unit_of_draw: Indices
    """What a bag is drawn from. A unit with a frequency weight is listed for each of its copies."""


class Rules(NamedTuple):
    mtry: int
    nodesize: int
    nodedepth: int
    nsplit: int
    bag_size: int
    replace: bool
    least_at_risk: float
    """With fewer at risk, a node inherits its parent's hazard. 0 if nothing is inherited."""
    least_child: float
    """The least weight that a split may leave on either side, or minus infinity."""
    excess: float
    """As in `RiskSetWeights`."""
    cause_weights: FloatArray
    """One for each cause."""
    gray: bool
    pooled: bool


class InBag(NamedTuple):
    """The records in a bag. Each node is a slice."""

    record: Indices
    moment: Indices
    weight: FloatArray


class Risk(NamedTuple):
    """For each record of a node. Event times' values stand at the last of their records."""

    at_risk: FloatArray
    hazard: FloatArray
    variance: FloatArray
    """c above."""
    score: FloatArray


class ByCause(NamedTuple):
    """Room for competing risks. The first three hold a table for each cause that has weight."""

    risk: Risk
    weight: FloatArray
    kept: FloatArray
    shares: FloatArray
    """Each cause's share of the events at one time."""
    falls: FloatArray
    totals: FloatArray


class Tables(NamedTuple):
    """What a node's splits are scored on: `number` tables of `size` records, end to end."""

    size: int
    number: int
    weight: FloatArray
    kept: FloatArray
    """In place of `weight`, for a record that is at risk throughout. Empty if none is."""
    risk: Risk
    hazard: float
    """What each unit of weight on the left still takes off U."""
    pooled: bool
    """Whether U and V are summed over the tables, or else their statistics are."""


class Search(NamedTuple):
    """Room to search one column of one node."""

    values: Indices
    distinct: Indices
    seen: Indices
    """For each value, the last visit that met it."""
    candidates: FloatArray
    """`LANES` cuts; or for each level, whether it goes left in each of `LANES` splits."""
    statistics: FloatArray
    sweep: FloatArray
    links: Indices
    best_left: NDArray[np.bool_]
    """Whether each level goes left in the best split so far."""
    left_weight: FloatArray
    """The least and the most that a split may send left."""
    random: NDArray[np.uint64]


class Nodes(NamedTuple):
    """Room for what is grown, laid out as in `Trees`."""

    column: NDArray[np.int32]
    link: Indices
    value: FloatArray
    jump_cell: Indices
    jump_hazard: FloatArray
    level_bits: NDArray[np.uint8]
    inherited: Indices


@_helper
def _below(state: NDArray[np.uint64], bound: int) -> Any:
    """A random whole number from 0 to `bound` - 1, by SplitMix64."""
    z = state[0] = state[0] + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(((z >> np.uint64(32)) * np.uint64(bound)) >> np.uint64(32))


@_helper
def _draw_bag(
    rules: Rules,
    random: NDArray[np.uint64],
    unit_of_draw: Indices,
    counts: FloatArray,
    in_bag: NDArray[np.bool_],
) -> None:
    draws, wanted = len(unit_of_draw), rules.bag_size
    for unit in range(len(counts)):
        counts[unit] = 0.0
    for draw in range(0 if rules.replace else draws):
        in_bag[draw] = taken = _below(random, draws - draw) < wanted
        counts[unit_of_draw[draw]] += taken
        wanted -= taken
    for _ in range(wanted):
        draw = _below(random, draws)
        counts[unit_of_draw[draw]] += 1
        in_bag[draw] = True


@_helper
def _count_risk(
    node: InBag, share: FloatArray, at_risk: float, risk: Risk
) -> tuple[float, float, float]:
    """Fill in `risk`. Return the node's size, its whole hazard, and the sum of c.

    Scores use the hazard after the record's time. The whole hazard is taken off afterwards.
    """
    moment, weight, last = node.moment, node.weight, len(node.moment) - 1
    size = events = later = information = 0.0
    for i in range(last + 1):
        event = weight[i] * (moment[i] & 1)
        size += max(weight[i], 0.0) * (share[node.record[i]] if len(share) else 1.0)
        at_risk += weight[i]
        events += event
        closes = (i == last) | ((moment[i] ^ moment[np.uint32(min(i + 1, last))]) > 1)
        d = events * closes
        events -= d
        inverse = 1.0 / max(at_risk, d, 1e-100)
        hazard = d * inverse
        c = hazard * inverse
        if d > 1.0:
            c *= max(at_risk - d, 0.0) / (max(at_risk, d) - 1.0)
        risk.at_risk[i], risk.hazard[i], risk.variance[i] = at_risk, hazard, c
        risk.score[i] = event + weight[i] * later
        later += hazard
        information += c
    return size, later, information


@_helper
def _count_causes(
    data: Records, rules: Rules, node: InBag, moment: Indices, room: ByCause
) -> tuple[Tables, float]:
    """The table of each cause that has weight and events in the node, and the sum of their c."""
    n, number, information = len(node.record), 0, 0.0
    for cause in range(len(rules.cause_weights)):
        w = rules.cause_weights[cause]
        if w == 0:
            continue
        own, always = slice(number * n, number * n + n), 0.0
        weight, kept, every = room.weight[own], room.kept[own], room.risk
        risk = Risk(every.at_risk[own], every.hazard, every.variance[own], every.score[own])
        for i in range(n):
            competes = node.moment[i] & (data.cause[node.record[i]] != cause)
            moment[i] = node.moment[i] - competes
            kept[i] = node.weight[i] * (competes & rules.gray)
            weight[i] = node.weight[i] - kept[i]
            always += kept[i]
        _, whole, c = _count_risk(InBag(node.record, moment[:n], weight), kept[:0], always, risk)
        for i in range(n):
            risk.score[i] = w * (risk.score[i] - node.weight[i] * whole)
            risk.variance[i] *= w * w if rules.pooled else w
        information, number = information + c, number + (whole > 0)
    kept = room.kept[: number * n * rules.gray]
    return Tables(n, number, room.weight, kept, room.risk, 0.0, rules.pooled), information


@_helper
def _rank_of(data: Records, record: int, column: int) -> Any:
    return data.ranks[np.uint64(record * data.rank_steps[0] + column * data.rank_steps[1])]


@_helper
def _gather(data: Records, record: Indices, column: int, visit: int, search: Search) -> int:
    """Fetch a column's values in a node and list the distinct ones. Return their number."""
    values, distinct, seen = search.values, search.distinct, search.seen
    if data.untied[column]:
        for i in range(len(record)):
            values[i] = distinct[i] = _rank_of(data, record[i], column)
        return len(record)
    count = 0
    for i in range(len(record)):
        values[i] = distinct[np.uint32(count)] = value = _rank_of(data, record[i], column)
        count += seen[value] != visit
        seen[value] = visit
    return count


@_helper
def _goes_left(search: Search, record: int, cuts: Any, factor: bool) -> Any:
    if factor:
        return load(search.candidates, LANES * search.values[record])
    return at_most(spread(np.int32(search.values[record])), cuts)


@_helper
def _score(tables: Tables, factor: bool, search: Search) -> None:
    """The log-rank statistics of `search.candidates`, or NaN for those that are not allowed."""
    cuts, risk = load(search.candidates, 0), tables.risk
    left = u = v = total = valid = spread(0.0)
    for table in range(tables.number):
        left, first = spread(0.0), table * tables.size
        for i in range(tables.size if len(tables.kept) else 0):
            kept = spread(tables.kept[np.uint64(first + i)])
            left = left + _goes_left(search, i, cuts, factor) * kept
        for i in range(tables.size):
            goes_left, j = _goes_left(search, i, cuts, factor), np.uint64(first + i)
            left = left + goes_left * spread(tables.weight[j])
            u = u + goes_left * spread(risk.score[j])
            v = v + left * spread(risk.variance[j]) * (spread(risk.at_risk[j]) - left)
        if not tables.pooled or table == tables.number - 1:
            u, varies = u - left * spread(tables.hazard), at_most(spread(_NO_VARIANCE), v)
            total = total + u * u * varies / (v * varies + (spread(1.0) - varies))
            valid, u, v = valid + varies, spread(0.0), spread(0.0)
    valid = at_most(spread(1.0), valid) * at_most(spread(search.left_weight[0]), left)
    valid = valid * at_most(left, spread(search.left_weight[1]))
    store(search.statistics, 0, total * valid / valid)


@_helper
def _try_cuts(
    tables: Tables,
    count: int,
    nsplit: int,
    rival: float,
    search: Search,
) -> tuple[float, float]:
    """The best statistic and cut among `nsplit` of the distinct values, the largest aside.

    A statistic that does not beat `rival` is of no use, and its cut is not looked for.
    """
    distinct = search.distinct
    largest = np.uint32(0)
    for i in range(count):
        largest = max(largest, distinct[i])
    wanted = count - 1 if nsplit == 0 else min(nsplit, count - 1)
    best, best_cut, drawn = -1.0, 0.0, 0
    for first in range(0, wanted, LANES):
        used, lane = min(LANES, wanted - first), 0
        while lane < used:
            pick = drawn + (_below(search.random, count - drawn) if wanted < count - 1 else 0)
            cut = distinct[np.uint32(pick)]
            distinct[np.uint32(pick)] = distinct[np.uint32(drawn)]
            search.candidates[np.uint32(lane)] = cut
            lane += int(cut != largest)
            drawn += 1
        _score(tables, False, search)
        top = best
        for lane in range(used):
            top = search.statistics[lane] if search.statistics[lane] > top else top
        if top <= rival:
            continue
        if best < top * (1 - _TIE):
            best_cut = np.inf
        for lane in range(used):  # Of equally good cuts, the lowest wins.
            tied = search.statistics[lane] >= top * (1 - _TIE)
            best_cut = min(best_cut, search.candidates[lane] if tied else np.inf)
        best = top
    return best, best_cut


@_helper
def _sweep_table(
    tables: Tables, table: int, search: Search, lefts: FloatArray, us: FloatArray, vs: FloatArray
) -> float:
    """Add a table's U and V at every cut, moving records to the left in the order of value.

    A record of weight w is at risk from its own place on, so it adds to V the sum over those
    places of c w (Y - 2 L - w). Fenwick trees give the sum of c L, from the records moved so far.
    Return the sum of c Y.
    """
    n, values, risk, offset = tables.size, len(us), tables.risk, table * tables.size
    tail, tail_at_risk = search.sweep[:n], search.sweep[n : 2 * n]
    moved, moved_tail = search.sweep[2 * n : 3 * n + 1], search.sweep[3 * n + 1 : 4 * n + 2]
    following, first = search.links[:n], search.links[n : n + values]
    for value in range(values):
        first[value] = n
    c = c_at_risk = moved[n] = moved_tail[n] = 0.0
    for i in range(n - 1, -1, -1):
        c += risk.variance[offset + i]
        c_at_risk += risk.variance[offset + i] * risk.at_risk[offset + i]
        tail[i], tail_at_risk[i], moved[i], moved_tail[i] = c, c_at_risk, 0.0, 0.0
        following[i] = first[search.values[i]]
        first[search.values[i]] = i
    left = u = v = all_tails = 0.0
    for value in range(values):
        i = int(first[value])
        while i < n:
            kept = tables.kept[offset + i] if len(tables.kept) else 0.0
            w, since = tables.weight[offset + i] + kept, 0 if kept else i
            before, tails_before, place = 0.0, 0.0, since + 1
            while place > 0:
                before += moved[place]
                tails_before += moved_tail[place]
                place &= place - 1
            overlap = before * tail[since] + all_tails - tails_before
            u += risk.score[offset + i] - w * tables.hazard
            v += w * (tail_at_risk[since] - 2 * overlap - w * tail[since])
            all_tails += w * tail[since]
            left += w
            place = since + 1
            while place <= n:
                moved[place] += w
                moved_tail[place] += w * tail[since]
                place += place & -place
            i = int(following[i])
        lefts[value] = left
        us[value] += u
        vs[value] += v
    return c_at_risk


@_helper
def _sweep_cuts(tables: Tables, values: int, search: Search) -> tuple[float, float]:
    """The best statistic and cut of all, in n log n steps."""
    room = search.sweep[4 * tables.size + 2 :]
    left, u, v = room[:values], room[values : 2 * values], room[2 * values : 3 * values]
    total = room[3 * values : 4 * values]
    for value in range(values):
        u[value], v[value], total[value] = 0.0, 0.0, -1.0
    least_variance = _NO_VARIANCE
    for table in range(tables.number):
        # V returns to 0 by cancellation, so its rounding error grows with the node.
        least_variance += _NO_VARIANCE * _sweep_table(tables, table, search, left, u, v)
        if not tables.pooled or table == tables.number - 1:
            for value in range(values):
                if v[value] > least_variance:
                    total[value] = max(total[value], 0.0) + u[value] * u[value] / v[value]
                u[value] = v[value] = 0.0
            least_variance = _NO_VARIANCE
    best, best_cut = -1.0, 0.0
    for value in range(values):
        allowed = search.left_weight[0] <= left[value] <= search.left_weight[1]
        if allowed and total[value] >= 0 and total[value] * (1 - _TIE) > best:
            best, best_cut = total[value], float(value)
    return best, best_cut


@_helper
def _try_subsets(
    tables: Tables,
    count: int,
    budget: int,
    levels: int,
    best: float,
    search: Search,
) -> float:
    """Try all splits of the levels, or `budget` random ones. Note any that improves on `best`."""
    present, table = search.distinct[:count], search.candidates
    every = count <= 31 and (1 << (count - 1)) - 1 <= budget
    wanted = (1 << (count - 1)) - 1 if every else budget
    for first in range(0, wanted, LANES):
        used = min(LANES, wanted - first)
        for lane in range(used):
            bits = on_left = 0
            while on_left == 0 or on_left == count:
                on_left = 0
                for k in range(count):
                    if k & 31 == 0:
                        bits = first + lane + 1 if every else _below(search.random, 1 << 32)
                    table[LANES * present[k] + lane] = bits & 1
                    on_left += bits & 1
                    bits >>= 1
        _score(tables, True, search)
        for lane in range(used):
            if search.statistics[lane] * (1 - _TIE) > best:
                best, chosen = search.statistics[lane], 0.0
                for level in present:
                    chosen += table[LANES * level + lane]
                for level in range(levels):  # Levels that the node lacks join the majority.
                    search.best_left[level] = False
                for level in present:
                    search.best_left[level] = table[LANES * level + lane] == (2 * chosen <= count)
    return best


@_helper
def _partition(
    data: Records, node: InBag, column: int, cut: int, best_left: NDArray[np.bool_], spare: InBag
) -> tuple[int, float]:
    """Move the left child's records to the front. Return their number, and the cut as a value."""
    factor = data.levels[column] > 0
    left = right = at_cut = 0
    for i in range(len(node.record)):
        record, moment, weight = node.record[i], node.moment[i], node.weight[i]
        rank = _rank_of(data, record, column)
        at_cut = record if rank == cut else at_cut
        goes_left = int(best_left[rank] if factor else rank <= cut)
        j, k = np.uint32(left), np.uint32(right)
        node.record[j], node.moment[j], node.weight[j] = record, moment, weight
        spare.record[k], spare.moment[k], spare.weight[k] = record, moment, weight
        left += goes_left
        right += 1 - goes_left
    for i in range(right):
        j = np.uint32(left + i)
        node.record[j], node.moment[j] = spare.record[i], spare.moment[i]
        node.weight[j] = spare.weight[i]
    return left, data.x[column, data.row[at_cut]]


@_helper
def _corrected_hazard(risk: Risk, record: int, excess: float) -> float:
    return float(risk.hazard[record] / (1.0 + excess / max(risk.at_risk[record], 1e-100)))


@_helper
def _write_leaf(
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
def _write_incidences(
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
def _write_hazards(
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
            cell, hazard = data.cell[node.moment[i] >> 1], _corrected_hazard(risk, i, excess)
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


@_helper
def _scale_tree(
    factor: float, column: NDArray[np.int32], value: FloatArray, jumps: FloatArray
) -> None:
    for node in range(len(column)):
        value[node] *= factor if column[node] < 0 else 1.0
    for jump in range(len(jumps)):
        jumps[jump] *= factor


@_helper
def _count_child(
    data: Records,
    node: InBag,
    column: int,
    cut: int,
    best_left: NDArray[np.bool_],
    left: bool,
    at_risk: FloatArray,
) -> None:
    """The number at risk in one child, at each record of its parent."""
    factor, total = data.levels[column] > 0, 0.0
    for i in range(len(node.record)):
        rank = _rank_of(data, node.record[i], column)
        total += node.weight[i] * ((best_left[rank] if factor else rank <= cut) == left)
        at_risk[i] = total


@_kernel
def grow_trees(
    data: Records,
    rules: Rules,
    seeds: NDArray[np.uint64],
    counts: FloatArray,
    sample: InBag,
    spare: InBag,
    risk: Risk,
    by_cause: ByCause,
    search: Search,
    columns: IntArray,
    pending: IntArray,
    out: Nodes,
    sizes: IntArray,
    in_bag: NDArray[np.bool_],
) -> bool:
    """Grow a tree for each seed into `out`, with its numbers of nodes, jumps and bytes in `sizes`.

    `counts` is room for each unit, `columns` for each column, and `pending` for four numbers for
    each record. `in_bag` is trees by draws. Return whether `out` had room for the jumps.
    """
    p, values = len(columns), len(search.seen)
    shuffle = rules.mtry < p or rules.nsplit > 0
    least, inherits = rules.least_at_risk, rules.least_at_risk > 0
    competing, shares, excess = len(rules.cause_weights) > 1, by_cause.shares, rules.excess
    visit = first_node = first_jump = first_byte = 0
    for tree in range(len(seeds)):
        search.random[0] = seeds[tree]
        _draw_bag(rules, search.random, data.unit_of_draw, counts, in_bag[tree])
        n = 0
        for i in range(len(data.unit)):
            copies, j = counts[data.unit[i]], np.uint32(n)
            sample.record[j], sample.moment[j] = i, data.moment[i]
            sample.weight[j] = copies * data.weight[i]
            n += copies > 0
        for column in range(p):
            columns[column] = column

        nodes, jumps, n_bytes, waiting = 1, 0, 0, 0
        node = start = depth = constant = 0
        stop, observed, expected = n, 0.0, 0.0
        if inherits:
            for i in range(n):
                observed += sample.weight[i] * (sample.moment[i] & 1)
            # Until a node is grown, its value is the mortality that it has inherited.
            root = out.inherited[first_node]
            out.value[first_node] = root[0] = root[1] = root[2] = 0
        while True:
            here = InBag(
                sample.record[start:stop], sample.moment[start:stop], sample.weight[start:stop]
            )
            size, hazard, information = _count_risk(here, data.share, 0.0, risk)
            best, best_column, best_cut = -1.0, -1, 0.0
            tables = Tables(stop - start, 1, here.weight, here.weight[:0], risk, hazard, True)
            may_split = size >= 2 * rules.nodesize - 1e-9 and depth < rules.nodedepth
            if may_split and competing:
                tables, information = _count_causes(data, rules, here, spare.moment, by_cause)
            if may_split and information > 0:
                search.left_weight[0] = rules.least_child
                search.left_weight[1] = risk.at_risk[stop - start - 1] - rules.least_child
                # Columns found constant go to the front, and no node below draws them again.
                for place in range(constant, min(constant + rules.mtry, p)):
                    pick = place + (_below(search.random, p - place) if shuffle else 0)
                    column = columns[pick]
                    columns[pick], columns[place] = columns[place], column
                    visit += 1
                    count = _gather(data, here.record, column, visit, search)
                    levels, cut = data.levels[column], 0.0
                    if count < 2:
                        if shuffle:
                            columns[place], columns[constant] = columns[constant], column
                            constant += 1
                        continue
                    if levels > 0:
                        budget = int(min(rules.nsplit or MOST_SUBSETS, size + 0.5))
                        found = _try_subsets(tables, count, budget, levels, best, search)
                    elif rules.nsplit == 0 and (count // LANES - _SWEEP_PASSES) * count > values:
                        found, cut = _sweep_cuts(tables, values, search)
                    else:
                        found, cut = _try_cuts(tables, count, rules.nsplit, best, search)
                    if found >= 0 and found * (1 - _TIE) > best:
                        best, best_column, best_cut = found, column, cut

            at, needed = first_node + node, least if node else 0.0
            if inherits and first_jump + jumps + 2 * (stop - start) > len(out.jump_cell):
                return False
            if best_column >= 0:
                for child in range(nodes, nodes + 2 * inherits):
                    cells = out.jump_cell[first_jump + jumps :]
                    hazards, own = out.jump_hazard[first_jump + jumps :], spare.weight
                    _count_child(
                        data,
                        here,
                        best_column,
                        int(best_cut),
                        search.best_left,
                        child == nodes,
                        own,
                    )
                    count, mortality, events = _write_hazards(
                        data, here, risk, needed, own, least, excess, shares, cells, hazards
                    )
                    entry = out.inherited[first_node + child]
                    entry[0], entry[1], entry[2] = node, jumps, count
                    out.value[first_node + child] = out.value[at] + mortality
                    jumps, expected = jumps + count, expected + events
                left, value = _partition(
                    data, here, best_column, int(best_cut), search.best_left, spare
                )
                if data.levels[best_column] > 0:
                    value = float(n_bytes)
                    for level in range(data.levels[best_column]):
                        byte = first_byte + n_bytes + (level >> 3)
                        others = out.level_bits[byte] if level & 7 else 0
                        out.level_bits[byte] = others | (not search.best_left[level]) << (level & 7)
                    n_bytes += (data.levels[best_column] + 7) >> 3
                out.column[at], out.link[at], out.value[at] = best_column, nodes, value
                depth += 1
                right = pending[waiting]
                right[0], right[1], right[2], right[3] = nodes + 1, stop, depth, constant
                node, stop = nodes, start + left
                nodes += 2
                waiting += 1
                continue
            free = first_jump + jumps
            cells, hazards = out.jump_cell[free:], out.jump_hazard[free:]
            if inherits:
                count, mortality, events = _write_hazards(
                    data, here, risk, needed, risk.at_risk, np.inf, excess, shares, cells, hazards
                )
                mortality, expected = mortality + out.value[at], expected + events
            else:
                for i in range(stop - start if excess else 0):
                    risk.hazard[i] = _corrected_hazard(risk, i, excess)
                if competing:
                    count = _write_incidences(data, here, risk.hazard, by_cause, cells, hazards)
                    mortality = 0.0
                else:
                    count, mortality = _write_leaf(
                        here.moment, risk.hazard, data.cell, cells, hazards
                    )
            out.column[at], out.link[at], out.value[at] = ~count, jumps, mortality
            jumps += count
            if waiting == 0:
                break
            waiting -= 1
            right, start = pending[waiting], stop
            node, stop, depth, constant = right[0], right[1], right[2], right[3]

        if expected > 0:
            grown = slice(first_node, first_node + nodes)
            hazards = out.jump_hazard[first_jump : first_jump + jumps]
            _scale_tree(observed / expected, out.column[grown], out.value[grown], hazards)
        sizes[tree, 0], sizes[tree, 1], sizes[tree, 2] = nodes, jumps, n_bytes
        first_node += nodes
        first_jump += jumps
        first_byte += n_bytes
    return True
