"""The decision curve: net benefit against the threshold of risk."""

from typing import Any

import pandas as pd

from .canvas import line_style, new_axes, plain

_VISIBLE = 0.01
"""The plot ends where every model's net benefit has fallen under this share of the greatest."""


def plot_decision_curve(
    table: pd.DataFrame, defaults: tuple[str, str], horizon: float, bands: bool, ax: Any = None
) -> Any:
    """`defaults` name the lines for treating everyone and nobody."""
    ax = new_axes() if ax is None else ax
    grey = {"color": "0.55", "linewidth": 1.2}, {"color": "black", "linewidth": 0.8}
    styles = dict(zip(defaults, grey, strict=True))
    for number, (name, line) in enumerate(table.groupby("model", sort=False)):
        style = styles.get(name, line_style(number))
        marker = "o" if len(line) == 1 else None
        ax.plot(line["threshold"], line["net_benefit"], label=plain(name), marker=marker, **style)
        if bands and name not in styles:
            limits = line["threshold"], line["lower"], line["upper"]
            ax.fill_between(*limits, color=style["color"], alpha=0.15, linewidth=0)
    top = table["upper" if bands else "net_benefit"].max()
    if top > 0:
        # Once a line has broken off, what follows rests on a handful of subjects.
        unbroken = table["net_benefit"].notna().groupby(table["model"]).cummin()
        useful = table["threshold"][unbroken & (table["net_benefit"] > _VISIBLE * top)].max()
        ax.set_ylim(-0.15 * top, 1.05 * top)
        if (end := min(useful + 0.01, table["threshold"].max())) > table["threshold"].min():
            ax.set_xlim(table["threshold"].min(), end)
    ax.set(xlabel=f"Threshold of predicted risk by time {horizon:g}", ylabel="Net benefit")
    ax.legend(frameon=False, loc="upper right")
    return ax
