"""The average of the curves that the fits to m completed tables predict, with Rubin's variance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError
from ...curves import Distributions, StateCurves, SurvivalCurves
from ...curves.bands import survival_interval
from ...curves.batch import Batch
from ...curves.mixture import Mixture
from ...curves.states import StateDistributions
from ...curves.step import StepDistributions
from ...inference.rubin import combine
from ...numerics.significance import normal_quantile


class _Average(Distributions):
    components: tuple[Distributions, ...]
    complete_df: float

    def take(self, subjects: slice | IntArray) -> Self:
        return replace(self, components=tuple(part.take(subjects) for part in self.components))  # type: ignore[type-var]

    @property
    def setup_cost(self) -> int:
        return max(part.setup_cost for part in self.components)

    @property
    def conf_type(self) -> str:
        return self.components[0].conf_type

    @property
    def has_errors(self) -> bool:
        return all(part.has_errors for part in self.components)

    def log_survival_se(self, times: FloatArray) -> FloatArray:
        each = np.array([part.survival(times) for part in self.components])
        with np.errstate(divide="ignore", invalid="ignore"):
            errors = each * [part.log_survival_se(times) for part in self.components]
            found = combine(each, errors**2, self.complete_df)
            return np.sqrt(found.variance) / found.estimate

    def log_hazard_ratio(self, reference: Self, times: FloatArray) -> FloatArray:
        pairs = zip(self.components, reference.components, strict=True)
        return np.mean([one.log_hazard_ratio(other, times) for one, other in pairs], axis=0)


@dataclass(frozen=True, eq=False, kw_only=True)
class AverageCurves(_Average, Mixture):
    complete_df: float


@dataclass(frozen=True, eq=False)
class AverageSteps(_Average, StepDistributions):
    components: tuple[Any, ...]
    complete_df: float

    def __len__(self) -> int:
        return len(self.components[0])

    @cached_property
    def jump_times(self) -> FloatArray:
        return reduce(np.union1d, (part.jump_times for part in self.components))

    @property
    def follow_up_end(self) -> float | FloatArray:
        return reduce(np.minimum, (part.follow_up_end for part in self.components))

    def survival(self, times: FloatArray) -> FloatArray:
        return Mixture(self.components).survival(times)

    def cumhaz(self, times: FloatArray) -> FloatArray:
        return Mixture(self.components).cumhaz(times)

    def rmst(self, horizons: FloatArray) -> FloatArray:
        return Mixture(self.components).rmst(horizons)

    def survival_steps(self) -> FloatArray:
        return self.survival(self.jump_times[None, :])

    def cumhaz_steps(self) -> FloatArray:
        return self.cumhaz(self.jump_times[None, :])


@dataclass(frozen=True, eq=False)
class AverageStates(StateDistributions):
    components: tuple[StateDistributions, ...]
    complete_df: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "space", self.components[0].space)

    def __len__(self) -> int:
        return len(self.components[0])

    def take(self, subjects: slice | IntArray) -> Self:
        return self._changed(lambda part: part.take(subjects))

    def absorbed_in(self, states: Sequence[int]) -> Self:
        return self._changed(lambda part: part.absorbed_in(states))

    def given(self, time: float, state: int) -> Self:
        return self._changed(lambda part: part.given(time, state))

    def occupancy(self, times: FloatArray) -> tuple[FloatArray, FloatArray]:
        probability, time = self._mean(lambda part: np.array(part.occupancy(times)))
        return probability, time

    def state_probability(self, state: int, times: FloatArray) -> FloatArray:
        return self._mean(lambda part: part.state_probability(state, times))

    def state_time(self, state: int, times: FloatArray) -> FloatArray:
        return self._mean(lambda part: part.state_time(state, times))

    def own_time_to_entry(self, states: Sequence[int]) -> Distributions | None:
        own = [part.own_time_to_entry(states) for part in self.components]
        return None if own[0] is None else average(own, self.complete_df)

    def cumhaz(self, transition: int, times: FloatArray) -> FloatArray:
        return self._mean(lambda part: part.cumhaz(transition, times))

    def hazard(self, transition: int, times: FloatArray) -> FloatArray:
        return self._mean(lambda part: part.hazard(transition, times))

    def inflow(self, states: Sequence[int], times: FloatArray) -> FloatArray:
        return self._mean(lambda part: part.inflow(states, times))

    def probability_se(self, state: int, times: FloatArray) -> FloatArray:
        each = [part.state_probability(state, times) for part in self.components]
        variances = [part.probability_se(state, times) ** 2 for part in self.components]
        return np.sqrt(combine(each, variances, self.complete_df).variance)

    @property
    def has_errors(self) -> bool:
        return all(part.has_errors for part in self.components)

    @property
    def initial_states(self) -> tuple[int, ...]:
        return self.components[0].initial_states

    @cached_property
    def jump_times(self) -> FloatArray | None:
        jumps: list[Any] = [part.jump_times for part in self.components]
        return None if jumps[0] is None else reduce(np.union1d, jumps)

    @property
    def follow_up_end(self) -> float:
        return min(part.follow_up_end for part in self.components)

    @property
    def width(self) -> int:
        return max(part.width for part in self.components)

    @property
    def setup_cost(self) -> int:
        return max(part.setup_cost for part in self.components)

    def _changed(self, change: Callable[[StateDistributions], StateDistributions]) -> Self:
        return replace(self, components=tuple(map(change, self.components)))

    def _mean(self, of: Callable[[StateDistributions], FloatArray]) -> FloatArray:
        return reduce(np.add, map(of, self.components)) / len(self.components)


@dataclass(frozen=True, eq=False, repr=False)
class PooledCurves(SurvivalCurves):
    """Survival curves averaged over imputations. Their bands follow Rubin's rules."""

    distributions: _Average

    def conf_int(
        self, times: ArrayLike, alpha: float = 0.05, conf_type: str | None = None
    ) -> pd.DataFrame:
        """As for any curves, with the t distribution on Barnard and Rubin's degrees of freedom."""
        conf_type = self.distributions.conf_type if conf_type is None else conf_type
        each = [part.conf_int(times, alpha, conf_type) for part in _parts(self, SurvivalCurves)]
        return _pooled_limits(each, self, alpha, conf_type)

    def given(self, time: ArrayLike) -> SurvivalCurves:
        """The average of the curves of those who are known to have survived `time`."""
        each = [part.given(time) for part in _parts(self, SurvivalCurves)]
        return pooled_curves(each, self.distributions.complete_df)


