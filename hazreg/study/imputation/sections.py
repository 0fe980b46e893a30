"""A function of two columns, such as ``I(weight / height^2)``, as a function of each alone.

A product or a ratio f(a, b) is proportional to f(a, b0) f(a0, b), and a sum of two functions is
f(a, b0) + f(a0, b) less a constant. So these two sections and their interaction reproduce it.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from ...formula.evaluate import Scope
from ...formula.syntax import Node
from ...formula.table import Table
from ...formula.values import Value


def section(node: Node, name: str, other: str, scope: Scope, known: list[Value]) -> list[Value]:
    """The `node` with the `other` column held, if that adds to the `known` forms.

    It is held at its median, or at an extreme if the section there is flat, as for a dose of 0.
    """
    table, held = scope.table, scope.table.value(other)
    seen, rows = ~table.value(name).missing(), np.flatnonzero(~held.missing())
    if not len(rows) or not seen.any():
        return []
    for row in rows[np.argsort(held.data[rows], kind="stable")[[len(rows) // 2, -1, 0]]]:
        columns = {
            name: table.column(name).array,
            other: table.column(other).array.take(np.full(len(table), row)),
        }
        value = replace(scope, table=Table(pd.DataFrame(columns)), training=False).column(node)
        own = value.data[seen]
        if value.kind == "number" and np.isfinite(own).all() and np.ptp(own) > 0:
            break
    else:
        return []
    numbers = (form.data[seen] for form in known if form.kind == "number")
    with np.errstate(all="ignore"):
        repeated = any(abs(np.corrcoef(own, each)[0, 1]) > 1 - 1e-9 for each in numbers)
    return [] if repeated else [value]
