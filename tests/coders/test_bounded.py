"""The decoder of release 0.1.0's samples. The golden files check what it decodes."""

import golden
import numpy as np
import pytest

from imgcomp.coders.bounded import Mode, decode_bounded
from imgcomp.errors import DamagedFileError, NewerFormatError
from imgcomp.formats.container import Section, read_container
from imgcomp.formats.fields import ByteReader, varint
from imgcomp.formats.groups import open_group, read_bound, split_groups
from imgcomp.formats.layout import read_layout


@pytest.mark.parametrize("name", ["colour", "int16", "ranked", "runs", "webp"])
def test_damage_is_refused_or_decodes_to_something(name, random):
    reader = ByteReader(read_container(golden.contents(f"bounded_{name}"))[Section.PIXELS])
    layout, _ = read_layout(reader)
    ((_, group),) = split_groups(reader.rest(), layout.channels)
    read_bound(*(opened := open_group(group)))
    data, out, refused = opened[1].source.rest(), np.empty(layout.page_shape, layout.dtype), 0
    for _ in range(200):
        damaged = bytearray(data[: random.choice([len(data), random.integers(len(data)) + 1])])
        damaged[int(len(damaged) * random.random() ** 3)] = random.integers(256)
        try:
            decode_bounded(bytes(damaged), out, int(random.choice([0, 3, 65535])))
        except (DamagedFileError, NewerFormatError):
            refused += 1
    assert refused > 100


@pytest.mark.parametrize(
    "data",
    [
        b"",
        bytes([Mode.RAW, 1, 2, 3]),
        bytes([Mode.WEBP, 0, 0]),
        bytes([Mode.RANKED, 0, 0, 1, 0]),
        bytes([Mode.RANKED, 0, 1]) + varint(1 << 60) + b"\0",
        bytes([Mode.RANKED, 0, 1, 100, 1, 0]),
    ],
)
def test_impossible_tiles_are_refused(data):
    with pytest.raises(DamagedFileError):
        decode_bounded(data, np.empty((4, 4, 1), np.uint16), 0)
