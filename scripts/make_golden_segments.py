"""Make the files of tests/golden/segments/ and series/ that are missing, with PYTHONPATH=tests.

Each is named after the start of its source's SHA-256, which decoding must give again. A `.npz`
holds a JPEG stream's outline and its coefficients, apart from how those are coded.
"""

import gzip
import io
from pathlib import Path

import golden
import numpy as np
from jpeg_files import irregular, jpeg, picture, taken_apart
from scientific_files import dicom, dicom_series, fits, nifti, slide, specimen, volume
from uncompressed_files import pillow, tiff, written

import imgcomp

FROZEN = golden.Folder("segments")
RAMP = np.add.outer(np.arange(21), np.arange(19)).astype(np.uint8)
COLOUR = np.dstack([RAMP, 2 * RAMP, 99 - RAMP])
DEEP = COLOUR.astype(np.uint16) * 300
SOURCES = {
    "text": lambda: b"P2 150 100 255\n" + b"".join(b"%d\n" % (n % 50) for n in range(15000)),
    "tiles": lambda: tiff(DEEP, tile=(16, 16), byteorder=">", photometric="rgb") + b"a trailer",
    "bmp": lambda: pillow(COLOUR, "BMP"),
    "bilevel": lambda: pillow(np.kron(RAMP % 3 > 0, np.ones((5, 5), bool)), "PPM"),
    "fortran": lambda: written(np.save, np.asfortranarray(np.stack([DEEP, DEEP + 1]))),
    "slide": lambda: slide(picture(64, 96), 32, label=False),
    "fits": lambda: fits(volume(24, 26, dtype="u2", top=60000), volume(2, 16, 18)),
    "signed": lambda: dicom(volume(1, 20, 24) & 4095, BitsStored=12),
    "gzip": lambda: gzip.compress(nifti(volume(2, 20, 24)), mtime=0),
    "fragments": lambda: specimen("fragments.dcm")[0],
}
STREAMS = {
    "motion": lambda: jpeg("motion jpeg"),
    "restarts": lambda: irregular(
        jpeg("fill bytes"), quirks=range(4), padding=range(256), fill_bytes=range(3)
    ),
    "progressive": lambda: jpeg("broken end-of-band runs"),
}


def make_series(folder: Path) -> None:
    """Its frames are compressed already, so that it shows the templates and nothing else."""
    files = list(dicom_series(3, 1000, compressed=True, repeats=40))
    name = golden.short_hash(b"".join(files))
    with imgcomp.create_pack(folder / f"{name}.imgp") as pack:
        for number, file in enumerate(files):
            pack.add(str(number), file)


if __name__ == "__main__":
    if not (series_folder := golden.FOLDER / "series").exists():
        make_series(series_folder)
    for name, make in FROZEN.missing(SOURCES):
        data = imgcomp.encode_file(source := make())
        contents = gzip.decompress(source) if name == "gzip" else source
        FROZEN.add(name, data, golden.short_hash(contents))
    for name, make in FROZEN.missing(STREAMS):
        start, stream, end = taken_apart(source := make())
        outline = np.frombuffer(stream.outline(), np.uint8)
        np.savez_compressed(file := io.BytesIO(), outline=outline, coefficients=stream.coefficients)
        FROZEN.add(name, file.getvalue(), golden.short_hash(source[start:end]), ".npz")
