"""What a model's file may hold, read off the annotations of its result class."""

import dataclasses
import types
import typing
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from ..catalogue import result_classes


@cache
def saved_fields(owner: type) -> dict[str, Any]:
    """The annotation of each field of the dataclass `owner`, but for those about patients."""
    hints = typing.get_type_hints(owner)
    fields = dataclasses.fields(owner)
    return {f.name: hints[f.name] for f in fields if f.init and not f.metadata.get("patient_rows")}


@cache
def classes_of(model: str) -> dict[str, type]:
    """The dataclasses that the results of `model` are made of, by name. Modules play no part."""
    found: dict[str, type] = {}
    pending: list[Any] = list(result_classes(model))
    while pending:
        hint = pending.pop()
        pending += typing.get_args(hint)
        if isinstance(hint, type) and dataclasses.is_dataclass(hint):
            if hint.__name__ not in found:
                pending += saved_fields(hint).values()
            if found.setdefault(hint.__name__, hint) is not hint:
                raise TypeError(f"The results of {model} hold two classes named {hint.__name__}.")
    return found


def conforms(value: object, hint: Any) -> bool:
    """Whether `value` is what the annotation `hint` describes. Dataclasses are not entered."""
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint is Any:
        return True
    if hasattr(origin, "__value__"):  # NumPy's NDArray is a type alias in its later releases.
        return conforms(value, origin.__value__[arguments] if arguments else origin.__value__)
    if origin in (typing.Union, types.UnionType):
        return any(conforms(value, each) for each in arguments)
    if origin is typing.Literal:
        return isinstance(value, str | int) and value in arguments
    if origin is Callable:
        return callable(value)
    if origin is float:
        return isinstance(value, float | int) and not isinstance(value, bool)
    if origin is int:
        return isinstance(value, int) and not isinstance(value, bool)
    if not isinstance(value, origin):
        return False
    if not arguments:
        return True
    if isinstance(value, np.ndarray):
        (scalar,) = typing.get_args(arguments[1])
        return value.ndim > 0 and (scalar is Any or np.issubdtype(value.dtype, scalar))
    if isinstance(value, Mapping):
        return all(conforms(item, arguments[1]) for item in value.values())
    if origin is tuple and arguments[-1] is not Ellipsis:
        return len(value) == len(arguments) and all(map(conforms, value, arguments))
    return all(conforms(item, arguments[0]) for item in value)
