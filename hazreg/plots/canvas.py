"""The look that all plots share."""

from typing import Any

import numpy as np

from ..core.arrays import FloatArray
from ..core.errors import HazregError

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", "-.", ":")


def line_style(number: int) -> dict[str, Any]:
    """The colour and dashes of a series. Both vary, so that a plot survives being printed grey."""
    return {"color": COLOURS[number % len(COLOURS)], "linestyle": DASHES[number % len(DASHES)]}


def marker(number: int) -> str:
    return "osD^v"[number % 5]


def require_few(count: int, most: int, cure: str = "Choose fewer.") -> None:
    if count > most:
        raise HazregError(f"{count:,} curves are too many to draw: the limit is {most}. {cure}")


def given_axes(ax: Any, count: int) -> Any:
    """The user's axes for a plot of `count` panels, as a flat array."""
    if np.size(ax) != count:
        raise HazregError(f"ax must hold {count} axes, one for each panel, not {np.size(ax)}.")
    return np.ravel(ax)


def new_axes(rows: int = 1, columns: int = 1, **subplots: Any) -> Any:
    """The axes of a new figure, as from ``pyplot.subplots``."""
    from matplotlib import pyplot

    subplots.setdefault("figsize", (6.0 if columns == 1 else 4.6 * columns, 0.8 + 3.2 * rows))
    figure, axes = pyplot.subplots(rows, columns, layout="constrained", **subplots)
    for each in figure.axes:
        each.spines[["top", "right"]].set_visible(False)
    return axes


def new_grid(count: int, columns: int, **subplots: Any) -> Any:
    """A flat array of `count` axes in a new figure, filled row by row."""
    axes = np.ravel(new_axes(-(-count // columns), columns, **subplots))
    for spare in axes[count:]:
        spare.remove()
    return axes[:count]


def grid_shape(count: int) -> tuple[int, int]:
    """The rows and columns for `count` small panels."""
    columns = 2 if count == 4 else min(count, 3)
    return -(-count // columns), columns


def label_plainly(axis: Any) -> None:
    """Write the ticks of a logarithmic axis as ordinary numbers."""
    from matplotlib import ticker

    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(ticker.NullLocator())


def rug_marks(values: FloatArray, most: int = 400) -> tuple[float, ...]:
    """Evenly spaced order statistics, which show the same density as all the `values` would."""
    known = np.sort(values[~np.isnan(values)])
    return tuple(known[:: -(-len(known) // most) or 1].tolist())


def plain(text: object) -> str:
    """Users' text as a label: dollar signs do not start mathematics, and legends do not hide it."""
    label = str(text).replace("$", r"\$")
    return " " + label if label.startswith("_") else label
