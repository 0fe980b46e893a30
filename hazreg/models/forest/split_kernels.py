"""Find the best log-rank split of a node.

With Y at risk, d events and L at risk on the left at each event time, the log-rank statistic is
U^2 / V. U sums, over the left child, each record's weight times (its event - the node's
Nelson-Aalen estimate at its time). V sums c L (Y - L), where c = d (Y - d) / (Y^2 (Y - 1)). Only
L depends on the split, so one pass without branches scores `LANES` candidates at once.

Under competing risks each cause has such a table of numbers at risk and events, and the statistic
is the sum of w U^2 / V, with the causes' weights w. Ishwaran et al. (2014) pool the tables instead,
as (sum of w U)^2 / (sum of w^2 V), in which opposite effects cancel. In their modified Gray
statistic, a subject who fails from another cause stays at risk to the end.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import FloatArray, IntArray
from ...numerics.compiled import helper_with
from .growing_arrays import ByCause, InBag, Records, Risk, Rules, Search, Tables
from .lanes import LANES, at_most, load, spread, store
from .walk_kernels import Indices

MOST_SUBSETS = 1023
"""The most splits of a factor that are tried with nsplit=0: all those of 11 levels."""
_SWEEP_PASSES = 32  # A sweep costs as much as this many passes, and a step for each value.
_TIE = 1e-11  # Statistics this close, relatively, differ by rounding alone.
_NO_VARIANCE = 1e-10
_helper = helper_with(forceinline=True)


@_helper
def random_below(state: NDArray[np.uint64], bound: int) -> Any:
    """A random whole number from 0 to `bound` - 1, by SplitMix64."""
    z = state[0] = state[0] + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(((z >> np.uint64(32)) * np.uint64(bound)) >> np.uint64(32))


@_helper
def count_risk(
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
        d, events = events * closes, events * (1.0 - closes)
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
def count_causes(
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
        _, whole, c = count_risk(InBag(node.record, moment[:n], weight), kept[:0], always, risk)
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
    for i in range(len(record)):
        values[i] = distinct[i] = _rank_of(data, record[i], column)
    if data.untied[column]:
        return len(record)
    for i in range(len(record), len(record) + 3):
        values[i] = values[0]
    count = 0
    # Four at a time, since a read may have to wait until it is known where earlier writes go.
    for first in range(0, len(record), 4):
        at = np.uint32(first)
        a, b, c, d = values[at], values[at + 1], values[at + 2], values[at + 3]
        new = _meet(seen, a, visit), _meet(seen, b, visit), _meet(seen, c, visit)
        last = _meet(seen, d, visit)
        distinct[np.uint32(count)] = a
        distinct[np.uint32(count + new[0])] = b
        distinct[np.uint32(count + new[0] + new[1])] = c
        count += new[0] + new[1] + new[2]
        distinct[np.uint32(count)] = d
        count += last
    return count


@_helper
def _meet(seen: Indices, value: int, visit: int) -> int:
    """1 if this visit has not met `value` before, and otherwise 0."""
    new, seen[value] = seen[value] != visit, visit
    return int(new)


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
            pick = drawn + (random_below(search.random, count - drawn) if wanted < count - 1 else 0)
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
                        bits = first + lane + 1 if every else random_below(search.random, 1 << 32)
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
def best_split(
    data: Records,
    rules: Rules,
    record: Indices,
    tables: Tables,
    size: float,
    total_weight: float,
    columns: IntArray,
    constant: int,
    visit: int,
    search: Search,
) -> tuple[int, int, int, int]:
    """The best of `mtry` columns, or -1, and its cut. Then `constant` and `visit`, advanced.

    The first `constant` of `columns` are known to be so. `visit` counts the columns searched.
    """
    p, best, best_column, best_cut = len(columns), -1.0, -1, 0.0
    shuffle = rules.mtry < p or rules.nsplit > 0
    search.left_weight[0] = rules.least_child
    search.left_weight[1] = total_weight - rules.least_child
    # Columns found constant go to the front, and no node below draws them again.
    for place in range(constant, min(constant + rules.mtry, p)):
        pick = place + (random_below(search.random, p - place) if shuffle else 0)
        column = columns[pick]
        columns[pick], columns[place] = columns[place], column
        visit += 1
        count = _gather(data, record, column, visit, search)
        levels, cut = data.levels[column], 0.0
        if count < 2:
            if shuffle:
                columns[place], columns[constant] = columns[constant], column
                constant += 1
            continue
        if levels > 0:
            budget = int(min(rules.nsplit or MOST_SUBSETS, size + 0.5))
            found = _try_subsets(tables, count, budget, levels, best, search)
        elif rules.nsplit == 0 and (count // LANES - _SWEEP_PASSES) * count > len(search.seen):
            found, cut = _sweep_cuts(tables, len(search.seen), search)
        else:
            found, cut = _try_cuts(tables, count, rules.nsplit, best, search)
        if found >= 0 and found * (1 - _TIE) > best:
            best, best_column, best_cut = found, column, cut
    return best_column, int(best_cut), constant, visit


@_helper
def mark_left(data: Records, record: Indices, column: int, cut: int, search: Search) -> float:
    """Set `search.values` to whether each record goes left. Return the cut as a value."""
    factor, at_cut = data.levels[column] > 0, 0
    for i in range(len(record)):
        rank = _rank_of(data, record[i], column)
        at_cut = max(at_cut, record[i] * (rank == cut))
        search.values[i] = search.best_left[rank] if factor else rank <= cut
    return float(data.x[column, data.row[at_cut]])
