"""The model frame: a design with its training rows. Every fit, refit and resample starts here."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..core.errors import HazregError
from ..data.estimated import WithEstimation, with_estimation
from ..data.outcomes import StateOutcome, Transition
from ..data.units import Draw, SamplingUnits, WeightType
from .arguments import ROW_KEYWORDS, as_recorded
from .at_risk import TRANSITION, FittedTransition
from .design import Design
from .functions import Learnt
from .parser import parse_formula
from .response import have_same_status, response_of_cause
from .rows import Accepts, Rows, Source
from .table import Table
from .training import Inherited, read_training

DATA_KEYWORDS = (*ROW_KEYWORDS, "weight_type", "subset", "missing", "functions")
"""The keywords that `prepare` reads. Every model takes them, but for `istate`."""


class ModelFrame(NamedTuple):
    design: Design
    rows: Rows

    @property
    def table(self) -> pd.DataFrame:
        """The raw columns of the training rows."""
        return self._origin.table

    def take(self, draw: Draw) -> "ModelFrame":
        """The frame of a resample or a fold, whose formula learns its knots and centres afresh.

        It keeps them if they were learnt from rows that were then left out, which no resample has.
        """
        table = self.table.take(draw.rows)
        table.index = pd.RangeIndex(len(table))
        design, partial = self.design, self._origin.partial
        inherited = Inherited(design, design.arguments, design.learnt if partial else {}, partial)
        taken = self._read(design.formula, table, self._keywords(draw), inherited)
        return taken._with_copies_of_strata(self)._with_competing(self, draw.rows)

    def with_columns(self, columns: Mapping[str, Any]) -> "ModelFrame":
        """The same design and rows, with further raw `columns` for `revised` to read."""
        origin = replace(self._origin, columns={}, kept=None, data=None)
        origin = replace(origin, together=self.table.assign(**columns))
        return ModelFrame(self.design, replace(self.rows, origin=origin))

    def column(self, name: str, data: Any = None) -> pd.Series:
        """For the training rows, a column of `data`, or of the table that the fit was given."""
        origin = self._origin
        if data is not None:
            self._require_same_rows(Table(data))
        if name in self.table.columns:
            return self.table[name]
        if data is not None:
            return self._of_training_rows(Table(data).column(name))
        if origin.data is None:
            raise HazregError(
                f"This fit holds only the columns that it uses, and {name!r} is not one of them. "
                "Pass the table that it was fitted to, as data=."
            )
        column = Table(origin.data).column(name)
        return column if origin.kept is None else column[origin.kept]

    def with_units(self, units: SamplingUnits) -> "ModelFrame":
        """The same rows, standing for other `units`."""
        return ModelFrame(self.design, replace(self.rows, declared=units))

    def revised(self, formula: str | None = None, **changes: Any) -> "ModelFrame":
        """These rows with another `formula` or other `DATA_KEYWORDS`. Knots and centres stay."""
        design = self.design
        given, arguments = self._keywords(), dict(design.arguments)
        response = parse_formula(formula or design.formula)[0]
        same_status = have_same_status(response, parse_formula(design.formula)[0])
        if not same_status:
            given["istate"] = None
            arguments.pop("istate", None)
        if "cluster" not in arguments and formula is not None:
            given["cluster"] = None  # They came from a cluster() term.
        if "weights" in changes and not _is_same_text(changes["weights"], arguments.get("weights")):
            given["weight_type"] = None
        for keyword in changes.keys() & {*ROW_KEYWORDS, "subset"}:
            value = given[keyword] = self.aligned(keyword, changes[keyword])
            if keyword == "subset" and (
                value is None or _is_same_text(value, arguments.get(keyword))
            ):
                given[keyword] = None  # It has been taken.
            elif value is None:
                arguments.pop(keyword, None)
            else:
                narrowed = keyword == "subset" and keyword in arguments
                arguments[keyword] = None if narrowed else as_recorded(keyword, changes[keyword])
        given |= {name: changes[name] for name in changes.keys() - {*ROW_KEYWORDS, "subset"}}
        # The outcome's coding is inherited with the status, or else learnt again.
        learnt = {text: each for text, each in design.learnt.items() if text != design.response}
        if not same_status and learnt.get(TRANSITION, {}).get("everyone"):
            del learnt[TRANSITION]
        status_from = design if same_status and "istate" not in changes else None
        inherited = Inherited(status_from, arguments, learnt, self._origin.partial)
        read = self._read(formula or design.formula, self.table, given, inherited)
        if status_from is None and "istate" not in arguments:
            self._require_histories(read, declined="istate" in changes)
        read = read._with_competing(self) if same_status else read
        return read._with_rows_left_out(self, same_states=status_from is not None)

    def of_transition(self, transition: Transition) -> "ModelFrame":
        """The frame of an ordinary fit to one transition's hazard, with the same columns."""
        design, rows, outcome = self.design, self.rows, self.rows.outcome
        assert isinstance(outcome, StateOutcome)
        at_risk, y = outcome.of_transition(transition)
        left, right = parse_formula(design.formula)
        response = response_of_cause(left, outcome.states[transition.destination])
        arguments = {name: text for name, text in design.arguments.items() if name != "istate"}
        origin, destination = (outcome.states[state] for state in transition)
        istate, everyone = design.arguments.get("istate", False), bool(at_risk.all())
        fitted = FittedTransition(design.response, origin, destination, istate, everyone)
        design = replace(
            design,
            formula=f"{response} ~ {right.text}",
            response=response,
            arguments=arguments,
            learnt=design.learnt | {TRANSITION: fitted._asdict()},
        )
        rows = rows.in_state(transition.origin)
        competing = outcome.follow_up.event[at_risk] & ~y.event
        return ModelFrame(design, replace(rows, outcome=y, competing=competing))

    def aligned(self, keyword: str, given: Any) -> Any:
        """An argument with a value per row of the data, cut down to the training rows."""
        rows, kept = self.rows, self._origin.kept
        if given is None or given is False:
            return given
        data = self._origin.data
        if isinstance(given, str) and given not in self.table.columns and data is not None:
            given = self.column(given) if given in Table(data).names else given
        if isinstance(given, str):
            if given.isidentifier() and given not in self.table.columns:
                raise HazregError(
                    f"{given!r} is not among the columns that this fit holds. "
                    f"Pass the values, as in {keyword}=data[{given!r}]."
                )
            return given
        given, estimation = with_estimation(given)
        if estimation is not None:
            positions = np.asarray(self.aligned(keyword, pd.Series(range(len(given)), given.index)))
            return WithEstimation(given.to_numpy()[positions], estimation.take(positions))
        if isinstance(given, pd.Series):
            if given.index.equals(rows.kept_index):
                return given
            if given.index.is_unique and rows.kept_index.isin(given.index).all():
                return given.reindex(rows.kept_index)
            if (
                kept is None
                or len(given) != len(kept)
                or not given.index[kept].equals(rows.kept_index)
            ):
                raise HazregError(f"{keyword} is a Series whose index does not match the data's.")
        values: Any = pd.Series(given).array if np.ndim(given) == 1 else ()
        for mask in (np.ones(len(rows), dtype=bool), rows.complete, kept):
            if mask is not None and len(values) == len(mask):
                return values[mask]
        raise HazregError(
            f"{keyword} needs a value for each of the {len(rows if kept is None else kept):,} rows "
            f"of the data that the model was fitted to, but has shape {np.shape(given)}."
        )

    def _of_training_rows(self, column: pd.Series) -> pd.Series:
        values = self.aligned("data", column)
        return pd.Series(getattr(values, "array", values), self.table.index, name=column.name)

    def _require_same_rows(self, table: Table) -> None:
        """A table that was sorted and numbered afresh has the same index, and other patients."""
        for name in self.table.columns.intersection(list(table.names)):
            own, given = self.table[name], self._of_training_rows(table.column(name))
            known = (own.notna() & given.notna()).to_numpy()  # Imputed values are missing there.
            if (own.to_numpy()[known] != given.to_numpy()[known]).any():
                raise HazregError(
                    f"{name} in data is not as the model was fitted to it. Pass the table with "
                    "the rows, the index and the values that it had then."
                )

    @property
    def _origin(self) -> Source:
        assert self.rows.origin is not None
        return self.rows.origin

    def _keywords(self, draw: Draw | None = None) -> dict[str, Any]:
        """What these rows, or those of a `draw`, stand for, and which states they are in."""
        keywords, outcome = own_keywords(draw.units if draw else self.rows.units), self.rows.outcome
        if isinstance(outcome, StateOutcome):
            origin = outcome.origin[draw.rows] if draw else outcome.origin
            keywords["istate"] = pd.Categorical.from_codes(origin, list(outcome.states))
        return keywords

    def _read(
        self, formula: str, table: pd.DataFrame, given: Mapping[str, Any], inherited: Inherited
    ) -> "ModelFrame":
        keywords, accepts = {"functions": self.design.functions, **given}, self._origin.accepts
        return ModelFrame(*read_training(formula, table, keywords, accepts, None, inherited))

    def _require_histories(self, read: "ModelFrame", declined: bool) -> None:
        """Refuse states that were `read` from these rows alone, if other information gave them."""
        if not isinstance(read.rows.outcome, StateOutcome):
            return
        stated = "istate" in self.design.arguments and not declined
        several_rows = read.rows.units.subject is not None and read.rows.follow_up.entry is not None
        if stated or (several_rows and self._origin.partial):
            source = "istate" if stated else "rows that the fit left out"
            raise HazregError(
                f"The state of each row under {read.design.response} depends on {source}. Pass "
                "istate= again, or pass the whole table, as in fit.refit(data, ...)."
            )

    def _with_competing(self, before: "ModelFrame", taken: Any = slice(None)) -> "ModelFrame":
        """This frame was read from the `taken` rows of `before`, whose formula names one cause."""
        competing, kept = before.rows.competing, self._origin.kept
        if competing is None:
            return self
        competing = competing[taken] if kept is None else competing[taken][kept]
        return ModelFrame(self.design, replace(self.rows, competing=competing))

    def _with_rows_left_out(self, before: "ModelFrame", same_states: bool) -> "ModelFrame":
        """This frame was read from the rows of `before`, whose incomplete rows are still left out.

        After a further subset they are not counted, since it is unknown which of them it takes.
        """
        rows, old = self.rows, before.rows
        if len(rows.index) < len(old):
            return self
        complete, states = old.complete.copy(), np.full(len(old.index), -1)
        complete[old.complete] = rows.complete
        if same_states and old.dropped_states is not None:
            states[~old.complete] = old.dropped_states
        if rows.dropped_states is not None:
            states[old.complete & ~complete] = rows.dropped_states
        dropped = states[~complete] if isinstance(rows.outcome, StateOutcome) else None
        rows = replace(rows, index=old.index, complete=complete, dropped_states=dropped)
        return ModelFrame(self.design, rows)

    def _with_copies_of_strata(self, whole: "ModelFrame") -> "ModelFrame":
        """A matched set that is drawn twice is two strata. Predictions use the first."""
        groups, original = whole.rows.units.groups, whole.rows.strata
        strata, copy = self.rows.strata, self.rows.units.groups
        if groups is None or original is None or strata is None or copy is None:
            return self
        owner = np.empty(original.max() + 1, dtype=np.int64)
        owner[original] = groups
        if not np.array_equal(owner[original], groups):
            return self
        pairs, codes = np.unique(copy * (strata.max() + 1) + strata, return_inverse=True)
        stratum = pairs % (strata.max() + 1)
        later = pd.Index(stratum).duplicated()
        levels = self.design.strata_levels
        renumbered = np.where(later, len(levels) + np.cumsum(later) - 1, stratum)
        extra = (f"{levels[s]} (copy {k + 1})" for k, s in enumerate(stratum[later].tolist()))
        return ModelFrame(
            replace(self.design, strata_levels=(*levels, *extra)),
            replace(self.rows, strata=renumbered[codes]),
        )


