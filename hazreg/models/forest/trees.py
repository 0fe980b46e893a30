"""Grown trees as plain arrays, and what they predict."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError
from ...numerics.threads import Threads
from . import curve_kernels, walk_kernels
from .walk_kernels import Forest, Indices, Subjects

MOST_CAUSES = 50
_LAYOUT = {
    "times": (np.float64, 1),
    "levels": (np.int64, 1),
    "starts": (np.int64, 2),
    "column": (np.int32, 1),
    "link": (np.uint32, 1),
    "value": (np.float64, 1),
    "jump_cell": (np.uint32, 1),
    "jump_hazard": (np.float64, 1),
    "level_bits": (np.uint8, 1),
}
_LATE_LAYOUT = {"inherited": (np.uint32, 2), "cell_steps": (np.float64, 1)}
# Rows times trees in one task: enough to be worth a thread, and brief enough for Ctrl-C.
_LEAST_WALKS, MOST_WALKS = 1 << 15, 1 << 23
_MOST_SETUP = 1 << 19  # Larger blocks of subjects reuse more leaves, but outgrow the cache.


def read_only(array: NDArray[Any], dtype: Any = None) -> NDArray[Any]:
    """A contiguous, read-only view. Arrays of one type share one compiled kernel."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


@dataclass(frozen=True, eq=False)
class Bags:
    """Which training rows each tree was grown on."""

    bits: NDArray[np.uint8]
    """Trees by draws, eight to a byte, lowest bit first."""
    draw_of_row: Indices
    """The copies of a row with a frequency weight are this draw and those that follow it."""


