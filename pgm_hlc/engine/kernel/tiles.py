"""SIMD vectors across rows, in single precision, for the tree search.

A *tile* holds one number for each of `TILE` consecutive rows. It fills eight registers, which hides the latency of a
chain of multiply-adds. Matrices are C-contiguous float32, and their indices are not checked.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .vectors import MANY_LANES

_REGISTER = 2 * MANY_LANES
TILE = 8 * _REGISTER

Tile = Any  # a `_Tile`, which exists only in compiled code

_FLOATS = ir.VectorType(ir.FloatType(), TILE)
_INTEGERS = ir.VectorType(ir.IntType(32), TILE)
_FRACTION_BITS = 23
_ROUNDER = 1.5 * 2**_FRACTION_BITS  # adding it rounds to a whole number, and leaves that in the low bits
_ROOT_OF_HALF_BITS = 0x3F3504F3
_LEAST_EXPONENT = -50.0  # which keeps products clear of the slow subnormal numbers


class _Tile(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Tile")


@register_model(_Tile)
class _TileModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, tile: _Tile) -> None:
        super().__init__(manager, tile, _FLOATS)


def _operation(result: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make a compiled operation from a function that emits it. A float argument stands for a tile full of it."""

    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, packed: Sequence[ir.Value]) -> ir.Value:
            values = zip(signature.args[0], cgutils.unpack_tuple(builder, packed[0]), strict=True)
            return emit(builder, *(_unwrap(context, builder, *pair) for pair in values)) or context.get_dummy_value()

        def declare(_: Any, *kinds: Any) -> tuple[Any, Any]:
            return result(types.StarArgTuple.from_types(kinds)), generate

        declare.__name__ = emit.__name__
        declare.__doc__ = emit.__doc__
        return intrinsic(declare)  # type: ignore[no-any-return]

    return define


def _unwrap(context: Any, builder: ir.IRBuilder, kind: Any, value: ir.Value) -> Any:
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value)
    if isinstance(kind, types.Integer):
        return context.cast(builder, value, kind, types.int64)
    if isinstance(kind, types.Float):
        single = context.cast(builder, value, kind, types.float32)
        return _pick(builder, builder.insert_element(_FLOATS(None), single, ir.IntType(32)(0)), [0] * TILE)
    return value


def _pick(builder: ir.IRBuilder, vector: ir.Value, elements: Sequence[int]) -> ir.Value:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(elements))(list(elements)))


def _pointer(builder: ir.IRBuilder, matrix: Any, line: ir.Value, at: ir.Value) -> ir.Value:
    place = builder.add(builder.mul(line, builder.extract_value(matrix.shape, 1)), at)
    return builder.bitcast(builder.gep(matrix.data, [place]), _FLOATS.as_pointer())


def _multiply_add(builder: ir.IRBuilder, *vectors: ir.Value) -> ir.Value:
    kind = vectors[0].type
    signature = ir.FunctionType(kind, [kind] * 3)
    name = f"llvm.fmuladd.v{kind.count}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), vectors)


def _maximum(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _polynomial(builder: ir.IRBuilder, x: ir.Value, coefficients: Sequence[float]) -> ir.Value:
    value = _FLOATS(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        value = _multiply_add(builder, value, x, _FLOATS(coefficient))
    return value


multiply_add = _operation(_Tile())(_multiply_add)
maximum = _operation(_Tile())(_maximum)


@_operation(_Tile())
def full(_: ir.IRBuilder, value: ir.Value) -> ir.Value:
    return value


@_operation(_Tile())
def load(builder: ir.IRBuilder, matrix: Any, line: ir.Value, at: ir.Value) -> ir.Value:
    """`matrix[line, at : at + TILE]`."""
    return builder.load(_pointer(builder, matrix, line, at), align=4)


@_operation(types.void)
def store(builder: ir.IRBuilder, matrix: Any, line: ir.Value, at: ir.Value, tile: ir.Value) -> None:
    builder.store(tile, _pointer(builder, matrix, line, at), align=4)


@_operation(types.float32)
def dot(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    width = 2 * _REGISTER
    total = ir.VectorType(ir.FloatType(), width)(-0.0)
    for start in range(0, TILE, width):
        parts = (_pick(builder, tile, range(start, start + width)) for tile in (left, right))
        total = _multiply_add(builder, *parts, total)
    while width := width // 2:
        total = builder.fadd(_pick(builder, total, range(width)), _pick(builder, total, range(width, 2 * width)))
    return builder.extract_element(total, ir.IntType(32)(0))


@_operation(_Tile())
def exp(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """For x up to 0, as 2**whole × exp(rest). It is never less than exp(-50)."""
    x = _maximum(builder, x, _FLOATS(_LEAST_EXPONENT))
    rounded = _multiply_add(builder, x, _FLOATS(1 / math.log(2)), _FLOATS(_ROUNDER))
    rest = _multiply_add(builder, builder.fsub(rounded, _FLOATS(_ROUNDER)), _FLOATS(-math.log(2)), x)
    series = _polynomial(builder, rest, [1 / math.factorial(power) for power in range(7)])
    exponent = builder.shl(builder.bitcast(rounded, _INTEGERS), _INTEGERS(_FRACTION_BITS))
    return builder.bitcast(builder.add(builder.bitcast(series, _INTEGERS), exponent), _FLOATS)


@_operation(_Tile())
def log(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """For positive x = 2**whole × rest, by the series of artanh((rest - 1) / (rest + 1))."""
    bits = builder.bitcast(x, _INTEGERS)
    whole = builder.ashr(builder.sub(bits, _INTEGERS(_ROOT_OF_HALF_BITS)), _INTEGERS(_FRACTION_BITS))
    rest = builder.bitcast(builder.sub(bits, builder.shl(whole, _INTEGERS(_FRACTION_BITS))), _FLOATS)
    ratio = builder.fdiv(builder.fsub(rest, _FLOATS(1.0)), builder.fadd(rest, _FLOATS(1.0)))
    series = _polynomial(builder, builder.fmul(ratio, ratio), [2 / power for power in (1, 3, 5, 7)])
    return _multiply_add(builder, builder.sitofp(whole, _FLOATS), _FLOATS(math.log(2)), builder.fmul(ratio, series))


def _define_operator(python_operator: Callable[[Any, Any], Any], instruction: str) -> None:
    type_callable(python_operator)(lambda _: lambda left, right: left if left == right == _Tile() else None)
    lower_builtin(python_operator, _Tile, _Tile)(lambda _, builder, __, tiles: getattr(builder, instruction)(*tiles))


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
