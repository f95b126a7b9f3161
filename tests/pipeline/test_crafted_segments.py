"""Damaged JPEG files come back the same, and crafted sections give an Error or the right file.

As a script it runs for the given minutes, best with NUMBA_BOUNDSCHECK=1.
"""

import sys
import time
from contextlib import suppress
from functools import cache

import numpy as np
import pytest
import scientific_files
from jpeg_files import KINDS, jpeg
from uncompressed_files import FILES

from imgcomp.errors import Error
from imgcomp.formats import compression
from imgcomp.formats.fields import ByteReader, join_parts, varint
from imgcomp.formats.segments import take_head
from imgcomp.images import open_image
from imgcomp.images.sample_places import find_places
from imgcomp.pipeline.segments import decode_segments, encode_segments

LIMIT = {"max_pixels": 1 << 16}
SPECIMENS = [
    *KINDS,
    *FILES,
    *scientific_files.INSERTED,
    "one bit.dcm",
    "bare sign.dcm",
    "units.fits",
]
TELLING_BYTES = [0, 1, 2, 3, 4, 0x10, 0x11, 0x3F, 0x44, 0x7F, 0x80, 0xC2, 0xC4, 0xD0, 0xDA, 0xFF]


def mutated(data, random):
    data = bytearray(data)
    for _ in range(random.geometric(0.5)):
        markers = [at for at, byte in enumerate(data) if byte == 0xFF]
        if markers and random.random() < 0.5:
            at = min(random.choice(markers) + random.integers(1, 20), len(data))
        else:
            at = random.integers(len(data) + 1)
        source, length = random.integers(len(data) + 1), random.geometric(0.05)
        match random.integers(8):
            case 0:
                del data[at : at + length]
            case 1:
                data[at:at] = data[source : source + length]
            case 2:
                data[at : at + 1] = varint(1 << int(random.integers(63)))
            case 3 | 4:
                data[at : at + 1] = [random.choice(TELLING_BYTES)]
            case _:
                data[at : at + 1] = [byte ^ 1 << random.integers(8) for byte in data[at : at + 1]]
    return bytes(data)


def damage_a_jpeg(random):
    data = mutated(jpeg(random.choice(list(KINDS))), random)
    section = encode_segments(data, effort=1, **LIMIT).section
    assert b"".join(decode_segments(section, **LIMIT)) == data


@cache
def specimen(name):
    data = jpeg(name) if name in KINDS else FILES.get(name) or scientific_files.specimen(name)[0]
    places, pages, inserts = (), [], []
    if name not in KINDS:
        with open_image(data) as image:
            places, inserts = find_places(data, image) or (), list(image.inserts())
            pages = list(image.pages()) if places else []
    reader = ByteReader(encode_segments(data, places, inserts, effort=1, **LIMIT).section)
    head = take_head(reader)
    *streams, packed = map(bytes, reader.parts(1 + (reader.varint() if head.has_parts else 0)))
    script = b"".join(compression.unpack_blocks(packed))
    return data, pages, head, streams, script


def craft_a_section(random):
    """Most changes are to the unpacked script, since few would get through its compression."""
    data, pages, head, streams, script = specimen(random.choice(SPECIMENS))
    target = random.choice(["script", "streams", "section"], p=[0.7, 0.15, 0.15])
    if random.random() < 0.2:
        head = head._replace(file_size=1 << int(random.integers(63)))
    if target == "script":
        reach = random.choice([40, len(script)])
        script = mutated(script[:reach], random) + script[reach:]
    if target == "streams":
        streams = [mutated(stream, random) for stream in streams]
    parts = join_parts([*streams, b"".join(compression.pack_blocks([script], 1, 1))])
    section = head.to_bytes() + varint(len(streams)) * head.has_parts + parts
    section = mutated(section, random) if target == "section" else section
    with suppress(Error):
        assert b"".join(decode_segments(section, pages, **LIMIT)) == data


@pytest.mark.parametrize("attempt", [damage_a_jpeg, craft_a_section])
def test_crafted_input(attempt):
    for seed in range(400):
        attempt(np.random.default_rng(seed))


if __name__ == "__main__":
    seed = first = time.time_ns()
    while time.process_time() < 60 * float(sys.argv[1]):
        for attempt in damage_a_jpeg, craft_a_section:
            try:
                attempt(np.random.default_rng(seed := seed + 1))
            except BaseException:
                print(f"{attempt.__name__} fails with seed {seed}")
                raise
    print(f"{seed - first} attempts")
