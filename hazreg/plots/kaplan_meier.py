"""Step curves as a journal wants them: bands, censoring marks and numbers at risk."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core import options
from ..core.arrays import FloatArray
from ..core.errors import HazregError
from .canvas import given_axes, line_style, new_grid, plain, require_few

MAX_CURVES = 28  # As many as have a style of their own.
_RESOLUTION = 4000  # Steps closer than this share of the axis cannot be told apart in print.
_MARKS = 120  # Censoring marks closer than this share of the axis would run together.
_MAX_PANELS = 12


class Curve(NamedTuple):
    label: str
    initial: float
    time: FloatArray
    estimate: FloatArray
    lower: FloatArray
    upper: FloatArray
    censored: FloatArray


def survival_or_complement(curves: list[Curve], cumulative: bool) -> tuple[list[Curve], str]:
    """The curves to draw, and the label of their axis."""
    if not options.flag("cumulative", cumulative):
        return curves, "Survival probability"
    rising = [
        c._replace(initial=0.0, estimate=1 - c.estimate, lower=1 - c.upper, upper=1 - c.lower)
        for c in curves
    ]
    return rising, "1 - survival probability"


def panels(count: int, ax: Any, table_rows: int = 0) -> Any:
    """`count` axes: those given, or new ones with room for that many rows of numbers at risk."""
    if ax is not None:
        return given_axes(ax, count)
    if not 0 < count <= _MAX_PANELS:
        raise HazregError(f"A plot has from 1 to {_MAX_PANELS} panels, and this needs {count:,}.")
    rows, columns = -(-count // 3), min(count, 3)
    height = 4.0 + (0.35 + 0.2 * table_rows) * bool(table_rows)
    size = (6.4 if count == 1 else 5.2 * columns, height * rows)
    return new_grid(count, columns, figsize=size)


def plot_steps(
    curves: Sequence[Curve],
    ylabel: str,
    *,
    origin: float,
    times: FloatArray | None,
    at_risk: Callable[[FloatArray], FloatArray] | None = None,
    weighted: bool = False,
    conf_int: bool = False,
    marks: bool = False,
    spans: Sequence[FloatArray] = (),
    notes: Sequence[str] = (),
    ax: Any = None,
) -> Any:
    """Draw `curves` from `origin`. `at_risk` gives a row of counts per curve at the ticks.

    `spans` hold, for each curve, the earliest and the latest time at which each step could be.
    """
    require_few(len(curves), MAX_CURVES, "Merge levels, or choose some with subset.")
    last = max([curve.time[-1] for curve in curves] + [span.max() for span in spans])
    ticks, start, end = _time_axis(times, origin, last)
    (ax,) = panels(1, ax, len(curves) * (at_risk is not None))
    for number, whole in enumerate(curves):
        style, curve = line_style(number), _up_to(whole, end)
        shown = _visible(curve.time, end - start)
        time = np.append(origin, curve.time[shown])
        estimate, lower, upper = (np.append(curve.initial, v[shown]) for v in curve[3:6])
        ax.step(time, estimate, where="post", label=plain(curve.label), linewidth=1.5, **style)
        colour = style["color"]
        shading = {"color": colour, "alpha": 0.15, "linewidth": 0}
        if options.flag("conf_int", conf_int):
            # A band that ceases to exist at a step still reaches up to that step.
            corners = np.repeat(time, 2)[1:-1], *(np.repeat(v[:-1], 2) for v in (lower, upper))
            ax.fill_between(*corners, **shading)
        if spans:
            wide = np.flatnonzero(np.diff(spans[number], axis=0)[0] * _RESOLUTION > end - start)
            before = np.append(whole.initial, whole.estimate)[wide]
            left, right = spans[number][:, wide]
            ax.bar(
                left, whole.estimate[wide] - before, right - left, before, align="edge", **shading
            )
        if options.flag("marks", marks):
            lost = np.flatnonzero(curve.censored)
            lost = lost[_apart(curve.time[lost], (end - start) / _MARKS)]
            place = curve.time[lost], curve.estimate[lost]
            ax.plot(*place, "|", color=colour, markersize=6, markeredgewidth=0.9)
    ax.set_xticks(ticks)
    margin = 0.04 * (end - start) * (at_risk is not None)  # The first count is centred on its tick.
    falling = all(curve.initial == 1 for curve in curves)
    ax.set(
        xlim=(start - margin, end + 0.01 * (end - start)),
        ylim=(0, 1.02 if falling else None),
        xlabel="Time",
        ylabel=plain(ylabel),
    )
    if len(curves) > 1:
        corner = _free_corner(curves, (start + end) / 2, ax.get_ylim()[1], falling)
        title = "\n".join(map(plain, notes))
        side = corner.split()[1]
        legend = ax.legend(frameon=False, loc=corner, title=title, alignment=side)
        legend.get_title().set(multialignment=side, fontsize="small")
    if at_risk is not None:
        heading = "Weighted number at risk" if weighted else "Number at risk"
        _print_counts(ax, heading, [curve.label for curve in curves], ticks, at_risk(ticks))
    return ax


def plot_stacked(
    groups: Sequence[Sequence[Curve]], states: Sequence[str], origin: float, ax: Any
) -> Any:
    """A panel for each group, which has a curve for each state. The first state lies on top."""
    axes = panels(len(groups), ax)
    end = _time_axis(None, origin, max(curves[0].time[-1] for curves in groups))[2]
    colours = ["0.88", *(line_style(number)["color"] for number in range(len(states) - 1))]
    for panel, curves in zip(axes, groups, strict=True):
        shown = _visible(curves[0].time, end - origin)
        heights = [np.append(curve.initial, curve.estimate[shown]) for curve in curves]
        time = np.append(origin, curves[0].time[shown])
        layers = panel.stackplot(time, heights[::-1], colors=colours[::-1], step="post")
        title = plain(curves[0].label) if len(groups) > 1 else ""
        panel.set(xlim=(origin, end), ylim=(0, 1), xlabel="Time", ylabel="Probability", title=title)
    outside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    axes[-1].legend(layers[::-1], list(map(plain, states)), **outside)
    return axes[0] if len(axes) == 1 else axes


def _time_axis(
    times: FloatArray | None, origin: float, last: float
) -> tuple[FloatArray, float, float]:
    if times is not None:
        ticks = np.unique(times)
        if len(ticks) < 2:
            raise HazregError("times must hold at least two ticks, such as [0, 365, 730].")
        return ticks, ticks[0], ticks[-1]
    from matplotlib.ticker import MaxNLocator

    end = last if last > origin else origin + 1
    ticks = np.asarray(MaxNLocator(7, steps=[1, 2, 2.5, 5, 10]).tick_values(origin, end))
    return ticks[(ticks >= origin) & (ticks <= end)], origin, end


def _up_to(curve: Curve, end: float) -> Curve:
    """The curve cut off at `end`, so that what comes later does not set the height of the axes."""
    count = int(np.searchsorted(curve.time, end, side="right"))
    if count == len(curve.time):
        return curve
    kept = np.r_[1 : count + 1, count]
    heights = (np.append(curve.initial, values[:count])[kept] for values in curve[3:6])
    time, censored = np.append(curve.time[:count], end), np.append(curve.censored[:count], 0)
    return Curve._make([*curve[:2], time, *heights, censored])


def _apart(time: FloatArray, gap: float) -> list[int]:
    """The positions of ascending times, each at least `gap` after the one before."""
    kept, place = [], 0
    while place < len(time):
        kept.append(place)
        place = int(np.searchsorted(time, time[place] + gap, "right"))
    return kept


def _visible(time: FloatArray, span: float) -> Any:
    """All steps of an ordinary curve, and of a huge one the last in each sliver of the axis."""
    if len(time) <= _RESOLUTION:
        return slice(None)
    return np.flatnonzero(np.diff(np.floor(time * (_RESOLUTION / span)), append=np.inf))


def _free_corner(curves: Sequence[Curve], middle: float, top: float, falling: bool) -> str:
    halfway = [np.append(c.initial, c.estimate)[np.searchsorted(c.time, middle)] for c in curves]
    low = max(halfway) + min(halfway) < top
    if falling:
        return "upper right" if low else "lower left"
    return "upper left" if low else "lower right"


def _print_counts(
    ax: Any, heading: str, labels: list[str], ticks: FloatArray, counts: FloatArray
) -> None:
    """As annotations of the axes, so that the table follows them into any layout."""
    size = ax.get_xticklabels()[0].get_fontsize()
    top, height = 4.2 * size, 1.35 * size

    def write(text: str, x: float, across: str, shift: float, line: int, **style: Any) -> None:
        ax.annotate(
            text,
            (x, 0),
            (shift, -top - line * height),
            xycoords=(across, "axes fraction"),
            textcoords="offset points",
            annotation_clip=False,
            va="center",
            fontsize=0.9 * size,
            **style,
        )

    write(heading, 0, "axes fraction", 0, 0, ha="left", fontweight="bold")
    for number, (label, row) in enumerate(zip(labels, counts, strict=True)):
        if len(labels) > 1:
            colour = line_style(number)["color"]
            digits = len(f"{row[0]:,.0f}")
            gap = size * max(0.6, 0.3 * digits - 0.6)
            write(plain(label), 0, "axes fraction", -gap, number + 1, ha="right", color=colour)
        for tick, count in zip(ticks, row, strict=True):
            text = f"{count:,.0f}" if count % 1 == 0 or count >= 100 else f"{count:.1f}"
            write(text, tick, "data", 0, number + 1, ha="center")
