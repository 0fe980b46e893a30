"""What a pooled fit takes from its fits: a design, rows, counts and degrees of freedom."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...core.errors import HazregError
from ...formula import Rows
from ...inference import CoefficientResults
from ...results import Results


def shared_fields(fits: Sequence[Results]) -> dict[str, Any]:
    """The fields of `Results`. The design is that of the widest fit, with the others' inputs."""
    widest = max(fits, key=lambda fit: len(fit.design.inputs))
    design, training, ranges = widest.design, widest.training, dict(widest.ranges)
    for fit in fits:
        for name, (low, high) in fit.ranges.items():
            ranges[name] = (
                min(low, ranges.get(name, (low,))[0]),
                max(high, ranges.get(name, (high,))[-1]),
            )
        if further := [name for name in fit.design.inputs if name not in design.inputs]:
            kinds = fit.design.input_kinds | design.input_kinds
            design = replace(design, inputs=(*design.inputs, *further), input_kinds=kinds)
            if training is not None and fit.training is not None:
                training = _with_columns(training, fit.model_frame().table[further])
    counts = {
        n: round(np.mean([getattr(fit, n) for fit in fits]))
        for n in ("nobs", "n_events", "n_dropped")
    }
    names = {
        n: tuple(dict.fromkeys(v for fit in fits for v in getattr(fit, n)))
        for n in ("changing", "time_periods")
    }
    return (
        counts
        | names
        | {
            "design": design,
            "options": widest.options,
            "max_time": min(fit.max_time for fit in fits),
            "first_entry": widest.first_entry,
            "ranges": ranges,
            "unit_counts": widest.unit_counts,
            "training": training if all(fit.training is not None for fit in fits) else None,
        }
    )


def _with_columns(rows: Rows, further: pd.DataFrame) -> Rows:
    assert rows.origin is not None
    table = rows.origin.table
    if not further.index.equals(table.index):
        raise HazregError(
            "Fits with different covariates can be pooled only if they have the same rows."
        )
    together = pd.concat([table, further.drop(columns=table.columns, errors="ignore")], axis=1)
    return replace(rows, origin=replace(rows.origin, columns={}, together=together, kept=None))


def residual_df(fit: Results, counts_events: bool) -> float:
    """As in mice: events less coefficients for a partial likelihood, and otherwise subjects.

    A fit has a partial likelihood if it `has_step_curves`.
    """
    counts = fit.unit_counts
    size: float = counts.n_subjects or fit.nobs
    if isinstance(fit, CoefficientResults):
        size = (fit.n_events if counts_events else size) - fit.df_model
    return max(min(size, (counts.n_clusters or np.inf) - 1), 1.0)
