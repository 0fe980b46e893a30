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
        >>> curves = fit.predict({"sex": "f"})
        >>> curves.conf_int(2, [1825]).round(2)
             estimate     se  lower  upper
        time   1825.0 1825.0 1825.0 1825.0
        0        0.27   0.02   0.23   0.32
        >>> curves.time_in_state(2, 1825).round()
        tau  1825.0
        0     278.0
        >>> alive = curves.event_free().survival([1825]), curves.probability("(s0)", [1825])
        >>> later, total = curves.given(730), curves.cumhaz(2, [1825])
        >>> from hazreg import survreg
        >>> weibull = survreg("Surv(time, factor(status)) ~ sex", datasets.load("pbc"))
        >>> rate = weibull.predict({"sex": "f"}).hazard(2, [1825])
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
        """The probability of being in `state` at each of `times`.

        Args:
            state: The name of a state.
            times: One time or several.

        Returns:
            A row for each subject and a column for each time.
        """
        column = self.distributions.space.state(state)
        return self._at_times(lambda block, grid: block.state_probability(column, grid), times)

    def incidence(self, cause: Any, times: ArrayLike) -> pd.DataFrame:
        """The cumulative incidence: the probability of having entered the state `cause` by then.

        Args:
            cause: The level of the status that names the event.
            times: One time or several.

        Returns:
            A row for each subject and a column for each time.
        """
        column = self.distributions.space.cause(cause)
        absorbed = replace(self, distributions=self.distributions.absorbed_in([column]))
        return absorbed.probability(self.states[column], times)

    def cumhaz(self, transition: Any, times: ArrayLike) -> pd.DataFrame:
        """The cumulative hazard of `transition`: a cause, a pair of states, or "ill -> dead".

        Args:
            transition: A cause, a pair of states, or text such as "ill -> dead".
            times: One time or several.

        Returns:
            A row for each subject and a column for each time.
        """
        position = self.distributions.space.transition(transition)
        return self._at_times(lambda block, grid: block.cumhaz(position, grid), times)

    def hazard(self, transition: Any, times: ArrayLike) -> pd.DataFrame:
        """The hazard of `transition`. Step curves have none.

        Args:
            transition: A cause, a pair of states, or text such as "ill -> dead".
            times: One time or several.

        Returns:
            A row for each subject and a column for each time.
        """
        position = self.distributions.space.transition(transition)
        return self._at_times(lambda block, grid: block.hazard(position, grid), times)

    def time_in_state(self, state: Any, tau: ArrayLike) -> pd.DataFrame:
        """The mean time spent in `state` up to each `tau`. For a cause of death, the time lost.

        Args:
            state: The name of a state.
            tau: One time or several.

        Returns:
            A row for each subject and a column for each `tau`.
        """
        column = self.distributions.space.state(state)
        return self._at_times(lambda block, grid: block.state_time(column, grid), tau, "tau")

    def conf_int(
        self, state: Any, times: ArrayLike, alpha: float = 0.05, conf_type: str = "log"
    ) -> pd.DataFrame:
        """The probability of `state` with pointwise intervals, laid out as for `SurvivalCurves`.

        Args:
            state: The name of a state.
            times: One time or several.
            alpha: The confidence level is 1 - `alpha`.
            conf_type: The scale on which the limits are symmetric: "log", "log-log" or "plain".

        Returns:
            A row for each subject. The parts "estimate", "se", "lower" and "upper" each have a
            column for each time.
        """
        column = self.distributions.space.state(state)
        options.alpha(alpha)
        options.choice("conf_type", conf_type, CONF_TYPES)

        def with_limits(block: StateDistributions, grid: FloatArray) -> FloatArray:
            se, estimate = block.probability_se(column, grid), block.state_probability(column, grid)
            relative = se / np.where(estimate > 0, estimate, 1.0)
            limits = survival_interval(estimate, relative, alpha, conf_type, block.clusters)
            return np.hstack([estimate, se, *(np.where(se > 0, end, estimate) for end in limits)])

        return self._with_limits(with_limits, times)

    def event_free(self) -> SurvivalCurves:
        """The survival curves of the time to the first change of state, whatever its cause.

        Returns:
            `SurvivalCurves`.
        """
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
        """The curves conditional on being in `state` at `time`; by default the initial state.

        Args:
            time: The time at which the state is known.
            state: The state that the subjects are then in.

        Returns:
            New `StateCurves`.
        """
        first, space = self.distributions.initial_states, self.distributions.space
        position = first[0] if state is None and len(first) == 1 else space.state(state)
        known = self.distributions.given(options.number("time", time, 0), position)
        return replace(self, distributions=known)

    def _time_to_entry(self, states: list[int]) -> SurvivalCurves:
        entry = time_to_entry(self.distributions, states)
        return SurvivalCurves(entry, self.index, self.complete, self.follow_up)
