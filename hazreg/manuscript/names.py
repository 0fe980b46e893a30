"""The keywords that name a table's variables and levels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..core.errors import HazregError, suggestion
from ..effects.profiles import label


def level_names(levels: Mapping[str, Any], name: str, shown: Sequence[str]) -> list[str]:
    """What the user's `levels` call the `shown` levels of one variable."""
    own = as_mapping(f"levels[{name!r}]", levels.get(name))
    check_names(f"levels[{name!r}]", [_level_text(key) for key in own], shown)
    return [level_name(levels, name, level) for level in shown]


def _level_text(value: Any) -> str:
    return str(value).upper() if isinstance(value, bool | np.bool_) else label(value)


def level_name(levels: Mapping[str, Any], name: str, level: Any) -> str:
    own = {_level_text(key): str(text) for key, text in (levels.get(name) or {}).items()}
    return own.get(_level_text(level), _level_text(level))


def as_mapping(keyword: str, given: Any) -> Mapping[Any, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise HazregError(f"{keyword} must be a dict, not {type(given).__name__}.")
    return given or {}


def check_names(keyword: str, given: Any, known: Any) -> None:
    for name in given:
        if name not in known:
            raise HazregError(
                f"{keyword} names {name!r}, which the table does not list. "
                + suggestion(name, known)
            )
