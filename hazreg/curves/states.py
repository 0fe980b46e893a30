"""What a model of several states supplies: each subject's probability of being in each state."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Self

import numpy as np

from ..core.arrays import FloatArray, IntArray
from ..core.errors import HazregError
from ..data.outcomes import StateSpace
from .distributions import Distributions


class StateDistributions(ABC):
    """The state probabilities of n subjects, held as parameters and evaluated on demand.

    As with `Distributions`, times have the shape (1, m) or (n, m), and calls come in blocks.
    """

    space: StateSpace

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, subjects: slice | IntArray) -> Self: ...

    @abstractmethod
    def occupancy(self, times: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The probability of each state at `times`, and the mean time spent in it until then.

        Both have the shape (n, m, states).
        """

    @abstractmethod
    def cumhaz(self, transition: int, times: FloatArray) -> FloatArray:
        """The cumulative hazard of the transition at that position in `space`."""

    @abstractmethod
    def absorbed_in(self, states: Sequence[int]) -> Self:
        """The same process, except that nobody leaves `states` again."""

    @abstractmethod
    def given(self, time: float, state: int) -> Self:
        """The distributions of subjects who are known to be in `state` at `time`."""

    @property
    @abstractmethod
    def initial_states(self) -> tuple[int, ...]:
        """The states in which a subject may start."""

    @property
    @abstractmethod
    def jump_times(self) -> FloatArray | None:
        """Where step curves may jump, ascending; None if the curves are continuous."""

    @property
    @abstractmethod
    def follow_up_end(self) -> float: ...

    @property
    def width(self) -> int:
        """How many numbers a method may need per subject, whatever it is asked."""
        return 1

    @property
    def setup_cost(self) -> int:
        """How many numbers a method may go through per call. Blocks grow to be worth that."""
        return 0

    @property
    def modelled_states(self) -> tuple[int, ...]:
        """The states that can be entered, and whose probabilities the model describes."""
        return tuple(dict.fromkeys(self.space.destinations))

    @property
    def clusters(self) -> FloatArray | None:
        """The effective number of clusters behind each subject's error, as a column, if any."""
        return None

    def state_probability(self, state: int, times: FloatArray) -> FloatArray:
        return self.occupancy(times)[0][:, :, state]

    def state_time(self, state: int, times: FloatArray) -> FloatArray:
        return self.occupancy(times)[1][:, :, state]

    def own_time_to_entry(self, states: Sequence[int]) -> Distributions | None:
        """The distribution of the time to entering `states`, if the model is of that directly."""
        return None

    def hazard(self, transition: int, times: FloatArray) -> FloatArray:
        raise HazregError(
            "This model's curves are steps, which have no hazard. Use cumhaz(), or fit a smooth "
            "model such as hare()."
        )

    def probability_se(self, state: int, times: FloatArray) -> FloatArray:
        """The standard error of a state's probability, for models that have a formula for it."""
        raise HazregError(
            "These curves have no formula for confidence bands. Get them with "
            "hazreg.confidence_bands(fit, newdata, times, cause=...)."
        )

    @property
    def has_errors(self) -> bool:
        """Whether `probability_se` is available."""
        return type(self).probability_se is not StateDistributions.probability_se

    def inflow(self, states: Sequence[int], times: FloatArray) -> FloatArray:
        """The density of entering one of `states` from outside them."""
        probability = self.occupancy(times)[0]
        total = np.zeros(probability.shape[:2])
        for k, (origin, destination) in enumerate(self.space.transitions):
            if destination in states and origin not in states:
                there = probability[:, :, origin]
                total += np.where(there > 0, self.hazard(k, times), 0.0) * there
        return total
