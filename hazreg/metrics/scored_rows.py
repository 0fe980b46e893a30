"""TRANSITION."""

from typing import Any


def scored_rows(fit: Any, rows: Any, newdata: Any, weights: Any, cluster: Any) -> Any:
    kind = None if weights is None else "sampling"
    return fit.observed(newdata, weights=weights, weight_type=kind)
