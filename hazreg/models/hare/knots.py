"""Where to put a new knot: a bisection over a variable's order statistics."""

from collections.abc import Callable, Generator, Sequence
from itertools import pairwise

from .sample import OrderStatistics
from .terms import Term

CLEARANCE = 6
"""A new knot stays this many positions clear of every value that equals an existing knot."""

Start = tuple[int, int, int]
"""A position to try, and the lowest and highest position of its bracket."""
KnotSearch = Generator[list[Term], list[float], list[tuple[float, Term]]]
"""Yields terms to try, is sent their statistics, and returns its finalists with theirs."""


def beats(statistic: float, other: float) -> bool:
    """Larger by more than rounding error, which must not decide between equivalent terms."""
    return statistic > other + 1e-7 * abs(other) + 1e-10


def starting_points(values: OrderStatistics, knots: Sequence[float]) -> list[Start]:
    n = values.size
    if not knots:
        quarter, half, three_quarters = n // 4, n // 2, 3 * n // 4
        starts = [
            (three_quarters, half, n - 1),
            (half, quarter, three_quarters),
            (quarter, 0, half),
        ]
        return starts if n else []
    spans = [values.span(knot) for knot in knots]
    gaps = [((spans[0][0] - 1) // 2, 0, spans[0][0] - CLEARANCE)]
    for (_, last), (first, _) in pairwise(spans):
        gaps.append(((last + first) // 2, last + CLEARANCE, first - CLEARANCE))
    gaps.append(((spans[-1][1] + n) // 2, spans[-1][1] + CLEARANCE, n - 1))
    return [(min(max(middle, low), high), low, high) for middle, low, high in gaps if low <= high]


def search_knot(variable: int, values: OrderStatistics, starts: Sequence[Start]) -> KnotSearch:
    at = values.at
    statistics = yield [((variable, at(start[0])),) for start in starts]
    best, (position, low, high) = statistics[0], starts[0]
    for statistic, start in zip(statistics, starts, strict=True):
        if beats(statistic, best):
            best, (position, low, high) = statistic, start
    while True:
        value, trials = at(position), []
        for end, outward in ((high, 1), (low, -1)):
            trial = (position + end + outward) // 2
            if end != position and at(trial) == value:
                trial = (trial + end + outward) // 2 if trial != end else end
                if at(trial) == value:
                    trial = end
            if end != position and at(trial) != value:
                trials.append(trial)
        if not trials:
            break
        statistics = yield [((variable, at(trial)),) for trial in trials]
        winner = position
        for statistic, trial in zip(statistics, trials, strict=True):
            if beats(statistic, best):
                best, winner = statistic, trial
        if winner == position:
            break
        low, high = (position, high) if winner > position else (low, position)
        position = winner
    return [(best, ((variable, value),))]


def try_each(terms: list[Term]) -> KnotSearch:
    """Candidates that need no search, but can share the first pass of those that do."""
    return list(zip((yield terms), terms, strict=True))


def run_together(
    searches: Sequence[KnotSearch], statistics_of: Callable[[list[Term]], list[float]]
) -> list[tuple[float, Term]]:
    """Advance the searches in step, so that one pass over the rows serves all their trials."""
    found: list[list[tuple[float, Term]]] = [[] for _ in searches]
    waiting = [(number, next(search)) for number, search in enumerate(searches)]
    while waiting:
        statistics = statistics_of([term for _, trials in waiting for term in trials])
        asked, waiting, used = waiting, [], 0
        for number, trials in asked:
            try:
                waiting.append(
                    (number, searches[number].send(statistics[used : used + len(trials)]))
                )
            except StopIteration as finished:
                found[number] = finished.value
            used += len(trials)
    return [finalist for own in found for finalist in own]
