"""Sixteen floats that a Numba kernel treats as one, with +, −, × and ÷.

Left to itself, LLVM takes four at a time through a long formula, and the processor waits on each
step. Sixteen keep it busy. LLVM splits them into whatever registers the machine has.

Numba's cache does not notice edits here: touch the files that use this one.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 16

Lanes = Any  # it exists only in compiled code

_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(64), WIDTH)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _widened(builder: Any, value: Any) -> Any:
    if value.type == _FLOATS:
        return value
    first = builder.insert_element(_FLOATS(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _define(operation: Callable[..., Any], instruction: str) -> None:
    """Either side may be a single float."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        both = (_widened(builder, each) for each in arguments)
        return getattr(builder, instruction)(*both, flags=["contract"])

    type_callable(operation)(lambda _: lambda a, b: _LANES if _LANES in (a, b) else None)
    for sides in ((_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES)):
        lower_builtin(operation, *sides)(lower)


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, _FLOATS.as_pointer()), [arguments[1]])


@intrinsic
def load(_: Any, array: Any, block: Any) -> Any:
    """A contiguous array of floats is seen as a list of blocks, whatever its shape."""
    return _LANES(array, types.intp), lambda context, builder, *rest: builder.load(
        _address(context, builder, *rest), align=8
    )


@intrinsic
def store(_: Any, array: Any, block: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.void(array, types.intp, _LANES), lower


@intrinsic
def filled(_: Any, value: Any) -> Any:
    return _LANES(types.float64), lambda _, builder, __, arguments: _widened(builder, *arguments)


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    return _LANES(_LANES, _LANES), lambda _, builder, __, both: builder.select(
        builder.fcmp_ordered(">", *both), *both
    )


@intrinsic
def summed(_: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (total,), half = arguments, WIDTH
        while half := half // 2:
            places = ir.VectorType(ir.IntType(32), half)
            halves = (places(list(range(start, start + half))) for start in (0, half))
            total = builder.fadd(*(builder.shuffle_vector(total, total, x) for x in halves))
        return builder.extract_element(total, ir.IntType(32)(0))

    return types.float64(_LANES), lower


@intrinsic
def as_exponent(_: Any, value: Any) -> Any:
    """The float whose sign and exponent are the lowest twelve bits of `value`."""
    return _LANES(_LANES), lambda _, builder, __, arguments: builder.bitcast(
        builder.shl(builder.bitcast(*arguments, _BITS), _BITS([52] * WIDTH)), _FLOATS
    )
