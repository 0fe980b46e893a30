"""Coefficients over time: a smooth curve through scaled Schoenfeld residuals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core import options
from ..core.arrays import FloatArray
from ..core.errors import HazregError
from ..numerics.significance import normal_quantile
from ..report.numbers import pvalue_phrase
from .canvas import COLOURS, given_axes, new_grid, plain

MAX_PANELS = 36
_MAX_POINTS = 3000
_GRID = 100


@dataclass(frozen=True, eq=False)
class Panel:
    name: str
    residuals: FloatArray
    variance: float
    """Of one residual."""
    estimate: float
    pvalue: float
    quantity: str
    """What the curve shows."""


def plot_coefficients_over_time(
    time: FloatArray,
    position: FloatArray,
    repeats: FloatArray,
    panels: Sequence[Panel],
    *,
    df: int,
    alpha: float,
    residuals: bool,
    ax: Any = None,
) -> Any:
    """Draw a panel per term. Events at `time` stand at `position`, but the axis shows times."""
    df, z = options.whole_number("df", df, 2, 50), normal_quantile(alpha)
    residuals = options.flag("residuals", residuals)
    if not 1 <= len(panels) <= MAX_PANELS:
        raise HazregError(f"Choose from 1 to {MAX_PANELS} terms to plot, not {len(panels)}.")
    if ax is None:
        columns = min(math.ceil(math.sqrt(len(panels))), 4) if len(panels) != 3 else 3
        grid = new_grid(len(panels), columns)
        ax = grid[0] if len(panels) == 1 else grid
    for axes, panel in zip(given_axes(ax, len(panels)), panels, strict=True):
        known = ~np.isnan(panel.residuals)
        x, y = position[known], panel.residuals[known]
        if residuals:
            shown = slice(None, None, math.ceil(len(x) / _MAX_POINTS))
            opacity = min(0.6, 12 / math.sqrt(len(x[shown])))
            axes.scatter(x[shown], y[shown], s=9, color="0.45", alpha=opacity, linewidths=0)
        along, curve, leverage = _smooth(x, y, repeats[known], df)
        margin = z * np.sqrt(panel.variance * leverage)
        axes.fill_between(along, curve - margin, curve + margin, color=COLOURS[0], alpha=0.2, lw=0)
        axes.plot(along, curve, color=COLOURS[0], label="Over time")
        axes.axhline(panel.estimate, color=COLOURS[1], linestyle="--", label="If proportional")
        axes.axhline(0, color="0.3", linewidth=0.6)
        axes.set_title(f"{plain(panel.name)}  ({pvalue_phrase(panel.pvalue)})", fontsize="medium")
        axes.set_ylabel(plain(panel.quantity))
        axes.set_xlabel("Time")
        _label_as_time(axes, time, position)
    np.ravel(ax)[0].legend(frameon=False, fontsize="small")
    return ax


def _smooth(
    x: FloatArray, y: FloatArray, repeats: FloatArray, df: int
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """A grid, the least-squares natural spline on it, and its variance if that of y is 1."""
    from scipy.interpolate import CubicSpline

    grid = np.linspace(x.min(), x.max(), _GRID)
    distinct = np.unique(x)
    if len(distinct) == 1:
        return (
            grid,
            np.full(_GRID, np.average(y, weights=repeats)),
            np.full(_GRID, 1 / repeats.sum()),
        )
    # Knots among the distinct values keep the fit determined, however many events are tied.
    knots = np.quantile(distinct, np.linspace(0, 1, min(df, len(distinct))))
    basis = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    design, on_grid = basis(x), basis(grid)
    spread = on_grid @ np.linalg.pinv((design.T * repeats) @ design)
    return grid, spread @ ((y * repeats) @ design), np.sum(spread * on_grid, axis=1)


def _label_as_time(axes: Any, time: FloatArray, position: FloatArray) -> None:
    if np.array_equal(time, position):
        return
    order = np.argsort(position)
    even = np.interp(
        np.linspace(position.min(), position.max(), 7)[1:-1], position[order], time[order]
    )
    # Two digits are enough for a tick, unless they would not tell the ticks apart.
    for digits in range(2, 16):
        ticks = np.array([float(f"{value:.{digits}g}") for value in even])
        if len(set(ticks)) == len(set(even)):
            break
    ticks = np.unique(ticks[(ticks >= time[0]) & (ticks <= time[-1])])
    axes.set_xticks(np.interp(ticks, time, position), [f"{tick:.15g}" for tick in ticks])
