"""Rates with their confidence intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker

from .canvas import label_plainly, line_style, marker, new_axes, plain


def plot_rates(
    table: pd.DataFrame, x: str | None, groups: Sequence[str], label: str, log: bool, ax: Any
) -> Any:
    """A series for each combination of the `groups` other than `x`. Ordered levels are joined."""
    ax = new_axes() if ax is None else ax
    along = pd.Categorical(table[x] if x else ["All"] * len(table)).remove_unused_categories()
    others, table = [name for name in groups if name != x], table.set_axis(along.codes)
    series = list(table.groupby(others, observed=True)) if others else [((), table)]
    for number, (key, part) in enumerate(series):
        at = part.index.to_numpy() + 0.3 * ((number + 0.5) / len(series) - 0.5)
        style, shown = line_style(number), part["rate"].gt(0).to_numpy() | (not log)
        name = ", ".join(
            f"{variable} = {level}" for variable, level in zip(others, key, strict=True)
        )
        ax.plot(
            at,
            part["rate"].where(shown),
            color=style["color"],
            linestyle=style["linestyle"] if along.ordered else "none",
            linewidth=1,
            marker=marker(number),
            markersize=4.5,
            label=plain(name),
        )
        ax.vlines(at[shown], part["lower"][shown], part["upper"][shown], style["color"], lw=1.2)
        ax.plot(at[~shown], part["upper"][~shown], "v", color=style["color"], fillstyle="none")
    labels = [plain(level) for level in along.categories]
    slant = {"rotation": 30, "ha": "right"} if sum(map(len, labels)) > 55 else {}
    ax.set_xticks(np.arange(len(labels)), labels, **slant)
    ax.set(xlim=(-0.5, len(labels) - 0.5), xlabel=plain(x or ""), ylabel=label)
    if log:
        ax.set_yscale("log")
        low, high = ax.get_ylim()
        steps = (1,) if high > 2000 * low else (1, 2, 5)
        ax.yaxis.set_major_locator(
            ticker.LogLocator(subs=steps) if high > 8 * low else ticker.MaxNLocator(6)
        )
        label_plainly(ax.yaxis)
    else:
        ax.set_ylim(bottom=0)
    if others:
        ax.legend(frameon=False)
    return ax
