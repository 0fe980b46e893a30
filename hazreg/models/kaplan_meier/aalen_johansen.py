"""The Aalen-Johansen estimator on arrays, with its infinitesimal jackknife at every step."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core.arrays import BoolArray, FloatArray, IntArray
from ...core.errors import HazregError
from ...core.shapes import check_shapes
from ...data.outcomes import StateOutcome, StateSpace
from ...data.units import SamplingUnits
from ...numerics.compiled import count_for_kernel, kernel
from ...numerics.product_limit import ProductLimit, Timeline
from .state_sweep import sweep_states

_MAX_CELLS = 500_000_000


@dataclass(frozen=True, eq=False)
class StateEstimates:
    """Everything that is known at each step of each group. Steps run along the last axis."""

    steps: ProductLimit
    """Those of any change of state."""
    hazards: FloatArray
    """By transition, the share of those at risk who make it."""
    probability: FloatArray
    se: FloatArray
    initial: FloatArray
    """By state and group, the probability at `start`."""
    initial_se: FloatArray
    start: float
    clusters: FloatArray | None
    """If the fit has clusters, their effective number in each group."""

    def __post_init__(self) -> None:
        shapes = {"hazards": "tk", "probability": "sk", "se": "sk", "clusters": "g"}
        shapes |= {"initial": "sg", "initial_se": "sg"}
        check_shapes(self, shapes, k=len(self.steps.time), g=len(self.steps.starts) - 1)

    @cached_property
    def time_spent(self) -> FloatArray:
        """By state, the area under its probability from `start` to each step."""
        steps = self.steps
        widths = steps.time - steps.before(steps.time, self.start)
        return np.array([steps.running_sum(row * widths) for row in self.probability_before])

    @property
    def probability_before(self) -> FloatArray:
        pairs = zip(self.probability, self.initial, strict=True)
        return np.array([self.steps.before(*pair) for pair in pairs])


class Histories:
    """Rows that move between states, along the `Timeline` of their groups.

    The states at the start are those of the rows marked as `starting`.
    """

    def __init__(
        self,
        line: Timeline,
        outcome: StateOutcome,
        space: StateSpace,
        starting: BoolArray,
        units: SamplingUnits,
    ) -> None:
        rows, count = line.order.rows, len(space)
        self.line, self.units, self.starting = line, units, starting[rows]
        self.origin = outcome.origin.take(rows)
        self.destination = outcome.destination.take(rows)
        self.destination -= self.origin  # A censored row stays where it is.
        self.destination *= line.event
        self.destination += self.origin
        self.ends = np.array([space.origins, space.destinations], dtype=np.int64)
        self.occupied = np.bincount(self.origin, minlength=count) > 0
        if (cells := 2 * len(line.steps.time) * count * (self.occupied.sum() + 2)) > _MAX_CELLS:
            raise HazregError(
                f"{count} states at {len(line.steps.time):,} times need {cells:,} numbers, and the "
                f"limit is {_MAX_CELLS:,}. Merge some states, or round the times."
            )
        self.order = np.argsort(~self.occupied, kind="stable")
        """The states, beginning with those that rows are in."""
        self.place = np.argsort(self.order)
        origin = self._by_place(self.origin)
        self.at_risk = line.at_risk_by(origin, int(self.occupied.sum()))
        """For the states that rows are in."""
        self.at_risk[self.at_risk == 0] = np.inf  # An empty state adds nothing to any sum.
        number = np.zeros((count, count), dtype=np.int64)  # From 1, which leaves 0 for censoring.
        number[space.origins, space.destinations] = 1 + np.arange(len(space.origins))
        made = self.origin * count
        made += self.destination
        number.take(made, out=made, mode="clip")
        made *= line.event
        self.hazards = line.ending_by(made, len(space.origins) + 1)[1:]
        for hazard, left in zip(self.hazards, space.origins, strict=True):
            if self.occupied[left]:
                hazard /= self.at_risk[self.place[left]]
        np.minimum(self.hazards, 1.0, out=self.hazards)
        totals = np.zeros((count, len(line.steps.starts) - 1))
        _add_starting(self.origin, line.weights, self.starting, line.order.stratum_starts, totals)
        self.n_starting = totals.sum(axis=0)
        self.initial = totals / self.n_starting

    def _by_place(self, states: IntArray) -> IntArray:
        return states if (np.diff(self.place) > 0).all() else self.place.take(states)

    def estimates(self, start: float, clusters: FloatArray | None) -> StateEstimates:
        line, rows, units, place = self.line, self.line.order.rows, self.units, self.place
        back = slice(None) if (np.diff(place) > 0).all() else place  # Spares a copy.
        probability, variance = np.empty((2, len(place), len(line.steps.time)))
        initial_variance = np.zeros(self.initial.shape)
        sweep_states(
            count_for_kernel(len(place), 3),
            count_for_kernel(len(self.at_risk), 1),
            self._by_place(self.origin),
            self._by_place(self.destination),
            line.weights if units.weights is None else units.influence_weights[rows],
            np.empty(0, np.int64) if units.groups is None else units.groups[rows],
            self.starting,
            self.n_starting,
            *line.follow_up,
            place[self.ends],
            self.hazards,
            self.at_risk,
            self.initial[self.order],
            probability,
            variance,
            initial_variance,
        )
        return StateEstimates(
            line.steps,
            self.hazards,
            probability[back],
            np.sqrt(variance, out=variance)[back],
            self.initial,
            np.sqrt(initial_variance[place]),
            start,
            clusters,
        )

    def influence(
        self, estimates: StateEstimates, state: int, at_start: FloatArray, at_steps: FloatArray
    ) -> FloatArray:
        """Each row's influence on a weighted sum of its group's probabilities of `state`.

        The sum's weights are `at_start`, by group, and `at_steps`.
        """
        line, steps = self.line, self.line.steps
        gradient, first = np.empty(estimates.probability.shape), np.zeros(self.initial.shape)
        _gradients(self.hazards, self.ends, steps.starts, state, at_steps, gradient, first)
        first[state] += at_start
        share, exposure = np.zeros((2, *gradient.shape))
        share[self.occupied] = estimates.probability_before[self.occupied] / self.at_risk
        for hazard, origin, destination in zip(self.hazards, *self.ends, strict=True):
            exposure[origin] += hazard * share[origin] * (gradient[destination] - gradient[origin])
        total = np.array([steps.running_sum(row) for row in exposure])
        own, last = self.origin, line.last_step
        influence = share[own, last] * (gradient[self.destination, last] - gradient[own, last])
        influence -= total[own, last] - (total - exposure)[own, line.first_step]
        first = (first - (first * self.initial).sum(axis=0)) / self.n_starting
        group = 0 if line.strata is None else line.strata
        return line.unsorted(influence + self.starting * first[own, group])


@kernel
def _add_starting(
    origin: IntArray, weights: FloatArray, starting: BoolArray, starts: IntArray, totals: FloatArray
) -> None:
    for s in range(len(starts) - 1):
        for i in range(starts[s], starts[s + 1]):
            totals[origin[i], s] += weights[i] * starting[i]


@kernel
def _gradients(
    hazards: FloatArray,
    ends: IntArray,
    starts: IntArray,
    state: int,
    weights: FloatArray,
    gradient: FloatArray,
    first: FloatArray,
) -> None:
    """The sum's derivatives by the probabilities after each step, and before the `first`."""
    for s in range(len(starts) - 1):
        for g in range(starts[s + 1] - 1, starts[s] - 1, -1):
            first[state, s] += weights[g]
            for j in range(len(first)):
                gradient[j, g] = first[j, s]
            for k in range(len(hazards)):
                gain = gradient[ends[1, k], g] - gradient[ends[0, k], g]
                first[ends[0, k], s] += hazards[k, g] * gain
