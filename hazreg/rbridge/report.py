"""The side-by-side report of a cross-check."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..report.summary import Summary
from ..results import TransitionResults


@dataclass(frozen=True)
class Comparison:
    """One line of the report. `ok` is None for a line that informs and does not judge."""

    section: str
    quantity: str
    ours: object
    theirs: object
    difference: float | None = None
    ok: bool | None = None


def compare_values(
    section: str,
    quantity: str,
    ours: ArrayLike,
    theirs: ArrayLike,
    tolerance: float,
    floor: float = 0.0,
) -> Comparison:
    """Compare arrays by their largest relative difference, and show the pair that has it.

    Values smaller than `floor` are compared relative to `floor`. NaN agrees only with NaN.
    """
    a, b = np.asarray(ours, dtype=float).ravel(), np.asarray(theirs, dtype=float).ravel()
    if a.shape != b.shape:
        return Comparison(section, quantity, f"{a.size} values", f"{b.size} values", None, False)
    if a.size == 0:
        return Comparison(section, quantity, "none", "none", 0.0, True)
    with np.errstate(all="ignore"):
        relative = np.abs(a - b) / np.maximum(np.abs(b), max(floor, np.finfo(float).tiny))
    relative[np.isnan(relative)] = np.inf
    relative[(a == b) | (np.isnan(a) & np.isnan(b))] = 0.0
    worst = int(np.argmax(relative))
    difference = float(relative[worst])
    return Comparison(section, quantity, a[worst], b[worst], difference, difference <= tolerance)


@dataclass(frozen=True, repr=False)
class CrossCheck:
    """hazreg and R side by side, with a verdict.

    Examples:
        >>> import hazreg
        >>> lung = hazreg.datasets.load("lung")
        >>> fit = hazreg.coxph("Surv(time, status) ~ age + sex", lung)
        >>> report = hazreg.crosscheck(fit)
        >>> report.ok
        True
        >>> text = str(report.summary())
    """

    formula: str
    reference: str
    """The R package and the versions that were run."""
    comparisons: tuple[Comparison, ...]
    notes: tuple[str, ...] = ()
    """The sentences that are printed below the tables."""

    @property
    def ok(self) -> bool:
        """Whether everything that must agree does."""
        return all(line.ok is None or line.ok for line in self.comparisons)

    @property
    def table(self) -> pd.DataFrame:
        """The comparisons, a row each."""
        table = pd.DataFrame([vars(line) for line in self.comparisons])
        return table.rename(columns={"ours": "hazreg", "theirs": "R"})

    def summary(self) -> Summary:
        """The comparison as tables: print it, or use `as_html`, `as_latex` or `as_csv`.

        Returns:
            A statsmodels `Summary`.
        """
        sections: dict[str, dict[str, list[object]]] = {}
        for line in self.comparisons:
            difference = "" if line.difference is None else f"{line.difference:.1e}"
            verdict = "" if line.ok is None else "ok" if line.ok else "DIFFERS"
            shown = [f"{v:.9g}" if isinstance(v, float) else v for v in (line.ours, line.theirs)]
            sections.setdefault(line.section, {})[line.quantity] = [*shown, difference, verdict]
        columns = ["hazreg", "R", "difference", "verdict"]
        tables = {
            title: pd.DataFrame(list(lines.values()), list(lines), columns, dtype=object)
            for title, lines in sections.items()
        }
        tables = {title: table.loc[:, (table != "").any()] for title, table in tables.items()}
        failed = [line.quantity for line in self.comparisons if line.ok is not None and not line.ok]
        verdict = f"DIFFERS from R in: {', '.join(failed)}." if failed else "agrees with R."
        facts = {"Formula": self.formula, "Reference": self.reference}
        notes = [*self.notes, f"Verdict: hazreg {verdict}"]
        return Summary("Cross-check against R", facts, tables, notes)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def for_each_transition(check: Callable[..., CrossCheck]) -> Callable[..., CrossCheck]:
    """Make the check of an ordinary fit serve one that is made of a fit to each transition."""

    @functools.wraps(check)
    def checked(fit: Any, **options: Any) -> CrossCheck:
        if not isinstance(fit, TransitionResults):
            return check(fit, **options)
        checks = [check(each, **options) for each in fit.fits]
        lines = [
            replace(line, section=f"{label}: {line.section}")
            for label, each in zip(fit.space.labels, checks, strict=True)
            for line in each.comparisons
        ]
        notes = dict.fromkeys(note for each in checks for note in each.notes)
        return CrossCheck(fit.formula, checks[0].reference, tuple(lines), tuple(notes))

    return checked
