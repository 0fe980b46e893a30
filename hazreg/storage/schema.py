"""What a model's file may hold, read off the annotations of its result class."""

import dataclasses
import types
import typing
from collections.abc import Callable, Mapping
from functools import cache
from operator import call
from typing import Any

import numpy as np

from ..core.catalogue import result_classes

Test = Callable[[Any], bool]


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


@cache
def field_tests(owner: type) -> dict[str, Test]:
    """For each saved field, whether a value is what its annotation describes."""
    return {name: _test_of(hint) for name, hint in saved_fields(owner).items()}


def _test_of(hint: Any) -> Test:
    """Dataclasses are not entered."""
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint is Any:
        return lambda value: True
    if hasattr(origin, "__value__"):  # NumPy's NDArray is a type alias in its later releases.
        return _test_of(origin.__value__[arguments] if arguments else origin.__value__)
    if origin is typing.Literal:
        return lambda value: isinstance(value, str | int) and value in arguments
    if origin is Callable:
        return callable
    if origin in (float, int):
        return lambda value: isinstance(value, (origin, int)) and not isinstance(value, bool)
    if not arguments:
        return lambda value: isinstance(value, origin)
    if origin is np.ndarray:
        (scalar,) = typing.get_args(arguments[1])
        kind = object if scalar is Any else scalar
        return lambda v: isinstance(v, origin) and v.ndim > 0 and issubclass(v.dtype.type, kind)
    parts = [_test_of(each) for each in arguments if each is not Ellipsis]
    if origin in (typing.Union, types.UnionType):
        return lambda value: any(test(value) for test in parts)
    if issubclass(origin, Mapping):
        return lambda value: isinstance(value, origin) and all(map(parts[1], value.values()))
    if origin is tuple and arguments[-1] is not Ellipsis:
        return lambda v: isinstance(v, tuple) and len(v) == len(parts) and all(map(call, parts, v))
    return lambda value: isinstance(value, origin) and all(map(parts[0], value))
