"""Parametric extrapolations, over the observed survival and a smooth estimate of the hazard."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from ..core.arrays import FloatArray
from .canvas import COLOURS, DASHES, given_axes, new_axes, plain


class Panel(NamedTuple):
    title: str
    times: FloatArray
    models: Mapping[str, tuple[FloatArray, FloatArray]]
    """Each model's survival and hazard at `times`."""
    observed: pd.Series
    smooth_hazard: pd.Series


def plot_extrapolations(panels: Sequence[Panel], ax: Any = None) -> Any:
    axes = new_axes(len(panels), 2, sharex=True) if ax is None else ax
    pairs = given_axes(axes, 2 * len(panels)).reshape(-1, 2)
    colours = [*(colour for colour in COLOURS if colour != "#000000"), "#7F7F7F"]
    top = 2 * max(float(panel.smooth_hazard.max()) for panel in panels)
    for panel, (left, right) in zip(panels, pairs, strict=True):
        for number, (name, (survival, hazard)) in enumerate(panel.models.items()):
            style = {"color": colours[number % len(colours)], "linestyle": DASHES[number % 4]}
            left.plot(panel.times, survival, label=plain(name), linewidth=1.3, **style)
            right.plot(panel.times, hazard, linewidth=1.3, **style)
        data = {"color": "black", "linewidth": 2, "zorder": 1.5}
        left.step(panel.observed.index, panel.observed, where="post", label="Observed", **data)
        right.plot(panel.smooth_hazard.index, panel.smooth_hazard, label="Smooth hazard", **data)
        for each, label, limit in ((left, "Survival", 1.02), (right, "Hazard", top)):
            each.axvspan(panel.observed.index[-1], panel.times[-1], color="0.94", zorder=0)
            each.set(xlabel="Time", ylabel=label, ylim=(0, limit), title=plain(panel.title))
            each.set_xlim(panel.observed.index[0], panel.times[-1])
    for each in pairs[0]:
        each.legend(frameon=False, fontsize="small", loc="upper right")
    return axes
