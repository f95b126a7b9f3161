"""Fixed rearrangements of lanes, and a count of bits."""

from typing import Any

from numba.extending import intrinsic

from imgcomp.jit.lowering import VectorType, shuffle


def shuffler(*lanes: int) -> Any:
    """An operation that gives these lanes of two vectors laid end to end."""

    def define(typing: Any, first: Any, second: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return shuffle(builder, values[0], values[1], lanes)

        return VectorType(first.dtype, len(lanes))(first, first), generate

    return intrinsic(define)


@intrinsic
def count_ones(typing: Any, value: Any) -> Any:
    """The bits that are set in an integer."""
    return value(value), lambda context, builder, signature, values: builder.ctpop(values[0])
