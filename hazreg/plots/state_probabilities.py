"""Predicted probabilities of states, for a few subjects."""

from typing import Any

import numpy as np

from ..core.errors import HazregError
from ..curves import StateCurves
from .canvas import line_style, new_axes, plain
from .curves import require_few

_MAX_LABELLED = 12
_POINTS = 601
_MOST_JUMPS = 5000


def plot_state_probabilities(curves: StateCurves, times: Any = None, ax: Any = None) -> Any:
    """A panel per state that can be entered, and a line per subject. Returns the axes."""
    require_few(len(curves))
    process = curves.distributions
    states, jumps = [curves.states[s] for s in process.modelled_states], process.jump_times
    if times is None:
        times = np.linspace(*(curves.follow_up or (0.0, process.follow_up_end)), _POINTS)
        if jumps is not None and len(jumps) <= _MOST_JUMPS:
            times = np.union1d(times[[0, -1]], jumps)
    tables = [curves.probability(state, times).sort_index(axis=1) for state in states]
    axes = new_axes(columns=len(states), sharey=True) if ax is None else ax
    if np.size(axes) != len(states):
        raise HazregError(f"ax must hold {len(states)} axes: {', '.join(states)}.")
    panels, style = np.ravel(axes), "default" if jumps is None else "steps-post"
    for panel, state, table in zip(panels, states, tables, strict=True):
        for number, (label, values) in enumerate(table.iterrows()):
            panel.plot(values, label=plain(label), drawstyle=style, **line_style(number))
        panel.set(xlabel="Time", title=plain(state))
        panel.margins(x=0)
    for panel in panels:  # Only now, since fixing a limit stops shared axes from growing.
        panel.set_ylim(bottom=0)
    competing = process.space.is_competing_risks
    panels[0].set_ylabel("Cumulative incidence" if competing else "Probability of the state")
    if 1 < len(curves) <= _MAX_LABELLED:
        panels[0].legend(frameon=False)
    return axes
