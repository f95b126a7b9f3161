"""Any floats as integers, by their sign, exponent and fraction.

A float's bits are in order but logarithmic: they leap where data cross zero, and bend a slope.
So below an exponent, the *knee*, the integer is instead the float in units of the knee's last bit.
The bits under that unit are noise, and are stored as they are.
"""

from typing import NamedTuple, Self

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from imgcomp.coders.mapped.integers import Kind, Mapping, bits_of, flat, put_where
from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import ByteReader, varint
from imgcomp.jit.decorators import as_int, inline, kernel

_INTEGER_BITS = 31


class Fields(NamedTuple):
    knee: int = 1  # a biased exponent
    zeros: int = 0  # the lowest bits of every sample, which are left out
    stored: int = 0  # the bits above those, which are stored as they are even above the knee

    @classmethod
    def read(cls, reader: ByteReader, dtype: np.dtype) -> Self:
        fields, form = cls(reader.varint(), reader.byte(), reader.byte()), np.finfo(dtype)
        if not 0 < fields.knee < 1 << form.nexp or fields.zeros + fields.stored > form.nmant:
            raise DamagedFileError("the file is damaged: its floats' fields are out of range")
        return fields

    def to_bytes(self) -> bytes:
        return varint(self.knee) + bytes([self.zeros, self.stored])

    def reaching(self, largest: np.floating) -> Self:
        """With enough bits stored that this magnitude's integer fits, as a double's may not."""
        fraction_bits = np.finfo(largest.dtype).nmant
        octaves = max(exponent_of(largest) - self.knee, 0) + 2
        width = ((octaves << fraction_bits - self.zeros) + 1).bit_length()
        return self._replace(stored=max(width - _INTEGER_BITS, 0))

    def split(self, samples: np.ndarray, holes: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
        """The integers; and the stored bits, in words, with their number."""
        integers = np.empty(samples.shape, np.int32)
        words = np.zeros(samples.nbytes // 8 + 2, np.uint64)
        bits = flat(bits_of(samples))
        count = _split(bits, flat(holes), *self._sizes(samples.dtype), integers.reshape(-1), words)
        return integers, words, count

    def _sizes(self, dtype: np.dtype) -> tuple[int, ...]:
        """The kernels' arguments."""
        fraction_bits = np.finfo(dtype).nmant - self.zeros
        unit_exponent = self.knee + self.stored - fraction_bits
        # The unit's own bits, which are a denormal's if its exponent is too low.
        unit = max(unit_exponent, 1) << fraction_bits >> max(1 - unit_exponent, 0)
        return self.knee, self.zeros, self.stored, fraction_bits, (unit - 1).bit_length()


def exponent_of(value: np.floating) -> int:
    """Biased, as in its bits."""
    return int(bits_of(np.abs([value]))[0]) >> np.finfo(value.dtype).nmant


def map_by_fields(samples: np.ndarray, holes: np.ndarray, fields: Fields) -> Mapping:
    """Exactly. All that is not finite must be among the holes."""
    if fields.zeros:
        holes = holes | (bits_of(samples) & (1 << fields.zeros) - 1 != 0)
    integers, words, count = fields.split(samples, holes)
    stored = words[: count // 64 + 1].astype("<u8").tobytes().rstrip(b"\0")
    return Mapping(integers, holes, bytes([Kind.FIELDS]) + fields.to_bytes() + stored)


def restore_from_fields(
    reader: ByteReader, integers: np.ndarray, holes: np.ndarray | None, out: np.ndarray
) -> None:
    fields, stored = Fields.read(reader, out.dtype), reader.rest()
    words = np.zeros(len(stored) // 8 + 3, "<u8")  # the last two stand for all the zeros after
    words.view(np.uint8)[: len(stored)] = stored
    if holes is not None:
        put_where(holes, 0, integers := np.ascontiguousarray(integers))  # so that they take no bits
    _join(flat(integers), words, *fields._sizes(out.dtype), bits_of(out).reshape(-1))


@kernel
def _split(
    bits: np.ndarray,
    holes: np.ndarray,
    knee: int,
    zeros: int,
    stored: int,
    fraction_bits: int,
    tiny_bits: int,
    integers: np.ndarray,
    words: np.ndarray,
) -> int:
    """Flat floats, as `bits_of`, to int32 and zeroed uint64 `words`. Returns the bits in those.

    An integer's magnitude is 0 for a zero, 1 for what is under one unit, and else the units plus 1.
    """
    position, magnitude_mask = 0, ~(-1 << 8 * bits.itemsize - 1)
    for index in range(len(bits)):
        sample = 0 if holes[index] else as_int(bits[index])
        magnitude = (sample & magnitude_mask) >> zeros
        exponent = min(max(magnitude >> fraction_bits, 1), knee)
        significand = magnitude - (exponent - 1 << fraction_bits)
        width = min(stored + knee - exponent, 63)
        units = significand >> width
        low = significand - (units << width)
        if units == 0:
            low, width = magnitude, tiny_bits if magnitude else 0
        units += magnitude > 0
        integers[index] = ~units if sample < 0 else units
        words[position >> 6] |= np.uint64(low << (position & 63))
        words[(position >> 6) + 1] |= np.uint64(low >> 1 >> (63 - (position & 63)))
        position += width
    return position


@kernel
def _join(
    integers: np.ndarray,
    words: np.ndarray,
    knee: int,
    zeros: int,
    stored: int,
    fraction_bits: int,
    tiny_bits: int,
    bits: np.ndarray,
) -> None:
    """Undo `_split`. `words` ends with two zeros."""
    position, sign = as_int(0), -1 << 8 * bits.itemsize - 1
    plain_from = 1 << (32 if stored else fraction_bits)
    for index in range(len(integers)):
        integer = as_int(integers[index])
        units = (~integer if integer < 0 else integer) - 1
        if units >= plain_from:  # the usual case, and a quick one
            magnitude = units + (knee - 1 << fraction_bits)
        else:
            width, magnitude = 0 if units < 0 else tiny_bits, 0
            if units > 0:
                shortfall = fraction_bits - stored - (63 - leading_zeros(units))
                below = min(max(shortfall, 0), knee - 1)
                width = stored + below
                magnitude = (knee - 1 - below << fraction_bits) + (units << width)
            magnitude += _bits_at(words, position) & ~(-1 << width)
            position += width
        bits[index] = magnitude << zeros & ~sign | (sign if integer < 0 else 0)


@inline
def _bits_at(words: np.ndarray, position: int) -> int:
    """The 64 bits from `position` on, lowest first."""
    at, shift = min(position >> 6, len(words) - 2), np.uint64(position & 63)
    return as_int(words[at] >> shift | words[at + 1] << np.uint64(1) << (np.uint64(63) - shift))
