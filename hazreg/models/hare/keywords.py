"""The keywords that both of HARE's methods take, checked and turned into plain data."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ...core import options
from ...core.errors import HazregError


def read_restrictions(given: dict[str, Any]) -> dict[str, Any]:
    """The keywords that say which effects a model may have, and which it must."""
    plain = {
        "prophaz": options.flag("prophaz", given["prophaz"]),
        "additive": options.flag("additive", given["additive"]),
        "linear": _names_or_all(given["linear"]),
        "include": optional(_read_pairs, "include", given["include"]),
        "exclude": optional(_read_pairs, "exclude", given["exclude"]),
        "keep": None if given["keep"] is None else as_list(given["keep"], "keep"),
    }
    if plain["include"] is not None and plain["exclude"]:
        raise HazregError("Give include (the only products allowed) or exclude, not both.")
    return plain


def as_list(value: Any, option: str) -> list[Any]:
    """One name or several, as a list."""
    if isinstance(value, str):
        return [value]
    if not isinstance(value, Iterable):
        raise HazregError(f"{option} takes a name or a list of names, not {value!r}.")
    return list(value)


def optional(check: Any, name: str, value: Any, *bounds: Any) -> Any:
    return None if value is None else check(name, value, *bounds)


def _names_or_all(value: Any) -> list[str] | bool | None:
    if value is None or isinstance(value, bool | np.bool_):
        return bool(value) or None
    return as_list(value, "linear")


def _read_pairs(option: str, value: Any) -> list[list[str]]:
    """Pairs written as "a:b" or ("a", "b"), alone or in a list."""
    items = as_list(value, option)
    if len(items) == 2 and all(isinstance(item, str) and ":" not in item for item in items):
        items = [items]
    pairs = [item.split(":") if isinstance(item, str) else as_list(item, option) for item in items]
    for item, pair in zip(items, pairs, strict=True):
        if len(pair) != 2 or not all(isinstance(name, str) for name in pair):
            raise HazregError(
                f"{option} takes pairs of names, such as ('er', 'time') or 'er:size', not {item!r}."
            )
    return [[name.strip() for name in pair] for pair in pairs]
