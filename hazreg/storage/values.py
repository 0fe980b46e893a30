"""Results to JSON and arrays, and back. A JSON object always has one key, which says its kind."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.errors import HazregError
from .archive import ARRAY_KINDS
from .schema import field_tests, saved_fields

VERSION = 3
"""Any change to the saved fields of any model needs a new version.

A class whose fields changed has a static method ``upgrade(fields, version)``, which brings the
fields that were saved in that older version up to date. Those of its base classes run first.
"""
MAX_NESTING = 50
_NESTED = (list, dict)


class Encoder:
    """Turns values into JSON, and collects their `arrays`."""

    def __init__(self, classes: Mapping[str, type]) -> None:
        self.classes = classes
        self.arrays: list[NDArray[Any]] = []

    def encode(self, value: Any, name: str = "") -> Any:
        """`name` is the key under which `value` stands in a dict, if it does."""
        if value is None or type(value) in (str, int):
            return value
        if isinstance(value, np.bool_ | np.integer | np.floating):
            value = value.item()
        if isinstance(value, float):
            return value if math.isfinite(value) else {"float": str(value)}
        if isinstance(value, int | str):
            return value
        if isinstance(value, tuple):
            return [self.encode(item) for item in value]
        if isinstance(value, list):
            return {"list": [self.encode(item) for item in value]}
        if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
            return {"dict": {key: self.encode(item, key) for key, item in value.items()}}
        if isinstance(value, np.ndarray) and value.dtype.kind in ARRAY_KINDS:
            self.arrays.append(value)
            return {"array": len(self.arrays) - 1}
        kind: Any = type(value)
        if self.classes.get(kind.__name__) is kind:
            fields = {field: self.encode(getattr(value, field)) for field in saved_fields(kind)}
            return {type(value).__name__: fields}
        if callable(value) and (name := name or getattr(value, "__name__", "")):
            return {"function": name}
        raise HazregError(f"This model holds a {kind.__name__}, which cannot be saved.")


class AbsentFunction:
    """Stands in for a user's function, so that all that does not need it still works."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, *_: object, **__: object) -> None:
        raise HazregError(
            f"A saved model holds no code, and this one needs your {self.__name__!r}. "
            f"Load it with hazreg.load(path, functions={{{self.__name__!r}: ...}})."
        )


class Decoder:
    """Builds only `classes`, and takes code only from `functions`. Bad input is a ValueError."""

    def __init__(
        self,
        classes: Mapping[str, type],
        array: Callable[[int], NDArray[Any]],
        functions: Mapping[str, Callable[..., Any]],
        version: int = VERSION,
    ) -> None:
        self.classes, self.array, self.functions, self.version = classes, array, functions, version

    def decode(self, node: Any, depth: int = 0) -> Any:
        if depth > MAX_NESTING:
            raise ValueError(f"its values are nested more than {MAX_NESTING} deep")
        if type(node) is list:
            return tuple(
                [self.decode(item, depth + 1) if type(item) in _NESTED else item for item in node]
            )
        if type(node) is not dict:
            return node
        match list(node.items()):
            case [("float", "nan" | "inf" | "-inf" as text)]:
                return float(text)
            case [("list", list() as items)]:
                return list(self.decode(items, depth))
            case [("array", int() as number)]:
                return self.array(number)
            case [("function", str() as name)]:
                return self.functions.get(name, AbsentFunction(name))
            case [(kind, dict() as parts)] if (
                kind == "dict" or kind in self.classes or self.version < VERSION
            ):
                values = {key: self.decode(part, depth + 1) for key, part in parts.items()}
                # A class that is gone arrives as a dict, for the upgrade of its owner to convert.
                return (
                    _build(self.classes[kind], values, self.version)
                    if kind in self.classes
                    else values
                )
        raise ValueError(f"it holds a value of the unknown kind {list(node)!r:.80}")


def _build(kind: type, values: dict[str, Any], version: int) -> Any:
    if version < VERSION:
        for owner in reversed(kind.__mro__):
            if "upgrade" in vars(owner):
                vars(owner)["upgrade"](values, version)
    tests = field_tests(kind)
    for name in sorted(tests.keys() ^ values.keys()):
        raise ValueError(f"{kind.__name__} {'lacks' if name in tests else 'has no'} {name!r:.80}")
    for name, conforms in tests.items():
        if not conforms(values[name]):
            raise ValueError(f"{kind.__name__}.{name} is of the wrong type")
    return kind(**values)
