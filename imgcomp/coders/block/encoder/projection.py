"""Blocks to coefficients, through a basis or through the encoding half of a network."""

from collections.abc import Sequence

import numpy as np

from imgcomp.coders.block.contexts import Contexts, Grid, Trace
from imgcomp.coders.block.encoder.mean_offsets import Leak, leak_of
from imgcomp.coders.block.encoder.quantisation import write_levels
from imgcomp.coders.block.transform import BASIS_BITS, Mapping, Transform, read_half
from imgcomp.formats.model import Model
from imgcomp.jit.decorators import kernel
from imgcomp.jit.vectors import convert, load, pair_products, splat, total
from imgcomp.primitives.fixed_point import WIDTH, DenseLayer, packed, padded_width
from imgcomp.primitives.rans import Stream
from imgcomp.primitives.steps import STEP_FRACTION_BITS

_FAINT = 1.25  # a block's sum of squares, in squared steps


class Projection:
    def __init__(self, model: Model, transform: Transform) -> None:
        self.details = transform
        self.symbols_per_block = 2 * transform.components + 2  # a token and raw bits for each
        self.leak: Leak | None = None
        if model.kind == "basis":
            basis, shift = model.arrays["basis"], BASIS_BITS + transform.scale_bits
            self.mapping, self.whole_block = (
                Mapping(DenseLayer(packed(rows.T), shift), None)
                for rows in (basis[model.arrays["scan_order"]], basis)
            )
            self.leak = leak_of(basis / (1 << BASIS_BITS))
        else:
            self.mapping = read_half(model, "encoder", transform.area, transform.components)

    def coefficients(self, blocks: np.ndarray, whole: bool = False) -> np.ndarray:
        """`whole` blocks have kept their mean, which only a basis can take."""
        return (self.whole_block if whole else self.mapping).apply(blocks)

    def analyse(self, blocks: np.ndarray, step: int) -> tuple[np.ndarray]:
        """A network is slow, so it is spared the blocks that are too faint to keep a level."""
        if self.mapping.hidden is None:
            return (self.coefficients(blocks),)
        rows = np.empty(len(blocks), np.int64)
        rows = rows[: _find_strong(blocks, _FAINT * (step >> STEP_FRACTION_BITS) ** 2, rows)]
        coefficients = np.zeros((len(blocks), padded_width(self.details.components)), np.int16)
        if len(rows):
            coefficients[rows] = self.coefficients(blocks.take(rows, axis=0))
        return (coefficients,)

    def encode(
        self,
        stream: Stream,
        contexts: Contexts,
        step: int,
        grids: tuple[Grid, Grid],
        analysis: Sequence[np.ndarray],
        trace: Trace | None,
    ) -> None:
        (coefficients,) = analysis
        write_levels(stream, contexts, step, self.details.scale_bits, *grids, coefficients, trace)


@kernel
def _find_strong(blocks: np.ndarray, least: float, rows: np.ndarray) -> int:
    """List in `rows` the int16 `blocks` whose sum of squares reaches `least`, and count them."""
    count = 0
    for block in range(len(blocks)):
        sums = splat(np.float32(0), 16)
        for first in range(0, blocks.shape[1], WIDTH):
            part = load(blocks, (block, first), WIDTH)
            sums += convert(pair_products(part, part), np.float32)
        rows[count] = block
        count += total(sums) >= least
    return count
