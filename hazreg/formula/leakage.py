"""Covariates that read the outcome, with which a model would predict the outcome from itself."""

from collections.abc import Container

from ..core.errors import HazregError
from .response import surv_arguments
from .syntax import Call, Chain, Node
from .terms import Terms

_CURES = {
    "time": "That time is not known until follow-up ends, so its coefficient would mean nothing. "
    "For an effect that changes with time, use a tt() term in coxph(), use hare(), or split "
    "the follow-up into Surv(start, stop, event) rows and use start.",
    "status": "It is not known until follow-up ends, so remove it from the right-hand side.",
}


def refuse_outcome_as_covariate(terms: Terms, columns: Container[str]) -> None:
    """Refuse a right-hand side that reads those `columns` that hold the stop time or the status."""
    roles = _outcome_columns(terms.response)
    for variable in terms.variables.values():
        for name in variable.names():
            if name in roles and name in columns:
                role, is_plain = roles[name]
                otherwise = f" If {name} is known at entry, first compute the {role} as a column."
                raise HazregError(
                    f"The covariate {variable.text} reads {name}, which gives the {role} in "
                    f"{terms.response.text}. {_CURES[role]}{'' if is_plain else otherwise}"
                )


def _outcome_columns(surv: Node) -> dict[str, tuple[str, bool]]:
    """For each column that gives the stop time or the status: which, and whether it alone does."""
    given, _ = surv_arguments(surv)
    at_entry = set(given["entry"].names()) if "entry" in given else set()
    times = [given[name] for name in ("time", "time2") if name in given]
    stop = set[str]().union(*map(_sources, times))
    # The entry is a fair covariate, unless it comes from the stop, as in Surv(stop - gap, stop, e).
    if stop - at_entry or at_entry <= set(times[0].names()):
        stop -= at_entry
    status = _sources(given["event"]) - at_entry if "event" in given else set()
    sources = {"status": status, "time": stop}
    return {name: (role, len(names) == 1) for role, names in sources.items() for name in names}


def _sources(node: Node) -> set[str]:
    """The columns that `node` reads, but for a subtracted origin or the test of an ifelse."""
    parts = node.parts
    if isinstance(node, Chain):
        parts = tuple(
            p for p, sign in zip(parts, ("+", *node.operators), strict=True) if sign != "-"
        )
    elif isinstance(node, Call) and node.function in ("ifelse", "np.where"):
        parts = parts[1:]
    return set[str]().union(*map(_sources, parts)) or set(node.names())
