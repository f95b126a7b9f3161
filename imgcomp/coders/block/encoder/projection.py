"""Blocks to coefficients, through a basis or through the encoding half of a network."""

from collections.abc import Sequence

import numpy as np

from imgcomp.coders.block.contexts import Contexts, Grid, Trace
from imgcomp.coders.block.encoder.mean_offsets import Leak, leak_of
from imgcomp.coders.block.encoder.quantisation import write_levels
from imgcomp.coders.block.transform import BASIS_BITS, Mapping, Transform, read_half
from imgcomp.formats.model import Model
from imgcomp.primitives.fixed_point import DenseLayer, packed
from imgcomp.primitives.rans import Stream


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
        return (self.coefficients(blocks),)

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
