"""Kaplan-Meier curves as distributions: a curve for each group, and a group for each subject."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ...core.shapes import check_shapes
from ...curves.step import StepDistributions
from ...numerics.product_limit import ProductLimit
from .lookup import quantiles, value_at
from .variance import cumhaz_per_event, greenwood_terms, hazard_terms, log_survival_per_event


@dataclass(frozen=True, eq=False)
class Estimates:
    """Everything that is known at each step of each group."""

    steps: ProductLimit
    robust_log_variance: FloatArray | None = None
    robust_cumhaz_variance: FloatArray | None = None
    clusters: FloatArray | None = None
    """If the fit has clusters, their effective number in each group."""
    tied_events: FloatArray | None = None
    """The number of events at each step, if the cumulative hazard is corrected for ties."""
    exponential: bool = False
    """Whether survival is exp(-cumhaz), and not the product limit."""

    @staticmethod
    def upgrade(fields: dict[str, Any], version: int) -> None:
        if version < 3:
            fields |= {"clusters": None, "tied_events": None, "exponential": False}

    def __post_init__(self) -> None:
        shapes = {"robust_log_variance": "k", "robust_cumhaz_variance": "k", "clusters": "g"}
        shapes["tied_events"] = "k"
        check_shapes(self, shapes, k=len(self.steps.time), g=len(self.steps.starts) - 1)

    @cached_property
    def cumhaz(self) -> FloatArray:
        """Nelson and Aalen's, or Fleming and Harrington's."""
        terms = hazard_terms(self.steps, self.tied_events)
        return self.steps.running_sum(terms, out=terms)

    @property
    def per_event(self) -> FloatArray:
        """What an event adds to the influence on minus log survival."""
        if self.exponential:
            return cumhaz_per_event(self.steps, self.tied_events)
        return log_survival_per_event(self.steps)

    @cached_property
    def log_se(self) -> FloatArray:
        """That of log survival. It is infinite at a survival of 0."""
        if self.exponential:
            return self.cumhaz_se()
        steps, variance = self.steps, self.robust_log_variance
        se = self._root_of_sum(greenwood_terms(steps)) if variance is None else np.sqrt(variance)
        se[steps.survival == 0] = np.inf
        return se

    def cumhaz_se(self) -> FloatArray:
        if self.robust_cumhaz_variance is not None:
            return np.sqrt(self.robust_cumhaz_variance)
        return self._root_of_sum(hazard_terms(self.steps, self.tied_events, 2))

    def _root_of_sum(self, terms: FloatArray) -> FloatArray:
        return np.sqrt(self.steps.running_sum(terms, out=terms), out=terms)

    @property
    def clusters_at_steps(self) -> FloatArray | None:
        return None if self.clusters is None else self.clusters.repeat(np.diff(self.steps.starts))

    @property
    def ends(self) -> FloatArray:
        """The last time of each group."""
        return self.steps.time[self.steps.starts[1:] - 1]


@dataclass(frozen=True, eq=False)
class GroupDistributions(StepDistributions):
    """By default, as in R, survival is Kaplan and Meier's and cumhaz Nelson and Aalen's."""

    estimates: Estimates
    group: IntArray

    def __len__(self) -> int:
        return len(self.group)

    def take(self, subjects: slice | IntArray) -> Self:
        return replace(self, group=self.group[subjects])

    @property
    def width(self) -> int:
        return 1

    @property
    def setup_cost(self) -> int:
        return len(self.estimates.steps.time)

    @property
    def jump_times(self) -> FloatArray:
        steps = self.estimates.steps
        return np.unique(steps.time[steps.events > 0])

    @property
    def follow_up_end(self) -> FloatArray:
        return self.estimates.ends[self.group]

    def cumhaz_steps(self) -> FloatArray:
        return self.cumhaz(self.jump_times[None, :])

    def survival_steps(self) -> FloatArray:
        return self.survival(self.jump_times[None, :])

    def survival(self, times: FloatArray) -> FloatArray:
        return self._at(self.estimates.steps.survival, times, 1.0)

    def cumhaz(self, times: FloatArray) -> FloatArray:
        return self._at(self.estimates.cumhaz, times, 0.0)

    def log_survival_se(self, times: FloatArray) -> FloatArray:
        return self._at(self.estimates.log_se, times, 0.0)

    @property
    def clusters(self) -> FloatArray | None:
        counts = self.estimates.clusters
        return None if counts is None else counts[self.group, None]

    def quantile(self, probabilities: FloatArray) -> FloatArray:
        steps = self.estimates.steps
        return quantiles(steps, steps.survival, probabilities, self.group)

    def rmst(self, horizons: FloatArray) -> FloatArray:
        steps = self.estimates.steps
        widths = steps.time - steps.before(steps.time, 0.0)
        areas = steps.running_sum(steps.before(steps.survival, 1.0) * widths)
        rest = self.survival(horizons) * (horizons - self._at(steps.time, horizons, 0.0))
        return self._at(areas, horizons, 0.0) + rest

    def mean(self) -> FloatArray:
        """Restricted to the last time of any group, so that the groups can be compared."""
        return self.rmst(np.array([[self.estimates.ends.max()]]))[:, 0]

    def _at(self, values: FloatArray, times: FloatArray, initial: float) -> FloatArray:
        return value_at(self.estimates.steps, values, times, initial, self.group)
