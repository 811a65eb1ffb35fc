"""SIMD vectors for numba, in the shapes that the E-step needs.

A *vector* fills one register. It holds one state of `n_lanes` models, each in its own *lane*, or `WIDTH` states of a
single model. A *pack* is one vector for each of `PACK` patterns, so that the processor can work on one while it waits
for the other. A *narrow* pack has one number per pattern and model, such as a likelihood.

The number of lanes travels in the type of a token, `lanes = (0,) * n_lanes`, so one kernel source compiles for any
number and still caches. Indices are checked only under NUMBA_BOUNDSCHECK=1.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

PACK = 2
WIDTH = 4
_STACK_PACKS = 4  # enough for the beliefs of four states
MANY_LANES = 8 if binding.get_host_cpu_features().get("avx512f") else 4

Lanes = tuple[int, ...]
Pack = Any  # a `_Vector`, which exists only in compiled code


def vector_width(n_lanes: int) -> int:
    return max(n_lanes, WIDTH)


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, size: int) -> None:
        self.size = size
        super().__init__(name=f"Vector{size}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.DoubleType(), vector.size))


class _Emitter:
    """Writes the LLVM instructions of one operation."""

    def __init__(self, context: Any, builder: ir.IRBuilder) -> None:
        self.context = context
        self.ir = builder

    def pointer(self, array: Any, at: ir.Value, skip: int, kind: ir.Type) -> ir.Value:
        at = self.ir.add(at, at.type(skip))
        if config.BOUNDSCHECK:
            for index in (at, self.ir.add(at, at.type(getattr(kind, "count", 1) - 1))):
                cgutils.do_boundscheck(self.context, self.ir, index, array.nitems)
        return self.ir.bitcast(self.ir.gep(array.data, [at]), kind.as_pointer())

    def view(self, array: Any, data: ir.Value, size: ir.Value) -> ir.Value:
        """A flat array of the same type over other memory, which it borrows and holds no reference to."""
        array.data = data
        array.nitems = size
        array.shape = cgutils.pack_array(self.ir, [size])
        array.meminfo = array.meminfo.type(None)
        return array._getvalue()

    def load(self, array: Any, at: ir.Value, size: int, skip: int = 0) -> ir.Value:
        return self.ir.load(self.pointer(array, at, skip, ir.VectorType(ir.DoubleType(), size)), align=8)

    def store(self, array: Any, at: ir.Value, vector: ir.Value) -> None:
        self.ir.store(vector, self.pointer(array, at, 0, vector.type), align=8)

    def places(self, index: Any, at: ir.Value, offset: ir.Value) -> list[ir.Value]:
        """`offset` plus each of the `PACK` numbers from `index[at]` on."""
        numbers = [self.ir.load(self.pointer(index, at, skip, ir.IntType(32))) for skip in range(PACK)]
        return [self.ir.add(self.ir.sext(number, offset.type), offset) for number in numbers]

    def pick(self, vector: ir.Value, elements: Sequence[int], other: ir.Value | None = None) -> ir.Value:
        mask = ir.VectorType(ir.IntType(32), len(elements))(list(elements))
        return self.ir.shuffle_vector(vector, other or vector, mask)

    def join(self, vectors: list[ir.Value]) -> ir.Value:
        while len(vectors) > 1:
            both = range(2 * vectors[0].type.count)
            vectors = [self.pick(left, both, right) for left, right in zip(vectors[::2], vectors[1::2], strict=True)]
        return vectors[0]

    def parts(self, pack: ir.Value) -> list[ir.Value]:
        width = pack.type.count // PACK
        return [self.pick(pack, range(start, start + width)) for start in range(0, pack.type.count, width)]

    def like(self, vector: ir.Value, value: ir.Value) -> ir.Value:
        """`value` as a vector of the same size, if it is a scalar."""
        if value.type == vector.type:
            return value
        return self.pick(self.ir.insert_element(vector.type(None), value, ir.IntType(32)(0)), [0] * vector.type.count)

    def call(self, name: str, *vectors: ir.Value) -> ir.Value:
        kind = vectors[0].type
        signature = ir.FunctionType(kind, [kind] * len(vectors))
        function = cgutils.get_or_insert_function(self.ir.module, signature, f"llvm.{name}.v{kind.count}f64")
        return self.ir.call(function, vectors)

    def where_less(self, left: ir.Value, right: ir.Value, then: ir.Value, otherwise: ir.Value) -> ir.Value:
        less = self.ir.fcmp_ordered("<", left, self.like(left, right))
        return self.ir.select(less, self.like(left, then), self.like(left, otherwise))


def _operation(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make a compiled operation from a function that emits it. `result` maps argument types to the result's."""

    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, packed: Sequence[ir.Value]) -> ir.Value:
            values = cgutils.unpack_tuple(builder, packed[0])
            arguments = [_unwrap(context, builder, *pair) for pair in zip(signature.args[0], values, strict=True)]
            return emit(_Emitter(context, builder), *arguments) or context.get_dummy_value()

        def declare(_: Any, *kinds: Any) -> tuple[Any, Any]:
            return result(*kinds)(types.StarArgTuple.from_types(kinds)), generate

        declare.__name__ = emit.__name__
        declare.__doc__ = emit.__doc__
        return intrinsic(declare)  # type: ignore[no-any-return]

    return define


