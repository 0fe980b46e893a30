"""What a model supplies for its subjects: a batch of survival distributions, on plain arrays."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np

from ..arrays import FloatArray, IntArray
from ..errors import HazregError


class Distributions(ABC):
    """The distributions of n subjects, held as parameters and evaluated on demand.

    Every method takes an array of shape (1, m), which all subjects share, or (n, m), which gives
    each subject its own values, and returns shape (n, m). `SurvivalCurves` has checked that the
    values are in range and not NaN, and calls in blocks of subjects, so a method may use a few
    temporary arrays of `width` or m columns.
    """

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, subjects: slice | IntArray) -> Self:
        """The distributions of some of the subjects."""

    @abstractmethod
    def cumhaz(self, times: FloatArray) -> FloatArray: ...

    @abstractmethod
    def hazard(self, times: FloatArray) -> FloatArray: ...

    @abstractmethod
    def quantile(self, probabilities: FloatArray) -> FloatArray:
        """The time by which the event has happened with each probability; NaN if never."""

    @abstractmethod
    def rmst(self, horizons: FloatArray) -> FloatArray:
        """The area under the survival curve from 0 to each finite horizon."""

    @abstractmethod
    def mean(self) -> FloatArray:
        """One mean per subject, of shape (n,)."""

    @property
    def width(self) -> int:
        """How many numbers a method may need per subject, whatever it is asked."""
        return 1

    @property
    def setup_cost(self) -> int:
        """How many numbers a method may go through per call. Blocks grow to be worth that."""
        return 0

    @property
    def jump_times(self) -> FloatArray | None:
        """Where step curves may jump, ascending; None if the curves are continuous."""
        return None

    def survival(self, times: FloatArray) -> FloatArray:
        return np.exp(-self.cumhaz(times))

    def log_survival_se(self, times: FloatArray) -> FloatArray:
        """The standard error of log survival, for models that have a formula for it."""
        raise HazregError(
            "This model has no formula for confidence bands. Get them by resampling: call "
            "fit.refit on bootstrap samples of the data, and take percentiles of the predictions."
        )

    def density(self, times: FloatArray) -> FloatArray:
        survival = self.survival(times)
        # Far in the tail the hazard may overflow where survival has underflowed.
        return np.where(survival > 0, self.hazard(times), 0.0) * survival
