"""Fixed-length vectors for kernels, held in SIMD registers.

A vector has any number of lanes, fixed at compile time; LLVM splits it over the registers that the
CPU has. `+ - * & | ^ << >>` work lane by lane, and a scalar operand takes the vector's type.
Integer lanes wrap, so results are the same on every CPU. Indices are never negative.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, type_callable
from numba.np.arrayobj import populate_array

from imgcomp.jit.decorators import inline
from imgcomp.jit.instruction_sets import (
    AS_AVX2_PACKS,
    MULTIPLY_Q15,
    PAIR_PRODUCTS,
    bits_by_pairs,
    by_registers,
    has_feature,
    has_neon,
    neighbour_sums,
    permute_by_bytes,
    products_with_pair,
    register_width,
)
from imgcomp.jit.lowering import (
    INT16,
    INT32,
    VectorType,
    address,
    broadcast,
    call,
    joined,
    lane_by_lane,
    less,
    shuffle,
    split,
    suffix,
)

Vector = Any  # in kernel signatures


def _operation(define: Callable[..., Any]) -> Any:
    return intrinsic(prefer_literal=True)(define)


@_operation
def register_bits(typing: Any) -> Any:
    """The width of a SIMD register: a constant, for choosing between ways to the same result."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return INT32(register_width(context))

    return types.int32(), generate


@_operation
def load(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """`lanes` consecutive values of a C-ordered array. Axes left out of `index` count as 0."""
    if array.layout != "C" or not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = VectorType(array.dtype, lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = address(context, builder, signature.args, values, vector)
        return builder.load(pointer, align=1, typ=context.get_value_type(vector))

    return vector(array, index, lanes), generate


@_operation
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """The inverse of `load`."""
    if array.layout != "C" or array.dtype != vector.dtype:
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], address(context, builder, signature.args, values, vector), align=1)

    return types.none(array, index, vector), generate


@_operation
def prefetch(typing: Any, array: Any, place: Any) -> Any:
    """Start to fetch the cache line of a flat place in a C-ordered array. Any place is safe."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        pointer = builder.gep(data, [context.cast(builder, values[1], place, types.intp)])
        arguments = builder.bitcast(pointer, cgutils.voidptr_t), *map(INT32, (0, 3, 1))
        call(builder, "llvm.prefetch.p0", ir.VoidType(), *arguments)

    return types.none(array, place), generate


@_operation
def scratch(typing: Any, shape: Any, dtype: Any) -> Any:
    """An uninitialised array of constant shape on the stack. It must not be returned."""
    literals = list(shape) if isinstance(shape, types.BaseTuple) else [shape]
    if not all(isinstance(length, types.IntegerLiteral) for length in literals):
        return None
    array_type = types.Array(dtype.dtype, len(literals), "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lane = context.get_data_type(dtype.dtype)
        lengths = [length.literal_value for length in literals]
        strides = [context.get_abi_sizeof(lane)]
        for length in reversed(lengths):
            strides.insert(0, strides[0] * length)
        with builder.goto_entry_block():  # numba's own helper would clear it at every call
            memory = builder.alloca(ir.ArrayType(lane, strides[0] // strides[-1]))
        memory.align = 64
        array = context.make_array(array_type)(context, builder)
        populate_array(
            array,
            data=builder.bitcast(memory, lane.as_pointer()),
            shape=[context.get_constant(types.intp, length) for length in lengths],
            strides=[context.get_constant(types.intp, stride) for stride in strides[1:]],
            itemsize=context.get_constant(types.intp, strides[-1]),
            meminfo=None,
        )
        return array._getvalue()

    return array_type(shape, dtype), generate


@_operation
def splat(typing: Any, value: Any, lanes: Any) -> Any:
    """A scalar in every lane."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = VectorType(types.unliteral(value), lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return broadcast(context, builder, values[0], value, vector)

    return vector(value, lanes), generate


