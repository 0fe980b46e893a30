"""How alike the treatment groups are, before and after weighting."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...core.arrays import FloatArray, IntArray
from ...formula.values import Value
from ...report.forms import PaperTable
from ..differences import difference_of_means, difference_of_shares, group_moments


@dataclass(frozen=True, eq=False, repr=False)
class BalanceTable(PaperTable):
    """The balance of the covariates. Print it, convert it, or call `plot`.

    Examples:
        >>> import hazreg
        >>> gbsg = hazreg.datasets.load("gbsg")
        >>> balance = hazreg.propensity_weights("hormon ~ age + nodes", gbsg).balance
        >>> balance.differences.round(2)
               before  after
        age      0.57   0.01
        nodes    0.03   0.00
        >>> ax = balance.plot()
    """

    differences: pd.DataFrame
    """Each variable's absolute standardised difference, `before` and `after` weighting."""
    means: pd.DataFrame
    """By variable and level, each group's weighted mean or proportion."""
    groups: pd.DataFrame
    """Each group's `subjects`, `effective` sample size, and `largest` share of its weight."""
    _about: tuple[str, ...]

    @classmethod
    def of(
        cls,
        variables: Mapping[str, Value],
        group: IntArray,
        labels: Sequence[str],
        before: FloatArray,
        after: FloatArray,
        about: Sequence[str],
    ) -> "BalanceTable":
        """From a value of everything for each subject. `before` and `after` are their weights."""
        count, differences, means = len(labels), {}, dict[tuple[str, str], FloatArray]()
        for name, value in variables.items():
            (first, _), (second, own) = (_compared(value, group, count, w) for w in (before, after))
            differences[name] = first, second
            means |= {(name, level): row for level, row in own.items()}
        total, largest = np.bincount(group, after), np.zeros(count)
        np.maximum.at(largest, group, after)
        sizes = {
            "subjects": np.bincount(group),
            "effective": total**2 / np.bincount(group, after**2),
        }
        lines = pd.MultiIndex.from_tuples(list(means), names=["variable", "level"])
        return cls(
            pd.DataFrame(differences.values(), list(differences), ["before", "after"]),
            pd.DataFrame(means.values(), lines, list(labels)),
            pd.DataFrame(sizes | {"largest": largest / total}, list(labels)),
            tuple(about),
        )

    @property
    def notes(self) -> list[str]:
        pairs = ", averaged over all pairs of groups" * (len(self.groups) > 2)
        return [
            *self._about,
            "Groups are described by their weighted means or percentages. SMD: absolute "
            f"standardised difference{pairs}; below 0.1 is usually taken as balanced.",
        ]

    def to_frame(self) -> pd.DataFrame:
        """The cells as text, labelled by variable and level.

        Returns:
            A DataFrame of text.
        """
        lines = {
            (title, ""): [*(f"{size:,.0f}" for size in self.groups[column]), "", ""]
            for title, column in (("Subjects", "subjects"), ("Effective sample size", "effective"))
        }
        for name, both in self.differences.iterrows():
            apart = ["" if np.isnan(each) else f"{each:.3f}" for each in both]
            lines[name, ""] = [""] * len(self.groups) + apart
            for level, row in self.means.loc[name].iterrows():
                cells = [f"{100 * x:.1f}%" if level else f"{x:.4g}" for x in row]
                lines[name, level] = [*cells, *(["", ""] if level else apart)]
        index = pd.MultiIndex.from_tuples(list(lines), names=["variable", "level"])
        return pd.DataFrame(lines.values(), index, [*self.groups.index, "SMD before", "SMD after"])

    def plot(self, ax: Any = None) -> Any:
        """Draw each variable's difference before and after weighting.

        Args:
            ax: The matplotlib axes to draw on. By default those of a new figure.

        Returns:
            The matplotlib axes.
        """
        from ...plots.propensity import plot_balance

        return plot_balance(self.differences, ax)

    def _grid(self, quote: Callable[[str], str], indent: str) -> list[list[str]]:
        frame = self.to_frame()
        body = [
            [indent + quote(level) if level else quote(name), *map(quote, cells)]
            for (name, level), cells in frame.iterrows()
        ]
        return [["Variable", *map(quote, frame.columns)], *body]


def _compared(
    value: Value, group: IntArray, count: int, weights: FloatArray
) -> tuple[float, dict[str, FloatArray]]:
    """The standardised difference, and each group's mean or its share of each level."""
    known = ~value.missing()
    data, group, weights = value.data[known], group[known], weights[known]
    if not value.labelled:
        means, variances = group_moments(
            data.astype(float), group, count, weights, np.ones(len(data))
        )
        return difference_of_means(means, variances), {"": means}
    size = len(value.labels)
    totals = np.bincount(group * size + data, weights, count * size).reshape(count, size)
    shares = zip(value.labels, totals.T / totals.sum(axis=1), strict=True)
    return difference_of_shares(totals), {label or '""': row for label, row in shares}
