"""From components back to bands: all that a decoder needs."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import ByteReader, varint
from imgcomp.primitives.fixed_point import DenseLayer, apply_layer, packed
from imgcomp.threads import spans

MOST_BANDS = 1024
SPAN_BITS = 12  # components count in 4096ths of each band's span
WEIGHT_BITS = 14
BLOCK_SIDE = 8
WIDEST_SPAN = 1 << 24
_COARSEST_GRAIN = 1 << WEIGHT_BITS
_SAMPLES_AT_ONCE = 1 << 18


class Mix(NamedTuple):
    """band[c] = means[c] + spans[c] / 2¹² · Σₖ component[k] · grains[k] · matrix[k, c] / 2¹⁴."""

    means: np.ndarray  # (C,) int64
    spans: np.ndarray  # (C,) int64
    grains: np.ndarray  # (K,) int64: a weak component does not repay a fine row
    matrix: np.ndarray  # (K, C) int16

    def head(self, dtype: np.dtype) -> bytes:
        """All but the matrix, which is coded as samples are."""
        means = self.means - np.iinfo(dtype).min
        numbers = np.concatenate([[len(self.grains)], means, self.spans, self.grains])
        return b"".join(map(varint, numbers.tolist()))

    @classmethod
    def read_head(cls, reader: ByteReader, bands: int, dtype: np.dtype) -> Self:
        """The matrix is still to be filled."""

        def numbers(count: int, highest: int) -> np.ndarray:
            found = np.array([reader.varint() for _ in range(count)], np.int64)
            if bands > MOST_BANDS or (found > highest).any():
                raise DamagedFileError("the file is damaged: its mix of bands is out of range")
            return found

        limits, count = np.iinfo(dtype), numbers(1, 2 * bands).item()
        means = numbers(bands, limits.max - limits.min) + limits.min
        widths, grains = numbers(bands, WIDEST_SPAN), numbers(count, _COARSEST_GRAIN)
        return cls(means, widths, grains, np.empty((count, bands), np.int16))

    @property
    def weights(self) -> np.ndarray:
        return (self.matrix * self.grains[:, None]).astype(np.int16)

    def sums(self, components: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Of (K, H, W) int16: runs of rows, each with its (h, W, C) bands in component units."""
        (count, height, width), bands = components.shape, len(self.means)
        paired = max(count + count % 2, 2)  # the kernel reads its inputs in pairs
        layer = DenseLayer(packed(np.pad(self.weights, ((0, paired - count), (0, 0)))), WEIGHT_BITS)
        for rows in row_runs((height, width, bands)):
            inputs = np.zeros((rows.stop - rows.start, width, paired), np.int16)
            inputs[:, :, :count] = components[:, rows].transpose(1, 2, 0)
            outputs = apply_layer(layer, inputs.reshape(-1, paired))
            yield rows, outputs.reshape(len(inputs), width, -1)[:, :, :bands]

    def to_pixels(self, components: np.ndarray, out: np.ndarray) -> None:
        """Fill (H, W, C)."""
        limits, half = np.iinfo(out.dtype), 1 << SPAN_BITS - 1
        for rows, sums in self.sums(components):
            samples = (sums * self.spans + half >> SPAN_BITS) + self.means
            out[rows] = samples.clip(limits.min, limits.max)


def row_runs(shape: tuple[int, ...]) -> list[slice]:
    """Of (H, W, C) samples, in whole blocks. Wider types are only ever made for one of these."""
    height, width, bands = shape
    return spans(height, (_SAMPLES_AT_ONCE // (width * bands * BLOCK_SIDE) + 1) * BLOCK_SIDE)