@_operation
def lane_numbers(typing: Any, like: Any) -> Any:
    """0, 1, 2, ... in a vector of the same type as `like`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return values[0].type(list(range(like.lanes)))

    return like(like), generate


@_operation
def convert(typing: Any, vector: Any, dtype: Any) -> Any:
    """Each lane as another type. Integers wrap, and floats are cut towards zero."""
    result = VectorType(dtype.dtype, vector.lanes)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if vector == result:
            return values[0]
        if result.is_float or vector.is_float:
            cast = builder.sitofp if result.is_float else builder.fptosi
        elif result.dtype.bitwidth == vector.dtype.bitwidth:
            cast = builder.bitcast
        elif result.dtype.bitwidth < vector.dtype.bitwidth:
            cast = builder.trunc
        else:
            cast = builder.sext if vector.dtype.signed else builder.zext
        return cast(values[0], context.get_value_type(result))

    return result(vector, dtype), generate


@_operation
def reinterpret(typing: Any, vector: Any, dtype: Any) -> Any:
    """The same bits as lanes of another type."""
    result = VectorType(dtype.dtype, vector.lanes * vector.dtype.bitwidth // dtype.dtype.bitwidth)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(result))

    return result(vector, dtype), generate


@_operation
def take(typing: Any, vector: Any, start: Any, stride: Any, lanes: Any) -> Any:
    """Lanes start, start + stride, ..., wrapping round. The three numbers are constants."""
    if not all(isinstance(number, types.IntegerLiteral) for number in (start, stride, lanes)):
        return None
    first, step, count = start.literal_value, stride.literal_value, lanes.literal_value
    picked = [(first + lane * step) % vector.lanes for lane in range(count)]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return shuffle(builder, values[0], values[0], picked)

    return VectorType(vector.dtype, count)(vector, start, stride, lanes), generate


@_operation
def interleave(typing: Any, vector: Any, runs: Any, length: Any) -> Any:
    """The first `runs` runs of `length` lanes, dealt together: abc abc from aa bb cc."""
    if not all(isinstance(number, types.IntegerLiteral) for number in (runs, length)):
        return None
    count, size = runs.literal_value, length.literal_value
    picked = [run * size + lane for lane in range(size) for run in range(count)]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return shuffle(builder, values[0], values[0], picked)

    return VectorType(vector.dtype, len(picked))(vector, runs, length), generate


@_operation
def join(typing: Any, first: Any, second: Any) -> Any:
    """Two vectors of one type, end to end."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return shuffle(builder, values[0], values[1], range(2 * first.lanes))

    return VectorType(first.dtype, 2 * first.lanes)(first, first), generate


