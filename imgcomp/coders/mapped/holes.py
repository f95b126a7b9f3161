"""Holes: samples that are kept apart, bit for bit, such as NaN, no-data and what a map misses."""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.mapped.integers import GroupDecoder, GroupEncoder, bits_of
from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import Buffer, ByteReader, join_parts

_MOST_NAMED = 15
_REPEATS_TO_NAME = 8  # fewer do not repay a label of their own


class Holes(NamedTuple):
    """The mask is 0 at data. Label i stands for `values[i - 1]`, up to the `named`-th; the label
    after that stands for each of the other values in turn.
    """

    mask: np.ndarray
    values: np.ndarray  # as `bits_of`
    named: int

    @property
    def places(self) -> np.ndarray:
        return self.mask if self.mask.dtype == bool else self.mask > 0

    def fill(self, out: np.ndarray) -> None:
        if self.mask.dtype == bool and self.named:
            np.copyto(bits_of(out), self.values[0], where=self.mask)
            return
        labels = self.mask[places := self.places].view(np.uint8)
        is_listed = labels > self.named
        if np.count_nonzero(is_listed) != len(self.values) - self.named:
            raise DamagedFileError("the file is damaged: its holes do not match their values")
        values = self.values.take(labels - 1, mode="clip")
        values[is_listed] = self.values[self.named :]
        bits_of(out)[places] = values


def encode_holes(samples: np.ndarray, holes: np.ndarray, encode: GroupEncoder) -> bytes:
    if not len(values := bits_of(samples)[holes]):
        return b""
    distinct, counts = np.unique(values, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_NAMED]
    named = distinct[commonest[counts[commonest] >= _REPEATS_TO_NAME]]
    labels = np.full(len(values), len(named) + 1, np.uint8)
    for label, value in enumerate(named, 1):
        labels[values == value] = label
    kept = np.concatenate([named, values[labels > len(named)]])
    if (mask := holes).dtype != _mask_type(len(named), len(kept)):
        mask = np.zeros(holes.shape, np.uint8)
        mask[holes] = labels
    stored = kept.astype(kept.dtype.newbyteorder("<")).tobytes()
    return bytes([len(named)]) + join_parts([stored, encode(mask, None)])


def decode_holes(data: Buffer, out: np.ndarray, decode: GroupDecoder) -> Holes | None:
    """For samples like those of `out`."""
    if not data:
        return None
    named = (reader := ByteReader(data)).byte()
    stored, group = reader.parts(2)
    if len(stored) % out.itemsize or len(stored) < max(named, 1) * out.itemsize:
        raise DamagedFileError("the file is damaged: the values of its holes are cut short")
    values = np.frombuffer(stored, f"<i{out.itemsize}").astype(f"i{out.itemsize}")
    decode(group, mask := np.empty(out.shape, _mask_type(named, len(values))), None)
    return Holes(mask, values, named)


def _mask_type(named: int, values: int) -> np.dtype:
    return np.dtype(bool if named + (values > named) == 1 else np.uint8)
