"""A figure of small panels, each an estimate with its band and a rug."""

import string
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from ..core.arrays import FloatArray
from .canvas import grid_shape, new_grid, plain, rug_marks
from .effects import plot_estimates, ratio_axis

_MOST_LABELS = 12
_LETTERS_ACROSS = 32


class Panel(NamedTuple):
    table: pd.DataFrame
    """`estimate`, `lower` and `upper` at each `place`, which is a number or the name of a level.
    An optional column `series` tells curves apart."""
    xlabel: str
    ylabel: str
    title: str
    rug: FloatArray | None
    is_ratio: bool = True
    shares_scale: bool = False
    """Such panels have one axis of ratios, so that the eye can compare them."""


def plot_panels(panels: Sequence[Panel]) -> Any:
    """Draw them in a new figure, lettered as in a journal. Returns the axes as a flat array."""
    rows, columns = grid_shape(len(panels))
    size = (5.0, 3.6) if len(panels) == 1 else (3.4 * columns, 2.8 * rows)
    axes = new_grid(len(panels), columns, figsize=size)
    lettered = 1 < len(panels) <= len(string.ascii_uppercase)
    shared = [panel.table for panel in panels if panel.shares_scale]
    for number, (panel, ax) in enumerate(zip(panels, axes, strict=False)):
        _draw(panel, ax)
        if panel.shares_scale:
            ratio_axis(ax, pd.concat(shared))
        ax.set_title(plain(panel.title), fontsize="medium")
        if lettered:
            ax.set_title(string.ascii_uppercase[number], loc="left", fontweight="bold")
    return axes


def _draw(panel: Panel, ax: Any) -> None:
    table = panel.table.reset_index(drop=True)
    separate, by = table["place"].dtype.kind != "f", "series" if "series" in table else None
    null = 1.0 if panel.is_ratio else None
    look: dict[str, Any] = {"null": null, "log": panel.is_ratio, "separate": separate}
    rug = () if panel.rug is None else rug_marks(panel.rug)
    plot_estimates(table, "place", panel.ylabel, by, rug=rug, ax=ax, **look)
    ax.set_xlabel(plain(panel.xlabel))
    if by is not None:
        ax.legend(frameon=False, fontsize="small")
    if not panel.is_ratio:
        ax.set_ylim(bottom=0)
    if separate:
        levels = table["place"].unique()
        if len(levels) > _MOST_LABELS:
            ax.set_xticks([])
        elif len(levels) * max(map(len, levels)) > _LETTERS_ACROSS:
            for label in ax.get_xticklabels():
                label.set(rotation=30, horizontalalignment="right")
