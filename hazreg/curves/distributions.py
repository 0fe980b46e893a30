"""What a model supplies for its subjects: a batch of survival distributions, on plain arrays."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np

from ..core.arrays import FloatArray, IntArray
from ..core.errors import HazregError


def just_after_zero(times: FloatArray) -> FloatArray:
    """At time 0 a hazard may be 0 or infinite, so a ratio of hazards is read just after."""
    return np.maximum(times, 1e-30)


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

    def survival_and_rmst(self, times: FloatArray) -> FloatArray:
        """The two side by side, for curves that get both from one integral."""
        return np.hstack([self.survival(times), self.rmst(times)])

    def log_survival_se(self, times: FloatArray) -> FloatArray:
        """The standard error of log survival, for models that have a formula for it."""
        raise HazregError(
            "These curves have no formula for confidence bands. Get them with "
            "hazreg.confidence_bands(fit, newdata, times), which resamples the fit."
        )

    def conditional_log_survival_se(self, times: FloatArray, starts: FloatArray) -> FloatArray:
        """`log_survival_se` among those who are alive at a column of `starts`."""
        return Distributions.log_survival_se(self, times)

    @property
    def has_errors(self) -> bool:
        """Whether `log_survival_se` is available."""
        return type(self).log_survival_se is not Distributions.log_survival_se

    @property
    def conf_type(self) -> str:
        """The scale on which confidence limits are symmetric by default."""
        return "log"

    @property
    def clusters(self) -> FloatArray | None:
        """The effective number of clusters behind each subject's error, as a column, if any."""
        return None

    @property
    def has_gradients(self) -> bool:
        """Whether `log_hazard_ratio_se` and `mean_gradients` are available."""
        return type(self).mean_gradients is not Distributions.mean_gradients

    def log_hazard_ratio_se(self, reference: Self, times: FloatArray) -> FloatArray:
        """The standard error of `log_hazard_ratio`, at `times` that all subjects share."""
        raise NotImplementedError

    def mean_gradients(self, weights: FloatArray, times: FloatArray) -> FloatArray:
        """[2, time, coefficient]: of the weighted means of survival and of the restricted mean."""
        raise NotImplementedError

    def log_hazard_ratio(self, reference: Self, times: FloatArray) -> FloatArray:
        """Of each subject against the one subject of `reference`."""
        if self.jump_times is not None:
            raise HazregError(
                "This model's curves are steps that are not proportional, so it has no hazard "
                "ratio. Compare survival with hazreg.standardize, or fit hare() or coxph()."
            )
        times = just_after_zero(times)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(self.hazard(times)) - np.log(reference.hazard(times))

    def density(self, times: FloatArray) -> FloatArray:
        survival = self.survival(times)
        # Far in the tail the hazard may overflow where survival has underflowed.
        return np.where(survival > 0, self.hazard(times), 0.0) * survival
