"""Find the models among hazreg's exports, so that no other module needs a list of them.

A model is an exported function of ``formula, data`` that returns results named after it.
"""

import importlib
import inspect
import typing
from collections.abc import Callable
from typing import Any

from .errors import HazregError, suggestion


def result_classes(name: str) -> tuple[type, ...]:
    """The classes that the model `name` returns. There are none if it is not a model."""
    package = importlib.import_module("hazreg")
    function = getattr(package, name) if name in package.__all__ else None
    if not inspect.isfunction(function):
        return ()
    returned = function.__annotations__.get("return")
    classes = typing.get_args(returned) or (returned,)
    named = tuple(each for each in classes if getattr(each, "model_name", None) == name)
    return named if list(inspect.signature(function).parameters)[:2] == ["formula", "data"] else ()


def model_names() -> list[str]:
    """Every model's name. This imports them all."""
    return [name for name in importlib.import_module("hazreg").__all__ if result_classes(name)]


def model_function(name: str) -> Callable[..., Any]:
    """The function that fits the model `name`. This imports no other model."""
    if not result_classes(name):
        raise HazregError(f"There is no model {name!r}. {suggestion(name, model_names())}")
    return getattr(importlib.import_module("hazreg"), name)
