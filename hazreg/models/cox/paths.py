"""Curves of subjects whose covariates follow a given path, in (start, stop] rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError
from ...curves import SurvivalCurves
from ...curves.step import StepDistributions, earliest_tied
from ...formula import Design, Rows
from ...formula.response import surv_arguments
from ...formula.table import Table
from ...formula.terms import expand
from .bands import CoxDistributions


@dataclass(frozen=True, eq=False)
class PathDistributions(StepDistributions):
    """Each row adds the hazard of its own covariates over its own interval.

    Nothing is known after a path has ended, so the curve is NaN there.
    """

    pieces: CoxDistributions
    """Of the rows, in the order of subject and time."""
    entry: FloatArray
    exit: FloatArray
    starts: IntArray
    """Subject i has the rows from ``starts[i]`` up to ``starts[i + 1]``."""

    def __len__(self) -> int:
        return len(self.starts) - 1

    def take(self, subjects: slice | IntArray) -> Self:
        counts = np.diff(self.starts)[subjects]
        starts = np.append(0, np.cumsum(counts))
        rows = np.arange(starts[-1]) + (self.starts[:-1][subjects] - starts[:-1]).repeat(counts)
        return type(self)(self.pieces.take(rows), self.entry[rows], self.exit[rows], starts)

    @cached_property
    def jump_times(self) -> FloatArray:
        return self.pieces.jump_times

    @property
    def follow_up_end(self) -> FloatArray:
        return self.exit[self.starts[1:] - 1]

    @property
    def clusters(self) -> FloatArray | None:
        counts = self.pieces.clusters
        return None if counts is None else np.minimum.reduceat(counts, self.starts[:-1])

    def cumhaz_steps(self) -> FloatArray:
        return self._total(self.pieces.baseline.cumhaz, self._steps(self.jump_times[None, :]))

    def cumhaz(self, times: FloatArray) -> FloatArray:
        return self._on_path(self._total(self.pieces.baseline.cumhaz, self._steps(times)), times)

    def rmst(self, horizons: FloatArray) -> FloatArray:
        return self._on_path(super().rmst(horizons), horizons)

    def log_survival_se(self, times: FloatArray) -> FloatArray:
        pieces, steps = self.pieces, self._steps(times)
        if type(pieces) is not CoxDistributions:
            raise HazregError("Curves along a path have no bands if the model has a frailty.")
        parts = zip(pieces.known_slopes.T, (pieces.x - pieces.means).T, strict=True)
        slopes = np.zeros((len(self), times.shape[1], len(pieces.means)))
        for j, (baseline, x) in enumerate(parts):
            slopes[..., j] = self._total(baseline, steps)
            slopes[..., j] += self._total(pieces.baseline.cumhaz, steps, x[:, None])
        if pieces.influence is None:
            variance = self._total(pieces.baseline_variance, steps, pieces.risk)
            variance += np.sum(slopes @ pieces.covariance * slopes, axis=2)
            return self._on_path(np.sqrt(variance), times)
        variance, risks = np.empty(slopes.shape[:2]), pieces.risk[:, 0]
        for subject, time in np.ndindex(variance.shape):
            multiples = np.zeros(len(pieces.baseline.times))
            for row in range(*self.starts[subject : subject + 2]):
                multiples[steps[0][row, 0] + 1 : steps[1][row, time] + 1] = risks[row]
            at_events = np.delete(multiples, pieces.baseline.starts[:-1])
            variance[subject, time] = pieces.influence.variance(at_events, slopes[subject, time])
        return self._on_path(np.sqrt(variance), times)

    def _steps(self, times: FloatArray) -> tuple[IntArray, IntArray]:
        """The baseline's steps at each row's entry, and at each time within its interval."""
        entry = self.entry[:, None]
        own = times if len(times) == 1 else times.repeat(np.diff(self.starts), axis=0)
        within = np.clip(own, entry, self.exit[:, None])
        return self.pieces.step_at(entry), self.pieces.step_at(within)

    def _total(
        self, cumulative: FloatArray, steps: tuple[IntArray, IntArray], factors: Any = 1.0
    ) -> FloatArray:
        """Each subject's sum of the rises of `cumulative`, times the rows' risks and `factors`."""
        rises = (cumulative[steps[1]] - cumulative[steps[0]]) * (self.pieces.risk * factors)
        return np.add.reduceat(rises, self.starts[:-1], axis=0)

    def _on_path(self, values: FloatArray, times: FloatArray) -> FloatArray:
        return np.where(earliest_tied(times) <= self.follow_up_end[:, None], values, np.nan)


def along_paths(
    design: Design, rows: Rows, pieces: CoxDistributions, data: Any, id: Any
) -> SurvivalCurves:
    """A curve for each `id` in `data`, whose complete `rows` have the distributions `pieces`."""
    table, parts = Table(data), surv_arguments(expand(design.formula).response)[0]
    if "entry" not in parts:
        raise HazregError(
            "Prediction along a path reads each row's interval from the outcome's columns, so it "
            f"needs a model of Surv(start, stop, event), not of {design.response}."
        )
    entry, exit = (design.scope(table).column(parts[name]).numbers() for name in ("entry", "time"))
    labels = table.column(id) if isinstance(id, str) else table.beside(id, "id")
    subject, names = pd.factorize(labels)
    if (subject < 0).any():
        raise HazregError("id is missing in some rows, so their path is not known.")
    usable = rows.complete & ~np.isnan(entry + exit)
    complete = np.bincount(subject, ~usable, len(names)) == 0
    order = np.lexsort((entry, subject))
    order = order[complete[subject[order]]]
    entry, exit, subject = entry[order], exit[order], subject[order]
    overlaps = np.append(False, (np.diff(subject) == 0) & (entry[1:] < earliest_tied(exit[:-1])))
    if (wrong := overlaps | (exit <= entry) | (entry < 0)).any():
        k = wrong.argmax()
        raise HazregError(
            f"The path of id {names.tolist()[subject[k]]!r} has the interval ({entry[k]:g}, "
            f"{exit[k]:g}], which is empty, negative or overlaps another. Correct its times."
        )
    starts = np.append(np.flatnonzero(np.diff(subject, prepend=-1)), len(subject))
    ordered = pieces.take((np.cumsum(rows.complete) - 1)[order])
    index = pd.Index(names, name=id if isinstance(id, str) else "id")
    return SurvivalCurves(PathDistributions(ordered, entry, exit, starts), index, complete)