def prepare(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    weight_type: str | None = None,
    id: Any = None,
    cluster: Any = None,
    istate: Any = None,
    subset: Any = None,
    missing: str = "drop",
    functions: Mapping[str, Callable[..., Any]] | None = None,
    implied_weight_type: WeightType | None = None,
    learnt: Learnt | None = None,
    **accepts: Any,
) -> ModelFrame:
    """Learn a design from `formula` and `data`, and return it with the training rows.

    `weights`, `id`, `cluster` and `subset` are each a column's name, an expression or an array.
    `implied_weight_type` reads whole-number weights if `weight_type` is not given. `learnt` holds
    knots and centres to take from another design. `accepts` are the fields of `Accepts`.
    """
    given = {"weights": weights, "weight_type": weight_type, "id": id, "cluster": cluster}
    given |= {"istate": istate, "subset": subset, "missing": missing, "functions": functions}
    given["learnt"] = learnt
    return ModelFrame(*read_training(formula, data, given, Accepts(**accepts), implied_weight_type))


def prepare_again(
    design: Design, formula: str, read: Callable[..., ModelFrame], keywords: Mapping[str, Any]
) -> ModelFrame:
    """A refit's frame, which ``read(formula, **keywords)`` prepares from another table.

    For one transition, the multi-state outcome is read again, since it says who is at risk.
    """
    fitted, (left, right) = FittedTransition.of(design), parse_formula(formula)
    if fitted is None or (fitted.everyone and left.text != fitted.own_response):
        return read(formula, **keywords)
    if left.text != fitted.own_response:
        raise HazregError(
            f"The rows at risk of {fitted} are those of {fitted.response}. For another outcome, "
            "refit the whole multi-state model, and take the transition from that."
        )
    if fitted.istate is None and "istate" not in keywords:
        raise HazregError(
            "The model's istate came as an array, which belongs to the original data. Pass "
            "istate= again, as in fit.refit(data, istate=...)."
        )
    inherited = {
        "istate": fitted.istate or None,
        "learnt": {fitted.response: dict(design.learnt[fitted.response])},
    }
    whole = read(f"{fitted.response} ~ {right.text}", **{**inherited, **keywords})
    assert isinstance(whole.rows.outcome, StateOutcome)
    frame = whole.of_transition(fitted.within(whole.rows.outcome))
    if not frame.rows.y.event.any():
        raise HazregError(f"There are no events: no row of the data makes the move {fitted}.")
    return frame


def own_keywords(units: SamplingUnits) -> dict[str, Any]:
    """The keywords that declare these `units` again."""
    subject: Any = units.subject
    if subject is None:
        subject = False if units.identified else None
    elif units.subject_labels is not None:
        subject = units.subject_labels[subject]
    weights, estimation = units.weights, units.estimation
    return {
        "weights": weights if estimation is None else WithEstimation(weights, estimation),
        "weight_type": units.weight_type,
        "id": subject,
        "cluster": units.cluster,
    }


def _is_same_text(given: Any, recorded: Any) -> bool:
    return isinstance(given, str) and given == recorded
