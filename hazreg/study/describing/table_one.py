"""The table of baseline characteristics."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...core import options
from ...core.errors import HazregError
from ...formula.arguments import Arguments
from ...formula.frame import find_missing
from ...formula.table import Table
from ...formula.values import Value, drop_unused
from ...report.forms import PaperTable
from ..names import variable_names
from .baseline import Groups, baseline_rows, describe_levels, describe_numbers, factor_of

OVERALL, UNKNOWN = "Overall", "(missing)"
_NUMBERS = ("n", "missing", "percent", "mean", "sd", "q1", "median", "q3", "smd")


@dataclass(frozen=True, eq=False, repr=False)
class TableOne(PaperTable):
    """What `table_one` returns. Print it, or convert it.

    Examples:
        >>> import hazreg
        >>> lung = hazreg.datasets.load("lung")
        >>> hazreg.table_one(lung, "sex", ["age"]).smd.round(2).to_dict()
        {'age': 0.25}
    """

    estimates: pd.DataFrame
    """The numbers, unrounded: a row for each `variable`, `level` and `group`."""
    _header: list[str]
    _lines: list[tuple[str, str, bool, list[str]]]
    """The variable, the level or statistic, whether it is indented, and the cells."""
    _notes: list[str]

    @property
    def notes(self) -> list[str]:
        """The sentences of the footnote."""
        return list(self._notes)

    @property
    def smd(self) -> pd.Series:
        """Each variable's standardised difference between the groups."""
        return self.estimates.drop_duplicates("variable").set_index("variable")["smd"]

    def to_frame(self) -> pd.DataFrame:
        """The cells as text, labelled by variable and level.

        Returns:
            A DataFrame of text.
        """
        index = pd.MultiIndex.from_tuples(
            [line[:2] for line in self._lines], names=["variable", "level"]
        )
        return pd.DataFrame([line[3] for line in self._lines], index, self._header)

    def _grid(self, quote: Callable[[str], str], indent: str) -> list[list[str]]:
        body = [
            [indent + quote(level) if indented else quote(f"{name}, {level}"), *map(quote, cells)]
            for name, level, indented, cells in self._lines
        ]
        return [["Characteristic", *map(quote, self._header)], *body]