@dataclass(frozen=True, eq=False, repr=False)
class PooledStateCurves(StateCurves):
    """State probabilities averaged over imputations. Their bands follow Rubin's rules."""

    def conf_int(
        self, state: Any, times: ArrayLike, alpha: float = 0.05, conf_type: str = "log"
    ) -> pd.DataFrame:
        """As for any curves, with the t distribution on Barnard and Rubin's degrees of freedom."""
        each = [part.conf_int(state, times, alpha, conf_type) for part in _parts(self, StateCurves)]
        return _pooled_limits(each, self, alpha, conf_type)


def average(parts: Sequence[Any], complete_df: float) -> Any:
    """Of `Distributions`, or of `StateDistributions`, for the same subjects."""
    if isinstance(parts[0], StateDistributions):
        return AverageStates(tuple(parts), complete_df)
    kind = AverageCurves if parts[0].jump_times is None else AverageSteps
    return kind(components=tuple(parts), complete_df=complete_df)


def pooled_curves(each: Sequence[Batch[Any]], complete_df: float) -> Any:
    """A row has a curve if it has one under every fit."""
    first = each[0]
    if not all(curves.index.equals(first.index) for curves in each):
        raise HazregError("The fits were made to different rows. Pass the rows to predict.")
    complete = np.all([curves.complete for curves in each], axis=0)
    parts = [
        curves.distributions.take(np.flatnonzero(complete[curves.complete])) for curves in each
    ]
    kind = PooledStateCurves if isinstance(first, StateCurves) else PooledCurves
    return kind(average(parts, complete_df), first.index, complete, first.follow_up)


def _parts(curves: Batch[Any], kind: Any) -> list[Any]:
    own = curves.distributions.components
    return [kind(part, curves.index, curves.complete, curves.follow_up) for part in own]


def _pooled_limits(
    each: Sequence[pd.DataFrame], curves: Batch[Any], alpha: float, conf_type: str
) -> pd.DataFrame:
    estimates, errors = (np.array([table[part] for table in each]) for part in ("estimate", "se"))
    found = combine(estimates, errors**2, curves.distributions.complete_df)
    estimate, se = found.estimate, np.sqrt(found.variance)
    relative = found.margin(alpha) / normal_quantile(alpha) / np.where(estimate > 0, estimate, 1.0)
    limits = (
        np.where(se == 0, estimate, end)
        for end in survival_interval(estimate, relative, alpha, conf_type)
    )
    return pd.DataFrame(np.hstack([estimate, se, *limits]), each[0].index, each[0].columns)
