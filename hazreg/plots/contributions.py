"""One prediction as a waterfall: from the mean prediction, a step for each variable."""

import math
from typing import Any

import numpy as np
import pandas as pd

from .canvas import COLOURS, new_axes, plain


def plot_contributions(steps: pd.Series, baseline: float, scale: str, ax: Any = None) -> Any:
    """The `steps` are labelled, and are drawn from the top down."""
    ax = new_axes(figsize=(6.4, 1.5 + 0.34 * len(steps))) if ax is None else ax
    levels, heights = baseline + np.append(0.0, steps.cumsum()), -np.arange(len(steps))
    colours = [COLOURS[int(step > 0)] for step in steps]
    ax.barh(heights, steps, 0.6, left=levels[:-1], color=colours)
    ax.vlines(levels[1:-1], heights[1:] - 0.3, heights[:-1] + 0.3, color="0.5", linewidth=0.6)
    largest = steps.abs().max()
    places = max(0, 2 - math.floor(math.log10(largest))) if 0 < largest < math.inf else 2
    beside = {"xytext": (4, 0), "textcoords": "offset points", "va": "center", "fontsize": 9}
    for height, step, right in zip(
        heights, steps, np.maximum(levels[:-1], levels[1:]), strict=True
    ):
        ax.annotate(
            f"{step:+z.{places}f}".replace("-", "\N{MINUS SIGN}"), (right, height), **beside
        )
    ends = (
        ("Mean", baseline, 0.7, 0.3),
        ("Prediction", levels[-1], 0.3 - len(steps), 0.7 - len(steps)),
    )
    for name, level, place, edge in ends:
        ax.vlines(level, edge, place, color="black", linewidth=1)
        label = f"{name} {level:z.{places}f}".replace("-", "\N{MINUS SIGN}")
        ax.annotate(label, (level, place), fontweight="bold", **beside)
    span = np.ptp(levels) or 1.0
    ax.set(xlim=(levels.min() - 0.06 * span, levels.max() + 0.35 * span), ylim=(-len(steps), 1))
    ax.set_yticks(heights, [plain(label) for label in steps.index])
    ax.set_xlabel(plain(scale[:1].upper() + scale[1:]))
    return ax
