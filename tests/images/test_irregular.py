"""A flaw that spares the samples makes a file unkeepable. Only lost samples are an error."""

import io
import struct
import tracemalloc
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from images.image_files import (
    assert_survives,
    chunk,
    noise,
    palette_image,
    pillow_file,
    png_file,
    tiff_file,
)
from PIL import Image

import imgcomp
from imgcomp.errors import ImageError
from imgcomp.images import ForeignFormatError, open_image, png_samples, read_array

PIXELS = noise(16, 24)
PNG, JPEG, BMP = (pillow_file(PIXELS, format) for format in ("PNG", "JPEG", "BMP"))
GIF = pillow_file(PIXELS, "GIF", optimize=False)
WEBP = pillow_file(PIXELS, "WEBP", lossless=True, xmp=b"<x>a long note</x>")
TIFF = pillow_file(PIXELS, "TIFF")
PROGRESSIVE = pillow_file(PIXELS, "JPEG", progressive=True)


def patched(data, position, form, *numbers):
    changed = bytearray(data)
    struct.pack_into(form, changed, position, *numbers)
    return bytes(changed)


def with_tag(data, code, value):
    """Another number, or another offset of its values, in one tag of the first page."""
    tag = tifffile.TiffFile(io.BytesIO(data)).pages[0].tags[code]
    return patched(data, tag.offset + 8, "<I", value)


def link_position(data):
    start = int.from_bytes(data[4:8], "little")
    return start + 2 + 12 * int.from_bytes(data[start : start + 2], "little")


def bmp_file(depth, compression, masks, rows):
    head = struct.pack(f"<I2i2H6I{len(masks)}I", 40, 2, 1, 1, depth, compression, *[0] * 5, *masks)
    start = 14 + len(head)
    return b"BM" + struct.pack("<3I", start + len(rows), 0, start) + head + rows


def assert_stored_as(data, pixels):
    image = open_image(data)
    image.check_pixels()
    assert image.unkeepable
    np.testing.assert_array_equal(read_array(data), pixels)


DEFLATED = tiff_file(PIXELS, compression="zlib")
FAX = pillow_file(PIXELS > 99, "TIFF", compression="group4")
FLAWED = {
    "chunk with a digit": (PNG, PNG[:33] + chunk(b"ab1c") + PNG[33:]),
    "text before the header": (PNG, PNG[:8] + chunk(b"tEXt", b"a\0b") + PNG[8:]),
    "cut in the stream's checksum": (PNG, PNG[:-18]),
    "text checksum": (PNG, PNG[:33] + chunk(b"tEXt", b"a\0b")[:-4] + b"oops" + PNG[33:]),
    "end checksum": (PNG, PNG[:-4] + b"oops"),
    "no end chunk": (PNG, PNG[:-12]),
    "junk for an end chunk": (PNG, PNG[:-12] + bytes(range(40))),
    "cut in a last text": (PNG, PNG[:-12] + chunk(b"tEXt", b"a\0bcdef")[:-7]),
    "palette in grey": (PNG, PNG[:33] + chunk(b"PLTE", b"abc") + PNG[33:]),
    "no end marker": (JPEG, JPEG[:-2]),
    "half an end marker": (JPEG, JPEG[:-1]),
    "progressive, no end marker": (PROGRESSIVE, PROGRESSIVE[:-2]),
    "no trailer": (GIF, GIF[:-1]),
    "no terminator": (GIF, GIF[:-2]),
    "junk for a trailer": (GIF, GIF[:-1] + b"junk, and more"),
    "cut in a last comment": (GIF, GIF[:-1] + b"!\xfe\x20abc"),
    "stray byte": (GIF, GIF[:781] + b"?" + GIF[781:]),
    "RIFF too long": (WEBP, patched(WEBP, 4, "<I", len(WEBP))),
    "cut in XMP": (WEBP, WEBP[:-5]),
    "samples start in the palette": (BMP, patched(BMP, 10, "<I", 54)),
    "strip too long": (TIFF, with_tag(TIFF, 279, 70_000)),
    "deflated strip too long": (DEFLATED, with_tag(DEFLATED, 279, 70_000)),
    "text past the end": (DEFLATED, with_tag(DEFLATED, 305, 70_000)),
    "pages in a loop": (TIFF, patched(TIFF, link_position(TIFF), "<I", 8)),
    "empty directory": (TIFF, patched(TIFF, link_position(TIFF), "<I", len(TIFF)) + bytes(6)),
    "link to nowhere": (TIFF, patched(TIFF, link_position(TIFF), "<I", 0xDEADBEEF)),
    "link into the samples": (TIFF, patched(TIFF, link_position(TIFF), "<I", 200)),
    "strip without a length": (DEFLATED, with_tag(DEFLATED, 279, 0)),
    "fax strip too long": (FAX, with_tag(FAX, 279, 70_000)),
    "sample over the maximum": (b"P5 2 1 255\n\1\xf0", b"P5 2 1 100\n\1\xf0"),
    "spare plain samples": (b"P2 2 1 9 1 2", b"P2 2 1 9 1 2 3"),
    "text after plain samples": (b"P2 2 1 9 1 2", b"P2 2 1 9 1 2\nend"),
}


