"""Fixed rearrangements of lanes, and a count of bits."""

from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from imgcomp.jit.vectors import VectorType


def shuffler(*lanes: int) -> Any:
    """An operation that gives these lanes of two vectors laid end to end."""

    def define(typing: Any, first: Any, second: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.shuffle_vector(*values, ir.VectorType(ir.IntType(32), len(lanes))(lanes))

        return VectorType(first.dtype, len(lanes))(first, first), generate

    return intrinsic(define)


@intrinsic
def count_ones(typing: Any, value: Any) -> Any:
    """The bits that are set in an integer."""
    return value(value), lambda context, builder, signature, values: builder.ctpop(values[0])
