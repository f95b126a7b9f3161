"""What a file declares of its samples: that they are codes, or that one value marks no data."""

import numpy as np
import pytest
from images.image_files import noise, palette_image, pillow_file, tiff_file
from scientific_files import CT, fits, nifti

from imgcomp.images import Codes, open_image


def geotiff(nodata=None, items="", dtype=np.int16, **options):
    tags = [(42112, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>")]
    tags += [] if nodata is None else [(42113, "s", 0, nodata)]
    return tiff_file(noise(4, 5, dtype=dtype), extratags=tags, **options)


@pytest.mark.parametrize(
    ("text", "dtype", "value"),
    [
        *((text, np.int16, -9999) for text in ("-9999", "-9999.0", " -9.999e+03 ", "-9999,0")),
        ("0", np.uint8, 0),
        ("65535", np.uint16, 65535),
        *((text, np.uint8, None) for text in ("-9999", "256", "0.5", "nan", "-inf", "None", "")),
        ("-3.4028234663852886e+38", np.int16, None),
    ],
)
def test_the_no_data_tag(text, dtype, value):
    image = open_image(geotiff(text, dtype=dtype))
    assert (image.nodata, image.codes, image.unkeepable) == (value, None, None)


@pytest.mark.parametrize(
    ("items", "value"),
    [
        ('<Item name="NODATA_VALUES">7 7 7</Item>', 7),
        ('<Item name="NoData" sample="0">7.0</Item>', 7),
        ('<Item name="height#_FillValue">7</Item>', 7),
        ('<Item name="NODATA_PIXEL_PERCENTAGE">7</Item>', None),
    ],
)
def test_no_data_in_gdals_metadata(items, value):
    assert open_image(geotiff(items=items)).nodata == value


def test_no_data_is_inverted_with_the_samples():
    assert open_image(geotiff("0", dtype=np.uint8, photometric="miniswhite")).nodata == 255


CODED = {
    Codes.CHECKSUM: fits(CT, checksum=True),
    Codes.MAGNIFIED: nifti(CT, scl_slope=2),
    Codes.PALETTE: pillow_file(palette_image(16), "GIF"),
    Codes.LOW_DEPTH: pillow_file(np.ones((4, 4), bool), "TIFF"),
    Codes.LOW_MAXIMUM: b"P5 1 1 200\n\7",
    Codes.COLOUR_KEY: pillow_file(noise(4, 4), "PNG", transparency=3),
    Codes.LAB: tiff_file(noise(4, 4, 3), photometric="cielab"),
    Codes.INNER_ALPHA: tiff_file(noise(6, 6, 5), photometric="rgb", extrasamples=[2, 0]),
    Codes.PREMULTIPLIED: tiff_file(noise(6, 6, 4), photometric="rgb", extrasamples=[1]),
    Codes.MOSAIC: tiff_file(noise(4, 4), extratags=[(33422, "B", 4, (0, 1, 1, 2))]),
    Codes.CLASSES: geotiff(items='<Item name="LAYER_TYPE" sample="0">thematic</Item>'),
    Codes.SEVERAL_NODATA: geotiff("0", '<Item name="NODATA_VALUES">0 0 255</Item>'),
}


@pytest.mark.parametrize("codes", Codes)
def test_each_kind_of_code_is_named(codes):
    image = open_image(CODED[codes])
    assert image.codes is codes
    can_expand = codes in (Codes.PALETTE, Codes.LOW_DEPTH, Codes.COLOUR_KEY)
    assert image.expanded().codes is (None if can_expand else codes)


def test_plain_samples_are_not_codes():
    items = '<Item name="LAYER_TYPE">athematic</Item>'
    for data in geotiff(items=items), pillow_file(noise(6, 6, 4), "TIFF"), b"P5 1 1 255\n\7":
        assert open_image(data).codes is None
