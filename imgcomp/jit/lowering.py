"""The vector's numba type, and the pieces of LLVM IR that its operations are built from."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

INT16, INT32 = ir.IntType(16), ir.IntType(32)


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


def shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(lanes))(lanes))


def split(builder: Any, value: Any, lanes: int) -> list[Any]:
    starts = range(0, value.type.count, lanes)
    return [shuffle(builder, value, value, range(start, start + lanes)) for start in starts]


def joined(builder: Any, pieces: list[Any]) -> Any:
    """Their number is a power of two."""
    while len(pieces) > 1:
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [shuffle(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
    return pieces[0]


def broadcast(context: Any, builder: Any, value: Any, given: Any, vector: VectorType) -> Any:
    if isinstance(given, VectorType):
        return value
    empty = context.get_value_type(vector)(ir.Undefined)
    lane = context.cast(builder, value, given, vector.dtype)
    return shuffle(
        builder, builder.insert_element(empty, lane, INT32(0)), empty, [0] * vector.lanes
    )


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def suffix(vector: VectorType) -> str:
    return f"v{vector.lanes}{'f' if vector.is_float else 'i'}{vector.dtype.bitwidth}"


def address(context: Any, builder: Any, kinds: Any, values: Any, vector: VectorType) -> Any:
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


def lane_by_lane(context: Any, builder: Any, vector: VectorType, places: Any, fetch: Any) -> Any:
    result = context.get_value_type(vector)(ir.Undefined)
    for lane in map(INT32, range(vector.lanes)):
        result = builder.insert_element(result, fetch(builder.extract_element(places, lane)), lane)
    return result


def less(builder: Any, vector: VectorType, first: Any, second: Any) -> Any:
    if vector.is_float:
        return builder.fcmp_ordered("<", first, second)
    compare = builder.icmp_signed if vector.dtype.signed else builder.icmp_unsigned
    return compare("<", first, second)
