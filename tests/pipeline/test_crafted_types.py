"""Mapped samples with a correct checksum but wrong contents. Run as a script to go on longer."""

import sys
import time

import golden
import numpy as np

import imgcomp
from imgcomp.formats.container import Section, read_container, write_container

FILES = [path.read_bytes() for path in sorted((golden.FOLDER / "types").iterdir())]


def decodes_when_mutated(data, random):
    """Any exception but imgcomp's own is a failure."""
    body = bytearray(read_container(data)[Section.PIXELS])
    for _ in range(random.integers(1, 3)):
        place = int(len(body) * random.random() ** 3)  # mostly the heads of the maps
        body[place : place + random.choice([0, 1, 1, 1, 1])] = random.bytes(1)
    try:
        imgcomp.decode(write_container({Section.PIXELS: bytes(body)}), threads=1, max_pixels=50_000)
    except imgcomp.Error:
        return False
    return True


def test_crafted_maps_decode_or_are_refused(random):
    outcomes = [decodes_when_mutated(data, random) for data in FILES for _ in range(100)]
    assert 0 < np.mean(outcomes) < 0.9


if __name__ == "__main__":
    deadline, seed = time.monotonic() + float(sys.argv[1]), 0
    while time.monotonic() < deadline:
        seed += 1
        decodes_when_mutated(FILES[seed % len(FILES)], np.random.default_rng(seed))
    print(seed, "files without a fault")
