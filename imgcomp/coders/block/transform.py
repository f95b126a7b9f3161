"""Bases and networks: blocks to coefficients, and back."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from imgcomp.coders.block.contexts import Contexts, Grid, Trace
from imgcomp.coders.block.levels import code_levels, dequantise
from imgcomp.coders.block.offsets import Leak, leak_of
from imgcomp.formats.model import Model
from imgcomp.primitives.fixed_point import MAX_SHIFT, WIDTH, DenseLayer, apply_layer, packed
from imgcomp.primitives.rans import Stream

BASIS_BITS = 12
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
    """Codes what is left of blocks after their means, through a basis or a network."""

    def __init__(self, model: Model, size: int, on_gpu: bool = False) -> None:
        self.scale_bits = scale_bits(size)
        # Analysis and synthesis for blocks that keep their mean, which only a basis can take.
        self.whole_block: tuple[Mapping, Mapping] | None = None
        self.leak: Leak | None = None
        if model.kind == "basis":
            basis = model.array("basis", np.int16, None, size * size)
            self.components = len(basis)
            model.require(1 <= len(basis) <= size * size, "basis")
            order = model.array("scan_order", np.int16, len(basis))
            model.require(np.array_equal(np.sort(order), np.arange(len(basis))), "scan_order")
            self.analysis, self.synthesis = self._basis_mappings(basis[order])
            self.whole_block = self._basis_mappings(basis)
            self.leak = leak_of(basis / (1 << BASIS_BITS))
        else:
            self.components = model.number("latents", 1, size * size)
            self.analysis = _read_network(model, "encoder", size * size, self.components)
            self.synthesis = _read_network(model, "decoder", self.components, size * size)
        self._on_gpu = on_gpu
        self._gpu_mappings: dict[bool, Callable[[np.ndarray], np.ndarray]] = {}

    @property
    def symbols_per_block(self) -> int:
        return 2 * self.components + 2

    def coefficients(self, blocks: np.ndarray, whole: bool = False) -> np.ndarray:
        """`whole` blocks have kept their mean."""
        mapping = self.whole_block[0] if whole and self.whole_block else self.analysis
        if not self._on_gpu:
            return mapping.apply(blocks)
        if whole not in self._gpu_mappings:
            from imgcomp.coders.block.cuda.transform import GpuMapping

            self._gpu_mappings[whole] = GpuMapping(mapping).apply
        return self._gpu_mappings[whole](blocks)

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
        (source,) = analysis
        code_levels(stream, contexts, step, self.scale_bits, self.components, *grids, source, trace)

    def decode(
        self, stream: Stream, contexts: Contexts, step: int, grids: tuple[Grid, Grid]
    ) -> np.ndarray:
        code_levels(stream, contexts, step, self.scale_bits, self.components, *grids, None, None)
        grid = grids[0]
        coefficients = np.empty_like(grid.levels[:-1])
        dequantise(grid, step, self.scale_bits, coefficients)
        return self.synthesis.apply(coefficients, grid.counts[:-1])

    def _basis_mappings(self, basis: np.ndarray) -> tuple[Mapping, Mapping]:
        return (
            Mapping(DenseLayer(packed(basis.T), BASIS_BITS + self.scale_bits), None),
            Mapping(DenseLayer(packed(basis), BASIS_BITS - self.scale_bits), None),
        )


def _read_network(model: Model, name: str, inputs: int, outputs: int) -> Mapping:
    hidden = model.array(f"{name}_hidden", np.int16, inputs, None)
    units = hidden.shape[1]
    model.require(0 < units <= _MOST_HIDDEN_UNITS and units % WIDTH == 0, f"{name}_hidden")
    output = model.array(f"{name}_output", np.int16, units + inputs, outputs)
    return Mapping(
        DenseLayer(packed(output), model.number(f"{name}_output_shift", 0, MAX_SHIFT)),
        DenseLayer(packed(hidden), model.number(f"{name}_hidden_shift", 0, MAX_SHIFT)),
    )
