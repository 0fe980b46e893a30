"""Predicted probabilities of states, for a few subjects."""

from typing import Any

import numpy as np

from ..curves import StateCurves
from .canvas import given_axes, new_axes, plain, require_few
from .curves import MAX_CURVES, draw_subjects, name_subjects

_POINTS = 601
_MOST_JUMPS = 5000


def plot_state_probabilities(curves: StateCurves, times: Any = None, ax: Any = None) -> Any:
    """A panel per state that can be entered, and a line per subject. Returns the axes."""
    require_few(len(curves), MAX_CURVES)
    process = curves.distributions
    states, jumps = [curves.states[s] for s in process.modelled_states], process.jump_times
    if times is None:
        times = np.linspace(*(curves.follow_up or (0.0, process.follow_up_end)), _POINTS)
        if jumps is not None and len(jumps) <= _MOST_JUMPS:
            times = np.union1d(times[[0, -1]], jumps)
    tables = [curves.probability(state, times) for state in states]
    axes = new_axes(columns=len(states), sharey=True) if ax is None else ax
    panels = given_axes(axes, len(states))
    for panel, state, table in zip(panels, states, tables, strict=True):
        draw_subjects(panel, table, jumps is not None)
        panel.set_title(plain(state))
    for panel in panels:  # Only now, since fixing a limit stops shared axes from growing.
        panel.set_ylim(bottom=0)
    competing = process.space.is_competing_risks
    panels[0].set_ylabel("Cumulative incidence" if competing else "Probability of the state")
    name_subjects(panels[0], len(curves))
    return axes
