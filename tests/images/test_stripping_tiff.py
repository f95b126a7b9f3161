import io
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from images.image_files import noise, pillow, pillow_file, rewritten, tiff_file
from PIL import Image

import imgcomp
from imgcomp.images import open_image
from imgcomp.images.stripping import holds_essentials, strip_file, stripped
from imgcomp.images.tiff_directory import SHORT, Dialect

STACK = noise(2, 3, 2, 16, 20, dtype=np.uint16)
PRIVATE = {"software": "secret program", "datetime": "2020:01:02 03:04:05"}
GDAL = (
    '<GDALMetadata><Item name="SOURCE">/home/secret</Item>'
    '<Item name="SCALE" sample="0" role="scale">0.25</Item>'
    '<Item name="DESCRIPTION" sample="0" role="description">secret</Item></GDALMetadata>'
)
GEO = [
    (33550, "d", 3, (30, 30, 0), True),
    (33922, "d", 6, (0, 0, 0, 500000, 4000000, 0), True),
    (34735, "H", 12, (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32633), True),
    (42113, "s", 0, "9", True),
    (42112, "s", 0, GDAL, True),
    (315, "s", 0, "secret name", True),
]
LUTS = [noise(3, 256), noise(3, 256)[::-1]]
IMAGEJ = {"axes": "TZCYX", "spacing": 2.5, "unit": "um", "finterval": 3, "owner": "secret"}
IMAGEJ |= {"Info": "secret", "Labels": ["secret"] * 12, "LUTs": LUTS, "Ranges": (0.0, 9.0) * 2}
OME = {"axes": "CZTYX", "PhysicalSizeX": 0.5, "PhysicalSizeXUnit": "µm", "Name": "secret"}
OME |= {"Creator": "secret", "Description": "secret", "AcquisitionDate": "2020-01-02T03:04:05"}
OME |= {"Channel": {"Name": ["secret"] * 2}, "MapAnnotation": {"path": "secret"}}
SHAPED = {"axes": "TZCYX", "patient": "secret"}


def pyramid(**options):
    file = io.BytesIO()
    with tifffile.TiffWriter(file, **options) as writer:
        for level, kind in enumerate([{"subifds": 2}, {"subfiletype": 1}, {"subfiletype": 1}]):
            pixels = noise(64 >> level, 64 >> level, 3)
            writer.write(pixels, tile=(16, 16), compression="jpeg", **kind, **PRIVATE)
    return file.getvalue()


FILES = {
    "geo": tiff_file(STACK[0, 0, 0], extratags=GEO, metadata=None, **PRIVATE),
    "imagej": tiff_file(STACK, imagej=True, metadata=IMAGEJ, resolution=(4, 4), **PRIVATE),
    "big-endian imagej": tiff_file(STACK, imagej=True, metadata=IMAGEJ, byteorder=">"),
    "ome": tiff_file(STACK, ome=True, metadata=OME),
    "ome of six axes": tiff_file(STACK[None].repeat(2, 0), ome=True, metadata={"axes": "THZCYX"}),
    "shaped": tiff_file(STACK, metadata=SHAPED, **PRIVATE),
}
STORED = {
    "two descriptions": tiff_file(STACK, metadata=SHAPED, description="secret"),
    "one directory": tiff_file(STACK, imagej=True, metadata=IMAGEJ, truncate=True),
    "floats": tiff_file(STACK / 3, bigtiff=True, compression="zlib", extratags=GEO),
    "pyramid": pyramid(),
    "ome pyramid": pyramid(ome=True, bigtiff=True, byteorder=">"),
    "trailer": FILES["shaped"] + b"secret",
}


def meaning(data):
    with tifffile.TiffFile(io.BytesIO(data)) as tiff:
        first, imagej = tiff.pages.first, tiff.imagej_metadata or {}
        return (
            [(one.kind, one.axes, one.shape) for one in tiff.series],
            [level.asarray().tobytes() for one in tiff.series for level in one.levels],
            (tiff.geotiff_metadata, first.nodata, first.resolution),
            [str(imagej.get(key)) for key in ("spacing", "unit", "finterval", "LUTs", "Ranges")],
            'PhysicalSizeX="0.5" PhysicalSizeXUnit="µm"' in first.description,
            b'role="scale">0.25<' in data,
        )


