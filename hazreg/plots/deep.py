"""Plots of a network's training, and of a mixture's experts."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from ..core.arrays import FloatArray
from .canvas import line_style, new_axes


def plot_training(history: pd.DataFrame, kept_epochs: Sequence[int], ax: Any = None) -> Any:
    """`history` has a column for each kind of loss, and is indexed by member and epoch."""
    ax = new_axes() if ax is None else ax
    history = history.dropna(axis=1)
    for member, kept in enumerate(kept_epochs):
        losses = history.loc[member]
        for number, name in enumerate(losses):
            label = None if member else name
            ax.plot(losses.index, losses[name], linewidth=1.1, label=label, **line_style(number))
        label = None if member else "epoch kept"
        ax.plot(kept, losses.loc[kept].iloc[-1], "ko", markersize=4, label=label, zorder=3)
    ax.set(xlabel="Epoch", ylabel="Loss per row")
    ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return ax


def plot_experts(
    times: FloatArray,
    survival: FloatArray,
    labels: Sequence[str],
    faint: Sequence[FloatArray] = (),
    ax: Any = None,
) -> Any:
    """`survival` has a row for each expert, and so has each of the `faint` versions of it."""
    ax = new_axes() if ax is None else ax
    for number, label in enumerate(labels):
        style = line_style(number)
        for version in faint:
            ax.plot(times, version[number], color=style["color"], linewidth=0.7, alpha=0.3)
        ax.plot(times, survival[number], linewidth=2, label=label, **style)
    ax.set(xlabel="Time", ylabel="Survival probability", xlim=times[[0, -1]], ylim=(0, 1.02))
    ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return ax
