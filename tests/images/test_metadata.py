import numpy as np
import pytest
from images.image_files import noise, pillow, pillow_file, rewritten, seen
from PIL import Image, ImageCms, ImageOps

from imgcomp.images import open_image

ICC = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
XMP = b"<x:xmpmeta>secret place</x:xmpmeta>"
FORMATS = ["PNG", "JPEG", "TIFF", "WEBP", "AVIF"]
ARTIST, ORIENTATION, EXIF, GPS, TAKEN, MAKER_NOTE = 315, 274, 34665, 34853, 36867, 37500


def photo(format, orientation=6, mode="RGB", camera_tags=None):
    exif = Image.Exif()
    exif.update({ORIENTATION: orientation, ARTIST: "secret name", GPS: {1: "N"}})
    exif[EXIF] = camera_tags or {TAKEN: "2020:01:02 03:04:05"}
    options = {"exif": exif.tobytes(), "icc_profile": ICC, "dpi": (300, 150)}
    image = Image.fromarray(noise(9, 12, 3)).convert(mode)
    return pillow_file(image, format, **options, **({} if format == "TIFF" else {"xmp": XMP}))


@pytest.mark.parametrize("target", [None, "png", "jpeg", "tiff", "webp", "avif"])
@pytest.mark.parametrize("format", FORMATS)
def test_metadata_survives(format, target):
    data = photo(format)
    source, copy = pillow(data), pillow(rewritten(data, target))
    exif = copy.getexif()
    assert (exif[ORIENTATION], exif[ARTIST]) == (6, "secret name")
    assert exif.get_ifd(GPS) == {1: "N"}
    assert exif.get_ifd(EXIF)[TAKEN] == "2020:01:02 03:04:05"
    assert copy.info["icc_profile"] == ICC
    assert copy.info.get("xmp") == source.info.get("xmp")
    if "dpi" in source.info and copy.format not in ("WEBP", "AVIF"):
        assert [float(dots) for dots in copy.info["dpi"]] == pytest.approx([300, 150], abs=0.02)


@pytest.mark.parametrize("format", FORMATS)
def test_strip_keeps_only_orientation_and_colour(format):
    data = rewritten(photo(format), strip=True)
    copy = pillow(data)
    assert b"secret" not in data
    assert copy.getexif()[ORIENTATION] == 6
    assert not {GPS, EXIF} & copy.getexif().keys()
    assert copy.info["icc_profile"] == ICC


def test_strip_keeps_orientation_given_in_xmp():
    data = pillow_file(noise(4, 6), "JPEG", xmp=b'<a tiff:Orientation="8" b="secret"/>')
    copy = rewritten(data, strip=True)
    assert b"secret" not in copy
    assert ImageOps.exif_transpose(pillow(copy)).size == (4, 6)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_formats_without_exif_are_turned_upright(orientation):
    data = photo("PNG", orientation)
    upright = ImageOps.exif_transpose(pillow(data)).convert("RGBA")
    np.testing.assert_array_equal(seen(rewritten(data, "bmp")), np.asarray(upright))


def test_other_jpeg_segments_survive_a_stay_in_png():
    segments = [b"\xff\xfe\0\x07hello", b"\xff\xed\0\x14Photoshop 3.0\08BIM", b"\xff\xe5\0\x06mine"]
    data = pillow_file(noise(8, 8), "JPEG", extra=b"".join(segments))
    copy = rewritten(rewritten(data), "jpeg")
    assert all(segment in copy for segment in segments)


def test_cmyk_jpeg_takes_its_metadata_to_tiff():
    copy = pillow(rewritten(photo("JPEG", mode="CMYK")))
    assert (copy.mode, copy.info["xmp"], copy.getexif().get_ifd(GPS)) == ("CMYK", XMP, {1: "N"})
    assert pillow(rewritten(photo("JPEG", mode="CMYK"), "jpeg")).mode == "CMYK"


@pytest.mark.parametrize("format", ["TIFF", "JPEG"])
def test_a_maker_note_cannot_move_within_tiff_unless_stripped(format):
    data = photo(format, mode="CMYK", camera_tags={MAKER_NOTE: b"offsets inside"})
    assert open_image(data).unkeepable
    assert open_image(data, strip=True).unkeepable is None
