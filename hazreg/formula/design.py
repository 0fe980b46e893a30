"""A design: everything needed to turn new rows into the columns that a model was fitted on."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from .rows import Rows


@dataclass(frozen=True)
class Variable:
    """One variable of the model frame, such as ``age``, ``ns(age, 3)`` or ``factor(grade)``."""

    name: str
    inputs: tuple[str, ...]
    """The data columns that it reads."""
    levels: tuple[str, ...] | None
    """The levels of a factor, reference first, or None for numbers."""


@dataclass(frozen=True, eq=False)
class Design:
    formula: str
    """As the user wrote it, with any ``.`` written out."""
    response: str
    columns: tuple[str, ...]
    """The names of the columns of `Rows.x`."""
    terms: dict[str, tuple[int, ...]]
    """The columns of each term of the formula, by the term's label."""
    term_variables: dict[str, tuple[str, ...]]
    variables: dict[str, Variable]
    column_levels: tuple[tuple[str, ...] | None, ...]
    """With ``factors="codes"``, the levels that each factor's column counts from 0."""
    strata_levels: tuple[str, ...]
    inputs: tuple[str, ...]
    """The data columns that the right-hand side reads."""
    argument_columns: dict[str, str]
    """The column of `Rows.source` that holds the weights and each of the labels."""

    def rows(self, data: Any, *, outcome: bool = False) -> Rows:
        """Apply the design to new data. With `outcome`, read and require that too."""
        raise NotImplementedError


def prepare(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    functions: Mapping[str, Callable[..., Any]] | None = None,
    labels: Mapping[str, Any] | None = None,
    specials: Collection[Literal["strata", "offset", "cluster"]] = (),
    factors: Literal["dummies", "codes", "groups"] = "dummies",
    require_events: bool = True,
) -> tuple[Design, Rows]:
    raise NotImplementedError
