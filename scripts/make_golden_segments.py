"""Make the files of tests/golden/segments/ that are missing. Run it with PYTHONPATH=tests.

Each is named after the start of its source's SHA-256, which decoding must give again.
"""

import hashlib
from pathlib import Path

import numpy as np
from uncompressed_files import pillow, tiff, written

import imgcomp

FOLDER = Path(__file__).parents[1] / "tests/golden/segments"
RAMP = np.add.outer(np.arange(21), np.arange(19)).astype(np.uint8)
COLOUR = np.dstack([RAMP, 2 * RAMP, 99 - RAMP])
DEEP = COLOUR.astype(np.uint16) * 300
SOURCES = {
    "text": lambda: b"P2 150 100 255\n" + b"".join(b"%d\n" % (n % 50) for n in range(15000)),
    "tiles": lambda: tiff(DEEP, tile=(16, 16), byteorder=">", photometric="rgb") + b"a trailer",
    "bmp": lambda: pillow(COLOUR, "BMP"),
    "bilevel": lambda: pillow(np.kron(RAMP % 3 > 0, np.ones((5, 5), bool)), "PPM"),
    "fortran": lambda: written(np.save, np.asfortranarray(np.stack([DEEP, DEEP + 1]))),
}

if __name__ == "__main__":
    for name, make in SOURCES.items():
        if not any(FOLDER.glob(f"{name}-*")):
            digest = hashlib.sha256(source := make()).hexdigest()[:16]
            (FOLDER / f"{name}-{digest}.imgc").write_bytes(imgcomp.encode_file(source))
