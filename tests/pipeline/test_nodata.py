import numpy as np
import pytest

import imgcomp
from imgcomp.pipeline.nodata import fill_holes

TARGETS = [{"quality": 20}, {"psnr": 35}, {"bpp": 3}, {"max_error": 3}]


@pytest.fixture
def holes():
    rows, columns = np.mgrid[:96, :120]
    return rows + columns < 70


@pytest.mark.parametrize("target", TARGETS, ids=str)
@pytest.mark.parametrize(
    ("dtype", "nodata"), [("u1", 0), ("u1", 255), ("u1", 100), ("i2", -9999), ("u2", 65535)]
)
def test_no_data_stays_where_it_is_and_appears_nowhere_else(sample, holes, target, dtype, nodata):
    pixels = sample("astronaut")[300:396, 300:420].astype(dtype)
    pixels[holes] = nodata
    decoded = imgcomp.decode(imgcomp.encode(pixels, nodata=nodata, **target))
    is_data = pixels != nodata
    assert np.array_equal(decoded != nodata, is_data)
    errors = (decoded.astype(int) - pixels)[is_data]
    assert 0 < np.abs(errors).max() <= target.get("max_error", 255)
    assert 10 * np.log10(255**2 / np.mean(errors**2)) >= target.get("psnr", 20)


def test_holes_make_a_file_smaller_however_far_off_their_value_is(sample, holes):
    pixels = sample("camera")[100:196, 200:320].astype(np.int16)
    whole = imgcomp.encode(pixels, psnr=38)
    assert len(imgcomp.encode(np.where(holes, -9999, pixels), psnr=38, nodata=-9999.0)) < len(whole)


def test_a_value_that_no_sample_can_have_changes_nothing(sample):
    pixels = sample("camera")[:64, :64]
    assert imgcomp.encode(pixels, quality=50, nodata=-9999) == imgcomp.encode(pixels, quality=50)


def test_filling_keeps_the_data_and_stays_within_its_range(random):
    page = random.integers(50, 60, (37, 21, 2)).astype(np.uint8)
    page[random.random(page.shape) < 0.9] = 0
    filled = fill_holes(page, page == 0)
    assert np.array_equal(filled[page > 0], page[page > 0])
    assert filled.min() >= 50 and filled.max() < 60
