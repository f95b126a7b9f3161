"""Bases and networks: coefficients to blocks."""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.block.coefficients import dequantise, read_levels
from imgcomp.coders.block.contexts import Contexts, Grid
from imgcomp.formats.model import Model
from imgcomp.primitives.fixed_point import MAX_SHIFT, WIDTH, DenseLayer, apply_layer, packed
from imgcomp.primitives.rans import Stream

BASIS_BITS = 12  # fraction bits of a basis vector's entries
_MOST_HIDDEN_UNITS = 1024


def scale_bits(size: int) -> int:
    """Coefficients count 2^scale_bits plane units, which keeps the largest within an int16."""
    return (size - 1).bit_length() - 2


class Mapping(NamedTuple):
    """A linear layer, which in a network also takes a layer of ReLU units on the same inputs."""

    output: DenseLayer
    hidden: DenseLayer | None

    def apply(self, inputs: np.ndarray, used: np.ndarray | None = None) -> np.ndarray:
        if self.hidden is None:
            return apply_layer(self.output, inputs, used=used)
        hidden = apply_layer(self.hidden, inputs, rectify=True, used=used)
        counts = None if used is None else np.where(used > 0, used + hidden.shape[1], 0)
        return apply_layer(self.output, np.hstack([hidden, inputs]), used=counts)


class Transform:
    """Decodes what is left of blocks after their means, through a basis or a network."""

    def __init__(self, model: Model, size: int) -> None:
        self.scale_bits, self.area = scale_bits(size), size * size
        # The synthesis of blocks that have kept their mean, which only a basis can make.
        self.whole_block: Mapping | None = None
        if model.kind == "basis":
            basis = model.array("basis", np.int16, None, self.area)
            self.components = len(basis)
            model.require(1 <= len(basis) <= self.area, "basis")
            order = model.array("scan_order", np.int16, len(basis))
            model.require(np.array_equal(np.sort(order), np.arange(len(basis))), "scan_order")
            self.synthesis, self.whole_block = (
                Mapping(DenseLayer(packed(rows), BASIS_BITS - self.scale_bits), None)
                for rows in (basis[order], basis)
            )
        else:
            self.components = model.number("latents", 1, self.area)
            self.synthesis = read_half(model, "decoder", self.components, self.area)

    def decode(
        self, stream: Stream, contexts: Contexts, step: int, grids: tuple[Grid, Grid]
    ) -> np.ndarray:
        read_levels(stream, contexts, step, self.components, *grids)
        grid = grids[0]
        coefficients = np.empty_like(grid.levels[:-1])
        dequantise(grid, step, self.scale_bits, coefficients)
        return self.synthesis.apply(coefficients, grid.counts[:-1])


def read_half(model: Model, name: str, inputs: int, outputs: int) -> Mapping:
    """A network's `encoder` or `decoder`."""
    hidden = model.array(f"{name}_hidden", np.int16, inputs, None)
    units = hidden.shape[1]
    model.require(0 < units <= _MOST_HIDDEN_UNITS and units % WIDTH == 0, f"{name}_hidden")
    output = model.array(f"{name}_output", np.int16, units + inputs, outputs)
    return Mapping(
        DenseLayer(packed(output), model.number(f"{name}_output_shift", 0, MAX_SHIFT)),
        DenseLayer(packed(hidden), model.number(f"{name}_hidden_shift", 0, MAX_SHIFT)),
    )
