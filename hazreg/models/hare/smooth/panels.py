"""The numbers behind each panel of `plot_effects`."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ....core.arrays import FloatArray
from ....formula import Rows
from ....plots.panels import Panel
from .findings import EVIDENCE, MEDIAN, MOST_LEVELS, PERCENTILES, Contrasts, Finding, short


def effect_panels(
    contrasts: Contrasts,
    shown: Sequence[Finding],
    known: Mapping[str, Finding],
    rows: Rows | None,
    labels: Mapping[str, str],
) -> list[Panel]:
    """A saved model has no `rows`, so its rugs show percentiles, and the breaks in time."""
    breaks = contrasts.basis.breaks
    times = np.union1d(breaks, np.linspace(breaks[0], breaks[-1], 101))
    events = breaks[1:-1] if rows is None else rows.follow_up.time[rows.follow_up.event]
    time = "Time" if "time" in known else str(labels.get("time", "Time"))
    if not shown:
        table = contrasts.hazard(times).assign(place=times)
        return [Panel(table, time, "Hazard", "", events, is_ratio=False)]

    times = times[times <= breaks[-2]]  # The last piece is long, and holds few events.

    def name(term: Finding) -> str:
        return str(labels.get(term.label, term.label))

    def rug(term: Finding) -> FloatArray | None:
        if term.numbers is None:
            return None
        return term.numbers[: len(PERCENTILES)] if rows is None else rows.x[:, term.column]

    main, changes, products, drawn = [], [], [], set[frozenset[str]]()
    for term in shown:
        points, places = _points(contrasts, term)
        reference, against = (0, term.levels[0] if term.kind == "levels" else "0")
        if (at := term.numbers) is not None:
            reference, against = MEDIAN, short(at[MEDIAN], np.ptp(at))
        table = contrasts.between(term, points, [reference] * len(points))
        if term.kind == "levels" and len(points) > MOST_LEVELS:
            table, against = contrasts.ratios(contrasts.rows([(term, points)])), "the average"
        table, title = table.assign(place=places), f"Reference: {against}"
        main.append(Panel(table, name(term), "Hazard ratio", title, rug(term), shares_scale=True))

        compared = contrasts.comparisons(term)
        if term.change < EVIDENCE or "" in term.kept_with:
            parts = {
                c.text: contrasts.over_time(term, c, times).assign(place=times) for c in compared
            }
            changes.append(_series(parts, time, name(term), events))
        partners = [*term.kept_with, term.partner or "" if term.interaction < EVIDENCE else ""]
        for other in (known[label] for label in partners if label in known):
            if (pair := frozenset([term.label, other.label])) not in drawn:
                drawn.add(pair)
                # A factor's comparisons along a number read better than the other way round.
                own, other = sorted([term, other], key=lambda each: each.kind == "number")
                points, places = _points(contrasts, other)
                parts = {
                    c.text: contrasts.along(own, c, other, points).assign(place=places)
                    for c in contrasts.comparisons(own)
                }
                products.append(_series(parts, name(other), name(own), rug(other)))
    return main + changes + products


def _points(contrasts: Contrasts, term: Finding) -> tuple[list[int], Sequence[object]]:
    """Where to draw a term: the middle 98% of a number, and many levels in order of effect."""
    if (at := term.numbers) is not None:
        candidates = np.array([MEDIAN, *range(len(PERCENTILES), len(at))])
        values, first = np.unique(at[candidates], return_index=True)
        return candidates[first].tolist(), values.tolist()
    if term.kind == "matrix":
        return list(range(1, len(term.levels) + 1)), term.levels
    points = list(range(len(term.levels)))
    if len(points) > MOST_LEVELS:
        points = np.argsort(contrasts.coefficients @ contrasts.rows([(term, points)])).tolist()
    return points, [term.levels[point] for point in points]


def _series(
    parts: Mapping[str, pd.DataFrame], xlabel: str, title: str, rug: FloatArray | None
) -> Panel:
    if len(parts) == 1:
        ((text, table),) = parts.items()
        return Panel(table, xlabel, "Hazard ratio", f"{title}: {text}", rug)
    table = pd.concat(parts, names=["series", None]).reset_index(0)
    return Panel(table, xlabel, "Hazard ratio", title, rug)
