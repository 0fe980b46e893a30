"""Plots of variable importance, partial dependence, and error by the number of trees."""

from typing import Any

import numpy as np
import pandas as pd

from .canvas import COLOURS, line_style, marker, new_axes, plain


def plot_importance(table: pd.DataFrame, ax: Any = None, loss: str = "Loss of concordance") -> Any:
    """A point and an interval for each row of `table`, from its importance, lower and upper."""
    if ax is None:
        ax = new_axes(figsize=(6.0, 1.2 + 0.28 * len(table)))
    heights = -np.arange(len(table))
    ax.axvline(0, color="0.6", linewidth=0.8)
    ax.hlines(heights, table["lower"], table["upper"], color=COLOURS[0])
    ax.plot(table["importance"], heights, "o", color=COLOURS[0])
    ax.set_yticks(heights, [plain(name) for name in table.index])
    ax.set_ylim(0.4 - len(table), 0.6)
    ax.set_xlabel(f"{loss} when shuffled")
    return ax


def plot_partial_dependence(table: pd.DataFrame, ax: Any = None, quantity: str = "") -> Any:
    """A series for each column of `table` against its index, as points if that holds levels."""
    ax = new_axes() if ax is None else ax
    table = table.sort_index()
    by_time = table.columns.name == "time"
    levels = isinstance(table.index, pd.CategoricalIndex) or len(table) <= 2
    positions = np.arange(len(table)) if levels else table.index
    for number, (name, values) in enumerate(table.items()):
        style = line_style(number)
        if levels:
            style |= {"linestyle": "none", "marker": marker(number)}
        ax.plot(positions, values, label=f"{name:g}" if by_time else None, **style)
    if levels:
        labels = [plain(level) for level in table.index]
        ax.set_xticks(positions, labels, rotation=90 if sum(map(len, labels)) > 50 else 0)
        ax.set_xlim(-0.5, len(table) - 0.5)
    elif table.index.dtype.kind in "if" and not (table.index % 1).any():
        ax.locator_params(axis="x", integer=True)
    ax.set_xlabel(plain(table.index.name))
    quantity = quantity or ("survival probability" if by_time else "mortality")
    ax.set_ylabel(plain(f"Mean {quantity}"))
    if by_time:
        ax.legend(title="Time", frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return ax


def plot_error(error: pd.Series, ax: Any = None) -> Any:
    """The out-of-bag `error` against its index, the number of trees."""
    ax = new_axes() if ax is None else ax
    ax.plot(error.index, error, marker="o" if len(error) < 10 else None, **line_style(0))
    ax.set_xlabel("Number of trees")
    ax.set_ylabel("Out-of-bag error (1 - concordance)")
    return ax