def table_one(
    data: Any,
    by: str | None = None,
    variables: Sequence[str] | None = None,
    weights: Any = None,
    *,
    weight_type: str | None = None,
    id: Any = None,
    time: str | None = None,
    subset: Any = None,
    categorical: Sequence[str] = (),
    median: Sequence[str] | bool = False,
    labels: Mapping[str, str] | None = None,
    overall: bool = True,
    digits: int | None = None,
) -> TableOne:
    """Describe subjects at baseline, by group, with missing counts and standardised differences.

    Args:
        data: A pandas or polars DataFrame.
        by: The column or expression that forms the groups.
        variables: Columns or expressions, such as ``"age > 65"``. By default all other columns.
        weights: A column, an expression or an array. Under sampling weights the counts are of the
            subjects observed, and every other number is weighted.
        weight_type: "frequency" or "sampling", for weights that are whole numbers.
        id: The subject of each row, if subjects have several. Each is then counted once.
        time: With `id`, the column that orders a subject's rows, of which the earliest is
            described. It is needed only if some variable changes.
        subset: The rows to use, as a condition or a mask.
        categorical: Numeric variables to count by level. Text, factors and booleans always are.
        median: Variables to show as median (quartiles) rather than mean (SD), or True for all.
        labels: What to call each variable in the table.
        overall: Whether to show a column for everyone beside the groups.
        digits: Decimals of means and quantiles. By default they follow each variable's spread.

    Returns:
        A table that prints, and has `to_markdown`, `to_html`, `to_latex`, `to_csv` and `to_frame`.
        `estimates` holds the unrounded numbers, and `smd` the standardised differences.

    Examples:
        >>> import hazreg
        >>> myeloid = hazreg.datasets.load("myeloid")
        >>> table = hazreg.table_one(myeloid, by="trt", variables=["sex", "flt3"])
        >>> table.to_frame().loc[("sex", "f")].tolist()[:3]
        ['189 (59.6)', '172 (52.3)', '361 (55.9)']

    References:
        Austin (2009), Balance diagnostics for comparing the distribution of baseline covariates
        between treatment groups in propensity-score matched samples.
        Yang and Dalton (2012), A unified approach to measuring the effect size between two groups.
    """
    table, overall = Table(data), options.flag("overall", overall)
    digits = None if digits is None else options.whole_number("digits", digits, 0, 12)
    arguments = Arguments(table, {})
    grouping = None if by is None else arguments.read("by", by)
    rows, units, of_subjects = baseline_rows(arguments, weights, weight_type, id, time, subset)
    if variables is None:
        variables = [name for name in table.names if name not in arguments.columns]
    variables = variable_names("variables", variables, None)
    if not variables:
        raise HazregError("There are no variables to describe.")
    categorical = variable_names("categorical", categorical, variables)
    medians = (
        variables * median
        if isinstance(median, bool)
        else variable_names("median", median, variables)
    )
    if not isinstance(labels := labels or {}, Mapping):
        raise HazregError("labels must map variables to text, as in {'age': 'Age, years'}.")
    variable_names("labels", [name for name in labels if name not in table.names], variables)

    groups = Groups(np.zeros(len(rows), dtype=np.int64), [OVERALL], 1, units)
    if grouping is not None:
        factor = drop_unused(factor_of(of_subjects(grouping)))
        absent, count = factor.missing(), len(factor.labels)
        shown = [*factor.labels, *[UNKNOWN] * bool(absent.any())]
        groups = Groups(np.where(absent, count, factor.data).astype(np.int64), shown, count, units)
    names = [*groups.labels, OVERALL][: len(groups.labels) + (overall and by is not None)]
    compared = groups.n_compared > 1

    records, lines = [], []
    for name in variables:
        value = of_subjects(arguments.read("variables", name))
        find_missing([value], None, table.index[rows])
        title, lacking = str(labels.get(name, name)), groups.totals(value.missing())
        if value.labelled or value.kind == "logical" or name in categorical:
            found, smd = describe_levels(factor_of(value), groups)
            block = [("n (%)", [""] * len(names))]
            block += [
                (level, list(map(_share, each["n"], each["percent"]))) for level, each in found
            ]
        else:
            numbers, smd = describe_numbers(value, groups)
            found, block = [("", numbers)], [_summary(value, numbers, name in medians, digits)]
        if lacking.any():
            block.append(("Missing", [f"{n:,.0f}" for n in lacking]))
        for k, (level, cells) in enumerate(block):
            last = ["" if k or math.isnan(smd) else f"{smd:.3f}"] * compared
            lines.append((title, level, k > 0, [*cells[: len(names)], *last]))
        records += [
            {"variable": name, "level": level, "group": group, "missing": lacking[k], "smd": smd}
            | {statistic: column[k] for statistic, column in each.items()}
            for level, each in found
            for k, group in enumerate(names)
        ]
    sizes = groups.totals(np.ones(len(rows), dtype=bool))
    header = [f"{name} (n = {n:,.0f})" for name, n in zip(names, sizes, strict=False)]
    estimates = pd.DataFrame(records, columns=["variable", "level", "group", *_NUMBERS])
    grouped_by = None if grouping is None else str(labels.get(grouping.name, grouping.name))
    return TableOne(
        estimates, header + ["SMD"] * compared, lines, _footnote(groups, grouped_by, time)
    )


def _share(count: float, percent: float) -> str:
    return f"{count:,.0f}" + ("" if math.isnan(percent) else f" ({percent:.1f})")


def _summary(
    value: Value, found: dict[str, Any], as_median: bool, digits: int | None
) -> tuple[str, list[str]]:
    """The name of a number's statistic, and its cells. Dates always get their median."""
    spread = (found["q3"] - found["q1"])[-1] * as_median or found["sd"][-1]
    if digits is None:  # At least two significant digits of the spread.
        digits = max(int(spread < 100), 1 - math.floor(math.log10(spread))) if spread > 0 else 1

    def text(number: float) -> str:
        if math.isnan(number):
            return "-"
        if value.kind == "date":
            return str(np.datetime64(math.floor(number), "D"))
        return f"{number:z.{digits}f}"

    if as_median or value.kind == "date":
        parts = zip(*(map(text, found[name]) for name in ("median", "q1", "q3")), strict=True)
        return "median (IQR)", [f"{mid} ({low} to {high})" for mid, low, high in parts]
    return "mean (SD)", [
        f"{text(m)} ({text(s)})" for m, s in zip(found["mean"], found["sd"], strict=True)
    ]


def _footnote(groups: Groups, by: str | None, time: str | None) -> list[str]:
    notes = {
        f"The groups are the levels of {by}.": by is not None,
        "Percentages are of the subjects whose value is known.": True,
        f"Each subject is described at their earliest {time}.": time is not None,
        "Counts are of the subjects observed, and all other numbers are weighted.": (
            groups.units.is_sampling
        ),
        "SMD is the absolute standardised mean difference"
        + (", averaged over all pairs of groups." if groups.n_compared > 2 else "."): (
            groups.n_compared > 1
        ),
    }
    return [note for note, applies in notes.items() if applies]
