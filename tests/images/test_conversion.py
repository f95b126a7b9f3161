"""A converted file follows its own format's specification."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from images.image_files import chunk, noise, pillow, pillow_file, png_file, rewritten, tiff_file
from PIL import Image, ImageCms

from imgcomp.images import Description, open_image, read_array
from imgcomp.images.metadata import Metadata
from imgcomp.images.tiff_directory import EXIF, Dialect, Field, parse_exif

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))


def jpeg_with(marker, prefix, block, step=65000):
    parts = [prefix + block[at : at + step] for at in range(0, len(block), step)]
    extra = b"".join(bytes([255, marker]) + (len(part) + 2).to_bytes(2) + part for part in parts)
    return pillow_file(noise(8, 8), "JPEG", extra=extra)


@pytest.mark.parametrize("size", [100, 600_000])
def test_pillow_opens_a_png_with_a_photoshop_block_of_any_size(size):
    block = b"8BIM" + struct.pack(">HHI", 2000, 0, size) + noise(size).tobytes()
    copy = rewritten(jpeg_with(0xED, b"Photoshop 3.0\0", block))
    assert bytes.fromhex(pillow(copy).text["Raw profile type 8bim"].split(None, 2)[2]) == block
    assert Metadata.of(open_image(rewritten(copy, "jpeg")).description).photoshop == block


@pytest.mark.parametrize("format", ["png", "jpeg", "tiff", "webp"])
@pytest.mark.parametrize(("length", "step"), [(40, 30), (150_000, 65000)])
def test_exif_that_runs_on_into_more_segments(format, length, step):
    exif = Image.Exif()
    exif[270] = "x" * length
    copy = rewritten(jpeg_with(0xE1, b"Exif\0\0", exif.tobytes()[6:], step), format)
    assert pillow(copy).getexif()[270] == "x" * length
    assert b"jpSg" not in copy


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_comments_read_the_same_in_png(encoding):
    comment = "Zürich".encode(encoding)
    for data in pillow_file(noise(8, 8), "JPEG", comment=comment), b"P5#%s\n1 1 255 a" % comment:
        copy = rewritten(data, "png")
        assert pillow(copy).text["Comment"] == "Zürich"
        assert pillow(rewritten(copy, "jpeg")).info["comment"] == comment
        assert b"#" + comment in rewritten(copy, "pnm")


@pytest.mark.parametrize("channels", [(), (3,)])
@pytest.mark.parametrize("bits", [9, 12, 15])
@pytest.mark.parametrize("source", ["tiff", "jpeg", "pnm"])
def test_deep_samples_fill_pngs_range(source, bits, channels):
    top = 2**bits - 1
    pixels = noise(6, 8, *channels, dtype=np.uint16, top=top)
    pixels[0, 0], pixels[0, 1] = 0, top
    if source == "pnm":
        data = b"P%d 8 6 %d\n" % (5 + len(channels), top) + pixels.astype(">u2").tobytes()
    elif source == "tiff":
        data = tiff_file(pixels, bitspersample=bits)
    else:
        data = bytes(imagecodecs.jpeg8_encode(pixels, bitspersample=bits, lossless=True))
    pixels, copy = read_array(data), rewritten(data, "png")
    np.testing.assert_array_equal(read_array(copy), np.rint(pixels * (65535 / top)))
    np.testing.assert_array_equal(read_array(copy) >> 16 - bits, pixels)
    assert chunk(b"sBIT", bytes([bits]) * (channels or (1,))[0]) in copy
    assert b"\n%d\n" % top in rewritten(data, "pnm")
    for format in "tiff", "pnm", "npy":
        np.testing.assert_array_equal(read_array(rewritten(data, format)), pixels)


@pytest.mark.parametrize(
    ("data", "expected"),
    [(b"P2 3 1 1000 0 500 1000", [0, 32768, 65535]), (b"P2 3 1 100 0 20 100", [0, 51, 255])],
)
def test_any_maximum_of_a_pgm_is_white(data, expected):
    copy = rewritten(data, "png")
    assert read_array(copy).tolist() == [expected] and b"sBIT" not in copy


@pytest.mark.parametrize("format", ["png", "jpeg", "tiff", "avif", "webp"])
@pytest.mark.parametrize(("mode", "space"), [("L", "rgb"), ("RGB", "gray"), ("L", "gray")])
def test_the_profile_suits_the_image_and_keeps_its_tones(format, mode, space):
    primaries = [0.64, 0.33, 1, 0.3, 0.6, 1, 0.15, 0.06, 1] if space == "rgb" else None
    linear = imagecodecs.cms_profile(
        space, whitepoint=[0.3127, 0.329, 1], primaries=primaries, gamma=1.0
    )
    data = pillow_file(Image.new("L", (8, 8), 128).convert(mode), "JPEG", icc_profile=linear)
    copy = pillow(rewritten(data, format))
    profile = copy.info["icc_profile"]
    assert profile[16:20] == (b"GRAY" if copy.mode == "L" else b"RGB ")
    seen = ImageCms.profileToProfile(copy, io.BytesIO(profile), SRGB, outputMode="RGB")
    assert seen.getpixel((0, 0)) == pytest.approx((188, 188, 188), abs=2)


def test_a_grey_image_with_srgbs_profile_keeps_every_level():
    data = pillow_file(Image.linear_gradient("L"), "JPEG", icc_profile=SRGB.tobytes())
    copy = pillow(rewritten(data))
    profile = io.BytesIO(copy.info["icc_profile"])
    seen = ImageCms.profileToProfile(copy, profile, SRGB, outputMode="RGB")
    assert np.abs(np.asarray(seen, int)[..., 1] - copy).max() <= 1


@pytest.mark.parametrize(
    ("density", "expected"),
    [
        (None, [(1, 1), (1, 1), 1]),
        ((2, 3, 0), [(2, 1), (3, 1), 1]),
        ((200, 300, 1), [(200, 100), (300, 100), 3]),
    ],
)
def test_tiff_gets_its_required_resolution(density, expected):
    before = chunk(b"pHYs", struct.pack(">IIB", *density)) if density else b""
    copy = rewritten(png_file(1, 1, 8, 0, [b"\7"], before), "tiff")
    tags = tifffile.TiffFile(io.BytesIO(copy)).pages[0].tags
    assert [tags[code].value for code in (282, 283, 296)] == expected


def test_exifs_utf8_text_goes_along_to_tiff():
    text = Field(129, "Zoë Müller\0".encode())
    exif = b"Exif\0\0" + Dialect().to_exif({315: text, EXIF: {42032: text}})
    copy = rewritten(pillow_file(noise(8, 8), "JPEG", exif=exif), "tiff")
    for file in copy, rewritten(copy):
        tags = parse_exif(file)[1]
        assert tags[315] == tags[EXIF][42032] == text


def test_a_deep_jpeg_matches_its_description_by_the_first_release():
    data = imagecodecs.jpeg8_encode(noise(8, 8, dtype=np.uint16, top=4095), bitspersample=12)
    now, then = open_image(bytes(data)).description, Description("jpeg", lossless_format=False)
    assert now.depth == 12
    assert (now.comparable_to(then), now.comparable_to(now)) == (then, now)
