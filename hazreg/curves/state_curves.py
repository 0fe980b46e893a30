"""The user's view of a batch of state probabilities: labelled rows, named states, NaN rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core import options
from ..core.arrays import FloatArray
from ..core.errors import HazregError
from .bands import CONF_TYPES, survival_interval
from .batch import Batch
from .passage import time_to_entry
from .states import StateDistributions
from .survival_curves import SurvivalCurves


@dataclass(frozen=True, eq=False, repr=False)
class StateCurves(Batch[StateDistributions]):
    """The probability of each state over time, for each row of the data given to `predict`.

    States are named by their levels. Unless it says otherwise, each method returns a table with a
    row per subject and a column per time. A row with a missing covariate gives NaN.

    Examples:
        >>> from hazreg import datasets, survfit
        >>> fit = survfit("Surv(time, factor(status)) ~ sex", datasets.load("pbc"))
        >>> fit.predict({"sex": ["m", "f"]}).incidence(2, [1825]).round(2)
        time  1825.0
        0       0.44
        1       0.27
    """

    @property
    def states(self) -> tuple[str, ...]:
        """The names of the states. Under competing risks, the first is the event-free state."""
        return self.distributions.space.states

    @property
    def transitions(self) -> tuple[str, ...]:
        """The names of the transitions. Under competing risks they are the causes."""
        return self.distributions.space.labels

    def probability(self, state: Any, times: ArrayLike) -> pd.DataFrame:
        """The probability of being in `state` at each of `times`."""
        column = self.distributions.space.state(state)
        return self._at_times(lambda block, grid: block.state_probability(column, grid), times)

    def incidence(self, cause: Any, times: ArrayLike) -> pd.DataFrame:
        """The cumulative incidence: the probability of having entered the state `cause` by then."""
        column = self.distributions.space.cause(cause)
        absorbed = replace(self, distributions=self.distributions.absorbed_in([column]))
        return absorbed.probability(self.states[column], times)

    def cumhaz(self, transition: Any, times: ArrayLike) -> pd.DataFrame:
        """The cumulative hazard of `transition`: a cause, a pair of states, or "ill -> dead"."""
        position = self.distributions.space.transition(transition)
        return self._at_times(lambda block, grid: block.cumhaz(position, grid), times)

    def hazard(self, transition: Any, times: ArrayLike) -> pd.DataFrame:
        """The hazard of `transition`. Step curves have none."""
        position = self.distributions.space.transition(transition)
        return self._at_times(lambda block, grid: block.hazard(position, grid), times)

    def time_in_state(self, state: Any, tau: ArrayLike) -> pd.DataFrame:
        """The mean time spent in `state` up to each `tau`. For a cause of death, the time lost."""
        column = self.distributions.space.state(state)
        return self._at_times(lambda block, grid: block.state_time(column, grid), tau, "tau")

    def conf_int(
        self, state: Any, times: ArrayLike, alpha: float = 0.05, conf_type: str = "log"
    ) -> pd.DataFrame:
        """The probability of `state` with pointwise intervals, laid out as for `SurvivalCurves`."""
        column = self.distributions.space.state(state)
        options.fraction("alpha", alpha)
        options.choice("conf_type", conf_type, CONF_TYPES)

        def with_limits(block: StateDistributions, grid: FloatArray) -> FloatArray:
            se, estimate = block.probability_se(column, grid), block.state_probability(column, grid)
            relative = se / np.where(estimate > 0, estimate, 1.0)
            limits = survival_interval(estimate, relative, alpha, conf_type, block.clusters)
            return np.hstack([estimate, se, *(np.where(se > 0, end, estimate) for end in limits)])

        return self._with_limits(with_limits, times)

    def event_free(self) -> SurvivalCurves:
        """The survival curves of the time to the first change of state, whatever its cause."""
        first = self.distributions.initial_states
        if len(first) > 1:
            raise HazregError(
                "Subjects start in several states. Choose one, with curves.given(0, state)."
            )
        return self._time_to_entry([s for s in range(len(self.states)) if s not in first])

    def of_cause(self, cause: Any) -> SurvivalCurves:
        """Curves whose survival is one minus the cumulative incidence of `cause`."""
        return self._time_to_entry([self.distributions.space.cause(cause)])

    def given(self, time: float, state: Any = None) -> "StateCurves":
        """The curves conditional on being in `state` at `time`; by default the initial state."""
        first, space = self.distributions.initial_states, self.distributions.space
        position = first[0] if state is None and len(first) == 1 else space.state(state)
        known = self.distributions.given(options.number("time", time, 0), position)
        return replace(self, distributions=known)

    def _time_to_entry(self, states: list[int]) -> SurvivalCurves:
        entry = time_to_entry(self.distributions, states)
        return SurvivalCurves(entry, self.index, self.complete, self.follow_up)
