"""Functions that cut numbers into intervals."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...core.arrays import FloatArray
from ...core.errors import HazregError
from .. import limits
from ..values import Value, flag, labelled
from .registry import Site, function


@function("cut")
def _cut(
    site: Site,
    x: Value,
    breaks: Value,
    labels: Value | None = None,
    include_lowest: Value | None = None,
    right: Value | None = None,
    dig_lab: Value | None = None,
    ordered_result: Value | None = None,
) -> Value:
    numbers = x.numbers()

    def learn() -> dict[str, Any]:
        found = _breaks(site, x, breaks)
        return {"breaks": found, "padded": found[0] == -np.inf}  # R aligns Inf with -Inf.

    learnt = site.learn(learn)
    edges = np.array(learnt["breaks"])
    closed_right, closed_end, bins = flag(right, True), flag(include_lowest), len(edges) - 1
    codes = np.searchsorted(edges, numbers, side="left" if closed_right else "right") - 1
    if closed_end:
        codes[numbers == edges[0 if closed_right else -1]] = 0 if closed_right else bins - 1
    codes[codes >= bins] = -1
    if labels is not None and labels.kind == "logical" and not flag(labels):
        return Value("number", np.where(codes < 0, np.nan, codes + 1), x.per_row)
    if labels is None:
        digits = 3 if dig_lab is None else dig_lab.whole(1, 17)
        names = _interval_names(edges, digits, closed_right, closed_end, learnt["padded"])
    elif len(names := labels.texts()) != bins:
        raise HazregError(f"there are {bins} intervals, but {len(names)} labels.")
    return replace(labelled("factor", codes, names, x.per_row), ordered=flag(ordered_result))


def _breaks(site: Site, x: Value, breaks: Value) -> tuple[float, ...]:
    edges = np.sort(breaks.vector())
    if len(edges) == 1:
        count = breaks.whole(2, limits.SEQUENCE)
        finite = site.observed(x, np.isfinite(x.numbers())).numbers
        if not len(finite):
            raise HazregError("there are no values to cut.")
        low, high = finite.min(), finite.max()
        margin = (high - low or abs(low) or 1) / 1000
        edges = np.linspace(low - margin, high + margin, count + 1)
        if low < high:
            edges[1:-1] = np.linspace(low, high, count + 1)[1:-1]
    if not (np.diff(edges) > 0).all():
        raise HazregError("the breaks are not all different. Use fewer, or wrap them in unique().")
    return tuple(edges.tolist())


def _interval_names(
    edges: FloatArray, digits: int, closed_right: bool, closed_end: bool, padded: bool
) -> list[str]:
    for precision in range(digits, 18):
        ends = [f"{edge + 0.0:.{precision}g}".replace("inf", "Inf") for edge in edges]
        if len(set(ends)) == len(ends):
            break
    ends = [" Inf" if padded and end == "Inf" else end for end in ends]
    opening, closing = "(]" if closed_right else "[)"
    names = [f"{opening}{ends[i]},{ends[i + 1]}{closing}" for i in range(len(ends) - 1)]
    if closed_end:
        end = 0 if closed_right else -1
        names[end] = f"[{names[end][1:-1]}]"
    return names


@function("findInterval")
def _find_interval(site: Site, x: Value, vec: Value) -> Value:
    if (np.diff(edges := vec.vector()) < 0).any():
        raise HazregError("the breaks must be in ascending order.")
    found = np.searchsorted(edges, x.numbers(), side="right")
    return Value("number", np.where(x.missing(), np.nan, found), x.per_row)
