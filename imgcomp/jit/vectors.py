"""Fixed-length vectors for kernels, held in SIMD registers.

A vector has any number of lanes, fixed at compile time; LLVM splits it over the registers that the
CPU has. `+ - * & | ^ << >>` work lane by lane, and a scalar operand takes the vector's type.
Integer lanes wrap, so results are the same on every CPU. Indices are never negative.
"""

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numba.np.arrayobj import populate_array

from imgcomp.jit.decorators import inline

Vector = Any  # in kernel signatures
_INT16, _INT32 = ir.IntType(16), ir.IntType(32)
_NEON_BYTES = ir.VectorType(ir.IntType(8), 16)
# The order in which AVX2 packs two registers of int16 comparisons. A count needs no other.
_AS_AVX2_PACKS = *range(8), *range(16, 24), *range(8, 16), *range(24, 32)
# x86 instructions on int16 lanes, widest first: the feature that each needs, its lanes, its name.
_PAIR_PRODUCTS = (
    ("avx512bw", 32, "avx512.pmaddw.d.512"),
    ("avx2", 16, "avx2.pmadd.wd"),
    ("sse2", 8, "sse2.pmadd.wd"),
)
_MULTIPLY_Q15 = (
    ("avx512bw", 32, "avx512.pmul.hr.sw.512"),
    ("avx2", 16, "avx2.pmul.hr.sw"),
    ("ssse3", 8, "ssse3.pmul.hr.sw.128"),
)


class VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype = dtype
        self.lanes = lanes
        self.is_float = isinstance(dtype, types.Float)
        super().__init__(f"vector({dtype}x{lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def _operation(define: Callable[..., Any]) -> Any:
    return intrinsic(prefer_literal=True)(define)


def _shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(lanes))(lanes))


def _split(builder: Any, value: Any, lanes: int) -> list[Any]:
    starts = range(0, value.type.count, lanes)
    return [_shuffle(builder, value, value, range(start, start + lanes)) for start in starts]


def _joined(builder: Any, pieces: list[Any]) -> Any:
    """Their number is a power of two."""
    while len(pieces) > 1:
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [_shuffle(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
    return pieces[0]


def _broadcast(context: Any, builder: Any, value: Any, given: Any, vector: VectorType) -> Any:
    if isinstance(given, VectorType):
        return value
    empty = context.get_value_type(vector)(ir.Undefined)
    lane = context.cast(builder, value, given, vector.dtype)
    return _shuffle(
        builder, builder.insert_element(empty, lane, _INT32(0)), empty, [0] * vector.lanes
    )


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _has(context: Any, feature: str) -> bool:
    """Of x86. Where numba no longer tells, the portable forms serve."""
    with suppress(Exception):
        return f"+{feature}" in context.codegen().magic_tuple()[2].split(",")
    return False


def _register_bits(context: Any) -> int:
    return 512 if _has(context, "avx512bw") else 256 if _has(context, "avx2") else 128


def _has_neon(builder: Any) -> bool:
    """Every 64-bit ARM has it, though macOS lists no features."""
    return builder.module.triple.startswith(("aarch64", "arm64"))


def _suffix(vector: VectorType) -> str:
    return f"v{vector.lanes}{'f' if vector.is_float else 'i'}{vector.dtype.bitwidth}"


def _address(context: Any, builder: Any, kinds: Any, values: Any, vector: VectorType) -> Any:
    """A pointer to the lanes from array[index] on, checked where numba checks bounds."""
    (array_type, index_type), (array, index) = kinds[:2], values[:2]
    array = context.make_array(array_type)(context, builder, array)
    if isinstance(index_type, types.BaseTuple):
        indices = zip(cgutils.unpack_tuple(builder, index), index_type, strict=True)
    else:
        indices = zip([index], [index_type], strict=True)
    positions = [context.cast(builder, value, kind, types.intp) for value, kind in indices]
    zero = context.get_constant(types.intp, 0)
    offset = zero
    for axis, length in enumerate(cgutils.unpack_tuple(builder, array.shape)):
        position = positions[axis] if axis < len(positions) else zero
        offset = builder.add(builder.mul(offset, length), position)
    if context.enable_boundscheck:
        for end in (offset, builder.add(offset, offset.type(vector.lanes - 1))):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    pointer = builder.gep(array.data, [offset])
    return builder.bitcast(pointer, context.get_value_type(vector).as_pointer())


@_operation
def register_bits(typing: Any) -> Any:
    """The width of a SIMD register: a constant, for choosing between ways to the same result."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _INT32(_register_bits(context))

    return types.int32(), generate


@_operation
def load(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """`lanes` consecutive values of a C-ordered array. Axes left out of `index` count as 0."""
    if array.layout != "C" or not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = VectorType(array.dtype, lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _address(context, builder, signature.args, values, vector)
        return builder.load(pointer, align=1, typ=context.get_value_type(vector))

    return vector(array, index, lanes), generate


@_operation
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """The inverse of `load`."""
    if array.layout != "C" or array.dtype != vector.dtype:
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(
            values[2], _address(context, builder, signature.args, values, vector), align=1
        )

    return types.none(array, index, vector), generate


@_operation
def prefetch(typing: Any, array: Any, place: Any) -> Any:
    """Start to fetch the cache line of a flat place in a C-ordered array. Any place is safe."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        pointer = builder.gep(data, [context.cast(builder, values[1], place, types.intp)])
        arguments = builder.bitcast(pointer, cgutils.voidptr_t), *map(_INT32, (0, 3, 1))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), *arguments)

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
        return _broadcast(context, builder, values[0], value, vector)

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
        return _shuffle(builder, values[0], values[0], picked)

    return VectorType(vector.dtype, count)(vector, start, stride, lanes), generate


