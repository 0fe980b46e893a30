"""Kaplan-Meier curves as a journal wants them: bands, censoring marks and numbers at risk."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import FloatArray
from ..core.errors import HazregError
from .canvas import line_style, new_axes, plain

MAX_CURVES = 28  # As many as have a style of their own.
_RESOLUTION = 4000  # Steps closer than this share of the axis cannot be told apart in print.


class Curve(NamedTuple):
    time: FloatArray
    survival: FloatArray
    lower: FloatArray
    upper: FloatArray
    censored: FloatArray


def plot_kaplan_meier(
    curves: Sequence[tuple[str, Curve]],
    at_risk: Callable[[FloatArray], FloatArray],
    *,
    origin: float,
    times: FloatArray | None,
    conf_int: bool,
    marks: bool,
    risk_table: bool,
    cumulative: bool,
    ax: Any = None,
) -> Any:
    """Draw named `curves` from `origin`. `at_risk` gives a row of counts per curve at the ticks."""
    if len(curves) > MAX_CURVES:
        raise HazregError(
            f"{len(curves):,} curves are too many to draw. Group the variable into at most "
            f"{MAX_CURVES} levels, or choose some with subset."
        )
    ticks, start, end = _time_axis(times, origin, max(curve.time[-1] for _, curve in curves))
    if ax is None:
        ax = new_axes(figsize=(6.4, 4.0 + risk_table * (0.35 + 0.2 * len(curves))))
    for number, (label, curve) in enumerate(curves):
        style = line_style(number)
        curve = _up_to(curve, end)
        shown = _visible(curve.time, end - start)
        time = np.append(origin, curve.time[shown])
        survival, lower, upper = (
            np.abs(cumulative - np.append(1.0, values[shown])) for values in curve[1:4]
        )
        ax.step(time, survival, where="post", label=plain(label), linewidth=1.5, **style)
        colour = style["color"]
        if conf_int:
            # A band that ceases to exist at a step still reaches up to that step.
            corners = np.repeat(time, 2)[1:-1], *(np.repeat(v[:-1], 2) for v in (lower, upper))
            ax.fill_between(*corners, color=colour, alpha=0.15, linewidth=0)
        if marks:
            lost = np.flatnonzero(curve.censored)
            lost = lost[_visible(curve.time[lost], end - start)]
            heights = np.abs(cumulative - curve.survival[lost])
            ax.plot(curve.time[lost], heights, "|", color=colour, markersize=6, markeredgewidth=0.9)
    ax.set_xticks(ticks)
    margin = 0.04 * (end - start) * risk_table  # Room for the first count, centred on its tick.
    ax.set(
        xlim=(start - margin, end + 0.01 * (end - start)),
        ylim=(0, None if cumulative else 1.02),
        xlabel="Time",
        ylabel="Cumulative incidence" if cumulative else "Survival probability",
    )
    if len(curves) > 1:
        ax.legend(frameon=False, loc=_free_corner(curves, start, end, cumulative))
    if risk_table:
        _print_counts(ax, [label for label, _ in curves], ticks, at_risk(ticks))
    return ax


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
    heights = (np.append(1.0, values[:count])[np.r_[1 : count + 1, count]] for values in curve[1:4])
    return Curve._make(
        [np.append(curve.time[:count], end), *heights, np.append(curve.censored[:count], 0)]
    )


def _visible(time: FloatArray, span: float) -> Any:
    """All steps of an ordinary curve, and of a huge one the last in each sliver of the axis."""
    if len(time) <= _RESOLUTION:
        return slice(None)
    return np.flatnonzero(np.diff(np.floor(time * (_RESOLUTION / span)), append=np.inf))


def _free_corner(
    curves: Sequence[tuple[str, Curve]], start: float, end: float, cumulative: bool
) -> str:
    middle = (start + end) / 2
    halfway = [np.append(1.0, c.survival)[np.searchsorted(c.time, middle)] for _, c in curves]
    steep = max(halfway) + min(halfway) < 1
    if cumulative:
        return "lower right" if steep else "upper left"
    return "upper right" if steep else "lower left"


def _print_counts(ax: Any, labels: list[str], ticks: FloatArray, counts: FloatArray) -> None:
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

    write("Number at risk", 0, "axes fraction", 0, 0, ha="left", fontweight="bold")
    for number, (label, row) in enumerate(zip(labels, counts, strict=True)):
        if len(labels) > 1:
            colour = line_style(number)["color"]
            digits = len(f"{row[0]:,.0f}")
            gap = size * max(0.6, 0.3 * digits - 0.6)
            write(plain(label), 0, "axes fraction", -gap, number + 1, ha="right", color=colour)
        for tick, count in zip(ticks, row, strict=True):
            text = f"{count:,.0f}" if count % 1 == 0 or count >= 100 else f"{count:.1f}"
            write(text, tick, "data", 0, number + 1, ha="center")
