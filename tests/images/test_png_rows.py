import io
import zlib

import imagecodecs
import numpy as np
import pytest

from imgcomp.formats.layout import Layout
from imgcomp.images import png_rows, write_image


@pytest.fixture(autouse=True, params=[0, 1 << 30], ids=["in bands", "at once"])
def small_bands(monkeypatch, request):
    monkeypatch.setattr(png_rows, "_MOST_AT_ONCE", request.param)
    monkeypatch.setattr("imgcomp.formats.page._BAND_BYTES", 70_000)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", [(1, 1, 1), (301, 203, 3), (3, 40_000, 2), (900, 99, 4)])
def test_libpng_reads_the_samples_and_threads_change_no_byte(random, shape, dtype):
    page = random.integers(np.iinfo(dtype).max, size=shape, dtype=dtype, endpoint=True)[::-1]
    files = io.BytesIO(), io.BytesIO()
    for threads, file in enumerate(files, 1):
        write_image(file, [page], Layout(shape, page.dtype), None, "png", threads)
    assert files[0].getvalue() == files[1].getvalue()
    assert np.array_equal(imagecodecs.png_decode(files[0].getvalue()).reshape(shape), page)


def test_unfiltered_rows_pass_zlibs_checksum(random):
    rows = random.integers(256, size=(500, 777), dtype=np.uint8)
    stream = b"".join(png_rows.deflate_rows(rows[..., None], np.asarray, False, 2))
    assert zlib.decompress(stream) == np.pad(rows, ((0, 0), (1, 0))).tobytes()