def _unwrap(context: Any, builder: ir.IRBuilder, kind: Any, value: ir.Value) -> Any:
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value)
    if isinstance(kind, types.Integer):
        return context.cast(builder, value, kind, types.int64)
    return len(kind) if isinstance(kind, types.BaseTuple) else value


_returns_pack = _operation(lambda *kinds: _Vector(PACK * vector_width(len(kinds[-1]))))
_returns_narrow = _operation(lambda *kinds: _Vector(PACK * len(kinds[-1])))
_returns_same = _operation(lambda first, *_: first)
_returns_nothing = _operation(lambda *_: types.void)


# Memory


@_returns_pack
def load(emit: _Emitter, array: Any, at: ir.Value, n_lanes: int) -> ir.Value:
    return emit.load(array, at, PACK * vector_width(n_lanes))


@_returns_nothing
def store(emit: _Emitter, array: Any, at: ir.Value, pack: ir.Value) -> None:
    emit.store(array, at, pack)


@_returns_pack
def repeat(emit: _Emitter, array: Any, at: ir.Value, n_lanes: int) -> ir.Value:
    """One vector, the same for every pattern."""
    return emit.join([emit.load(array, at, vector_width(n_lanes))] * PACK)


@_returns_pack
def gather(emit: _Emitter, array: Any, offset: ir.Value, index: Any, at: ir.Value, n_lanes: int) -> ir.Value:
    """The vectors at `offset + index[at + pattern]`."""
    return emit.join([emit.load(array, place, vector_width(n_lanes)) for place in emit.places(index, at, offset)])


@_returns_nothing
def scatter_add(emit: _Emitter, array: Any, offset: ir.Value, index: Any, at: ir.Value, pack: ir.Value) -> None:
    """Add a pack to where `gather` reads. Patterns may share a place."""
    for place, vector in zip(emit.places(index, at, offset), emit.parts(pack), strict=True):
        emit.store(array, place, emit.ir.fadd(emit.load(array, place, vector.type.count), vector))


@_returns_pack
def load_strided(emit: _Emitter, array: Any, at: ir.Value, stride: ir.Value, n_lanes: int) -> ir.Value:
    places = [emit.ir.add(at, emit.ir.mul(stride, at.type(pattern))) for pattern in range(PACK)]
    return emit.join([emit.load(array, place, vector_width(n_lanes)) for place in places])


@_returns_nothing
def store_strided(emit: _Emitter, array: Any, at: ir.Value, stride: ir.Value, pack: ir.Value) -> None:
    for pattern, vector in enumerate(emit.parts(pack)):
        emit.store(array, emit.ir.add(at, emit.ir.mul(stride, at.type(pattern))), vector)


