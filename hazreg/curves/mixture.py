"""Mixtures of continuous survival distributions: gated experts, or the members of an ensemble."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..core.arrays import BoolArray, FloatArray, IntArray
from .distributions import Distributions

_TOLERANCE = 1e-13
_MAX_STEPS = 200
_TINY, _HUGE = float(np.finfo(float).tiny), float(np.finfo(float).max)


@dataclass(frozen=True, eq=False)
class Mixture(Distributions):
    """S(t) is the weighted sum of the components' S(t). Every component holds every subject."""

    components: tuple[Distributions, ...]
    weights: FloatArray | None = None
    """A row per subject that sums to 1, and a column per component. None means equal weights."""

    def __len__(self) -> int:
        return len(self.components[0])

    def take(self, subjects: slice | IntArray) -> Self:
        components = tuple(component.take(subjects) for component in self.components)
        return type(self)(components, None if self.weights is None else self.weights[subjects])

    @property
    def width(self) -> int:
        return max(component.width for component in self.components)

    def survival(self, times: FloatArray) -> FloatArray:
        return np.minimum(self._average(c.survival(times) for c in self.components), 1.0)

    def density(self, times: FloatArray) -> FloatArray:
        return self._average(component.density(times) for component in self.components)

    def rmst(self, horizons: FloatArray) -> FloatArray:
        return self._average(component.rmst(horizons) for component in self.components)

    def mean(self) -> FloatArray:
        return self._average(component.mean()[:, None] for component in self.components)[:, 0]

    def cumhaz(self, times: FloatArray) -> FloatArray:
        return self._cumhaz_and_hazard(times, with_hazard=False)[0]

    def hazard(self, times: FloatArray) -> FloatArray:
        return self._cumhaz_and_hazard(times, with_hazard=True)[1]

    def quantile(self, probabilities: FloatArray) -> FloatArray:
        # The mixture's quantile lies between its components'.
        low, high = np.array(np.inf), np.array(0.0)
        for weight, component in zip(self._columns(), self.components, strict=True):
            own = component.quantile(probabilities)
            own = np.where(np.isnan(own), np.inf, own)
            low = np.minimum(low, np.where(weight > 0, own, np.inf))
            high = np.maximum(high, np.where(weight > 0, own, 0.0))
        with np.errstate(divide="ignore"):
            target = np.broadcast_to(-np.log1p(-probabilities), low.shape)
        never = np.isinf(high)
        if never.any():
            never &= np.isinf(target) | (self.cumhaz(np.full((1, 1), _HUGE)) < target)
        settled = never | (low >= high)
        if not settled.all():
            low = np.where(settled, low, self._solve(target, low, high, settled))
        return np.where(never, np.nan, low)

    def weights_among_survivors(self, times: FloatArray) -> FloatArray:
        """The `weights` of those who have reached a column of `times`."""
        cumhaz = np.hstack([np.minimum(c.cumhaz(times), _HUGE) for c in self.components])
        with np.errstate(divide="ignore"):
            log = -cumhaz if self.weights is None else np.log(self.weights) - cumhaz
        weights = np.exp(log - log.max(axis=1, keepdims=True))
        return weights / weights.sum(axis=1, keepdims=True)

    def _columns(self) -> Iterator[FloatArray]:
        """Each component's weights, as a column."""
        count = len(self.components)
        weights = np.full((1, count), 1 / count) if self.weights is None else self.weights
        return (weights[:, [k]] for k in range(count))

    def _average(self, values: Iterable[FloatArray]) -> FloatArray:
        total = np.array(0.0)
        for weight, value in zip(self._columns(), values, strict=True):
            total = total + _product(weight, value)
        return total

    def _cumhaz_and_hazard(
        self, times: FloatArray, with_hazard: bool
    ) -> tuple[FloatArray, FloatArray]:
        """One pass over the components, with survival held relative to its largest term so far."""
        least = lowest_hazard = np.array(np.inf)
        surviving = failing = failed = np.array(0.0)
        with np.errstate(divide="ignore", invalid="ignore"):
            for weight, component in zip(self._columns(), self.components, strict=True):
                cumhaz = component.cumhaz(times)
                failed = failed - weight * np.expm1(-cumhaz)
                term = cumhaz - np.log(weight)
                reference = np.minimum(np.minimum(least, term), _HUGE)
                rescale, share = np.exp(reference - least), np.exp(reference - term)
                least, surviving = reference, surviving * rescale + share
                if with_hazard:
                    hazard = component.hazard(times)
                    failing = _product(rescale, failing) + _product(share, hazard)
                    lowest_hazard = np.minimum(lowest_hazard, np.where(weight > 0, hazard, np.inf))
            # Near time zero it is the probability of failure that is known to full precision.
            cumhaz = np.where(failed < 0.5, -np.log1p(-failed), least - np.log(surviving))
            return cumhaz, np.where(surviving > 0, failing / surviving, lowest_hazard)

    def _solve(
        self, target: FloatArray, low: FloatArray, high: FloatArray, settled: BoolArray
    ) -> FloatArray:
        """Where the cumulative hazard reaches `target`.

        Newton's method on log H against log t, which is nearly a line. A step that leaves the
        bracket, or is not half as long as the one before last, gives way to bisection.
        """
        low, high = (np.log(np.clip(end, _TINY, _HUGE)) for end in (low, high))
        guess = np.where(high - low < 20, (low + high) / 2, np.minimum(low + 1, high))
        last = before_last = high - low
        answer, subjects, mixture = np.empty(guess.shape), np.arange(len(self)), self
        for _ in range(_MAX_STEPS):
            with np.errstate(all="ignore"):
                time = np.exp(guess)
                cumhaz, hazard = mixture._cumhaz_and_hazard(time, with_hazard=True)
                excess = np.log(cumhaz / target)
                newton = guess - excess * cumhaz / (hazard * time)
            low, high = np.where(excess < 0, guess, low), np.where(excess < 0, high, guess)
            trusted = (low <= newton) & (newton <= high) & (2 * abs(newton - guess) <= before_last)
            moved = np.where(settled, guess, np.where(trusted, newton, (low + high) / 2))
            before_last, last, guess = last, abs(moved - guess), moved
            answer[subjects] = guess
            settled = last <= _TOLERANCE * np.maximum(abs(guess), 1.0)
            going = np.flatnonzero(~settled.all(axis=1))
            if len(going) == 0:
                break
            if 2 * len(going) <= len(subjects):
                mixture, subjects, settled = mixture.take(going), subjects[going], settled[going]
                state = (target, low, high, guess, last, before_last)
                target, low, high, guess, last, before_last = (array[going] for array in state)
        return np.exp(answer)


def _product(weight: FloatArray, value: FloatArray) -> FloatArray:
    """A weight of zero silences even an infinite value."""
    return weight * (value if weight.all() else np.where(weight > 0, value, 0.0))
