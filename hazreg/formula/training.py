"""Reading the training data: which rows are used, their outcome, and what they stand for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..core import options
from ..core.arrays import BoolArray
from ..core.errors import HazregError, listing, warn
from ..core.surv import name_rows
from ..data.outcomes import StateOutcome, follow_up_of
from ..data.units import WeightType, are_whole
from . import frame
from .arguments import ROW_KEYWORDS, Arguments, as_recorded, declare_units, frequency_counts
from .design import Design
from .evaluate import Scope
from .functions import Learnt
from .histories import all_stated_states, learn_initial_states, read_histories, stated_states
from .learning import learn_design
from .response import Response, evaluate_response
from .rows import Accepts, Rows, Source, snapshot
from .table import Table
from .terms import SPECIALS, Terms, expand, write_out_dot


@dataclass(frozen=True)
class Inherited:
    """What a refit takes from the design of the rows that its own were drawn from."""

    status_from: Design | None
    """The design whose coding of the status holds, since a resample may lack a kind of event."""
    arguments: dict[str, str | bool | None]
    learnt: Learnt = field(default_factory=dict)
    partial: bool = False


def read_training(
    formula: str,
    data: Any,
    given: Mapping[str, Any],
    accepts: Accepts,
    implied_weight_type: WeightType | None = None,
    inherited: Inherited | None = None,
) -> tuple[Design, Rows]:
    """`given` holds the keywords that every model takes."""
    if not isinstance(formula, str):
        raise HazregError(
            "The formula comes first and must be a string, such as 'Surv(time, event) ~ age', "
            f"not {type(formula).__name__}. The data come second. For the curves of a model "
            "that is already fitted, use fit.predict(newdata)."
        )
    missing = options.choice("missing", given.get("missing", "drop"), ("drop", "raise"))
    functions = _checked_functions(given.get("functions"))
    table = Table(data)
    if not len(table):
        raise HazregError("The data are empty: they have no rows.")
    recorded = {
        keyword: as_recorded(keyword, given[keyword])
        for keyword in (*ROW_KEYWORDS, "subset")
        if given.get(keyword) is not None
    }
    recorded = recorded if inherited is None else inherited.arguments
    formula = write_out_dot(formula, table.names)
    terms = expand(formula)
    _refuse_unsupported(terms, accepts)
    arguments, weight_type = Arguments(table, functions), given.get("weight_type")
    unit_values = arguments.unit_values(given)
    counts = frequency_counts(unit_values.get("weights"), weight_type, implied_weight_type)
    learnt = dict(given.get("learnt") or {} if inherited is None else inherited.learnt)
    scope = Scope(table, functions, learnt=learnt, counts=counts)
    earlier = inherited.status_from if inherited else None
    if earlier and earlier.response in earlier.learnt:
        scope.learnt[terms.response.text] = dict(earlier.learnt[earlier.response])

    response = evaluate_response(terms.response, scope, accepts.real_line)
    _refuse_outcome(terms, response, accepts, given)
    values = frame.evaluate_variables(terms, scope)
    for call in terms.specials["cluster"]:
        if "cluster" not in unit_values:
            unit_values["cluster"] = arguments.read("cluster", frame.only_argument(call).text)
        elif "cluster" in recorded or len(terms.specials["cluster"]) > 1:
            raise HazregError("Give the clusters once: with one cluster() term, or with cluster=.")
    asked = arguments.subset(given.get("subset"), counts)
    if "weights" in unit_values:
        asked = arguments.positive(unit_values["weights"], asked)
    needed = [*response.values, *values.values(), *unit_values.values()]
    lacking = frame.find_missing(needed, asked, table.index)
    lacking |= _lacking_in_removed(terms, arguments, frame.rows_present(lacking, asked), missing)
    kept = _rows_to_fit(lacking, asked, missing, table.index)
    index = table.index if kept is None else table.index[kept]

    event_code = earlier.event_code if earlier else response.event_code(kept)
    own_subjects = given.get("id") is False
    if "istate" in unit_values and not earlier:
        learn_initial_states(response, unit_values["istate"], kept)
    outcome = response.outcome(kept, event_code, index)
    dropped_states = None
    if isinstance(outcome, StateOutcome):
        if earlier and "istate" in unit_values:
            origin = all_stated_states(response, unit_values["istate"])
            stated_states(outcome, unit_values["istate"], kept)  # Refuses an unknown state.
        else:
            origin = read_histories(response, unit_values, own_subjects, kept, asked, table.index)
        if kept is not None:
            origin, dropped_states = origin[kept], origin[~kept if asked is None else asked & ~kept]
        outcome = replace(outcome, origin=origin)
    observed = follow_up_of(outcome)
    if accepts.require_events and not observed.event.any():
        raise HazregError(
            f"There are no events: all {len(outcome):,} rows are censored under "
            f"{terms.response.text}. Check how the status is coded."
        )
    if "weights" in unit_values and are_whole(frame.take(unit_values["weights"], kept).numbers()):
        weight_type = weight_type or implied_weight_type
    units = declare_units(unit_values, kept, len(index), observed, weight_type, own_subjects)
    design, x, strata = learn_design(
        formula,
        terms,
        scope,
        values,
        kept,
        index,
        accepts,
        arguments=recorded,
        event_code=event_code,
    )

    complete = np.ones(len(table), dtype=bool) if kept is None else kept
    used, together = table.as_read(scope.kinds) if inherited is None else ({}, data)
    partial = kept is not None or (inherited is not None and inherited.partial)
    return design, Rows(
        x=x,
        index=table.index if asked is None else table.index[asked],
        complete=complete.copy() if asked is None else complete[asked],
        outcome=outcome,
        offset=frame.total_offset(terms, values, kept),
        strata=strata,
        frailty=design.frailty_groups(values, kept),
        declared=units,
        dropped_states=dropped_states,
        origin=Source(
            {} if inherited else used | arguments.columns,
            together,
            kept,
            accepts,
            partial,
            None if inherited else snapshot(table.frame),
        ),
    )


def _checked_functions(functions: Any) -> dict[str, Callable[..., Any]]:
    if functions is None:
        return {}
    if not isinstance(functions, Mapping) or not all(
        isinstance(name, str) and callable(function) for name, function in functions.items()
    ):
        raise HazregError("functions must map names to functions, as in {'f': numpy.tanh}.")
    if taken := [name for name in (*SPECIALS, "Surv", "Q") if name in functions]:
        raise HazregError(f"functions cannot redefine {listing(taken)}. Choose another name.")
    return dict(functions)


def _refuse_outcome(
    terms: Terms, response: Response, accepts: Accepts, given: Mapping[str, Any]
) -> None:
    outcome = terms.response.text
    if response.kind == "states" and "states" not in accepts.outcomes:
        assert response.status is not None
        raise HazregError(
            f"The status in {outcome} is a factor, which means competing risks or several states, "
            "and this model does not take those. survfit(), coxph() and hare() do. For the hazard "
            f'of one cause, write `{response.status.name} == "LEVEL"` with one of '
            f"{listing(response.coding['levels'], 20)}."
        )
    if response.kind == "interval" and "interval" not in accepts.outcomes:
        raise HazregError(
            f"{outcome} is interval-censored, and this model does not take that. For proportional "
            'hazards use hare(..., method="smooth", prophaz=True). survfit() and survreg() take '
            "such outcomes too."
        )
    if response.kind not in accepts.outcomes and not accepts.real_line:
        raise HazregError(
            "This model is for competing risks, so it needs a factor as the status, whose first "
            f"level means censored, as in Surv(time, factor(status)). The outcome is {outcome}."
        )
    if given.get("istate") is not None and response.kind != "states":
        raise HazregError(f"istate is for an outcome whose status is a factor, unlike {outcome}.")


def _refuse_unsupported(terms: Terms, accepts: Accepts) -> None:
    for kind, calls in terms.specials.items():
        if calls and kind not in (*accepts.specials, "cluster"):
            raise HazregError(
                f"This model does not support {kind}(), so remove {calls[0].text} from the "
                "formula. coxph() and survreg() support it."
            )
    crossed = [term for term in terms.terms if len(term.variables) > 1]
    if crossed and accepts.factors != "dummies":
        reason = (
            "trees find interactions by themselves"
            if accepts.factors == "codes"
            else "every combination of the variables is a group already"
        )
        raise HazregError(
            f"This model takes no interaction terms such as {crossed[0].label}, because {reason}. "
            f"Write {' + '.join(crossed[0].variables)}."
        )


def _lacking_in_removed(
    terms: Terms, arguments: Arguments, present: BoolArray | None, missing: str
) -> dict[str, BoolArray]:
    """R drops the rows that lack a subtracted variable too. So does hazreg, with a warning."""
    lacking = {}
    for name in dict.fromkeys(name for node in terms.removed for name in node.names()):
        column = arguments.columns[name] = arguments.table.column(name)
        absent = column.isna().to_numpy() & (True if present is None else present)
        if absent.any():
            lacking[name] = absent
    if lacking and missing == "drop":
        warn(
            f"As in R, rows that lack {listing(lacking)} are dropped, although the formula "
            "subtracts it. To keep those rows, leave the column out of the data instead."
        )
    return lacking


def _rows_to_fit(
    lacking: Mapping[str, BoolArray], asked: BoolArray | None, missing: str, index: pd.Index
) -> BoolArray | None:
    if asked is not None and not asked.any():
        raise HazregError(
            "No rows are left: each is outside the subset or has a weight of zero. Check the "
            "values that subset compares with, and their units."
        )
    if lacking and missing == "raise":
        where = "; ".join(f"{n} in {name_rows(lacking[n], index)}" for n in list(lacking)[:5])
        raise HazregError(f"Values are missing: {where}. Fill them in, or use missing='drop'.")
    kept = frame.rows_present(lacking, asked)
    if kept is not None and not kept.any():
        worst = max(lacking, key=lambda name: np.count_nonzero(lacking[name]))
        raise HazregError(
            f"No rows are left, because each has a missing value. {worst} is missing in "
            f"{name_rows(lacking[worst], index)}."
        )
    return kept
