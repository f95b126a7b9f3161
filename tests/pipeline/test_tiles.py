from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import imgcomp
from imgcomp.api.container import Container, Decoding
from imgcomp.formats.container import Section
from imgcomp.formats.layout import Layout
from imgcomp.formats.page import LazyPage, windows
from imgcomp.options import EncodeOptions
from imgcomp.pipeline import tile_reader
from imgcomp.pipeline.pages import encode_pages
from imgcomp.pipeline.tiling import plan_grid

PHOTO = np.asarray(Image.open(Path(__file__).parents[2] / "sample_images/chelsea.png"))[:194, :257]


def grid_of(data):
    return Container.from_bytes(data).tiles.head.grid


def psnr(original, decoded, peak=255):
    return 10 * np.log10(peak**2 / np.mean((original.astype(float) - decoded) ** 2))


def stack(pages, side=24):
    return np.stack([PHOTO[page : page + side, :side] for page in range(pages)])


def endless(pixels, layout):
    def read(rows, columns):
        indices = np.ix_(np.r_[rows] % 194, np.r_[columns] % 257, np.arange(layout.channels) % 3)
        return pixels[indices].astype(layout.dtype)

    return LazyPage(layout.page_shape, layout.dtype, read)


@pytest.fixture
def decoded_tiles(monkeypatch):
    numbers, decode = [], tile_reader.TileReader._decode
    monkeypatch.setattr(
        tile_reader.TileReader,
        "_decode",
        lambda self, number, threads: numbers.append(number) or decode(self, number, threads),
    )
    return numbers


@pytest.mark.parametrize(
    ("shape", "dtype", "is_lossy", "tile"),
    [
        ((3000, 4000, 3), "u1", False, (1, 3000, 4000)),
        ((10_000, 10_000, 3), "u1", True, (1, 768, 768)),
        ((100, 1_000_000), "u1", False, (1, 100, 5888)),
        ((1000, 1000, 200), "u2", False, (1, 256, 256)),
        ((100, 512, 512, 1), "u2", False, (8, 512, 512)),
        ((400, 512, 512, 1), "u2", False, (4, 512, 512)),
        ((100, 2048, 2048, 1), "u2", False, (4, 2048, 2048)),
        ((400, 512, 512, 1), "u2", True, (1, 512, 512)),
        ((400, 28, 28, 1), "u1", True, (8, 28, 28)),
    ],
)
def test_the_choice_of_tiles(shape, dtype, is_lossy, tile):
    layout = Layout(shape, np.dtype(dtype))
    assert plan_grid(layout, endless(PHOTO, layout), is_lossy=is_lossy)[1:] == tile


