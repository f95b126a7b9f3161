"""A damaged scientific file comes back as it was, whatever its library makes of it.

As a script it runs for the given minutes, best with NUMBA_BOUNDSCHECK=1.
"""

import gzip
import sys
import time
import warnings
from contextlib import suppress

import numpy as np
from scientific_files import INSERTED, PLACED, specimen

import imgcomp
from imgcomp.images.description import SCIENTIFIC
from imgcomp.images.signatures import format_of_content

LIMIT = {"max_pixels": 1 << 20}
TELLING_BYTES = b"\0\x01\x02\x08\x10 -09=\x7f\x80\xfe\xff"


def mutate_a_file(random):
    source = bytearray(specimen(random.choice([*PLACED, *INSERTED]))[0])
    for _ in range(random.geometric(0.4)):
        at = random.integers(min(random.choice([100, 600, 3000, len(source)]), len(source)))
        source[at] = random.choice([random.integers(256), random.choice(list(TELLING_BYTES))])
    source = bytes(source[: random.integers(len(source))] if random.random() < 0.1 else source)
    format = format_of_content(source)
    is_gzipped = format == "nifti" and random.random() < 0.5
    options = {"max_error": 9} if random.random() < 0.2 else {}
    with warnings.catch_warnings(action="error"):
        try:
            given = gzip.compress(source) if is_gzipped else source
            data = imgcomp.encode_file(given, effort=1, **LIMIT, **options)
        except imgcomp.Error as error:
            assert format not in SCIENTIFIC or isinstance(error, imgcomp.LimitError), error
            return
        back = imgcomp.decode_file(data, **LIMIT)
        with suppress(imgcomp.Error):
            imgcomp.decode(data, **LIMIT)
    if format in SCIENTIFIC:
        back = gzip.decompress(back) if is_gzipped else back
        assert len(back) == len(source) if options and format != "dicom" else back == source


def test_mutated_files_come_back():
    for seed in range(200):
        mutate_a_file(np.random.default_rng(seed))


if __name__ == "__main__":
    seed = first = time.time_ns()
    while time.process_time() < 60 * float(sys.argv[1]):
        try:
            mutate_a_file(np.random.default_rng(seed := seed + 1))
        except BaseException:
            print(f"it fails with seed {seed}")
            raise
    print(f"{seed - first} attempts")
