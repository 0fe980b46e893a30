"""The path of a penalised model, and its cross-validated deviance."""

from typing import Any

import numpy as np
import pandas as pd

from ..core import options
from .canvas import COLOURS, line_style, new_axes, plain


def plot_path(path: pd.DataFrame, chosen: float, labels: int, ax: Any = None) -> Any:
    ax = new_axes() if ax is None else ax
    used = path.loc[:, (path != 0).any()]
    entry = (used != 0).to_numpy().argmax(axis=0) if used.size else np.empty(0)
    named = used.columns[np.argsort(entry, kind="stable")][: options.whole_number("labels", labels)]
    if len(others := used.columns.difference(named)):
        ax.plot(path.index, used[others], color="0.75", linewidth=0.6)
    for number, name in enumerate(named):
        ax.plot(path.index, used[name], label=plain(name), **line_style(number))
    if len(named):
        ax.legend(frameon=False, fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))
    ax.axhline(0, color="black", linewidth=0.6)
    return _against_lambda(ax, chosen, "Coefficient")


def plot_deviance(table: pd.DataFrame, chosen: float, ax: Any = None) -> Any:
    ax = new_axes() if ax is None else ax
    mean, error = table["cv_deviance"], table["cv_se"]
    ax.fill_between(table.index, mean - error, mean + error, color=COLOURS[0], alpha=0.2, lw=0)
    ax.plot(table.index, mean, color=COLOURS[0])
    return _against_lambda(ax, chosen, "Cross-validated deviance per event")


def _against_lambda(ax: Any, chosen: float, label: str) -> Any:
    ax.axvline(chosen, color="0.3", linestyle=":", linewidth=1)
    ax.set(xscale="log", xlabel="Lambda (dotted: chosen)", ylabel=label)
    ax.xaxis.set_inverted(True)
    return ax
