"""Small uncompressed image files of every layout."""

import io

import numpy as np
import tifffile
from PIL import Image


def noise(*shape, dtype="u1", below=None):
    values = np.random.default_rng(0).integers(0, below or 256 ** np.dtype(dtype).itemsize, shape)
    return values.astype(dtype)


def written(write, *arguments, **options):
    write(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


def tiff(array, **options):
    return written(tifffile.imwrite, array, **options)


def pillow(array, format, mode=None, **options):
    image = Image.fromarray(array)
    return written((image.convert(mode) if mode else image).save, format, **options)


FILES = {
    "strips": tiff(noise(90, 31, 3), rowsperstrip=1),
    "big-endian": tiff(noise(40, 31, dtype="i2"), byteorder=">"),
    "tiles": tiff(noise(70, 50, 3, dtype="u2"), tile=(32, 16), photometric="rgb"),
    "planes": tiff(noise(3, 40, 31), photometric="rgb", planarconfig="separate", rowsperstrip=7),
    "pages": tiff(noise(5, 40, 31), photometric="minisblack", bigtiff=True),
    "imagej": tiff(noise(6, 40, 31, dtype="u2"), imagej=True),
    "volume": tiff(noise(5, 40, 31), volumetric=True, tile=(2, 16, 16), photometric="minisblack"),
    "trailer": tiff(noise(60, 51)) + b"\x01\x02",
    "white is zero": tiff(noise(60, 51), photometric="miniswhite"),
    "bilevel": tiff(noise(200, 203, below=2).astype(bool)),
    "bgr": pillow(noise(40, 31, 3), "BMP"),
    "bgra": pillow(noise(40, 31, 4), "BMP"),
    "grey bmp": pillow(noise(200, 131), "BMP"),
    "bilevel bmp": pillow(noise(200, 203), "BMP", "1"),
    "ppm": pillow(noise(40, 31, 3), "PPM"),
    "two ppms": pillow(noise(40, 31, 3), "PPM") * 2,
    "deep pgm": b"P5 # remark\n31 40 65535\n" + noise(40, 31, dtype="u2").tobytes(),
    "pbm": pillow(noise(200, 203), "PPM", "1"),
    "npy": written(np.save, noise(40, 31, 3, dtype=">u2")),
    "column": written(np.save, noise(4000, 1)),
    "fortran": written(np.save, np.asfortranarray(noise(40, 31, 3, dtype="i2"))),
    "fortran stack": written(np.save, np.asfortranarray(noise(4, 20, 31, 2, dtype="u2"))),
}
