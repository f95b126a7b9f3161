"""Compressed TIFF files come back with their samples, tags and structure."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from images.image_files import pillow_file
from PIL import Image
from tiff_files import (
    SPECIMENS,
    VENDOR_BLOCK,
    VENDOR_TAG,
    assert_same,
    blocks_of,
    cog,
    colour,
    grey,
    halved,
    pyramid,
    resized,
    samples_of,
    strips_first,
    structure_of,
    with_exif,
    with_vendor_block,
    written,
)

import imgcomp
from imgcomp.api.container import Container
from imgcomp.formats.blobs import LazyBytes
from imgcomp.images import read_array
from imgcomp.images.tiff_directory import LONG, Dialect
from imgcomp.images.tiff_rewriting.relocation import Blocks, relocated
from imgcomp.images.tiff_rewriting.structure import Structure


def round_trip(source, fidelity="samples", **options):
    data = imgcomp.encode_file(source, **options)
    assert Container.from_bytes(data).fidelity == fidelity
    return data, imgcomp.decode_file(data)


def first_page(data):
    return tifffile.TiffFile(io.BytesIO(data)).pages.first


@pytest.mark.parametrize("name", SPECIMENS)
def test_structures(name):
    data, copy = round_trip(source := SPECIMENS[name]())
    assert_same(copy, source)
    if name != "series":
        assert imgcomp.decode(data).tobytes() == read_array(source).tobytes()
        assert Container.from_bytes(data).layout.shape == read_array(source).shape


@pytest.mark.parametrize(
    "compression", ["lzw", "deflate", "zstd", "lzma", "packbits", "png", "lerc"]
)
@pytest.mark.parametrize(
    "options", [{"tile": (32, 48)}, {"rowsperstrip": 16}], ids=["tiles", "strips"]
)
def test_compressions(compression, options):
    source = pyramid(colour(), compression=compression, **options)
    assert_same(round_trip(source)[1], source)


def test_lossless_webp_keeps_the_colours_of_transparent_pixels():
    pixels = np.dstack([colour(), np.uint8(grey() > 100) * 255])
    source = pyramid(pixels, compression="webp", compressionargs={"lossless": True}, tile=(16, 16))
    assert_same(round_trip(source)[1], source)


@pytest.mark.parametrize("dtype", ["i1", "i2", "u4", "i8", "f2", "f4", "f8", "c8"])
@pytest.mark.parametrize("order", "<>")
def test_sample_types(dtype, order):
    predictor = dtype not in ("c8", "i8")
    source = pyramid(
        grey(dtype),
        lambda level: level[::2, ::2],
        byteorder=order,
        predictor=predictor,
        compressionargs={"level": 0},
    )
    assert_same(round_trip(source)[1], source)


@pytest.mark.parametrize(
    ("compression", "tags"),
    [
        ("tiff_ccitt", {}),
        ("group3", {}),
        ("group3", {292: 5}),
        ("group4", {}),
        ("group4", {266: 2}),
    ],
)
def test_fax(compression, tags):
    page = np.tile(grey() > 130, (5, 5))
    source = pillow_file(page, "TIFF", compression=compression, tiffinfo=tags, strip_size=9000)
    copy = round_trip(source)[1]
    assert structure_of(copy) == structure_of(source)
    np.testing.assert_array_equal(Image.open(io.BytesIO(copy)), page)


def test_a_fax_stream_on_which_decoders_disagree_stays_as_it_is():
    source = bytearray(pillow_file(np.tile(grey() > 130, (5, 5)), "TIFF", compression="group4"))
    source[400:404] = bytes(4)
    assert imgcomp.decode_file(imgcomp.encode_file(source)) == source


@pytest.mark.parametrize("options", [{}, {"quality": 60}, {"max_error": 3}, {"strip": True}])
def test_a_cog_keeps_its_order_and_margins(options):
    source = SPECIMENS["cog"]()
    copy = imgcomp.decode_file(imgcomp.encode_file(source, **options))
    assert copy != source and copy[:200] == source[:200]
    assert blocks_of(copy) == blocks_of(source)


def test_jpeg_tiles_between_coded_masks_are_untouched(monkeypatch):
    monkeypatch.setattr("imgcomp.api.tiff.form._LEAST_SHARE", 0)
    source = cog(jpeg=True)
    copy = round_trip(source, quality=20)[1]
    assert_same(copy, source)
    assert blocks_of(copy) == blocks_of(source)


@pytest.mark.parametrize(
    "source",
    [
        cog(jpeg=True),
        written(colour(), compression="jpeg"),
        pyramid(colour(), compression="webp", compressionargs={"level": 50, "lossless": False}),
        pyramid(grey(), compression="lerc", compressionargs={"level": 2}),
        pyramid(colour(), compression="jpeg2000"),
    ],
    ids=["JPEG COG", "JPEG", "WebP", "LERC", "JPEG 2000"],
)
def test_lossy_chunks_are_never_coded_with_loss_again(source):
    assert round_trip(source, "bytes", quality=20)[1] == source


@pytest.mark.parametrize(
    "reduce",
    [
        halved,
        lambda level: level[::2, ::2],
        lambda level: level[1::2, 1::2],
        lambda level: level[::3, ::3],
    ],
)
@pytest.mark.parametrize("dtype", ["u2", "f4"])
def test_computed_overviews_cost_next_to_nothing(reduce, dtype):
    pixels = grey(dtype, 140, 180)
    data, _ = round_trip(pyramid(pixels, reduce))
    assert all(len(image.samples or b"") < 100 for image in Container.from_bytes(data).tiff.images)


def test_an_overview_of_something_else_is_coded_on_its_own():
    source = pyramid(colour(), lambda level: np.roll(halved(level), 7, axis=0))
    data, copy = round_trip(source)
    assert_same(copy, source)
    assert not any(image.reduction for image in Container.from_bytes(data).tiff.images)


def test_a_vendors_block_stays_where_its_tag_says():
    source = with_vendor_block(level=1)
    copy = round_trip(source)[1]
    assert copy != source and copy[first_page(copy).tags[VENDOR_TAG].value :].startswith(
        VENDOR_BLOCK
    )


def test_a_maker_note_stays_in_its_place():
    source = with_exif(note := b"offsets from the start of the file")
    copy = round_trip(source)[1]
    assert copy != source and copy.index(note) == source.index(note)


def test_data_after_the_image_comes_back():
    source = written(grey(), compressionargs={"level": 0}) + b"an appendix"
    copy = round_trip(source)[1]
    assert copy != source and copy.index(b"an appendix") == source.index(b"an appendix")


@pytest.mark.parametrize("place", ["tag", "block"])
def test_a_file_with_a_private_index_of_its_strips_stays_as_it_is(place):
    if place == "tag":
        source = strips_first(
            grey(), lambda offsets, _: {VENDOR_TAG: Dialect().field(LONG, offsets[1])}, level=0
        )
    else:
        source = strips_first(grey(), lambda *_: {}, level=0)
        source += struct.pack("<5I", *first_page(source).dataoffsets)
    assert round_trip(source, "bytes")[1] == source


def test_strips_that_share_their_bytes_stay_as_they_are():
    source = strips_first(
        np.tile(grey()[:16], (2, 1)),
        lambda offsets, _: {273: Dialect().field(LONG, *offsets[:1] * 2)},
    )
    assert round_trip(source, "bytes")[1] == source


@pytest.mark.parametrize("compression", ["lzw", "packbits", "zlib"])
@pytest.mark.parametrize(
    ("tag", "at", "value"), [(258, 2, 8), (256, 8, 20)], ids=["signed depth", "too narrow"]
)
def test_no_part_of_a_chunk_is_dropped_for_an_odd_tag(compression, tag, at, value):
    source = bytearray(pyramid(grey("u1"), compression=compression))
    source[tifffile.TiffFile(io.BytesIO(source)).pages[1].tags[tag].offset + at] = value
    levels = [
        tifffile.TiffFile(io.BytesIO(data)).pages[1]
        for data in (source, imgcomp.decode_file(imgcomp.encode_file(source)))
    ]
    assert (
        len(
            {
                next(
                    level.parent.filehandle.read_segments(level.dataoffsets, level.databytecounts)
                )[0]
                for level in levels
            }
        )
        == 1
    )


def test_a_cog_without_the_margins_that_it_declares_stays_as_it_is():
    source = cog()[:-1] + b"!"
    assert round_trip(source, "bytes")[1] == source


def test_offsets_never_wrap_at_four_gigabytes():
    structure, sizes = Structure(written(grey(), rowsperstrip=35)), np.array([2**32, 9])
    store = LazyBytes(lambda _, count: bytes(count), 2**33)
    with pytest.raises(imgcomp.OutputError, match="4 GB"):
        relocated(structure, store, {0: Blocks(np.array([0, 2**32]), sizes)}, is_pinned=False)


def test_a_damaged_overview_spares_the_file():
    source = bytearray(pyramid(colour()))
    source[-20:] = bytes(20)
    assert round_trip(source, "bytes")[1] == source


def test_a_wrong_compressor_is_caught_before_anything_is_written(monkeypatch):
    source, encode = pyramid(colour(), compression="lzw"), imagecodecs.lzw_encode
    monkeypatch.setattr(imagecodecs, "lzw_encode", lambda data: encode(data // 2))
    assert round_trip(source, "bytes")[1] == source


@pytest.mark.parametrize(
    "reduce", [halved, lambda level: resized(level, Image.BICUBIC), lambda level: level[::2, ::-2]]
)
def test_a_bound_holds_on_every_level(reduce):
    source = pyramid(colour(140, 180), reduce)
    data, copy = round_trip(source, "lossy", max_error=4)
    assert structure_of(copy) == structure_of(source)
    errors = [
        np.abs(a.astype(int) - b).max()
        for a, b in zip(samples_of(copy), samples_of(source), strict=True)
    ]
    assert min(errors) > 0 and max(errors) <= 4 == Container.from_bytes(data).error_bound


@pytest.mark.parametrize("options", [{"quality": 40}, {"max_error": 9}, {"bpp": 3}])
def test_loss_spares_masks_and_no_data(options, psnr):
    pixels = colour(140, 180).copy()
    pixels[20:60, 30:90] = 128
    source = cog(pixels, nodata=128)
    data, copy = round_trip(source, "lossy", **options)
    assert structure_of(copy) == structure_of(source)
    for ours, theirs in zip(samples_of(copy), samples_of(source), strict=True):
        assert np.array_equal(ours == 128, theirs == 128)
        assert np.array_equal(ours, theirs) if ours.dtype == bool else 25 < psnr(theirs, ours) < 60
    assert 8 * len(data) <= options.get("bpp", 24) * 140 * 180


@pytest.mark.parametrize("options", [{"method": "pca"}, {"embed_model": True}, {}])
def test_overviews_share_the_model(trained, options):
    model = None if "method" in options else trained("pca")
    source = pyramid(colour(140, 180), lambda level: level[::2, ::-2])
    data = imgcomp.encode_file(
        source, model, **options | ({} if "method" in options else {"bpp": 20})
    )
    copy = imgcomp.decode_file(data, None if options else model)
    assert (
        structure_of(copy) == structure_of(source)
        and Container.from_bytes(data).fidelity == "lossy"
    )


def test_the_tags_go_along_into_other_formats():
    palette = np.arange(3 * 256, dtype="u2").reshape(3, 256) << 8
    source = pyramid(
        grey("u1"), lambda level: level[::2, ::2], colormap=palette, extratags=[(274, "H", 1, 6)]
    )
    converted = Image.open(io.BytesIO(imgcomp.decode_file(round_trip(source)[0], format="png")))
    assert (converted.mode, converted.getexif()[274]) == ("P", 6)


@pytest.mark.parametrize(
    "options",
    [{"tile": (48, 32)}, {"rowsperstrip": 3}, {"compression": None}, {"planarconfig": "separate"}],
)
def test_large_files_go_in_parts(options, monkeypatch, small_tiles):
    monkeypatch.setattr("imgcomp.formats.blobs.IN_MEMORY_BYTES", 2000)
    monkeypatch.setattr("imgcomp.images.tiff_rewriting.chunks._WINDOW_BYTES", 6000)
    monkeypatch.setattr("imgcomp.images.tiff_rewriting.chunks._BYTES_FOR_A_THREAD", 1)
    levels = [colour(150, 170), halved(colour(150, 170))]
    stored = [np.moveaxis(level, 2, 0) if "planarconfig" in options else level for level in levels]
    source = written(stored[0], (stored[1], {"subfiletype": 1}), photometric="rgb", **options)
    data = imgcomp.encode_file(source, threads=3)
    assert_same(imgcomp.decode_file(data, threads=3), source)
    with imgcomp.open_array(data) as array:
        np.testing.assert_array_equal(array[60:70, 100:140], levels[0][60:70, 100:140])