@_returns_pack
def spread(emit: _Emitter, packs: Any, state: ir.Value, n_lanes: int) -> ir.Value:
    """One state out of consecutive packs, in the place of every state."""
    width = vector_width(n_lanes)
    within = emit.ir.and_(state, state.type(width // n_lanes - 1))
    at = emit.ir.add(emit.ir.mul(emit.ir.sub(state, within), state.type(PACK * n_lanes)), within)
    values = [emit.load(packs, at, n_lanes, skip=pattern * width) for pattern in range(PACK)]
    return emit.join([emit.pick(value, [place % n_lanes for place in range(width)]) for value in values])


@_returns_narrow
def for_every_lane(emit: _Emitter, array: Any, at: ir.Value, n_lanes: int) -> ir.Value:
    """The `PACK` numbers from `array[at]` on."""
    return emit.pick(emit.load(array, at, PACK), [pattern for pattern in range(PACK) for _ in range(n_lanes)])


@_returns_narrow
def interleave(emit: _Emitter, array: Any, offset: ir.Value, index: Any, n_lanes: int) -> ir.Value:
    """For each lane, the `PACK` numbers from `array[offset + index[lane]]` on."""
    zero = offset.type(0)
    starts = [emit.ir.load(emit.pointer(index, zero, lane, offset.type)) for lane in range(n_lanes)]
    by_lane = emit.join([emit.load(array, emit.ir.add(offset, start), PACK) for start in starts])
    return emit.pick(by_lane, [lane * PACK + pattern for pattern in range(PACK) for lane in range(n_lanes)])


@_returns_nothing
def add_products(emit: _Emitter, array: Any, at: ir.Value, left: ir.Value, right: ir.Value) -> None:
    """Add `left * right`, summed over the patterns, to one vector."""
    total = emit.load(array, at, left.type.count // PACK)
    for factors in zip(emit.parts(left), emit.parts(right), strict=True):
        total = emit.call("fmuladd", *factors, total)
    emit.store(array, at, total)


@_returns_same
def part_of(emit: _Emitter, array: Any, part: ir.Value) -> ir.Value:
    """`array[part]` for a slice that is known to fit. Clipping it would take longer than a few states' work."""
    start = emit.ir.extract_value(part, 0)
    stop = emit.ir.extract_value(part, 1)
    emit.pointer(array, stop, -1, ir.DoubleType())  # only for its bounds check
    return emit.view(array, emit.pointer(array, start, 0, ir.DoubleType()), emit.ir.sub(stop, start))


@_returns_same
def on_stack(emit: _Emitter, like: Any, n_lanes: int) -> ir.Value:
    """An array of the same type as `like`, with room for a few packs. The compiler can keep it in registers."""
    pack_size = PACK * vector_width(n_lanes)
    room = cgutils.alloca_once(emit.ir, ir.ArrayType(ir.VectorType(ir.DoubleType(), pack_size), _STACK_PACKS))
    return emit.view(like, emit.ir.bitcast(room, like.data.type), like.nitems.type(_STACK_PACKS * pack_size))


# Shapes


@_returns_pack
def zeros(emit: _Emitter, n_lanes: int) -> ir.Value:
    return ir.VectorType(ir.DoubleType(), PACK * vector_width(n_lanes))(None)


@_returns_narrow
def narrow(emit: _Emitter, pack: ir.Value, n_lanes: int) -> ir.Value:
    """The first state of each pattern."""
    width = vector_width(n_lanes)
    return emit.pick(pack, [pattern * width + lane for pattern in range(PACK) for lane in range(n_lanes)])


@_returns_pack
def widen(emit: _Emitter, pack: ir.Value, n_lanes: int) -> ir.Value:
    """A narrow pack, in the place of every state."""
    places = range(vector_width(n_lanes))
    return emit.pick(pack, [pattern * n_lanes + place % n_lanes for pattern in range(PACK) for place in places])


@_returns_pack
def largest_state(emit: _Emitter, pack: ir.Value, n_lanes: int) -> ir.Value:
    """The maximum over the states in each vector, in the place of every state."""
    distance = n_lanes
    while distance < vector_width(n_lanes):
        other = emit.pick(pack, [place ^ distance for place in range(pack.type.count)])
        pack = emit.where_less(pack, other, other, pack)
        distance *= 2
    return pack


# Arithmetic. After the first, an operand may be a float.


@_returns_same
def multiply_add(emit: _Emitter, left: ir.Value, right: ir.Value, addend: ir.Value) -> ir.Value:
    """Fused only here, and never by the compiler's choice, so that every number of lanes rounds alike."""
    return emit.call("fmuladd", left, emit.like(left, right), emit.like(left, addend))


@_returns_same
def where_less(emit: _Emitter, left: ir.Value, right: ir.Value, then: ir.Value, otherwise: ir.Value) -> ir.Value:
    return emit.where_less(left, right, then, otherwise)


@_returns_same
def maximum(emit: _Emitter, left: ir.Value, right: ir.Value) -> ir.Value:
    return emit.where_less(left, right, right, left)


@_operation(lambda *_: types.boolean)
def any_less(emit: _Emitter, left: ir.Value, right: ir.Value) -> ir.Value:
    least, *others = emit.parts(left)
    for other in others:
        least = emit.where_less(other, least, other, least)
    bits = ir.IntType(least.type.count)
    less = emit.ir.fcmp_ordered("<", least, emit.like(least, right))
    return emit.ir.icmp_unsigned("!=", emit.ir.bitcast(less, bits), bits(0))


# Adding 2**52 to a small whole number leaves it in the low bits, which converts it faster than AVX2 can.
_LOW_BITS = 2.0**52
_FRACTION_BITS = 52
_BIAS = 1023


def _bits(emit: _Emitter, vector: ir.Value) -> ir.Value:
    return emit.ir.bitcast(vector, ir.VectorType(ir.IntType(64), vector.type.count))


@_returns_same
def exponent_of(emit: _Emitter, positive: ir.Value) -> ir.Value:
    """floor(log2(x))."""
    bits = _bits(emit, positive)
    biased = emit.ir.or_(emit.ir.lshr(bits, bits.type(_FRACTION_BITS)), _bits(emit, positive.type(_LOW_BITS)))
    return emit.ir.fsub(emit.ir.bitcast(biased, positive.type), positive.type(_LOW_BITS + _BIAS))


@_returns_same
def power_of_two(emit: _Emitter, whole: ir.Value) -> ir.Value:
    """2**x for x from -1022 to 1023, and 0 for -1023."""
    bits = _bits(emit, emit.ir.fadd(whole, whole.type(_LOW_BITS + _BIAS)))
    return emit.ir.bitcast(emit.ir.shl(bits, bits.type(_FRACTION_BITS)), whole.type)


def _define_operator(python_operator: Callable[[Any, Any], Any], instruction: str) -> None:
    def generate(context: Any, builder: ir.IRBuilder, _: Any, operands: Sequence[ir.Value]) -> ir.Value:
        return getattr(builder, instruction)(operands[0], _Emitter(context, builder).like(*operands))

    # Lowered in place: an overload would be compiled as a function of its own for every operand type.
    type_callable(python_operator)(lambda _: lambda left, right: left if isinstance(left, _Vector) else None)
    for right in (_Vector, types.Float):
        lower_builtin(python_operator, _Vector, right)(generate)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
