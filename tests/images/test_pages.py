"""A file of several pages gives them all, and nothing that is not a page."""

import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from images.image_files import chunk, noise, npy_file, pillow, pillow_file, tiff_file
from PIL import Image, ImageSequence

from imgcomp.errors import ImageError, LimitError
from imgcomp.images import open_image, read_array


def tiff_of(*pages, **file_options):
    """Each page is an array, or an array and its options."""
    file = io.BytesIO()
    with tifffile.TiffWriter(file, **file_options) as writer:
        for page in pages:
            pixels, options = page if isinstance(page, tuple) else (page, {})
            writer.write(pixels, **options)
    return file.getvalue()


def assert_stored_stack(data, expected):
    image = open_image(data)
    assert image.unkeepable and not image.is_ragged
    assert (image.shape, image.page_count) == (expected.shape, len(expected))
    np.testing.assert_array_equal(read_array(data), expected, strict=True)
    image.check_pixels()


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "truncate": True},
        {"imagej": True, "truncate": True, "byteorder": ">"},
        {"truncate": True},
        {"volumetric": True, "tile": (2, 16, 16), "compression": "zlib"},
        {"volumetric": True},
    ],
)
def test_stacks_with_one_directory(options):
    stack = noise(6, 17, 9, dtype=np.uint16)
    assert_stored_stack(tiff_file(stack, **options), stack[..., None])


def test_a_stack_with_one_directory_that_lost_pages_is_damaged():
    with pytest.raises(ImageError, match="after 4 of its 6 pages"):
        open_image(tiff_file(noise(6, 20, 20), imagej=True, truncate=True)[:-500])


def test_a_page_saved_with_its_stacks_description_is_one_page():
    data = pillow_file(noise(20, 20), "TIFF", description="ImageJ=1.53t\nimages=50\nslices=50\n")
    assert (open_image(data).page_count, open_image(data).unkeepable) == (1, None)


@pytest.mark.parametrize("options", [{}, {"ome": True}])
def test_series_that_are_alike_make_one_stack(options):
    stack = noise(7, 8, 9).astype(np.float32)
    data = tiff_of(stack[:2], stack[2:], **options)
    np.testing.assert_array_equal(read_array(data), stack[..., None], strict=True)


@pytest.mark.parametrize("subifds", [None, 1])
def test_levels_thumbnails_and_masks_are_not_pages(subifds):
    first, second = noise(2, 16, 16)
    small = noise(8, 8), {"subfiletype": 1}
    mask = np.ones((16, 16), bool), {"subfiletype": 4, "photometric": "mask"}
    data = tiff_of((first, {"subifds": subifds}), small, mask, second)
    assert_stored_stack(data, np.stack([first, second])[..., None])


def test_the_picture_below_a_thumbnail_is_the_page():
    data = tiff_of((noise(4, 4, 3), {"subfiletype": 1, "subifds": 1}), noise(16, 16))
    np.testing.assert_array_equal(read_array(data), noise(16, 16))


@pytest.mark.parametrize(("shape", "pages"), [((8, 13), 1), ((13, 8), 2)])
def test_an_unmarked_sub_image_is_a_level_only_if_it_has_the_same_shape(shape, pages):
    assert open_image(tiff_of((noise(15, 25), {"subifds": 1}), noise(*shape))).page_count == pages


def test_a_slides_unmarked_levels_are_not_pages():
    options = {"description": "Aperio Image Library", "metadata": None}
    data = tiff_of((noise(32, 32, 3), options), (noise(8, 8, 3), options))
    np.testing.assert_array_equal(read_array(data), noise(32, 32, 3))


def test_an_mpo_is_its_first_picture():
    image = Image.fromarray(noise(16, 16, 3))
    data = pillow_file(image, "MPO", save_all=True, append_images=[image.resize((8, 8))])
    np.testing.assert_array_equal(read_array(data), pillow(data))


@pytest.mark.parametrize("format", ["tiff", "pnm"])
@pytest.mark.parametrize("other", [noise(4, 5, 1), noise(8, 9, 3), noise(8, 9, 1, dtype="u2")])
def test_pages_that_differ_come_one_by_one(format, other):
    pages = [noise(8, 9, 1), other, ~noise(8, 9, 1)]
    plain = [page.squeeze() for page in pages]
    data = tiff_of(*plain) if format == "tiff" else b"".join(pillow_file(p, "PPM") for p in plain)
    image = open_image(data)
    assert image.is_ragged and image.unkeepable and image.page_count == 3
    for found, page in zip(image.pages(), pages, strict=True):
        np.testing.assert_array_equal(found, page, strict=True)
    np.testing.assert_array_equal(list(image.training_pages()), pages[::2])
    with pytest.raises(ImageError, match=r"3 pages differ.*index"):
        read_array(data)


