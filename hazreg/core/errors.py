"""The errors and warnings that users see."""

import importlib
import inspect
import warnings
from collections.abc import Iterable
from types import ModuleType


class HazregError(ValueError):
    """Base of every error that bad input causes."""


class MissingDependencyError(HazregError, ImportError):
    """An optional part, such as R or TensorFlow, is not installed."""


class NotApplicableError(HazregError):
    """What was asked for means nothing for this fit, so a report leaves it out."""


class HazregWarning(UserWarning):
    """A result was returned, but needs the user's attention."""


def warn(message: str) -> None:
    """Give a `HazregWarning` that points at the user's own line, however deep this call is."""
    level, frame = 1, inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith("hazreg."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, HazregWarning, stacklevel=level)


def listing(items: Iterable[object], most: int = 8) -> str:
    """The first few items, for a message: ``'a', 'b' and 3 more``."""
    everything = list(items)
    shown = ", ".join(repr(i) if isinstance(i, str) else str(i) for i in everything[:most])
    return shown if len(everything) <= most else f"{shown} and {len(everything) - most} more"


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name, or failing that lists the known ones."""
    import difflib

    names = {str(candidate).lower(): str(candidate) for candidate in known}
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1)
    if nearest:
        return f"Did you mean {names[nearest[0]]!r}?"
    return f"Choose from {listing(names.values(), 20)}." if names else "There is none to choose."


def import_extra(module: str, extra: str, needed_for: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingDependencyError(
            f"{needed_for} needs {error.name}, which is not installed. It comes with the extra "
            f'{extra!r}: in hazreg\'s source folder, run  pip install ".[{extra}]"'
        ) from error
