"""The calibration plot: observed against predicted risk."""

from typing import Any

import numpy as np
import pandas as pd

from .canvas import COLOURS, new_axes, plain


def plot_calibration(
    curve: pd.DataFrame,
    groups: pd.DataFrame,
    predicted: pd.Series,
    horizon: float,
    cause: str | None,
    ax: Any = None,
) -> Any:
    ax = new_axes(figsize=(4.6, 4.6)) if ax is None else ax
    shown = pd.concat([curve, groups])[["predicted", "observed", "upper"]]
    top = min(1.0, 1.08 * float(shown.max().max()))
    counts, edges = np.histogram(predicted, np.linspace(0, top, 51))
    ax.stairs(
        0.08 * top * counts / counts.max(), edges, fill=True, color="0.8", label="Predictions"
    )
    ax.plot([0, top], [0, top], color="0.4", linestyle="--", linewidth=1, label="Ideal")
    ax.fill_between(
        curve["predicted"], curve["lower"], curve["upper"], color=COLOURS[0], alpha=0.2, linewidth=0
    )
    ax.plot(curve["predicted"], curve["observed"], color=COLOURS[0], label="Smooth curve")
    ax.vlines(groups["predicted"], groups["lower"], groups["upper"], COLOURS[1], linewidth=1.2)
    ax.plot(
        groups["predicted"], groups["observed"], "o", color=COLOURS[1], markersize=4.5,
        label=f"{'Kaplan-Meier' if cause is None else 'Aalen-Johansen'} by group",
    )  # fmt: skip
    ax.set(xlim=(0, top), ylim=(0, top), aspect="equal", ylabel="Observed risk")
    kind = "" if cause is None else f" of {plain(cause)}"
    ax.set_xlabel(f"Predicted risk{kind} by time {horizon:g}")
    ax.legend(frameon=False, fontsize=9, reverse=True)
    return ax
