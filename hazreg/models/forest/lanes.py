"""Twelve floats that a kernel treats as one number, and the processor holds in registers.

The search for a split scores twelve candidates in one pass over the rows. numba would keep an
array of twelve running sums in memory, where each row waits for the last one's store. LLVM's
vector type stays in registers, and compiles to whatever instructions the machine has.
Twelve lanes hold the default ten cuts, and with more the sums would not fit in AVX2's registers.
They are kept as three vectors of four, since LLVM makes slow code for one vector of twelve.
"""

import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

LANES, _WIDTH = 12, 4
_VECTOR = ir.VectorType(ir.DoubleType(), _WIDTH)
_PARTS = ir.ArrayType(_VECTOR, LANES // _WIDTH)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_lanes = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _PARTS))


def _instruction(signature: Callable[..., Any]) -> Callable[..., Any]:
    return intrinsic(signature)


def _parts(builder: Any, lanes: Any) -> list[Any]:
    return [builder.extract_value(lanes, k) for k in range(_PARTS.count)]


def _joined(builder: Any, parts: Iterable[Any]) -> Any:
    lanes = _PARTS(None)
    for k, part in enumerate(parts):
        lanes = builder.insert_value(lanes, part, k)
    return lanes


def _by_part(builder: Any, operation: Callable[..., Any], arguments: Any) -> Any:
    return _joined(builder, map(operation, *(_parts(builder, each) for each in arguments)))


def _addresses(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    first = builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())
    return [builder.gep(first, [ir.IntType(32)(k)]) for k in range(_PARTS.count)]


@_instruction
def load(_: Any, array: Any, start: Any) -> Any:
    """``array[start:start + LANES]`` of a contiguous float array. Bounds are not checked."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = _addresses(context, builder, signature, arguments)
        return _joined(builder, (builder.load(address, align=8) for address in addresses))

    return _lanes(array, types.intp), emit


@_instruction
def store(_: Any, array: Any, start: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = _addresses(context, builder, signature, arguments)
        for part, address in zip(_parts(builder, arguments[2]), addresses, strict=True):
            builder.store(part, address, align=8)

    return types.void(array, types.intp, _lanes), emit


@_instruction
def spread(_: Any, value: Any) -> Any:
    """The same value in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], ir.IntType(32)(0))
        part = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), _WIDTH)(None))
        return _joined(builder, [part] * _PARTS.count)

    return _lanes(types.float64), emit


@_instruction
def at_most(_: Any, left: Any, right: Any) -> Any:
    """1 in the lanes where ``left <= right``, and 0 in the others."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def compare(*pair: Any) -> Any:
            holds = builder.fcmp_ordered("<=", *pair)
            return builder.select(holds, _VECTOR([1.0] * _WIDTH), _VECTOR(None))

        return _by_part(builder, compare, arguments)

    return _lanes(_lanes, _lanes), emit


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @_instruction
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            on_vectors = partial(getattr(builder, instruction), flags=["contract"])
            return _by_part(builder, on_vectors, arguments)

        return _lanes(_lanes, _lanes), emit

    def select(left, right):  # type: ignore[no-untyped-def]  # numba compares the annotations.
        return (lambda left, right: apply(left, right)) if left == right == _lanes else None

    overload(operation)(select)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
