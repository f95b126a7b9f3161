"""Scalar quantisers for a fixed number of bits, fitted to an image's own coefficients."""

from typing import NamedTuple

import numpy as np

from imgcomp.formats.fields import BitReader, BitWriter

MOST_BITS = 12
_BENDS = 16
_SAMPLE = 1 << 14


class Quantiser(NamedTuple):
    """2^bits values within centre ± span, crowding towards the centre as `bend` grows."""

    bits: int
    centre: int
    span: int = 0
    bend: int = 0

    def values(self) -> np.ndarray:
        return _values(self.bits, self.centre, self.span, self.bend)

    def quantise(self, coefficients: np.ndarray) -> np.ndarray:
        values = self.values()
        return np.searchsorted((values[1:] + values[:-1]) / 2, coefficients)

    def write(self, header: BitWriter) -> None:
        header.put(self.bits, 4)
        if self.bits:
            header.put(self.centre, 16)
            header.put(self.span, 16)
            header.put(self.bend, 4)


def read_quantiser(header: BitReader) -> Quantiser:
    if bits := header.get(4):
        return Quantiser(bits, header.get_signed(16), header.get(16), header.get(4))
    return Quantiser(0, 0)


def bits_by_log_variance(variances: np.ndarray, distortion: float) -> np.ndarray:
    """bᵢ = max(0, ½·log₂(σᵢ² / D)), in whole bits."""
    ideal = 0.5 * np.log2(np.maximum(variances, 1e-9) / distortion)
    return np.rint(ideal).clip(0, MOST_BITS).astype(int)


def fit_quantiser(coefficients: np.ndarray, bits: int) -> Quantiser:
    """Try a grid of spans and bends about the likely centres, for the least squared error."""
    if bits == 0:
        return Quantiser(0, 0)
    low, high = int(coefficients.min()), int(coefficients.max())
    sample = np.sort(coefficients[:: len(coefficients) // _SAMPLE + 1]).astype(np.float64)
    centres = np.rint([sample.mean(), np.median(sample), (low + high) / 2]).astype(np.int64)
    reach = np.maximum(high - centres, centres - low)
    shares = np.geomspace(min(0.05 * 2**bits / 4, 0.7), 1.3, 20)
    centre = centres[:, None, None, None]
    span = np.rint(reach[:, None] * shares).clip(0, 65535).astype(np.int64)[:, :, None, None]
    bend = np.arange(_BENDS)[:, None]
    # The best shape hardly changes beyond 7 bits, and the search would grow with the values.
    values = _values(min(bits, 7), centre, span, bend)
    cuts = np.searchsorted(sample, (values[..., 1:] + values[..., :-1]) / 2)
    cuts = np.pad(cuts, [(0, 0)] * 3 + [(1, 1)], constant_values=(0, len(sample)))
    sums = np.diff(np.concatenate([[0], np.cumsum(sample)])[cuts])
    errors = (values * (values * np.diff(cuts) - 2 * sums)).sum(axis=-1)
    which, share, best_bend = np.unravel_index(errors.argmin(), errors.shape)
    best_span = int(span[which, share, 0, 0])
    if bits > 7:  # a sample can miss the extremes, whose error would now outweigh the rest
        best_span = int(reach[which])
    return Quantiser(bits, int(centres[which]), best_span, int(best_bend))


def _values(
    bits: int, centre: np.ndarray | int, span: np.ndarray | int, bend: np.ndarray | int
) -> np.ndarray:
    """With u evenly spaced in (−1, 1) and a = bend/16: centre + span · u(1 − a) / (1 − a|u|)."""
    count = 1 << bits
    odd = 2 * np.arange(count) + 1 - count
    offsets = span * np.abs(odd) * (_BENDS - bend) // (_BENDS * count - bend * np.abs(odd))
    return (centre + np.sign(odd) * offsets).clip(-32768, 32767)