@pytest.mark.parametrize(("side", "tile"), [(4000, 4000), (6000, 4096), (9000, 768)])
def test_drawings_get_large_tiles_up_to_the_size_of_a_sheet(side, tile):
    layout = Layout((side, side, 3), np.dtype("u1"))
    assert plan_grid(layout, endless(PHOTO // 128 * 255, layout), is_lossy=False).width == tile
    assert plan_grid(layout, endless(PHOTO, layout), is_lossy=False).width == 768


@pytest.mark.parametrize("pages", [2, 8, 9, 50])
@pytest.mark.parametrize("threads", [1, 3])
def test_a_stack_goes_in_runs(pages, threads):
    data = imgcomp.encode(pixels := stack(pages), threads=threads)
    assert data == imgcomp.encode(pixels, threads=2)
    assert grid_of(data).run == min(pages, 8)
    assert np.array_equal(imgcomp.decode(data, threads=threads), pixels)
    assert np.array_equal(list(Container.from_bytes(data).pages(Decoding(None, threads))), pixels)


def test_a_small_stack_has_no_index_and_a_lone_page_no_head():
    small, large = (Container.from_bytes(imgcomp.encode(stack(n))).sections for n in (9, 100))
    assert (small[Section.PIXELS][0], large[Section.PIXELS][0]) == (0xFE, 0xFF)
    assert Section.CHECKS in large.keys() - small.keys()
    assert Container.from_bytes(imgcomp.encode(PHOTO)).sections[Section.PIXELS][0] < 0x40


def test_labels_among_the_pages_of_a_run_alone_stay_exact():
    pixels = stack(4)
    pixels[2] = pixels[2] > 100
    data = encode_pages(
        pixels,
        Layout(pixels.shape, pixels.dtype),
        None,
        EncodeOptions(max_error=5),
        find_codes=lambda page: frozenset(range(3) if page.max() == 1 else ()),
    )
    assert abs(imgcomp.decode(data).astype(int) - pixels).max(axis=(1, 2, 3)).tolist() == [
        5,
        5,
        0,
        5,
    ]
    assert Container.from_bytes(data).error_bound == 5


@pytest.mark.parametrize("options", [{"lossless": True}, {"max_error": 2}, {"quality": 50}])
def test_a_lazy_page_is_coded_as_its_array_is(small_tiles, options):
    asked = []
    lazy = LazyPage(PHOTO.shape, PHOTO.dtype, lambda *at: asked.append(PHOTO[at]) or PHOTO[at])
    layout = Layout(PHOTO.shape, PHOTO.dtype)
    data = encode_pages([lazy], layout, None, EncodeOptions(**options), threads=2)
    assert data == imgcomp.encode(PHOTO, **options)
    assert max(part.size for part in asked) == 64 * 64 * 3
    error = abs(imgcomp.decode(data).astype(int) - PHOTO).max()
    assert error == options.get("max_error", 0) or "quality" in options


@pytest.mark.parametrize("options", [{}, {"quality": 50}])
@pytest.mark.parametrize("threads", [1, 2])
def test_reading_pages_in_order_decodes_each_tile_once(
    small_tiles, decoded_tiles, options, threads
):
    data = imgcomp.encode(np.stack([PHOTO, PHOTO[::-1]]), **options)
    whole = imgcomp.decode(data)
    for height, width in (10, 999), (64, 64), (128, 128), (32, 32):
        decoded_tiles.clear()
        pages = Container.from_bytes(data).lazy_pages(Decoding(None, threads))
        for page, expected in zip(pages, whole, strict=True):
            assert all(
                np.array_equal(page[at], expected[at]) for at in windows(page, height, width)
            )
        assert sorted(decoded_tiles) == list(range(2 * 4 * 5))


def test_targets_hold_on_a_tiled_page(small_tiles):
    assert 36 <= psnr(PHOTO, imgcomp.decode(imgcomp.encode(PHOTO, psnr=36))) < 36.2
    for pixels in PHOTO, np.stack([PHOTO, PHOTO]), stack(20):
        cap = pixels.size // 12
        assert 0.93 * cap < len(imgcomp.encode(pixels, ratio=12)) <= cap


def test_tiles_of_deep_samples_share_their_page_s_step(small_tiles):
    pixels = PHOTO[:, :, 0].astype(np.uint16) * 200
    pixels[:64, :64] //= 50  # on its own, this tile would get a far finer step
    pixels[100, 100] = 65535
    error = imgcomp.decode(imgcomp.encode(pixels, quality=60)).astype(float) - pixels
    assert error[:64, :64].std() > error[64:].std() / 10


def test_smoothing_spares_alpha_and_no_data(small_tiles):
    pixels = np.dstack([PHOTO // 4, PHOTO[:, :, 0]])
    pixels[50:140, 60:130, :3] = 20
    decoded = imgcomp.decode(imgcomp.encode(pixels, quality=40, nodata=20))
    assert np.array_equal(decoded[..., 3], pixels[..., 3])
    assert np.array_equal(decoded == 20, pixels == 20)


@pytest.mark.filterwarnings("error")
def test_smoothing_spares_the_holes_in_floats(small_tiles):
    pixels = PHOTO[:, :, 0] / np.float32(7)
    pixels[60:70, 30:140], pixels[63, 200], pixels[100:, 127] = np.nan, -np.inf, -9999
    decoded = imgcomp.decode(imgcomp.encode(pixels, quality=40, nodata=-9999))
    is_data = pixels > -9999
    assert np.array_equal(decoded[~is_data], pixels[~is_data], equal_nan=True)
    assert abs(decoded[is_data] - pixels[is_data]).max() < 9


@pytest.mark.parametrize(("dtype", "gain"), [("u1", 1), ("i4", -5_000_000), ("f4", 1e-3)])
def test_smoothing_lessens_the_step_at_a_seam(small_tiles, monkeypatch, dtype, gain):
    def errors():
        error = imgcomp.decode(data).astype(float) - smooth
        return np.diff(error, axis=1)[:, 63::64].std(), error.std()

    smooth = np.asarray(Image.fromarray(PHOTO[40:100, 40:120, 0]).resize((400, 300), Image.BICUBIC))
    smooth = (smooth * float(gain)).astype(dtype)
    data = imgcomp.encode(smooth, quality=40 if dtype == "u1" else 20)
    step, error = errors()
    monkeypatch.setattr(tile_reader, "SIDES", ())
    raw_step, raw_error = errors()
    assert step < 0.7 * raw_step and error < raw_error