@dataclass(frozen=True, eq=False)
class Trees:
    """All trees end to end. Positions held in the arrays count from the start of their tree."""

    times: FloatArray
    """The grid on which curves jump."""
    levels: IntArray
    """The number of levels of each column, or 0 for numbers."""
    starts: IntArray
    """Where each tree's nodes, jumps and level bits begin, and a last row for the totals."""
    column: NDArray[np.int32]
    """The column that a node splits on. For a leaf, -1 minus its number of jumps."""
    link: Indices
    """A node's left child, which the right one follows. For a leaf, its first jump."""
    value: FloatArray
    """The largest number that goes left, or a factor's first byte. For a leaf, its mortality."""
    jump_cell: Indices
    """The position of a jump in `times`, times the number of causes, plus that of its cause."""
    jump_hazard: FloatArray
    """Survival is multiplied by 1 - h, and the cumulative hazard rises by h. Where several event
    times share a cell the cumulative hazard rises by more: a second, negative entry holds the rest.
    In a forest that inherits, an entry is just a rise in the cumulative hazard. With several
    causes, the incidence rises by h times the survival before the cell.
    """
    level_bits: NDArray[np.uint8]
    """For each split on a factor, a bit for each level that is set if it goes right."""
    inherited: Indices | None = None
    """For each node: its parent, and the first and the number of the jumps that it takes from it,
    at times when it has too few at risk. None unless there were late entrants.
    """
    cell_steps: FloatArray | None = None
    """How many equal steps the event times of each cell are worth. None if `inherited` is."""
    causes: int = 1
    """With more than one, leaves have no mortality until `of_cause` gives them one."""

    @staticmethod
    def upgrade(fields: dict[str, Any], version: int) -> None:
        if version < 2:
            fields |= {"inherited": None, "cell_steps": None}
        if version < 3:
            fields["causes"] = 1

    def __post_init__(self) -> None:
        """Kernels do not check bounds, and the arrays may have come from a damaged file."""
        if not (self._is_laid_out() and walk_kernels.is_sound(self.arrays, self.width)):
            raise HazregError("The forest's trees are damaged. Fit the model again.")

    def _is_laid_out(self) -> bool:
        inherited, steps = self.inherited, self.cell_steps
        plain = inherited is None and steps is None
        for name, layout in (_LAYOUT if plain else _LAYOUT | _LATE_LAYOUT).items():
            array = getattr(self, name)
            if not isinstance(array, np.ndarray) or (array.dtype, array.ndim) != layout:
                return False
        starts, totals = self.starts, [len(self.column), len(self.jump_cell), len(self.level_bits)]
        return bool(
            len(starts) > 1
            and 1 <= self.causes <= MOST_CAUSES
            and starts[-1].tolist() == totals
            and starts.min() == starts[0].max() == 0
            and (np.diff(starts, axis=0) >= [1, 0, 0]).all()
            and len(self.column) == len(self.link) == len(self.value)
            and len(self.jump_cell) == len(self.jump_hazard)
            and (inherited is None or inherited.shape == (len(self.column), 3))
            and (steps is None or len(steps) == len(self.times))
            and (steps is None or ((steps >= 1) & (steps < np.inf)).all())
            and len(self.times) > 0
            and (np.diff(self.times) > 0).all()
        )

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def arrays(self) -> Forest:
        arrays = {name: getattr(self, name) for name in Forest._fields}
        if self.inherited is None:
            arrays["inherited"] = np.empty((0, 3), np.uint32)
        return Forest(*map(read_only, arrays.values()))

    @property
    def width(self) -> int:
        return len(self.times) * self.causes

    @property
    def setup_cost(self) -> int:
        return min(16 * len(self.jump_cell), _MOST_SETUP)

    @property
    def mean_leaves(self) -> float:
        return (len(self.column) / len(self) + 1) / 2

    def of_cause(self, cause: int) -> Self:
        """The trees whose mortality is the time lost to `cause`. Of one cause, these trees."""
        if self.causes == 1:
            return self
        value, steps = (
            self.value.copy(),
            np.empty(0) if self.cell_steps is None else self.cell_steps,
        )
        grid = read_only(self.times), read_only(steps)
        curve_kernels.find_time_lost(self.arrays, *grid, self.causes, cause, value)
        return replace(self, value=value)

    def subjects(self, x: FloatArray, bags: Bags | None = None) -> Subjects:
        """The rows of `x`. With `bags` they are the training rows, to be predicted out of bag."""
        if x.shape[1] != len(self.levels):
            raise HazregError(f"The trees need {len(self.levels)} columns, not {x.shape[1]}.")
        bags = bags or Bags(np.empty((0, 0), np.uint8), np.empty(0, np.uint32))
        rows = np.arange(len(x), dtype=np.uint32)
        return Subjects(
            read_only(x.T, np.float64), rows, read_only(bags.bits), read_only(bags.draw_of_row)
        )

    def leaves(self, x: FloatArray) -> Indices:
        """Trees by rows: the node, counted within the tree, at which each row arrives."""
        leaves = np.empty((len(self), len(x)), np.uint32)
        walk_kernels.find_leaves(self.arrays, self.subjects(x), leaves)
        return leaves

    def mortality(self, subjects: Subjects, n_jobs: int | None) -> FloatArray:
        """The sum of each subject's cumulative hazard over the grid; NaN if in every bag."""
        total, count = np.zeros((2, len(subjects.rows)))
        self.add_mortality(subjects, range(len(self)), total, count, n_jobs)
        return total / np.where(count > 0, count, np.nan)

    def add_mortality(
        self,
        subjects: Subjects,
        trees: range,
        total: FloatArray,
        count: FloatArray,
        n_jobs: int | None,
    ) -> None:
        forest = self.arrays

        def add(some: Subjects, at: slice) -> None:
            walk_kernels.add_mortality(forest, some, trees.start, trees.stop, total[at], count[at])

        _share(add, subjects, len(trees), n_jobs)

    def curves(self, subjects: Subjects, survival: bool, n_jobs: int | None) -> FloatArray:
        """Subjects by times by causes: the mean survival or cumulative hazard.

        With several causes, their cumulative incidences replace survival.
        """
        forest, out = self.arrays, np.zeros((len(subjects.rows), len(self.times), self.causes))

        def average(some: Subjects, at: slice) -> None:
            part, steps = out[at].reshape(-1, self.width), self.cell_steps
            if steps is None:
                curve_kernels.average_curves(forest, some, survival, self.causes, part)
                return
            curve_kernels.average_hazards(forest, some, part)
            if not survival:
                np.cumsum(out[at], axis=1, out=out[at])
            elif self.causes > 1:
                curve_kernels.accumulate_incidences(part, read_only(steps), self.causes)
            else:
                np.cumprod(np.maximum(1 - part / steps, 0) ** steps, axis=1, out=part)

        _share(average, subjects, len(self), n_jobs)
        return out

    def survival_at(self, subjects: Subjects, times: FloatArray, n_jobs: int | None) -> FloatArray:
        """The mean survival at fewer than `curve_kernels.PERIODS` times, without late entrants."""
        ends = np.sort(times)
        period = np.searchsorted(ends, self.times).astype(np.uint32)
        forest, out = self.arrays, np.zeros((len(subjects.rows), curve_kernels.PERIODS))

        def average(some: Subjects, at: slice) -> None:
            curve_kernels.average_periods(forest, some, period, out[at])

        _share(average, subjects, len(self), n_jobs)
        return out.take(np.searchsorted(ends, times), axis=1)


def _share(
    work: Callable[[Subjects, slice], None], subjects: Subjects, trees: int, n_jobs: int | None
) -> None:
    """Each subject adds up its trees in order, so how subjects are shared out changes nothing."""
    n = len(subjects.rows)
    with Threads(n_jobs) as threads:
        walks = min(max(n * trees / threads.count, _LEAST_WALKS), MOST_WALKS)
        step = int(walks / trees) + 1
        parts = [slice(start, start + step) for start in range(0, n, step)]
        list(threads.map(lambda at: work(subjects.take(at), at), parts))
