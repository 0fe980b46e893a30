"""Estimates with pointwise intervals: a band along a dense grid, and bars at a few points."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import FloatArray
from .canvas import label_plainly, line_style, marker, new_axes, plain, require_few

MAX_SERIES = 50
_FEW_POINTS = 12
_BAND = {"alpha": 0.18, "linewidth": 0}


def plot_estimates(
    table: pd.DataFrame,
    x: str,
    ylabel: str,
    by: str | None = None,
    points: int | None = None,
    title: str | None = None,
    null: float | None = None,
    log: bool = False,
    steps: bool = False,
    probability: bool = False,
    separate: bool = False,
    rug: Sequence[float] = (),
    remark: str | None = None,
    lines: tuple[FloatArray, FloatArray] | None = None,
    ax: Any = None,
) -> Any:
    """Draw `estimate`, `lower` and `upper` against `x`, a series per value of `by`.

    With `points`, each series is that many consecutive rows, so that two may share a label.
    `null` is the value that means no effect, and `separate` says that `x` holds levels. `lines`
    is a finer grid, with a row of values for each series. `rug` marks the data's values of `x`,
    and `remark` stands above the axes on the right. Returns the axes.
    """
    frame = pd.DataFrame(table).reset_index(drop=x in table.columns)
    series = [(None, frame)] if by is None else list(frame.groupby(by, sort=False))
    if points is not None:
        series = [(part[by].iloc[0], part) for _, part in frame.groupby(frame.index // points)]
    require_few(len(series), MAX_SERIES)
    ax = new_axes() if ax is None else ax
    if null is not None:
        ax.axhline(null, color="0.6", linewidth=0.8, zorder=0)
    if separate:
        frame_levels = frame[x].drop_duplicates()
        ax.set_xticks(range(len(frame_levels)), [plain(level) for level in frame_levels])
        ax.set_xlim(-0.5, len(frame_levels) - 0.5)
    for number, (name, part) in enumerate(series):
        part = part if separate else part.sort_values(x)
        style = line_style(number)
        colour, label = style["color"], plain(f"{name:.6g}" if isinstance(name, float) else name)
        label = f"At time {label}" if by == "time" else label
        few = separate or len(part) <= _FEW_POINTS
        places = part[x].to_numpy()
        if separate:
            shift = 0.4 * (number - (len(series) - 1) / 2) / len(series)
            places = pd.Index(frame_levels).get_indexer(places) + shift
        if lines is not None or not few:
            curve = (places, part["estimate"]) if lines is None else (lines[0], lines[1][number])
            ax.plot(*curve, label=label, drawstyle="steps-post" if steps else "default", **style)
        if few:
            # One broken line, which unlike a collection the legend keeps clear of.
            ends = np.column_stack([part["lower"], part["upper"], np.full(len(part), np.nan)])
            ax.plot(places.repeat(3), ends.ravel(), color=colour)
            shown = label if lines is None else None
            ax.plot(
                places, part["estimate"], marker(number), color=colour, markersize=4.5, label=shown
            )
        else:
            limits = part["lower"], part["upper"]
            ax.fill_between(places, *limits, color=colour, step="post" if steps else None, **_BAND)
            ax.margins(x=0)
    ax.set(xlabel="Time" if x == "time" else plain(x), ylabel=plain(ylabel))
    if title:
        ax.set_title(plain(title), fontsize="medium", wrap=True, loc="left" if remark else "center")
    if remark:
        ax.set_title(remark, fontsize="medium", loc="right")
    if not separate and lines is None:
        _number_axis(ax, frame[x].unique(), rug)
    if log:
        ratio_axis(ax, frame)
    if probability:
        ax.set_ylim(0, 1.02)
    if by is not None and 1 <= len(series) <= _FEW_POINTS:
        ax.legend(title=None if by in ("row", "time") else plain(by), frameon=False)
    return ax


def _number_axis(ax: Any, places: FloatArray, rug: Sequence[float]) -> None:
    """Ticks at a few places or at round numbers, which are whole if the data are; and the rug."""
    from matplotlib import ticker

    if len(places) <= _FEW_POINTS:
        gaps = np.diff(np.sort(places))
        if len(places) == 1 or gaps.min() > gaps.sum() / 15:
            ax.set_xticks(places, [f"{place:.6g}" for place in places])
    elif rug:
        whole = all(float(mark).is_integer() for mark in rug)
        ax.xaxis.set_major_locator(ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], integer=whole))
        marks = {"color": "0.2", "alpha": 0.35, "markersize": 6, "markeredgewidth": 0.6}
        below, limits = ax.get_xaxis_transform(), ax.get_xlim()
        ax.plot(rug, np.full(len(rug), 0.02), "|", transform=below, scaley=False, **marks)
        ax.set_xlim(limits)


def ratio_axis(ax: Any, frame: pd.DataFrame) -> None:
    """Logarithmic, with plain numbers. A wild limit does not flatten the estimates."""
    from matplotlib import ticker

    low, high = min(frame["estimate"].min(), 1.0), max(frame["estimate"].max(), 1.0)
    low = np.fmax(np.fmin(frame["lower"].min(), low), low / 20) / 1.1
    high = np.fmin(np.fmax(frame["upper"].max(), high), high * 20) * 1.1
    ax.set_yscale("log")
    ax.set_ylim(low, high)
    if high / low < 2.5:
        ax.yaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
    elif high / low < 25:  # Round ratios that are about evenly spaced, and always include 1.
        ax.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 1.5, 2, 3, 5, 7)))
    else:
        ax.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high / low < 2000 else (1,)))
    label_plainly(ax.yaxis)
