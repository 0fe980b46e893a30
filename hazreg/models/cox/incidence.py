"""The predictions of a Fine-Gray model: one cause's cumulative incidence, and nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NoReturn, Self

import numpy as np

from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError
from ...curves.proportional import ProportionalDistributions
from ...curves.states import StateDistributions
from ...data.outcomes import StateSpace
from .hazard_influence import CELLS, HazardInfluence, no_bands_once_saved


@dataclass(frozen=True, eq=False, kw_only=True)
class Subdistributions(ProportionalDistributions):
    """Their survival is one minus the cumulative incidence."""

    x: FloatArray
    influence: HazardInfluence | None
    stratum_clusters: FloatArray | None

    def take(self, subjects: slice | IntArray) -> Self:
        return replace(super().take(subjects), x=self.x[subjects])

    @property
    def clusters(self) -> FloatArray | None:
        return None if self.stratum_clusters is None else self.stratum_clusters[self.stratum, None]

    def log_survival_se(self, times: FloatArray) -> FloatArray:
        """A unit's influence on log cumhaz is that on the baseline's plus x times its dfbeta."""
        if self.influence is None:
            raise no_bands_once_saved()
        influence, starts = self.influence, self.baseline.starts
        steps, which = np.unique(self.step_at(times), return_inverse=True)
        which = np.broadcast_to(which.reshape(-1, times.shape[1]), (len(self), times.shape[1]))
        dfbeta, increments = influence.on_coefficients, influence.state.increments
        terms = np.delete(np.arange(starts[-1]), starts[:-1])[:, None]
        firsts = starts[np.searchsorted(starts, steps, "right") - 1]
        variance, cross = np.empty(len(steps)), np.empty((len(steps), dfbeta.shape[1]))
        count = max(1, CELLS // len(influence.likelihood.x))
        for start in range(0, len(steps), count):
            part = slice(start, start + count)
            included = (firsts[part] < terms) & (terms <= steps[part])
            cumhaz = increments @ included
            on_log = influence.on_hazard(included / np.where(cumhaz > 0, cumhaz, 1.0))
            variance[part], cross[part] = np.einsum("ut,ut->t", on_log, on_log), on_log.T @ dfbeta
        x = self.x - influence.likelihood.centres[self.stratum]
        total = variance[which] + np.einsum("ij,ij->i", x @ (dfbeta.T @ dfbeta), x)[:, None]
        for column, covariance in zip(x.T, cross.T, strict=True):
            total += 2 * column[:, None] * covariance[which]
        return self.cumhaz(times) * np.sqrt(np.maximum(total, 0.0))


@dataclass(frozen=True, eq=False)
class Incidence(StateDistributions):
    space: StateSpace
    cause: int
    curves: Subdistributions

    def __len__(self) -> int:
        return len(self.curves)

    def take(self, subjects: slice | IntArray) -> Self:
        return replace(self, curves=self.curves.take(subjects))

    @property
    def initial_states(self) -> tuple[int, ...]:
        return self.space.origins[:1]

    @property
    def modelled_states(self) -> tuple[int, ...]:
        return (self.cause,)

    @property
    def jump_times(self) -> FloatArray:
        return self.curves.jump_times

    @property
    def follow_up_end(self) -> float:
        return float(self.curves.baseline.follow_up_end.max())

    @property
    def setup_cost(self) -> int:
        return self.curves.setup_cost

    @property
    def clusters(self) -> FloatArray | None:
        return self.curves.clusters

    def state_probability(self, state: int, times: FloatArray) -> FloatArray:
        return -np.expm1(-self.own_time_to_entry([state]).cumhaz(times))

    def state_time(self, state: int, times: FloatArray) -> FloatArray:
        return times - self.own_time_to_entry([state]).rmst(times)

    def probability_se(self, state: int, times: FloatArray) -> FloatArray:
        return self.own_time_to_entry([state]).log_survival_se(times) * self.curves.survival(times)

    def own_time_to_entry(self, states: Sequence[int]) -> Subdistributions:
        if list(states) != [self.cause]:
            self._refuse("the other states")
        return self.curves

    def absorbed_in(self, states: Sequence[int]) -> Self:
        return self

    def occupancy(self, times: FloatArray) -> NoReturn:
        self._refuse("the other states")

    def cumhaz(self, transition: int, times: FloatArray) -> NoReturn:
        self._refuse("the causes' own hazards")

    def given(self, time: float, state: int) -> NoReturn:
        self._refuse("who is still free of all events at a later time")

    def _refuse(self, quantity: str) -> NoReturn:
        raise HazregError(
            "This Fine-Gray model describes only the cumulative incidence of "
            f"{self.space.states[self.cause]!r}, and says nothing about {quantity}. Fit coxph to "
            "the same formula for all the states, or finegray with another cause."
        )
