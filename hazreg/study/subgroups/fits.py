"""The models behind a subgroup analysis of one table, and the effects that they estimate."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...core.arrays import BoolArray, FloatArray, IntArray
from ...core.errors import HazregError, listing
from ...core.quiet import collected_warnings
from ...effects.causes import events_of
from ...effects.typical import modifiers
from ...formula import ModelFrame
from ...formula.arguments import Arguments
from ...formula.evaluate import CONSTANTS
from ...formula.parser import parse_expression
from ...formula.table import Table
from ...formula.terms import expand
from ...formula.values import Value, as_factor, drop_unused
from ...manuscript import linear
from ...manuscript.blocks import Block
from ...manuscript.counts import count
from ..pooling.fields import residual_df

MAX_LEVELS, MAX_NUMBERS = 100, 12
_SUBGROUP = "(subgroup)"


class Effects(NamedTuple):
    """Log hazard ratios against the reference, NaN where the data do not determine one."""

    log: FloatArray
    covariance: FloatArray
    df: float
    """The degrees of freedom that Rubin's rules would take them to have."""

    @classmethod
    def unknown(cls, size: int) -> "Effects":
        return cls(np.full(size, np.nan), np.full((size, size), np.nan), np.inf)

    @classmethod
    def of(cls, fit: Any, x: FloatArray, offset: FloatArray) -> "Effects":
        found, known = cls.unknown(len(x)), linear.determined(fit, x)
        log, found.covariance[np.ix_(known, known)] = linear.effects_of(fit, x[known])
        found.log[known] = log + offset[known]
        return found._replace(df=residual_df(fit, counts_events=True))


