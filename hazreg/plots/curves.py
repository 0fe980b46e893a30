"""Predicted curves of a few subjects."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd
from numpy.typing import ArrayLike

from .canvas import given_axes, line_style, new_axes, plain, require_few

if TYPE_CHECKING:
    from ..curves import SurvivalCurves

MAX_CURVES = 200
_MAX_LABELLED = 12
_TITLES = {
    "survival": "Survival",
    "cumhaz": "Cumulative hazard",
    "hazard": "Hazard",
    "density": "Density",
}


def draw_subjects(ax: Any, table: pd.DataFrame, steps: bool) -> None:
    """A line for each row of `table`, whose columns are times."""
    style = "steps-post" if steps else "default"
    for number, (label, values) in enumerate(table.sort_index(axis=1).iterrows()):
        ax.plot(values, label=plain(label), drawstyle=style, **line_style(number))
    ax.set_xlabel("Time")
    ax.margins(x=0)


def name_subjects(ax: Any, count: int) -> None:
    if 1 < count <= _MAX_LABELLED:
        ax.legend(frameon=False)


def plot_curves(
    curves: "SurvivalCurves", times: ArrayLike, quantities: Sequence[str], ax: Any = None
) -> Any:
    """A panel per quantity and a line per subject, labelled by the index. Returns the axes."""
    require_few(len(curves), MAX_CURVES)
    tables = [getattr(curves, quantity)(times) for quantity in quantities]
    axes = new_axes(columns=len(quantities)) if ax is None else ax
    panels = given_axes(axes, len(quantities))
    for panel, quantity, table in zip(panels, quantities, tables, strict=True):
        draw_subjects(panel, table, curves.distributions.jump_times is not None)
        panel.set(ylabel=_TITLES[quantity], ylim=(0, 1.02 if quantity == "survival" else None))
    name_subjects(panels[-1], len(curves))
    return axes
