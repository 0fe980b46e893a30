"""Draw rows, or whole subjects, with or without replacement."""

from typing import NamedTuple

import numpy as np

from ..core import options
from ..core.arrays import IntArray


class Draw(NamedTuple):
    rows: IntArray
    """The positions of the rows drawn."""
    groups: IntArray
    """Their subjects, as codes from 0. A subject who is drawn twice becomes two."""


class Sampler:
    """Draws from `size` rows: whole subjects if `groups` gives each row's code, or single rows."""

    def __init__(self, size: int, groups: IntArray | None = None) -> None:
        self.size = self.subjects = size
        self._rows = None
        if groups is not None:
            self._rows = np.argsort(groups, kind="stable")
            self._counts = np.unique(groups, return_counts=True)[1]
            self._starts = np.cumsum(self._counts) - self._counts
            self.subjects = len(self._counts)

    def bootstrap(self, rng: np.random.Generator) -> Draw:
        """As many subjects as there are, with replacement."""
        return self.take(rng.integers(self.subjects, size=self.subjects))

    def subsample(self, rng: np.random.Generator, fraction: float) -> Draw:
        """That `fraction` of the subjects, without replacement and in their order."""
        count = max(1, round(options.number("fraction", fraction, 0, 1) * self.subjects))
        return self.take(np.sort(rng.permutation(self.subjects)[:count]))

    def take(self, subjects: IntArray) -> Draw:
        """All rows of the `subjects`, who are numbered from 0 in the order of their codes."""
        if self._rows is None:
            return Draw(subjects, np.arange(len(subjects)))
        counts = self._counts[subjects]
        groups = np.repeat(np.arange(len(subjects)), counts)
        shifts = self._starts[subjects] - (np.cumsum(counts) - counts)
        return Draw(self._rows[np.arange(len(groups)) + shifts[groups]], groups)