def test_every_page_is_under_the_limit():
    with pytest.raises(LimitError):
        open_image(tiff_of(noise(2, 2), noise(30, 30)), max_pixels=899)


def test_the_limit_bounds_a_whole_array_that_is_larger_than_its_file():
    stack = np.zeros((5, 100, 100), np.uint8)
    assert len(read_array(tiff_file(stack), max_pixels=10_000)) == 5
    with pytest.raises(LimitError, match="together"):
        read_array(tiff_file(stack, compression="zlib"), max_pixels=49_999)


def test_several_images_in_one_pnm():
    data = b"P5 2 1 255\n\1\2" + b"\nP2 2 1 255 # plain\n3 4\n" + b"P5 2 1 255\n\5\6"
    assert_stored_stack(data, np.arange(1, 7, dtype=np.uint8).reshape(3, 1, 2, 1))
    with pytest.raises(ImageError, match="cut short"):
        open_image(data[:-1])


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shape", [(), (5,), (2, 3, 4, 5, 6), (2, 1, 3, 2, 4, 5)])
def test_arrays_of_any_rank(shape, order):
    array = np.array(noise(*shape), order=order)
    assert open_image(npy_file(array)).page_count == np.prod(shape[:-2])
    np.testing.assert_array_equal(read_array(npy_file(array)), array, strict=True)


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
@pytest.mark.parametrize("format", ["PNG", "GIF", "WEBP", "AVIF"])
def test_animations_give_the_frames_that_pillow_shows(format, mode):
    frames = np.repeat(noise(1, 12, 14, len(mode), top=1) * 255, 3, axis=0)
    frames[1, 2:5, 3:9, :3], frames[2, 6:, 5:, :3] = 80, 160  # so that only parts are stored
    first, *rest = map(Image.fromarray, frames)
    data = pillow_file(first, format, save_all=True, append_images=rest)
    shown = [frame.convert(mode) for frame in ImageSequence.Iterator(pillow(data))]
    assert_stored_stack(data, np.stack(shown))
    assert open_image(data).is_animation
    with pytest.raises(ImageError, match="damaged"):
        open_image(data[:-60]).check_pixels()


@pytest.mark.parametrize(("disposal", "left_behind"), [(0, (2667, 49151)), (1, (0, 0)), (2, None)])
def test_deep_apng_frames_are_blended_and_disposed_of(disposal, left_behind):
    def frame(number, width, left, disposal, blending, grey):
        control = struct.pack(">5I2H2B", number, width, 1, left, 0, 1, 1, disposal, blending)
        rows = zlib.compress(b"\0" + struct.pack(">2H", grey, 32767) * width)
        samples = (
            chunk(b"fdAT", (number + 1).to_bytes(4) + rows) if number else chunk(b"IDAT", rows)
        )
        return chunk(b"fcTL", control) + samples

    head = chunk(b"IHDR", struct.pack(">2I5B", 2, 1, 16, 4, 0, 0, 0))
    head += chunk(b"acTL", struct.pack(">2I", 3, 0))
    frames = [
        frame(0, 2, 0, 0, 0, 2000),
        frame(1, 1, 0, disposal, 1, 3000),
        frame(3, 1, 1, 0, 0, 7),
    ]
    data = b"\x89PNG\r\n\x1a\n" + head + b"".join(frames) + chunk(b"IEND")
    under = 2000, 32767
    expected = [[under, under], [(2667, 49151), under], [left_behind or under, (7, 32767)]]
    assert_stored_stack(data, np.array(expected, np.uint16)[:, None])
    with pytest.raises(ImageError, match="cut short"):
        open_image(data[: data.index(frames[2])])


def test_deep_avif_frames_keep_their_bits():
    frames = noise(2, 16, 16, 3, dtype=np.uint16, top=1023)
    data = bytes(imagecodecs.avif_encode(frames, bitspersample=10, numthreads=1))
    assert_stored_stack(data, imagecodecs.avif_decode(data))
