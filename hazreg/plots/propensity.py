"""Checks of propensity weights: the balance of the covariates, and the overlap of the scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import FloatArray, IntArray
from .canvas import COLOURS, given_axes, line_style, new_axes, plain


def plot_balance(differences: pd.DataFrame, ax: Any = None) -> Any:
    ordered = differences.sort_values("before")
    ax = new_axes(figsize=(6.0, 1.4 + 0.3 * len(ordered))) if ax is None else ax
    places = np.arange(len(ordered))
    ax.axvline(0.1, color="0.4", linestyle="--", linewidth=1)
    ax.hlines(places, ordered["before"], ordered["after"], "0.8", linewidth=1)
    style = {"linestyle": "none", "clip_on": False}
    ax.plot(
        ordered["before"],
        places,
        marker="o",
        color=COLOURS[1],
        markerfacecolor="white",
        label="Before weighting",
        **style,
    )
    ax.plot(
        ordered["after"], places, marker="s", color=COLOURS[0], label="After weighting", **style
    )
    ax.set_yticks(places, [plain(name) for name in ordered.index])
    ax.set(
        xlim=(0, None), ylim=(-0.6, len(ordered) - 0.4), xlabel="Absolute standardised difference"
    )
    ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return ax


def plot_overlap(
    scores: FloatArray,
    group: IntArray,
    labels: Sequence[str],
    before: FloatArray,
    after: FloatArray,
    ax: Any = None,
) -> Any:
    """A row of panels for each level's score, but for the first of two levels."""
    shown = range(len(labels) == 2, len(labels))
    ax = new_axes(len(shown), 2, sharex="row", sharey="row") if ax is None else ax
    for level, pair in zip(shown, given_axes(ax, 2 * len(shown)).reshape(-1, 2), strict=True):
        edges = np.histogram_bin_edges(scores[level], 25)
        for panel, weights, title in zip(pair, (before, after), ("Before", "After"), strict=True):
            for k, label in enumerate(labels):
                own = group == k
                mass, _ = np.histogram(scores[level, own], edges, weights=weights[own])
                panel.stairs(
                    mass / mass.sum(), edges, label=plain(label), linewidth=1.5, **line_style(k)
                )
            panel.set(title=f"{title} weighting", xlabel=f"Probability of {plain(labels[level])}")
        pair[0].set_ylabel("Share of the group")
        pair[1].legend(frameon=False)
    return ax
