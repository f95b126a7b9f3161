"""Small image files made by script, and the trip through a description and back."""

import io
import struct
import zlib

import imagecodecs
import numpy as np
import tifffile
from PIL import Image

from imgcomp.images import (
    Description,
    default_extension,
    format_of_extension,
    open_image,
    read_array,
    write_image,
)


def noise(*shape, dtype=np.uint8, top=None):
    limits = np.iinfo(dtype)
    return np.random.default_rng(0).integers(limits.min, top or limits.max, shape, dtype, True)


def pillow_file(pixels, format, **options):
    file = io.BytesIO()
    image = Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels
    image.save(file, format, **options)
    return file.getvalue()


def tiff_file(pixels, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, pixels, **options)
    return file.getvalue()


def npy_file(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def palette_image(colours):
    image = Image.fromarray(noise(9, 11, top=colours - 1))
    image.putpalette(noise(colours, 3).tobytes())
    return image


def chunk(name, content=b""):
    return len(content).to_bytes(4) + name + content + zlib.crc32(name + content).to_bytes(4)


def png_file(width, height, depth, colour_type, rows, before=b"", after=b"", interlace=0):
    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlace)
    samples = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows)))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + before + samples + after + chunk(b"IEND")


def pillow(data):
    image = Image.open(io.BytesIO(data))
    is_grey = image.format == "AVIF" and imagecodecs.avif_decode(data).shape == image.size[::-1]
    return image.convert("L") if is_grey and image.mode == "RGB" else image  # as older ones give it


def seen(data):
    return np.asarray(pillow(data).convert("RGBA"))


def rewritten(data, format=None, *, strip=False, expand=False):
    with open_image(data, strip=strip) as image:
        assert image.unkeepable is None
        image = image.expanded() if expand else image
        description = Description.from_bytes(image.description.to_bytes())
        format = format or format_of_extension(default_extension(description, image.layout))
        file = io.BytesIO()
        write_image(file, image.pages(), image.layout, description, format)
    return file.getvalue()


def assert_survives(data, pixels):
    copy = rewritten(data)
    for file in data, copy:
        np.testing.assert_array_equal(read_array(file), pixels, strict=True)
    assert open_image(copy).description == open_image(data).description
    return copy
