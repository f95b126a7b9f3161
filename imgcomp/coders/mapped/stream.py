"""The bytes of mapped samples: their holes, their maps and their integers."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from imgcomp.coders.mapped.fields import restore_from_fields
from imgcomp.coders.mapped.holes import decode_holes, encode_holes, places_of
from imgcomp.coders.mapped.integers import (
    GroupDecoder,
    GroupEncoder,
    Kind,
    Mapping,
    decode_integers,
    decode_rising,
    encode_integers,
    encode_rising,
    unknown_map,
)
from imgcomp.coders.mapped.lattice import restore_from_lattice
from imgcomp.coders.mapped.steps import restore_from_steps
from imgcomp.coders.mapped.table import restore_from_table
from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import Buffer, ByteReader, join_parts

_ONE_MAP, _MAP_PER_PLANE = 0, 1


class Mapped(NamedTuple):
    """Arrays are (pages, H, W, C)."""

    samples: np.ndarray
    integers: np.ndarray
    holes: np.ndarray
    maps: bytes

    @classmethod
    def of_whole(cls, samples: np.ndarray, mapping: Mapping) -> Self:
        return cls(samples, mapping.integers, mapping.holes, bytes([_ONE_MAP]) + mapping.data)

    @classmethod
    def of_planes(cls, samples: np.ndarray, mappings: Sequence[Mapping]) -> Self:
        integers, holes = np.empty(samples.shape, np.int32), np.empty(samples.shape, bool)
        for own, own_holes, mapping in zip(
            *map(planes_of, (integers, holes)), mappings, strict=True
        ):
            own[...], own_holes[...] = mapping.integers, mapping.holes
        maps = join_parts([mapping.data for mapping in mappings])
        return cls(samples, integers, holes, bytes([_MAP_PER_PLANE]) + maps)

    def head(self) -> bytes:
        """All that comes before the integers."""
        return join_parts([encode_holes(self.samples, self.holes), self.maps, b""])


def planes_of(samples: np.ndarray) -> list[np.ndarray]:
    """Views of each page's channels in turn, as (1, H, W, 1)."""
    pages, _, _, channels = samples.shape
    return [samples[at : at + 1, ..., own : own + 1] for at, own in np.ndindex(pages, channels)]


def encode_mapped(mapped: Mapped, encode: GroupEncoder) -> bytes:
    return mapped.head() + encode_integers(mapped.integers, mapped.holes, encode)


def encode_table(table: np.ndarray, mapping: Mapping, encode: GroupEncoder) -> bytes:
    return Mapped.of_whole(table, mapping).head() + encode_rising(mapping.integers, encode)


def decode_mapped(
    data: Buffer, out: np.ndarray, decode: GroupDecoder, *, is_table: bool = False
) -> None:
    """Fill `out`, which is contiguous."""
    hole_part, map_part, integer_part = ByteReader(data).parts(3)
    places = places_of(hole_sets := decode_holes(hole_part, out))
    if is_table:
        integers = decode_rising(integer_part, out.shape, decode)
    else:
        integers = decode_integers(integer_part, out.shape, places, decode)
    restore = partial(_restore, decode=decode, is_table=is_table)
    if (sharing := (reader := ByteReader(map_part)).byte()) == _ONE_MAP:
        restore(reader.rest(), integers, places, out)
    elif sharing == _MAP_PER_PLANE:
        maps = reader.parts(len(out) * out.shape[3])
        hole_planes = [None] * len(maps) if places is None else planes_of(places)
        planes = zip(maps, planes_of(integers), hole_planes, planes_of(out), strict=True)
        for own_map, own_integers, own_holes, plane in planes:
            restore(own_map, own_integers, own_holes, whole := np.empty(plane.shape, plane.dtype))
            plane[...] = whole
    else:
        raise unknown_map()
    for hole_set in hole_sets:
        hole_set.fill(out)


def _restore(
    data: Buffer,
    integers: np.ndarray,
    holes: np.ndarray | None,
    out: np.ndarray,
    decode: GroupDecoder,
    is_table: bool,
) -> None:
    if (kind := (reader := ByteReader(data)).byte()) > max(Kind):
        raise unknown_map()
    if kind == Kind.LATTICE and out.dtype in (np.float32, np.float64):
        restore_from_lattice(reader, integers, holes, out, decode)
    elif kind == Kind.FIELDS and out.dtype.kind == "f":
        restore_from_fields(reader, integers, holes, out)
    elif kind == Kind.STEPS and out.dtype.kind in "iu":
        restore_from_steps(reader, integers, holes, out, decode)
    elif kind == Kind.TABLE and not is_table:
        restore_from_table(
            reader, integers, out, partial(decode_mapped, decode=decode, is_table=True)
        )
    else:
        raise DamagedFileError("the file is damaged: its map does not suit its samples")
