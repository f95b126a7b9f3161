"""A damaged TIFF is refused or keeps its samples, and a crafted container gives an Error or a file.

As a script it runs for the given minutes, best with NUMBA_BOUNDSCHECK=1.
"""

import sys
import time
from contextlib import suppress
from functools import cache

import numpy as np
from pipeline.test_crafted_segments import mutated
from tiff_files import SPECIMENS, samples_of

import imgcomp
from imgcomp.api.container import Container, Decoding
from imgcomp.formats.container import Section, write_container
from imgcomp.pipeline.segments import encode_segments

LIMIT = {"max_pixels": 1 << 16}


@cache
def specimen(name):
    container = Container.from_bytes(imgcomp.encode_file(source := SPECIMENS[name]()))
    return source, container, bytes(container.hollow_tiff(Decoding()))


def with_other_numbers(data, random):
    """Changed in place, and mostly where there are many zeros, as there are among tags."""
    data = np.frombuffer(data, np.uint8).copy()
    places = np.flatnonzero(np.convolve(data == 0, np.ones(8), "same") >= 3)
    for at in random.choice(places, random.geometric(0.5)):
        data[at] = random.choice([0, 1, 2, 3, 4, 8, 16, 255, data[at] ^ 1, random.integers(256)])
    return data.tobytes()


def damage_a_file(random):
    source = with_other_numbers(specimen(random.choice(list(SPECIMENS)))[0], random)
    try:
        data = imgcomp.encode_file(source, effort=1, **LIMIT)
    except imgcomp.Error:
        return
    if (copy := imgcomp.decode_file(data, **LIMIT)) == source:
        return
    try:
        expected = [samples.tobytes() for samples in samples_of(source)]
    except Exception:
        return
    assert [samples.tobytes() for samples in samples_of(copy)] == expected


def craft_a_container(random):
    _, container, hollow = specimen(random.choice(list(SPECIMENS)))
    sections = dict(container.sections)
    if random.random() < 0.3:
        sections[Section.TIFF] = mutated(sections[Section.TIFF], random)
    else:
        hollow = with_other_numbers(hollow, random)
        sections[Section.SEGMENTS] = encode_segments(hollow, effort=1, **LIMIT).section
    with suppress(imgcomp.Error):
        assert Container.from_bytes(data := write_container(sections)).fidelity != "bytes"
        assert imgcomp.decode_file(data, **LIMIT)[:2] == hollow[:2]


def test_damaged_files(random):
    for _ in range(60):
        damage_a_file(random)


def test_crafted_containers(random):
    for _ in range(200):
        craft_a_container(random)


if __name__ == "__main__":
    end, seed = time.monotonic() + 60 * float(sys.argv[1]), int(time.time()) << 16
    while time.monotonic() < end:
        print(seed := seed + 1, end="\r")
        for trial in damage_a_file, craft_a_container:
            trial(np.random.default_rng(seed))
