"""Predictions for rows whose values come from different subjects."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ...core.arrays import FloatArray, IntArray
from ...core.errors import HazregError
from ...formula import Rows
from ...results import Results

BLOCK_ROWS = 1 << 16


def mixed_rows(fit: Results, table: Any) -> Rows:
    rows = fit.design.rows(table)
    if rows.n_dropped:
        raise HazregError(
            "One subject's value of a variable, with another's values of the rest, makes a term of "
            "the formula missing. Compute that term as a column of the data, and fit to the column."
        )
    return rows


class Mixer:
    """Subjects are numbered through the `patients`, and then the `others`."""

    def __init__(
        self,
        fit: Results,
        predict: Callable[[Rows], FloatArray],
        patients: pd.DataFrame,
        others: pd.DataFrame,
    ) -> None:
        self._fit, self._predict = fit, predict
        table = pd.concat([patients, others], ignore_index=True).infer_objects()
        # Text is then read once for each level, and not once for each row.
        self._columns = {
            name: (
                column.astype("category") if pd.api.types.is_string_dtype(column) else column
            ).array
            for name, column in table.items()
        }

    def predict(self, sources: list[IntArray]) -> FloatArray:
        """`sources` has, for each column, the subjects whose values it takes."""
        parts = [np.empty(0)]
        for first in range(0, len(sources[0]), BLOCK_ROWS):
            table = {
                name: values.take(source[first : first + BLOCK_ROWS])
                for (name, values), source in zip(self._columns.items(), sources, strict=True)
            }
            parts.append(self._predict(mixed_rows(self._fit, pd.DataFrame(table, copy=False))))
        return np.concatenate(parts)

    def whole(self, subjects: IntArray) -> FloatArray:
        return self.predict([subjects] * len(self._columns))

    def alone(self, column: int, subjects: IntArray, anchor: int) -> FloatArray:
        """The prediction for the subject `anchor`, given each of the `subjects`' one value."""
        values = list(self._columns.values())[column].take(subjects)
        _, first, code = np.unique(pd.factorize(values, use_na_sentinel=False)[0], True, True)
        sources = [np.full(len(first), anchor)] * len(self._columns)
        sources[column] = subjects[first]
        return self.predict(sources)[code]

    def walk(
        self, patients: IntArray, reference: IntArray, players: IntArray, places: IntArray
    ) -> FloatArray:
        """The mean change by each player over an order and its reverse: by patient and reference.

        `places` gives each player's place in the order that goes with each reference subject.
        """
        own, other = np.repeat(patients, len(reference)), np.tile(reference, len(patients))
        place = np.tile(places, (len(patients), 1))

        def mixed(switched: Any) -> FloatArray:
            sources = [own] * len(self._columns)
            for k, column in enumerate(players):
                sources[column] = np.where(switched[:, k], own, other)
            return self.predict(sources)

        # After k steps, the one order has switched the first k, and its reverse all but those.
        ends = mixed(place < 0) - np.repeat(self.whole(patients), len(reference))
        inner = [mixed(place < k) - mixed(place >= k) for k in range(1, len(players))]
        changes = np.diff(np.column_stack([ends, *inner, -ends])) / 2
        return np.take_along_axis(changes, place, 1).reshape(len(patients), len(reference), -1)