@dataclass(frozen=True, eq=False)
class Analysis:
    """Of the fit to one table, in which the treatment interacts with nothing."""

    fit: Any
    source: ModelFrame
    """The same rows as the user fitted them, with the rest of their table."""
    treatment: Block
    held: dict[str, Any]
    """Any values of the covariates, since the hazard ratio does not depend on them."""
    cause: str | None

    @cached_property
    def compared(self) -> IntArray:
        """The positions of the arms other than the reference."""
        return np.delete(np.arange(len(self.treatment.levels)), self.treatment.reference)

    def overall(self) -> Effects:
        return Effects.of(self.fit, *self._contrasts)

    def subgroups(self, text: str, data: Any) -> Value:
        """The factor that a column or an expression makes of the training rows."""
        frame, design = self.source, self.fit.design
        origin = frame.rows.origin
        assert origin is not None
        tables = (Table(table) for table in (frame.table, origin.data, data) if table is not None)
        known = {name for table in tables for name in table.names}
        names = [text] if text in known else parse_expression(text).names()
        names = [name for name in names if name in known or name not in CONSTANTS]
        if fixed := [name for name in names if name in self.treatment.settings]:
            raise HazregError(f"by cannot use {fixed[0]!r}, which is the treatment.")
        outcome = set(expand(design.formula).response.names()) - set(design.inputs)
        if later := [name for name in names if name in outcome - self._at_entry]:
            raise HazregError(
                f"by cannot use {later[0]!r}, which is part of the outcome. Subgroups must be "
                "known before the follow-up."
            )
        columns = {name: frame.column(name, data).array for name in names}
        table = Table(pd.DataFrame(columns, pd.RangeIndex(len(frame.rows)), copy=False))
        counts = frame.rows.units.repeats if frame.rows.units.is_frequency else None
        value = Arguments(table, design.functions, counts=counts).read("by", text)
        most = MAX_LEVELS if value.labelled else MAX_NUMBERS
        if value.labelled or len(pd.unique(value.data[~value.missing()])) <= most:
            factor = drop_unused(as_factor(value))
            if not factor.labels:
                raise HazregError(f"{text} is missing in every row of the fit.")
            if len(factor.labels) <= most:
                return factor
        raise HazregError(
            f"{text} has more than {most} different values. Divide it into subgroups, as in "
            "by=['age >= 65'] or by=['cut(age, c(0, 50, 70, Inf))']."
        )

    def counts(self, codes: IntArray, size: int) -> FloatArray:
        """Subjects and events, by level: of the whole level, and then of each arm."""
        rows, arm, width = self.fit.rows(), self.treatment.codes, len(self.treatment.levels)
        by_arm = np.full((2, size * width), np.nan)
        if arm is not None:
            codes = np.where(arm < 0, -1, codes)
            by_arm[:] = count(
                rows, np.where(codes < 0, -1, codes * width + arm), size * width, self.cause
            )
        whole = np.array(count(rows, codes, size, self.cause))
        return np.dstack([whole, by_arm.reshape(2, size, width)])

    def within(self, chosen: BoolArray) -> Effects:
        """From the model fitted to the `chosen` rows alone, with the same columns."""
        design, rows = self.fit.model_frame()
        alone = self._is_one_cluster(chosen)
        fit = None if alone else self._fitted(ModelFrame(design, rows.among(chosen)))
        if fit is None:
            return Effects.unknown(len(self.compared))
        return Effects.of(fit, *self._contrasts)

    def interacting(self, codes: IntArray, size: int) -> Effects:
        """By level and then arm, from one model with the subgroups and their interaction."""
        present = np.flatnonzero(np.bincount(codes + 1)[1:])
        found = Effects.unknown(size * len(self.compared))
        if len(present) < 2 or self._is_one_cluster(codes >= 0):
            return found
        column = pd.Categorical.from_codes(codes, range(size))
        # Each level gets coefficients of its own, so that one which diverges spoils no other.
        own, group = set(self.treatment.variables), f"`{_SUBGROUP}`"
        terms = [t for t, parts in self.fit.design.term_variables.items() if own >= set(parts)]
        formula = f"{self.fit.formula} + {group}" + "".join(f" - {t} + {group}:{t}" for t in terms)
        frame = self.fit.model_frame().with_columns({_SUBGROUP: column})
        fit = self._fitted(frame.revised(formula))
        if fit is None:
            return found
        settings = [self.held | {_SUBGROUP: level} for level in present.tolist()]
        x = np.zeros((size, len(self.compared), len(fit.design.columns)))
        contrasts = linear.contrasts(fit, self.treatment, settings)
        x[present] = contrasts.x[self.compared].swapaxes(0, 1)
        x[[k for k in present if self._is_one_cluster(codes == k)]] = 0.0
        return Effects.of(fit, x.reshape(len(found.log), -1), np.tile(self._contrasts[1], size))

    def _is_one_cluster(self, chosen: BoolArray) -> bool:
        """The scores of a lone cluster add up to 0, and so would its robust variance."""
        groups = self.fit.rows().units.groups
        return groups is not None and len(pd.unique(groups[chosen])) < 2

    def _fitted(self, frame: ModelFrame) -> Any:
        """None if there are no events. A coefficient that diverges shows in its interval."""
        if not events_of(frame.rows, self.cause).any():
            return None
        with collected_warnings():
            return self._specification.fit(frame)

    @cached_property
    def _specification(self) -> Any:
        return self.fit.specification

    @cached_property
    def _contrasts(self) -> tuple[FloatArray, FloatArray]:
        x, offset = linear.contrasts(self.fit, self.treatment, [self.held])
        return x[self.compared, 0], offset[self.compared, 0]

    @property
    def _at_entry(self) -> set[str]:
        """The columns of the entry time, such as the age at entry."""
        response = expand(self.fit.formula).response
        return (
            set(response.parts[0].names()) if self.fit.rows().follow_up.entry is not None else set()
        )


def without_interactions(fit: Any, treatment: Block) -> tuple[Any, Sequence[str]]:
    """The fit with the treatment's main effect alone, and the terms that were left out."""
    own, terms = set(treatment.variables), fit.design.term_variables
    crossed = [t for t, parts in terms.items() if own & set(parts) and not own >= set(parts)]
    if crossed:
        specials = [c.text for calls in expand(fit.formula).specials.values() for c in calls]
        main = [part for term in crossed for part in terms[term]]
        kept = dict.fromkeys([*(t for t in terms if t not in crossed), *main, *specials])
        fit = fit.refit(formula=f"{fit.design.response} ~ {' + '.join(kept)}")
    if others := modifiers(fit.design, list(treatment.settings)):
        raise HazregError(
            f"In this model the effect of {treatment.name} depends on {listing(others)}, so a "
            f"subgroup has no single hazard ratio. Make {treatment.name} a term by itself."
        )
    return fit, crossed
