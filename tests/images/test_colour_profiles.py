import io
import struct

import imagecodecs
import numpy as np
import pytest
from images.image_files import chunk, noise, pillow, pillow_file, png_file, rewritten
from PIL import Image, ImageCms

from imgcomp.errors import OutputError
from imgcomp.images import open_image

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
WIDE = imagecodecs.cms_profile("adobergb")
LINEAR = chunk(b"gAMA", (100_000).to_bytes(4))


def mid_grey(chunks, channels=3):
    return png_file(1, 1, 8, 0 if channels == 1 else 2, [b"\x80" * channels], before=chunks)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("format", ["jpeg", "tiff", "webp", "avif"])
def test_gamma_becomes_a_profile(format, channels):
    copy = pillow(rewritten(mid_grey(LINEAR, channels), format))
    profile = io.BytesIO(copy.info["icc_profile"])
    seen = ImageCms.profileToProfile(copy, profile, SRGB, outputMode="RGB")
    assert seen.getpixel((0, 0)) == pytest.approx((188, 188, 188), abs=2)


@pytest.mark.parametrize("format", ["bmp", "pnm"])
def test_formats_without_a_profile_take_only_srgb(format):
    pixels, exif = noise(4, 4, 3), Image.Exif()
    exif[34665] = {40965: {1: "R03"}}
    for data in (
        pillow_file(pixels, "PNG", icc_profile=WIDE),
        pillow_file(pixels, "JPEG", exif=exif.tobytes()),
        mid_grey(LINEAR),
    ):
        with pytest.raises(OutputError, match="colour space"):
            rewritten(data, format)
    for data in (
        pillow_file(pixels, "PNG", icc_profile=SRGB.tobytes()),
        mid_grey(chunk(b"gAMA", (45455).to_bytes(4))),
    ):
        np.testing.assert_array_equal(pillow(rewritten(data, format)), pillow(data))


def test_hdr_codes_stay_in_png():
    with pytest.raises(OutputError, match="colour space"):
        rewritten(mid_grey(chunk(b"cICP", b"\x09\x10\0\1")), "tiff")


def test_a_gif_profile_goes_along_to_png():
    pieces = [WIDE[start : start + 255] for start in range(0, len(WIDE), 255)]
    block = b"!\xff\x0bICCRGBG1012" + b"".join(bytes([len(piece)]) + piece for piece in pieces)
    data = pillow_file(noise(4, 4), "GIF")[:-1] + block + b"\0;"
    assert pillow(rewritten(data, "png")).info["icc_profile"] == WIDE
    assert rewritten(data).count(block) == 1


def test_a_calibrated_bmp_is_not_rebuilt():
    data = bytearray(rewritten(pillow_file(noise(4, 4, 4), "PNG"), "bmp"))
    struct.pack_into("<I36x3I", data, 70, 0, *[1 << 16] * 3)
    assert "calibrated" in open_image(bytes(data)).unkeepable


def test_orientation_in_xmp_turns_the_pixels():
    data = pillow_file(noise(4, 6), "JPEG", xmp=b'<a tiff:Orientation="8"/>')
    assert pillow(rewritten(data, "bmp")).size == (4, 6)
