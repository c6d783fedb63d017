"""Sixteen floats as one value in a Numba kernel, which the processor adds or multiplies at once.

Numba vectorises only plain inner loops, and would keep each running sum in memory.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
_VECTOR, _INTEGER = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)
_FLAGS = "contract", "nsz"


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_TYPE = _Lanes()
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, kind: Any, array: Any, row: Any) -> Any:
    start = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(start, _VECTOR.as_pointer()), [row])


@intrinsic
def load(_typing: Any, array: Any, _row: Any) -> Any:
    """Read a row of a contiguous float32 array, (rows, LANES). No bound is checked."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=4)

    return _TYPE(array, types.intp), generate


@intrinsic
def store(_typing: Any, array: Any, _row: Any, _value: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=4)

    return types.void(array, types.intp, _TYPE), generate


@intrinsic
def splat(_typing: Any, _number: Any) -> Any:
    """Put one number in every lane."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), values[0], _INTEGER(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INTEGER, LANES)(None))

    return _TYPE(types.float32), generate


def _lane_by_lane(function: Any, instruction: Callable[..., Any]) -> None:
    @intrinsic
    def apply(_typing: Any, _first: Any, _second: Any) -> Any:
        return _TYPE(_TYPE, _TYPE), lambda _context, builder, _, pair: instruction(builder, *pair)

    @overload(function, strict=False)
    def _for_lanes(first: Any, second: Any) -> Any:
        return (lambda first, second: apply(first, second)) if first == _TYPE else None


def larger(first: Any, second: Any) -> Any:
    raise NotImplementedError("it exists only within a kernel")


_lane_by_lane(operator.add, lambda builder, *pair: builder.fadd(*pair, flags=_FLAGS))
_lane_by_lane(operator.sub, lambda builder, *pair: builder.fsub(*pair, flags=_FLAGS))
_lane_by_lane(operator.mul, lambda builder, *pair: builder.fmul(*pair, flags=_FLAGS))
_lane_by_lane(larger, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