@_operation
def pair_products(typing: Any, first: Any, second: Any) -> Any:
    """int16 lanes multiplied, and each two neighbouring products added into an int32 lane.

    `second` may be a single pair, which then serves for all.
    """
    if not first.dtype == second.dtype == types.int16 or second.lanes not in (2, first.lanes):
        return None
    pairs = first.lanes // 2

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if second.lanes == 2 and has_neon(builder):
            return products_with_pair(builder, *values)
        words = builder.bitcast(values[1], ir.VectorType(INT32, second.lanes // 2))
        words = shuffle(builder, words, words, (n % words.type.count for n in range(pairs)))
        factors = values[0], builder.bitcast(words, values[0].type)
        # LLVM finds these instructions in the portable form only some of the time.
        if found := by_registers(context, builder, PAIR_PRODUCTS, 32, factors):
            return found
        wide = ir.VectorType(INT32, first.lanes)
        products = builder.mul(*(builder.sext(factor, wide) for factor in factors))
        if first.lanes in (8, 16, 32, 64, 128) and has_neon(builder):
            return joined(builder, neighbour_sums(builder, split(builder, products, 4)))
        return builder.add(
            *(shuffle(builder, products, products, range(odd, first.lanes, 2)) for odd in (0, 1))
        )

    return VectorType(types.int32, pairs)(first, second), generate


@_operation
def multiply_q15(typing: Any, first: Any, second: Any) -> Any:
    """(first × second + 2¹⁴) >> 15, wrapped to int16 lanes. `second` may be a scalar."""
    if first.dtype != types.int16:
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        factors = values[0], broadcast(context, builder, values[1], second, first)
        if found := by_registers(context, builder, MULTIPLY_Q15, 16, factors):
            return found
        # NEON's instruction for this saturates where x86's wraps.
        wide = ir.VectorType(INT32, first.lanes)
        products = builder.mul(*(builder.sext(factor, wide) for factor in factors))
        rounded = builder.add(products, wide([1 << 14] * first.lanes))
        return builder.trunc(builder.ashr(rounded, wide([15] * first.lanes)), values[0].type)

    return first(first, second), generate


@_operation
def multiply_add(typing: Any, first: Any, second: Any, addend: Any) -> Any:
    """first * second + addend in floats, fused where the CPU can. `second` may be a scalar."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        factor = broadcast(context, builder, values[1], second, first)
        name = f"llvm.fmuladd.{suffix(first)}"
        return call(builder, name, factor.type, values[0], factor, values[2])

    return first(first, second, first), generate


@_operation
def add_saturating(typing: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call(builder, f"llvm.sadd.sat.{suffix(first)}", values[0].type, *values)

    return first(first, first), generate


@_operation
def permute(typing: Any, vector: Any, places: Any) -> Any:
    """vector[places], for int32 `places` that lie within it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        is_eight_words = (vector.lanes, places.lanes, vector.dtype.bitwidth) == (8, 8, 32)
        if is_eight_words and has_feature(context, "avx2"):
            name = "llvm.x86.avx2.permps" if vector.is_float else "llvm.x86.avx2.permd"
            return call(builder, name, values[0].type, *values)
        if is_eight_words and has_neon(builder):
            return permute_by_bytes(builder, *values)
        fetch = partial(builder.extract_element, values[0])
        return lane_by_lane(context, builder, signature.return_type, values[1], fetch)

    return VectorType(vector.dtype, places.lanes)(vector, places), generate


@_operation
def gather(typing: Any, array: Any, places: Any) -> Any:
    """The values at `places` in a C-ordered array, taken as flat."""
    if array.layout != "C":
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = context.make_array(array)(context, builder, values[0])

        def fetch(place: Any) -> Any:
            offset = builder.zext(place, source.nitems.type)
            if context.enable_boundscheck:
                cgutils.do_boundscheck(context, builder, offset, source.nitems)
            return builder.load(builder.gep(source.data, [offset]))

        return lane_by_lane(context, builder, signature.return_type, values[1], fetch)

    return VectorType(array.dtype, places.lanes)(array, places), generate


@_operation
def where_less(typing: Any, first: Any, second: Any, then: Any, otherwise: Any) -> Any:
    """`then` where first < second, else `otherwise`. `second` and `then` may be scalars."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        limit = broadcast(context, builder, values[1], second, first)
        chosen = broadcast(context, builder, values[2], then, otherwise)
        return builder.select(less(builder, first, values[0], limit), chosen, values[3])

    return otherwise(first, second, then, otherwise), generate


@_operation
def mask_less(typing: Any, first: Any, second: Any) -> Any:
    """An int64 whose bit i says whether first[i] < second[i]. `second` may be a scalar."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        limit = broadcast(context, builder, values[1], second, first)
        flags = less(builder, first, values[0], limit)
        if first.lanes in (32, 64) and has_neon(builder):
            flags = bits_by_pairs(builder, flags)
        bits = builder.bitcast(flags, ir.IntType(first.lanes))
        return bits if first.lanes == 64 else builder.zext(bits, ir.IntType(64))

    return types.int64(first, second), generate


@_operation
def count_less(typing: Any, first: Any, second: Any) -> Any:
    """In how many lanes first < second, of a multiple of 8. `second` may be a scalar."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        limit = broadcast(context, builder, values[1], second, first)
        flags = less(builder, first, values[0], limit)
        if has_neon(builder):  # where a mask is dear, and so is counting its bits
            marks = builder.sext(flags, ir.VectorType(INT16, first.lanes))
            sums = reduce(builder.add, split(builder, marks, 8))
            count = builder.neg(call(builder, "llvm.vector.reduce.add.v8i16", INT16, sums))
        else:
            if (first.lanes, register_width(context)) == (32, 256):
                flags = shuffle(builder, flags, flags, AS_AVX2_PACKS)
            count = builder.ctpop(builder.bitcast(flags, ir.IntType(first.lanes)))
        return builder.zext(count, ir.IntType(64))

    return types.int64(first, second), generate


def _common_vector(first: Any, second: Any) -> VectorType | None:
    vectors = {operand for operand in (first, second) if isinstance(operand, VectorType)}
    return vectors.pop() if len(vectors) == 1 else None


def _apply(combine: Any, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    vector = signature.return_type
    operands = zip(values, signature.args, strict=True)
    return combine(builder, vector, *(broadcast(context, builder, *o, vector) for o in operands))


def _lanewise(combine: Callable[[Any, VectorType, Any, Any], Any]) -> Any:
    def define(typing: Any, first: Any, second: Any) -> Any:
        vector = _common_vector(first, second)
        return None if vector is None else (vector(first, second), partial(_apply, combine))

    return intrinsic(define)


def _smaller(builder: Any, vector: VectorType, first: Any, second: Any) -> Any:
    return builder.select(less(builder, vector, first, second), first, second)


minimum = _lanewise(_smaller)
maximum = _lanewise(lambda builder, kind, a, b: builder.select(less(builder, kind, b, a), a, b))


@inline
def clamp(vector: Vector, low: float, high: float) -> Vector:
    """Each lane held within `low` and `high`."""
    return minimum(maximum(vector, low), high)


@inline
def absolute(vector: Vector) -> Vector:
    """The most negative integer stays as it is."""
    return maximum(vector, 0 - vector)


@inline
def saturate(vector: Vector) -> Vector:
    """int32 lanes as the nearest int16."""
    return convert(clamp(vector, -32768, 32767), np.int16)


def _reduction(combine: Callable[[Any, VectorType, Any, Any], Any]) -> Any:
    """Fold halves together, in the same order on every CPU. Lanes must be a power of two."""

    def define(typing: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = values[0]
            while (half := value.type.count // 2) >= 1:
                value = combine(builder, vector, *split(builder, value, half))
            return builder.extract_element(value, INT32(0))

        return vector.dtype(vector), generate

    return intrinsic(define)


def _instruction(on_integers: str, on_floats: str = "") -> Callable[..., Any]:
    def combine(builder: Any, vector: VectorType, first: Any, second: Any) -> Any:
        name = on_floats if vector.is_float else on_integers
        if name == "ashr" and not vector.dtype.signed:
            name = "lshr"
        return getattr(builder, name)(first, second)

    return combine


total = _reduction(_instruction("add", "fadd"))
lowest = _reduction(_smaller)


def _define_operator(symbol: Any, combine: Callable[..., Any]) -> None:
    """Lowered in place: an `overload` would compile a function for each use."""

    @type_callable(symbol)
    def result_type(context: Any) -> Any:
        return _common_vector

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _apply(combine, context, builder, signature, values)

    for operands in ((VectorType,) * 2, (VectorType, types.Number), (types.Number, VectorType)):
        lower_builtin(symbol, *operands)(generate)


for _symbols, _names in {
    (operator.add, operator.iadd): ("add", "fadd"),
    (operator.sub, operator.isub): ("sub", "fsub"),
    (operator.mul, operator.imul): ("mul", "fmul"),
    (operator.truediv,): ("", "fdiv"),
    (operator.and_,): ("and_",),
    (operator.or_,): ("or_",),
    (operator.xor,): ("xor",),
    (operator.lshift,): ("shl",),
    (operator.rshift,): ("ashr",),
}.items():
    for _symbol in _symbols:
        _define_operator(_symbol, _instruction(*_names))
