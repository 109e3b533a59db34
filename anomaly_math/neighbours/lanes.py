"""64 float32 values as one Numba value, which LLVM keeps in the processor's vector registers.

A loop that Numba vectorises by itself adds up through memory, which costs several times as much.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 64

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(ir.IntType(32), LANES)
_ZEROS = ir.Constant(_FLOATS, [0.0] * LANES)


class Lanes(types.Type):  # type: ignore[misc]
    pass


_lanes = Lanes("lanes")
register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))

_flat = types.float32[::1]


def _instruction(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(builder, *values)` into a function that kernels can call. Arrays arrive as pointers."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            values = [
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(signature.args, arguments, strict=True)
            ]
            return emit(builder, *values)

        typers = [
            lambda _, a: (signature, generate),
            lambda _, a, b: (signature, generate),
            lambda _, a, b, c: (signature, generate),
            lambda _, a, b, c, d: (signature, generate),
        ]
        return intrinsic(typers[len(signature.args) - 1])

    return define


def _call(builder: Any, name: str, result: Any, *values: Any, **options: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values, **options)


def _address(builder: Any, data: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(data, [offset]), _FLOATS.as_pointer())


@_instruction(_lanes(_flat, types.int64))
def load(builder: Any, data: Any, offset: Any) -> Any:
    return builder.load(_address(builder, data, offset), align=4)


@_instruction(_lanes(types.float32))
def splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_ZEROS, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, _ZEROS, ir.Constant(_INTS, [0] * LANES))


@_instruction(types.int64(_flat, _lanes))
def store(builder: Any, data: Any, values: Any) -> Any:
    builder.store(values, _address(builder, data, ir.IntType(64)(0)), align=4)
    return ir.IntType(64)(LANES)


@_instruction(_lanes(_lanes, _lanes))
def plus(builder: Any, left: Any, right: Any) -> Any:
    return builder.fadd(left, right)


@_instruction(_lanes(_lanes, _lanes))
def minus(builder: Any, left: Any, right: Any) -> Any:
    return builder.fsub(left, right)


@_instruction(_lanes(_lanes, _lanes))
def add_square(builder: Any, total: Any, values: Any) -> Any:
    return _call(builder, "llvm.fmuladd.v64f32", _FLOATS, values, values, total)


@_instruction(_lanes(_lanes, _lanes, _lanes))
def add_product(builder: Any, total: Any, left: Any, right: Any) -> Any:
    return _call(builder, "llvm.fmuladd.v64f32", _FLOATS, left, right, total)


@_instruction(_lanes(_lanes))
def root(builder: Any, values: Any) -> Any:
    return _call(builder, "llvm.sqrt.v64f32", _FLOATS, values)


@_instruction(_lanes(_lanes, _lanes, _lanes))
def clamp(builder: Any, values: Any, low: Any, high: Any) -> Any:
    raised = builder.select(builder.fcmp_ordered(">", values, low), values, low)
    return builder.select(builder.fcmp_ordered("<", raised, high), raised, high)


@_instruction(_lanes(_lanes, _lanes, _lanes, _lanes))
def if_over(builder: Any, values: Any, limit: Any, then: Any, otherwise: Any) -> Any:
    """NaN is over no limit."""
    return builder.select(builder.fcmp_ordered(">", values, limit), then, otherwise)


@_instruction(types.int64(_lanes, _lanes))
def mask_at_most(builder: Any, values: Any, limit: Any) -> Any:
    """Bit i is set where lane i is at most the limit. NaN never is."""
    return builder.bitcast(builder.fcmp_ordered("<=", values, limit), ir.IntType(LANES))


@_instruction(types.float32(_lanes, _lanes))
def sum_at_most(builder: Any, values: Any, limit: Any) -> Any:
    kept = builder.select(builder.fcmp_ordered("<=", values, limit), values, _ZEROS)
    zero = ir.FloatType()(-0.0)
    return _call(builder, "llvm.vector.reduce.fadd.v64f32", zero.type, zero, kept, fastmath=("reassoc",))


@_instruction(types.int64(_lanes))
def nearly_least(builder: Any, values: Any) -> Any:
    """The lane of the least non-negative value, judged without its last six bits."""
    upper_bits = builder.and_(builder.bitcast(values, _INTS), ir.Constant(_INTS, [-LANES] * LANES))
    tagged = builder.or_(upper_bits, ir.Constant(_INTS, list(range(LANES))))
    least = _call(builder, "llvm.vector.reduce.umin.v64i32", ir.IntType(32), tagged)
    return builder.zext(builder.and_(least, least.type(LANES - 1)), ir.IntType(64))


@_instruction(types.int64(types.int64))
def count_bits(builder: Any, mask: Any) -> Any:
    return builder.ctpop(mask)


@_instruction(types.int64(types.int64))
def first_bit(builder: Any, mask: Any) -> Any:
    return builder.cttz(mask, ir.IntType(1)(1))


@_instruction(types.int64(types.int64))
def leading_zeros(builder: Any, value: Any) -> Any:
    return builder.ctlz(value, ir.IntType(1)(0))


@_instruction(types.int64(types.float64[::1]))
def prefetch(builder: Any, data: Any) -> Any:
    """Start loading the first ten values into the cache."""
    for offset in (0, 9):
        address = builder.bitcast(builder.gep(data, [ir.IntType(64)(offset)]), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *map(ir.IntType(32), (0, 3, 1)))
    return ir.IntType(64)(0)
