import io

import numpy as np
import pytest
import tifffile
from images.image_files import assert_survives, noise, pillow, rewritten, seen, tiff_file

from imgcomp.channels import Channels
from imgcomp.images import open_image, read_array


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int16])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tile": (16, 16), "compression": "lzw", "predictor": True},
        {"byteorder": ">", "compression": "packbits"},
        {"bigtiff": True, "compression": "zstd"},
    ],
)
def test_storage(dtype, options):
    pixels = noise(2, 20, 19, 3, dtype=dtype)
    copy = assert_survives(tiff_file(pixels, photometric="rgb", **options), pixels)
    np.testing.assert_array_equal(tifffile.imread(io.BytesIO(copy)), pixels)


def test_planar_bands_in_many_strips():
    bands = noise(5, 400, 401, dtype=np.uint16)
    data = tiff_file(bands, photometric="minisblack", planarconfig="separate")
    copy = assert_survives(data, np.moveaxis(bands, 0, -1))
    np.testing.assert_array_equal(tifffile.imread(io.BytesIO(copy)), bands)
    assert open_image(data).channels == Channels(colour=False, alpha=False)


def test_twelve_packed_bits():
    pixels = noise(6, 7, dtype=np.uint16, top=4095)
    assert_survives(tiff_file(pixels, bitspersample=12), pixels)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_white_is_zero(dtype):
    pixels = noise(6, 7, dtype=dtype)
    data = tiff_file(pixels, photometric="miniswhite")
    copy = assert_survives(data, np.asarray(pillow(data)))
    np.testing.assert_array_equal(tifffile.imread(io.BytesIO(copy)), pixels)
    np.testing.assert_array_equal(read_array(rewritten(data, "png")), ~pixels)


def test_jpeg_compression_comes_back_as_rgb():
    data = tiff_file(noise(32, 32, 3), compression="jpeg")
    np.testing.assert_array_equal(seen(rewritten(data))[..., :3], tifffile.imread(io.BytesIO(data)))


@pytest.mark.parametrize("kind", ["ome", "imagej"])
def test_hyperstacks_keep_their_axes(kind):
    pixels = noise(2, 3, 2, 8, 9, dtype=np.uint16)
    data = tiff_file(pixels, metadata={"axes": "TZCYX"}, **{kind: True})
    with tifffile.TiffFile(io.BytesIO(assert_survives(data, pixels.reshape(12, 8, 9, 1)))) as copy:
        assert (copy.series[0].kind, copy.series[0].axes) == (kind, "TZCYX")
        np.testing.assert_array_equal(copy.asarray(), pixels)


def test_geotiff_tags_survive_and_give_the_no_data_value():
    tags = [(33550, "d", 3, (0.5, 0.25, 0.0)), (34735, "H", 4, (1, 1, 0, 0)), (42113, "s", 0, "0")]
    data = tiff_file(noise(4, 4), extratags=tags, byteorder=">")
    with tifffile.TiffFile(io.BytesIO(rewritten(data))) as copy:
        assert [copy.pages[0].tags[tag[0]].value for tag in tags] == [tag[3] for tag in tags]
    assert (open_image(data).codes, open_image(data).nodata) == (None, 0)


def test_each_page_keeps_its_own_tags():
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        for text in "one", "two":
            writer.write(noise(4, 5), description=text, metadata=None)
    with tifffile.TiffFile(io.BytesIO(rewritten(file.getvalue()))) as copy:
        assert [page.description for page in copy.pages] == ["one", "two"]


@pytest.mark.parametrize("subifds", [1, None])
def test_pyramids_are_unkeepable(subifds):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        writer.write(noise(16, 16), subifds=subifds)
        writer.write(noise(8, 8), subfiletype=1)
    assert "pyramid" in open_image(file.getvalue()).unkeepable
    np.testing.assert_array_equal(read_array(file.getvalue()), noise(16, 16))
