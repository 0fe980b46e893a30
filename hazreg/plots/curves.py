"""Predicted curves of a few subjects."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import HazregError
from .canvas import line_style, new_axes, plain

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


def require_few(count: int) -> None:
    if count > MAX_CURVES:
        raise HazregError(
            f"{count:,} curves are too many to draw. Choose up to {MAX_CURVES} profiles."
        )


def plot_curves(
    curves: "SurvivalCurves", times: ArrayLike, quantities: Sequence[str], ax: Any = None
) -> Any:
    """A panel per quantity and a line per subject, labelled by the index. Returns the axes."""
    require_few(len(curves))
    tables = [getattr(curves, quantity)(times).sort_index(axis=1) for quantity in quantities]
    axes = new_axes(columns=len(quantities)) if ax is None else ax
    if np.size(axes) != len(quantities):
        raise HazregError(f"ax must hold {len(quantities)} axes: {', '.join(quantities)}.")
    style = "default" if curves.distributions.jump_times is None else "steps-post"
    for panel, quantity, table in zip(np.ravel(axes), quantities, tables, strict=True):
        for number, (label, values) in enumerate(table.iterrows()):
            panel.plot(
                table.columns, values, label=plain(label), drawstyle=style, **line_style(number)
            )
        panel.set(xlabel="Time", ylabel=_TITLES[quantity])
        panel.set_ylim(0, 1.02 if quantity == "survival" else None)
        panel.margins(x=0)
    if 1 < len(curves) <= _MAX_LABELLED:
        np.ravel(axes)[-1].legend(frameon=False)
    return axes
