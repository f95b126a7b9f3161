"""Scalar quantisers for a fixed number of bits, whose values are companded."""

from typing import NamedTuple

import numpy as np

from imgcomp.formats.fields import BitReader, BitWriter

BENDS = 16  # as many as its four bits hold


class Quantiser(NamedTuple):
    """2^bits values within centre ± span, crowding towards the centre as `bend` grows."""

    bits: int
    centre: int
    span: int = 0
    bend: int = 0

    def values(self) -> np.ndarray:
        return companded_values(self.bits, self.centre, self.span, self.bend)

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


def companded_values(
    bits: int, centre: np.ndarray | int, span: np.ndarray | int, bend: np.ndarray | int
) -> np.ndarray:
    """With u evenly spaced in (−1, 1) and a = bend/16: centre + span · u(1 − a) / (1 − a|u|)."""
    count = 1 << bits
    odd = 2 * np.arange(count) + 1 - count
    offsets = span * np.abs(odd) * (BENDS - bend) // (BENDS * count - bend * np.abs(odd))
    return (centre + np.sign(odd) * offsets).clip(-32768, 32767)
