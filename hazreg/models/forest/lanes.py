"""Sixteen floats that a kernel treats as one number, and the processor holds in registers.

The search for a split scores sixteen candidates in one pass over the rows. numba would keep an
array of sixteen running sums in memory, where each row waits for the last one's store. LLVM's
vector type stays in registers, and compiles to whatever instructions the machine has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_lanes = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _instruction(signature: Callable[..., Any]) -> Callable[..., Any]:
    return intrinsic(signature)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


@_instruction
def load(_: Any, array: Any, start: Any) -> Any:
    """``array[start:start + LANES]`` of a contiguous float array. Bounds are not checked."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _lanes(array, types.intp), emit


@_instruction
def store(_: Any, array: Any, start: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.void(array, types.intp, _lanes), emit


@_instruction
def spread(_: Any, value: Any) -> Any:
    """The same value in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _lanes(types.float64), emit


@_instruction
def at_most(_: Any, left: Any, right: Any) -> Any:
    """1 in the lanes where ``left <= right``, and 0 in the others."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        holds = builder.fcmp_ordered("<=", *arguments)
        return builder.select(holds, _VECTOR([1.0] * LANES), _VECTOR(None))

    return _lanes(_lanes, _lanes), emit


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @_instruction
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=["contract"])

        return _lanes(_lanes, _lanes), emit

    def select(left, right):  # type: ignore[no-untyped-def]  # numba compares the annotations.
        return (lambda left, right: apply(left, right)) if left == right == _lanes else None

    overload(operation)(select)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
