"""From arrays to trees: rank the columns, sort the records, and share the trees among threads."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...core.arrays import FloatArray, IntArray
from ...core.surv import Surv
from ...data.episodes import join_episodes
from ...data.units import SamplingUnits
from ...numerics.compiled import kernel
from ...numerics.threads import Threads
from .grow_kernels import grow_trees
from .growing_arrays import ByCause, InBag, Nodes, Records, Risk, Rules, Search
from .lanes import LANES
from .trees import Bags, Trees, read_only
from .walk_kernels import Indices
from .weighting import copies_of_rows, risk_set_weights, size_per_weight

LEAST_AT_RISK = 10
"""With late entrants. Fewer give noisy hazards, and more blur the covariates' effects."""
_BAG_SHARE = 0.632
_CELLS_PER_TASK = 1 << 18
_RANKS_PER_CACHE_LINE = 16


class Causes(NamedTuple):
    """Competing risks, and how splits weigh them."""

    of_row: IntArray
    """The position of the cause of each row's event. Any will do for a censored row."""
    weights: FloatArray
    gray: bool
    """Whether splits maximise the modified Gray statistic, or else the cause-specific log-rank."""
    pooled: bool
    """Whether the causes' scores are added, as in randomForestSRC, or else their chi-squares."""


def time_grid(event_times: FloatArray, ntime: int) -> FloatArray:
    """`ntime` of the distinct event times, evenly spaced in rank, or for 0 all of them."""
    if ntime == 0 or ntime >= len(event_times):
        return event_times
    return event_times[np.round(np.linspace(1, len(event_times), ntime)).astype(int) - 1]


def grow_forest(
    x: FloatArray,
    levels: IntArray,
    y: Surv,
    units: SamplingUnits,
    *,
    ntree: int,
    mtry: int,
    nodesize: int,
    nodedepth: int | None,
    nsplit: int,
    ntime: int,
    bootstrap: str,
    seed: int,
    threads: Threads,
    causes: Causes | None = None,
    advance: Callable[[int], None] = lambda trees: None,
) -> tuple[Trees, Bags]:
    """`x` is rows by columns, with `levels` levels in each column, or 0 for numbers."""
    x, y, units, last_row, episode_of_row = join_episodes(x, y, units)
    cause_weights = np.ones(1) if causes is None else causes.weights / causes.weights.max()
    n_causes, cause = len(cause_weights), None
    if causes is not None and n_causes > 1:
        cause = np.where(y.event, causes.of_row[last_row], 0).astype(np.uint8)
    event_times = np.unique(y.time[y.event])
    grid = time_grid(event_times, ntime)
    data, draw_of_row = _records(x, levels, y, cause, units, event_times, grid, threads)
    draws = len(data.unit_of_draw)
    inherits = len(data.unit) > len(y)  # Some row enters after the first event.
    typical, excess = risk_set_weights(units, y.event)
    rules = Rules(
        mtry,
        nodesize,
        nodedepth=len(data.unit) if nodedepth is None else nodedepth,
        nsplit=nsplit,
        bag_size=max(1, round(_BAG_SHARE * draws)) if bootstrap == "swor" else draws,
        replace=bootstrap == "swr",
        least_at_risk=((LEAST_AT_RISK - 1e-6) * typical + nodesize * excess) * inherits,
        # Splits would otherwise set lightly weighted events apart from all who were at risk.
        least_child=nodesize * excess if excess and not inherits else -math.inf,
        excess=excess,
        cause_weights=cause_weights,
        gray=causes is not None and causes.gray,
        pooled=causes is None or causes.pooled,
    )
    seeds = np.random.PCG64(seed).random_raw(ntree)
    # Tasks are brief, for Ctrl-C and the bar. Each tree has its own seed, so their size is free.
    passes = mtry * n_causes * math.ceil((nsplit or 512) / LANES)
    brief = _CELLS_PER_TASK // max(len(data.unit) * math.ceil(passes / 8), draws // 16)
    step = max(1, min(brief, math.ceil(ntree / (2 * threads.count))))
    tasks = [seeds[first : first + step] for first in range(0, ntree, step)]

    # A bytearray grows in place, where joining the parts at the end would hold the forest twice.
    names = (*Nodes._fields, "sizes", "bits")
    buffers, types = {name: bytearray() for name in names}, {}
    for parts in threads.map(lambda some: _grow_some(data, rules, some), tasks):
        for name, part in zip(names, parts, strict=True):
            buffers[name] += part.tobytes()
            types[name] = part.dtype
        advance(len(parts[-1]))
    arrays = {name: np.frombuffer(buffers[name], types[name]) for name in names}
    bags = Bags(arrays.pop("bits").reshape(ntree, -1), draw_of_row[episode_of_row])
    starts = np.zeros((ntree + 1, 3), np.int64)
    np.cumsum(arrays.pop("sizes").reshape(ntree, 3), axis=0, out=starts[1:])
    inherited = arrays.pop("inherited").reshape(-1, 3)
    if inherits:
        steps = _steps_per_cell(y, units.scaled_weights, event_times, grid)
        arrays |= {"inherited": inherited, "cell_steps": steps}
    return Trees(times=grid, levels=levels, starts=starts, causes=n_causes, **arrays), bags