@pytest.mark.parametrize("flaw", FLAWED)
def test_flaws_that_spare_the_samples(flaw):
    sound, flawed = FLAWED[flaw]
    assert open_image(sound).unkeepable is None
    assert_stored_as(flawed, read_array(sound))
    assert imgcomp.decode_file(imgcomp.encode_file(flawed)) == flawed


STRIPS = tiff_file(noise(64, 64), compression="zlib", rowsperstrip=8)
TWO_PAGES = pillow_file(
    Image.fromarray(PIXELS), "TIFF", save_all=True, append_images=[Image.fromarray(PIXELS)]
)
DAMAGED = {
    "samples' checksum": PNG[:-16] + b"oops" + PNG[-12:],
    "too few rows": png_file(2, 3, 8, 0, [b"ab"] * 2),
    "too few wide rows": png_file(1_000_001, 2, 8, 0, [bytes(1_000_001)]),
    "cut between scans": PROGRESSIVE[: PROGRESSIVE.rindex(b"\xff\xc4")],
    "zeros for the rest": JPEG[:-100] + bytes(4096),
    "cut in a strip": TIFF[:-9],
    "cut in a deflated strip": STRIPS[:-99],
    "strips lost": STRIPS[:-2000],
    "page lost": TWO_PAGES[: len(TWO_PAGES) // 2],
    "cut in a tile": tiff_file(noise(64, 64), compression="lzw", tile=(16, 16))[:-99],
    "short LZW strip": with_tag(tiff_file(noise(64, 64), compression="lzw"), 279, 999),
    "short bilevel strip": with_tag(tiff_file(noise(64, 64) > 99, compression="packbits"), 279, 99),
    "depths lost": with_tag(tiff_file(noise(8, 8, 3)), 258, 70_000),
    "bit fields cut short": bmp_file(16, 3, (0xF00, 0xF0, 0xF), b"\1\2"),
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_lost_samples_are_an_error(damage):
    with pytest.raises(ImageError, match="damaged"):
        open_image(DAMAGED[damage]).check_pixels()
    with pytest.raises(ImageError, match="damaged"):
        read_array(DAMAGED[damage])


FRAME = JPEG.index(b"\xff\xc0")
UNDECODABLE = {
    "hierarchical JPEG": patched(JPEG, FRAME + 1, "B", 0xC5),
    "JPEG whose height comes later": patched(JPEG, FRAME + 5, ">H", 0),
    "vendor's compression": with_tag(TIFF, 259, 34713),
    "old JPEG in TIFF": with_tag(TIFF, 259, 6),
    "64-bit BMP": bmp_file(64, 0, (), bytes(16)),
    "PNG in BMP": bmp_file(0, 5, (), PNG),
}


@pytest.mark.parametrize("kind", UNDECODABLE)
def test_kinds_that_cannot_be_decoded_have_no_pages(kind):
    image = open_image(UNDECODABLE[kind])
    assert image.unkeepable and not list(image.pages())
    with pytest.raises(ImageError, match="no pixels that can be read"):
        read_array(UNDECODABLE[kind])


def blank_canvas(format, frames):
    if format == "WEBP":
        dots = [Image.new("RGB", (1, 1), (shade, 0, 0)) for shade in range(frames)]
        data = pillow_file(dots[0], format, save_all=True, append_images=dots[1:], lossless=True)
        return data[:24] + (16_000).to_bytes(3, "little") * 2 + data[30:]
    dot = pillow_file(noise(1, 1), format)
    start = dot.index(b",\0\0\0\0")
    return patched(dot[:start] + dot[start:-1] * frames + b";", 6, "<2H", 31_000, 31_000)


@pytest.mark.parametrize(("format", "frames"), [("GIF", 1), ("GIF", 50), ("WEBP", 50)])
def test_a_huge_blank_canvas_costs_no_memory(format, frames):
    data = blank_canvas(format, frames)
    tracemalloc.start()
    image = open_image(data)
    image.check_pixels()
    assert image.unkeepable and not list(image.pages())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10**7


def test_apples_png():
    rows = zlib.compress(b"\0" + bytes([10, 20, 30, 255, 10, 20, 30, 51]), wbits=-15)
    head = png_file(2, 1, 8, 6, [])[8:33]
    data = PNG[:8] + chunk(b"CgBI", b"P\0 \2") + head + chunk(b"IDAT", rows) + chunk(b"IEND")
    assert_stored_as(data, [[[30, 20, 10, 255], [150, 100, 50, 51]]])


@pytest.mark.parametrize("shape", [(2, 1_000_001), (1_000_001, 1)])
def test_a_png_with_a_side_over_a_million(shape):
    pixels = (np.arange(np.prod(shape)) % 251).astype(np.uint8).reshape(shape)
    assert_survives(pillow_file(pixels, "PNG", compress_level=1), pixels)


@pytest.mark.parametrize("interlace", [0, 1])
@pytest.mark.parametrize(
    ("colour_type", "depth"),
    [(0, 1), (0, 2), (3, 4), *((kind, depth) for kind in (0, 2, 4, 6) for depth in (8, 16))],
)
def test_long_pngs_decode_as_libpng_would(monkeypatch, colour_type, depth, interlace):
    header = png_samples.Header(13, 10, depth, colour_type, interlace=interlace)
    rows = noise(header.stream_bytes, top=4)  # so that any byte is the number of a filter
    pieces = [memoryview(zlib.compress(rows))]
    expected = png_samples.decode_samples(header, pieces)
    monkeypatch.setattr(png_samples, "_LIBPNG_LONGEST_SIDE", 0)
    np.testing.assert_array_equal(png_samples.decode_samples(header, pieces), expected, strict=True)


@pytest.mark.parametrize(
    ("data", "pixels"),
    [
        (bmp_file(16, 3, (0xF00, 0xF0, 0xF), b"\x23\1\x0f\0"), [[17, 34, 51], [0, 0, 255]]),
        (
            bmp_file(16, 6, (0xF00, 0xF0, 0xF, 0xF000), b"\x23\x41\x0f\0"),
            [[17, 34, 51, 68], [0, 0, 255, 0]],
        ),
        (
            bmp_file(32, 3, (1023 << 20, 1023 << 10, 1023), struct.pack("<2I", 1023 << 20, 512)),
            [[255, 0, 0], [0, 0, 128]],
        ),
    ],
)
def test_bmp_with_any_bit_fields(data, pixels):
    assert_stored_as(data, [pixels])


def test_an_os2_bmp_has_its_palette():
    head = struct.pack("<I4H", 12, 2, 1, 1, 1) + bytes([1, 2, 3, 4, 5, 6])
    image = open_image(b"BM" + struct.pack("<3I", 36, 0, 32) + head + b"\x80\0\0\0")
    assert next(image.training_pages()).tolist() == [[[6, 5, 4], [3, 2, 1]]]


@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_subsampled_ycbcr_without_jpeg(orientation):
    luma = noise(8, 8)
    blocks = luma.reshape(4, 2, 4, 2).swapaxes(1, 2).reshape(16, 4)
    units = np.pad(blocks, ((0, 0), (0, 2)), constant_values=128).tobytes()
    data = tiff_file(
        iter([zlib.compress(units)]),
        shape=(8, 8, 3),
        dtype=np.uint8,
        photometric="ycbcr",
        compression="zlib",
        extratags=[(274, "H", 1, orientation)],
    )
    assert_stored_as(with_tag(data, 530, 0x20002), np.dstack([luma] * 3))


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("block", [b"\1\2", b"gain=3.5", b"gain=3.5" * 1000])
def test_a_block_that_no_tag_accounts_for(compression, block):
    data = tiff_file(PIXELS, compression=compression)
    (start,) = tifffile.TiffFile(io.BytesIO(data)).pages[0].dataoffsets
    for filling in block, bytes(len(block)):
        moved = with_tag(data[:start] + filling + data[start:], 273, start + len(block))
        assert bool(open_image(moved).unkeepable) == any(filling)
        np.testing.assert_array_equal(read_array(moved), PIXELS)


@pytest.mark.parametrize("options", [{}, {"compression": "tiff_lzw"}, {"big_tiff": True}])
def test_what_pillow_leaves_between_pages_is_no_block(options):
    page = palette_image(16)
    data = pillow_file(page, "TIFF", save_all=True, append_images=[page], dpi=(9, 9), **options)
    assert_survives(data, np.stack([page, page])[..., None])


@pytest.mark.parametrize("rows", [8, 16])
@pytest.mark.parametrize("compression", [None, "zlib", "lzw", "packbits", "zstd"])
def test_a_last_strip_that_is_filled_up(compression, rows):
    pixels = noise(16, 24, 3)
    data = tiff_file(pixels, compression=compression, rowsperstrip=rows, metadata=None)
    assert_survives(with_tag(data, 257, 13), pixels[:13])


def test_a_directory_that_was_written_anew_leaves_no_block():
    directory = DEFLATED[8 : link_position(DEFLATED) + 4]
    padded = DEFLATED + bytes(len(DEFLATED) % 2)
    assert_survives(patched(padded, 4, "<I", len(padded)) + directory, PIXELS)


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        *(
            (name, lambda pixels, format=format: pillow_file(pixels, format))
            for name, format in [
                *[("JPEG 2000", "JPEG2000"), ("PostScript", "EPS")],
                *((name, name) for name in ("ICO", "QOI", "PDF", "PCX", "TGA", "SGI", "DDS")),
            ]
        ),
        ("JPEG XL", imagecodecs.jpegxl_encode),
        ("JPEG XR", imagecodecs.jpegxr_encode),
        ("JPEG-LS", imagecodecs.jpegls_encode),
        ("HEIC", lambda pixels: b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"),
        ("SVG", lambda pixels: b'<?xml version="1.0"?>\n<!-- a > b --><!DOCTYPE svg []><svg x="">'),
    ],
)
def test_foreign_formats_are_named(name, encode):
    with pytest.raises(ForeignFormatError, match=f"the {name} format"):
        open_image(bytes(encode(noise(16, 16, 3))))