def assert_stripped(bare, data):
    assert meaning(bare) == meaning(data)
    assert b"secret" not in bare.replace(b"\0", b"")  # ImageJ's texts are UTF-16
    assert b"2020" not in bare
    assert b"urn:uuid" not in bare


@pytest.mark.parametrize("kind", FILES | STORED)
def test_a_stored_tiff_keeps_its_axes_and_place(kind):
    data = (FILES | STORED)[kind]
    assert_stripped(bare := strip_file(data, "a"), data)
    assert strip_file(bare, "a") == bare


@pytest.mark.parametrize("kind", FILES)
def test_a_coded_tiff_does_too(kind):
    assert_stripped(rewritten(FILES[kind], strip=True), FILES[kind])
    description = stripped(open_image(FILES[kind]).description)
    assert stripped(description) == description


def test_files_of_an_ome_set_keep_their_links():
    link = '<UUID FileName="b.ome.tif">urn:uuid:2</UUID>'
    pixels = 'DimensionOrder="XYZCT" Type="uint8" SizeX="2" SizeY="2" SizeZ="2" SizeC="1" SizeT="1"'
    xml = (
        '<OME UUID="urn:uuid:1"><Experimenter ID="secret"/><Image ID="urn:lsid:secret:Image:1">'
        f'<Pixels {pixels}><TiffData PlaneCount="1"/><TiffData FirstZ="1">{link}</TiffData>'
        "</Pixels></Image></OME>"
    )
    bare = strip_file(tiff_file(noise(2, 2), description=xml, metadata=None), "a")
    assert link.encode() in bare
    assert b'UUID="urn:uuid:1"' in bare
    assert b"secret" not in bare


@pytest.mark.parametrize("camera", [{36867: "secret"}, {40961: 65535, 37500: b"secret"}])
def test_exif_directories_keep_only_colour(camera):
    exif = Image.Exif()
    exif.update({274: 6, 34853: {18: "secret datum"}, 34665: camera})
    bare = strip_file(pillow_file(noise(4, 6), "TIFF", exif=exif.tobytes()), "a")
    kept = pillow(bare).getexif()
    assert b"secret" not in bare
    assert (kept[274], 34853 in kept) == (6, False)
    assert kept.get_ifd(34665) == ({40961: 65535} if 40961 in camera else {})


def test_an_edited_value_does_not_linger():
    file = io.BytesIO(tiff_file(noise(4, 4), description="a secret", metadata=None))
    with tifffile.TiffFile(file) as tiff:
        tiff.pages.first.tags[270].overwrite("a much longer description", erase=False)
    assert b"secret" in file.getvalue()
    assert b"secret" not in strip_file(file.getvalue(), "a")


def test_jpeg_tiles_lose_their_own_segments():
    tile = pillow_file(noise(16, 16), "JPEG", comment="secret")
    data = tiff_file(iter([tile]), shape=(16, 16), dtype="u1", tile=(16, 16), compression="jpeg")
    assert_stripped(strip_file(data, "a"), data)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"extratags": [(50706, "B", 4, (1, 4, 0, 0), True)]}, "raw file"),
        ({"description": "Aperio Image Library v1\n4x4 |MPP = 0.5"}, "slide"),
    ],
)
def test_raw_files_and_slides_are_refused(options, reason):
    with pytest.raises(imgcomp.OutputError, match=reason):
        strip_file(tiff_file(noise(4, 4), metadata=None, **options), "a.tif")


def test_what_the_first_release_kept_is_enough_but_other_values_are_not():
    source = open_image(FILES["geo"]).description
    dialect = Dialect()
    tags = {262: dialect.field(SHORT, 1), 42113: dialect.field(1, *b"9\0")._replace(type=2)}
    first = replace(source, records=((b".ifd", dialect.to_exif(tags)),))
    assert holds_essentials(first, source)
    assert holds_essentials(stripped(source), source)
    moved = open_image(FILES["geo"].replace(b">0.25<", b">0.75<"), strip=True).description
    assert not holds_essentials(moved, source)
    assert not holds_essentials(replace(source, records=()), source)
