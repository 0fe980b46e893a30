"""The forest plot: hazard ratios on a log scale, between their labels and their numbers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .canvas import COLOURS, new_axes, plain

_MARKERS = "soD^v"
_POINTS = 9
_WIDEST = 100.0
"""The axis ends at this ratio and its inverse, and an arrow marks whatever goes further."""
_TICKS = (
    [k / 20 for k in range(1, 41)],
    [k / 10 for k in range(1, 21)],
    [0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.5, 2, 3, 5, 7, 10],
    [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100],
    [0.01, 0.1, 1, 10, 100],
)


class PlotLine(NamedTuple):
    label: str
    indented: bool
    counts: Sequence[str]
    points: list[tuple[float, float, float]]
    """The estimate and limits in each series. A heading has none."""
    texts: list[str]
    test: str = ""


def plot_hazard_ratios(
    lines: Sequence[PlotLine],
    series: Sequence[str],
    headings: Sequence[str],
    ax: Any = None,
    test_heading: str = "",
    quantity: str = "Hazard ratio",
) -> Any:
    """`headings` go above each column of counts, and the last above the ratios."""
    *count_headings, ratio_heading = headings
    # A reference is the same in every series, so takes one slot.
    slots = [1 if _is_reference(line) else max(len(line.points), 1) for line in lines]
    tops = np.cumsum([0, *(0.3 + 0.7 * count for count in slots)])
    labels = [plain("    " * line.indented + line.label) for line in lines]
    columns = zip(count_headings, *(line.counts for line in lines), strict=True)
    widths = [_width(column) for column in columns]
    edges = (np.cumsum(widths) - sum(widths) - 8).tolist()
    ratios_width = _width([ratio_heading, *(text for line in lines for text in line.texts)])
    if ax is None:
        width = 6.6 + 0.07 * max(map(len, labels)) + (sum(widths[1:]) + _width([test_heading])) / 72
        ax = new_axes(figsize=(width, 1.0 + 0.3 * (len(series) > 1) + 0.23 * tops[-1]))
    low, high = _limits(lines)

    def write(text: str, y: float, side: int, shift: float, **style: Any) -> Any:
        return ax.annotate(
            text, (side, y), (shift, 0), ("axes fraction", "data"), "offset points",
            fontsize=_POINTS, annotation_clip=False, **{"va": "center"} | style,
        )  # fmt: skip

    names = []
    for line, label, top, count in zip(lines, labels, tops, slots, strict=False):
        names.append(write(label, top + 0.5, 0, 0, weight="normal" if line.indented else "bold"))
        for text, edge in zip(line.counts, edges, strict=True):
            write(text, top + 0.5, 0, edge, ha="right")
        if line.test:
            write(line.test, top + 0.5, 1, 8 + ratios_width)
        for k in range(min(count, len(line.points))):
            y, (estimate, lower, upper) = top + 0.5 + 0.7 * k, line.points[k]
            write(line.texts[k], y, 1, 8)
            if _is_reference(line):
                ax.plot(1, y, "s", color="0.3", markerfacecolor="white", markersize=5)
                continue
            colour = COLOURS[k % len(COLOURS)]
            ax.plot(np.clip([lower, upper], low, high), [y, y], color=colour, linewidth=1.4)
            if low <= estimate <= high:
                ax.plot(estimate, y, _MARKERS[k % len(_MARKERS)], color=colour, markersize=5)
            for beyond, end, arrow in ((lower < low, low, "<"), (upper > high, high, ">")):
                if beyond:
                    ax.plot(end, y, arrow, color=colour, markersize=5, clip_on=False)
    widest = max(name.get_window_extent().width for name in names) * 72 / ax.figure.dpi
    for name in names:
        name.xyann = (-widest - sum(widths) - 8, 0)
    for heading, edge in zip(count_headings, edges, strict=True):
        write(plain(heading), -0.3, 0, edge, ha="right", va="bottom", weight="bold")
    write(ratio_heading, -0.3, 1, 8, va="bottom", weight="bold")
    if test_heading:
        write(test_heading, -0.3, 1, 8 + ratios_width, va="bottom", weight="bold")

    ax.axvline(1, color="0.5", linewidth=0.8, zorder=0)
    ax.set(xscale="log", xlim=(low, high), ylim=(tops[-1] + 0.2, -0.1), yticks=[])
    ax.set_xlabel(plain(quantity) if series[0] == "HR" or len(series) > 1 else series[0])
    ax.spines[["left", "top", "right"]].set_visible(False)
    inside = ([tick for tick in ticks if low <= tick <= high] for ticks in _TICKS)
    ticks = next(each for each in inside if len(each) <= 7)
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.minorticks_off()
    if len(series) > 1:
        keys = [
            ax.plot([], [], marker=_MARKERS[k % len(_MARKERS)], color=COLOURS[k % len(COLOURS)])[0]
            for k in range(len(series))
        ]
        ax.legend(
            keys, series, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=min(len(series), 3),
            frameon=False, fontsize=_POINTS, borderaxespad=1.6, columnspacing=1,
        )  # fmt: skip
    return ax


def _width(texts: Sequence[str]) -> int:
    """Of a column, in points."""
    return 6 * max(len(part) for text in texts for part in text.split("\n"))


def _is_reference(line: PlotLine) -> bool:
    return bool(line.texts) and line.texts[0].endswith("(reference)")


def _limits(lines: Sequence[PlotLine]) -> tuple[float, float]:
    values = np.array([0.95, 1.05, *(v for line in lines for point in line.points for v in point)])
    low, high = np.log(np.clip([np.nanmin(values), np.nanmax(values)], 1 / _WIDEST, _WIDEST))
    margin = 0.04 * (high - low)
    return float(np.exp(low - margin)), float(np.exp(high + margin))