@_operation
def interleave(typing: Any, vector: Any, runs: Any, length: Any) -> Any:
    """The first `runs` runs of `length` lanes, dealt together: abc abc from aa bb cc."""
    if not all(isinstance(number, types.IntegerLiteral) for number in (runs, length)):
        return None
    count, size = runs.literal_value, length.literal_value
    picked = [run * size + lane for lane in range(size) for run in range(count)]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _shuffle(builder, values[0], values[0], picked)

    return VectorType(vector.dtype, len(picked))(vector, runs, length), generate


@_operation
def join(typing: Any, first: Any, second: Any) -> Any:
    """Two vectors of one type, end to end."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _shuffle(builder, values[0], values[1], range(2 * first.lanes))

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
        if second.lanes == 2 and _has_neon(builder):
            return _products_with_pair(builder, *values)
        words = builder.bitcast(values[1], ir.VectorType(_INT32, second.lanes // 2))
        words = _shuffle(builder, words, words, (n % words.type.count for n in range(pairs)))
        factors = values[0], builder.bitcast(words, values[0].type)
        # LLVM finds these instructions in the portable form only some of the time.
        if found := _by_registers(context, builder, _PAIR_PRODUCTS, 32, factors):
            return found
        wide = ir.VectorType(_INT32, first.lanes)
        products = builder.mul(*(builder.sext(factor, wide) for factor in factors))
        if first.lanes in (8, 16, 32, 64, 128) and _has_neon(builder):
            return _joined(builder, _neighbour_sums(builder, _split(builder, products, 4)))
        return builder.add(
            *(_shuffle(builder, products, products, range(odd, first.lanes, 2)) for odd in (0, 1))
        )

    return VectorType(types.int32, pairs)(first, second), generate


def _products_with_pair(builder: Any, vector: Any, pair: Any) -> Any:
    """NEON parts even lanes from odd as it loads, and multiplies by one lane as it adds."""
    count = vector.type.count // 2
    wide, products = ir.VectorType(_INT32, count), []
    for odd in (0, 1):
        lanes = _shuffle(builder, vector, vector, range(odd, 2 * count, 2))
        factor = _shuffle(builder, pair, pair, [odd] * count)
        products.append(builder.mul(builder.sext(lanes, wide), builder.sext(factor, wide)))
    return builder.add(*products)


def _neighbour_sums(builder: Any, registers: list[Any]) -> list[Any]:
    """Of each two lanes, in half as many NEON registers. A lone one gives its sums twice."""
    kind = registers[0].type
    name = f"llvm.aarch64.neon.addp.v{kind.count}{kind.element}"
    pairs = zip(registers[::2], registers[1::2] or registers, strict=True)
    return [_call(builder, name, kind, *both) for both in pairs]


@_operation
def multiply_q15(typing: Any, first: Any, second: Any) -> Any:
    """(first × second + 2¹⁴) >> 15, wrapped to int16 lanes. `second` may be a scalar."""
    if first.dtype != types.int16:
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        factors = values[0], _broadcast(context, builder, values[1], second, first)
        if found := _by_registers(context, builder, _MULTIPLY_Q15, 16, factors):
            return found
        # NEON's instruction for this saturates where x86's wraps.
        wide = ir.VectorType(_INT32, first.lanes)
        products = builder.mul(*(builder.sext(factor, wide) for factor in factors))
        rounded = builder.add(products, wide([1 << 14] * first.lanes))
        return builder.trunc(builder.ashr(rounded, wide([15] * first.lanes)), values[0].type)

    return first(first, second), generate


def _by_registers(context: Any, builder: Any, forms: Any, result_bits: int, values: Any) -> Any:
    """The widest of an x86 instruction's `forms` that fits, a register at a time; or None."""
    count = values[0].type.count
    for feature, lanes, name in forms:
        if count >= lanes and count.bit_count() == 1 and _has(context, feature):
            result = ir.VectorType(ir.IntType(result_bits), 16 * lanes // result_bits)
            registers = zip(*(_split(builder, value, lanes) for value in values), strict=True)
            pieces = [_call(builder, f"llvm.x86.{name}", result, *both) for both in registers]
            return _joined(builder, pieces)
    return None


@_operation
def multiply_add(typing: Any, first: Any, second: Any, addend: Any) -> Any:
    """first * second + addend in floats, fused where the CPU can. `second` may be a scalar."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        factor = _broadcast(context, builder, values[1], second, first)
        name = f"llvm.fmuladd.{_suffix(first)}"
        return _call(builder, name, factor.type, values[0], factor, values[2])

    return first(first, second, first), generate


@_operation
def add_saturating(typing: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, f"llvm.sadd.sat.{_suffix(first)}", values[0].type, *values)

    return first(first, first), generate


@_operation
def permute(typing: Any, vector: Any, places: Any) -> Any:
    """vector[places], for int32 `places` that lie within it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        is_eight_words = (vector.lanes, places.lanes, vector.dtype.bitwidth) == (8, 8, 32)
        if is_eight_words and _has(context, "avx2"):
            name = "llvm.x86.avx2.permps" if vector.is_float else "llvm.x86.avx2.permd"
            return _call(builder, name, values[0].type, *values)
        if is_eight_words and _has_neon(builder):
            return _permute_by_bytes(builder, *values)
        fetch = partial(builder.extract_element, values[0])
        return _lane_by_lane(context, builder, signature.return_type, values[1], fetch)

    return VectorType(vector.dtype, places.lanes)(vector, places), generate


def _permute_by_bytes(builder: Any, words: Any, places: Any) -> Any:
    """NEON looks bytes up in a table of two registers."""
    repeated = builder.mul(places, places.type([0x04040404] * 8))
    byte_places = builder.add(repeated, places.type([0x03020100] * 8))
    table, halves = (
        [builder.bitcast(half, _NEON_BYTES) for half in _split(builder, value, 4)]
        for value in (words, byte_places)
    )
    name = "llvm.aarch64.neon.tbl2.v16i8"
    found = [_call(builder, name, _NEON_BYTES, *table, half) for half in halves]
    return builder.bitcast(_joined(builder, found), words.type)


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

        return _lane_by_lane(context, builder, signature.return_type, values[1], fetch)

    return VectorType(array.dtype, places.lanes)(array, places), generate


def _lane_by_lane(context: Any, builder: Any, vector: VectorType, places: Any, fetch: Any) -> Any:
    result = context.get_value_type(vector)(ir.Undefined)
    for lane in map(_INT32, range(vector.lanes)):
        result = builder.insert_element(result, fetch(builder.extract_element(places, lane)), lane)
    return result


def _less(builder: Any, vector: VectorType, first: Any, second: Any) -> Any:
    if vector.is_float:
        return builder.fcmp_ordered("<", first, second)
    compare = builder.icmp_signed if vector.dtype.signed else builder.icmp_unsigned
    return compare("<", first, second)


@_operation
def where_less(typing: Any, first: Any, second: Any, then: Any, otherwise: Any) -> Any:
    """`then` where first < second, else `otherwise`. `second` and `then` may be scalars."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        limit = _broadcast(context, builder, values[1], second, first)
        chosen = _broadcast(context, builder, values[2], then, otherwise)
        return builder.select(_less(builder, first, values[0], limit), chosen, values[3])

    return otherwise(first, second, then, otherwise), generate


@_operation
def mask_less(typing: Any, first: Any, second: Any) -> Any:
    """An int64 whose bit i says whether first[i] < second[i]. `second` may be a scalar."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        limit = _broadcast(context, builder, values[1], second, first)
        flags = _less(builder, first, values[0], limit)
        if first.lanes in (32, 64) and _has_neon(builder):
            flags = _bits_by_pairs(builder, flags)
        bits = builder.bitcast(flags, ir.IntType(first.lanes))
        return bits if first.lanes == 64 else builder.zext(bits, ir.IntType(64))

    return types.int64(first, second), generate


def _bits_by_pairs(builder: Any, flags: Any) -> Any:
    """Eight flags to a byte. LLVM would sum across each NEON register, and join the sums."""
    count = flags.type.count
    kind = ir.VectorType(ir.IntType(8), count)
    bits = builder.select(flags, kind([1 << lane % 8 for lane in range(count)]), kind(None))
    parts = _split(builder, bits, 16)
    for _ in range(3):
        parts = _neighbour_sums(builder, parts)
    return _shuffle(builder, parts[0], parts[0], range(count // 8))


@_operation
def count_less(typing: Any, first: Any, second: Any) -> Any:
    """In how many lanes first < second, of a multiple of 8. `second` may be a scalar."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        limit = _broadcast(context, builder, values[1], second, first)
        flags = _less(builder, first, values[0], limit)
        if _has_neon(builder):  # where a mask is dear, and so is counting its bits
            marks = builder.sext(flags, ir.VectorType(_INT16, first.lanes))
            sums = reduce(builder.add, _split(builder, marks, 8))
            count = builder.neg(_call(builder, "llvm.vector.reduce.add.v8i16", _INT16, sums))
        else:
            if (first.lanes, _register_bits(context)) == (32, 256):
                flags = _shuffle(builder, flags, flags, _AS_AVX2_PACKS)
            count = builder.ctpop(builder.bitcast(flags, ir.IntType(first.lanes)))
        return builder.zext(count, ir.IntType(64))

    return types.int64(first, second), generate


def _common_vector(first: Any, second: Any) -> VectorType | None:
    vectors = {operand for operand in (first, second) if isinstance(operand, VectorType)}
    return vectors.pop() if len(vectors) == 1 else None


def _apply(combine: Any, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    vector = signature.return_type
    operands = zip(values, signature.args, strict=True)
    return combine(builder, vector, *(_broadcast(context, builder, *o, vector) for o in operands))


def _lanewise(combine: Callable[[Any, VectorType, Any, Any], Any]) -> Any:
    def define(typing: Any, first: Any, second: Any) -> Any:
        vector = _common_vector(first, second)
        return None if vector is None else (vector(first, second), partial(_apply, combine))

    return intrinsic(define)


minimum = _lanewise(lambda builder, kind, a, b: builder.select(_less(builder, kind, a, b), a, b))
maximum = _lanewise(lambda builder, kind, a, b: builder.select(_less(builder, kind, b, a), a, b))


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
                value = combine(builder, vector, *_split(builder, value, half))
            return builder.extract_element(value, _INT32(0))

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
lowest = _reduction(lambda builder, kind, a, b: builder.select(_less(builder, kind, a, b), a, b))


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