def _steps_per_cell(
    y: Surv, weights: FloatArray, event_times: FloatArray, grid: FloatArray
) -> FloatArray:
    """(sum h)^2 / sum h^2 over each cell, where h is everyone's hazard at an event time."""
    assert y.entry is not None
    size = len(event_times) + 1
    entry, time = (np.searchsorted(event_times, each, "right") for each in (y.entry, y.time))
    at_risk = np.cumsum(np.bincount(entry, weights, size) - np.bincount(time, weights, size))
    events = np.bincount(time, weights * y.event, size)[1:]
    hazard, cell = events / np.maximum(at_risk[:-1], events), np.searchsorted(grid, event_times)
    share = hazard / np.bincount(cell, hazard)[cell]
    return np.maximum(1 / np.bincount(cell, share**2), 1.0)


def _grow_some(
    data: Records,
    rules: Rules,
    seeds: NDArray[np.uint64],
    jumps_per_record: int = 4,
) -> list[NDArray[Any]]:
    """Room is for the worst case, inherited jumps aside. Pages never written cost nothing."""
    n, trees = len(data.unit) + 1, len(seeds)
    most_levels = max(int(data.levels.max()), 1)
    values = max(data.x.shape[1], most_levels)

    def indices(size: int) -> Indices:
        return np.empty(size, np.uint32)

    search = Search(
        values=indices(n + 3),
        distinct=indices(n),
        seen=np.zeros(values, np.uint32),
        candidates=np.zeros(LANES * most_levels),
        statistics=np.empty(LANES),
        sweep=np.empty(4 * n + 4 * values if rules.nsplit == 0 else 0),
        links=indices(n + values),
        best_left=np.zeros(most_levels, bool),
        left_weight=np.empty(2),
        random=np.empty(1, np.uint64),
    )
    inherits = rules.least_at_risk > 0
    causes = len(rules.cause_weights)
    tables = np.empty((6, n * np.count_nonzero(rules.cause_weights) * (causes > 1)))
    most_jumps = n * trees * (jumps_per_record if inherits else min(causes, 2))
    out = Nodes(
        column=np.empty(2 * n * trees, np.int32),
        link=indices(2 * n * trees),
        value=np.empty(2 * n * trees),
        jump_cell=indices(most_jumps),
        jump_hazard=np.empty(most_jumps),
        level_bits=np.empty(n * trees * ((most_levels + 7) // 8), np.uint8),
        inherited=np.empty((2 * n * trees * inherits, 3), np.uint32),
    )
    sizes, in_bag = np.empty((trees, 3), np.int64), np.zeros((trees, len(data.unit_of_draw)), bool)
    had_room = grow_trees(
        data,
        rules,
        seeds,
        np.empty(data.unit_of_draw[-1] + 1),
        InBag(indices(n), indices(n), np.empty(n)),
        InBag(indices(n), indices(n), np.empty(n)),
        Risk(*np.empty((4, n))),
        ByCause(Risk(*tables[:4]), *tables[4:], *np.empty((3, causes))),
        search,
        np.empty(len(data.levels), np.int64),
        np.empty((n, 4), np.int64),
        out,
        sizes,
        in_bag,
    )
    if not had_room:
        return _grow_some(data, rules, seeds, 4 * jumps_per_record)
    nodes, jumps, n_bytes = sizes.sum(axis=0)
    used = (nodes, nodes, nodes, jumps, jumps, n_bytes, nodes)
    rooms: tuple[NDArray[Any], ...] = out
    grown = [room[:size].copy() for room, size in zip(rooms, used, strict=True)]
    return [*grown, sizes, np.packbits(in_bag, axis=1, bitorder="little")]


def _records(
    x: FloatArray,
    levels: IntArray,
    y: Surv,
    cause: NDArray[np.uint8] | None,
    units: SamplingUnits,
    event_times: FloatArray,
    grid: FloatArray,
    threads: Threads,
) -> tuple[Records, Indices]:
    """The records, and the first of the draws that bring each row into a bag."""
    columns = read_only(x.T, np.float64)
    ranks, untied = _rank_columns(columns, levels, threads)
    moment = 2 * np.searchsorted(event_times, y.time, "right") + y.event
    entry = None if y.entry is None else 2 * np.searchsorted(event_times, y.entry, "right")

    # Ties in time are ordered by the rows' contents, so that the order given changes nothing.
    contents = np.einsum("ji,j->i", ranks, _mixers(len(ranks)))
    if entry is not None:
        contents += entry.astype(np.uint64) * _mixers(len(ranks) + 1)[-1]
    key = ~(moment.astype(np.uint64) << np.uint64(32) | contents >> np.uint64(32))
    weights, groups = units.scaled_weights, units.groups
    # Rescaling the weights moves their last bits.
    rounded = None if units.weights is None else weights.astype(np.float32)
    row = np.lexsort([each for each in (cause, rounded, groups, key) if each is not None])

    unit_of_row = np.empty(len(y), np.uint32)
    unit_of_row[row] = np.arange(len(y)) if groups is None else pd.factorize(groups[row])[0]
    copies = np.ones(unit_of_row.max() + 1, np.int64)
    if units.cluster is None:
        copies[unit_of_row] = copies_of_rows(units)
    weights = weights / copies[unit_of_row]

    moment, weight = moment[row], weights[row]
    if entry is not None and (late := row[entry[row] > 0]).size:
        moment = np.concatenate([moment, entry[late]])
        order = np.argsort(-moment, kind="stable")
        row, moment = np.concatenate([row, late])[order], moment[order]
        weight = np.concatenate([weight, -weights[late]])[order]
        untied[:] = False
    share = size_per_weight(units)
    cell = np.concatenate([[0], np.searchsorted(grid, event_times)])
    by_column = len(ranks) > _RANKS_PER_CACHE_LINE
    records = Records(
        ranks=(ranks.take(row, axis=1) if by_column else ranks.T[row]).ravel(),
        rank_steps=(1, len(row)) if by_column else (len(ranks), 1),
        moment=moment.astype(np.uint32),
        weight=weight,
        unit=unit_of_row[row],
        share=np.empty(0) if share is None else share[row],
        row=row.astype(np.uint32),
        cause=np.empty(0, np.uint8) if cause is None else cause[row],
        x=columns,
        levels=levels,
        untied=untied,
        cell=cell.astype(np.uint32),
        unit_of_draw=np.repeat(np.arange(len(copies), dtype=np.uint32), copies),
    )
    return records, (np.cumsum(copies) - copies).astype(np.uint32)[unit_of_row]


def _mixers(count: int) -> NDArray[np.uint64]:
    """Fixed odd multipliers, for a hash."""
    return np.random.PCG64(0).random_raw(count) | np.uint64(1)


def _rank_columns(
    columns: FloatArray, levels: IntArray, threads: Threads
) -> tuple[Indices, NDArray[np.bool_]]:
    p, n = columns.shape
    ranks, untied = np.empty((p, n), np.uint32), np.empty(p, bool)
    step = max(1, _CELLS_PER_TASK // n)

    def rank(first: int) -> None:
        some = slice(first, first + step)
        _rank(columns[some], np.argsort(columns[some]), levels[some], ranks[some], untied[some])

    list(threads.map(rank, range(0, p, step)))
    return ranks, untied


@kernel
def _rank(
    columns: FloatArray,
    order: IntArray,
    levels: IntArray,
    ranks: Indices,
    untied: NDArray[np.bool_],
) -> None:
    p, n = columns.shape
    for j in range(p):
        rank, previous = 0, columns[j, order[j, 0]]
        for i in order[j]:
            rank += columns[j, i] != previous
            previous = columns[j, i]
            ranks[j, i] = int(previous) if levels[j] else rank
        untied[j] = rank == n - 1
