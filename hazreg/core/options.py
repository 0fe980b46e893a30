"""Checks of keyword arguments. Each returns the value as a plain Python type."""

import math
import numbers
from collections.abc import Collection

import numpy as np

from .errors import HazregError, listing


def choice(name: str, value: object, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise HazregError(f"{name} must be one of {listing(allowed, 20)}, not {value!r}.")
    return value


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise HazregError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """A finite number from `low` to `high`, both included."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        result = float(value)
        if math.isfinite(result) and low <= result <= high:
            return result
    raise HazregError(f"{name} must be a finite number{_bounds(low, high)}, not {value!r}.")


def whole_number(name: str, value: object, low: float = 0, high: float = math.inf) -> int:
    """A whole number from `low` to `high`. A float such as 5.0 counts, since R sends those."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        real = float(value)
        if real.is_integer() and low <= real <= high:
            return int(value) if isinstance(value, numbers.Integral) else int(real)
    raise HazregError(f"{name} must be a whole number{_bounds(low, high)}, not {value!r}.")


def fraction(name: str, value: object) -> float:
    """A number strictly between 0 and 1."""
    if isinstance(value, numbers.Real) and 0 < float(value) < 1:
        return float(value)
    raise HazregError(f"{name} must be a number between 0 and 1, not {value!r}.")


def alpha(value: object) -> float:
    """A significance level. A confidence level in its place would give far too narrow intervals."""
    if isinstance(value, numbers.Real) and 0 < float(value) <= 0.5:
        return float(value)
    raise HazregError(
        f"alpha must be a number above 0 and at most 0.5, not {value!r}. It is 1 minus the "
        "confidence level, so alpha=0.05 gives 95% intervals."
    )


def seed(value: object) -> int:
    """The seed given, or a fresh one for None, so that a result can always record its seed."""
    if value is None:
        return int(np.random.default_rng().integers(2**31 - 1))
    return whole_number("seed", value, 0, 2**63 - 1)


def _bounds(low: float, high: float) -> str:
    if math.isfinite(high):
        return f" from {low:g} to {high:g}"
    return f" of at least {low:g}" if math.isfinite(low) else ""
