"""Checks of multiple imputation: imputed against observed values, and the chains' traces."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from .canvas import COLOURS, grid_shape, new_grid, plain

_SHARES = np.linspace(0.005, 0.995, 199)
"""Without the extremes, which would squeeze a skewed distribution into a corner."""


def plot_distributions(panels: Mapping[str, tuple[pd.Series, Sequence[pd.Series], bool]]) -> Any:
    """A panel has the observed values, each table's imputed ones, and whether they are levels."""
    axes = _grid(len(panels))
    for ax, (name, (observed, imputed, separate)) in zip(axes, panels.items(), strict=True):
        (_levels if separate else _numbers)(ax, observed, imputed)
        ax.set_xlabel(f"{plain(name)} ({len(imputed[0]):,} imputed)")
    axes[0].figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False
    )
    return axes


def plot_traces(trace: pd.DataFrame) -> Any:
    axes = _grid(trace.shape[1])
    for ax, name in zip(axes, trace, strict=True):
        chains = trace[name].unstack("imputation")
        ax.plot(chains, color=COLOURS[0], alpha=0.5, linewidth=0.8, marker=".", markersize=2)
        ax.set(xlabel="Iteration", ylabel=f"Mean of imputed {plain(name)}")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return axes


def _grid(count: int) -> Any:
    rows, columns = grid_shape(count)
    return new_grid(count, columns, figsize=(0.6 + 3.4 * columns, 0.6 + 2.7 * rows))


def _numbers(ax: Any, observed: pd.Series, imputed: Sequence[pd.Series]) -> None:
    def curve(values: pd.Series, **style: Any) -> None:
        ordered = values.infer_objects().sort_values().to_numpy()
        ax.step(ordered[(_SHARES * (len(ordered) - 1)).round().astype(int)], _SHARES, **style)

    curve(observed, color=COLOURS[0], linewidth=2, label="Observed", zorder=3)
    for number, values in enumerate(imputed):
        curve(values, color=COLOURS[1], linewidth=0.7, alpha=0.5, label=_label(number))
    ax.set(ylabel="Cumulative proportion", ylim=(0, 1.01))


def _levels(ax: Any, observed: pd.Series, imputed: Sequence[pd.Series]) -> None:
    shares = observed.value_counts(normalize=True).sort_index()
    places = np.arange(len(shares))
    ax.bar(places, shares, 0.6, color=COLOURS[0], alpha=0.45, label="Observed")
    for number, values in enumerate(imputed):
        own = values.value_counts(normalize=True).reindex(shares.index, fill_value=0)
        shift = 0.4 * ((number + 0.5) / len(imputed) - 0.5)
        ax.plot(places + shift, own, ".", color=COLOURS[1], markersize=4, label=_label(number))
    names = [plain(f"{v:g}" if isinstance(v, float) else v) for v in shares.index]
    ax.set_xticks(places, names, rotation=90 * (sum(map(len, names)) > 30))
    ax.set_ylabel("Proportion")


def _label(number: int) -> str | None:
    return None if number else "Imputed, in each table"
