"""What is refused, what is stored, and that bad input raises only our own errors."""

import io
import random
import zlib
from contextlib import suppress

import imagecodecs
import numpy as np
import pytest
from images.image_files import (
    chunk,
    noise,
    npy_file,
    palette_image,
    pillow_file,
    png_file,
    rewritten,
    tiff_file,
)

from imgcomp.errors import DamagedFileError, Error, ImageError, LimitError, OutputError
from imgcomp.formats.layout import Layout
from imgcomp.images import (
    Description,
    NotAnImageError,
    default_extension,
    is_image_name,
    open_image,
    read_array,
    write_image,
)
from imgcomp.images.description import MAX_BYTES, WRITTEN

FILES = {
    "png": pillow_file(palette_image(16), "PNG", transparency=1, dpi=(72, 72)),
    "jpeg": pillow_file(noise(40, 40, 3), "JPEG", comment=b"hi", dpi=(72, 72)),
    "tiff": tiff_file(noise(2, 9, 11), compression="zlib"),
    "webp": pillow_file(noise(9, 11, 3), "WEBP", lossless=True, xmp=b"<x/>"),
    "avif": pillow_file(noise(9, 11, 3), "AVIF"),
    "bmp": pillow_file(palette_image(16), "BMP"),
    "gif": pillow_file(palette_image(16), "GIF"),
    "pnm": pillow_file(noise(9, 11, 3), "PPM"),
    "npy": npy_file(noise(2, 9, 11, 1)),
    "pfm": b"Pf\n11 9\n-1.0\n" + noise(9, 11).astype("<f4").tobytes(),
}


def mutated(data, generator):
    changed = bytearray(data)
    for _ in range(generator.randint(1, 3)):
        changed[generator.randrange(min(len(data), 300))] = generator.randrange(256)
    return bytes(changed)


def test_content_decides_the_format(tmp_path):
    path = tmp_path / "-a\né.JPG"
    path.write_bytes(FILES["png"])
    with open_image(path) as image:
        assert is_image_name(path) and image.description.format == "png"
    with pytest.raises(ImageError, match="No such file"):
        open_image(tmp_path / "absent.png")


@pytest.mark.parametrize(
    "data", [b"", bytes(999), b"<html><svg>", b"BMI,weight,height\n1,2,3\n", b"P1 was here", b"{}"]
)
def test_other_content_is_not_an_image(data):
    with pytest.raises(NotAnImageError, match="not an image"):
        open_image(data)


@pytest.mark.parametrize("format", WRITTEN)
def test_a_truncated_file_is_an_error_unless_all_its_samples_are_there(format):
    data = FILES[format]
    for lost in [*range(1, 30), *range(30, len(data), 7)]:
        try:
            pixels = read_array(data[:-lost])
        except ImageError:
            continue
        assert lost < 30 and open_image(data[:-lost]).unkeepable
        np.testing.assert_array_equal(pixels, read_array(data))


def test_a_jpeg_with_a_hole_is_an_error():
    with pytest.raises(ImageError, match="ends early"):
        read_array(FILES["jpeg"][:-300] + b"\xff\xd9")


@pytest.mark.parametrize("format", WRITTEN)
def test_the_limit_is_checked_on_opening(format):
    with pytest.raises(LimitError):
        open_image(FILES[format], max_pixels=98)


def test_the_limit_is_ours_and_not_pillows():
    assert open_image(png_file(20_000, 20_000, 8, 0, [b""])).width == 20_000
    with pytest.raises(LimitError):
        open_image(png_file(2**31 - 1, 2**31 - 1, 8, 0, [b""]))


@pytest.mark.parametrize("format", WRITTEN)
def test_trailing_data_is_unkeepable(format):
    assert open_image(FILES[format]).unkeepable is None
    assert open_image(FILES[format] + b"\0\0\0\x10ftypmp42a film").unkeepable


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (npy_file(np.ones((4, 4), np.complex64)), np.complex64),
        (imagecodecs.avif_encode(np.ones((4, 4, 3), np.uint16), bitspersample=10), np.uint16),
        (png_file(4, 4, 8, 0, [bytes(4)] * 4, chunk(b"caBX", b"signed")), np.uint8),
    ],
    ids=["complex", "deep avif", "chunk that is unsafe to copy"],
)
def test_unkeepable_images_can_still_be_read(data, dtype):
    assert open_image(data).unkeepable
    assert read_array(data).dtype == dtype


@pytest.mark.parametrize(
    "array", [np.array(["text"]), np.array([[{}]]), np.zeros((0, 3), np.uint8)]
)
def test_arrays_that_are_no_images_are_unkeepable(array):
    image = open_image(npy_file(array))
    assert image.unkeepable and image.layout is None and not list(image.pages())


@pytest.mark.parametrize(
    ("shape", "dtype", "extension"),
    [
        ((4, 5, 4), "u2", ".png"),
        ((4, 5), "i2", ".tif"),
        ((4, 5, 7), "u1", ".tif"),
        ((2, 4, 5, 1), "u1", ".tif"),
    ],
)
def test_bare_arrays_get_a_format_that_holds_them(shape, dtype, extension):
    pixels, layout, file = noise(*shape, dtype=dtype), Layout(shape, np.dtype(dtype)), io.BytesIO()
    assert default_extension(None, layout) == extension
    pages = pixels.reshape(-1, *layout.page_shape)
    write_image(file, pages, layout, None, "png" if extension == ".png" else "tiff")
    np.testing.assert_array_equal(read_array(file.getvalue()), pixels, strict=True)
    with pytest.raises(OutputError, match="JPEG cannot hold"):
        write_image(io.BytesIO(), pages, layout, None, "jpeg")


def test_alpha_is_never_dropped_to_fit_a_format():
    for format in "jpeg", "pnm", "gif":
        with pytest.raises(OutputError, match="cannot hold"):
            rewritten(pillow_file(noise(4, 4, 4), "PNG"), format)


@pytest.mark.parametrize("format", WRITTEN)
def test_mutated_files_and_descriptions_raise_only_our_errors(format):
    generator, refusals = random.Random(0), 0
    image = open_image(FILES[format])
    pages = list(image.pages())
    for _ in range(100):
        try:
            read_array(mutated(FILES[format], generator), max_pixels=10**5)
        except Error:
            refusals += 1
        records = [(name, mutated(data, generator)) for name, data in image.description.records]
        with suppress(Error):
            description = Description(format, tuple(records))
            write_image(io.BytesIO(), pages, image.layout, description, generator.choice(WRITTEN))
    assert refusals


def test_a_description_distrusts_its_bytes():
    bomb = zlib.compress(bytes(MAX_BYTES + 5), level=1, wbits=-15)
    for data in b"", b"\0tEXt\x05ab", b"\x80\xff\xff", b"\x80" + bomb:
        with pytest.raises(DamagedFileError):
            Description.from_bytes(data)
